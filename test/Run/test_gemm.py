"""The standard products on tensors, against NumPy in float64.

Most inputs are small integers and powers of two, whose sums are exact in any order and on any
matrix unit. So those tests demand equal values, and one misplaced term fails them.
"""

import re

import ml_dtypes
import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc
from harness.products import is_real_gpu, poison, small

SOURCE = """
import "std/matmul.kc";
import "std/gemm_shapes.kc";
import "std/formats.kc";

fn shift(sum: f32, row: u32, column: u32, data: []f32) -> f16 {
  return max(sum + data[column] - f32(row), 0.0);
}

fn of_blocks(w: []Q8_0, scales: []f32, zeros: []f32, run: u32, index: u32) -> f16 {
  return w[run].d * f32(w[run].q[index]);
}
"""
Q8_0 = "Q8_0{d:f16,q:[32]i8}"
#: On so small a GPU, small matrices get the tiles that large ones would.
SMALL_GPU = {"MULTIPROCESSORS": 2}


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


def powers(rng, type, *shape):
    return (2.0 ** rng.integers(-2, 2, shape)).astype(kernelc.dtype(type))


def f64(x):
    return x.astype(np.float64)


def assert_values(actual, expected, what=""):
    np.testing.assert_array_equal(f64(actual), f64(expected.astype(actual.dtype)), str(what))


def laid_out(runner, x, layout):
    """A buffer with the values of `x`, whose rows lie together for "N" and columns for "T"."""
    if layout == "N":
        return runner.buffer(x)
    return runner.buffer(x.swapaxes(-1, -2).copy()).transpose()


def real_sizes(runner, *sizes):
    return sizes if is_real_gpu(runner) else ()


def deep(runner):
    """Enough terms that a small product is split along K. Tensor cores need more to gain by it."""
    return 4096 if "matrix" in runner.features else 1024


def check_gemm(runner, rng, type, layouts, m, n, k, **options):
    a, b = small(rng, type, m, k), small(rng, type, k, n)
    operands = [laid_out(runner, x, layout) for x, layout in zip((a, b), layouts, strict=True)]
    c = runner.run(SOURCE, "gemm", *operands, Out("f32", (m, n)), **options)
    assert_values(c, f64(a) @ f64(b), (m, n, k))


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize("layouts", ["NT", "NN", "TT", "TN"])
def test_each_layout(runner, rng, layouts):
    large = real_sizes(runner, (1, 4104, 4096), (520, 4096, 1032), (264, 248, 16392))
    for sizes in [(40, 72, 88), *large]:
        check_gemm(runner, rng, "bf16", layouts, *sizes)


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize("type", ["f16", "f8e4m3", "i8", "f32"])
@pytest.mark.parametrize("layouts", ["NT", "NN", "TT", "TN"])
def test_each_shape_of_tile(runner, rng, type, layouts):
    few_rows = [(3, 50, 8400), (60, 112, 80), (48, 240, 48)]
    on_cpu = [(1000, 1001, 40), (500, 1001, 136)] if runner.name == "cpu" else []
    for sizes in [*few_rows, (120, 250, 37), (112, 368, 144), (240, 496, 80), *on_cpu]:
        check_gemm(runner, rng, type, layouts, *sizes, **SMALL_GPU)


@pytest.mark.plain
@pytest.mark.parametrize("name", ["gemm_fused", full("matmul_fused")])
def test_an_epilogue_sees_the_whole_sum(runner, rng, name):
    """The deep product is split along K, and the shallow one is not."""
    for m, n, k in [(3, 21, deep(runner) + 8), (5, 70, 40), *real_sizes(runner, (130, 70, 40000))]:
        a, w, bias = small(rng, "f16", m, k), small(rng, "f16", n, k), small(rng, "f32", n)
        if name == "gemm_fused":
            arguments = a, laid_out(runner, w.T, "T"), bias, Out("f16", (m, n))
        else:
            arguments = a, w, bias, Out("f16", (m, n)), m, n, k
        c = runner.run(SOURCE, name, *arguments, Epilogue="shift")
        assert_values(c, np.maximum(f64(a) @ f64(w).T + bias - np.arange(m)[:, None], 0), k)


@pytest.mark.plain
def test_only_exact_keeps_the_order_of_a_deep_sum(runner):
    """After 2^24, each 1 is lost, unless it belongs to a later piece of K."""
    k = deep(runner)
    a, b = np.ones((1, k), np.float32), np.ones((k, 1), np.float32)
    a[0, 0] = 2**24
    in_order = runner.run(SOURCE, "gemm", a, b, Out("f32", (1, 1)), fp="exact")
    assert in_order.item() == 2**24
    if runner.name != "webgl":
        assert 2**24 + k / 2 <= runner.run(SOURCE, "gemm", a, b, Out("f32", (1, 1))).item()


@pytest.mark.full
@pytest.mark.plain
def test_split_sums_are_accurate_and_repeat(runner, rng):
    for m, n, k in [(3, 21, deep(runner) + 8), *real_sizes(runner, (250, 260, 65536))]:
        a, w = (rng.standard_normal((rows, k)).astype(np.float16) for rows in (m, n))
        arguments = a, laid_out(runner, w.T, "T"), Out("f32", (m, n))
        first, second = (runner.run(SOURCE, "gemm", *arguments) for _ in range(2))
        assert_bits(first, second)
        assert (
            abs(first - f64(a) @ f64(w).T) <= k * 2.0**-23 * (abs(f64(a)) @ abs(f64(w)).T)
        ).all()


@pytest.mark.plain
@pytest.mark.parametrize(("type", "layout"), [("f16", "N"), full("i8", "T")])
def test_batched(runner, rng, type, layout):
    for count, m, n, k in [
        (3, 19, 40, 48),
        (0, 19, 40, 48),
        *real_sizes(runner, (40, 520, 392, 80)),
    ]:
        a, b = small(rng, type, count, m, k), small(rng, type, count, k, n)
        c = runner.run(
            SOURCE, "gemm_batched", a, laid_out(runner, b, layout), Out("f32", (count, m, n))
        )
        assert_values(c, f64(a) @ f64(b))


@pytest.mark.full
@pytest.mark.plain
def test_batched_with_a_broadcast_operand(runner, rng):
    a, b = small(rng, "f16", 3, 19, 48), small(rng, "f16", 48, 40)
    c = runner.device.allocate("f32", (3, 19, 40))
    each = np.broadcast_to(b, (3, 48, 40))
    runner.launch(SOURCE, "gemm_batched", runner.buffer(a), each, c)
    assert_values(c.download(), f64(a) @ f64(b))


def check_grouped(runner, rng, layout, m, n, k, offsets, index="u32", **options):
    a, b = small(rng, "bf16", m, k), small(rng, "bf16", len(offsets) - 1, k, n)
    given = np.array(offsets, kernelc.dtype(index))
    arguments = a, laid_out(runner, b, layout), given, Out("f32", (m, n))
    c = runner.run(SOURCE, "gemm_grouped", *arguments, **options)
    expected = poison("f32", m, n)
    bounds = np.clip(np.maximum.accumulate(offsets), 0, m)
    for weights, top, bottom in zip(b, bounds, bounds[1:], strict=False):
        expected[top:bottom] = f64(a[top:bottom]) @ f64(weights)
    assert_values(c, expected, offsets)


@pytest.mark.plain
@pytest.mark.parametrize("layout", [full("N"), "T"])
def test_grouped(runner, rng, layout):
    check_grouped(runner, rng, layout, 90, 72, 40, [0, 0, 67, 68, 68, 90])
    for m, n, k in real_sizes(runner, (5000, 1032, 520), (9, 4096, 520)):
        check_grouped(runner, rng, layout, m, n, k, [0, *np.sort(rng.integers(0, m, 7)), m])


@pytest.mark.plain
def test_grouped_with_bad_offsets(runner, rng):
    """A row that no expert has keeps its value, and none is written twice."""
    for offsets in ([3, 40, 20, 50, 50, 80], [0, 7, 2**32 - 1, 9, 0, 90], [500, 0, 1, 2, 3, 4]):
        check_grouped(runner, rng, "T", 90, 72, 40, offsets)
    a, b = small(rng, "bf16", 4, 8), small(rng, "bf16", 2, 8, 4)
    with pytest.raises(kernelc.Error, match=r"bounds == experts \+ 1"):
        runner.run(SOURCE, "gemm_grouped", a, b, np.uint32([0, 4]), Out("f32", (4, 4)))


@pytest.mark.plain
@pytest.mark.parametrize(("index", "large"), [("i64", 2**32 + 70), full("i32", 2**31 - 1)])
def test_grouped_with_signed_offsets(runner, rng, index, large):
    check_grouped(runner, rng, "T", 90, 72, 40, [-large, 7, -1, 67, large, 80], index)


def check_scaled(runner, rng, type, layout, m, n, k, **options):
    a, b, blocks = small(rng, type, m, k), small(rng, type, k, n), -(-k // 128)
    a_scales, b_scales = powers(rng, "f32", m, blocks), powers(rng, "f32", blocks, -(-n // 128))
    arguments = a, a_scales, laid_out(runner, b, layout), laid_out(runner, b_scales, layout)
    c = runner.run(SOURCE, "gemm_scaled", *arguments, Out("f32", (m, n)), **options)
    left = f64(a) * a_scales.repeat(128, 1)[:, :k]
    right = f64(b) * b_scales.repeat(128, 0).repeat(128, 1)[:k, :n]
    assert_values(c, left @ right, (m, n, k))


@pytest.mark.plain
def test_scaled(runner, rng):
    large = real_sizes(runner, (1030, 2100, 1040), (40, 300, 16384))
    for sizes in [(35, 140, 272), (3, 20, deep(runner) + 16), *large]:
        check_scaled(runner, rng, "f8e4m3", "T", *sizes)


def check_int4(runner, rng, type, block, m, n, k, **options):
    a, q = small(rng, type, m, k), rng.integers(0, 16, (n, k), np.uint8)
    scales = powers(rng, type, n, k // block)
    zeros = (rng.integers(0, 31, scales.shape) / 2).astype(scales.dtype)
    arguments = a, runner.buffer(q.astype(kernelc.dtype("u4"))), scales, zeros, Out("f32", (m, n))
    c = runner.run(SOURCE, "gemm_int4", *arguments, BLOCK=block, **options)
    weights = (q - f64(zeros).repeat(block, 1)) * f64(scales).repeat(block, 1)
    assert_values(c, f64(a) @ weights.T, (m, n, k))


@pytest.mark.plain
@pytest.mark.parametrize(("type", "block"), [("f16", 128), full("bf16", 32)])
def test_int4(runner, rng, type, block):
    large = real_sizes(runner, (16, 4100, 4096), (50, 4100, 1024), (520, 4100, 1024))
    for sizes in [(5, 70, 3 * block), (1, 9, deep(runner) + 128), *large]:
        check_int4(runner, rng, type, block, *sizes)


@pytest.mark.plain
@pytest.mark.parametrize("type", ["f16", full("bf16")])
def test_int4_with_the_largest_scales(runner, type):
    """The weights are finite, though those of other codes would not be."""
    dtype = kernelc.dtype(type)
    scales = np.full((2, 3), ml_dtypes.finfo(dtype).max, dtype)
    q = np.repeat(np.uint8([[9], [8]]), 96, axis=1)
    w, zeros = runner.buffer(q.astype(kernelc.dtype("u4"))), np.full_like(scales, 8)
    arguments = np.eye(1, 96, dtype=dtype), w, scales, zeros, Out("f32", (1, 2))
    c = runner.run(SOURCE, "gemm_int4", *arguments, BLOCK=32)
    assert_values(c, np.array([[f64(scales[0, 0]), 0]]))


@pytest.mark.plain
@pytest.mark.parametrize("type", ["f16", full("bf16")])
def test_int4_rounds_each_weight_once(runner, rng, type):
    n, k, dtype = 20, 128, kernelc.dtype(type)
    q, zeros = rng.integers(0, 16, (n, k), np.uint8), rng.integers(-64, 65, (n, 1)).astype(dtype)
    scales = rng.standard_normal((n, 1)).astype(dtype)
    w = runner.buffer(q.astype(kernelc.dtype("u4")))
    picks = np.eye(k, dtype=dtype)[::13]
    arguments = picks.copy(), w, scales, zeros, Out("f32", (len(picks), n))
    c = runner.run(SOURCE, "gemm_int4", *arguments, BLOCK=128)
    assert_values(c, ((q - f64(zeros)) * f64(scales)).astype(dtype).T[::13])


@pytest.mark.full
@pytest.mark.plain
def test_int4_on_views(runner, rng):
    for m, n, k in [(5, 70, 256), (5, 9, deep(runner))]:
        a, q = small(rng, "f16", m, k + 3), rng.integers(0, 16, (n, k), np.uint8)
        w, ones = runner.buffer(q.astype(kernelc.dtype("u4"))), np.ones((n, k // 128), np.float16)
        scales, c = runner.buffer(ones), runner.device.allocate("f32", (n + 1, m))
        runner.launch(SOURCE, "gemm_int4", runner.buffer(a)[:, 3:], w, scales, scales, c[1:, :].T)
        assert_values(c.download(), np.vstack([np.zeros(m), (q - 1.0) @ f64(a[:, 3:]).T]))


def check_decoded(runner, rng, m, n, k, **options):
    a, bias = small(rng, "f16", m, k), small(rng, "f32", n)
    w = np.zeros((n, k // 32), kernelc.dtype(Q8_0))
    w["d"], w["q"] = powers(rng, "f16", *w.shape), small(rng, "i8", *w.shape, 32)
    arguments = a, runner.device.upload(w.ravel(), Q8_0), bias, bias, bias, Out("f16", (m, n))
    generics = {"Decode": "of_blocks", "Epilogue": "shift"}
    c = runner.run(SOURCE, "gemm_decoded", *arguments, **generics, **options)
    weights = (f64(w["d"])[..., None] * w["q"]).reshape(n, k)
    assert_values(c, np.maximum(f64(a) @ weights.T + bias - np.arange(m)[:, None], 0), (m, n, k))


@pytest.mark.plain
def test_decoded(runner, rng):
    for sizes in [(35, 70, 96), *real_sizes(runner, (3, 4100, 4128), (520, 4100, 1056))]:
        check_decoded(runner, rng, *sizes)


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize(
    "sizes",
    [
        (3, 70, 2176),
        (60, 112, 128),
        (48, 240, 384),
        (120, 250, 128),
        (112, 368, 128),
        (240, 496, 128),
    ],
)
def test_each_shape_of_tile_in_each_form(runner, rng, sizes):
    m, n, k = sizes
    check_grouped(runner, rng, "N", 2 * m, n, k, [0, m - 2, 2 * m], **SMALL_GPU)
    check_scaled(runner, rng, "f8e5m2", "T", *sizes, **SMALL_GPU)
    check_scaled(runner, rng, "i8", "N", *sizes, **SMALL_GPU)
    check_int4(runner, rng, "bf16", 64, *sizes, **SMALL_GPU)
    check_decoded(runner, rng, *sizes, **SMALL_GPU)


@pytest.mark.compiler
def test_every_form_is_a_standard_kernel_that_the_checker_passes(rng):
    device, std = kernelc.Device("ref", check=True), kernelc.std
    m, n, k = 3, 5, 128
    a, b = small(rng, "f16", m, k), rng.integers(0, 16, (k, n)).astype(np.float16)
    a8, b8 = (x.astype(np.int8) for x in (a, b))
    w = device.upload(b.T.astype(np.uint8).astype(kernelc.dtype("u4")))
    ones, zeros = np.ones((n, 1), np.float16), np.zeros((n, 1), np.float16)
    unit = np.ones((m, 1), np.float32)
    for launch in (
        lambda c: std.gemm_batched(a[None], b[None], c[None], device=device),
        lambda c: std.gemm_grouped(a, b[None], np.uint32([0, m]), c, device=device),
        lambda c: std.gemm_scaled(a8, unit, b8, unit[:1], c, device=device),
        lambda c: std.gemm_int4(a, w, ones, zeros, c, device=device),
    ):
        c = np.zeros((m, n), np.float32)
        launch(c)
        assert_values(c, f64(a) @ f64(b))


@pytest.mark.compiler
def test_refusals_speak_of_the_public_recipes():
    std, x = kernelc.std, np.zeros((2, 64), np.float16)
    c, ints, unit = np.zeros((2, 2), np.float32), x.astype(np.int32), np.ones((2, 1), np.float32)
    unsigned, scales = x.astype(np.uint8), np.ones((2, 2), np.float16)
    w = kernelc.view(np.zeros((2, 32), np.uint8), "u4")
    types = "takes f16, bf16, f8e4m3, f8e5m2, f32, f64 or i8"
    for recipe, arguments, words in [
        (std.gemm, (ints, ints.T, c), types),
        (std.matmul, (ints, ints, c, 2, 2, 64), types),
        (std.gemm_batched, (ints[None], ints.T[None], c[None]), types),
        (std.gemm_grouped, (ints, ints.T[None], np.uint32([0, 2]), c), types),
        (std.gemm, (x, x.T, c > 0), "c must hold numbers"),
        (std.gemm_grouped, (x, x.T[None], np.float32([0, 2]), c), "u32, i32, u64 or i64"),
        (std.gemm_scaled, (unsigned, unit, unsigned.T, unit[:1], c), "f8e4m3, f8e5m2 or i8"),
        (
            std.gemm_int4.specialize(BLOCK=32),
            (x, w, scales, scales.T, c),
            "'zeros' of 'gemm_int4<f16,f32,32>' must be dense",
        ),
    ]:
        with pytest.raises(kernelc.Error, match=words):
            recipe(*arguments, device="ref")


@pytest.mark.compiler
def test_a_processor_multiplies_whole_registers(cli):
    """A pass that splits vectors into lanes would give the same results, many times slower."""
    source = ROOT / "docs/examples/linear.kc"
    code = cli("compile", source, "--target", "cpu", "--arch", "x86-64-v4", "--emit", "asm").stdout
    assert len(re.findall(r"vfmadd\d+ps\s.*zmm", code)) >= 64
