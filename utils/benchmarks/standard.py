"""The standard kernels beside PyTorch, CUB and NumPy.

Fills, sums and scans have 2^28 elements, or 2^24 on cpu. A sort is timed alone, on a fresh copy of
the same random keys each time: 2^26 on a GPU and 2^24 on cpu. CUB runs as a program of its own, on
other keys from the same distribution. Its scratch is allocated beforehand, as a recipe's is after
its first launch. NumPy has one thread, and cpu has two to sort and otherwise one for each core.
"""

from __future__ import annotations

import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

import kernelc
import peers
from bench import (
    BLOCK,
    PORTABLE_GPUS,
    Bench,
    Skip,
    Timing,
    check,
    median_seconds,
    once,
    repeated,
    wall_time,
)

SOURCE = 'import "std/all.kc";'
STREAM_LENGTH, CPU_STREAM_LENGTH = 1 << 28, 1 << 24
GPU_KEYS, CPU_KEYS = 1 << 26, 1 << 24
CPU_SORT_THREADS = 2
#: The C++ name of each type, and the mask of `random_masked`.
CUB_TYPES = {
    "f32": ("float", 0xFF7FFFFF),
    "u32": ("std::uint32_t", 0xFFFFFFFF),
    "bf16": ("__nv_bfloat16", 0xFF7FFF7F),
    "u8": ("std::uint8_t", 0xFFFFFFFF),
}
KEY_TYPES = ("u32", "bf16", "u8")


class Program:
    """A peer that is compiled in the background, and prints its time in seconds."""

    def __init__(self, folder: str, compiler: str, source: str, *flags: str) -> None:
        self.compiler, self.path = compiler, Path(tempfile.mkdtemp(dir=folder)) / "peer"
        found = shutil.which(compiler, path=os.environ["PATH"] + ":/usr/local/cuda/bin")
        self.build = None
        if found:
            command = [found, "-O3", *flags, str(peers.HERE / source), "-o", str(self.path)]
            self.build = subprocess.Popen(command, stderr=subprocess.PIPE, text=True)
        self.complaint: str | None = None

    def wait(self) -> None:
        if self.build and self.complaint is None:
            self.complaint = self.build.communicate()[1]

    def seconds(self, *arguments: int) -> float:
        if not self.build:
            raise Skip(f"{self.compiler} is not installed")
        self.wait()
        if self.build.returncode:
            raise RuntimeError(self.complaint)
        return float(subprocess.check_output([self.path, *map(str, arguments)]))


def random_fill(bench: Bench, type: str) -> Timing:
    device = bench.device("cuda")
    out = device.allocate(type, bench.size(STREAM_LENGTH))
    launch = bench.bind(device, SOURCE, "random_uniform", out, 1, 0)
    check(
        out[len(out) - BLOCK :].download().astype(np.float64).mean(keepdims=True),
        np.array([0.5]),
        0.02,
    )
    return bench.time(device, launch, out.nbytes)


def torch_fill(bench: Bench, type: str) -> Timing:
    out = peers.torch_random(type, bench.size(STREAM_LENGTH))
    return Timing(peers.torch_seconds(out.uniform_), out.nbytes)


def stream(bench: Bench, name: str, kernel: str) -> Timing:
    """The elements are small whole numbers that cancel, so that no partial sum rounds."""
    device = bench.device(name)
    length = bench.size(CPU_STREAM_LENGTH if name == "cpu" else STREAM_LENGTH)
    half = np.random.default_rng(0).integers(0, 8, BLOCK // 2).astype(np.float32)
    block = np.random.default_rng(1).permutation(np.concatenate([half, -half]))
    x = repeated(device, block, length)
    x[:1].write(block[:1] + 1)
    out = device.allocate("f32", 1 if kernel == "reduce_sum" else length)
    launch = bench.bind(device, SOURCE, kernel, x, out)
    count = min(len(out), BLOCK)
    check(out[len(out) - count :].download(), np.cumsum(block)[-count:] + 1)
    return bench.time(device, launch, x.nbytes + (out.nbytes if len(out) > 1 else 0))


def numpy_stream(bench: Bench, kernel: str) -> Timing:
    x = np.random.default_rng(0).random(bench.size(CPU_STREAM_LENGTH), np.float32)
    if kernel == "reduce_sum":
        return Timing(median_seconds(wall_time, x.sum), x.nbytes)
    return Timing(median_seconds(wall_time, partial(x.cumsum, out=x.copy())), 2 * x.nbytes)


def cub_stream(bench: Bench, program: Program, buffers: int) -> Timing:
    length = bench.size(STREAM_LENGTH)
    return Timing(program.seconds(length, CUB_TYPES["f32"][1]), 4 * length * buffers)


def unsorted_keys(bench: Bench, name: str, type: str) -> kernelc.Buffer:
    device = bench.device(name, threads=CPU_SORT_THREADS if name == "cpu" else None)
    keys = device.allocate(type, bench.size(CPU_KEYS if name == "cpu" else GPU_KEYS))
    bench.bind(device, SOURCE, "random_masked", keys, 1, 0)
    return keys


def sort_timing(bench: Bench, sample: Callable[[], float]) -> Timing:
    return Timing(statistics.median(sample() for _ in range(1 if bench.is_smoke else 7)))


@once
def sort(bench: Bench, name: str, type: str) -> Timing:
    unsorted = unsorted_keys(bench, name, type)
    device = unsorted.device
    keys = device.allocate(type, len(unsorted))
    keys.write(unsorted)
    launch = bench.bind(device, SOURCE, "sort", keys)

    before, after = unsorted.download(), keys.download()
    values = after.astype(np.float32) if type == "bf16" else after
    codes = f"u{after.itemsize}"
    if (values[1:] < values[:-1]).any() or before.view(codes).sum() != after.view(codes).sum():
        raise ValueError("the keys are not sorted")

    def sample() -> float:
        keys.write(unsorted)
        return device.time(launch)

    return sort_timing(bench, sample)


def numpy_sort(bench: Bench, type: str) -> Timing:
    unsorted = unsorted_keys(bench, "cpu", type).download()
    return sort_timing(bench, lambda: wall_time(unsorted.copy().sort))


def cub_sort(bench: Bench, program: Program, type: str) -> Timing:
    return Timing(program.seconds(bench.size(GPU_KEYS), CUB_TYPES[type][1]))


def run(bench: Bench) -> None:
    with tempfile.TemporaryDirectory() as folder:
        if "cuda" in bench.wanted and any(i.name == "cuda" for i in kernelc.devices()):
            run_cuda(bench, folder)
        for name in PORTABLE_GPUS:
            for type in KEY_TYPES:
                ours, on_cuda = (partial(sort, bench, device, type) for device in (name, "cuda"))
                target = 0.6 if name == "vulkan" else None
                bench.compare(f"sort {type}", name, ours, "cuda", on_cuda, target)
        if "cpu" in bench.wanted:
            for kernel in ("reduce_sum", "inclusive_scan"):
                ours, theirs = (
                    partial(stream, bench, "cpu", kernel),
                    partial(numpy_stream, bench, kernel),
                )
                bench.compare(f"{kernel} f32", "cpu", ours, "NumPy", theirs, None)
            ours, theirs = partial(sort, bench, "cpu", "u32"), partial(numpy_sort, bench, "u32")
            bench.compare("sort u32", "cpu", ours, "NumPy", theirs, 1.2)


def run_cuda(bench: Bench, folder: str) -> None:
    def cub(work: str, type: str) -> Program:
        flags = ("-std=c++17", "-arch=native", f"-D{work}", f"-DELEMENT={CUB_TYPES[type][0]}")
        return Program(folder, "nvcc", "cub.cu", *flags)

    reduce, scan = cub("REDUCE", "f32"), cub("SCAN", "f32")
    sorts = {type: cub("SORT", type) for type in KEY_TYPES}
    for type in ("f32", "bf16"):
        ours, theirs = (partial(fill, bench, type) for fill in (random_fill, torch_fill))
        bench.compare(f"random fill {type}", "cuda", ours, "PyTorch", theirs, 1.2)
    for kernel, program, buffers, target in (
        ("reduce_sum", reduce, 1, 0.95),
        ("inclusive_scan", scan, 2, 0.85),
    ):
        ours, theirs = (
            partial(stream, bench, "cuda", kernel),
            partial(cub_stream, bench, program, buffers),
        )
        bench.compare(f"{kernel} f32", "cuda", ours, "CUB", theirs, target)
    for type, program in sorts.items():
        theirs = partial(cub_sort, bench, program, type)
        bench.compare(
            f"sort {type}", "cuda", partial(sort, bench, "cuda", type), "CUB", theirs, 0.8
        )
    for program in (reduce, scan, *sorts.values()):
        program.wait()
