"""A Triton kernel as a PyTorch operator, the way that PyTorch recommends."""

# mypy: ignore-errors
# Triton gives annotations a meaning of its own, so its kernel cannot have the usual ones.

import torch
import triton
import triton.language as tl


@triton.jit
def scale(x, y, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, tl.load(x + i, mask=i < n) * factor, mask=i < n)


@torch.library.triton_op("benchmarks::triton_scale", mutates_args=())
def triton_scale(x: torch.Tensor, factor: float) -> torch.Tensor:
    y, n = torch.empty_like(x), x.numel()
    torch.library.wrap_triton(scale)[((n + 1023) // 1024,)](x, y, n, factor, BLOCK=1024)
    return y
