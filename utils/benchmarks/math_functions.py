"""The math library against NumPy's, and what exact mode costs on a GPU."""

from __future__ import annotations

from functools import partial

import numpy as np

from bench import (
    PORTABLE_GPUS,
    Bench,
    Timing,
    check,
    ends_of,
    median_seconds,
    random_block,
    repeated,
    wall_time,
)

CPU_LENGTH, GPU_LENGTH = 1 << 20, 1 << 28


def on_one_thread(bench: Bench, function: str, type: str) -> Timing:
    device, length = bench.device("cpu", threads=1), bench.size(CPU_LENGTH)
    block = random_block(type, scale=3)
    x, y = repeated(device, block, length), device.allocate(type, length)
    launch = bench.bind(device, "kernels.kc", f"{function}_of", x, y, fp="precise")
    expected = getattr(np, function)(block.astype(np.longdouble))
    check(next(ends_of(y)), expected, 3 * float(np.finfo(block.dtype).eps))
    return bench.time(device, launch, 2 * x.nbytes)


def numpy(bench: Bench, function: str, type: str) -> Timing:
    x = np.resize(random_block(type, scale=3), bench.size(CPU_LENGTH))
    work = partial(getattr(np, function), x, out=np.empty_like(x))
    return Timing(median_seconds(wall_time, work), 2 * x.nbytes)


def silu(bench: Bench, name: str, fp: str) -> Timing:
    device, length = bench.device(name), bench.size(GPU_LENGTH)
    block = random_block("bf16", scale=3)
    x, y = repeated(device, block, length), device.allocate("bf16", length)
    launch = bench.bind(device, "kernels.kc", "silu", x, y, fp=fp)
    exact = block.astype(np.float64)
    for result in ends_of(y):
        check(result, exact / (1 + np.exp(-exact)), 2.0**-7)
    return bench.time(device, launch, 2 * x.nbytes)


def run(bench: Bench) -> None:
    for function in ("exp", "tanh"):
        for type in ("f32", "f64"):
            ours, theirs = (partial(side, bench, function, type) for side in (on_one_thread, numpy))
            bench.compare(f"{type} {function}, 1 thread", "cpu", ours, "NumPy", theirs, 1)
    for name in ("cuda", *PORTABLE_GPUS):
        exact, fast = (partial(silu, bench, name, fp) for fp in ("exact", "fast"))
        bench.compare("bf16 SiLU, exact", name, exact, "fast", fast, 0.6)
