"""How long it takes to compile, to find a kernel in the disk cache, and to launch."""

from __future__ import annotations

import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Bench, Skip, Timing, Work, check, wall_time
from precompiled import BUILD, ROOT, module_of

LENGTH = 4096
#: Each trial compiles with another factor. The first two only warm the process up.
FACTORS, WARM_UP = range(2, 9), 2
SOURCE = "kernel scale(x: []f32, y: []mut bf16) {{ y[global_id(0)] = x[global_id(0)] * {}.0; }}"
KEYWORD_SOURCE = """
@group(BLOCK / 8) @grid(ceil_div(n, BLOCK))
kernel scale<S, D, BLOCK: u32 = 256>(x: [n]S, y: [n]mut D, factor: f32 = 1.0) {
  let start = group_id(0) * BLOCK;
  for i in group(start..start + BLOCK) { y[i] = D(x[i] * factor); }
}"""
#: Of matrices whose product takes the GPU less time than its launch takes the host.
SIDE = 64


def require_compiler(bench: Bench, device: str) -> kernelc.Device:
    if not kernelc.has_compiler:
        raise Skip("only the runtime library is installed")
    return bench.device(device)


def first_launch(launch: Callable[[Any, Any, int], object]) -> Timing:
    torch = peers.torch_on_cuda()
    x, y = peers.torch_random("f32", LENGTH), peers.torch_random("bf16", LENGTH)

    def trial(factor: int) -> float:
        torch.cuda.synchronize()
        seconds = wall_time(lambda: (launch(x, y, factor), torch.cuda.synchronize()))
        check(y.float().cpu().numpy(), (x * factor).bfloat16().float().cpu().numpy())
        return seconds

    return Timing(statistics.median([trial(factor) for factor in FACTORS][WARM_UP:]))


def our_first_launch(bench: Bench) -> Timing:
    require_compiler(bench, "cuda")
    return first_launch(lambda x, y, k: kernelc.compile(SOURCE.format(k), cache=False).scale(x, y))


def triton_first_launch() -> Timing:
    launch = peers.require("triton_kernels").scale[(LENGTH // 1024,)]
    return first_launch(lambda x, y, k: launch(x, y, LENGTH, FACTOR=k, BLOCK=1024))


def time_of_launch(launch: Work) -> Timing:
    torch, count = peers.torch_on_cuda(), 2000

    def batch() -> None:
        for _ in range(count):
            launch()
        torch.cuda.synchronize()

    return Timing(statistics.median(wall_time(batch) for _ in range(7)) / count)


def python_launch(bind: Callable[[Any, Any], Work], factor: float = 1) -> Timing:
    x, y = peers.torch_random("f32", LENGTH), peers.torch_random("bf16", LENGTH)
    launch = bind(x, y)
    launch()
    check(y.float().cpu().numpy(), (x * factor).bfloat16().float().cpu().numpy())
    return time_of_launch(launch)


def our_python_launch(bench: Bench) -> Timing:
    require_compiler(bench, "cuda")
    module = module_of("convert.kc")
    return python_launch(lambda x, y: lambda: module.convert(x, y))


def triton_python_launch() -> Timing:
    convert = peers.require("triton_kernels").convert
    return python_launch(lambda x, y: lambda: convert[(LENGTH // 1024,)](x, y, LENGTH, BLOCK=1024))


def our_keyword_launch(bench: Bench) -> Timing:
    require_compiler(bench, "cuda")
    scale = module_of(KEYWORD_SOURCE).scale
    return python_launch(lambda x, y: lambda: scale(x, y, factor=0.5, BLOCK=1024), 0.5)


def triton_keyword_launch() -> Timing:
    scale, grid = peers.require("triton_kernels").scale_by, (LENGTH // 1024,)
    return python_launch(
        lambda x, y: lambda: scale[grid](x, y, LENGTH, factor=0.5, BLOCK=1024), 0.5
    )


def product_launch(bind: Callable[[Any, Any, Any], Work]) -> Timing:
    """`bind` takes a, b and c. Its work returns the product, or else leaves it in c."""
    torch = peers.torch_on_cuda()
    # Each sum of these is exact in f32, so there is one right answer.
    a, b = (torch.randint(-2, 3, (SIDE, SIDE), device="cuda").bfloat16() for _ in range(2))
    c = torch.zeros_like(a)
    launch = bind(a, b, c)
    result: Any = launch()
    expected = (a.cpu().float() @ b.cpu().float()).bfloat16()
    check((c if result is None else result).float().cpu().numpy(), expected.float().numpy())
    return time_of_launch(launch)


def our_product_launch(bench: Bench, allocates: bool) -> Timing:
    require_compiler(bench, "cuda")
    gemm = kernelc.std.gemm
    if allocates:
        return product_launch(lambda a, b, _: lambda: gemm(a, b, Y="bf16"))
    return product_launch(lambda a, b, c: lambda: gemm(a, b, c))


def torch_product_launch(allocates: bool) -> Timing:
    mm = peers.torch_on_cuda().mm
    if allocates:
        return product_launch(lambda a, b, _: lambda: mm(a, b))
    return product_launch(lambda a, b, c: lambda: mm(a, b, out=c))


@functools.cache
def native_launches(bench: Bench) -> list[Timing]:
    """Ours from C++, and a bare cuLaunchKernel."""
    require_compiler(bench, "cuda")
    output = subprocess.check_output([BUILD / "bin/kernelc-launch-benchmark"], text=True)
    return [Timing(float(seconds)) for seconds in output.split()]


def print_time_to_prepare(name: str) -> None:
    """Runs in a process of its own, where the cache in memory starts empty."""
    device = kernelc.Device(name)
    x, y = device.upload(np.ones(LENGTH, np.float32)), device.allocate("bf16", LENGTH)

    def trial(factor: int) -> float:
        seconds = wall_time(lambda: kernelc.compile(SOURCE.format(factor)).scale.prepare(x, y))
        kernelc.compile(SOURCE.format(factor)).scale(x, y)
        check(y.download(), np.array(factor))
        return seconds

    print(statistics.median([trial(factor) for factor in FACTORS][WARM_UP:]))


@functools.cache
def miss_and_hit(bench: Bench, name: str) -> list[Timing]:
    require_compiler(bench, name)
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join([str(BUILD / "lib"), str(ROOT / "utils"), *sys.path]),
            "KERNELC_CACHE": "disk",
            "KERNELC_CACHE_DIR": f"{cache}/kernelc",
            # The driver keeps what it makes of our PTX in a cache of its own.
            "CUDA_CACHE_DISABLE": "0",
            "CUDA_CACHE_PATH": f"{cache}/cuda",
        }
        command = [sys.executable, "-c", f"import latency; latency.print_time_to_prepare({name!r})"]
        return [Timing(float(subprocess.check_output(command, env=environment))) for _ in range(2)]


def run(bench: Bench) -> None:
    # The driver reads this as it starts, which it has not yet done in the suite's process.
    os.environ["CUDA_CACHE_DISABLE"] = "1"

    def pick(measure: Callable[..., list[Timing]], index: int, *arguments: str) -> Timing:
        return measure(bench, *arguments)[index]

    ours = partial(our_first_launch, bench)
    bench.compare("source to first launch", "cuda", ours, "Triton", triton_first_launch, 2)
    ours = partial(our_python_launch, bench)
    bench.compare("launch from Python", "cuda", ours, "Triton", triton_python_launch, 2)
    ours = partial(our_keyword_launch, bench)
    bench.compare("launch with keywords", "cuda", ours, "Triton", triton_keyword_launch, 2)
    for work, allocates in (("launch of gemm", False), ("launch of gemm, allocating", True)):
        ours = partial(our_product_launch, bench, allocates)
        theirs = partial(torch_product_launch, allocates)
        bench.compare(work, "cuda", ours, "torch.mm", theirs, 1 / 1.3)
    ours, bare = (partial(pick, native_launches, index) for index in (0, 1))
    bench.compare("launch from C++", "cuda", ours, "bare driver", bare, 1 / 1.3)
    for name in ("cuda", "cpu"):
        miss, hit = (partial(pick, miss_and_hit, index, name) for index in (0, 1))
        bench.compare("disk cache hit", name, hit, "compile", miss, 5)
