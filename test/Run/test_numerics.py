"""Hardware, emulation and constant folding against the host's own arithmetic."""

import itertools

import numpy as np
import pytest

from harness import Out, Runner, assert_bits, bits_of, kernelc
from harness import formats as f
from harness.arithmetic import host_fma, random_floats
from precompiled import Kernels

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

FLOATS = ["f32", "f64"]
QUICK = 4000
# Ten million operands in all.
SWEEP, SWEEP_ROUNDS = 500_000, 20


def edges(name):
    whole = 2.0 ** np.finfo(f.TYPES[name]).nmant
    values = np.array([0.5, 1, 1.5, 2.5, 3, whole - 0.5, whole + 1], f.TYPES[name])
    values = np.append(values, np.nextafter(values[:2], 0))
    return np.concatenate([f.specials(name), values, -values])


def operands(rng, name, count):
    """Every pair of edge values, then pairs whose results cancel, underflow and overflow."""
    info = np.finfo(f.TYPES[name])
    bias = info.maxexp - 1

    def near(*centres):
        spread = rng.choice([1, 3, info.nmant + 4], count)
        chosen = np.choose(rng.integers(0, len(centres), count), centres)
        return chosen + rng.integers(-spread, spread + 1)

    anywhere = rng.integers(0, 2 * bias + 2, (3, count))
    ex = near(anywhere[0], anywhere[0], 0, bias, 2 * bias)
    ey = near(anywhere[1], ex, ex, bias, bias - ex, 3 * bias - ex, ex + bias, ex - bias)
    x, y = random_floats(rng, name, count, ex), random_floats(rng, name, count, ey)
    z = random_floats(rng, name, count, near(anywhere[2], ex + ey - bias, ex + ey - bias))
    # Squares have exact roots, and taking away a rounded product leaves only its error.
    x[::16] = random_floats(rng, name, count, near(bias))[::16] ** 2
    z[::5] = -(x * y)[::5]
    pairs = np.array(list(itertools.product(edges(name), repeat=2))).T
    third = rng.choice(edges(name), pairs.shape[1])
    return np.concatenate([[*pairs, third], [x, y, z]], axis=1)


def canonical(array):
    return np.where(np.isnan(array), array.dtype.type("nan"), array)


def arithmetic_results(x, y, z):
    results = {"+": x + y, "-": x - y, "*": x * y, "/": x / y, "sqrt": np.sqrt(x)}
    results |= {"fma": host_fma(x, y, z), "mul_add": x * y + z, "%": np.fmod(x, y)}
    return {what: canonical(result) for what, result in results.items()}


def ordering_results(x, y):
    # NumPy does not say which of two zeros is the smaller.
    lower = np.where((x < y) | (x == y) & np.signbit(x), x, y)
    upper = np.where((x > y) | (x == y) & np.signbit(y), x, y)
    unordered = np.isnan(x) | np.isnan(y)
    other = np.where(np.isnan(x), y, x)
    return {
        "min": np.where(unordered, other, lower),
        "max": np.where(unordered, other, upper),
        "minimum": np.where(unordered, np.nan, lower),
        "maximum": np.where(unordered, np.nan, upper),
        **{"floor": np.floor(x), "ceil": np.ceil(x), "trunc": np.trunc(x), "round": np.rint(x)},
        **{"neg": -x, "abs": np.abs(x), "copysign": np.copysign(x, y)},
    }


def check_arithmetic(runner, rng, name, count):
    x, y, z = operands(rng, name, count)
    expected = arithmetic_results(x, y, z)
    out = runner.run("numerics.kc", "arithmetic", x, y, z, Out(name, len(expected) * len(x)))
    for row, (what, result) in zip(out.reshape(-1, len(x)), expected.items(), strict=True):
        assert_bits(row, result, x, y, z, what=what)


def check_ordering(runner, rng, name, count):
    x, y, _ = operands(rng, name, count)
    expected = ordering_results(x, y)
    outputs = Out(name, len(expected) * len(x)), Out("u32", len(x))
    out, flags = runner.run("numerics.kc", "ordering", x, y, *outputs)
    for row, (what, result) in zip(out.reshape(-1, len(x)), expected.items(), strict=True):
        assert_bits(row, result, x, y, any_nan=what not in ("neg", "abs", "copysign"), what=what)
    tests = [x < y, x <= y, x == y, x != y, np.isnan(x), np.isinf(x)]
    assert_bits(flags, sum(test.astype(np.uint32) << k for k, test in enumerate(tests)), x, y)


def check_wide_integers(runner, rng, count):
    def numbers():
        shifts = rng.integers(0, 64, count, np.uint64)
        values = rng.integers(0, 1 << 64, count, np.uint64) >> shifts
        values <<= rng.integers(0, 64, count, np.uint64) * (rng.random(count) < 0.3)
        return np.where(rng.random(count) < 0.3, -values, values)

    special = np.append(f.specials("u64"), np.array([2**32 - 1, 2**32, 2**32 + 1], np.uint64))
    pairs = np.array(list(itertools.product(special, repeat=2))).T
    a, b = np.concatenate([pairs, [numbers(), numbers()]], axis=1)
    sa, sb = a.view(np.int64), b.view(np.int64)
    divisor, count_of = np.maximum(b, 1), b % np.uint64(64)
    size = np.abs(sa).view(np.uint64) // np.maximum(np.abs(sb).view(np.uint64), 1)
    quotient = np.where((sa < 0) != (sb < 0), -size, size)
    expected = [a * b, a // divisor, a % divisor, quotient, np.where(b == 0, 0, a - quotient * b)]
    expected += [a << count_of, a >> count_of, sa >> count_of.view(np.int64)]
    expected += [a.astype("f8"), sa.astype("f8"), a.astype("f4"), a.astype("i4").astype("f4")]
    out = runner.run("numerics.kc", "wide_integers", a, b, Out("u64", len(expected) * len(a)))
    for k, (row, result) in enumerate(zip(out.reshape(-1, len(a)), expected, strict=True)):
        assert_bits(row, bits_of(result).astype(np.uint64), a, b, what=f"row {k}")


@pytest.mark.parametrize("name", FLOATS)
def test_exact_arithmetic(runner, rng, name):
    check_arithmetic(runner, rng, name, QUICK)


@pytest.mark.parametrize("name", FLOATS)
def test_ordering_and_rounding(runner, rng, name):
    check_ordering(runner, rng, name, QUICK)


def test_wide_integers(runner, rng):
    check_wide_integers(runner, rng, QUICK)


@pytest.mark.plain
@pytest.mark.parametrize("divided", ["p % 6", "p / v"])
@pytest.mark.parametrize("use", ["d - 1", "select(q < d, d - q, 0)"])
def test_a_subtraction_after_a_wide_division(runner, divided, use):
    """NVIDIA's Vulkan driver gets the high word wrong, and only in kernels this small."""
    source = f"""kernel k(x: []u64, y: []mut u64) {{
        let q = x[global_id(0)];
        let p = x[global_id(0) + 1];
        let v = q + 2;
        let d = {divided};
        y[global_id(0)] = {use};
    }}"""
    x = np.array([0, 1, 0, 3, 2, 5, 1, 1, 4, 2**40 + 1, 2**63], np.uint64)
    q, p = x[:-1], x[1:]
    d = p % 6 if divided == "p % 6" else p // (q + 2)
    expected = d - 1 if use == "d - 1" else np.where(q < d, d - q, 0)
    assert_bits(runner.run(source, "k", x, Out("u64", len(q))), expected)


def test_extremes_of_negated_integers(runner, rng):
    """NVIDIA's compiler drops the negation when it joins two of these into one instruction."""
    source = """kernel k(y: []mut i32x4, x: []i32x4) {
        let v = x[global_id(0)];
        let inner = select(v[1] > -v[3], v[1], -v[3]);
        y[global_id(0)] = i32x4(max(max(v[0], -v[1]), v[2]), min(min(-v[0], -v[2]), v[3]),
                                max(abs(v[2]), v[1]), max(inner, v[0]));
    }"""
    x = rng.choice(np.int32([-(2**31), -9, -3, 0, 2, 7, 2**31 - 1]), (300, 4))
    a, b, c, d = x.T
    expected = [np.max([a, -b, c], 0), np.min([-a, -c, d], 0)]
    expected += [np.maximum(np.abs(c), b), np.max([b, -d, a], 0)]
    y = runner.run(source, "k", Out("i32x4", 300), runner.buffer(x).view("i32x4"))
    assert_bits(y, np.stack(expected, 1))


@pytest.mark.parametrize("fp", ["precise", "exact"])
def test_a_nan_that_passes_a_limit_keeps_its_bits(runner, fp):
    """NVIDIA's compiler takes such a select for its own maximum, which makes a new NaN."""
    source = """kernel k(y: []mut f32x4, x: []f32) {
        let v = x[global_id(0)];
        var low = v;
        for limit in 3..40 { low = pmin(low, f32(limit)); }
        y[global_id(0)] = f32x4(pmax(v, 1.0), low, pmax(v, -inf), select(v >= 2.5, 2.5, v));
    }"""
    limits = np.float32([1, 3, 2.5, -np.inf, np.inf])
    x = [limits, np.nextafter(limits, -np.inf), np.nextafter(limits, np.inf)]
    x = np.concatenate([*x, np.uint32([0x7FC9BC40, 0xFFC00001]).view(np.float32)])
    expected = [np.where(x < 1, 1, x), np.where(x > 3, 3, x), x, np.where(x >= 2.5, 2.5, x)]
    y = runner.run(source, "k", Out("f32x4", len(x)), x, fp=fp)
    assert_bits(y.view(np.uint32), np.stack(expected, 1).view(np.uint32))


@pytest.mark.parametrize("factor", ["u64(m)", "u64(m) << 20 | 5"])
def test_the_high_word_of_a_product_in_a_loop(runner, rng, factor):
    """ptxas moves the second factor inside the first product."""
    source = f"""kernel k(y: []mut u32, x: []u32, m: u32, d: u32, rounds: u32) {{
        var v = x[global_id(0)];
        for turn in 0..rounds {{ v -= u32(u64(v) * ({factor}) >> 32) * d; }}
        y[global_id(0)] = v;
    }}"""
    x, m = rng.integers(0, 2**32, 100, np.uint32), 0x9E3779B1
    wide, expected = np.uint64(m if factor == "u64(m)" else m << 20 | 5), x
    for _ in range(5):
        expected = expected - (expected * wide >> np.uint64(32)).astype(np.uint32) * np.uint32(7)
    assert_bits(runner.run(source, "k", Out("u32", 100), x, m, 7, 5), expected)


@pytest.mark.parametrize("fp", ["precise", "exact"])
@pytest.mark.parametrize("name", ["bf16", "f16"])
def test_narrows_computed_values(runner, name, fp):
    """These take a shorter routine, which counts on their NaNs being quiet."""
    x = np.concatenate([f.around(f.boundaries(name)[::37], "f32"), f.specials("f32")])
    x = x[~(np.abs(x) < np.finfo("f4").tiny)]  # A product may flush.
    out = runner.run("numerics.kc", "narrowed_product", x, 1.0, Out(name, len(x)), fp=fp)
    free_sign = np.isnan(x).astype(np.uint16) << 15 if fp == "precise" else np.uint16(0)
    assert_bits(bits_of(out) & ~free_sign, bits_of(f.cast(canonical(x), name)), x)


def test_exact_nans(runner):
    codes = np.repeat(np.array([0xFFC12345, 0x7F800001, 0xFFFFFFFF], np.uint32), 3)
    trips = np.tile(np.array([0, 1, 5], np.uint32), 3)
    out = runner.run("numerics.kc", "nans", codes.view("f4"), trips, Out("u32", 6 * len(codes)))
    nan, ones = 0x7FC00000, np.ones_like(codes)
    copied_or_made = np.where(trips == 0, codes, nan)
    expected = [copied_or_made, np.where(trips == 0, 0, nan), 0xFFC00000 * ones, 0x7FC0 * ones]
    assert_bits(out, np.concatenate([*expected, 0x3F800000 * ones, copied_or_made]).astype("u4"))


@pytest.mark.plain
@pytest.mark.compiler
@pytest.mark.parametrize("count", [QUICK, pytest.param(1 << 21, marks=pytest.mark.sweep)])
def test_flushing_changes_no_exact_function(runner, rng, count):
    """Mostly where some step is subnormal: near 0, near 1, and where exp underflows."""
    fields = rng.integers(0, rng.choice([5, 90, 140, 256], (2, count)))
    x, y = (random_floats(rng, "f32", count, row) for row in fields)
    x[::8] = f.from_codes(0x3F800000 + rng.integers(-20, 20, count), "f32")[::8]
    y[::8] = random_floats(rng, "f32", count, rng.integers(20, 160, count))[::8]
    x[1::8] = rng.uniform(-152, -85, count)[1::8]
    x[2::8], y[2::8] = rng.uniform(0.45, 0.55, count)[2::8], rng.uniform(110, 160, count)[2::8]
    pairs = np.array(list(itertools.product(edges("f32"), repeat=2))).T
    x, y = np.concatenate([pairs, [x, y]], axis=1)
    reference = cpu_without()
    arguments = "numerics.kc", "functions", x, y, Out("f32", 9 * len(x))
    actual, expected = (each.run(*arguments).reshape(9, -1) for each in (runner, reference))
    for k in range(9):
        assert_bits(actual[k], expected[k], x, y, what=f"row {k}")


def cpu_without(*hidden):
    return Runner(kernelc.Device("cpu", without=hidden), hidden, Kernels(None, None, []))


@pytest.mark.compiler
@pytest.mark.parametrize("hidden", ["fma", "ieee,fma", "int64,fma"])
@pytest.mark.parametrize("name", FLOATS)
def test_each_way_of_emulating(rng, name, hidden):
    check_arithmetic(cpu_without(*hidden.split(",")), rng, name, QUICK)


@pytest.mark.sweep
@pytest.mark.compiler
@pytest.mark.parametrize("name", [*FLOATS, "u64"])
def test_ten_million_operands_in_software(rng, name):
    runner = cpu_without("ieee", "fma", "f64", "int64")
    for _ in range(SWEEP_ROUNDS):
        if name == "u64":
            check_wide_integers(runner, rng, SWEEP)
        else:
            check_arithmetic(runner, rng, name, SWEEP)
            check_ordering(runner, rng, name, SWEEP)


def folded(name, expressions):
    """The values of constant expressions, which the front end must fold to accept them."""
    lines = [f"const V{k} = {text}; out[{k}] = V{k};" for k, text in enumerate(expressions)]
    text = f"@grid(1) kernel k(out: []mut {name}) {{\n" + "\n".join(lines) + "\n}"
    return Runner(kernelc.Device("ref"), (), Kernels(None, None, [])).run(
        text, "k", Out(name, len(lines))
    )


def literal(array, index):
    name = f.NAMES[array.dtype]
    return f"bitcast<{name}>(bits<{name}>(u64({bits_of(array)[index]})))"


@pytest.mark.compiler
@pytest.mark.parametrize("name", FLOATS)
def test_folds_arithmetic(rng, name):
    x, y, z = rng.permutation(operands(rng, name, 1000), axis=1)[:, :60]
    expected = arithmetic_results(x, y, z) | ordering_results(x, y)
    spellings = {"sqrt": "sqrt({0})", "neg": "-{0}"}
    spellings |= {sign: f"{{0}} {sign} {{1}}" for sign in "+-*/%"}
    spellings |= {call: call + "({0}, {1}, {2})" for call in ("fma", "mul_add")}
    spellings |= {call: call + "({0})" for call in ("floor", "ceil", "trunc", "round", "abs")}
    expressions = [
        spellings.get(what, what + "({0}, {1})").format(*(literal(v, i) for v in (x, y, z)))
        for what in expected
        for i in range(len(x))
    ]
    out = folded(name, expressions).reshape(-1, len(x))
    for row, (what, result) in zip(out, expected.items(), strict=True):
        makes_nan = what not in ("neg", "abs", "copysign")
        assert_bits(row, canonical(result) if makes_nan else result, x, y, z, what=what)


@pytest.mark.compiler
@pytest.mark.parametrize("source", f.TYPES)
def test_folds_conversions(rng, source):
    ties = np.array([1.125, 1.5, 2.5, 259, 464, 61440, 65520, 2.0**-10, 1.5 * 2.0**-127, -3.5], "g")
    x = np.concatenate([f.specials(source), rng.choice(f.around(ties, source), 12)])
    casts = list(itertools.product(f.TYPES, (False, True)))
    expressions = [
        f"u64(bitcast<bits<{to}>>({f'saturate<{to}>' if saturate else to}({literal(x, i)})))"
        for to, saturate in casts
        for i in range(len(x))
    ]
    out = folded("u64", expressions).reshape(-1, len(x))
    for row, (to, saturate) in zip(out, casts, strict=True):
        expected = bits_of(f.cast(x, to, saturate)).astype(np.uint64)
        assert_bits(row, expected, x, what=f"{'saturate ' * saturate}to {to}")
