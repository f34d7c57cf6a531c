"""Trains a small transformer with kernelc's attention, norm, loss and optimiser, under
torch.compile, and compares its losses with those of PyTorch's own operators.

It learns to predict the bytes of this file. With --processes 2, each takes half of every batch.
"""

from __future__ import annotations

import argparse
import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

import kernelc.torch


class TorchOperators:
    """What the model uses of `kernelc.torch`, in PyTorch's own operators."""

    AdamW = torch.optim.AdamW

    @staticmethod
    def attention(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> Tensor:
        return functional.scaled_dot_product_attention(q, k, v, is_causal=causal)

    @staticmethod
    def rms_norm(x: Tensor, weight: Tensor) -> Tensor:
        return functional.rms_norm(x, weight.shape, weight, 1e-6)

    @staticmethod
    def add_rms_norm(x: Tensor, residual: Tensor, weight: Tensor) -> tuple[Tensor, Tensor]:
        total = residual + x
        return TorchOperators.rms_norm(total, weight), total

    @staticmethod
    def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
        return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


class Size(NamedTuple):
    vocabulary: int = 256
    context: int = 32
    width: int = 64
    heads: int = 2
    layers: int = 2


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, operators: Any, size: Size) -> None:
        super().__init__()
        self.operators, self.heads, width = operators, size.heads, size.width
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.out = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width, bias=False)
        self.down = nn.Linear(4 * width, width, bias=False)
        self.middle_gain, self.last_gain = (nn.Parameter(torch.ones(width)) for _ in range(2))

    def forward(self, x: Tensor, stream: Tensor) -> tuple[Tensor, Tensor]:
        """Takes and gives the residual stream, and its normalised form `x`."""
        q, k, v = (
            part.unflatten(2, (self.heads, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2)
        )
        mixed = self.operators.attention(q, k, v, causal=True).transpose(1, 2).flatten(2)
        x, stream = self.operators.add_rms_norm(self.out(mixed), stream, self.middle_gain)
        change = self.down(functional.gelu(self.up(x)))
        x, stream = self.operators.add_rms_norm(change, stream, self.last_gain)
        return x, stream


class Transformer(nn.Module):  # type: ignore[misc]
    def __init__(self, operators: Any, size: Size) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.operators = operators
        self.embedding = nn.Embedding(size.vocabulary, size.width)
        self.places = nn.Parameter(torch.randn(size.context, size.width))
        self.gain = nn.Parameter(torch.ones(size.width))
        self.blocks = nn.ModuleList(Block(operators, size) for _ in range(size.layers))
        self.head = nn.Linear(size.width, size.vocabulary, bias=False)

    def forward(self, tokens: Tensor, labels: Tensor) -> Tensor:
        stream = self.embedding(tokens) + self.places
        x = self.operators.rms_norm(stream, self.gain)
        for block in self.blocks:
            x, stream = block(x, stream)
        return self.operators.cross_entropy(self.head(x), labels)


def train_step(model: Any, optimizer: Any, batch: Tensor, is_bf16: bool) -> Tensor:
    with torch.autocast(batch.device.type, torch.bfloat16, enabled=is_bf16):
        loss = model(batch[:, :-1].contiguous(), batch[:, 1:].contiguous())
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    return loss.detach()


def train(model: Any, optimizer: Any, batches: Tensor, is_bf16: bool) -> Tensor:
    return torch.stack([train_step(model, optimizer, batch, is_bf16) for batch in batches]).cpu()


def work(rank: int, options: argparse.Namespace, meeting: Path) -> None:
    size, processes = Size(), options.processes
    text = torch.tensor(list(Path(__file__).read_bytes())).unfold(0, size.context + 1, 1)
    torch.manual_seed(1)
    batches = text[torch.randint(len(text), (options.steps, 8 * processes))].to(options.device)

    model = Transformer(kernelc.torch, size).to(options.device)
    optimizer = kernelc.torch.AdamW(model.parameters(), lr=3e-3)
    model = torch.compile(model, fullgraph=True)
    if processes > 1:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        torch.distributed.init_process_group(
            "gloo", init_method=meeting.as_uri(), rank=rank, world_size=processes
        )
        model = nn.parallel.DistributedDataParallel(model)
    losses = train(model, optimizer, batches[:, rank::processes], options.bf16) / processes
    if processes > 1:
        torch.distributed.all_reduce(losses)
        torch.distributed.destroy_process_group()
    if rank > 0:
        return

    model = Transformer(TorchOperators, size).to(options.device)
    expected = train(model, torch.optim.AdamW(model.parameters(), lr=3e-3), batches, options.bf16)
    print("step  kernelc  PyTorch")
    for step in range(options.steps - 1, -1, -max(options.steps // 10, 1))[::-1]:
        print(f"{step + 1:4}  {losses[step]:7.4f}  {expected[step]:7.4f}")
    print(f"largest difference: {(losses - expected).abs().max():.1e}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    parser.add_argument("--steps", type=int, default=100)
    parser.add_argument("--processes", type=int, default=1)
    parser.add_argument("--bf16", action="store_true", help="train under autocast")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        arguments = (options, Path(folder, "meeting"))
        if options.processes == 1:
            work(0, *arguments)
        else:
            torch.multiprocessing.spawn(work, arguments, options.processes)


if __name__ == "__main__":
    main()
