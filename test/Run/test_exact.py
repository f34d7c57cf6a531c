"""Mode `exact` where the hardware may flush and approximate, against the host's arithmetic."""

import numpy as np
import pytest

from harness import ROOT, Out, Runner, assert_bits, kernelc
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


POWERS = """@fp(exact) @grid(len(x))
kernel k(x: [][4]f32, y: []mut [4]f32) {
  let i = global_id(0);
  let v = x[i];
  y[i][0] = exp(v[0] - v[1]);
  y[i][1] = v[2] * exp(v[0] - max(v[0], v[1])) + exp(v[1] - max(v[0], v[1]));
  y[i][2] = v[3] / (1.0 + exp(-v[3]));
  y[i][3] = exp(v[0]) * exp(v[1]) - exp(v[2]);
}"""


def test_formulas_with_exp(runner, rng):
    """NumPy has another exp. The interpreter has ours, with no quick path or other rewriting."""
    x = formula_inputs(rng, 6000)
    limits = np.float32([-np.inf, np.finfo(np.float32).min, -(2**101), 2**100, -104, -87, -70, 70])
    near = rng.choice(limits, x.shape).view(np.int32) - rng.integers(0, 2, x.shape, np.int32)
    x = np.choose(
        rng.integers(0, 4, x.shape),
        [x, near.view(np.float32), *rng.normal(0, [[[3]], [[60]]], (2, *x.shape)).astype("f4")],
    )
    actual, expected = (
        each.run(POWERS, "k", each.device.upload(x.ravel()).view("[4]f32"), Out("[4]f32", len(x)))
        for each in (runner, Runner(kernelc.Device("ref"), (), runner.kernels))
    )
    for column, wanted in zip(actual.T, expected.T, strict=True):
        assert_bits(column, wanted, *x.T)


SUMS = """@fp(exact) @group(64) @grid(len(x) / 64)
kernel k(x: []f32, y: []mut f32) {
  let i = global_id(0);
  y[i] = subgroup_sum(x[i] * 0.5);
}"""


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_one_awkward_term_in_a_subgroup(runner, rng):
    """The others cancel or are zeros of one sign, so that it shows in every work-item's sum."""
    x = np.tile(rng.normal(size=(600, 1)).astype(np.float32), 32) * np.repeat(
        np.float32([1, -1]), 16
    )
    x[::3] = np.copysign(0, x[::3, :1])
    rows, lanes = np.arange(len(x)), rng.integers(0, 16, len(x))
    x[rows, lanes], x[rows, lanes + 16] = formula_inputs(rng, len(x))[:, :2].T
    sums = x * np.float32(0.5)
    for distance in (16, 8, 4, 2, 1):
        sums = sums + sums[:, np.arange(32) ^ distance]
    assert_bits(runner.run(SUMS, "k", x.ravel(), Out("f32", x.size)), sums.ravel(), any_nan=True)


STAGES = """@fp(exact) @group(128) @grid(len(y))
kernel k(x: [][200]f32, y: []mut [4]f32) {
  shared agreed: [1]f32;
  let row = group_id(0);
  var own = min_of<f32>();
  for p in local_id(0)..row + 1 step 128 { own = max(own, x[row][p] * 0.3); }
  let top = group_max(own);
  if local_id(0) == 0 { agreed[0] = abs(top) + 1.0; }
  barrier();
  let inverse = 1.0 / agreed[0];
  if local_id(0) == 5 { y[row] = [top, agreed[0], inverse, x[row][5] * inverse]; }
}"""


def test_values_that_a_group_agrees_on(runner, rng):
    """A softmax hides a wrong maximum, and a GPU has other instructions for uniform values."""
    x = rng.normal(-3, 2, (200, 200)).astype(np.float32)
    top = np.where(np.tri(200, dtype=bool), x * np.float32(0.3), -np.inf).max(1)
    agreed = np.abs(top) + 1
    y = runner.run(
        STAGES, "k", runner.device.upload(x.ravel()).view("[200]f32"), Out("[4]f32", 200)
    )
    for column, expected in zip(
        y.T, [top, agreed, 1 / agreed, x[:, 5] * (1 / agreed)], strict=True
    ):
        assert_bits(column, expected)


TURNS = """@fp(exact) @group(64) @grid(1)
kernel k(x: []f32, y: []mut f32, share: f32) {
  var v = x[local_id(0)] * 3.0;
  for turn in 0..u32(share * 2.5) { v = group_max(v) + 1.0; }
  y[local_id(0)] = v;
}"""


def test_arithmetic_that_decides_a_barrier(runner):
    x = np.arange(64, dtype=np.float32)
    assert_bits(runner.run(TURNS, "k", x, Out("f32", 64), 1.0), np.full(64, 191, np.float32))


CORRECTING = """
@grid(len(a))
kernel correct(a: []f32, b: []f32, quotients: []mut f32, roots: []mut f32) {
  let i = global_id(0);
  quotients[i] = corrected_quotient(a[i], b[i], quotients[i]);
  roots[i] = corrected_root(abs(a[i]), roots[i]);
}"""


@pytest.mark.compiler
@pytest.mark.parametrize("count", [1 << 16, pytest.param(1 << 24, marks=pytest.mark.sweep)])
def test_any_estimate_within_sixteen_floats_is_corrected(rng, count):
    """No device at hand is that far off. The long form has every fraction of a root's operand."""
    file = ROOT / "lib/Prelude/Corrections.kc"
    source = 'import "Format.kc";\n' + file.read_text() + CORRECTING
    a, b = (random_floats(rng, "f32", count, rng.integers(66, 188, count)) for _ in range(2))
    if count == 1 << 24:
        a = (np.arange(count, dtype=np.uint32) + 0x3F800000).view(np.float32)
    # These quotients are at a power of two, where an estimate can have another exponent.
    b[::4] = (a.view(np.int32) + rng.integers(-8, 9, count, np.int32)).view(np.float32)[::4]
    correct = kernelc.compile(source, name=file).correct
    expected = a / b, np.sqrt(np.abs(a))
    for distance in range(-16, 17):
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
