"""Vector code that the CPU and Wasm generators rewrite for themselves gives NumPy's results."""

import numpy as np
import pytest

from harness import assert_bits, kernelc

COUNT = 1000
INTEGERS = ["i8", "u8", "i16", "u16", "i32", "u32"]
DIVISORS = [1, 2, 3, 7, 10, 100, 127]
SHIFTS = [16, 20, 31, 32, 40, 52]

pytestmark = pytest.mark.compiler


@pytest.fixture(params=["cpu", "cpu x86-64-v2", "wasm"])
def device(request):
    name, _, arch = request.param.partition(" ")
    wanted = request.config.option.device
    if wanted and name not in wanted.split(","):
        pytest.skip(f"--device does not name {name}")
    return kernelc.Device(name, arch=arch or None)


def random(rng, name, count=COUNT):
    limits = np.iinfo(kernelc.dtype(name))
    values = rng.integers(limits.min, limits.max, count, limits.dtype, endpoint=True)
    values[:4] = limits.min, limits.max, 0, 1
    return values


def rows(device, kind, result, expressions, *inputs):
    """Evaluates each expression of `a` and `b`, which are elements of the inputs."""
    stores = "".join(
        f"y[{row} * global_size(0) + i] = {result}({expression});\n"
        for row, expression in enumerate(expressions)
    )
    module = kernelc.compile(
        f"@grid(len(p)) kernel rows(p: []{kind}, q: []{kind}, y: []mut {result}) {{\n"
        f"let i = global_id(0); let a = p[i]; let b = q[i];\n{stores}}}"
    )
    p, q = (device.upload(values).view(kind) for values in inputs)
    y = device.allocate(result, len(p) * len(expressions))
    module.rows(p, q, y)
    return y.download().reshape(len(expressions), -1)


def truncating_quotient(a, b):
    a, b = a.astype(np.int64), np.asarray(b, np.int64)
    return np.where(b == 0, a, np.abs(a) // np.maximum(np.abs(b), 1) * np.sign(a) * np.sign(b))


@pytest.mark.parametrize("name", INTEGERS)
def test_division(device, rng, name):
    kind = f"{name}x{128 // int(name[1:])}"
    a, b = random(rng, name, 1024), random(rng, name, 1024)
    b[512:] >>= int(name[1:]) - 4
    b[0] = ~b.dtype.type(0)
    limits = np.iinfo(a.dtype)
    constants = [*DIVISORS, limits.max, *([-1, -7, limits.min] if limits.min else [])]
    spelled = ["b", *(f"{kind}({constant})" for constant in constants)]
    actual = rows(device, kind, kind, [f"a {op} {text}" for text in spelled for op in "/%"], a, b)
    for index, divisor in enumerate([b, *constants]):
        quotient = truncating_quotient(a, divisor)
        remainder = np.where(divisor == 0, 0, a - quotient * divisor)
        assert_bits(actual[2 * index], quotient.astype(a.dtype), a, what=f"/ {spelled[index]}")
        assert_bits(actual[2 * index + 1], remainder.astype(a.dtype), a, what=f"% {spelled[index]}")


@pytest.mark.parametrize("result", ["i8", "i16"])
def test_high_parts_of_wide_products(device, rng, result):
    a, b = random(rng, "i16"), random(rng, "i16")
    product = a.astype(np.int64) * b
    for shift in SHIFTS:
        (actual,) = rows(device, "i16", result, [f"u64(i64(a) * i64(b)) >> {shift}"], a, b)
        expected = (product.view(np.uint64) >> np.uint64(shift)).astype(actual.dtype)
        assert_bits(actual, expected, a, b, what=f">> {shift}")


def test_launch_larger_than_any_cache(device, rng):
    """Such a launch takes other store instructions on cpu."""
    block = random(rng, "u8", 4099)
    x = np.resize(block, (8 << 20) + 77)
    (actual,) = rows(device, "u8", "u32", ["a * 3 + 1"], x, x)
    assert np.array_equal(actual, x.astype(np.uint32) * 3 + 1)


def test_kernel_that_is_cut_into_functions(device, rng):
    steps = range(450)
    body = "".join(
        f"total = total * 3 + x[(i * 7 + {n}) % len(x)];\n"
        f"if total % 4 == {n % 4} {{ kept[total % 8] += x[i]; }}\n"
        for n in steps
    )
    kernel = kernelc.compile(
        "kernel long(x: []u32, y: []mut u32) { let i = global_id(0); var total = i;\n"
        f"var kept: [8]u32; for round in 0..2 {{\n{body}}} y[i] = total + kept[i % 8]; }}"
    ).long
    assert kernel.compile("cpu", emit="llvm").count(b"define internal") > 1

    x = random(rng, "u32", 37)
    i = np.arange(len(x), dtype=np.uint32)
    total, kept = i, np.zeros((len(x), 8), np.uint32)
    for n in [*steps, *steps]:
        total = total * 3 + x[(i * 7 + n) % len(x)]
        kept[i, total % 8] += x * (total % 4 == n % 4)
    y = device.allocate("u32", len(x))
    kernel(device.upload(x), y)
    assert_bits(y.download(), total + kept[i, i % 8])
