"""Kernels as PyTorch operators: the cost of a call, and a transformer's training step."""

from __future__ import annotations

import importlib
import statistics
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Bench, Skip, Timing, Work, check, once, wall_time
from precompiled import ROOT

SOURCE = """
kernel scale(x: [n]f32, y: [n]mut f32, factor: f32) { y[position()] = x[position()] * factor; }
"""
LENGTH = 4096
#: GPT-2's smallest, on 16 sequences at a time.
MODEL, BATCH = {"vocabulary": 50304, "context": 1024, "width": 768, "heads": 12, "layers": 12}, 16


def torch_on(place: str) -> Any:
    if not kernelc.has_compiler:
        raise Skip("only the runtime library is installed")
    return peers.torch_on_cuda() if place == "cuda" else peers.require("torch")


def seconds_each(place: str, work: Work, count: int) -> float:
    """By the host's clock, in batches of `count`. The first two let the device's clock settle."""

    def batch() -> None:
        for _ in range(count):
            work()
        getattr(torch_on(place), place).synchronize()

    return statistics.median([wall_time(batch) for _ in range(9)][2:]) / count


def our_operator() -> Any:
    return peers.require("kernelc.torch").op(kernelc.compile(SOURCE).scale)


def triton_operator() -> Any:
    """Through `torch.ops`, which is the quicker way to call it."""
    peers.require("triton_operators")
    return peers.require("torch").ops.benchmarks.triton_scale.default


def custom_operator() -> Any:
    """The same kernel in PyTorch's usual wrapper."""
    torch, kernel = peers.require("torch"), kernelc.compile(SOURCE).scale

    def scale(x: Any, factor: float) -> Any:
        kernel(x, y := torch.empty_like(x), factor)
        return y

    schema = "(Tensor x, float factor) -> Tensor"
    torch.library.custom_op("benchmarks::scale", scale, mutates_args=(), schema=schema)
    return torch.ops.benchmarks.scale.default


def call(bench: Bench, place: str, make: Callable[[], Any]) -> Timing:
    x = torch_on(place).randn(LENGTH, device=place)
    operator = make()
    check(operator(x, 3.0).cpu().numpy(), x.cpu().numpy() * np.float32(3))
    return Timing(seconds_each(place, lambda: operator(x, 3.0), bench.size(2000, 10)))


@once
def training(bench: Bench, place: str, is_ours: bool) -> tuple[Timing, Any, Any]:
    """A step's time. Also the first losses, and a gradient that has come through every layer."""
    torch = torch_on(place)
    sys.path.append(str(ROOT / "docs/examples"))
    example = importlib.import_module("train_transformer")
    size = example.Size() if bench.is_smoke else example.Size(**MODEL)
    operators = peers.require("kernelc.torch") if is_ours else example.TorchOperators
    model = example.Transformer(operators, size).to(place)
    optimizer = operators.AdamW(model.parameters(), 1e-4, **({} if is_ours else {"fused": True}))
    batch = torch.randint(size.vocabulary, (BATCH, size.context + 1)).to(place)
    compiled = torch.compile(model, fullgraph=True, dynamic=False)
    step = partial(example.train_step, compiled, optimizer, batch, is_bf16=True)

    gradients = []
    with model.places.register_post_accumulate_grad_hook(lambda p: gradients.append(p.grad.cpu())):
        losses = [step().item() for _ in range(4)]
    timing = Timing(seconds_each(place, step, bench.size(8, 1)))
    return timing, np.array(losses), gradients[0].numpy()


def checked_training(bench: Bench, place: str) -> Timing:
    (timing, losses, gradient), (_, their_losses, their_gradient) = (
        training(bench, place, is_ours) for is_ours in (True, False)
    )
    check(losses, their_losses, 0.01)
    error = np.linalg.norm(gradient - their_gradient) / np.linalg.norm(their_gradient)
    if not error < 0.05:
        raise ValueError(f"the gradient differs from PyTorch's by {error:.1%}")
    return timing


def run(bench: Bench) -> None:
    for place, peer, make, target in [
        ("cuda", "triton_op", triton_operator, 1.5),
        ("cpu", "custom_op", custom_operator, None),
    ]:
        ours, theirs = (partial(call, bench, place, each) for each in (our_operator, make))
        bench.compare("an operator's call", place, ours, peer, theirs, target)
    bench.compare(
        "training step, GPT-2 small",
        "cuda",
        partial(checked_training, bench, "cuda"),
        "PyTorch",
        lambda: training(bench, "cuda", False)[0],
        0.95,
    )
