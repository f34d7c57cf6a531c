"""Running the peers: PyTorch and Triton, memcpy, and C compiled to Wasm by clang."""

from __future__ import annotations

import ctypes
import functools
import importlib
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from bench import Array, Bench, Skip, Timing, Work, median_seconds, once, random_block, wall_time

HERE = Path(__file__).resolve().parent
TORCH_TYPES = {"f32": "float32", "f16": "float16", "bf16": "bfloat16", "f8e4m3": "float8_e4m3fn"}


def require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise Skip(f"{error.name} is not installed") from None


def torch_on_cuda() -> Any:
    torch = require("torch")
    if not torch.cuda.is_available():
        raise Skip("PyTorch sees no GPU")
    return torch


@functools.cache
def side_stream() -> Any:
    """For graphs, since the default stream cannot be captured."""
    return torch_on_cuda().cuda.Stream()


def torch_random(type: str, length: int) -> Any:
    torch = torch_on_cuda()
    return torch.randn(length, device="cuda").to(getattr(torch, TORCH_TYPES[type]))


def torch_time(work: Work) -> float:
    start, end = (torch_on_cuda().cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    work()
    end.record()
    end.synchronize()
    return float(start.elapsed_time(end)) / 1e3


def torch_seconds(work: Work) -> float:
    return median_seconds(torch_time, work)


@once
def memcpy(bench: Bench) -> Timing:
    """The C library's, on as many threads as the cpu device has."""
    # Several rounds at a time keep the cost of waking Python's threads out of the figure.
    threads, rounds = available_cores(), 8
    source = np.resize(random_block("f32"), bench.size(1 << 27))
    target = np.empty_like(source)
    parts = list(zip(np.array_split(target, threads), np.array_split(source, threads), strict=True))

    def copy(part: tuple[Array, Array]) -> None:
        for _ in range(rounds):
            ctypes.memmove(part[0].ctypes.data, part[1].ctypes.data, part[1].nbytes)

    with ThreadPoolExecutor(threads) as pool:
        seconds = median_seconds(wall_time, lambda: list(pool.map(copy, parts)))
    return Timing(seconds / rounds, 2 * source.nbytes)


def available_cores() -> int:
    """Within the container's quota, as the cpu device counts them."""
    cores = len(os.sched_getaffinity(0))
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return cores if quota == "max" else min(cores, -(-int(quota) // int(period)))


def clang_wasm(function: str, x: Array, y: Array, length: int) -> tuple[float, Array]:
    """The seconds that a function of loops.c takes on x and y repeated, and y's first result."""
    clang, node = shutil.which("clang-22"), shutil.which("node")
    if not clang or not node:
        raise Skip("the peer on wasm needs clang-22 and node")
    with tempfile.TemporaryDirectory() as scratch:
        module, x_path, y_path = (Path(scratch, name) for name in ("loops.wasm", "x", "y"))
        flags = ["--target=wasm32", "-O3", "-msimd128", "-nostdlib", "-Wl,--no-entry,--export-all"]
        subprocess.run([clang, *flags, HERE / "loops.c", "-o", module], check=True)
        x.tofile(x_path)
        y.tofile(y_path)
        command = [node, HERE / "loops.mjs", module, function, x_path, y_path, len(x), length]
        seconds = float(subprocess.check_output([str(word) for word in command]))
        return seconds, np.fromfile(y_path, np.uint8).view(y.dtype)
