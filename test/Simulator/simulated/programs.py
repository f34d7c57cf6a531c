"""Runs PTX that no .kc source would give, on `cuda`: one block, with an input and an output."""

import json
import struct
import tempfile
import zlib
from pathlib import Path

import numpy as np

import kernelc

PARAMETERS = [
    {"name": "x", "kind": "buffer", "type": "u8"},
    {"name": "y", "kind": "mutablebuffer", "type": "u8"},
]


def launch(ptx, x, y, threads, tensors=()):
    """Runs the entry `k` on the bytes of the two arrays, and returns the new `y`."""
    variant = {
        "target": "ptx",
        "arch": "sm_90",
        "features": ["matrix.warpgroup"],
        "specialization": {"aligned": True},
        "layout": {"bindings": [0, 1], "threads": threads, "tensors": list(tensors)},
        "entry": "k",
        "code": {"offset": 0, "size": len(ptx)},
    }
    signature = {"name": "k", "parameters": PARAMETERS, "grid": [1], "group": [threads, 1, 1]}
    instance = {"signature": signature, "variants": [variant]}
    kernel = {"name": "k", "parameters": PARAMETERS, "instances": [instance]}
    index = json.dumps({"kernels": [kernel]})
    rest = struct.pack("<QQ", 32 + len(index) + len(ptx), len(index)) + (index + ptx).encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "k.kcb")
        path.write_bytes(b"\x89KCB\r\n\x1a\n" + struct.pack("<II", 2, zlib.crc32(rest)) + rest)
        module = kernelc.load(path)
    device = kernelc.Device("cuda")
    buffers = [device.upload(np.frombuffer(array.tobytes(), np.uint8)) for array in (x, y)]
    module.k(*buffers)
    return buffers[1].download().view(y.dtype).reshape(y.shape)


def kernel_of(body):
    """In `body`, %t is the thread, and %x and %y are its own 16 bytes of the two buffers."""
    return f""".version 8.1
.target sm_90a
.address_size 64
.shared .align 1024 .b8 tile[4096];
.visible .entry k(
  .param .u64 k_x,
  .param .u64 k_y
)
{{
  .reg .b16 %h<4>;
  .reg .b32 %t, %r<16>;
  .reg .b64 %x, %y, %tile;
  .reg .pred %p<2>;
  mov.b32 %t, %tid.x;
  ld.param.b64 %x, [k_x];
  ld.param.b64 %y, [k_y];
  mad.wide.u32 %x, %t, 16, %x;
  mad.wide.u32 %y, %t, 16, %y;
  {body}
  ret;
}}
"""
