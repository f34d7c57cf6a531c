"""Naive one-element kernels with bounds checks, on data far larger than any cache."""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelc
import peers
from bench import (
    PORTABLE_GPUS,
    Array,
    Bench,
    Timing,
    check,
    ends_of,
    once,
    random_block,
    repeated,
)

A = 1.5
GPU_LENGTH = 1 << 28
LENGTHS = {"cpu": 1 << 27, "pocl": 1 << 27, "wasm": 1 << 25}


class Job(NamedTuple):
    source: str
    result: str

    @property
    def is_axpy(self) -> bool:
        return self.source == self.result

    @property
    def name(self) -> str:
        return f"{self.source} axpy" if self.is_axpy else f"{self.source} to {self.result}"

    def bytes(self, length: int) -> int:
        sizes = kernelc.dtype(self.source).itemsize, kernelc.dtype(self.result).itemsize
        return length * (sizes[0] + sizes[1] * (1 + self.is_axpy))

    def blocks(self) -> tuple[Array, Array, Array]:
        """x, y before, and y after."""
        x, y = random_block(self.source), random_block(self.result, seed=1)
        exact = x.astype(np.float32)
        if self.is_axpy:
            exact = np.float32(A) * exact + y.astype(np.float32)
        return x, y, exact.astype(y.dtype)


JOBS = [Job("f32", "bf16"), Job("f32", "f8e4m3"), Job("f8e4m3", "bf16"), Job("bf16", "bf16")]


@once
def ours(bench: Bench, job: Job, name: str, without: str = "") -> Timing:
    # The peer on wasm has one thread.
    device = bench.device(name, without, threads=1 if name == "wasm" else None)
    length = bench.size(LENGTHS.get(name, GPU_LENGTH))
    *blocks, expected = job.blocks()
    x, y = (repeated(device, block, length) for block in blocks)
    if job.is_axpy:
        launch = bench.bind(device, "axpy.kc", "axpy", A, x, y)
    else:
        launch = bench.bind(device, "convert.kc", "convert", x, y)
    for block in ends_of(y):
        check(block, expected)
    return bench.time(device, launch, job.bytes(length))


def torch_or_triton(bench: Bench, job: Job) -> Timing:
    length = bench.size(GPU_LENGTH)
    x, y = peers.torch_random(job.source, length), peers.torch_random(job.result, length)
    candidates = [("PyTorch", partial(y.add_, x, alpha=A) if job.is_axpy else partial(y.copy_, x))]
    kernels = peers.require("triton_kernels")
    for block, warps in [(1024, 4), (4096, 8)]:
        grid = (length // block,)
        launch: Any = kernels.axpy[grid] if job.is_axpy else kernels.convert[grid]
        scalars = [length, A] if job.is_axpy else [length]
        candidates.append(("Triton", partial(launch, x, y, *scalars, BLOCK=block, num_warps=warps)))
    seconds, label = min((peers.torch_seconds(work), label) for label, work in candidates)
    return Timing(seconds, job.bytes(length), label)


def clang(bench: Bench, job: Job) -> Timing:
    length = bench.size(LENGTHS["wasm"])
    x, y, expected = job.blocks()
    seconds, result = peers.clang_wasm(job.name.replace(" ", "_"), x, y, length)
    check(result, expected)
    return Timing(seconds, job.bytes(length))


def mandelbrot(bench: Bench, without: str) -> Timing:
    width, limit = bench.size(512, smoke=64), 256
    device, reference = bench.device("wasm", without, threads=1), bench.device("cpu")
    steps, expected = (d.allocate("u32", width * width) for d in (device, reference))
    launch = bench.bind(device, "mandelbrot.kc", "mandelbrot", steps, width, limit)
    bench.bind(reference, "mandelbrot.kc", "mandelbrot", expected, width, limit)
    check(steps.download(), expected.download())
    return bench.time(device, launch)


def run(bench: Bench) -> None:
    for job in JOBS:
        has_fp8 = "f8e4m3" in job
        on, row = partial(partial, ours, bench, job), partial(bench.compare, job.name)
        row("cuda", on("cuda"), "PyTorch", partial(torch_or_triton, bench, job), 0.95)
        for name in PORTABLE_GPUS:
            row(name, on(name), "cuda", on("cuda"), 0.7 if has_fp8 else 0.9)
        row("cpu", on("cpu"), "memcpy", partial(peers.memcpy, bench), 0.5 if has_fp8 else 0.8)
        row("cpu", on("cpu"), "PoCL", on("pocl"), 1)
        row("wasm", on("wasm"), "clang", partial(clang, bench, job), 1)
        if has_fp8:
            row("wasm", on("wasm"), "no SIMD", on("wasm", "simd"), 2)
    with_simd, without = (partial(mandelbrot, bench, hidden) for hidden in ("", "simd"))
    bench.compare("Mandelbrot", "wasm", with_simd, "no SIMD", without, 2)
