"""DLPack's numbers, and a Buffer's side of its protocol."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from kernelc import _native, _types
from kernelc._errors import ExportError

if TYPE_CHECKING:
    from kernelc._buffer import Buffer

CPU, CUDA, COMPLEX = 1, 2, 5
_DEVICES = {"cpu": CPU, "ref": CPU, "cuda": CUDA, "opencl": 4, "vulkan": 7}
_OTHER_DEVICE = 12
#: By code and bits.
TYPES = {
    **{(0, bits): f"i{bits}" for bits in (8, 16, 32, 64)},
    **{(1, bits): f"u{bits}" for bits in (8, 16, 32, 64)},
    **{(2, bits): f"f{bits}" for bits in (16, 32, 64)},
    (4, 16): "bf16",
    (COMPLEX, 64): "f32x2",
    (COMPLEX, 128): "f64x2",
    (6, 8): "bool",
    (10, 8): "f8e4m3",
    (12, 8): "f8e5m2",
    (14, 8): "f8e8m0",
    (17, 4): "f4e2m1",
}
_CODES = {name: code for (code, bits), name in TYPES.items() if bits >= 8}


def device_of(buffer: Buffer) -> tuple[int, int]:
    driver, _, index = buffer.device.info.name.partition(":")
    return _DEVICES.get(driver, _OTHER_DEVICE), int(index or 0)


def _copy(buffer: Buffer, to_host: bool) -> Buffer:
    from kernelc._arrays import shared_device

    device = shared_device("cpu") if to_host else buffer.device
    copy = device.allocate(buffer.type, buffer.shape)
    copy.write(buffer.download() if to_host else buffer)
    return copy


def export(
    buffer: Buffer,
    max_version: tuple[int, int] | None,
    place: tuple[int, int] | None,
    copy: bool | None,
) -> object:
    """A capsule. The lanes of a vector or an array become last axes, as in `download`."""
    element = _types.resolve(buffer.type)
    if element.lane.name not in _CODES:
        raise ExportError(f"DLPack has no type for {buffer.type}; export view('u8') of the buffer")
    own, name = device_of(buffer), buffer.device.info.name
    is_moved = place is not None and tuple(place) != own
    if is_moved and (place != (CPU, 0) or copy is False):
        raise ExportError(f"a buffer on {name} goes only to the host, and only by a copy")
    if not is_moved and own[0] not in (CPU, CUDA):
        raise ExportError(f"only buffers on cpu, ref and cuda are shared; download() one on {name}")
    if copy or is_moved:
        buffer = _copy(buffer, is_moved)
    # PyTorch ends the process on one.
    if any(
        stride < 0 and size > 1 for size, stride in zip(buffer.shape, buffer.strides, strict=True)
    ):
        raise ExportError("not every library takes negative strides; ask for copy=True")
    lanes = _types.dtype(buffer.type).shape
    strides = [abs(stride) * math.prod(lanes) for stride in buffer.strides]
    strides += [math.prod(lanes[axis + 1 :]) for axis in range(len(lanes))]
    code, bits = _CODES[element.lane.name], element.lane.bits
    shared = _native.buffer_export(buffer._handle, [*buffer.shape, *lanes], strides, code, bits)
    return shared.__dlpack__(max_version=max_version)
