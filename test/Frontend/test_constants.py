"""A constant has the bits that the same code gives at run time in mode exact."""

import numpy as np
import pytest

from harness import assert_bits, kernelc

pytestmark = pytest.mark.compiler

UNARY = ["rsqrt", "exp", "exp2", "expm1", "log", "log2", "log1p", "cbrt", "sin", "cos", "tan"]
UNARY += ["asin", "acos", "atan", "sinh", "cosh", "tanh", "erf", "erfc", "sigmoid"]
CALLS = [f"{name}(x)" for name in UNARY]
CALLS += ["pow(x, 1.7)", "atan2(x, -2)", "hypot(x, 3)", "ldexp(x, -130)", "exp(vec<T, 4>(x)).w"]
INPUTS = ["0.3", "-0.0", "-7.25", "1e-40", "88.5", "3e30", "inf", "-nan"]


@pytest.mark.parametrize(("name", "dtype"), [("f32", np.float32), ("f64", np.float64)])
def test_math_functions(name, dtype):
    module = kernelc.compile(f"""
    type T = {name};
    type Row = [{len(CALLS)}]T;
    const INPUTS: [{len(INPUTS)}]T = [{", ".join(INPUTS)}];
    fn row(x: T) -> Row {{ return [{", ".join(CALLS)}]; }}
    fn rows() -> [len(INPUTS)]Row {{
      var all: [len(INPUTS)]Row;
      for i in 0..len(INPUTS) {{ all[i] = row(INPUTS[i]); }}
      return all;
    }}
    const ROWS = rows();
    @fp(exact) @grid(len(INPUTS)) kernel k(early: []mut T, late: []mut T) {{
      view<Row>(early)[global_id(0)] = ROWS[global_id(0)];
      view<Row>(late)[global_id(0)] = row(INPUTS[global_id(0)]);
    }}""")
    early, late = np.zeros((2, len(INPUTS) * len(CALLS)), dtype)
    module.k(early, late, device=kernelc.Device("ref"))
    assert_bits(early, late)
    assert early[UNARY.index("sin")] == pytest.approx(np.sin(0.3))


def test_values_and_control_flow():
    module = kernelc.compile("""
    enum Kind { A, B, C }
    struct State<T> { total: T, nibbles: [6]u4, flags: boolx3, turn: mat<f32, 2, 2> }
    fn mark(lane: inout u32, by: u32) { lane = lane * 3 + by; }
    fn rest(x: []u32) -> []u32 { return x[1..]; }
    fn work(seed: u32) -> [12]u32 {
      var s: State<u32x4>;
      s.turn = mat<f32, 2, 2>(1, 0, 0, 1);
      var (v, big): (u32x4, [70]u32) = (seed, view<[70]u32>([seed])[0]);
      for i in -3..40 step 2 {
        match Kind(u32(i) % 4) {
          Kind.A, Kind.B => { if i == 5 { continue; } mark(v[i % 5], seed); }
          Kind.C => { if i > 20 { break; } s.turn *= mat<f32, 2, 2>(1, 1, 0, 1); }
        }
        s.total.zx += swizzle(v, u32x4(u32(i), 1, 7, 0)).xy;
        s.nibbles[i % 7] += i;
        s.flags[i % 3] = !s.flags[i % 3];
        big[i + 40] = u32(i);
        var j = 0;
        while j < i { j += 3; if j % 2 == 0 { break; } v.w += 1; }
      }
      view<[68]u32>(big[1..])[0] = view<[68]u32>(big)[0];
      return [v.x, v.y, v.w, s.total.x, s.total.z, u32(view<u16>(s.nibbles)[0]), bitmask(s.flags),
              u32(s.turn[0].y), rest(big)[41], load_or(big, 70, 9), big[seed * 9], len(rest(big))];
    }
    const EARLY = work(11);
    @grid(1) kernel k(early: []mut u32, late: []mut u32, seed: u32) {
      view<[12]u32>(early)[0] = EARLY;
      view<[12]u32>(late)[0] = work(seed);
    }""")
    early, late = np.zeros((2, 12), np.uint32)
    module.k(early, late, 11, device=kernelc.Device("ref"))
    assert_bits(early, late)
    assert early[7:].tolist() == [6, 1, 9, 0, 69]
