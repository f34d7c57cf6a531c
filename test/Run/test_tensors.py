"""Tensors at any strides, and grids that are read from a buffer, against NumPy."""

import re

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc
from harness.spans import huge_matrix

SOURCE = """
kernel bias<T>(x: [m, n]T, b: [n]T, y: [m, n]mut T) {
  let (r, c) = position();
  y[r, c] = x[r, c] + b[c];
}

kernel ids(y: [a, b, c, d]mut u32x4) {
  let (i, j, k, l) = position();
  let ids = global_id(2) * 100 + global_id(1);
  y[i, j, k, l] = u32x4(i * 100 + j, k * 100 + l, ids, global_size(2));
}

fn total(v: [n]u32) -> u32 {
  var sum: u32 = 0;
  for i in 0..n { sum = sum * 3 + v[i]; }
  return sum;
}

@grid(m)
kernel views(x: [m, n]u32, y: [m, 5]mut u32, a: u32, b: u32) {
  let r = global_id(0);
  y[r, 0] = total(x[r, a..b]);
  y[r, 1] = total(transposed(x)[r, ..]);
  y[r, 2] = x[a.., ..b][r, 1] + x[r, n];
  y[r, 3] = load_or(x, i32(r) - 1, a, 77);
  y[r, 4] = shape(x[a..b, ..], 0);
}

@group(64) @grid(m)
kernel normalize_rows(x: [m, n]u16, y: [m, n]mut u16) {
  let r = group_id(0);
  var top = 0;
  for i in group(0..n) { top = max(top, x[r, i]); }
  top = group_max(top);
  for i in group(0..n) { y[r, i] = top - x[r, i]; }
}

kernel both(y: [m, n]mut u8, z: [m, n]mut u8) {
  let (r, c) = position();
  y[r, c] += 1;
  z[r, c] += 2;
}

@grid(count[0], count[1])
kernel counted(count: []u32, y: []mut u32, width: u32 = 3000) {
  if global_id(0) == 5 { return; }
  y[global_id(1) * width + global_id(0)] += global_size(0);
}

@group(32) @grid((count[0] + 31) / 32)
kernel counted_groups(count: []u32, y: []mut u32) {
  shared ids: [32]u32;
  ids[local_id(0)] = global_id(0);
  barrier();
  y[global_id(0)] = ids[31 - local_id(0)] + group_count(0);
}
"""

#: Each gives a view of the wanted shape, of an array that has the first shape.
LAYOUTS = {
    "dense": (lambda m, n: (m, n), lambda a: a),
    "sliced": (lambda m, n: (m + 1, n + 5), lambda a: a[1:, 2:-3]),
    "transposed": (lambda m, n: (n, m), lambda a: a.T),
    "reversed": (lambda m, n: (m, 2 * n), lambda a: a[::-1, ::-2]),
}


def numbers(rng, shape, dtype):
    return rng.integers(0, 100, shape).astype(dtype)


@pytest.mark.parametrize(
    ("source", "target", "dtype", "shape"),
    [
        ("dense", "dense", np.float32, (37, 3)),
        ("dense", "dense", np.uint8, (9, 301)),
        ("sliced", "sliced", np.float16, (11, 259)),
        ("transposed", "dense", np.float32, (70, 45)),
        ("transposed", "transposed", np.uint16, (45, 18)),
        ("reversed", "reversed", np.uint8, (7, 33)),
    ],
)
def test_any_strides(runner, rng, source, target, dtype, shape):
    (x_shape, x_view), (y_shape, y_view) = LAYOUTS[source], LAYOUTS[target]
    x, y = numbers(rng, x_shape(*shape), dtype), numbers(rng, y_shape(*shape), dtype)
    b, whole = numbers(rng, shape[1], dtype), runner.buffer(y)
    runner.launch(SOURCE, "bias", x_view(runner.buffer(x)), runner.buffer(b), y_view(whole))
    y_view(y)[...] = x_view(x) + b
    assert_bits(whole.download(), y)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 2, 9, 260), (3, 0, 2, 2)])
def test_positions(runner, shape):
    y = runner.device.allocate("u32x4", shape)
    runner.launch(SOURCE, "ids", y)
    i, j, k, l = np.indices(shape, np.uint32)  # noqa: E741
    rest = np.full(shape, shape[0] * shape[1], np.uint32)
    expected = [i * 100 + j, k * 100 + l, (i * shape[1] + j) * 100 + k, rest]
    assert_bits(y.download(), np.stack(expected, -1))


@pytest.mark.parametrize(("a", "b"), [(1, 4), (3, 99), (5, 2)])
def test_views_and_indices_out_of_range(runner, rng, a, b):
    def total(values):
        return sum(int(v) * 3**power for power, v in enumerate(values[::-1]))

    def at(array, r, c, other=0):
        return array[r, c] if 0 <= r < array.shape[0] and c < array.shape[1] else other

    x, y = numbers(rng, (7, 5), np.uint32), runner.device.allocate("u32", (7, 5))
    runner.launch(SOURCE, "views", runner.buffer(x), y, a, b)
    for r, row in enumerate(y.download().tolist()):
        column = total(x[:, r]) if r < 5 else 0
        assert row[:2] == [total(x[r, a:b]), column]
        assert row[2:] == [at(x[a:, :b], r, 1), at(x, r - 1, a, 77), len(x[a:b])]


@pytest.mark.parametrize("layout", ["dense", "sliced", "transposed"])
def test_rows_in_groups(runner, rng, layout):
    whole_shape, view = LAYOUTS[layout]
    x = numbers(rng, whole_shape(5, 700), np.uint16)
    y = runner.device.allocate("u16", (5, 700))
    runner.launch(SOURCE, "normalize_rows", view(runner.buffer(x)), y)
    assert_bits(y.download(), view(x).max(1, keepdims=True) - view(x))


def test_in_place_and_neighbouring_columns(runner, rng):
    x, b = numbers(rng, (9, 14), np.uint8), numbers(rng, 7, np.uint8)
    whole = runner.buffer(x)
    runner.launch(SOURCE, "both", whole[:, :7], whole[:, 7:])
    runner.launch(SOURCE, "bias", whole[:, 7:], runner.buffer(b), whole[:, 7:])
    assert_bits(whole.download(), np.hstack([x[:, :7] + 1, x[:, 7:] + 2 + b]))
    with pytest.raises(kernelc.ArgumentError, match="overlaps"):
        runner.launch(SOURCE, "both", whole[:, :7], whole[:, 6:13])


@pytest.mark.parametrize(
    ("shapes", "parts"),
    [
        ([(20, 40), 30, (20, 40)], ["'b'", "[30]", "'x'", "[20, 40]"]),
        ([800, 40, (20, 40)], ["'x'", "[m, n]", "[800]"]),
    ],
)
def test_a_wrong_shape_is_refused(runner, shapes, parts):
    with pytest.raises(kernelc.ArgumentError) as refusal:
        runner.launch(SOURCE, "bias", *(runner.device.allocate("f32", shape) for shape in shapes))
    assert [part for part in parts if part not in str(refusal.value)] == []


@pytest.mark.parametrize("count", [(0, 4), (7, 0), (1, 1), (2999, 3)])
def test_a_grid_from_a_buffer(runner, count):
    y = runner.run(SOURCE, "counted", np.uint32(count), np.zeros(12000, np.uint32), 3000)
    expected = np.zeros((4, 3000), np.uint32)
    expected[: count[1], : count[0]] = count[0]
    expected[:, 5] = 0
    assert_bits(y, expected.reshape(-1))


def test_more_groups_than_are_launched(runner):
    groups = 2100
    y = runner.run(SOURCE, "counted_groups", np.uint32([32 * groups - 3]), Out("u32", 32 * groups))
    expected = np.arange(32 * groups, dtype=np.uint32).reshape(-1, 32)[:, ::-1] + groups
    assert_bits(y, expected.reshape(-1))


@pytest.mark.parametrize("step", [1, -1])
def test_a_span_of_five_billion_bytes(runner, rng, step):
    rows, columns = 50_001, 100_000
    whole = huge_matrix(runner, "u8", rows, columns)
    x, b = numbers(rng, (3, columns), np.uint8), numbers(rng, columns, np.uint8)
    far = whole[:: 25_000 * step, ::step]
    runner.launch(SOURCE, "bias", runner.buffer(x), runner.buffer(b), far)
    last = whole[rows - 1 if step == 1 else 0, :].download()
    assert_bits(last[::step], x[2] + b)
    y = runner.device.allocate("u8", (3, columns))
    runner.launch(SOURCE, "bias", far, runner.buffer(b), y)
    assert_bits(y.download(), x + b + b)
    # Here the address is worked out once, outside the loop and the branch that use it.
    source = """kernel k(y: [m, n]mut u8, flags: []u8) {
        let (r, c) = position();
        for i in 0..len(flags) { if flags[i] != 0 { y[r, c] = flags[i]; } }
    }"""
    runner.launch(source, "k", far, runner.buffer(np.uint8([0, 9, 7, 0])))
    assert_bits(far.download(), np.full((3, columns), 7, np.uint8))


@pytest.mark.compiler
def test_the_checker_passes_load_or_but_not_a_plain_index():
    source = """kernel k<IS_MEANT: bool>(x: [m, n]u32, y: [m, n]mut u32) {
        let (r, c) = position();
        const if IS_MEANT { y[r, c] = load_or(x, r, c + 1, 7); } else { y[r, c] = x[r, c + 1]; }
    }"""
    kernel, device = kernelc.compile(source).k, kernelc.Device("ref", check=True)
    x, y = device.upload(np.uint32([[1, 2], [3, 4]])), device.allocate("u32", (2, 2))
    kernel.specialize(IS_MEANT=True)(x, y)
    assert y.download().tolist() == [[2, 7], [4, 7]]
    with pytest.raises(kernelc.CheckError, match="index 2"):
        kernel.specialize(IS_MEANT=False)(x, y)


@pytest.mark.compiler
def test_the_manual_s_examples(rng):
    first, second, third = re.findall(
        r"```kc\n(.*?)```", (ROOT / "docs/tensors.md").read_text(), re.DOTALL
    )
    x, y, sums = numbers(rng, (4, 6), np.float32), np.empty((4, 6), np.float32), np.empty(4, "f4")
    kernelc.compile(first).bias_relu(x, -x[0], y)
    assert_bits(y, np.maximum(x - x[0], 0))
    kernelc.compile(first).row_sums(x, sums)
    assert_bits(sums, x.sum(1))
    kernelc.compile(second).box_filter(x[None], y[None])
    assert_bits(y, np.lib.stride_tricks.sliding_window_view(np.pad(x, 1), (3, 3)).sum((2, 3)))
    ages = np.zeros(4, np.float32)
    kernelc.compile(third).advance(np.uint32([2]), np.uint32([3, 0, 1]), ages)
    assert_bits(ages, [0.01, 0, 0, 0.01])
