"""Flash attention beside cuDNN, FlexAttention and the other back ends of PyTorch."""

from __future__ import annotations

import dataclasses
import functools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Skip, Timing, Work, median_seconds, once

SOURCE = """
import "std/attention.kc";
import "std/flash_attention.kc";

fn soft_cap(score: f32, item: u32, head: u32, query: u32, key: u32, cap: []f32) -> f32 {
  return cap[0] * tanh(score * (1.0 / cap[0]));
}
"""
SIZE = 128
SCALE = SIZE**-0.5
#: A GPU lowers its clock under this load, so each side first runs until that has settled.
SETTLING_SECONDS = 0.5
#: One token takes less time than Python needs to launch it, so each side replays a graph of these.
GRAPH_STEPS = 32


@dataclasses.dataclass(frozen=True)
class Problem:
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    causal: bool = False
    window: int = 0
    cap: float = 0

    def sized(self, bench: Bench) -> Problem:
        if not bench.is_smoke:
            return self
        queries, keys = (1, 600) if self.queries == 1 else (40, 40)
        kv_heads, window = 2 if self.kv_heads == self.heads else 1, min(self.window, 24)
        return Problem(1, 2, kv_heads, queries, keys, self.causal, window, self.cap)

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        """Of q, k, v and the gradient of o."""
        wide = self.batch, self.heads, self.queries, SIZE
        narrow = self.batch, self.kv_heads, self.keys, SIZE
        return [wide, narrow, narrow, wide]

    def sees(self, query: Any, key: Any) -> Any:
        behind = query + (self.keys - self.queries) - key
        reach = self.window or self.keys
        return (behind < reach) & (behind > (-1 if self.causal else -reach))

    def timing(self, seconds: float, is_backward: bool = False) -> Timing:
        """Only the scores that a query sees count, with two products forward and five backward."""
        if self.queries == 1:
            return Timing(seconds)
        seen = sum(self.sees(query, np.arange(self.keys)).sum() for query in range(self.queries))
        products = self.batch * self.heads * (5 if is_backward else 2)
        return Timing(seconds, operations=2 * SIZE * int(seen) * products)


@functools.lru_cache(8)
def operand(shape: tuple[int, ...], seed: int) -> Array:
    values = np.random.default_rng(seed).standard_normal(shape, np.float32)
    return values.astype(kernelc.dtype("bf16"))


def operands(problem: Problem) -> list[Array]:
    return [operand(shape, seed) for seed, shape in enumerate(problem.shapes)]


@functools.cache
def expected(problem: Problem) -> list[Array]:
    """o, dq, dk and dv of the last head in float64. The last two lack the heads that share it."""
    q, k, v, do = (x[-1, -1].astype(np.float64) for x in operands(problem))
    o, dq, dk, dv = (np.zeros_like(x) for x in (q, q, k, v))
    for rows in np.array_split(np.arange(len(q)), -(-len(q) // 512)):
        scores = q[rows] @ k.T * SCALE
        capped = np.tanh(scores / problem.cap) if problem.cap else np.zeros(1)
        scores = problem.cap * capped if problem.cap else scores
        weights = np.exp(scores) * problem.sees(rows[:, None], np.arange(len(k)))
        weights /= weights.sum(1, keepdims=True)
        o[rows] = weights @ v
        delta = (do[rows] * o[rows]).sum(1, keepdims=True)
        ds = weights * (do[rows] @ v.T - delta) * (1 - capped**2) * SCALE
        dq[rows] = ds @ k
        dk += ds.T @ q[rows]
        dv += weights.T @ do[rows]
    return [o, dq, dk, dv]


def check_head(actual: Array, wanted: Array) -> None:
    """By the norm of each row's error. A row of dq can be zero, so a typical row counts too."""
    norms = np.linalg.norm(wanted, axis=1)
    errors = np.linalg.norm(actual.astype(np.float64) - wanted, axis=1) / (norms + norms.mean())
    if not (errors <= 2e-2).all():
        raise ValueError(f"a row is wrong by {errors.max():.2g} of its norm")


def sustained(bench: Bench, time_work: Callable[[Work], float], work: Work) -> float:
    budget = 0 if bench.is_smoke else SETTLING_SECONDS
    start = time.perf_counter()
    while time.perf_counter() - start < budget:
        median_seconds(time_work, work)
    return median_seconds(time_work, work, budget)


def time_ours(bench: Bench, device: kernelc.Device, problem: Problem, launch: Work) -> float:
    if problem.queries > 1:
        return sustained(bench, device.time, launch)
    with device.record() as graph:
        for _ in range(GRAPH_STEPS):
            launch()
    return sustained(bench, device.time, graph.launch) / GRAPH_STEPS


@once
def flash(bench: Bench, name: str, problem: Problem, is_backward: bool = False) -> Timing:
    device, problem = bench.device(name), problem.sized(bench)
    q, k, v, do = map(device.upload, operands(problem))
    o, lse = device.allocate("bf16", q.shape), device.allocate("f32", q.shape[:3])
    options = SCALE, problem.causal, problem.window
    bind = partial(bench.bind, device, SOURCE)
    if problem.cap:
        cap = device.upload(np.full(1, problem.cap, np.float32))
        launch = bind("flash_attention_fused", q, k, v, cap, o, lse, *options, Score="soft_cap")
    else:
        launch = bind("flash_attention", q, k, v, o, lse, *options)
    results = [o]
    if is_backward:
        results += [device.allocate("bf16", x.shape) for x in (q, k, v)]
        launch = bind("flash_attention_backward", q, k, v, o, lse, do, *results[1:], *options)
    for result, wanted in zip(results, expected(problem), strict=False):
        check_head(result[-1, -1].download(), wanted)
    return problem.timing(time_ours(bench, device, problem, launch), is_backward)


def flat(bench: Bench, problem: Problem, type: str) -> Timing:
    """`attention` of std/attention.kc on f16 caches, with queries of `type`."""
    device, problem = bench.device("cuda"), problem.sized(bench)
    q, k, v = (
        device.upload(np.ascontiguousarray(x[0].swapaxes(0, 1)).astype(kernelc.dtype(element)))
        for x, element in zip(operands(problem), [type, "f16", "f16"], strict=False)
    )
    y = device.allocate(type, q.shape)
    sizes = problem.heads, problem.kv_heads, problem.keys - problem.queries
    launch = bench.bind(device, SOURCE, "attention", q, k, v, y, *sizes)
    check_head(y.download()[:, -1], expected(problem)[0])
    return problem.timing(time_ours(bench, device, problem, launch))


def torch_operands(problem: Problem) -> list[Any]:
    torch = peers.torch_on_cuda()
    return [
        torch.from_numpy(x.view(np.int16)).cuda().view(torch.bfloat16) for x in operands(problem)
    ]


def check_torch(results: list[Any], problem: Problem) -> None:
    for result, wanted in zip(results, expected(problem), strict=False):
        check_head(result[-1, -1].detach().float().cpu().numpy(), wanted)


def through(backend: str, *tensors: Any, **options: Any) -> Any:
    functions, choice = peers.require("torch.nn.functional"), peers.require("torch.nn.attention")
    with choice.sdpa_kernel(getattr(choice.SDPBackend, f"{backend.upper()}_ATTENTION")):
        return functions.scaled_dot_product_attention(*tensors, **options)


@once
def cudnn(bench: Bench, problem: Problem, is_backward: bool = False) -> Timing:
    torch, problem = peers.torch_on_cuda(), problem.sized(bench)
    *inputs, do = torch_operands(problem)
    inputs = [x.requires_grad_(is_backward) for x in inputs]
    is_grouped = problem.heads != problem.kv_heads
    work = partial(through, "cudnn", *inputs, is_causal=problem.causal, enable_gqa=is_grouped)
    results = [work()]
    if is_backward:
        work = partial(torch.autograd.grad, results[0], inputs, do, retain_graph=True)
        results += work()
    check_torch(results, problem)
    return problem.timing(sustained(bench, peers.torch_time, work), is_backward)


def flex(bench: Bench, problem: Problem) -> Timing:
    torch, problem = peers.torch_on_cuda(), problem.sized(bench)
    module = peers.require("torch.nn.attention.flex_attention")

    def soft_cap(score: Any, item: Any, head: Any, query: Any, key: Any) -> Any:
        return problem.cap * torch.tanh(score / problem.cap)

    def sees(item: Any, head: Any, query: Any, key: Any) -> Any:
        return problem.sees(query, key)

    mask = module.create_block_mask(sees, None, None, problem.queries, problem.keys, device="cuda")
    compiled = torch.compile(module.flex_attention, dynamic=False)
    work = partial(compiled, *torch_operands(problem)[:3], score_mod=soft_cap, block_mask=mask)
    check_torch([work()], problem)
    return problem.timing(sustained(bench, peers.torch_time, work))


@once
def best_of_torch(bench: Bench, problem: Problem) -> Timing:
    """For one token. Each back end also gets the heads that share their keys as several queries."""
    torch, problem = peers.torch_on_cuda(), problem.sized(bench)
    q, k, v, _ = torch_operands(problem)
    timings = []
    for backend in ("cudnn", "flash", "efficient"):
        for queries in (q, q.view(problem.batch, problem.kv_heads, -1, SIZE)):
            work = partial(through, backend, queries, k, v, enable_gqa=queries is q)
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = work()
            except RuntimeError:
                continue  # The back end does not take this form.
            check_torch([result.reshape(q.shape)], problem)
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                for _ in range(GRAPH_STEPS):
                    work()
            seconds = sustained(bench, peers.torch_time, graph.replay) / GRAPH_STEPS
            timings.append(Timing(seconds, label=backend))
    if not timings:
        raise Skip("none of PyTorch's back ends takes one token")
    return min(timings, key=lambda timing: timing.seconds)


def run(bench: Bench) -> None:
    def compare(work: str, name: str, target: float | None, *arguments: Any) -> None:
        ours, theirs = partial(flash, bench, name, *arguments), partial(cudnn, bench, *arguments)
        bench.compare(work, name, ours, "cuDNN", theirs, target)

    for tokens in (4096, 8192):
        for causal in (False, True):
            problem = Problem(16384 // tokens, 16, 16, tokens, tokens, causal)
            work = f"{tokens}{', causal' if causal else ''}"
            compare(f"forward {work}", "cuda", 0.9, problem)
            compare(f"backward {work}", "cuda", 0.75, problem, True)
            compare(f"forward {work}", "vulkan", 0.35, problem)

    problem = Problem(2, 16, 16, 8192, 8192, causal=True, window=1024, cap=50)
    ours, theirs = partial(flash, bench, "cuda", problem), partial(flex, bench, problem)
    bench.compare("window and soft cap 8192", "cuda", ours, "Flex", theirs, 1.2)

    # These have the heads of an 8B Llama.
    for keys in (4096, 32768):
        problem, work = Problem(1, 32, 8, 1, keys), f"one token after {keys}"
        theirs = partial(best_of_torch, bench, problem)
        for name, target in [("cuda", 0.9), ("vulkan", None)]:
            bench.compare(work, name, partial(flash, bench, name, problem), "torch", theirs, target)
        ours = partial(flat, bench, problem, "f32")
        bench.compare(f"flat f32, {work}", "cuda", ours, "torch", theirs, 0.9)
    problem = Problem(1, 32, 8, 4096, 4096, causal=True)
    for type, target in [("f16", 0.9), ("f32", None)]:
        ours, theirs = partial(flat, bench, problem, type), partial(cudnn, bench, problem)
        bench.compare(f"flat {type} 4096, causal", "cuda", ours, "cuDNN", theirs, target)
