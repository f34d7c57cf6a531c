"""Tensors beside flat buffers, and strided ones beside `torch.compile`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import peers
from bench import PORTABLE_GPUS, Array, Bench, Timing, check, once, random_block, repeated

#: What each kernel computes from a matrix and a vector, for NumPy's arrays and PyTorch's alike.
FORMULAS: dict[str, Callable[[Any, Any], Any]] = {
    "scale": lambda x, _: 2 * x + 1,
    "bias_relu": lambda x, v: (x + v).clip(min=0),
    "weigh_rows": lambda x, v: x / ((x * x).mean(1)[:, None]) ** 0.5 * v,
}
#: The columns beside a slice.
MARGIN = 1024


class Job(NamedTuple):
    kernel: str
    type: str
    rows: int
    columns: int
    layout: str = "dense"

    def whole_shape(self) -> tuple[int, int]:
        if self.layout == "transposed":
            return self.columns, self.rows
        return self.rows, self.columns + (2 * MARGIN if self.layout == "sliced" else 0)

    def view(self, whole: Any) -> Any:
        if self.layout == "sliced":
            return whole[:, MARGIN:-MARGIN]
        return whole.T if self.layout == "transposed" else whole


@once
def ours(bench: Bench, name: str, job: Job, is_flat: bool = False) -> Timing:
    device, block = bench.device(name), random_block(job.type)
    job = job._replace(rows=bench.size(job.rows, 16), columns=bench.size(job.columns, 300))
    shape = job.whole_shape()
    whole = repeated(device, block, -(-shape[0] * shape[1] // len(block)) * len(block))
    x = job.view(whole[: shape[0] * shape[1]].reshape(shape))
    vector: Array = block[: job.columns]
    y = device.allocate(job.type, (job.rows, job.columns))
    inputs = [x] if job.kernel == "scale" else [x, device.upload(vector)]
    launch = bench.bind(device, "tensors.kc", "flat_" * is_flat + job.kernel, *inputs, y)
    for rows in (slice(0, 8), slice(job.rows - 8, job.rows)):
        expected = FORMULAS[job.kernel](
            x[rows, :].download().astype(np.float64), vector.astype(np.float64)
        )
        check(y[rows, :].download(), expected, 1e-5 if job.type == "f32" else 1e-2)
    return bench.time(device, launch, 2 * y.nbytes)


def compiled(job: Job) -> Timing:
    torch = peers.torch_on_cuda()
    shape = job.whole_shape()
    x = job.view(peers.torch_random(job.type, shape[0] * shape[1]).view(shape))
    vector = peers.torch_random(job.type, job.columns)
    # Inductor would give the result of a transposed input the same strides, and so only stream.
    formula = FORMULAS[job.kernel]
    torch.compiler.reset()
    work = partial(torch.compile(lambda x, v: formula(x, v).contiguous(), dynamic=False), x, vector)
    if not work().is_contiguous():
        raise AssertionError("the peer's result is not row-major")
    return Timing(peers.torch_seconds(work), 2 * x.numel() * x.element_size())


def run(bench: Bench) -> None:
    for label, job in [
        ("f32 scale", Job("scale", "f32", 16384, 8192)),
        ("bf16 scale, rows of 781", Job("scale", "bf16", 262144, 781)),
        ("bf16 bias", Job("bias_relu", "bf16", 32768, 8192)),
        ("f32 bias, rows of 96", Job("bias_relu", "f32", 1 << 20, 96)),
        ("bf16 RMSNorm", Job("weigh_rows", "bf16", 32768, 4096)),
    ]:
        flat = partial(ours, bench, "cuda", job, True)
        bench.compare(label, "cuda", partial(ours, bench, "cuda", job), "flat", flat, 0.98)

    for label, job, target in [
        ("f32 bias", Job("bias_relu", "f32", 16384, 8192), 0.95),
        ("bf16 bias", Job("bias_relu", "bf16", 32768, 8192), 0.95),
        ("f32 bias, sliced", Job("bias_relu", "f32", 16384, 6144, "sliced"), 0.95),
        ("bf16 bias, sliced", Job("bias_relu", "bf16", 32768, 6144, "sliced"), 0.95),
        ("f32 scale, transposed", Job("scale", "f32", 16384, 8192, "transposed"), 0.8),
        ("bf16 scale, transposed", Job("scale", "bf16", 16384, 16384, "transposed"), 0.8),
    ]:
        on_cuda = partial(ours, bench, "cuda", job)
        bench.compare(label, "cuda", on_cuda, "Inductor", partial(compiled, job), target)
        for name in PORTABLE_GPUS if job.type == "f32" else ():
            bench.compare(label, name, partial(ours, bench, name, job), "cuda", on_cuda, None)
