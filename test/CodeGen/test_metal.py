"""On a Mac, WGSL becomes Metal, which compiles with fast math. This takes that route with clang."""

import ctypes
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import ROOT, assert_bits, kernelc, missing
from harness.arithmetic import formula_inputs, random_formulas

pytestmark = pytest.mark.compiler

NAGA = ROOT / "build/naga/bin/naga"
COUNT = 200
SOURCE = """kernel k(x: []f32, y: []mut [6]f32) {
  let v = x[global_id(0)];
  y[global_id(0)] = [exp(v), log(v), sin(v), tanh(v), pow(v, 2.5), (v + 4096.0) - 4096.0];
}"""

LAUNCH = """
extern "C" void launch(void *x, void *y, Args *args, uint threads) {
  _mslBufferSizes sizes{1 << 20, 1 << 20};
  // Apple's GPUs flush subnormal operands and results, and so does x86 with these two bits.
  const uint control = __builtin_ia32_stmxcsr();
  __builtin_ia32_ldmxcsr(control | 0x8040);
  [&]<class X, class Y, class... Rest>(void (*entry)(uint, metal::uint3, X &, Y &, Rest...)) {
    for (uint index = 0; index < threads; ++index)
      entry(index, {}, *static_cast<X *>(x), *static_cast<Y *>(y), *args, sizes);
  }(k);
  __builtin_ia32_ldmxcsr(control);
}"""


def run_as_metal(folder, wgsl, x, columns=6):
    if not NAGA.exists():
        missing("naga is not built; utils/setup needs cargo for that")
    (folder / "k.wgsl").write_text(wgsl)
    subprocess.run([NAGA, "k.wgsl", "k.metal"], cwd=folder, check=True)
    metal = (folder / "k.metal").read_text().replace("#include <simd/simd.h>", "")
    # naga declares a buffer as an array of one element.
    (folder / "k.cpp").write_text(re.sub(r"(typedef .*)\[1\];", r"\1[65536];", metal) + LAUNCH)
    flags = ["-std=c++20", "-O2", "-ffast-math", "-mfma", "-w", "-fPIC"]
    flags += ["-Xclang", "-cl-single-precision-constant"]  # Metal has no double.
    include = f"-I{Path(__file__).parent / 'Inputs'}"
    subprocess.run(["clang++-22", *flags, include, "-c", "k.cpp"], cwd=folder, check=True)
    # Linking with fast math would make this whole process flush subnormals.
    subprocess.run(["clang++-22", "-shared", "k.o", "-o", "k.so"], cwd=folder, check=True)

    names = re.findall(r"(\w+): u32", re.search(r"struct Args \{(.*?)\}", wgsl, re.S)[1])
    words = np.uint32([len(x) if name.endswith(("_len", "grid_x")) else 0 for name in names])
    y = np.zeros((len(x), columns), np.float32)
    pointers = [ctypes.c_void_p(array.ctypes.data) for array in (x, y, words)]
    ctypes.CDLL(str(folder / "k.so")).launch(*pointers, len(x))
    return y


@pytest.fixture
def x(rng):
    return np.float32([1, *rng.uniform(0.01, 20, COUNT - 1)])


def wgsl_of(fp):
    return kernelc.compile(SOURCE, fp=fp).k.compile("wgsl").decode()


def errors_in_ulp(y, x):
    wide = x.astype(np.float64)
    true = np.stack([np.exp(wide), np.log(wide), np.sin(wide), np.tanh(wide), wide**2.5], axis=1)
    return np.abs(y[:, :5] - true) / np.spacing(np.abs(true).astype(np.float32))


def test_precise_math_functions_keep_their_accuracy(tmp_path, x):
    assert errors_in_ulp(run_as_metal(tmp_path, wgsl_of("precise"), x), x).max() <= 2


def test_exact_keeps_its_bits(tmp_path, x):
    expected = np.zeros((COUNT, 6), np.float32)
    kernelc.compile(SOURCE, fp="exact").k(x, expected, device=kernelc.Device("ref"))
    assert_bits(expected[:, 5], (x + np.float32(4096)) - np.float32(4096))
    assert_bits(run_as_metal(tmp_path, wgsl_of("exact"), x), expected)


#: What WGSL allows of a sum or a product: the other zero, and anything for an infinity or a NaN.
WORST_CASE = r"""let bits = \1;
  if ((bits & 0x7f800000u) == 0x7f800000u) { return 1.5; }
  return bitcast<f32>(select(bits, ~bits & 0x80000000u, (bits & 0x7f800000u) == 0u));"""


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(seed, marks=pytest.mark.sweep) for seed in range(1, 100))]
)
def test_exact_arithmetic_needs_no_more_than_wgsl_promises(tmp_path, seed):
    rng = np.random.default_rng(1000 + seed)
    x = formula_inputs(rng, 2500)
    source, formulas = random_formulas(rng, x, 24)
    wgsl = kernelc.compile(source).k.compile("wgsl").decode()
    wgsl, count = re.subn(r"return bitcast<f32>\((.* >> 31u\))\);", WORST_CASE, wgsl)
    assert count == 1
    y = run_as_metal(tmp_path, wgsl, x, len(formulas))
    for column, (text, expected) in zip(y.T, formulas, strict=True):
        assert_bits(column, expected, *x.T, any_nan=True, what=text)


def test_the_route_notices_a_barrier_that_folds(tmp_path, x):
    wgsl, count = re.subn(r"\(args\.\w+ >> 31u\)", "0u", wgsl_of("precise"))
    assert count == 1
    assert errors_in_ulp(run_as_metal(tmp_path, wgsl, x), x)[0, 0] > 1000
