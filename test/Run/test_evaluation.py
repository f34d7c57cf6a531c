"""Operands are values, taken from left to right, and aggregates are copied as if at once."""

import numpy as np
import pytest

from harness import assert_bits

pytestmark = pytest.mark.plain

DECLARATIONS = """
struct Counter { n: u32, history: [2]u32 }
type Cells = []mut u32;
fn next(c: []mut Counter) -> u32 { c[0].n += 1; c[0].history[1] += 10; return c[0].n; }
fn first(c: Counter, other: u32) -> u32 { return c.n * 100 + c.history[1] + other; }
fn any_first<T>(c: T, other: u32) -> u32 { return first(c, other); }
fn through<F: fn(Counter, u32) -> u32>(c: []mut Counter) -> u32 { return F(c[0], next(c)); }
fn bump(y: Cells) -> u32 { y[0] += 5; return 1; }
fn head(a: [2]u32, other: u32) -> u32 { return a[0] + other; }
fn viewed(a: Cells, other: u32) -> u32 { return a[0] + other; }
fn scramble(v: []mut u32x2) -> u32 { v[0] = u32x2(50, 60); return 1; }
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y[1] = first(c[0], next(c));", 700 + 3 + 8),
        ("y[1] = any_first(c[0], next(c));", 700 + 3 + 8),
        ("y[1] = through<first>(c);", 700 + 3 + 8),
        ("y[1] = select(y[0] == 2, c[0], Counter { n: next(c), history: [0, 0] }).n;", 7),
        ("var a: [2]u32 = [y[0], 0]; y[1] = head(a, bump(a));", 2 + 1),
        ("var a: [2]u32 = [y[0], 0]; y[1] = viewed(a, bump(a));", 2 + 5 + 1),
        ("y[0] += bump(y); y[1] = y[0];", 2 + 1),
        ("y[0] = y[0] + bump(y); y[1] = y[0];", 2 + 1),
        ("c[0].n *= next(c); y[1] = c[0].n;", 7 * 8),
        ("var v = [u32x2(y[0], 9)]; v[0][1] -= scramble(v); y[1] = v[0][0] + v[0][1];", 50 + 8),
    ],
)
def test_an_operand_keeps_the_value_that_it_had(runner, body, expected):
    kernel = f"""@grid(1) kernel k(y: []mut u32) {{
      var c = [Counter {{ n: 7, history: [0, y[1]] }}];
      {body}
    }}"""
    assert runner.run(DECLARATIONS + kernel, "k", np.uint32([2, 3]))[1] == expected


@pytest.mark.parametrize(
    ("type_", "words"),
    [("[64]u32", 64), ("[65]u32", 65), ("[3][70]u32", 210), ("Mixed", 134)],
)
def test_overlapping_copies_move_the_old_contents(runner, type_, words):
    source = f"""
    struct Mixed {{ a: u32, b: [66]u32, c: u32, d: [66]u32 }}
    @grid(1) kernel k(x: []mut u32, to: u32, from: u32) {{
      view<{type_}>(x[to..])[0] = view<{type_}>(x[from..])[0];
    }}"""
    for to, start in [(1, 0), (0, 1), (5, 5), (3, 60), (63, 2)]:
        x = np.arange(280, dtype=np.uint32)
        expected = x.copy()
        expected[to : to + words] = x[start : start + words]
        assert_bits(runner.run(source, "k", x, to, start), expected, what=f"{start} to {to}")


def test_a_noinline_function_has_a_copy_for_each_meaning(runner):
    source = """
    fn inc<T>(x: T) -> T { return x + 1; }
    fn times<T, K: T>(x: T) -> T { return x * K; }
    @noinline fn ap<F: fn(u32) -> u32>(x: u32) -> u32 { return F(x); }
    fn wrapped<G: fn(u8) -> u8>(x: u32) -> u32 { return ap<G>(x); }
    @grid(1) kernel k(y: []mut u32, x: u32) {
      y[0] = ap<inc>(x);
      y[1] = wrapped<inc>(x);
      y[2] = ap<times<_, (1 << 33)>>(x);
      y[3] = ap<times<_, (1 << 34)>>(x);
    }"""
    assert_bits(runner.run(source, "k", np.zeros(4, np.uint32), 255), [256, 0, 510, 1020])


@pytest.mark.parametrize("first", [False, True])
def test_select_of_a_long_array_is_a_copy(runner, first):
    source = """@grid(1) kernel k(y: []mut [300]u8, c: [][300]u8, first: bool) {
      var a = c[1];
      view<u32>(a)[0] += 1;
      a = select(first, c[0], a);
      y[0] = a;
    }"""
    c = (np.arange(600) % 251).astype(np.uint8)
    expected = c[:300] if first else c[300:] + (np.arange(300) == 0).astype(np.uint8)
    y = runner.buffer(np.zeros(300, np.uint8))
    runner.launch(source, "k", y.view("[300]u8"), runner.buffer(c).view("[300]u8"), first)
    assert_bits(y.download(), expected)


def test_a_constant_argument_leaves_a_literal_its_room(runner):
    source = """
    fn cast(n: u32) -> f32 { return f32(1 << n); }
    fn product(n: u32) -> f32 { return 0.5 * (1 << n); }
    fn positive(n: u32) -> bool { return (1 << n) > 0; }
    const LARGE = cast(40);
    @grid(1) kernel k(y: []mut f32, n: u32) {
      y[0] = cast(31);
      y[1] = product(40);
      y[2] = f32(positive(31));
      y[3] = LARGE;
      y[4] = cast(n);
    }"""
    expected = np.float32([2**31, 2**39, 1, 2**40, 32])
    assert_bits(runner.run(source, "k", np.zeros(5, np.float32), 5), expected)


def test_a_constant_argument_leaves_an_index_its_room(runner):
    source = """
    fn all(y: []mut f32, n: u32) {
      y[1 << n] = 5;
      y[2] = f32(len(y[..1 << n]));
      y[3] = f32x4(1, 2, 3, 4)[1 << n];
      y[4] = ldexp(1.0, (1 << n) >> 31);
      y[5] = f32(u32(3) << (1 << n));
    }
    @grid(1) kernel k(y: []mut f32) { all(y, 32); }"""
    assert_bits(runner.run(source, "k", np.zeros(6, np.float32)), np.float32([0, 0, 6, 0, 4, 3]))
