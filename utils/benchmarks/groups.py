"""Kernels whose work-items cooperate: sums, a tiled transpose and a tiled matmul."""

from __future__ import annotations

import statistics
from collections.abc import Callable
from functools import partial

import numpy as np

import peers
from bench import BLOCK, PORTABLE_GPUS, Bench, Timing, check, once, random_block, repeated

GPU_SIDE, CPU_SIDE = 1 << 14, 1 << 12


def side_on(bench: Bench, name: str) -> int:
    return bench.size(CPU_SIDE if name in ("cpu", "pocl") else GPU_SIDE, smoke=512)


@once
def reduction(bench: Bench, name: str, kernel: str = "block_sum") -> Timing:
    device, length = bench.device(name), side_on(bench, name) ** 2
    block = np.abs(random_block("f32"))
    x = level = repeated(device, block, length)
    launches = []
    while len(level) > 1:
        partial_sums = device.allocate(
            "f32", -(-len(level) // (256 if kernel == "tree_sum" else 8192))
        )
        launches.append(bench.bind(device, "reduce.kc", kernel, level, partial_sums))
        level = partial_sums
    check(level.download(), np.array([block.sum(dtype=np.float64) * length / BLOCK]), 1e-5)
    return bench.time(device, lambda: [launch() for launch in launches], x.nbytes)


@once
def transpose(bench: Bench, name: str) -> Timing:
    device, side = bench.device(name), side_on(bench, name)
    # A block of odd length, so that no two rows are alike.
    block = random_block("f32")[:-1]
    x, y = repeated(device, block, side * side), device.allocate("f32", side * side)
    launch = bench.bind(device, "transpose.kc", "transpose", x, y, side, side)
    for row in (0, side // 3, side - 1):
        expected = block[(np.arange(side) * side + row) % len(block)]
        check(y[row * side : (row + 1) * side].download(), expected)
    return bench.time(device, launch, 2 * x.nbytes)


@once
def matmul(bench: Bench, name: str, without: str = "", threads: int | None = None) -> Timing:
    device, n = bench.device(name, without, threads), bench.size(512, smoke=64)
    a, b = (np.abs(random_block("f32", seed))[: n * n].reshape(n, n) for seed in (0, 1))
    c = device.allocate("f32", n * n)
    launch = bench.bind(device, "matmul.kc", "matmul", *map(device.upload, (a, b)), c, n, n, n)
    check(c.download().reshape(n, n), a.astype(np.float64) @ b, 1e-4)
    return bench.time(device, launch)


def torch_sum(bench: Bench) -> Timing:
    x = peers.torch_random("f32", side_on(bench, "cuda") ** 2)
    return Timing(peers.torch_seconds(x.sum), x.nbytes)


def torch_transpose(bench: Bench) -> Timing:
    side = side_on(bench, "cuda")
    x, y = (peers.torch_random("f32", side * side).view(side, side) for _ in range(2))
    return Timing(peers.torch_seconds(partial(y.copy_, x.t())), 2 * x.nbytes)


def run(bench: Bench) -> None:
    for work, ours, torch in [
        ("sum", reduction, torch_sum),
        ("transpose", transpose, torch_transpose),
    ]:
        on = partial(partial, ours, bench)
        bench.compare(work, "cuda", on("cuda"), "PyTorch", partial(torch, bench), 0.95)
        for name in PORTABLE_GPUS:
            bench.compare(work, name, on(name), "cuda", on("cuda"), 0.85)

    on_processor: dict[str, Callable[[str], Timing]] = {
        "tree reduction": partial(reduction, bench, kernel="tree_sum"),
        "transpose": partial(transpose, bench),
        "tiled matmul": partial(matmul, bench),
    }

    def mean(name: str) -> Timing:
        return Timing(statistics.geometric_mean(m(name).seconds for m in on_processor.values()))

    for work, measure in on_processor.items():
        bench.compare(work, "cpu", partial(measure, "cpu"), "PoCL", partial(measure, "pocl"), 1)
    bench.compare("geometric mean", "cpu", partial(mean, "cpu"), "PoCL", partial(mean, "pocl"), 1.5)

    wasm = partial(partial, matmul, bench, "wasm")
    bench.compare("tiled matmul", "wasm", wasm("", 1), "no SIMD", wasm("simd", 1), 2.5)
    bench.compare("tiled matmul, 2 workers", "wasm", wasm("", 2), "1 worker", wasm("", 1), 1.7)
