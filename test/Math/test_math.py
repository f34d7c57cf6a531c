"""The math functions on every device, against the host's `long double`."""

import functools

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from Math import reference

NAMES = reference.NAMES
SOURCE = reference.KERNELS.read_text()

pytestmark = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="the host has no float wider than f64"
)


@functools.cache
def sample(dtype):
    inputs = reference.sample(dtype, 500)
    return inputs, reference.expected(*inputs)


def run(runner, dtype, mode):
    is_software_driver = (
        runner.name in ("vulkan", "opencl", "webgpu") and not runner.device.info.is_gpu
    )
    if dtype == np.float64 and "f64" not in runner.features and is_software_driver:
        pytest.skip("a software driver inlines every emulated f64 operation, which takes minutes")
    inputs, _ = sample(dtype)
    out = Out(dtype, len(NAMES) * len(inputs[0]))
    return runner.run(SOURCE, "functions", *inputs, out, fp=mode).reshape(len(NAMES), -1)


def is_subnormal(values, dtype):
    return (values != 0) & (np.abs(values) < np.finfo(dtype).tiny)


def assert_within_bounds(dtype, actual, *, may_flush=False):
    (x, y, _), expected = sample(dtype)
    errors = reference.errors(actual, expected)
    if may_flush:
        errors[is_subnormal(x, dtype) | is_subnormal(y, dtype) | is_subnormal(expected, dtype)] = 0
    for row, name in enumerate(NAMES):
        at = errors[row].argmax()
        assert errors[row, at] <= (0.5 if name == "ldexp" else 2), (
            f"{name}({x[at]!r}, y = {y[at]!r}) is {actual[row, at]!r}, not {expected[row, at]!r}"
        )


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exact(runner, dtype):
    actual = run(runner, dtype, "exact")
    assert_within_bounds(dtype, actual)
    nans = actual[np.isnan(actual)]
    assert_bits(nans, np.full(len(nans), np.nan, dtype))
    if kernelc.has_compiler:
        inputs, _ = sample(dtype)
        assert_bits(actual, reference.run(kernelc.Device("ref"), "exact", inputs))


@pytest.mark.plain
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_precise(runner, dtype):
    actual = run(runner, dtype, "precise")
    assert_within_bounds(dtype, actual, may_flush="ieee" not in runner.features)


@pytest.mark.plain
def test_fast_is_close_and_makes_no_nan(runner):
    (x, y, _), expected = sample(np.float32)
    actual = run(runner, np.float32, "fast")
    # A flushed argument may have another answer: rsqrt(-0), or a negative base to the power 0.
    is_normal = ~is_subnormal(x, np.float32) & ~is_subnormal(y, np.float32)
    is_moderate = (np.abs(x) > 0.01) & (np.abs(x) < 10) & (np.abs(y) < 10) & is_normal
    for row, name in enumerate(NAMES):
        assert not np.isnan(actual[row, np.isfinite(expected[row])]).any(), name
        chosen = is_moderate & (np.abs(expected[row]) < 1e30)
        np.testing.assert_allclose(
            actual[row, chosen], expected[row, chosen], rtol=1e-3, atol=1e-3, err_msg=name
        )


@pytest.mark.plain
def test_powers_that_fit_are_exact(runner):
    source = """kernel powers(x: []f32, y: []f32, out: []mut f32) {
      let i = global_id(0);
      out[i] = pow(x[i], y[i]);
    }"""
    cases = [(b, e, b**e) for b in range(-99, 100) for e in range(24) if abs(b**e) < 2**24]
    x, y, expected = np.array(cases, np.float32).T.copy()
    assert_bits(runner.run(source, "powers", x, y, Out("f32", len(x))), expected, x, y)
