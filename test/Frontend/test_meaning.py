"""What programs mean, on the interpreter. Expected values are worked out in Python."""

import math

import numpy as np
import pytest

from harness import kernelc

pytestmark = [pytest.mark.compiler, pytest.mark.filterwarnings("ignore:.*drops its remainder")]

F32 = np.float32

DECLARATIONS = """
const SEVEN_HALVES = 7 / 2;
const TENTH = 0.1;
const WIDE = 1 << 40;
const TYPED: u8 = 200;
const NIBBLES: [5]i4 = [1, -2, 3, -4, 7];
const GRID = [[1, 2, 3], [4, 5, 6]];
const PAIRS = [Pair { a: 1, b: 2.5 }, Pair { a: 3, b: 4.5 }];
const FLAGS = [true, false, true, true];
const LONGS: [4]u64 = [1, 2, 3, 0x123456789A];
const FOLDED = larger(3, 9) + 1;
struct Pair { a: u8, b: f32 }
struct Nest { flag: bool, rows: [40][3]i16, v: f32x4 }
type Word = u32;
fn larger<T>(a: T, b: T) -> T { if a > b { return a; } return b; }
fn width<T>(a: T, b: T) -> u32 { return bit_width<T>(); }
fn count<T, N: u32>(a: [N]T) -> u32 { return N; }
fn lanes<T, N: u32>(v: vec<T, N>) -> u32 { return N * 100 + size_of<T>(); }
fn power<N: u32>(x: u32) -> u32 { const if N == 0 { return 1; } return x * power<N - 1>(x); }
fn twice<T, Op: fn(T, T) -> T>(a: T, b: T) -> T { return Op(Op(a, b), b); }
fn through<Op: fn(u8, u8) -> u8>(a: u8) -> u8 { return twice<u8, Op>(a, 100); }
fn plus<T>(a: T, b: T) -> T { return a + b; }
fn to_byte(x: u8) -> u32 { return x; }
fn bump(cells: []mut u32) -> u32 { cells[0] += 1; return cells[0]; }
fn first_after_bump(copy: [2]u32, cells: []mut u32) -> u32 { cells[0] += 1; return copy[0]; }
fn tail(x: []u32) -> []u32 { return x[1..]; }
fn pair_of(n: u32) -> Pair {
  for i in 0..9 { if i == n { return Pair { a: i, b: 0.5 }; } }
  return PAIRS[1];
}
fn mode() -> u32 { const if is_exact() { return 2; } return select(is_fast(), 0, 1); }
@fp(exact) fn exact_mode() -> u32 { return mode(); }
@noinline fn apart<T>(x: T) -> T { var a = [x, x + x]; return a[u32(x) % 2]; }
"""

# Each is statements and then an expression, in which `three` is a run-time u32.
INTEGERS = [
    # Precedence.
    ("1 + 2 * three << 1 & 0xFF ^ 1 | 32", (1 + 2 * 3 << 1) & 0xFF ^ 1 | 32),
    ("three & 1 == 1", 1),
    ("100 - three - 2", 95),
    ("~three >> 28", 15),
    ("-i32(three) / 2 * 10 + -i32(three) % 2", -11),
    ("three < 4 && three > (2) || false", 1),
    ("select(three < 4, three > (7), true)", 0),
    # Literals take the type of their context.
    ("u64(three) + ((1 << three * 12) - 1)", 3 + 2**36 - 1),
    ("three + (1 << 32)", 4),
    ("u64(three) + WIDE", 3 + 2**40),
    ("three + 7 / 0", 10),
    ("i32(three) + -2147483648 / -1", 3 - 2**31),
    ("three + ~0", 2),
    ("three + select(three > 2, 4000000000, 0)", 4000000003),
    ("u32(-1)", 2**32 - 1),
    ("i32(0x80000000)", -(2**31)),
    ("i64(1e18)", 10**18),
    ("u8(300)", 44),
    ("saturate<u8>(300) + saturate<i8>(-300)", 255 - 128),
    ("0b1010 + 1_000 + 0XfF + 010", 10 + 1000 + 255 + 10),
    ("WIDE > 5", 1),
    ("bitcast<u32>(-nan)", 0xFFC00000),
    ("bitcast<u32>(1.00000005960464477539062500001)", 0x3F800001),
    ("bitcast<u16>(bf16(16842753))", 0x4B81),
    ("bitcast<u16>(f16(bitcast<f32>(0x3F800000)))", 0x3C00),
    # Promotion.
    ("TYPED + TYPED", 400),
    ("var x = TYPED; x += 100; x", 300),
    ("var x: u8 = TYPED; x += 100; x", 44),
    ("to_byte(three * 100)", 44),
    ("clz(u8(three))", 30),
    ("add_sat(TYPED, u8(three * 30)) + sub_sat(i8(three), -127)", 255 + 127),
    ("avg_round(u8(three), 254)", 129),
    ("q15_mul(i16(-32768), i16(three * 0 + 32768))", 32767),
    ("i32(bool(three)) + i32(bool(0.0)) + i32(true == (three > 2))", 2),
    # Constants and tables.
    ("SEVEN_HALVES + FOLDED", 13),
    ("NIBBLES[three] * 10 + NIBBLES[4] + NIBBLES[three + 2]", -33),
    ("GRID[three - 2][three - 1] + GRID[0][three]", 6),
    ("PAIRS[three - 2].a", 3),
    ("FLAGS[three] && !FLAGS[three - 2]", 1),
    ("LONGS[three]", 0x123456789A),
    ("var a: [FOLDED]Word; const N = len(a); N", 10),
    ("max_of<i4>() + min_of<i16>() + max_of<u8>()", 7 - 32768 + 255),
    ("size_of<Nest>() * 1000 + size_of<Pair>() * 10 + size_of<[3]u4>()", 272 * 1000 + 82),
    ("compute<u8> == i32 && bits<bf16x4> == u16x4 && vec<f32, 2> != f32", 1),
    ("mode() * 10 + exact_mode()", 12),
    # Generics.
    ("width(u8(1), three) + width(1, u16(2)) + width(1, 2.0)", 32 + 16 + 32),
    ("count([1, 2, 3]) + count(GRID) + lanes(f16x8(0.0))", 3 + 2 + 802),
    ("power<4>(three)", 81),
    ("twice<_, max>(three, 2) + twice<u32, plus>(three, 2)", 3 + 7),
    ("through<plus>(100)", 44),
    ("apart(three) + apart<u32>(4) + u32(apart(5.0))", 6 + 4 + 10),
    # Values are copied, and evaluated in order.
    ("var a = [three, 0]; let b = a; a[0] = 9; b[three - 3]", 3),
    ("var p = PAIRS[0]; let q = p; p.a = 9; q.a", 1),
    ("var a: Nest; a.rows[39][2] = 5; var b = a; a.rows[39][2] = 6; b.rows[36 + three][2]", 5),
    ("var a = [three, 7]; a = [a[1], a[0]]; a[0] * 10 + a[1]", 73),
    ("var a: [2]u32; first_after_bump(a, a) * 10 + a[0]", 1),
    ("var a: [2]u32; a[0] * 100 + bump(a) * 10 + bump(a)", 12),
    ("var a: [4]u32; a[bump(a)] += 5; a[0] * 10 + a[1]", 15),
    (
        "var a: [1]u32; let n = three > 5 && bump(a) > 0; let y = three > 1 || bump(a) > 0; a[0]",
        0,
    ),
    ("var t: u32; for i in 0..3 { var a: [100]u32; a[three] += 1; t += a[three]; } t", 3),
    ("pair_of(three).a * 10 + pair_of(three * 9).a", 33),
    ("select(three > 2, PAIRS[1], pair_of(1)).a", 3),
    ("let x = three; let x = x + 1; { let x = 9; } x", 4),
    ("let step = three; let kernel = step; let in = kernel; let min = in; min", 3),
    ("let bits = three; var b: bits<f32> = bitcast<bits<f32>>(0.0) + bits; b", 3),
    # Indices and views.
    ("var a = [1, 2]; a[u64(three - 2) + WIDE] + a[2 - i32(three)] + a[u8(three) - 2]", 2),
    ("var a = [three, 4, 5]; len(a[2..9]) * 100 + len(a[9..]) * 10 + len(a[-i32(three)..2])", 102),
    ("var a = [three, 4, 5]; tail(tail(a))[0] + a[..2][three - 1]", 5),
    ("var a: [3]u32; view<u8>(a)[5] = 1; a[1] + len(view<[5]u8>(a[..three]))", 256 + 2),
    ("var a: [2]u8; view<u4>(a)[three] = 10; a[1]", 0xA0),
    # Loops.
    ("var t: u32; for i in 0xFFFFFFF0..0xFFFFFFFF step three * 3 { t += 1; } t", 2),
    ("var t = 0; for i in -4..3 step three { t = t * 10 + i; } t", -408),
    ("var t: u32; for i in -2147483648..2147483647 step 0x40000000 { t += 1; } t", 4),
    ("var t: u32; for i in 0..9 step 3 - i32(three) { t += 1; } t", 0),
    ("var t: u32; for i in 0..9 step -i32(three) { t += 1; } t", 0),
    ("var t: u32; for i in 1..9 step u64(three) << 32 { t += i; } t", 1),
    ("var t: u64; for i in u64(WIDE)..WIDE + 3 { t += i; } t", 3 * 2**40 + 3),
    ("var n = three; var t: u32; for i in 0..n { n += 1; t += 1; } t", 3),
    # Vectors.
    ("var v = u32x4(1, 2, 3, 4); v[three] += 5; v[three + 1] = 7; sum(v) + v[three + 1]", 15),
    ("(u8x4(TYPED) + u8(three * 30))[0] + sum(u8x16(TYPED))", 34 + 3200),
    ("(i4x2(7) + i4x2(three))[1] + (u4x2(three) << 5)[0] + add_sat(i4x2(7), i4x2(three))[0]", 7),
    (
        "dot(i8x8(-128), i8x8(three)) + dot(u8x4(TYPED), i8x4(-1)) + dot(u16x2(300), u16x2(300))",
        176128,
    ),
    ("bitmask(i32x4(-1, 0, -1, i32(three))) + bitmask(f32x2(0.0, -0.0)) * 16", 5 + 32),
    ("sum(shuffle(u32x2(1, 20), u32x2(300, 4000), u32x2(three, 9)))", 4000),
    ("sum(shuffle(u32x2(1, 20), u32x2(300, three), [3, 3, 0, 2]))", 307),
    ("add_pairs(i8x2(-3, i8(three * 40))) + add_pairs(u8x4(TYPED))[1]", 117 + 400),
    ("bitselect(three, 0xF5, 0x0A)", 9),
]

FLOATS = [
    ("f64(three) * TENTH", 3 * 0.1),
    ("f32(three) * TENTH", F32(3) * F32(0.1)),
    ("f32(three) * (0.1 + 0.2)", F32(3) * (F32(0.1) + F32(0.2))),
    ("f64(three) * sqrt(2.0)", 3 * math.sqrt(2)),
    ("f32(three) * SEVEN_HALVES + 1 / 2.0", 9.5),
    ("f32(three) * WIDE", 3 * 2.0**40),
    ("u8(three) * 0.5", 1.5),
    ("0x1.8p-2 + .5 + 1. + 1E1", 11.875),
    ("var x = bf16(256.0); x += 1.0; x", 257),
    ("var x: bf16 = 256.0; x += 1.0; x", 256),
    ("max_of<f8e4m3>() + min_of<f4e2m1>()", 442),
    ("min_of<f8e8m0>()", 2.0**-127),
    ("sum(f32x4(1e8, f32(three), -1e8, 1.0))", 4),
    ("ldexp(1.5, three) + f32(three > 2)", 13),
]


@pytest.mark.parametrize(("cases", "result"), [(INTEGERS, "i64"), (FLOATS, "f64")], ids=["i", "f"])
def test_expressions(cases, result):
    blocks = ""
    for index, (code, _) in enumerate(cases):
        split = max(code.rfind("; "), code.rfind("} ")) + 1
        blocks += (
            f"{{ {code[:split]} let value = {code[split:]}; out[{index}] = {result}(value); }}\n"
        )
    source = f"{DECLARATIONS}@grid(1) kernel main(out: []mut {result}, three: u32) {{\n{blocks}}}"
    device = kernelc.Device("ref")
    out = device.allocate(result, len(cases))
    kernelc.compile(source).main(out, 3, device=device)
    actual = out.download().tolist()
    assert [
        (code, got) for (code, want), got in zip(cases, actual, strict=True) if got != want
    ] == []
