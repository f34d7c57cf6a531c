"""Every type reads, computes, writes and round-trips."""

import itertools

import numpy as np
import pytest

from harness import Out, assert_bits
from harness import formats as f


def relations(a, b):
    tests = [a < b, a <= b, a == b, a != b, a > b, a >= b]
    return sum(test.astype(np.uint8) << bit for bit, test in enumerate(tests))


@pytest.mark.parametrize("name", f.FLOATS)
def test_floats(runner, rng, name):
    raw = np.concatenate([f.specials(name), f.random_codes(rng, name, 301)])
    n = len(raw)
    signs = 1 if name == "f8e8m0" else rng.choice([-1, 1], (2, n))
    x, y = f.cast(signs * rng.uniform(0.5, 6, (2, n)), name)
    y[::7] = x[::7]
    copy, out, flags = runner.run(
        "types.kc", "floats", raw, x, y, Out(name, n), Out(name, 10 * n), Out("u8", n)
    )

    a, b = (f.cast(values, f.compute_type(name)) for values in (x, y))
    results = [a + b, a - b, a * b, a / b, np.sqrt(np.abs(a)), -a, np.minimum(a, b)]
    results += [np.maximum(a, b), np.clip(a, 0.5, 2), np.where(a > 1, a, b)]
    assert_bits(copy, raw, what="copy")
    assert_bits(flags, relations(a, b), x, y, what="comparisons")
    for row, (actual, result) in enumerate(zip(out.reshape(-1, n), results, strict=True)):
        assert_bits(actual, f.cast(result, name), x, y, what=f"row {row}")


def divide(a, b):
    return a if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def remainder(a, b):
    return 0 if b == 0 else a - divide(a, b) * b


def integer_results(a, b, width):
    code, count = a % (1 << width), b % width
    return [
        *(a + b, a - b, a * b, divide(a, b), remainder(a, b), a & b, a | b, a ^ ~b),
        *(a << count, a >> count, min(a, b), max(a, b), min(max(a, 2), 6), abs(a)),
        width - code.bit_length(),
        (code & -code).bit_length() - 1 if code else width,
        code.bit_count(),
        code << count | code >> width - count,
        *(a * b >> width, divide(a, 7), remainder(a, 4)),
    ]


@pytest.mark.parametrize("name", f.INTEGERS)
def test_integers(runner, rng, name):
    edges = np.array(list(itertools.product(f.specials(name), repeat=2)), f.TYPES[name]).T
    x, y = np.concatenate([edges, f.random_codes(rng, name, (2, 201))], axis=1)
    y[-60:] = f.wrap(f.to_integers(y[-60:]) >> f.width(name) // 2, name)
    n = len(x)
    copy, out, flags = runner.run(
        "types.kc", "integers", x, y, Out(name, n), Out(name, 21 * n), Out("u8", n)
    )

    a, b = f.to_integers(x), f.to_integers(y)
    width = max(f.width(name), 32)
    expected = f.wrap([integer_results(*pair, width) for pair in zip(a, b, strict=True)], name).T
    assert_bits(copy, x, what="copy")
    assert_bits(flags, relations(a, b), x, y, what="comparisons")
    for row, (actual, wanted) in enumerate(zip(out.reshape(-1, n), expected, strict=True)):
        assert_bits(actual, wanted, x, y, what=f"row {row}")


def test_booleans(runner, rng):
    a, b = rng.random((2, 37)) < 0.5
    out = runner.run("types.kc", "booleans", a, b, Out("bool", 4 * 37), True)
    assert_bits(out.reshape(-1, 4), np.stack([a & b, a | ~b, a != b, a], axis=1))


def test_scalar_parameters(runner):
    values = [-128, 2**63 + 2**11, -0.333251953125, 1e-310, 65535, 448.0, -(2**53), 2.0**-133, -8]
    assert_bits(runner.run("types.kc", "scalars", Out("f64", 9), *values), values)
