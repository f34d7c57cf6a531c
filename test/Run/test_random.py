"""std/random.kc, against the published vectors and a Philox written with NumPy."""

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, bits_of, kernelc, module_of
from harness import formats as f

FILLS = 'import "std/random.kc";'
SOURCE = """
import "std/random.kc";

kernel philox(counters: []u32x4, keys: []u32x2, out: []mut u32x4) {
  let i = global_id(0);
  out[i] = philox4x32(counters[i], keys[i]);
}

kernel uniform_at<T>(out: []mut T, seed: u64, first: u64) {
  out[global_id(0)] = random_uniform_at<T>(seed, first + global_id(0));
}

@fp(fast)
kernel normal_at<T>(out: []mut T, seed: u64, first: u64) {
  out[global_id(0)] = random_normal_at<T>(seed, first + global_id(0));
}

kernel stochastic<T>(x: []f32, words: []u32, out: []mut T) {
  let i = global_id(0);
  out[i] = round_stochastic<T>(x[i], words[i]);
}
"""

SEED = 0x0123456789ABCDEF
# The low word of the counter wraps after two blocks.
OFFSET = (5 << 32) - 2

MASKS = {
    "f64": 0xFFEFFFFF_FFFFFFFF,
    "f32": 0xFF7FFFFF,
    "f16": 0xFBFF,
    "bf16": 0xFF7F,
    "f8e5m2": 0xFB,
    "f8e4m3": 0xF7,
    "f8e8m0": 0xFE,
    "f4e2m1": 0xF,
    "i16": 0xFFFF,
}


def philox(counter, key):
    a, b, c, d = (np.asarray(word, np.uint64) for word in counter)
    low = 0xFFFFFFFF
    for step in range(10):
        first, second = a * 0xD2511F53, c * 0xCD9E8D57
        a = second >> 32 ^ b ^ (key[0] + step * 0x9E3779B9) & low
        c = first >> 32 ^ d ^ (key[1] + step * 0xBB67AE85) & low
        b, d = second & low, first & low
    return np.stack([a, b, c, d], axis=-1).astype(np.uint32)


def stream(width, length):
    """The first `length` codes of `width` bits."""
    index = np.arange(length * width // 128 + 1, dtype=np.uint64) + OFFSET
    zero = np.zeros_like(index)
    data = philox([index & 0xFFFFFFFF, index >> 32, zero, zero], [SEED & 0xFFFFFFFF, SEED >> 32])
    if width == 4:
        return np.stack([data.view("u1") & 15, data.view("u1") >> 4], axis=-1).ravel()[:length]
    return data.view(f"u{width // 8}").ravel()[:length]


def fill(runner, kernel, name, length):
    return runner.run(FILLS, f"random_{kernel}", Out(name, length), SEED, OFFSET)


def test_published_vectors(runner, test_data):
    lines = (test_data / "philox4x32-10.txt").read_text().splitlines()
    rows = np.array([[int(word, 16) for word in line.split()[2:]] for line in lines], np.uint32)
    counters, keys, expected = (part.copy() for part in np.split(rows, [4, 6], axis=1))
    assert_bits(philox(counters.T, keys.T.astype(np.uint64)), expected)
    buffers = runner.device.upload(counters).view("u32x4"), runner.device.upload(keys).view("u32x2")
    out = runner.run(SOURCE, "philox", *buffers, Out("u32x4", len(rows)))
    assert_bits(out.ravel(), expected.ravel())


@pytest.mark.parametrize("name", MASKS)
def test_masked_at_any_length(runner, name):
    per_block = 128 // f.width(name)
    for length in [0, 1, per_block - 1, per_block, per_block + 1, 300 * per_block - 1]:
        expected = stream(f.width(name), length) & MASKS[name]
        assert_bits(bits_of(fill(runner, "masked", name, length)), expected)


def test_a_fill_touches_only_its_view(runner):
    whole = runner.device.upload(np.zeros(80, np.uint8))
    runner.launch(FILLS, "random_masked", whole[3:72], SEED, OFFSET)
    assert_bits(whole.download(), np.pad(stream(8, 69), (3, 8)))


@pytest.mark.plain
@pytest.mark.parametrize(
    ("kernel", "name", "count"),
    [
        ("masked", "f16", 32768),
        ("masked", "f8e5m2", 128),
        ("finite", "f16", 63488),
        ("finite", "f8e4m3", 254),
    ],
)
def test_coverage(runner, kernel, name, count):
    values = fill(runner, kernel, name, 2**20)
    assert np.isfinite(values.astype(np.float32)).all()
    assert len(np.unique(bits_of(values))) == count


@pytest.mark.plain
@pytest.mark.parametrize("name", ["f64", "f32", "bf16", "f8e5m2", "f8e4m3", "f8e8m0"])
def test_finite_changes_only_what_is_not(runner, name):
    raw = stream(f.width(name), 20001)
    is_finite = np.isfinite(f.from_codes(raw, name))
    values = fill(runner, "finite", name, len(raw))
    assert not is_finite.all()
    assert np.isfinite(values).all()
    assert_bits(bits_of(values)[is_finite], raw[is_finite])


@pytest.mark.plain
@pytest.mark.parametrize(
    ("name", "precision"), [("f64", 53), ("f32", 24), ("f16", 11), ("f8e4m3", 4), ("f4e2m1", 1)]
)
def test_uniform(runner, name, precision):
    width = f.width(name)
    expected = (stream(width, 1001) >> (width - precision)) / 2.0**precision
    assert_bits(fill(runner, "uniform", name, 1001).astype(np.float64), expected)


@pytest.mark.plain
def test_normal(runner):
    def box_muller(uniform):
        radius, angle = np.sqrt(-2 * np.log(1 - uniform[0::2])), 2 * np.pi * (uniform[1::2] - 0.5)
        return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=-1).ravel()[:-1]

    single = fill(runner, "normal", "f32", 9999)
    np.testing.assert_allclose(single, box_muller((stream(32, 10000) >> 8) / 2**24), atol=3e-6)
    assert abs(single.mean()) < 0.04
    assert abs(single.std() - 1) < 0.03


@pytest.mark.plain
@pytest.mark.full
def test_narrow_normal_values_are_rounded_ones(runner):
    single = fill(runner, "normal", "f32", 9999)
    assert_bits(fill(runner, "normal", "bf16", 9999), f.cast(single, "bf16"))


@pytest.mark.plain
@pytest.mark.full
def test_normal_f64(runner):
    u, v = ((stream(64, 1000) >> 11) / 2**53).reshape(-1, 2).T
    pairs = np.sqrt(-2 * np.log(1 - u)) * np.exp(2j * np.pi * (v - 0.5))
    np.testing.assert_allclose(fill(runner, "normal", "f64", 1000), pairs.view("f8"), atol=1e-14)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("name", "precision"), [("f64", 53), ("f32", 24), ("f16", 11), ("f4e2m1", 1)]
)
def test_one_uniform_value(runner, name, precision):
    width = f.width(name)
    expected = (stream(width, 1001) >> (width - precision)) / 2.0**precision
    actual = runner.run(SOURCE, "uniform_at", Out(name, 1001), SEED, OFFSET * (128 // width))
    assert_bits(actual.astype(np.float64), expected)


@pytest.mark.plain
@pytest.mark.parametrize(
    "name", ["f32", *(pytest.param(name, marks=pytest.mark.full) for name in ["bf16", "f64"])]
)
def test_one_normal_value_is_the_fills(runner, name):
    first = OFFSET * (2 if name == "f64" else 4)
    actual = runner.run(SOURCE, "normal_at", Out(name, 1001), SEED, first)
    assert_bits(actual, fill(runner, "normal", name, 1001))


@pytest.mark.plain
@pytest.mark.parametrize("name", ["f16", "bf16", "f8e4m3", "f8e5m2", "f4e2m1"])
def test_stochastic_rounding(runner, rng, name):
    with np.errstate(invalid="ignore"):
        steps = f.all_codes(name).astype(np.float64)
    steps = np.unique(np.abs(steps[np.isfinite(steps)]))
    exponents = rng.uniform(np.log2(steps[1]) - 12, min(np.log2(steps[-1]) + 1, 127.99), 3000)
    x = np.concatenate([2**exponents, steps[:4], steps[-2:]]).astype(np.float32)
    magnitude = np.minimum(x.astype(np.float64), steps[-1])
    above = np.searchsorted(steps, magnitude, side="right").clip(max=len(steps) - 1)
    low, high = steps[above - 1], steps[above]
    threshold = np.floor((magnitude - low) / (high - low) * 2**32)
    # Each word is the last that rounds up, or the first that rounds down.
    words = (threshold - rng.integers(0, 2, len(x))).clip(0, 2**32 - 1)
    sign = rng.choice([-1, 1], len(x))
    specials = np.array([np.inf, -np.inf, np.nan], np.float32)

    x = np.concatenate([np.copysign(x, sign.astype(np.float32)), specials])
    rounded = np.copysign(np.where(words < threshold, high, low), sign).astype(np.float32)
    words = np.pad(words, (0, 3)).astype(np.uint32)
    actual = runner.run(SOURCE, "stochastic", x, words, Out(name, len(x)))
    assert_bits(actual, f.cast(np.concatenate([rounded, specials]), name), x, words)


@pytest.mark.compiler
@pytest.mark.parametrize("kernel", ["masked", "finite", "uniform", "normal"])
def test_the_checker_is_silent(kernel):
    device = kernelc.Device("ref", check=True)
    for name in ["f4e2m1", "f8e4m3", "f32", "f64"]:
        out = device.allocate(name, 71)
        module_of(FILLS)[f"random_{kernel}"](out, SEED, OFFSET)
        assert bits_of(out.download()).any()


@pytest.mark.compiler
def test_the_manuals_example():
    source = (ROOT / "docs/random.md").read_text().split("```kc")[1].split("```")[0]
    device = kernelc.Device("cpu")
    weights = device.upload(np.ones(4096, f.TYPES["bf16"]))
    # An eighth of a step, which rounding to nearest would lose every time.
    change = device.upload(np.full(4096, 2**-10, np.float32))
    for round_number in range(64):
        module_of(source)["update"](weights, change, SEED, round_number)
    assert weights.download().astype(np.float64).mean() == pytest.approx(1 + 2**-4, abs=2e-3)
