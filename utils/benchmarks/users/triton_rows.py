"""The row kernels as they are usually written in Triton, with one program for each row.

Each plain function takes the arguments of the kernel of its name and then the case's extents. It
gives the launch to repeat.
"""

# mypy: ignore-errors
# Triton gives annotations a meaning of its own, so these cannot have the usual ones.

from functools import partial

import torch
import triton
import triton.language as tl

#: A longer row is read in a loop.
LARGEST_BLOCK = 8192


def over_rows(kernel, rows, n, *arguments):
    block = min(triton.next_power_of_2(n), LARGEST_BLOCK)
    warps = 16 if block >= 8192 else 8 if block >= 2048 else 4
    return partial(kernel[(rows,)], *arguments, n, BLOCK=block, num_warps=warps)


@triton.jit
def load(row, i, n, other: tl.constexpr = 0.0):
    return tl.load(row + i, mask=i < n, other=other).to(tl.float32)


@triton.jit
def store(row, i, n, values):
    tl.store(row + i, values.to(row.dtype.element_ty), mask=i < n)


@triton.jit
def log_sum_exp(row, n, BLOCK: tl.constexpr):
    top = float("-inf")
    total = 0.0
    for first in range(0, n, BLOCK):
        v = load(row, first + tl.arange(0, BLOCK), n, float("-inf"))
        new_top = tl.maximum(top, tl.max(v, 0))
        total = total * tl.exp(top - new_top) + tl.sum(tl.exp(v - new_top), 0)
        top = new_top
    return top + tl.log(total)


@triton.jit
def softmax_kernel(x, y, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    v = load(x + start, i, n, float("-inf"))
    weights = tl.exp(v - tl.max(v, 0))
    store(y + start, i, n, weights / tl.sum(weights, 0))


def softmax(x, y, n, rows):
    return over_rows(softmax_kernel, rows, n, x, y)


def softmax_regs(x, y, rows, n):
    return softmax(x, y, n, rows)


@triton.jit
def ln_fwd_kernel(x, w, b, y, mean, rstd, eps, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    v = load(x + row * n, i, n)
    mu = tl.sum(v, 0) / n
    centred = tl.where(i < n, v - mu, 0.0)
    r = tl.rsqrt(tl.sum(centred * centred, 0) / n + eps)
    tl.store(mean + row, mu)
    tl.store(rstd + row, r)
    store(y + row * n, i, n, centred * r * load(w, i, n) + load(b, i, n))


def ln_fwd(x, w, b, y, mean, rstd, eps, rows, n):
    return over_rows(ln_fwd_kernel, rows, n, x, w, b, y, mean, rstd, eps)


def ln_bwd(dy, x, w, mean, rstd, dx, dw, db, rows, n):
    """PyTorch's own, which allocates its results. Of the bias it needs only the shape."""
    inputs = dy.view(rows, n), x.view(rows, n), [n], mean.view(rows, 1), rstd.view(rows, 1), w, w

    def launch():
        results = torch.ops.aten.native_layer_norm_backward(*inputs, [True, True, True])
        for tensor, result in zip((dx, dw, db), results, strict=True):
            tensor.set_(result.view(-1))

    return launch


@triton.jit
def rms_norm_kernel(x, w, y, eps, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    v = load(x + start, i, n)
    store(y + start, i, n, v * tl.rsqrt(tl.sum(v * v, 0) / n + eps) * load(w, i, n))


def rms_norm(x, w, y, eps, rows, n):
    return over_rows(rms_norm_kernel, rows, n, x, w, y, eps)


@triton.jit
def add_rms_norm_kernel(x, residual, w, total, y, eps, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    v = load(x + start, i, n) + load(residual + start, i, n)
    store(total + start, i, n, v)
    stored = v.to(total.dtype.element_ty).to(tl.float32)
    store(y + start, i, n, stored * tl.rsqrt(tl.sum(v * v, 0) / n + eps) * load(w, i, n))


def add_rms_norm(x, residual, w, total, y, eps, rows, n):
    return over_rows(add_rms_norm_kernel, rows, n, x, residual, w, total, y, eps)


@triton.jit
def rms_norm_bwd_kernel(dy, x, w, rstd, dx, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    wg = load(dy + row * n, i, n) * load(w, i, n)
    v = load(x + row * n, i, n)
    r = tl.load(rstd + row)
    store(dx + row * n, i, n, (wg - v * (tl.sum(wg * v, 0) * r * r / n)) * r)


def rms_norm_bwd(dy, x, w, rstd, dx, rows, n):
    return over_rows(rms_norm_bwd_kernel, rows, n, dy, x, w, rstd, dx)


@triton.jit
def cross_entropy_kernel(logits, labels, loss, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    chosen = tl.load(logits + row * n + tl.load(labels + row)).to(tl.float32)
    tl.store(loss + row, log_sum_exp(logits + row * n, n, BLOCK) - chosen)


def cross_entropy(logits, labels, loss, n, rows):
    return over_rows(cross_entropy_kernel, rows, n, logits, labels, loss)


@triton.jit
def log_softmax_kernel(x, y, n, BLOCK: tl.constexpr):
    start = tl.program_id(0) * n
    shift = log_sum_exp(x + start, n, BLOCK)
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        store(y + start, i, n, load(x + start, i, n) - shift)


def log_softmax(x, y, n, rows):
    return over_rows(log_softmax_kernel, rows, n, x, y)


@triton.jit
def softmax_bwd_kernel(dy, y, dx, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    g, p = load(dy + start, i, n), load(y + start, i, n)
    store(dx + start, i, n, p * (g - tl.sum(g * p, 0)))


def softmax_bwd(dy, y, dx, n, rows):
    return over_rows(softmax_bwd_kernel, rows, n, dy, y, dx)


@triton.jit
def quantize_rows_kernel(x, q, scales, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    v = load(x + row * n, i, n)
    scale = tl.maximum(tl.max(tl.abs(v), 0), 1e-12) / 448.0
    tl.store(scales + row, scale)
    store(q + row * n, i, n, v / scale)


def quantize_rows(x, q, scales, n, rows):
    return over_rows(quantize_rows_kernel, rows, n, x, q, scales)


@triton.jit
def cosine_kernel(a, b, out, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    u, v = load(a + row * n, i, n), load(b + row * n, i, n)
    lengths = tl.sqrt(tl.sum(u * u, 0) * tl.sum(v * v, 0))
    tl.store(out + row, tl.sum(u * v, 0) / tl.maximum(lengths, 1e-8))


def cosine(a, b, out, n, rows):
    return over_rows(cosine_kernel, rows, n, a, b, out)


@triton.jit
def argmax_kernel(x, out, n, BLOCK: tl.constexpr):
    row = tl.program_id(0)
    best = tl.full((BLOCK,), float("-inf"), tl.float32)
    place = tl.zeros((BLOCK,), tl.int32)
    for first in range(0, n, BLOCK):
        i = first + tl.arange(0, BLOCK)
        v = load(x + row * n, i, n, float("-inf"))
        place = tl.where(v > best, i, place)
        best = tl.maximum(best, v)
    tl.store(out + row, tl.min(tl.where(best == tl.max(best, 0), place, n), 0))


def argmax(x, out, n, rows):
    return over_rows(argmax_kernel, rows, n, x, out)


@triton.jit
def matvec_kernel(w, x, y, n, BLOCK: tl.constexpr):
    row, i = tl.program_id(0), tl.arange(0, BLOCK)
    total = tl.sum(load(w + row * n, i, n) * load(x, i, n), 0)
    tl.store(y + row, total.to(y.dtype.element_ty))


def matvec(w, x, y, rows, n):
    return over_rows(matvec_kernel, rows, n, w, x, y)


@triton.jit
def cumsum_kernel(x, y, n, BLOCK: tl.constexpr):
    start, i = tl.program_id(0) * n, tl.arange(0, BLOCK)
    store(y + start, i, n, tl.cumsum(load(x + start, i, n), 0))


def cumsum(x, y, n, rows):
    return over_rows(cumsum_kernel, rows, n, x, y)
