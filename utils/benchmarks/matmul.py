"""The standard matrix products beside cuBLAS, Triton, PyTorch and OpenBLAS."""

from __future__ import annotations

import functools
import os
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial

import numpy as np

import kernelc
import peers
import products
from bench import Array, Bench, Skip, Timing, Work, median_seconds, once, wall_time

SOURCE = """
import "std/matmul.kc";

@fp(fast)
fn bias_silu(sum: f32, row: u32, column: u32, bias: []bf16) -> f8e4m3 {
  let value = sum + bias[column];
  return saturate<f8e4m3>(value / (1.0 + exp(-value)));
}
"""
#: A GPU lowers its clock under this load, so each side first runs until that has settled.
SETTLING_SECONDS = 0.5


@functools.cache
def operand(type: str, side: int, seed: int) -> Array:
    values = np.random.default_rng(seed).standard_normal((side, side), np.float32)
    return values.astype(kernelc.dtype(type))


def sustained(bench: Bench, time_work: Callable[[Work], float], work: Work, side: int) -> Timing:
    budget = 0 if bench.is_smoke else SETTLING_SECONDS
    work()
    start = time.perf_counter()
    while time.perf_counter() - start < budget:
        median_seconds(time_work, work)
    return Timing(median_seconds(time_work, work, budget), operations=2 * side**3)


def check_rows(
    c: Array, a: Array, b: Array, tolerance: float, epilogue: Callable[[Array], Array] = np.asarray
) -> None:
    """Rows from all over the result, against float64, by the norm of each one's error."""
    rows = np.unique(np.linspace(0, len(a) - 1, 37).astype(int))
    expected = epilogue(a[rows].astype(np.float64) @ b.astype(np.float64).T)
    actual = c.reshape(len(a), -1)[rows].astype(np.float64)
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    if not (errors <= tolerance).all():
        raise ValueError(f"a row is wrong by {errors.max():.2g} of its norm")


@once
def product(bench: Bench, name: str, type: str, side: int, fp: str = "precise") -> Timing:
    device, side = bench.device(name), bench.size(side, smoke=96)
    a, b = operand(type, side, 0), operand(type, side, 1)
    c = device.allocate("f32" if type == "f32" else "bf16", side * side)
    arguments = *map(device.upload, (a, b)), c, side, side, side
    launch = bench.bind(device, SOURCE, "matmul", *arguments, fp=fp)
    check_rows(c.download(), a, b, 1e-5 if type == "f32" else 1e-2 if fp == "fast" else 3e-3)
    return sustained(bench, device.time, launch, side)


def fused(bench: Bench, side: int) -> Timing:
    device, side = bench.device("cuda"), bench.size(side, smoke=96)
    a, b, bias = operand("bf16", side, 0), operand("bf16", side, 1), operand("bf16", side, 1)[0]
    c = device.allocate("f8e4m3", side * side)
    arguments = *map(device.upload, (a, b, bias)), c, side, side, side
    launch = bench.bind(device, SOURCE, "matmul_fused", *arguments, Epilogue="bias_silu")

    def epilogue(sums: Array) -> Array:
        value = sums + bias.astype(np.float64)
        return np.asarray(np.minimum(value / (1 + np.exp(-value)), 448))

    check_rows(c.download(), a, b, 4e-2, epilogue)
    return sustained(bench, device.time, launch, side)


@once
def on_torch(bench: Bench, how: str, type: str, side: int) -> Timing:
    torch, side = peers.torch_on_cuda(), bench.size(side, smoke=256)
    a, b = (peers.torch_random(type, side * side).view(side, side) for _ in range(2))
    c, bias = torch.empty(side, side, device="cuda", dtype=torch.bfloat16), b[0].to(torch.bfloat16)
    one, functions = torch.ones((), device="cuda"), torch.nn.functional

    def separate() -> None:
        functions.silu(functions.linear(a, b, bias)).to(torch.float8_e4m3fn)

    work: Work = separate
    if how == "triton":
        work = partial(peers.require("triton_kernels").launch_matmul, a, b, c)
        work()
        torch.testing.assert_close(c, a @ b.t(), atol=1, rtol=2e-2)
    elif how == "cublas":
        work = partial(torch.mm, a, b.t(), out=c)
    elif how != "separate":
        options = {"out_dtype": c.dtype, "use_fast_accum": how == "fast"}
        work = partial(torch._scaled_mm, a, b.t(), one, one, **options)
    return sustained(bench, peers.torch_time, work, side)


OPENBLAS = """
import sys, numpy as np
from bench import median_seconds, wall_time
side = int(sys.argv[1])
a, b, c = np.random.default_rng(0).standard_normal((3, side, side), np.float32)
for _ in range(2):
    seconds = median_seconds(wall_time, lambda: np.matmul(a, b.T, out=c), float(sys.argv[2]))
print(seconds)
"""


def openblas(bench: Bench, side: int) -> Timing:
    """NumPy's, in a process of its own, since it reads its number of threads as it starts."""
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        raise Skip("this NumPy does not use OpenBLAS")
    side, budget = bench.size(side, smoke=96), 0 if bench.is_smoke else SETTLING_SECONDS
    settings = {
        "OPENBLAS_NUM_THREADS": str(peers.available_cores()),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", OPENBLAS, str(side), str(budget)]
    seconds = float(subprocess.check_output(command, env=os.environ | settings))
    return Timing(seconds, operations=2 * side**3)


def torch_on_cpu(bench: Bench, side: int) -> Timing:
    torch, side = peers.require("torch"), bench.size(side, smoke=96)
    torch.set_num_threads(peers.available_cores())
    a, b, c = torch.randn(3, side, side)
    return sustained(bench, wall_time, partial(torch.mm, a, b.t(), out=c), side)


def run(bench: Bench) -> None:
    ours, theirs = partial(partial, product, bench), partial(partial, on_torch, bench)
    for side in (4096, 8192):
        work, on_cuda = f"bf16 {side}", ours("cuda", "bf16", side)
        bench.compare(work, "cuda", on_cuda, "cuBLAS", theirs("cublas", "bf16", side), 0.9)
        bench.compare(work, "cuda", on_cuda, "Triton", theirs("triton", "bf16", side), 1)
    for fp in ("precise", "fast"):
        on_cuda, cublas = ours("cuda", "f8e4m3", 8192, fp), theirs(fp, "f8e4m3", 8192)
        bench.compare(f"f8e4m3 8192, {fp}", "cuda", on_cuda, "cuBLASLt", cublas, 0.9)
    separate = theirs("separate", "bf16", 4096)
    bench.compare(
        "bias, SiLU, fp8 4096", "cuda", partial(fused, bench, 4096), "PyTorch", separate, 1
    )
    cublas = theirs("cublas", "bf16", 4096)
    for name, target in [("vulkan", 0.55), ("opencl", None), ("webgpu", None)]:
        bench.compare("bf16 4096", name, ours(name, "bf16", 4096), "cuBLAS", cublas, target)
    on_cpu = ours("cpu", "f32", 1024)
    bench.compare("f32 1024", "cpu", on_cpu, "OpenBLAS", partial(openblas, bench, 1024), 0.7)
    on_cpu = ours("cpu", "f32", 2048)
    bench.compare("f32 2048", "cpu", on_cpu, "PyTorch", partial(torch_on_cpu, bench, 2048), 0.85)
    products.run(bench)
