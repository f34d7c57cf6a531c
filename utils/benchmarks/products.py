"""The rows of suite `matmul` that have the shapes of real models: `gemm` and its forms.

Many take a few microseconds, and their weights would stay in the cache. So each side is timed as a
graph that goes through several copies of the weights, as a model goes through its layers.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Timing, Work, median_seconds, once

SOURCE = 'import "std/matmul.kc";'
#: Over twice the L2 cache of an H100.
ROTATED_BYTES = 128 << 20
MOST_COPIES = 32
#: A GPU lowers its clock under load, so each side first runs until that has settled.
SETTLING_SECONDS = 0.2


class Sizes(NamedTuple):
    m: int
    n: int
    k: int

    def __str__(self) -> str:
        return f"{self.m}x{self.n}x{self.k}"

    def within(self, bench: Bench) -> Sizes:
        return Sizes(min(self.m, 24), min(self.n, 48), 256) if bench.is_smoke else self


#: A layout has a letter for a and one for b: N if it is row-major, and T if its transpose is. A
#: linear layer is NT, the gradient of its input NN, and that of its weights TN.
SHAPES = [
    # Llama 3 8B: decoding, small batches and prompts.
    ("NT", 1, 6144, 4096),
    ("NT", 1, 4096, 14336),
    ("NT", 8, 28672, 4096),
    ("NT", 16, 128256, 4096),
    ("NT", 32, 4096, 4096),
    ("NT", 128, 6144, 4096),
    ("NT", 512, 4096, 4096),
    ("NT", 2048, 28672, 4096),
    # Llama 3 70B, and Qwen2.5 7B.
    ("NT", 64, 8192, 28672),
    ("NT", 16384, 10240, 8192),
    ("NT", 777, 18944, 3584),
    # GPT-2 XL, whose weights are stored k by n.
    ("NN", 1, 6400, 1600),
    ("NN", 16, 1600, 6400),
    ("NN", 1024, 4800, 1600),
    # Gradients of inputs: Llama 3 8B, BERT large and ViT-B/16.
    ("NN", 4096, 4096, 14336),
    ("NN", 8192, 1024, 4096),
    ("NN", 12608, 768, 3072),
    # Shallow K: LoRA's second factor, and DeepSeek-V3's keys and values.
    ("NN", 8192, 4096, 64),
    ("NT", 4096, 32768, 512),
    # Gradients of weights, whose K is the tokens: Llama 3 8B, BERT, LoRA and a 1x1 convolution.
    ("TN", 4096, 4096, 8192),
    ("TN", 14336, 4096, 4096),
    ("TN", 768, 768, 16384),
    ("TN", 1024, 4096, 16384),
    ("TN", 64, 4096, 16384),
    ("TN", 256, 256, 65536),
    # Activations that are stored feature by feature: Whisper large, ViT-B/16 and Llama 3 8B.
    ("TT", 1504, 1280, 1280),
    ("TT", 1504, 5120, 1280),
    ("TT", 6272, 768, 768),
    ("TT", 256, 14336, 4096),
    ("TT", 4096, 1024, 4096),
]
#: n and k in Llama 3 8B, in DeepSeek-V3 and in Mixtral 8x7B.
INT4_WEIGHTS = [(6144, 4096), (28672, 4096), (4096, 14336)]
SCALED_WEIGHTS = [(24576, 1536), (4096, 7168), (7168, 16384)]
EXPERT_WEIGHTS = [(14336, 4096), (4096, 14336)]


def normal(type: str, seed: int, *shape: int) -> Array:
    """A block of random values repeats. Its length is a prime, so that no two rows are the same."""
    length = min(math.prod(shape), 1_000_003)
    block = np.random.default_rng(seed).standard_normal(length, np.float32)
    return np.resize(block.astype(kernelc.dtype(type)), shape)


def matrix(type: str, seed: int, rows: int, columns: int, layout: str) -> Array:
    return (
        normal(type, seed, rows, columns) if layout == "N" else normal(type, seed, columns, rows).T
    )


def upload(device: kernelc.Device, x: Array) -> kernelc.Buffer:
    """Keeps the layout of the last two dimensions."""
    if x.flags.c_contiguous:
        return device.upload(x)
    return device.upload(x.swapaxes(-1, -2)).transpose()


def copies_of(bench: Bench, weight_bytes: int) -> int:
    return 2 if bench.is_smoke else min(-(-ROTATED_BYTES // weight_bytes), MOST_COPIES)


def spread(count: int, length: int) -> Array:
    return np.unique(np.linspace(0, length - 1, count).astype(int))


def check(c: Array, left: Callable[[Array], Array], right: Callable[[Array], Array]) -> None:
    """A grid of results, against float64. `left` gives rows of a, and `right` columns of b."""
    rows, columns = spread(37, c.shape[0]), spread(257, c.shape[1])
    expected = left(rows).astype(np.float64) @ right(columns).astype(np.float64)
    actual = c[np.ix_(rows, columns)].astype(np.float64)
    errors = np.linalg.norm(actual - expected, axis=1) / np.linalg.norm(expected, axis=1)
    # The result's rounding to bf16 gives about 0.0017.
    if not (errors <= 4e-3).all():
        raise ValueError(f"a row is wrong by {errors.max():.2g} of its norm")


def settled(
    bench: Bench, time_work: Callable[[Work], float], replay: Work, count: int, sizes: Sizes
) -> Timing:
    budget = 0 if bench.is_smoke else SETTLING_SECONDS
    start = time.perf_counter()
    while time.perf_counter() - start < budget:
        median_seconds(time_work, replay)
    seconds = median_seconds(time_work, replay, budget) / count
    return Timing(seconds, operations=2 * math.prod(sizes))


def time_ours(
    bench: Bench, device: kernelc.Device, launches: Sequence[Work], sizes: Sizes
) -> Timing:
    with device.record() as graph:
        for launch in launches:
            launch()
    return settled(bench, device.time, graph.launch, len(launches), sizes)


def time_theirs(bench: Bench, launches: Sequence[Work], sizes: Sizes) -> Timing:
    cuda = peers.torch_on_cuda().cuda
    # cuBLAS sets itself up in its first call, which a capture does not allow.
    launches[0]()
    cuda.synchronize()
    graph = cuda.CUDAGraph()
    with cuda.graph(graph):
        for launch in launches:
            launch()
    return settled(bench, peers.torch_time, graph.replay, len(launches), sizes)


def torch_matrix(type: str, rows: int, columns: int, layout: str) -> Any:
    values = peers.torch_random(type, rows * columns)
    return values.view(rows, columns) if layout == "N" else values.view(columns, rows).t()


@once
def cublas(bench: Bench, type: str, layout: str, sizes: Sizes) -> Timing:
    """For fp8 it is cuBLASLt, with one scale for each operand."""
    torch, (m, n, k) = peers.torch_on_cuda(), sizes.within(bench)
    a = torch_matrix(type, m, k, layout[0])
    copies = copies_of(bench, n * k * a.element_size())
    weights = [torch_matrix(type, k, n, layout[1]) for _ in range(copies)]
    if type == "f8e4m3":
        one = torch.ones((), device="cuda")
        multiply = partial(torch._scaled_mm, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
    else:
        multiply = partial(torch.mm, out=torch.empty(m, n, device="cuda", dtype=a.dtype))
    return time_theirs(bench, [partial(multiply, a, b) for b in weights], Sizes(m, n, k))


def dense(bench: Bench, layout: str, sizes: Sizes) -> Timing:
    device, (m, n, k) = bench.device("cuda"), sizes.within(bench)
    a, b = matrix("bf16", 0, m, k, layout[0]), matrix("bf16", 1, k, n, layout[1])
    left, c = upload(device, a), device.allocate("bf16", (m, n))
    launches = [
        bench.bind(device, SOURCE, "gemm", left, upload(device, b), c)
        for _ in range(copies_of(bench, b.nbytes))
    ]
    check(c.download(), lambda rows: a[rows], lambda columns: b[:, columns])
    return time_ours(bench, device, launches, Sizes(m, n, k))


def int4(bench: Bench, sizes: Sizes) -> Timing:
    device, (m, n, k) = bench.device("cuda"), sizes.within(bench)
    rng, a = np.random.default_rng(1), normal("f16", 0, m, k)
    packed = rng.integers(0, 256, (n, k // 2), np.uint8)
    scales = rng.uniform(0.01, 0.02, (n, k // 128)).astype(np.float16)
    zeros = rng.integers(6, 10, scales.shape).astype(np.float16)
    left, c = device.upload(a), device.allocate("f16", (m, n))

    def bind() -> Work:
        weights = device.upload(packed).view("u4"), device.upload(scales), device.upload(zeros)
        return bench.bind(device, SOURCE, "gemm_int4", left, *weights, c)

    def decoded(columns: Array) -> Array:
        q = np.stack([packed[columns] & 15, packed[columns] >> 4], -1).reshape(-1, k)
        zero, scale = (x[columns].astype(np.float64).repeat(128, 1) for x in (zeros, scales))
        return np.asarray((q - zero) * scale).T

    launches = [bind() for _ in range(copies_of(bench, packed.nbytes))]
    check(c.download(), lambda rows: a[rows], decoded)
    return time_ours(bench, device, launches, Sizes(m, n, k))


def scaled(bench: Bench, sizes: Sizes) -> Timing:
    device, (m, n, k) = bench.device("cuda"), sizes.within(bench)
    rng, a, b = np.random.default_rng(2), normal("f8e4m3", 0, m, k), matrix("f8e4m3", 1, k, n, "T")
    a_scales = rng.uniform(0.5, 2, (m, k // 128)).astype(np.float32)
    b_scales = rng.uniform(0.5, 2, (-(-n // 128), k // 128)).astype(np.float32).T
    left, c = (device.upload(a), device.upload(a_scales)), device.allocate("bf16", (m, n))
    launches = [
        bench.bind(
            device, SOURCE, "gemm_scaled", *left, upload(device, b), upload(device, b_scales), c
        )
        for _ in range(copies_of(bench, b.nbytes))
    ]
    check(
        c.download(),
        lambda rows: a[rows].astype(np.float64) * a_scales[rows].repeat(128, 1),
        lambda at: b[:, at].astype(np.float64) * b_scales[:, at // 128].repeat(128, 0),
    )
    return time_ours(bench, device, launches, Sizes(m, n, k))


def experts(bench: Bench, sizes: Sizes, count: int = 8) -> Timing:
    """Each row picks its expert at random, so no expert has a whole number of tiles."""
    device, (m, n, k) = bench.device("cuda"), sizes.within(bench)
    a, b = normal("bf16", 0, m, k), normal("bf16", 1, count, n, k).swapaxes(1, 2)
    picks = np.sort(np.random.default_rng(3).integers(0, count, m))
    offsets = np.searchsorted(picks, np.arange(count + 1)).astype(np.uint32)
    c = device.allocate("bf16", (m, n))
    arguments = device.upload(a), upload(device, b), device.upload(offsets), c
    launch = bench.bind(device, SOURCE, "gemm_grouped", *arguments)
    results = c.download()
    for weights, top, bottom in zip(b, offsets, offsets[1:], strict=False):
        if top < bottom:
            check(results[top:bottom], a[top:bottom].__getitem__, partial(weights.take, axis=1))
    return time_ours(bench, device, [launch], Sizes(m, n, k))


def run(bench: Bench) -> None:
    theirs = partial(partial, cublas, bench)
    rows = []
    for layout, m, n, k in SHAPES:
        sizes = Sizes(m, n, k)
        on_cuda, peer = partial(dense, bench, layout, sizes), theirs("bf16", layout, sizes)
        rows.append(bench.compare(f"gemm {layout} {sizes}", "cuda", on_cuda, "cuBLAS", peer, 0.8))
    bench.mean("gemm", rows, 1)

    for m, target in [(1, 2.5), (16, 2.5), (512, 0.8)]:
        for sizes in (Sizes(m, n, k) for n, k in INT4_WEIGHTS):
            on_cuda, peer = partial(int4, bench, sizes), theirs("f16", "NT", sizes)
            bench.compare(f"4-bit {sizes}", "cuda", on_cuda, "cuBLAS f16", peer, target)
    for sizes in (Sizes(4096, n, k) for n, k in SCALED_WEIGHTS):
        on_cuda, peer = partial(scaled, bench, sizes), theirs("f8e4m3", "NT", sizes)
        bench.compare(f"block-scaled {sizes}", "cuda", on_cuda, "cuBLASLt", peer, 0.85)
    for sizes in (Sizes(8192, n, k) for n, k in EXPERT_WEIGHTS):
        on_cuda, peer = partial(experts, bench, sizes), theirs("bf16", "NT", sizes)
        bench.compare(f"8 experts {sizes}", "cuda", on_cuda, "one dense", peer, 0.85)
