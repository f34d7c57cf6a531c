"""The examples of docs/examples, at awkward sizes."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness import formats as f


def small_integers(rng, shape):
    """Floats whose sums are exact in any order."""
    return rng.integers(-8, 9, shape).astype(np.float32)


@pytest.mark.parametrize(("kernel", "block"), [("tree_sum", 256), ("block_sum", 8192)])
def test_reduction(runner, rng, kernel, block):
    for n in (1, 255, 2 * block + 3):
        x = small_integers(rng, n)
        partial = runner.run("reduce.kc", kernel, x, Out("f32", -(-n // block)))
        assert partial.sum() == x.sum()
        assert runner.run("reduce.kc", kernel, partial, Out("f32", 1))[0] == x.sum()


def test_scan(runner, rng):
    for n in (1, 256, 1999):
        x = f.random_codes(rng, "u32", n)
        blocks = -(-n // 256)
        y, totals = runner.run("scan.kc", "scan_blocks", x, Out("u32", n), Out("u32", blocks))
        offsets, _ = runner.run("scan.kc", "scan_blocks", totals, Out("u32", blocks), Out("u32", 1))
        y = runner.run("scan.kc", "add_offsets", offsets, y)
        assert_bits(y, np.cumsum(x, dtype=np.uint32) - x)


@pytest.mark.parametrize("name", ["f32", "f8e4m3"])
def test_transpose(runner, rng, name):
    for rows, columns in [(1, 1), (33, 70), (64, 31)]:
        x = f.random_codes(rng, name, (rows, columns))
        y = runner.run("transpose.kc", "transpose", x, Out(name, x.size), rows, columns)
        assert_bits(y.reshape(columns, rows), x.T)


def test_matmul(runner, rng):
    for m, n, k in [(1, 1, 1), (17, 35, 21), (32, 16, 48)]:
        a, b = small_integers(rng, (m, k)), small_integers(rng, (k, n))
        c = runner.run("matmul.kc", "matmul", a, b, Out("f32", m * n), m, n, k)
        np.testing.assert_array_equal(c.reshape(m, n), a @ b)


def test_contended_histogram(runner, rng):
    x = np.where(rng.random(13_001) < 0.8, 7, rng.integers(0, 256, 13_001)).astype(np.uint8)
    counts = runner.run("histogram.kc", "histogram", x, np.zeros(256, np.uint32))
    assert_bits(counts, np.bincount(x, minlength=256).astype(np.uint32))


def test_quantize_saturates(runner, rng):
    x = np.append(rng.normal(0, 600, 999), [np.inf, -1e30]).astype(np.float32)
    y = runner.run("quantize.kc", "quantize", x, Out("f8e4m3", len(x)), 0.5)
    assert_bits(y, f.cast(x * np.float32(0.5), "f8e4m3", saturate=True), x)


def test_matvec_of_quantised_blocks(runner, rng):
    rows, blocks = 3, 131
    block = "Q8Block{scale:f16,q:[32]i8}"
    w = np.zeros((rows, blocks), kernelc.dtype(block))
    w["scale"] = rng.choice([0.25, 0.5, -1], (rows, blocks))
    w["q"] = rng.integers(-128, 128, (rows, blocks, 32))
    x = small_integers(rng, 32 * blocks)
    y = runner.run("matvec.kc", "matvec", runner.device.upload(w, block), x, Out("f32", rows))
    dense = (w["scale"][..., None].astype(np.float64) * w["q"]).reshape(rows, -1)
    np.testing.assert_array_equal(y, dense @ x)


@pytest.mark.parametrize(("name", "largest_exponent"), [("f4e2m1", 2), ("f8e4m3", 8)])
def test_microscaling(runner, rng, name, largest_exponent):
    x = (rng.normal(size=(21, 32)) * 10.0 ** rng.integers(-20, 20, (21, 1))).astype(np.float32)
    x[3] = 0
    scales, elements = runner.run("mx.kc", "mx_quantize", x, Out("f8e8m0", 21), Out(name, x.size))

    with np.errstate(divide="ignore"):
        exponents = np.floor(np.log2(np.abs(x).max(1).astype(np.float64))) - largest_exponent
    scale = 2.0 ** np.maximum(exponents, -127)
    expected = f.cast(x / scale[:, None], name, saturate=True)
    assert_bits(scales, f.cast(scale, "f8e8m0"))
    assert_bits(elements, expected.reshape(-1), x)
    y = runner.run("mx.kc", "mx_dequantize", scales, elements, Out("f32", x.size))
    np.testing.assert_array_equal(y.reshape(x.shape), f.cast(expected, "f64") * scale[:, None])
