"""Vectors, reductions, operands of every kind, adding stores and attention, against NumPy.

Products take small integers, whose sums are exact in any order and on any matrix unit. Drivers
are slow to compile tile kernels, so most operations get one case unless `--matrix full` is given.
"""

import re

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc
from harness.products import small, sum_type

pytestmark = pytest.mark.plain

KERNELS = "tile_operations.kc"


def cases(names, usual, *others):
    """Parametrises a test, with `others` only in the full matrix."""
    marked = [pytest.param(*case, marks=pytest.mark.full) for case in others]
    return pytest.mark.parametrize(names.split(), [usual, *marked])


@pytest.fixture
def quick_driver(runner, request):
    """Flash attention still takes the others through reductions and transposed operands."""
    is_slow = runner.name in ("vulkan", "opencl", "webgpu") and not runner.device.info.is_gpu
    if is_slow and request.config.option.matrix != "full":
        pytest.skip("a software driver takes seconds to compile it, so it needs --matrix full")


def times(a, b):
    return a.astype(np.float64) @ b.astype(np.float64)


def assert_values(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64), expected.astype(np.float64))


def run_if_it_fits(runner, *arguments, **options):
    try:
        return runner.run(*arguments, **options)
    except kernelc.UnsupportedError as refusal:
        if not re.search("shared memory limit|group.* limit", str(refusal)):
            raise
        pytest.skip("these tiles, or this group, are too large for the device")


# Reductions


def ordered_sum(lines):
    """Along the last dimension, in the order that docs/tiles.md gives for mode `exact`."""
    length = lines.shape[-1]
    total, *blocks = np.split(lines, length // (length & -length), axis=-1)
    for block in blocks:
        total = total + block
    while total.shape[-1] > 1:
        total = np.add(*np.split(total, 2, axis=-1))
    return total[..., 0]


def extreme(lines, pick):
    """NaNs are ignored, and -0 is below +0."""

    def of(line):
        numbers = [value for value in line if not np.isnan(value)]
        return pick(numbers, key=lambda value: (value, not np.signbit(value)), default=np.nan)

    return np.array([of(line) for line in lines], lines.dtype)


def check_reductions(runner, x, first, group, fp, *, sums=True):
    """`first` has what the vectors start as, and is long enough for either side."""
    m, n = x.shape
    generics = {"ROWS": m, "COLUMNS": n, "GROUP": group}
    starts = np.tile(first[:m, None], (3, 1, 1)), np.tile(first[:n], (3, 1, 1))
    results = run_if_it_fits(runner, KERNELS, "reductions", x, *starts, fp=fp, **generics)
    for result, lines in zip(results, (x, x.T), strict=True):
        total, low, high = result.reshape(3, -1)
        with_first = np.column_stack([first[: len(lines)], lines])
        assert_bits(low, extreme(with_first, min), any_nan=True, what="tile_min")
        assert_bits(high, extreme(with_first, max), any_nan=True, what="tile_max")
        if sums:
            with np.errstate(invalid="ignore"):
                expected = with_first[:, 0] + ordered_sum(lines)
            assert_bits(total, expected, any_nan=True, what="tile_sum")


@cases(
    "type rows columns group",
    ("f32", 64, 16, 128),
    ("i32", 64, 48, 128),
    ("u32", 128, 32, 256),
    ("f32", 16, 16, 256),
    ("f32", 80, 48, 64),
    ("i32", 16, 176, 32),
    ("u32", 48, 16, 512),
)
@pytest.mark.usefixtures("quick_driver")
def test_reductions(runner, rng, type, rows, columns, group):
    if type == "f32":
        x, first = small(rng, type, rows, columns, limit=999), small(rng, type, 256, limit=999)
    else:
        # Sums wrap, and half of the values have the sign bit.
        x, first = (
            rng.integers(0, 2**32, shape, np.uint32).view(kernelc.dtype(type))
            for shape in [(rows, columns), 256]
        )
    check_reductions(runner, x, first, group, "precise")


@cases("fp", ("precise",), ("exact",))
@pytest.mark.usefixtures("quick_driver")
def test_reductions_of_special_values(runner, rng, fp):
    # Elsewhere, arithmetic may lose a NaN, an infinity or the sign of a zero.
    sums = fp == "exact" or "ieee" in runner.features
    nan, inf = np.nan, np.inf
    for usual, rare in [(nan, 2), (1, nan), (-0.0, 0), (0, -0.0), (-inf, inf), (-3, inf)]:
        x, first = (
            np.where(rng.random(shape) < 0.03, rare, usual).astype(np.float32)
            for shape in [(64, 16), 64]
        )
        check_reductions(runner, x, first, 128, fp, sums=sums)


@cases("rows columns group", (16, 48, 64), (64, 64, 128), (80, 96, 256), (176, 16, 32))
@pytest.mark.usefixtures("quick_driver")
def test_exact_sums_have_one_order(runner, rng, rows, columns, group):
    x, first = (
        (rng.standard_normal(shape) * 2.0 ** rng.integers(-8, 8, shape)).astype(np.float32)
        for shape in [(rows, columns), 256]
    )
    assert (ordered_sum(x) != np.cumsum(x, axis=1)[:, -1]).any()
    check_reductions(runner, x, first, group, "exact")


@cases("rows columns group", (64, 16, 128), (16, 16, 256), (128, 48, 256), (48, 80, 32))
def test_a_loop_over_a_vector_runs_once_for_each_element(runner, rng, rows, columns, group):
    before = [rng.integers(0, 900, (2, side), np.uint32) for side in (rows, columns)]
    generics = {"ROWS": rows, "COLUMNS": columns, "GROUP": group}
    *after, y = runner.run(KERNELS, "visits", *before, Out("f32", (rows, columns)), **generics)
    vectors = before[0][0] + 5, before[1][0] + 7
    for old, new, vector in zip(before, after, vectors, strict=True):
        assert_bits(new, np.stack([old[0] + 1, old[1] + vector]))
    assert_values(y, np.add.outer(vectors[0] * 1000, vectors[1]))


# Operands


@cases(
    "held type shape group",
    ("f32", "bf16", (64, 32, 32), 128),
    *((type, type, (64, 32, 32), 128) for type in ["f16", "bf16", "f8e4m3", "f8e5m2", "i8", "f32"]),
    ("f32", "f8e4m3", (128, 32, 64), 256),
    ("f32", "f8e5m2", (32, 32, 32), 64),
    ("i32", "i8", (64, 64, 96), 128),
    ("bf16", "f16", (64, 48, 16), 128),
    ("f8e4m3", "f16", (48, 16, 80), 32),
    ("f32", "f16", (16, 16, 16), 256),
)
def test_an_accumulator_as_the_left_operand(runner, rng, held, type, shape, group):
    m, n, k = shape
    dtype = kernelc.dtype(type)
    a, b, c = small(rng, held, m, k), small(rng, type, n, k), small(rng, type, n, n, limit=1)
    if held == "f32" and type != "f32":
        # Every narrower type rounds this away.
        a *= np.float32(1 + 2**-13)
    outputs = [Out(sum_type(type), (m, n))] * 2
    generics = {"ROWS": m, "COLUMNS": n, "DEPTH": k, "GROUP": group}
    y, z = run_if_it_fits(runner, KERNELS, "from_registers", a, b, c, *outputs, **generics)
    assert_values(y, times(a.astype(dtype), b.T))
    assert_values(z, y + times(y.astype(dtype), c.T))


def check_either_way(runner, rng, type, across, tile, group):
    """Each operand is given in both layouts, so a load either copies its tile or transposes it."""
    rows, columns, depth = tile
    generics = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, "GROUP": group}
    generics |= {"LEFT": "left" in across, "RIGHT": "right" in across}
    for m, n, k in [(rows + 16, columns + 16, 2 * depth + 16), (rows - 3, columns + 1, depth + 5)]:
        a, b = small(rng, type, m, k), small(rng, type, k, n)
        # The layouts that the tiles have, and then the others.
        is_like = m % 16 == 0
        views = [
            runner.buffer(x.T.copy()).T if is_column_major else runner.buffer(x)
            for x, is_column_major in [
                (a, generics["LEFT"] == is_like),
                (b, generics["RIGHT"] != is_like),
            ]
        ]
        result = Out(sum_type(type), (m, n))
        c = run_if_it_fits(runner, KERNELS, "either_way", *views, result, **generics)
        assert_values(c, times(a, b))


@cases(
    "type across",
    ("f16", "left right"),
    ("bf16", "left"),
    ("bf16", "right"),
    *((type, "left right") for type in ["f8e4m3", "f8e5m2", "i8", "f32"]),
)
@pytest.mark.usefixtures("quick_driver")
def test_transposed_operands(runner, rng, type, across):
    check_either_way(runner, rng, type, across, (64, 32, 32), 128)


@pytest.mark.full
@pytest.mark.parametrize(
    ("type", "across", "tile", "group"),
    [
        ("f16", "", (48, 80, 48), 64),
        ("bf16", "", (64, 176, 16), 128),
        ("f16", "right", (64, 80, 48), 128),
        ("bf16", "left right", (192, 48, 16), 128),
        ("i8", "", (80, 48, 96), 256),
        ("f8e4m3", "", (64, 48, 96), 128),
        ("f32", "left", (176, 16, 16), 128),
    ],
)
def test_sides_that_are_no_powers_of_two(runner, rng, type, across, tile, group):
    check_either_way(runner, rng, type, across, tile, group)


@pytest.mark.full
@pytest.mark.parametrize(("type", "side"), [("f16", 64), ("bf16", 48), ("i8", 64), ("f32", 32)])
def test_one_tile_both_ways(runner, rng, type, side):
    t = small(rng, type, side - 1, side - 1)
    result = Out(sum_type(type), (3, *t.shape))
    y = run_if_it_fits(runner, KERNELS, "both_ways", t, result, SIDE=side)
    u = t + np.triu(np.broadcast_to(np.arange(side - 1)[:, None] % 3, t.shape), 1)
    assert_values(y, np.stack([times(t, t), times(u.T, u), u.T]))


@cases(
    "type how stages",
    ("f16", "gathered", 3),
    ("i8", "gathered", 2),
    ("f32", "gathered", 1),
    ("bf16", "loaded", 3),
    ("f8e4m3", "loaded", 4),
    ("f16", "partly written", 3),
    ("bf16", "modified", 2),
    ("i8", "modified", 2),
)
def test_computed_tiles(runner, rng, type, how, stages):
    number = ["gathered", "loaded", "partly written", "modified"].index(how)
    for m, n, k in [(70, 40, 160), (9, 33, 38)]:
        x, w = small(rng, type, m, k), rng.integers(0, 16, (n, k))
        picks = rng.integers(0, m, m, np.uint32)
        arguments = x, picks, w.astype(kernelc.dtype("u4")), Out(sum_type(type), (m, n))
        y = run_if_it_fits(runner, KERNELS, "gathered", *arguments, HOW=number, STAGES=stages)
        left = x.astype(np.float64)
        even = left * (np.arange(k) % 2 == 0)
        assert_values(y, times([left[picks], left, even, -even][number], (w - 8).T))


@cases("type", ("u8",), *((type,) for type in ["i8", "i16", "u16", "i32", "u32", "f8e4m3", "f32"]))
def test_elements_of_a_tile_in_and_out_of_range(runner, rng, type):
    dtype = kernelc.dtype(type)
    if type.startswith("f"):
        table = small(rng, type, 50, 29, limit=15)
    else:
        table = rng.integers(0, 2**32, (50, 29)).astype(dtype)
    rows, columns = (rng.integers(0, side + 4, (32, 32), np.uint32) for side in (48, 32))
    # Each of these wraps to an offset within the tile.
    rows[0, :3], columns[1, :3] = [2**27, 2**31, 2**32 - 1], [2**30, 2**31, 2**32 - 1]
    y = runner.run(KERNELS, "lookups", table, rows, columns, Out(type, (2, 32, 32)))
    padded = np.zeros((49, 33), dtype)
    padded[:48, :29] = table[:48]
    assert_bits(y, np.stack([padded[np.minimum(rows, 48), np.minimum(columns, 32)]] * 2))


# Memory


@cases(
    "type result",
    ("f16", "f32"),
    ("bf16", "f16"),
    ("f8e4m3", "bf16"),
    ("f16", "f64"),
    ("i8", "i32"),
    ("i8", "i16"),
)
@pytest.mark.usefixtures("quick_driver")
def test_groups_add_to_one_matrix(runner, rng, type, result):
    if result == "f64" and not {"f64", "int64"} <= set(runner.features):
        pytest.skip("the device has no atomics on f64")
    for m, n, k in [(70, 40, 96), (5, 33, 40)]:
        a, b = small(rng, type, m, k, limit=1), small(rng, type, n, k, limit=1)
        around, totals = small(rng, result, m + 2, n + 8), small(rng, sum_type(type), m + 1)
        whole = runner.buffer(around)
        _, new_totals = runner.run(KERNELS, "split_k", a, b, whole[1:-1, :n], totals)
        expected = around.astype(np.float64)
        expected[1:-1, :n] += times(a, b.T)
        assert_values(whole.download(), expected)
        assert_values(new_totals, totals + np.append(times(a, b.T).sum(axis=1), 0))


@cases("type", ("f16",), ("f8e4m3",), ("f32",))
def test_each_group_loads_from_a_view_of_its_own(runner, rng, type):
    height, width = 80, 112
    windows = [
        (0, 0, 64, 0, 96),
        (1, 7, 40, 16, 96),
        (2, 3, 70, 32, 72),
        (3, 30, 999, 48, 999),
        (4, 1, 2, 3, 50),
        (5, 9, 9, 0, 96),
        (6, 0, 64, 64, 16),
        (7, 70, 80, 0, 5),
        (99, 0, 64, 0, 96),
    ]
    # Whatever lies outside a view is NaN, which even a zero of the other operand cannot hide.
    x = np.full((8, height, width), np.nan, kernelc.dtype(type))
    w, left = small(rng, type, 32, 96), np.zeros((len(windows), height, width))
    for matrix, top, bottom, begin, end in windows[:-1]:
        view = x[matrix, top:bottom, begin:end]
        view[...] = small(rng, type, *view.shape)
        left[matrix, : view.shape[0], : view.shape[1]] = view
    y = runner.run(KERNELS, "ragged", x, w, np.uint32(windows), Out("f32", (len(windows), 64, 32)))
    assert_values(y, times(left[:, :64, :96], w.T))


# The manual's examples


@cases(
    "type tokens size generics",
    ("bf16", 77, 24, {}),
    ("f16", 130, 32, {"GROUP": 64}),
    ("f32", 33, 16, {"SIZE": 16, "ROWS": 32, "KEYS": 16, "GROUP": 64}),
    ("bf16", 150, 80, {"SIZE": 80, "KEYS": 48}),
    ("f16", 200, 64, {"SIZE": 64, "ROWS": 128, "KEYS": 64, "GROUP": 256}),
)
def test_flash_attention(runner, rng, type, tokens, size, generics):
    shape, scale = (1, 2, tokens, size), size**-0.5
    q, k, v = (rng.standard_normal(shape).astype(kernelc.dtype(type)) for _ in range(3))
    o = run_if_it_fits(runner, "flash.kc", "flash", q, k, v, Out(type, shape), scale, **generics)
    weights = np.tril(np.exp(times(q, k.swapaxes(-1, -2)) * scale))
    weights /= weights.sum(axis=-1, keepdims=True)
    # The weights are rounded to the type, and so is the result.
    rounding = {"bf16": 2**-8, "f16": 2**-11, "f32": 2**-17}[type]
    error = np.abs(o.astype(np.float64) - times(weights, v))
    assert (error <= 2.1 * rounding * times(weights, abs(v))).all(), error.max()


@cases("rows columns group", (32, 32, 64), (16, 48, 32))
def test_work_on_sums_between_products(runner, rng, rows, columns, group):
    """This is the kind of kernel whose cooperative matrices stay in their registers."""
    source = """
    @group(GROUP) @grid(1)
    kernel between<ROWS: u32, COLUMNS: u32, GROUP: u32>(
        a: [m, k]f16, b: [n, k]f16, poison: [m, n]f32, runs: [m]mut u32, highs: [m, 1]mut f32,
        lows: [1, n]mut f32) {
      shared left: tile<f16, ROWS, 16>;
      shared right: tile<f16, COLUMNS, 16>;
      var sums: accumulator<f32, ROWS, COLUMNS>;
      var high: accumulator<f32, ROWS, 1> = -inf;
      var low: accumulator<f32, 1, COLUMNS> = inf;
      for first in 0..k step 16 {
        tile_load(left, a, [0, first]);
        tile_load(right, b, [0, first]);
        tile_mma(sums, left, right);
        var marked: accumulator<f32, ROWS, COLUMNS>;
        for at in sums { marked[at] = sums[at] + poison[at.row, at.column]; }
        tile_max(high, marked);
        tile_min(low, marked);
        for at in high { high[at] += f32(atomic_add(runs[at.row], 1)); }
        for at in sums { sums[at] -= high[at]; }
      }
      tile_store(high, highs, [0, 0]);
      tile_store(low, lows, [0, 0]);
    }"""
    a, b = small(rng, "f16", rows, 48), small(rng, "f16", columns, 48)
    poison = np.where(rng.random((rows, columns)) < 0.2, np.nan, 0).astype(np.float32)
    outputs = np.zeros(rows, np.uint32), Out("f32", (rows, 1)), Out("f32", (1, columns))
    generics = {"ROWS": rows, "COLUMNS": columns, "GROUP": group}
    runs, highs, lows = runner.run(source, "between", a, b, poison, *outputs, **generics)
    sums, high, low = np.zeros((rows, columns)), -np.inf, np.inf
    for trip in range(3):
        depth = slice(16 * trip, 16 * trip + 16)
        sums += times(a[:, depth], b[:, depth].T)
        high = np.fmax(high, np.nanmax(sums + poison, axis=1, keepdims=True)) + trip
        low = np.fmin(low, np.nanmin(sums + poison, axis=0, keepdims=True))
        sums -= high
    assert runs.tolist() == [3] * rows
    assert_values(highs, high)
    assert_values(lows, low)


@pytest.mark.parametrize("halves", [False, True])
def test_a_pipeline_meets_an_edge_at_any_trip(runner, rng, halves):
    """Trips ahead of the first edge run in a copy of the loop, which hands on what it carries."""
    source = """
    @group(64) @grid(len(counts))
    kernel wander<HALVES: bool>(a: [m, k]f16, b: [n, k]f16, corners: [_count, 7, 2]u32,
                                counts: []u32, c: [_count, 64, 32]mut f32, seen: []mut u32) {
      shared left: tile<f16, 32, 32>;
      shared right: tile<f16, 32, 32>;
      var total: u32 = 0;
      for row in 0..m step 32 {
        var sums: accumulator<f32, 32, 32>;
        tile_load(left, a, [row, 0]);
        @stages(2) for trip in 1..counts[group_id(0)] {
          let corner = corners[group_id(0), trip, ..];
          tile_load(right, b, [corner[0], corner[1]]);
          const if HALVES { for at in sums { sums[at] *= 0.5; } }
          total = total * 3 + trip;
          tile_mma(sums, left, right);
        }
        tile_store(sums, c[group_id(0), .., ..], [row, 0]);
      }
      if local_id(0) == 0 { seen[group_id(0)] = total; }
    }"""
    a, b = small(rng, "f16", 64, 48), small(rng, "f16", 100, 48)
    counts = np.uint32([0, 1, 2, 3, 4] + [7] * 18)
    corners = np.zeros((len(counts), 7, 2), np.uint32)
    corners[..., 0] = rng.integers(0, 69, corners.shape[:2])
    # Past the last row, past the last column, or misaligned, in each trip in turn.
    for index, corner in enumerate([(80, 0), (0, 24), (0, 3)] * 6):
        corners[5 + index, 1 + index // 3] = corner
    outputs = Out("f32", (len(counts), 64, 32)), Out("u32", len(counts))
    c, seen = runner.run(source, "wander", a, b, corners, counts, *outputs, HALVES=halves)
    padded = np.pad(b, 32)[32:, 32:]
    for group, count in enumerate(counts.tolist()):
        sums, total = np.zeros((64, 32)), 0
        for row, column in corners[group, 1:count].tolist():
            right = padded[row : row + 32, column : column + 32]
            sums = sums * (0.5 if halves else 1) + times(a[:, :32], right.T)
        for trip in [*range(1, count)] * 2:
            total = total * 3 + trip
        assert_values(c[group], sums)
        assert seen[group] == total


@pytest.mark.full
def test_the_manual_s_gather(runner, rng):
    examples = re.findall(r"```kc\n(.*?)```", (ROOT / "docs/tiles.md").read_text(), re.DOTALL)
    (source,) = (example for example in examples if "kernel picked" in example)
    m, n, k = 70, 66, 80
    x, picks = small(rng, "f16", 20, k), rng.integers(0, 20, m, np.uint32)
    w, scales = rng.integers(0, 16, (n, k)), small(rng, "f16", n) / np.float16(2)
    nibbles = w.astype(kernelc.dtype("u4"))
    y = runner.run(source, "picked", x, picks, nibbles, scales, Out("f32", (m, n)))
    assert_values(y, times(x[picks], (w - 8).T * scales))


# Stores after a pipeline, which the copy engine may make


@cases(
    "type rows columns group",
    ("f16", 64, 96, 128),
    ("f32", 128, 64, 256),
    ("f32", 192, 32, 256),
    ("f8e5m2", 64, 32, 128),
)
def test_a_store_keeps_to_its_view(runner, rng, quick_driver, type, rows, columns, group):
    a, w = small(rng, "f16", rows, 96), small(rng, "f16", columns, 96)
    sizes = [(rows, columns), (rows - 3, 16), (5, columns - 5), (0, 16), (17, 0), (rows + 9, 160)]
    # Some start or end within a chunk of 16 bytes.
    corners = [(210 * index, left) for index, left in enumerate([0, 16, 32, 0, 16, 3])]
    edges = [(y, y + h, x, x + wide) for (y, x), (h, wide) in zip(corners, sizes, strict=True)]
    c = np.full((210 * len(edges), 176), 2, kernelc.dtype(type))
    expected = c.copy()
    for top, bottom, left, right in edges:
        part = times(a, w.T)[: bottom - top, : right - left]
        expected[top:, left:][: part.shape[0], : part.shape[1]] = part
    generics = {"ROWS": rows, "COLUMNS": columns, "GROUP": group}
    edges = np.array(edges, np.uint32)
    actual = run_if_it_fits(runner, KERNELS, "place_products", a, w, edges, c, **generics)
    assert_values(actual, expected)


def test_stores_that_overlap_keep_their_order(runner, rng, quick_driver):
    a, w = small(rng, "f16", 64, 96), small(rng, "f16", 32, 96)
    expected = np.zeros((80, 48))
    expected[:64, :32] = times(a, w.T)
    expected[16:, 16:] = times(a, w.T) + 1
    actual = runner.run(KERNELS, "store_twice", a, w, np.zeros((80, 48), np.float32))
    assert_values(actual, expected)
