"""Every cast between two types, and every code and rounding boundary of the narrow floats."""

import functools

import numpy as np
import pytest

from harness import Out, assert_bits, bits_of
from harness import formats as f


@functools.cache
def interesting_values(name):
    """Every code of a small type; of a larger one, those near where some cast changes its mind."""
    rng = np.random.default_rng(2)
    if f.width(name) <= 8:
        return f.all_codes(name)
    points = [rng.choice(f.boundaries(narrow), 40) for narrow in f.NARROW_FLOATS]
    points += [np.sort(f.boundaries(narrow))[[0, 1, -3, -2, -1]] for narrow in f.NARROW_FLOATS]
    points += [np.array(f.limits(integer), "g") + np.array([-1, 1]) for integer in f.INTEGERS]
    # Halfway between neighbours of f16, bf16, f32 and f64, at sizes that integers reach.
    ties = [(2**kept + 1) * 2**shift for kept in (8, 11, 24, 53) for shift in (0, 4, 7, 10, 38)]
    nearby = [sign * tie + step for tie in ties for sign in (1, -1) for step in (-1, 0, 1)]
    points += [np.array(ties, np.float64), np.ldexp(2.0**24 + 1, [-174, -150, 103]), [-0.5, 0.99]]
    values = [f.around(np.concatenate(points), name), f.specials(name)]
    values.append(f.random_codes(rng, name, 100))
    if name in f.INTEGERS:
        values.append(f.wrap(nearby, name))
    return np.concatenate(values)


@functools.cache
def expected_casts(source):
    x = interesting_values(source)
    return [
        (f"{'saturate ' * saturate}{source} to {name}", f.cast(x, name, saturate))
        for name in f.TYPES
        for saturate in (False, True)
    ]


@pytest.mark.parametrize("source", f.TYPES)
def test_every_cast(runner, source):
    x = interesting_values(source)
    out = runner.run("casts.kc", "casts", x, Out("u64", 2 * len(f.TYPES) * len(x)))
    for row, (what, expected) in zip(out.reshape(-1, len(x)), expected_casts(source), strict=True):
        assert_bits(row, bits_of(expected).astype(np.uint64), x, what=what)


@pytest.mark.parametrize("name", f.NARROW_FLOATS)
def test_decodes_every_code(runner, name):
    x = f.all_codes(name)
    for wider in ["f32", "bf16"] if f.width(name) <= 8 else ["f32"]:
        result = runner.run("convert.kc", "convert", x, Out(wider, len(x)))
        assert_bits(result, f.cast(x, wider), x)


@functools.cache
def encoding_cases(name):
    x = np.concatenate([f.around(f.boundaries(name), "f32"), f.specials("f32")])
    return x, f.from_f32(x, name)


@pytest.mark.parametrize("name", f.NARROW_FLOATS)
def test_encodes_every_boundary(runner, name):
    x, expected = encoding_cases(name)
    assert_bits(runner.run("convert.kc", "convert", x, Out(name, len(x))), expected, x)


def test_narrow_floats_compute_in_f32(runner, rng):
    x, y = f.cast(rng.normal(size=(2, 1001)), "bf16")
    # The product is exact in f32, so fusing cannot change the result; rounding it to bf16 would.
    expected = f.cast(np.float32(1.75) * f.cast(x, "f32") + f.cast(y, "f32"), "bf16")
    assert_bits(runner.run("axpy.kc", "axpy", 1.75, x, y), expected, x, y)


RUN = 1024


@functools.lru_cache(maxsize=1)
def reference_for_runs(name):
    """For each run of f32 codes, what its first converts to and what all its others do.

    Ties, zeros and infinities have ten low bits of zero, so each starts a run. Rounding is
    monotonic, so if the second and the last of a run convert alike then so do those between.
    """
    starts = np.arange(0, 1 << 32, RUN).astype(np.uint32)
    first, second, last = (
        bits_of(f.from_f32((starts + k).view(np.float32), name)) for k in (0, 1, RUN - 1)
    )
    assert np.array_equal(second, last)
    return np.stack([first, second], axis=1).astype(np.uint32)


@pytest.mark.sweep
@pytest.mark.parametrize("name", f.NARROW_FLOATS)
def test_encodes_all_f32_values(runner, request, name):
    """Against ml_dtypes, so a device's native and emulated conversions also agree."""
    if not runner.device.info.is_gpu and runner.name != "cpu":
        pytest.skip("2^32 values take too long on this device")
    chunk = 1 << 26
    x, y = runner.device.allocate("f32", chunk), runner.device.allocate(name, chunk)
    reference = runner.device.upload(reference_for_runs(name))
    wrong = runner.device.upload(np.array([0, 0xFFFFFFFF], np.uint32))
    for first in range(0, 1 << 32, chunk):
        runner.launch("sweep.kc", "count_up", x.view("u32"), first)
        runner.launch("convert.kc", "convert", x, y)
        runner.launch("sweep.kc", "compare", y.view(f"u{f.width(name)}"), first, reference, wrong)
        if request.config.option.record:
            break
    count, lowest = wrong.download()
    assert count == 0, f"{count} codes convert wrongly, the first being {lowest:#010x}"
