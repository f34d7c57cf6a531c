"""Instructions that the run tests do not reach, against NumPy. These too can run on a GPU."""

import ml_dtypes
import numpy as np
import pytest

from harness import assert_bits
from Simulator.simulated.programs import kernel_of, launch

THREADS = 256
HALVES = {"f16": np.float16, "bf16": ml_dtypes.bfloat16}


def compute(text, *inputs):
    """Runs `text` with up to four words in %r0 to %r3 of each thread, and returns %r4."""
    x = np.zeros((THREADS, 4), np.uint32)
    for index, values in enumerate(inputs):
        x[:, index] = values.view(np.uint32)
    body = f"ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%x]; {text}; st.global.b32 [%y], %r4;"
    return launch(kernel_of(body), x, x, THREADS)[:, 0].copy()


def insert(a, b, first, length):
    field = (1 << length) - 1 << first
    return b & ~field | a << first & field


@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("lop3.b32 %r4, %r0, %r1, %r2, 0xea", lambda a, b, c, d: a & b | c),
        ("lop3.b32 %r4, %r0, %r1, %r3, 0x2d", lambda a, b, c, d: a ^ (b | ~d)),
        ("bfi.b32 %r4, %r0, %r1, %r2, %r3", insert),
        ("bfe.u32 %r4, %r0, %r2, %r3", lambda a, b, c, d: (a >> c) % (1 << d)),
        (
            "shf.l.clamp.b32 %r4, %r0, %r1, %r2",
            lambda a, b, c, d: (b << 32 | a) << min(c, 32) >> 32,
        ),
        ("shf.r.clamp.b32 %r4, %r0, %r1, %r2", lambda a, b, c, d: (b << 32 | a) >> min(c, 32)),
        ("brev.b32 %r4, %r0", lambda a, b, c, d: int(f"{a:032b}"[::-1], 2)),
        ("mad.hi.u32 %r4, %r0, %r1, %r2", lambda a, b, c, d: (a * b >> 32) + c),
        ("prmt.b32 %r4, %r0, %r1, 0x5410", lambda a, b, c, d: a & 0xFFFF | b << 16),
    ],
)
def test_bits(rng, text, rule):
    inputs = [rng.integers(0, end, THREADS, np.uint32) for end in (2**32, 2**32, 40, 40)]
    expected = [rule(*map(int, each)) % 2**32 for each in zip(*inputs, strict=True)]
    assert_bits(compute(text, *inputs), expected)


@pytest.mark.parametrize("type", HALVES)
@pytest.mark.parametrize(
    ("text", "rule"),
    [
        ("add.rn.{} %r4, %r0, %r1", lambda a, b, c: a + b),
        ("sub.rn.{} %r4, %r0, %r1", lambda a, b, c: a - b),
        ("mul.rn.{} %r4, %r0, %r1", lambda a, b, c: a * b),
        ("fma.rn.{} %r4, %r0, %r1, %r2", lambda a, b, c: a * b + c),
        ("fma.rn.relu.{} %r4, %r0, %r1, %r2", lambda a, b, c: np.maximum(a * b + c, 0)),
        ("max.{} %r4, %r0, %r1", lambda a, b, c: np.maximum(a, b)),
        ("neg.{} %r4, %r0", lambda a, b, c: -a),
    ],
)
def test_pairs_of_halves(rng, type, text, rule):
    inputs = rng.normal(size=(3, 2 * THREADS)).astype(HALVES[type])
    expected = rule(*inputs.astype(np.float64)).astype(HALVES[type])
    assert_bits(compute(text.format(type + "x2"), *inputs).view(HALVES[type]), expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("min", [1, 1, -0.0, -0.0, -3, 0]),
        ("max", [1, 1, 0, 0, 2, 1e-40]),
        ("max.ftz", [1, 1, 0, 0, 2, 0]),
        ("min.NaN", [np.nan, np.nan, -0.0, -0.0, -3, 0]),
        ("max.NaN", [np.nan, np.nan, 0, 0, 2, 1e-40]),
        ("max.xorsign.abs", [1, 1, -0.0, -0.0, -3, 1e-40]),
    ],
)
def test_minima_and_maxima(name, expected):
    a = np.resize(np.float32([np.nan, 1, 0, -0.0, 2, 1e-40]), THREADS)
    b = np.resize(np.float32([1, np.nan, -0.0, 0, -3, 0]), THREADS)
    result = compute(f"{name}.f32 %r4, %r0, %r1", a, b).view(np.float32)
    assert_bits(result[:6], expected, any_nan=True)


def test_conversions_that_truncate(rng):
    a, b = rng.normal(size=(2, THREADS)).astype(np.float32).view(np.uint32)
    assert_bits(compute("cvt.rz.bf16x2.f32 %r4, %r0, %r1", a, b), a & 0xFFFF0000 | b >> 16)


@pytest.mark.parametrize(
    ("text", "dtype"),
    [
        ("red.global.add.v4.f32 [%y], {%r0, %r1, %r2, %r3}", np.float32),
        ("red.global.add.noftz.v4.f16x2 [%y], {%r0, %r1, %r2, %r3}", np.float16),
        (
            "atom.global.add.noftz.v2.bf16x2 {%r4, %r5}, [%y], {%r0, %r1};"
            "red.global.add.noftz.bf16x2 [%y+8], %r2; mov.b32 {%h0, %h1}, %r3;"
            "red.global.add.noftz.bf16 [%y+12], %h0; red.global.add.noftz.bf16 [%y+14], %h1",
            ml_dtypes.bfloat16,
        ),
    ],
)
def test_atomic_additions(rng, text, dtype):
    """Every thread adds its 16 bytes to the first 16."""
    x = rng.integers(-2, 3, (32, 16 // np.dtype(dtype).itemsize))
    body = f"ld.global.v4.b32 {{%r0, %r1, %r2, %r3}}, [%x]; ld.param.b64 %y, [k_y]; {text};"
    y = launch(kernel_of(body), x.astype(dtype), np.ones(x.shape[1], dtype), 32)
    np.testing.assert_array_equal(y.astype(int), 1 + x.sum(axis=0))
