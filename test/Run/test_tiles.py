"""Tiles, and the standard matmul, against NumPy in float64.

Most inputs are small integers, whose sums are exact in any order and on any matrix unit. So those
tests demand equal values, and one misplaced element fails them.
"""

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc, module_of
from harness.products import is_real_gpu, poison, small, sum_type

MATMUL = """
import "std/matmul.kc";
fn scale_and_shift(sum: i32, row: u32, column: u32, data: []f32) -> bf16 {
  assert(column + 1 < len(data));
  return f32(sum) * data[0] + data[column + 1] - f32(row);
}
fn shift(sum: f32, row: u32, column: u32, data: []f32) -> f8e4m3 {
  return saturate<f8e4m3>(sum + data[column]);
}
"""
TYPES = ["f16", "bf16", "f8e4m3", "f8e5m2", "i8", "f32"]


def times(a, b):
    return a.astype(np.float64) @ b.astype(np.float64).swapaxes(-1, -2)


def assert_values(actual, expected, what=""):
    expected = expected.astype(actual.dtype).astype(np.float64)
    np.testing.assert_array_equal(actual.astype(np.float64).reshape(expected.shape), expected, what)


def sizes(runner, *usual):
    """A GPU also gets more groups than it can run at once."""
    return [*usual, *([(2100, 2312, 328)] if is_real_gpu(runner) else [])]


def check_product(runner, rng, source, result, shape, gap=0, skip=0, **generics):
    """Rows are `gap` elements further apart than they need be, and start `skip` into a buffer."""
    m, n, k = shape
    a, b = (small(rng, source, skip + rows * (k + gap)) for rows in (m, n))
    c = runner.buffer(Out(result, skip + m * (n + gap)))
    views = [runner.buffer(a)[skip:], runner.buffer(b)[skip:], c[skip:]]
    runner.launch("tiles.kc", "product", *views, m, n, k, k + gap, n + gap, **generics)
    expected = poison(result, len(c))
    a, b = (x[skip:].reshape(rows, k + gap)[:, :k] for x, rows in ((a, m), (b, n)))
    expected[skip:].reshape(m, n + gap)[:, :n] = times(a, b) + 0.0
    assert_bits(c.download(), expected, what=f"{shape}, {gap=}, {skip=}")


@pytest.mark.parametrize("type", TYPES)
def test_product_at_any_shape_and_alignment(runner, rng, type):
    depth = {"DEPTH": 16} if type == "f32" else {}
    for shape in sizes(runner, (64, 64, 128), (65, 80, 48), (3, 67, 37), (5, 4, 0)):
        check_product(runner, rng, type, sum_type(type), shape, **depth)
    for gap, skip in [(16, 0), (3, 0), (0, 1)]:
        check_product(runner, rng, type, sum_type(type), (33, 16, 48), gap, skip, **depth)


@pytest.mark.parametrize(
    ("source", "tile", "result"),
    [("f32", "bf16", "bf16"), ("f8e4m3", "f16", "f8e5m2"), ("i8", "i8", "i16")],
)
def test_loads_and_stores_convert(runner, rng, source, tile, result):
    for shape in [(70, 64, 64), (9, 71, 35)]:
        check_product(runner, rng, source, result, shape, T=tile)


def test_a_load_rounds_to_the_tile(runner):
    a, b = np.float32([1.1, 300]), np.float32([1, 1])
    c = runner.run("tiles.kc", "product", a, b, Out("f32", 1), 1, 1, 2, 2, 1, T="f8e4m3")
    assert c[0] == 1.125 + 288


SHAPES = [
    ("f16", 16, 16, 16, 32, 1),
    ("f16", 16, 16, 16, 256, 2),
    ("bf16", 32, 128, 16, 64, 2),
    ("i8", 128, 16, 64, 128, 5),
    ("f16", 32, 64, 48, 64, 2),
    pytest.param("bf16", 64, 32, 256, 256, 2, marks=pytest.mark.full),
    pytest.param("bf16", 128, 256, 64, 256, 4, marks=pytest.mark.full),
    pytest.param("f16", 256, 128, 32, 256, 3, marks=pytest.mark.full),
    pytest.param("f16", 128, 128, 64, 512, 1, marks=pytest.mark.full),
    pytest.param("f16", 128, 64, 32, 1024, 3, marks=pytest.mark.full),
    pytest.param("f8e4m3", 256, 128, 128, 256, 3, marks=pytest.mark.full),
    pytest.param("f8e5m2", 64, 256, 256, 128, 2, marks=pytest.mark.full),
]


@pytest.mark.parametrize(("type", "rows", "columns", "depth", "group", "stages"), SHAPES)
def test_shapes_of_tile_and_group(runner, rng, type, rows, columns, depth, group, stages):
    generics = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, "GROUP": group, "STAGES": stages}
    result = "i32" if type == "i8" else "bf16"
    try:
        for shape in sizes(runner, (rows + 1, columns + 8, 5 * depth + 16)):
            check_product(runner, rng, type, result, shape, **generics)
    except kernelc.UnsupportedError as refusal:
        if "limit" not in str(refusal) or (rows * columns <= 4096 and depth <= 64):
            raise
        pytest.skip("these tiles are too large for the device")


def test_windows_have_zeros_past_every_edge(runner, rng):
    a = small(rng, "f16", 40 * 48 - 9)
    last = 2**32 - 1

    def window(rows, columns, stride, first, count):
        result = np.zeros((count, 32))
        for r in range(first[0], min(first[0] + count, rows)):
            if r * stride + columns <= len(a):
                row = a[r * stride : r * stride + columns][first[1] :][:32]
                result[r - first[0], : len(row)] = row
        return result

    for *matrix, first, second in [
        (30, 40, 48, (0, 8), (20, 16)),
        (30, 40, 48, (1, 3), (2, 5)),
        (last, 40, 48, (0, 0), (30, 0)),
        (30, 40, 48, (last - 7, 0), (0, 0)),
        (30, 40, 48, (0, last - 7), (0, 0)),
        (20, 24, 0, (0, 0), (8, 0)),
        (50, 32, 8, (0, 0), (40, 0)),
        (9, 32, 2**31, (0, 0), (0, 0)),
        (9, 5000, 48, (0, 0), (0, 0)),
    ]:
        places = [list(first), list(second)]
        c = runner.run("tiles.kc", "windows", a, Out("f32", 64 * 16), *matrix, *places)
        expected = 2 * times(window(*matrix, first, 64), window(*matrix, second, 16))
        assert_values(c, expected, f"{matrix}, {places}")


def test_batches_with_depths_of_their_own(runner, rng):
    depths = np.uint32([72, 0, 200, 5, 64] * (60 if is_real_gpu(runner) else 1))
    m, n, k = 66, 20, 72
    a, b = small(rng, "f16", len(depths), m, k), small(rng, "f16", len(depths), n, k)
    c = runner.run("tiles.kc", "batched", a, b, depths, Out("f32", len(depths) * m * n), m, n, k)
    expected = [
        1 + times(x[:, :depth], y[:, :depth]) if depth <= k else poison("f32", m, n)
        for x, y, depth in zip(a, b, depths, strict=True)
    ]
    assert_values(c, np.array(expected))


def test_two_accumulators_in_one_loop(runner, rng):
    for m, n, k in sizes(runner, (200, 40, 40)):
        x, gate, up = (small(rng, "bf16", rows, k) for rows in (m, n, n))
        outputs = Out("f32", m * n), np.zeros(m, np.uint32)
        y, positive = runner.run("tiles.kc", "gated", x, gate, up, *outputs, m, n, k)
        gates, places = times(x, gate), np.subtract.outer(np.arange(m), np.arange(n))
        assert_values(y, np.where(gates > 0, gates * times(x, up), places))
        assert_values(positive, (gates > 0).sum(axis=1))


def test_a_product_feeds_another(runner, rng):
    m, n = 64 * (700 if is_real_gpu(runner) else 2), 96
    q, keys, v = small(rng, "f16", m, 32), small(rng, "f16", n, 32), small(rng, "f16", 16, n)
    q[::128, 5] = 4
    y = runner.run("tiles.kc", "chained", q, keys, v, Out("f32", m * 16))
    largest = np.repeat(q.reshape(-1, 64 * 32)[:, :128].max(axis=1), 64)
    scores = times(q, keys) - largest[:, None]
    assert_values(y, times(scores * np.repeat([0.25, 0.5, 1], 32), v))


def test_tile_operations_order_memory(runner, rng):
    a, counts = small(rng, "f16", 64, 80), (np.arange(128) % 2).astype(np.uint32)
    c = runner.run("tiles.kc", "dependent", a, counts, Out("f32", 64 * 64))
    square = times(a[:, :64], a[:, :64])
    assert_values(c, square + square[::-1])


@pytest.mark.parametrize("type", ["u8", "f64"])
def test_an_accumulator_without_a_product(runner, type):
    y = runner.run("tiles.kc", "positions", Out(type, 20 * 21), 20, 21)
    expected = poison(type, 20, 21)
    expected[1:17, 2:] = np.add.outer(3 * np.arange(16), np.arange(19))
    assert_bits(y, expected.reshape(-1))


def test_the_manual_example(runner, rng):
    m, n, k = 70, 72, 40
    x, w, bias = small(rng, "bf16", m, k), small(rng, "bf16", n, k), small(rng, "f32", n)
    y = runner.run("linear.kc", "linear", x, w, bias, Out("f8e4m3", m * n), m, n, k)
    value = times(x, w) + bias
    expected = value / (1 + np.exp(-value))
    np.testing.assert_allclose(y.astype(np.float64).reshape(m, n), expected, 2**-4, 2**-10)


def matmul(runner, a, b, result, **options):
    (m, k), n = a.shape, len(b)
    c = runner.run(MATMUL, "matmul", a.ravel(), b.ravel(), Out(result, m * n), m, n, k, **options)
    return c.reshape(m, n)


def tolerance(type, k, fp):
    """As docs/tiles.md has it: a share of the sum of the products' magnitudes."""
    if type.startswith("f8") and fp != "exact":
        return k * 2**-23 + (k if fp == "fast" else min(k, 128)) * 2**-13
    return k * 2**-23


@pytest.mark.parametrize("type", TYPES)
def test_matmul_on_random_data(runner, rng, type):
    usual = [(1, 1, 1), (67, 35, 77), (40, 72, 96), (0, 5, 3), (3, 5, 0)]
    large = [(513, 520, 144)] if runner.name == "cpu" else []
    for m, n, k in sizes(runner, *usual, *large):
        if type == "i8":
            a, b = (rng.integers(-128, 128, (rows, k), np.int8) for rows in (m, n))
        else:
            a, b = (rng.standard_normal((rows, k)).astype(kernelc.dtype(type)) for rows in (m, n))
        error = np.abs(matmul(runner, a, b, sum_type(type)) - times(a, b))
        bound = 0 if type == "i8" else tolerance(type, k, "precise") * times(abs(a), abs(b))
        assert (error <= bound).all(), (m, n, k, error.max())


@pytest.mark.parametrize("type", ["bf16", "f8e4m3"])
def test_matmul_is_exact_on_small_integers(runner, rng, type):
    for fp in ("precise", "fast") if is_real_gpu(runner) else ("fast",):
        for m, n, k in sizes(runner, (33, 70, 50)):
            a, b = small(rng, type, m, k), small(rng, type, n, k)
            assert_values(matmul(runner, a, b, "bf16", fp=fp), times(a, b), f"{m, n, k}, {fp}")


@pytest.mark.plain
def test_long_sums_of_fp8_do_not_stall(runner):
    """Kept in 13 bits, a sum would stop growing once it is 2^14 times its terms."""
    k = 128 * (512 if is_real_gpu(runner) else 2)
    a = np.ones((2, k), kernelc.dtype("f8e4m3"))
    a[:, 0] = 448
    b = a.copy()
    exact = 448 * 448 + k - 1
    assert np.abs(matmul(runner, a, b, "f32") - exact).max() <= 128


@pytest.mark.parametrize("type", ["bf16", "f32"])
def test_exact_sums_take_their_terms_in_order(runner, rng, type):
    m, n, k = 20, 18, 44
    a, b = (
        (rng.standard_normal((rows, k)) * 2.0 ** rng.integers(-70, 10, (rows, 1)))
        .astype(np.float32)
        .astype(kernelc.dtype(type))
        for rows in (m, n)
    )
    expected = np.zeros((m, n), np.float32)
    for at in range(k):
        expected += np.outer(a[:, at].astype(np.float32), b[:, at].astype(np.float32))
    assert_bits(matmul(runner, a, b, "f32", fp="exact"), expected)


def test_matmul_of_misaligned_views(runner, rng):
    m, n, k = 9, 11, 32
    a, b = small(rng, "bf16", 1 + m * k), small(rng, "bf16", 3 + n * k)
    c = runner.buffer(Out("bf16", m * n + 2))
    runner.launch(MATMUL, "matmul", runner.buffer(a)[1:], runner.buffer(b)[3:], c[1:-1], m, n, k)
    expected = poison("bf16", m * n + 2)
    expected[1:-1] = times(a[1:].reshape(m, k), b[3:].reshape(n, k)).ravel() + 0.0
    assert_bits(c.download(), expected)


def test_matmul_with_an_epilogue(runner, rng):
    for m, n, k in sizes(runner, (35, 70, 48)):
        a, b, data = small(rng, "i8", m, k), small(rng, "i8", n, k), small(rng, "f32", n + 1)
        data[0] = 0.5
        arguments = a.ravel(), b.ravel(), data, Out("bf16", m * n), m, n, k
        if runner.name != "webgl":
            c = runner.run(MATMUL, "matmul_fused", *arguments, Epilogue="scale_and_shift")
            assert_values(c, times(a, b) * 0.5 + data[1:] - np.arange(m)[:, None])

        a, b = (x.astype(kernelc.dtype("bf16")) for x in (a, 8 * b))
        arguments = a.ravel(), b.ravel(), data, Out("f8e4m3", m * n), m, n, k
        c = runner.run(MATMUL, "matmul_fused", *arguments, Epilogue="shift")
        assert_values(c, np.clip(times(a, b) + data[:-1], -448, 448))


@pytest.mark.plain
def test_matmul_checks_its_sizes(runner):
    x = np.zeros(6, np.float32)
    with pytest.raises(kernelc.Error, match=r"len\(b\) == n \* k"):
        runner.run(MATMUL, "matmul", x, x, Out("f32", 6), 2, 3, 3)


@pytest.mark.compiler
def test_matmul_checks_the_shapes_that_its_arrays_came_with(rng):
    m, n, k = 6, 4, 8
    a, b = small(rng, "f32", m, k), small(rng, "f32", n, k)
    device = kernelc.Device("ref")

    def product(a_shape, b_shape, c_shape):
        c = np.zeros(c_shape, np.float32)
        kernelc.std.matmul(a.reshape(a_shape), b.reshape(b_shape), c, m, n, k, device=device)
        return c

    # Flat; in batches; with rows that are split, as into heads; and with rows that are joined.
    for shapes in [
        (-1, -1, m * n),
        ((2, 3, k), (n, k), (2, 3, n)),
        ((m, 2, 4), (n, 4, 2), (m, 2, 2)),
        ((3, 2 * k), (1, -1), (2, 3 * n)),
    ]:
        assert_values(product(*shapes), times(a, b))
    for *shapes, words in [
        ((m, k), (k, n), (m, n), r"n_by_k_else_use_gemm.*row_length\(b\) is 4"),
        ((k, m), (n, k), (m, n), r"has_rows_of\(k, row_length\(a\)\)"),
        ((m, k), (n, k), (n, m), r"has_rows_of\(n, row_length\(c\)\)"),
    ]:
        with pytest.raises(kernelc.Error, match=words):
            product(*shapes)

    # A column is its own transpose, and a transposed view has the shape that it shows.
    c = np.zeros(m, np.float32)
    kernelc.std.matmul(a, b[0].reshape(k, 1), c, m, 1, k, device=device)
    assert_values(c, a @ b[0])
    c = np.zeros((m, n), np.float32)
    kernelc.std.matmul(a, b.T.copy().T, c, m, n, k, device=device)
    assert_values(c, times(a, b))


@pytest.mark.compiler
def test_a_file_uses_both_matmuls(rng):
    both = kernelc.compile("""
        import "std/matmul.kc" as dense;
        import "std/matvec.kc";
        recipe both(x: []f32, w: []f32, y: []mut f32, z: []mut f32) {
          dense.matmul(x, w, y, 2, 3, 32);
          matmul(w, x, z, 32, 2);
        }""").both
    x, w = small(rng, "f32", 2, 32), small(rng, "f32", 3, 32)
    y, z = np.zeros((2, 2, 3), np.float32)
    both(x, w, y, z, device=kernelc.Device("ref"))
    assert_values(y, times(x, w))
    assert_values(z, times(x, w))


@pytest.mark.compiler
@pytest.mark.plain
def test_a_device_uses_matrix_units_that_it_has(runner, capsys):
    if "matrix" not in runner.features:
        pytest.skip("the device has no matrix units")
    text = (ROOT / "test/Run/kernels/tiles.kc").read_text()

    def remarks(type):
        module = kernelc.compile(text, remarks=True)
        x, y = runner.buffer(Out(type, 1)), runner.buffer(Out("f32", 1))
        module.product.specialize(DEPTH=16)(x, x, y, 1, 1, 1, 1, 1)
        return capsys.readouterr().err

    assert "does not use the matrix units" not in remarks("f16")
    assert "does not use the matrix units" in remarks("f32")


@pytest.mark.plain
def test_random_tiles_and_sizes(runner):
    rng = np.random.default_rng(7)
    checked = 0
    while checked < (40 if is_real_gpu(runner) else 3):
        largest = 8 if is_real_gpu(runner) else 6
        rows, columns, depth, group = (2 ** int(n) for n in rng.integers([4, 4, 5, 5], largest + 1))
        type, result = rng.choice(TYPES), rng.choice(["f32", "bf16", "f8e5m2"])
        if not 1 <= rows * columns // group <= (128 if "matrix" in runner.features else 16):
            continue
        generics = {"ROWS": rows, "COLUMNS": columns, "DEPTH": depth, "GROUP": group}
        generics["STAGES"] = int(rng.integers(1, 6))
        unit = int(rng.choice([1, 16]))
        shape = [unit * int(rng.integers(1, 6 * side // unit)) for side in (rows, columns, depth)]
        try:
            result = "i32" if type == "i8" else str(result)
            check_product(runner, rng, str(type), result, shape, **generics)
            checked += 1
        except kernelc.UnsupportedError as refusal:
            if "shared memory limit" not in str(refusal):
                raise


@pytest.mark.compiler
@pytest.mark.plain
def test_a_bundle_holds_the_whole_matmul(runner, rng):
    if runner.name == "ref":
        pytest.skip("a bundle has no code for the interpreter")
    source = module_of(MATMUL).matmul.specialize(T="f16", Y="f32")
    bundled = kernelc.compile(kernelc.bundle([source], runner.device.info.target)).matmul
    for m, n, k in sizes(runner, (20, 9, 35)):
        a, b, c = small(rng, "f16", m, k), small(rng, "f16", n, k), runner.buffer(Out("f32", m * n))
        bundled(runner.buffer(a), runner.buffer(b), c, m, n, k)
        assert_values(c.download(), times(a, b))


@pytest.mark.plain
def test_a_graph_keeps_each_launch_s_matrices(runner, rng):
    m, n, k = 16, 24, 32
    operands = [(small(rng, "f16", m, k), small(rng, "f16", n, k)) for _ in range(2)]
    buffers = [[*map(runner.buffer, (a, b, Out("f32", m * n)))] for a, b in operands]
    with runner.device.record() as graph:
        for arguments in buffers:
            runner.launch(MATMUL, "matmul", *arguments, m, n, k)
    graph.launch()
    for (a, b), arguments in zip(operands, buffers, strict=True):
        assert_values(arguments[2].download(), times(a, b))


@pytest.mark.compiler
def test_matmul_gives_the_checker_nothing_to_report(rng):
    device = kernelc.Device("ref", check=True)
    a, b, c = small(rng, "f16", 3, 5), small(rng, "f16", 7, 5), device.allocate("f32", 21)
    module_of(MATMUL).matmul(device.upload(a), device.upload(b), c, 3, 7, 5)
    assert_values(c.download(), times(a, b))


@pytest.mark.compiler
def test_the_checker_sees_into_tiles():
    device = kernelc.Device("ref", check=True)
    module = kernelc.compile("""
        @group(32) @grid(GROUPS)
        kernel k<GROUPS: u32, LOADS: bool>(x: []f16, y: []mut f32) {
          shared rows: tile<f16, 16, 16>;
          var sums: accumulator<f32, 16, 16>;
          const if LOADS { tile_load(rows, x, [3, 3], [0, 0]); }
          tile_mma(sums, rows, rows);
          tile_store(sums, y, [3, 3], [0, 0]);
        }""")
    x, y = device.upload(np.ones(9, np.float16)), device.allocate("f32", 9)
    module.k.specialize(GROUPS=1, LOADS=True)(x, y)
    assert (y.download() == 3).all()
    with pytest.raises(kernelc.Error, match="race"):
        module.k.specialize(GROUPS=2, LOADS=True)(x, y)
    with pytest.raises(kernelc.Error, match="'rows'"):
        module.k.specialize(GROUPS=1, LOADS=False)(x, y)
