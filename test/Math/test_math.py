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
    inputs = reference.sample(dtype, 400)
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


def second_arguments(dtype):
    """A row for each function: its second float argument, or ones."""
    (_, y, _, other), _ = sample(dtype)
    rows = {"pow": y, "atan2": other, "hypot": other}
    return np.stack([rows.get(name, np.ones_like(y)) for name in NAMES])


def assert_within_bounds(dtype, actual, *, may_flush=False):
    (x, *_), expected = sample(dtype)
    y = second_arguments(dtype)
    errors = reference.errors(actual, expected)
    if may_flush:
        errors[is_subnormal(x, dtype) | is_subnormal(y, dtype) | is_subnormal(expected, dtype)] = 0
    for row, name in enumerate(NAMES):
        at = errors[row].argmax()
        assert errors[row, at] <= (0.5 if name == "ldexp" else 2), (
            f"{name}({x[at]!r}, {y[row, at]!r}) is {actual[row, at]!r}, not {expected[row, at]!r}"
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
    (x, *_), expected = sample(np.float32)
    y = second_arguments(np.float32)
    actual = run(runner, np.float32, "fast")
    # A flushed argument may have another answer: rsqrt(-0), or a negative base to the power 0.
    is_normal = ~is_subnormal(x, np.float32) & ~is_subnormal(y, np.float32)
    is_moderate = (np.abs(x) > 0.01) & (np.abs(x) < 10) & (np.abs(y) < 10) & is_normal
    for row, name in enumerate(NAMES):
        assert not np.isnan(actual[row, np.isfinite(expected[row])]).any(), name
        # Near a pole, tan divides by little more than the error of the hardware's cosine.
        chosen = is_moderate[row] & (np.abs(expected[row]) < (4 if name == "tan" else 1e30))
        np.testing.assert_allclose(
            actual[row, chosen], expected[row, chosen], rtol=1e-3, atol=1e-3, err_msg=name
        )

    # These are used in place of 1 + x and the like for their small results.
    is_small = (np.abs(x) > 1e-30) & (np.abs(x) < 0.2)
    for row in map(NAMES.index, ["log1p", "expm1", "sinh", "asin", "atan"]):
        np.testing.assert_allclose(
            actual[row, is_small], expected[row, is_small], rtol=1e-3, err_msg=NAMES[row]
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


@pytest.mark.plain
def test_roots_that_fit_are_exact(runner):
    source = """kernel roots(n: []f32, out: []mut f32x2) {
      let a = n[global_id(0)];
      out[global_id(0)] = f32x2(cbrt(a * a * a), hypot(3.0 * a, 4.0 * a));
    }"""
    n = np.arange(-255, 256, dtype=np.float32)
    actual = runner.run(source, "roots", n, Out("f32x2", len(n)))
    assert_bits(actual.ravel(), np.stack([n, 5 * np.abs(n)], axis=1).ravel())


@pytest.mark.plain
def test_vectors_and_own_names(runner):
    """A program's own function or variable hides a built-in, and no target takes it for its own."""
    source = """
    @noinline fn sigmoid(x: f32) -> f32 { return x + 1.0; }
    fn tan(x: f32, by: f32) -> f32 { return x * by; }
    kernel names(x: []f32x4, out: []mut f32x4) {
      let v = x[global_id(0)];
      let asin = sigmoid(v[0]);
      let expm1 = tan(v[1], 2.0);
      let erfc = atan2(v, 1.0) + log1p(v);
      out[global_id(0)] = erfc + asin * expm1;
    }"""
    x = np.linspace(0.1, 3, 64, dtype=np.float32).reshape(-1, 4)
    actual = runner.run(source, "names", runner.device.upload(x).view("f32x4"), Out("f32x4", 16))
    expected = np.arctan(x) + np.log1p(x) + (x[:, :1] + 1) * 2 * x[:, 1:2]
    np.testing.assert_allclose(actual.reshape(-1, 4), expected, rtol=1e-6)
