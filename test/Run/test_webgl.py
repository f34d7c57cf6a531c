"""What is special about WebGL: writes are drawn after the launch, and much is refused.

`utils/test webgl` runs the other tests there too, and checks the list in harness/webgl.py.
"""

import re

import numpy as np
import pytest

from harness import ROOT, assert_bits, kernelc, missing
from harness import formats as f
from harness.webgl import REFUSALS, entries

pytestmark = pytest.mark.compiler

SOURCE = """
kernel scatter<T>(places: []u32, x: []T, y: []mut T) { y[places[global_id(0)]] = x[global_id(0)]; }

// Two outputs, a conditional store, an update in place, and stores in a loop that are read back.
@grid(len(x))
kernel several(x: []u32, bytes: []mut u8, sums: []mut u64) {
  let i = global_id(0);
  if x[i] % 3 == 0 { bytes[i * 4] += 1; }
  for j in 0..min(x[i] % 5, 3) { bytes[i * 4 + j + 1] = bytes[i * 4 + j] + x[i] % 7; }
  sums[i] += u64(x[i]) * u64(view<u32>(bytes)[i]);
}

@grid(len(x))
kernel tally(x: []u32, sums: []mut u32, halves: []mut f32) {
  let value = x[global_id(0)];
  atomic_add(sums[0], value);
  atomic_sub(sums[1 + value % 2], 1);
  atomic_add(halves[value % 3], 0.5);
}

@group(4, 2) @grid(3, 5, 2)
kernel ids(y: []mut u32) {
  y[(global_id(2) * 10 + global_id(1)) * 12 + global_id(0)] = group_id(1) * 100 + local_id(0);
}

@fp(exact)
kernel arithmetic(x: []f32, y: []mut f32) {
  let a = x[global_id(0)];
  y[global_id(0)] = (a * a + a) / 3.0;
}
"""


@pytest.fixture(scope="module")
def webgl():
    try:
        return kernelc.Device("webgl")
    except kernelc.NoDeviceError as error:
        missing(str(error))


@pytest.fixture(scope="module")
def module():
    return kernelc.compile(SOURCE)


def compare(device, kernel, *arrays, start=0, grid=None):
    """Runs the kernel there and on the interpreter, with the last array viewed from `start`."""
    results = []
    for each in (device, kernelc.Device("ref")):
        buffers = [each.upload(array) for array in arrays]
        kernel(*buffers[:-1], buffers[-1][start:], device=each, grid=grid)
        results.append([buffer.download() for buffer in buffers])
    for actual, expected in zip(*results, strict=True):
        assert_bits(actual, expected)


@pytest.mark.parametrize("name", f.TYPES)
def test_every_type_scatters(webgl, module, rng, name):
    places = rng.permutation(310)[:200].astype(np.uint32)
    x, y = f.random_codes(rng, name, 200), f.random_codes(rng, name, 301)
    compare(webgl, module.scatter, places, x, y, start=3, grid=200)


def test_memory_of_many_rows(webgl, rng):
    kernel = kernelc.load(ROOT / "docs/examples/convert.kc").convert
    x = f.random_codes(rng, "f32", 70_001)
    compare(webgl, kernel, x, f.random_codes(rng, "f8e4m3", 70_010), start=5, grid=70_005)


def test_a_loop_with_many_selects_and_elses(webgl, rng):
    """As branches, each of these would double the time that SwiftShader takes to compile it."""
    step = """
        a = select(a * 3 > b, a + 1, b ^ a);
        v = select(odd, v, bitcast<f32>(a));
        odd = select(a < b, odd, a % 2 == 1);
        if odd { b += y[a % 2]; } else { b ^= y[b % 2]; }
    """
    source = f"""
    kernel forks(y: []u32, x: []mut f32) {{
      var v = x[global_id(0)];
      var a = bitcast<u32>(v);
      var b = y[0];
      var odd = false;
      for j in 0..len(y) {{ {step * 40} }}
      x[global_id(0)] = v;
    }}
    """
    kernel = kernelc.compile(source).forks
    assert b" ? " not in kernel.compile("webgl").partition(b"void main")[2]
    compare(webgl, kernel, f.random_codes(rng, "u32", 2), f.random_codes(rng, "f32", 500))


def test_several_outputs(webgl, module, rng):
    x, sums = f.random_codes(rng, "u32", 300), f.random_codes(rng, "u64", 300)
    compare(webgl, module.several, x, f.random_codes(rng, "u8", 1200), sums)


def test_sums_are_exact_past_what_one_blend_holds(webgl, module, rng):
    x = f.random_codes(rng, "u32", 150_000) | np.uint32(0xF0F0F0F0)
    compare(webgl, module.tally, x, np.array([5, 6, 7], np.uint32), np.ones(4, np.float32))


ADD_THRICE = """
@fp(MODE) @grid(len(x))
kernel add_thrice(x: []f32, copy: []mut f32, sums: []mut f32) {
  let i = global_id(0);
  copy[i] = x[i];
  for j in 0..3 {
    if i % 101 != j * 50 && i % 1000 != 999 { atomic_add(sums[i], x[i]); }
  }
}
"""


@pytest.mark.parametrize("mode", ["precise", "exact"])
def test_each_float_addition_is_rounded_in_turn(webgl, rng, mode):
    """Only `exact` promises anything of subnormals and NaNs. The sums fill several rows."""
    if mode == "exact":
        edges, rest = f.specials("f32"), f.random_codes(rng, "f32", 2 * 40_000)
    else:
        edges, rest = np.float32([0, 1, -1, 2**24]), rng.normal(size=2 * 40_000).astype(np.float32)
    x, sums = (
        np.concatenate([pairs.ravel(), random])
        for pairs, random in zip(np.meshgrid(edges, edges), rest.reshape(2, -1), strict=True)
    )
    kernel = kernelc.compile(ADD_THRICE.replace("MODE", mode)).add_thrice
    compare(webgl, kernel, x, np.zeros_like(x), np.concatenate([x[:9], sums]), start=9)


def test_groups_that_do_not_cooperate(webgl, module):
    compare(webgl, module.ids, np.zeros(240, np.uint32))


def test_exact_mode(webgl, module, rng):
    x = np.concatenate([f.specials("f32"), f.random_codes(rng, "f32", 2000)])
    compare(webgl, module.arithmetic, x, np.zeros_like(x))


def test_writes_and_fills_leave_neighbours_alone(webgl, rng):
    expected = f.random_codes(rng, "u8", 70_000)
    buffer = webgl.upload(expected)
    expected[33_001:66_002] = f.random_codes(rng, "u8", 33_001)
    buffer[33_001:66_002].write(expected[33_001:66_002])
    expected[1:3] = 9
    buffer[1:3].fill(9)
    assert_bits(buffer.download(), expected)
    assert_bits(buffer[65_537:65_542].download(), expected[65_537:65_542])


@pytest.mark.parametrize(
    ("body", "feature"),
    [
        ("shared s: [4]u32; s[0] = 1; y[0] = s[0];", "shared memory"),
        ("barrier();", "barriers"),
        ("y[0] = group_sum(y[1]);", "group or subgroup operations"),
        ("atomic_max(y[0], 1);", "atomics other than"),
        ("y[1] = atomic_add(y[0], 1);", "old value"),
        ("y[1] = 0; atomic_add(y[0], 1);", "mix an atomic addition"),
        ("for i in 0..len(y) { y[i] = 0; }", "loop with no constant bound"),
        ("for i in 0..5000 { y[i] = 0; }", "limit of 4096"),
        ('print("{}", y[0]);', "print or assert"),
    ],
)
def test_refusals_name_the_feature_and_other_devices(body, feature):
    kernel = kernelc.compile(f"@group(32) @grid(1) kernel k(y: []mut u32) {{ {body} }}").k
    with pytest.raises(kernelc.UnsupportedError, match=f"{feature}.*; use cuda, vulkan"):
        kernel.compile("webgl")


@pytest.mark.parametrize("file", REFUSALS)
def test_expected_refusals_name_tests_that_exist(file):
    defined = re.findall(r"^def (\w+)", (ROOT / "test" / file).read_text(), re.MULTILINE)
    assert {name for name, _, _ in entries(file)} <= set(defined)
