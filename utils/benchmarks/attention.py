"""Flash attention beside cuDNN, FlexAttention and the other back ends of PyTorch."""

from __future__ import annotations

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Timing, Work, once
from cases import Call, Case, Comparison, Operand, compare_all, fastest, fetch, normal, time_torch

SOURCE = """
import "std/attention.kc";
import "std/flash_attention.kc";

fn soft_cap(score: f32, item: u32, head: u32, query: u32, key: u32, cap: []f32) -> f32 {
  return cap[0] * tanh(score * (1.0 / cap[0]));
}
"""


@dataclasses.dataclass(frozen=True)
class Attention(Case):
    batch: int
    heads: int
    kv_heads: int
    queries: int
    keys: int
    causal: bool = False
    window: int = 0
    cap: float = 0
    is_backward: bool = False
    size: int = 128
    type: str = "bf16"

    def __str__(self) -> str:
        if self.queries == 1:
            return f"one token after {self.keys}"
        direction = "backward" if self.is_backward else "forward"
        return f"{direction} {self.keys}{', causal' if self.causal else ''}"

    def sees(self, query: Any, key: Any) -> Any:
        behind = query + (self.keys - self.queries) - key
        reach = self.window or self.keys
        return (behind < reach) & (behind > (-1 if self.causal else -reach))

    @property
    def operations(self) -> int:
        """Only the scores that a query sees count, with two products forward and five backward."""
        places, reach = np.arange(self.keys - self.queries, self.keys), self.window or self.keys
        ends = np.minimum(places + (1 if self.causal else reach), self.keys)
        seen = int((ends - np.maximum(places - reach + 1, 0)).sum())
        return 2 * self.size * seen * self.batch * self.heads * (5 if self.is_backward else 2)

    @property
    def rotated_bytes(self) -> int:
        _, k, v, _ = self.operands()
        return (k.length + v.length) * k.block.itemsize if self.queries == 1 else 0

    def timing(self, seconds: float) -> Timing:
        return Timing(seconds) if self.queries == 1 else super().timing(seconds)

    def small(self) -> Attention:
        queries, keys = (1, 600) if self.queries == 1 else (40, 40)
        heads = {"heads": 2, "kv_heads": 2 if self.kv_heads == self.heads else 1}
        sizes: dict[str, Any] = {"batch": 1, "queries": queries, "keys": keys, **heads}
        return dataclasses.replace(self, window=min(self.window, 24), **sizes)

    def operands(self) -> list[Operand]:
        """q, k, v and the gradient of o."""
        wide = self.batch, self.heads, self.queries, self.size
        narrow = self.batch, self.kv_heads, self.keys, self.size
        shapes = wide, narrow, narrow, wide
        return [Operand(normal(self.type, seed), *shape) for seed, shape in enumerate(shapes)]

    def on(self, device: kernelc.Device, copies: int) -> Call:
        queries, keys, values, gradient = self.operands()
        q = queries.on(device)
        inputs = [(q, keys.on(device), values.on(device)) for _ in range(copies)]
        o, lse = device.allocate(self.type, q.shape), device.allocate("f32", q.shape[:3])
        options = self.size**-0.5, self.causal, self.window
        arguments: list[tuple[Any, ...]]
        if self.cap:
            cap = device.upload([self.cap], "f32")
            arguments = [(*each, cap, o, lse, *options) for each in inputs]
            return Call(SOURCE, "flash_attention_fused", arguments, [o], {"Score": "soft_cap"})
        arguments = [(*each, o, lse, *options) for each in inputs]
        forward = Call(SOURCE, "flash_attention", arguments, [o])
        if not self.is_backward:
            return forward
        results = [device.allocate(self.type, x.shape) for x in inputs[0]]
        arguments = [(*inputs[0], o, lse, gradient.on(device), *results, *options)]
        return Call(SOURCE, "flash_attention_backward", arguments, results, before=forward)

    def check(self, results: Sequence[Any], slack: float = 1) -> None:
        """The last head, by the norm of each row's error."""
        o, *gradients = expected(dataclasses.replace(self, is_backward=False))
        for result, wanted in zip(results, gradients if self.is_backward else [o], strict=True):
            # A row of dq can be zero, so a typical row counts too.
            norms = np.linalg.norm(wanted, axis=1)
            errors = np.linalg.norm(fetch(result[-1, -1]) - wanted, axis=1) / (norms + norms.mean())
            if not (errors <= slack * 2e-2).all():
                raise ValueError(f"a row is wrong by {errors.max():.2g} of its norm")

    def plain(self) -> Attention:
        """What the peer computes."""
        return self


@dataclasses.dataclass(frozen=True)
class Flat(Attention):
    """`attention` of std/attention.kc, which has f16 caches and keeps a token's heads together."""

    def __str__(self) -> str:
        return f"flat {self.type}, {super().__str__()}"

    def operands(self) -> list[Operand]:
        q, k, v, do = super().operands()
        blocks = q.block, normal("f16", 1), normal("f16", 2), do.block
        return [
            Operand(block, *x.shape, swaps=(1, 2))
            for block, x in zip(blocks, (q, k, v, do), strict=True)
        ]

    def on(self, device: kernelc.Device, copies: int) -> Call:
        def dense(x: Operand) -> kernelc.Buffer:
            return x.on(device).transpose(1, 2)

        queries, keys, values, _ = self.operands()
        q = dense(queries)
        y = device.allocate(self.type, q.shape)
        sizes = self.heads, self.kv_heads, self.keys - self.queries
        arguments = [(q, dense(keys), dense(values), y, *sizes) for _ in range(copies)]
        return Call(SOURCE, "attention", arguments, [y.transpose(1, 2)])

    def plain(self) -> Attention:
        # One token is bound by memory, so the figure for bf16 serves.
        type = "bf16" if self.queries == 1 else "f16"
        return dataclasses.replace(Attention(*dataclasses.astuple(self)), type=type)


#: Each has 16,384 tokens in all.
LONG = [
    Attention(16384 // n, 16, 16, n, n, causal) for n in (4096, 8192) for causal in (False, True)
]
#: These have the heads of an 8B Llama.
DECODING = [Attention(1, 32, 8, 1, keys) for keys in (4096, 32768)]


@functools.cache
def expected(case: Attention) -> list[Array]:
    """o, dq, dk and dv of the last head in float64. The last two lack the heads that share it."""
    q, k, v, do = (
        x.at(x.shape[0] - 1, x.shape[1] - 1, *np.indices(x.shape[2:], sparse=True))
        for x in case.operands()
    )
    o, dq, dk, dv = (np.zeros_like(x) for x in (q, q, k, v))
    scale = case.size**-0.5
    for rows in np.array_split(np.arange(len(q)), -(-len(q) // 256)):
        scores = q[rows] * scale @ k.T
        capped = np.tanh(scores / case.cap) if case.cap else np.zeros(1)
        scores = case.cap * capped if case.cap else scores
        weights = np.exp(scores) * case.sees(rows[:, None], np.arange(len(k)))
        weights /= weights.sum(1, keepdims=True)
        o[rows] = weights @ v
        delta = (do[rows] * o[rows]).sum(1, keepdims=True)
        ds = weights * (do[rows] @ v.T - delta) * ((1 - capped**2) * scale)
        dq[rows] = ds @ k
        dk += ds.T @ q[rows]
        dv += weights.T @ do[rows]
    return [o, dq, dk, dv]


def only_backend(name: str) -> Any:
    """Choosing one takes longer than a launch, so it is done once around them all."""
    choice = peers.require("torch.nn.attention")
    return choice.sdpa_kernel(getattr(choice.SDPBackend, f"{name.upper()}_ATTENTION"))


@once
def cudnn(bench: Bench, case: Attention) -> Timing:
    torch = peers.torch_on_cuda()
    *inputs, do = (x.on_torch() for x in case.operands())
    inputs = [x.detach().requires_grad_(case.is_backward) for x in inputs]
    options = {"is_causal": case.causal, "enable_gqa": case.heads != case.kv_heads}
    launch = partial(torch.nn.functional.scaled_dot_product_attention, *inputs, **options)
    with only_backend("cuDNN"):
        if case.is_backward:
            launch = partial(torch.autograd.grad, launch(), inputs, do, retain_graph=True)
        return time_torch(bench, case, [launch])


def flex(bench: Bench, case: Attention) -> Timing:
    """As it is usually written, and autotuned with a cheaper `tanh`."""
    torch, cap = peers.torch_on_cuda(), case.cap
    module = peers.require("torch.nn.attention.flex_attention")
    inputs = [x.on_torch() for x in case.operands()[:3]]

    def sees(item: Any, head: Any, query: Any, key: Any) -> Any:
        return case.sees(query, key)

    def by_tanh(score: Any, item: Any, head: Any, query: Any, key: Any) -> Any:
        return cap * torch.tanh(score * (1 / cap))

    # kernelc uses the hardware's estimate of tanh. Inductor calls a precise routine for that, but
    # makes a sigmoid from the hardware's estimates.
    def by_sigmoid(score: Any, item: Any, head: Any, query: Any, key: Any) -> Any:
        return 2 * cap * torch.sigmoid(score * (2 / cap)) - cap

    mask = module.create_block_mask(sees, None, None, case.queries, case.keys, device="cuda")

    def through(mode: str, soft_cap: Any) -> Timing:
        compiled = torch.compile(module.flex_attention, dynamic=False, mode=mode)
        launch = partial(compiled, *inputs, score_mod=soft_cap, block_mask=mask)
        return time_torch(bench, case, [launch])

    return fastest(
        {
            "Flex": partial(through, "default", by_tanh),
            "Flex tuned": partial(through, "max-autotune-no-cudagraphs", by_sigmoid),
        }
    )


@once
def best_of_torch(bench: Bench, case: Attention) -> Timing:
    """For one token. A way with a * takes the heads that share their keys as several queries."""
    attend = peers.torch_on_cuda().nn.functional.scaled_dot_product_attention
    queries, keys, values, _ = case.operands()
    q = queries.on_torch()
    folded = q.view(case.batch, case.kv_heads, -1, case.size)
    caches = [(keys.on_torch(), values.on_torch()) for _ in range(case.copies(bench))]

    def as_heads(k: Any, v: Any) -> Any:
        return attend(q, k, v, enable_gqa=True)

    def as_queries(k: Any, v: Any) -> Any:
        # A view, since a reshape could cost the peer a copy. Its last row is the last head's.
        return attend(folded, k, v)[:, :, -1:]

    def through(backend: str, form: Any) -> Timing:
        launches: list[Work] = [partial(form, *cache) for cache in caches]
        with only_backend(backend), warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return time_torch(bench, case, launches)

    # The back end `efficient` has no grouped heads.
    ways = {name: partial(through, name, as_heads) for name in ("cuDNN", "flash")}
    for name in ("cuDNN", "flash", "efficient"):
        ways[f"{name}*"] = partial(through, name, as_queries)
    return fastest(ways)


def beside_torch(case: Attention, device: str, target: float | None) -> Comparison:
    peer, measure = ("PyTorch", best_of_torch) if case.queries == 1 else ("cuDNN", cudnn)

    def theirs(bench: Bench, case: Attention) -> Timing:
        return measure(bench, case.plain())

    return Comparison(str(case), device, case, peer, theirs, target)


def run(bench: Bench) -> None:
    rows = []
    for case in LONG:
        rows.append(beside_torch(case, "cuda", 0.9))
        rows.append(beside_torch(dataclasses.replace(case, is_backward=True), "cuda", 0.75))
        rows.append(beside_torch(case, "vulkan", 0.35))
    for case in DECODING:
        rows += [beside_torch(case, "cuda", 0.9), beside_torch(case, "vulkan", None)]
        rows.append(beside_torch(Flat(1, 32, 8, 1, case.keys, type="f32"), "cuda", 0.9))
    for type, target in [("f16", 0.9), ("f32", None)]:
        rows.append(beside_torch(Flat(1, 32, 8, 4096, 4096, True, type=type), "cuda", target))
    case = Attention(2, 16, 16, 8192, 8192, causal=True, window=1024, cap=50)
    rows.append(Comparison("window and soft cap 8192", "cuda", case, "Flex", flex, 1.2))
    compare_all(bench, rows)
