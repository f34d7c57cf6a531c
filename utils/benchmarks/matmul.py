"""The standard matrix products beside cuBLAS, Triton, PyTorch and OpenBLAS."""

from __future__ import annotations

import dataclasses
import os
import subprocess
import sys
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
import products
from bench import Array, Bench, Skip, Timing, wall_time
from cases import STEADY, Call, Comparison, Operand, compare_all, normal, steady_seconds, time_torch

SOURCE = """
import "std/matmul.kc";

@fp(fast)
fn bias_silu(sum: f32, row: u32, column: u32, bias: []bf16) -> f8e4m3 {
  let value = sum + bias[column];
  return saturate<f8e4m3>(value / (1.0 + exp(-value)));
}
"""


@dataclasses.dataclass(frozen=True)
class Square(products.Product):
    """`matmul`, on flat buffers."""

    fp: str = "precise"

    @property
    def rotated_bytes(self) -> int:
        return 0

    @property
    def tolerance(self) -> float:
        return 1e-2 if self.fp == "fast" else super().tolerance

    def small(self) -> Square:
        return dataclasses.replace(self, m=256, n=256, k=256)

    def on(self, device: kernelc.Device, copies: int) -> Call:
        c = self.result_on(device)
        arguments = self.a.on(device), self.b.on(device).T, c, self.m, self.n, self.k
        return Call(SOURCE, "matmul", [arguments], [c], fp=self.fp)


@dataclasses.dataclass(frozen=True)
class Fused(Square):
    @property
    def result_type(self) -> str:
        return "f8e4m3"

    @property
    def tolerance(self) -> float:
        return 5e-2

    @property
    def bias(self) -> Operand:
        return Operand(normal("bf16", 2), self.n)

    def on(self, device: kernelc.Device, copies: int) -> Call:
        a, b, *rest = (call := super().on(device, copies)).arguments[0]
        arguments = a, b, self.bias.on(device), *rest
        return Call(SOURCE, "matmul_fused", [arguments], call.results, {"Epilogue": "bias_silu"})

    def reference(self, rows: Array, terms: Array, columns: Array) -> Array:
        value = super().reference(rows, terms, columns) + self.bias.at(columns)
        return np.asarray(np.minimum(value / (1 + np.exp(-value)), 448))


def cublas(bench: Bench, case: Square) -> Timing:
    return products.cublas(bench, case, case.fp == "fast")


def triton(bench: Bench, case: Square) -> Timing:
    peers.torch_on_cuda()
    kernels, a, b = peers.require("triton_kernels"), case.a.on_torch(), case.b.on_torch().t()
    c = a.new_full((case.m, case.n), np.nan)

    def launch() -> Any:
        kernels.launch_matmul(a, b, c)
        return c

    return time_torch(bench, case, [launch])


def separate(bench: Bench, case: Fused) -> Timing:
    torch = peers.torch_on_cuda()
    a, b, bias = case.a.on_torch(), case.b.on_torch().t(), case.bias.on_torch()
    functions = torch.nn.functional

    def launch() -> Any:
        return functions.silu(functions.linear(a, b, bias)).to(torch.float8_e4m3fn)

    return time_torch(bench, case, [launch])


OPENBLAS = """
import sys, numpy as np
from bench import median_seconds, wall_time
side = int(sys.argv[1])
a, b, c = np.random.default_rng(0).standard_normal((3, side, side), np.float32)
for _ in range(2):
    seconds = median_seconds(wall_time, lambda: np.matmul(a, b.T, out=c), float(sys.argv[2]))
print(seconds)
"""


def openblas(bench: Bench, case: products.Product) -> Timing:
    """NumPy's, in a process of its own, since it reads its number of threads as it starts."""
    if "openblas" not in np.show_config("dicts")["Build Dependencies"]["blas"]["name"]:
        raise Skip("this NumPy does not use OpenBLAS")
    budget = 0 if bench.is_smoke else STEADY.settling
    settings = {
        "OPENBLAS_NUM_THREADS": str(peers.available_cores()),
        "PYTHONPATH": os.pathsep.join(sys.path),
    }
    command = [sys.executable, "-c", OPENBLAS, str(case.m), str(budget)]
    return case.timing(float(subprocess.check_output(command, env=os.environ | settings)))


def torch_on_cpu(bench: Bench, case: Square) -> Timing:
    """With as many threads as `cpu`, or with PyTorch's own number if that is quicker."""
    torch = peers.require("torch")
    a, b = case.a.on_torch("cpu"), case.b.on_torch("cpu")
    launch = partial(torch.mm, a, b, out=a.new_full((case.m, case.n), np.nan))
    timings = []
    for threads in {torch.get_num_threads(), peers.available_cores()}:
        torch.set_num_threads(threads)
        case.check([launch()])
        timings.append(case.timing(steady_seconds(bench, wall_time, launch)))
    return min(timings, key=lambda timing: timing.seconds)


def run(bench: Bench) -> None:
    rows = products.comparisons()
    for side in (4096, 8192):
        case = Square(side, side, side)
        rows.append(Comparison(f"bf16 {side}", "cuda", case, "cuBLAS", cublas, 0.9))
        rows.append(Comparison(f"bf16 {side}", "cuda", case, "Triton", triton, 1))
    for fp in ("precise", "fast"):
        case = Square(8192, 8192, 8192, type="f8e4m3", fp=fp)
        rows.append(Comparison(f"f8e4m3 8192, {fp}", "cuda", case, "cuBLASLt", cublas, 0.9))
    case = Fused(4096, 4096, 4096)
    rows.append(Comparison("bias, SiLU, fp8 4096", "cuda", case, "PyTorch", separate, 1))
    for name, target in [("vulkan", 0.55), ("opencl", None), ("webgpu", None)]:
        case = Square(4096, 4096, 4096)
        rows.append(Comparison("bf16 4096", name, case, "cuBLAS", cublas, target))
    case = Square(1024, 1024, 1024, type="f32")
    rows.append(Comparison("f32 1024", "cpu", case, "OpenBLAS", openblas, 0.7))
    case = Square(2048, 2048, 2048, type="f32")
    rows.append(Comparison("f32 2048", "cpu", case, "PyTorch", torch_on_cpu, 0.85))
    sliced = products.Reproducible(1024, 1024, 1024, type="f32")
    rows.append(Comparison("reproducible f32 1024", "cpu", sliced, "OpenBLAS", openblas, None))
    bench.mean("gemm", compare_all(bench, rows)[: len(products.DENSE)], 1)
