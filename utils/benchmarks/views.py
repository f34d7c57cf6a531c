"""What reinterpreting views and packed 4-bit data cost on a GPU."""

from __future__ import annotations

from functools import partial

import numpy as np

import kernelc
from bench import BLOCK, PORTABLE_GPUS, Bench, Timing, check, ends_of, once, random_block, repeated

LENGTH = 1 << 28


def twice(bench: Bench, name: str, through_views: bool) -> Timing:
    device, length, block = bench.device(name), bench.size(LENGTH), random_block("f32")
    x, y = repeated(device, block, length), device.allocate("f32", length)
    if through_views:
        launch = bench.bind(device, "kernels.kc", "twice_through_views", x.view("u8"), y.view("u8"))
    else:
        launch = bench.bind(device, "kernels.kc", "twice", x, y)
    for result in ends_of(y):
        check(result, 2 * block)
    return bench.time(device, launch, 2 * x.nbytes)


def dequantize(bench: Bench, name: str, result_type: str) -> Timing:
    device, length = bench.device(name), bench.size(LENGTH)
    element_block = random_block("f4e2m1", scale=3)
    exponents = np.random.default_rng(2).integers(-20, 20, BLOCK // 32)
    scales = repeated(device, (2.0**exponents).astype(kernelc.dtype("f8e8m0")), length // 32)
    elements, y = repeated(device, element_block, length), device.allocate(result_type, length)
    launch = bench.bind(device, "mx.kc", "mx_dequantize", scales, elements, y)
    for result in ends_of(y):
        check(result, element_block.astype(np.float64) * np.repeat(2.0**exponents, 32))
    return bench.time(device, launch, scales.nbytes + elements.nbytes + y.nbytes)


@once
def copy(bench: Bench) -> Timing:
    """The CUDA driver's own copy, which is the ceiling for every interface to that GPU."""
    device, length = bench.device("cuda"), bench.size(LENGTH)
    x, y = repeated(device, random_block("f32"), length), device.allocate("f32", length)
    return bench.time(device, partial(y.write, x), 2 * x.nbytes)


def run(bench: Bench) -> None:
    for name in ("cuda", *PORTABLE_GPUS):
        viewed, plain = (partial(twice, bench, name, through) for through in (True, False))
        bench.compare("aligned view", name, viewed, "no view", plain, 1 / 1.02)
        target = {"cuda": 0.8, "vulkan": 0.7}.get(name)
        for type in ("bf16", "f32"):
            ours = partial(dequantize, bench, name, type)
            bench.compare(f"MXFP4 to {type}", name, ours, "copy", partial(copy, bench), target)
