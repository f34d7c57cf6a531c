"""Vectors of every scalar type, as values and as buffer elements."""

import numpy as np
import pytest

from harness import Out, assert_bits
from harness import formats as f

QUICK = ["u4x8", "i8x16", "u8x2", "i16x8", "u32x4", "i64x2", "f4e2m1x4", "f8e4m3x16", "bf16x8"]
QUICK += ["f16x2", "f32x4", "f64x4"]
# Every lane type once more, with the lane counts taking turns.
FULL = [f"{name}x{(16, 2, 8, 4)[k % 4]}" for k, name in enumerate(f.TYPES)]
VECTORS = QUICK + [pytest.param(v, marks=pytest.mark.full) for v in FULL if v not in QUICK]


@pytest.mark.parametrize("vector", VECTORS)
def test_lanes(runner, rng, vector):
    name, lanes = vector.split("x")[0], int(vector.split("x")[1])
    n, compute = 37, f.compute_type(name)
    if name in f.FLOATS:
        # Powers of two, whose sums are exact in any order.
        signs = 1 if name == "f8e8m0" else rng.choice([-1, 1], (2, n, lanes))
        x, y = f.cast(signs * 2.0 ** rng.integers(-1, 3, (2, n, lanes)), name)
        y[5] = x[5]
        a, b, narrow = f.cast(x, "f64"), f.cast(y, "f64"), f.cast
    else:
        x, y = f.random_codes(rng, name, (2, n, lanes))
        y[5] = x[5]
        a, b, narrow = f.to_integers(x), f.to_integers(y), f.wrap
    inputs = [runner.device.upload(values, vector) for values in (x, y)]
    outputs = [Out(vector, 8 * n), Out(name, 2 * n), Out(compute, 2 * n), Out("u32", 2 * n)]
    out, picked, totals, masks = runner.run("vectors.kc", "lanes", *inputs, *outputs)

    own = np.arange(n) % lanes
    results = [a + b, a - b, a * b, np.minimum(a, b), np.maximum(a, b), np.where(a < b, b, a)]
    results += [b[:, [1] * lanes], np.where(np.arange(lanes) == own[:, None], b[:, :1], a)]
    for row, (actual, result) in enumerate(zip(out.reshape(8, n, lanes), results, strict=True)):
        assert_bits(actual, narrow(result, name), x, y, what=f"row {row}")
    assert_bits(picked, np.append(x[np.arange(n), own], x[:, -1]), what="lanes")
    assert_bits(totals, narrow(np.append(a.sum(1), (a * b).sum(1)), compute), what="sum and dot")
    bitmask = ((a < b) << np.arange(lanes)).sum(1)
    assert_bits(masks, [*bitmask, *((a == b).any(1) + 2 * (a <= b).all(1))], what="masks")


def test_shuffles_widening_and_narrowing(runner, rng):
    n = 21
    a, b = f.random_codes(rng, "u8", (n, 16)), f.random_codes(rng, "i16", (n, 8)) >> 5
    inputs = runner.device.upload(a, "u8x16"), runner.device.upload(b, "i16x8")
    outputs = Out("u8x16", 4 * n), Out("i16x8", 2 * n), Out("bf16x8", n)
    bytes_, halves, floats = runner.run("vectors.kc", "rearrange", *inputs, *outputs)

    swizzled = np.take_along_axis(np.pad(a, [(0, 0), (0, 16)]), a >> 3, 1)
    narrowed = np.clip(np.hstack([b, b >> 4]), 0, 255)
    added = np.minimum(a.astype(int) + b.view(np.uint8), 255)
    assert_bits(bytes_, np.vstack([a[:, ::-1], swizzled, narrowed, added]).astype(np.uint8))
    interleaved = np.hstack([b, b + 1])[:, [0, 8, 1, 9, 2, 10, 7, 15]]
    assert_bits(halves, np.vstack([interleaved, a[:, 8:]]))
    assert_bits(floats, f.cast(b, "bf16"))
