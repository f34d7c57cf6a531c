"""The peers' kernels in Triton, which reads them from this file's source."""

# mypy: ignore-errors
# Triton gives annotations a meaning of its own, so these cannot have the usual ones.

import triton
import triton.language as tl


@triton.jit
def convert(x, y, n, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + i, mask=i < n).to(tl.float32)
    tl.store(y + i, value.to(y.dtype.element_ty), mask=i < n)


@triton.jit
def axpy(x, y, n, a, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = a * tl.load(x + i, mask=i < n).to(tl.float32)
    value += tl.load(y + i, mask=i < n).to(tl.float32)
    tl.store(y + i, value.to(y.dtype.element_ty), mask=i < n)


@triton.jit
def scale(x, y, n, FACTOR: tl.constexpr, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, (tl.load(x + i, mask=i < n) * FACTOR).to(tl.bfloat16), mask=i < n)


@triton.jit
def scale_by(x, y, n, factor, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(y + i, (tl.load(x + i, mask=i < n) * factor).to(y.dtype.element_ty), mask=i < n)


@triton.jit
def softmax(x, y, COLUMNS: tl.constexpr):
    i = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(x + i).to(tl.float32)
    weights = tl.exp(row - tl.max(row))
    tl.store(y + i, (weights / tl.sum(weights)).to(y.dtype.element_ty))


@triton.jit
def rms_norm(x, gain, y, epsilon, COLUMNS: tl.constexpr):
    i = tl.program_id(0) * COLUMNS + tl.arange(0, COLUMNS)
    row = tl.load(x + i).to(tl.float32)
    row *= tl.rsqrt(tl.sum(row * row) / COLUMNS + epsilon)
    row *= tl.load(gain + tl.arange(0, COLUMNS)).to(tl.float32)
    tl.store(y + i, row.to(y.dtype.element_ty))


@triton.autotune(
    [
        triton.Config({"ROWS": rows, "COLUMNS": columns}, num_warps=warps, num_stages=stages)
        for rows, columns, warps in [(128, 256, 8), (256, 128, 8), (128, 128, 4)]
        for stages in (3, 4)
    ],
    key=["SIDE"],
)
@triton.jit
def matmul(a, b, c, SIDE: tl.constexpr, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    """Square, of whole tiles, and swept in bands of rows as std/matmul.kc does."""
    band = min(2048, SIDE) // ROWS
    per_band, number = band * (SIDE // COLUMNS), tl.program_id(0)
    rows = (number // per_band * band + number % band) * ROWS + tl.arange(0, ROWS)
    columns = number % per_band // band * COLUMNS + tl.arange(0, COLUMNS)
    left = a + rows[:, None] * SIDE + tl.arange(0, 64)[None, :]
    right = b + columns[None, :] * SIDE + tl.arange(0, 64)[:, None]
    sums = tl.zeros((ROWS, COLUMNS), tl.float32)
    for _ in range(SIDE // 64):
        sums = tl.dot(tl.load(left), tl.load(right), sums)
        left += 64
        right += 64
    tl.store(c + rows[:, None] * SIDE + columns[None, :], sums.to(c.dtype.element_ty))


def launch_matmul(a, b, c):
    matmul[lambda chosen: (c.numel() // (chosen["ROWS"] * chosen["COLUMNS"]),)](a, b, c, len(a))
