"""Mode `exact` where the hardware may flush and approximate, against the host's arithmetic."""

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc
from harness.arithmetic import formula_inputs, random_floats, random_formulas


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 100))]
)
def test_random_formulas(runner, seed):
    rng = np.random.default_rng(seed)
    x = formula_inputs(rng, 6000)
    source, formulas = random_formulas(rng, x, 12)
    rows = runner.device.upload(x.reshape(-1)).view("[4]f32")
    y = runner.run(source, "k", rows, Out("[12]f32", len(x)))
    for column, (text, expected) in zip(y.T, formulas, strict=True):
        assert_bits(column, expected, *x.T, any_nan=True, what=text)


ZEROS = """@fp(exact) @grid(len(x))
kernel k(x: []f32, y: []mut f32) {
  let i = global_id(0);
  let v = x[i];
  @unroll for k in 0..5 { y[5 * i + k] = [v + 0.0, 0.0 - v, v * 0.0, v - v, v * -0.0 + v][k]; }
}"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_constant_zeros(runner):
    """A driver is most tempted to simplify these."""
    x, zero = np.float32([0.0, -0.0, 1, -1, 1e-40, np.inf, np.nan]), np.float32(0)
    expected = np.stack([x + zero, zero - x, x * zero, x - x, x * -zero + x], axis=1).reshape(-1)
    assert_bits(runner.run(ZEROS, "k", x, Out("f32", 5 * len(x))), expected, any_nan=True)


CORRECTING = """
@grid(len(a))
kernel correct(a: []f32, b: []f32, quotients: []mut f32, roots: []mut f32) {
  let i = global_id(0);
  quotients[i] = corrected_quotient(a[i], b[i], quotients[i]);
  roots[i] = corrected_root(abs(a[i]), roots[i]);
}"""


@pytest.mark.compiler
@pytest.mark.parametrize("count", [1 << 16, pytest.param(1 << 24, marks=pytest.mark.sweep)])
def test_any_estimate_within_seven_floats_is_corrected(rng, count):
    """No device at hand is that far off. The long form has every fraction of a root's operand."""
    file = ROOT / "lib/Prelude/Corrections.kc"
    source = 'import "Format.kc";\n' + file.read_text() + CORRECTING
    a, b = (random_floats(rng, "f32", count, rng.integers(66, 188, count)) for _ in range(2))
    if count == 1 << 24:
        a = (np.arange(count, dtype=np.uint32) + 0x3F800000).view(np.float32)
    # These quotients are at a power of two, where an estimate can have another exponent.
    b[::4] = (a.view(np.int32) + rng.integers(-3, 4, count, np.int32)).view(np.float32)[::4]
    correct = kernelc.compile(source, name=file).correct
    expected = a / b, np.sqrt(np.abs(a))
    for distance in range(-7, 8):
        estimates = [(each.view(np.int32) + distance).view(np.float32) for each in expected]
        correct(a, b, *estimates, device=kernelc.Device("cpu"))
        for actual, wanted in zip(estimates, expected, strict=True):
            assert_bits(actual, wanted, a, b, what=f"{distance} floats away")


CHAIN = """@fp(exact) @grid(len(x))
kernel chain<T, CALLS: u32>(x: []T, y: []mut T) {
  let i = global_id(0);
  let first = exp2(x[i]);
  var v = first;
  @unroll for k in 0..CALLS {
    y[i * (CALLS + 1) + k] = v;
    v = exp2(-v);
    if k % 3 == 0 { v = hypot(v, first); }
  }
  y[i * (CALLS + 1) + CALLS] = v + first;
}"""


@pytest.mark.compiler
@pytest.mark.plain
@pytest.mark.parametrize(
    ("name", "calls", "hidden"),
    [("f32", 5, "nearest-even"), pytest.param("f64", 40, "f64", marks=pytest.mark.full)],
)
def test_functions_in_software_share_one_copy(runner, rng, name, calls, hidden):
    if runner.name != "vulkan" and (name, runner.name) != ("f64", "webgpu"):
        pytest.skip("this device computes such functions in hardware")
    x = rng.normal(0, 2, 70).astype(kernelc.dtype(name))
    results = []
    for device in kernelc.Device(runner.device.info.name, without=[hidden]), kernelc.Device("ref"):
        results.append(np.zeros(len(x) * (calls + 1), x.dtype))
        kernelc.compile(CHAIN).chain.specialize(CALLS=calls)(x, results[-1], device=device)
    assert_bits(*results)
