"""Tile operations and the standard gemm on tensors at any strides, against NumPy in float64.

The inputs are small integers, whose sums are exact in any order and on any matrix unit.
"""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

from harness import assert_bits, kernelc, module_of
from harness.products import is_real_gpu
from harness.spans import huge_matrix

KERNELS = "tensor_tiles.kc"
MATMUL = 'import "std/matmul.kc";'

#: Each gives a view of the wanted shape, of an array that has the first shape.
LAYOUTS = {
    "dense": (lambda m, n: (m, n), lambda a: a),
    "sliced": (lambda m, n: (m + 1, n + 32), lambda a: a[1:, 16:-16]),
    "shifted": (lambda m, n: (m, n + 3), lambda a: a[:, 3:]),
    "transposed": (lambda m, n: (n, m), lambda a: a.T),
    "reversed": (lambda m, n: (m, 2 * n), lambda a: a[::-1, ::-2]),
    "spaced": (lambda m, n: (2 * n, 3 * m), lambda a: a[::2, ::-3].T),
}


def small(rng, type, shape):
    return rng.integers(-3, 3, shape, endpoint=True).astype(kernelc.dtype(type))


def times(a, b):
    # Adding 0 turns -0 into the +0 that a sum from zero gives.
    return a.astype(np.float64) @ b.astype(np.float64) + 0.0


def check_product(runner, rng, source, name, types, layouts, shape, **generics):
    """Also checks that nothing around the result changes."""
    m, n, k = shape
    shapes, views = zip(*(LAYOUTS[layout] for layout in layouts.split()), strict=True)
    arrays = [
        small(rng, type, whole(*sides))
        for type, whole, sides in zip(types, shapes, [(m, k), (k, n), (m, n)], strict=True)
    ]
    buffers = [runner.buffer(array) for array in arrays]
    arguments = [view(buffer) for view, buffer in zip(views, buffers, strict=True)]
    runner.launch(source, name, *arguments, **generics)
    a, b, c = (view(array) for view, array in zip(views, arrays, strict=True))
    c[...] = times(a, b)
    assert_bits(buffers[2].download(), arrays[2], what=f"{layouts}, {shape}")


@pytest.mark.parametrize(
    ("source", "tile", "result", "layouts"),
    [
        ("bf16", "bf16", "f32", "dense transposed dense"),
        ("f16", "f16", "f16", "sliced dense sliced"),
        ("i8", "i8", "i32", "transposed sliced transposed"),
        ("f32", "bf16", "bf16", "shifted shifted reversed"),
        ("f8e4m3", "f8e4m3", "f32", "reversed spaced spaced"),
    ],
)
def test_any_strides(runner, rng, source, tile, result, layouts):
    types = source, source, result
    large = [(2100, 1064, 328)] if is_real_gpu(runner) else []
    for shape in [(68, 48, 80), (65, 35, 37), *large]:
        check_product(runner, rng, KERNELS, "product", types, layouts, shape, T=tile)


@pytest.mark.plain
@pytest.mark.parametrize("stride", [0, 8])
def test_rows_that_repeat_or_overlap(runner, rng, stride):
    m, n, k = 40, 24, 48
    a, w = (as_strided(small(rng, "f16", 400), (rows, k), (2 * stride, 2)) for rows in (m, n))
    c = runner.device.allocate("f32", (m, n))
    runner.launch(KERNELS, "product", a, w.T, c, S="f16")
    assert_bits(c.download(), times(a, w.T).astype(np.float32))


@pytest.mark.plain
@pytest.mark.parametrize("step", [1, -1])
def test_views_within_a_kernel(runner, rng, step):
    a, b = small(rng, "f16", (2, 50, 40)), small(rng, "f16", (40, 3, 24))
    c = small(rng, "f32", (3, 48, 24))
    whole = runner.buffer(c)
    views = (x[::step, :, :] for x in (runner.buffer(a), runner.buffer(b), whole))
    runner.launch(KERNELS, "batched", *views, 5)
    a, b, expected = a[::step], b[::step], c[::step]
    expected[:, 1:] = 0
    for batch in range(2):
        expected[batch, 1:46] = times(a[batch, 5:, 8:], b[8:, batch])
    assert_bits(whole.download(), c)


@pytest.mark.plain
@pytest.mark.parametrize("layout", ["rows", "columns", "reversed", "one stride"])
def test_a_span_past_32_bits(runner, rng, layout):
    rows, columns = 66_001, 65_536
    whole = huge_matrix(runner, "i8", rows, columns)
    far = {
        "rows": whole[::6000, :48],
        "columns": whole[::6000, :48].T,
        "reversed": whole[::-6000, 95::-2],
        "one stride": whole[::66_000, :48],
    }[layout]
    m, n = far.shape
    # Sums of four such products fit in i8.
    a, b = small(rng, "i8", (m, 4)), small(rng, "i8", (4, n))
    runner.launch(KERNELS, "product", runner.buffer(a), runner.buffer(b), far)
    assert_bits(far.download(), times(a, b).astype(np.int8))
    square = runner.device.allocate("i32", (m, m))
    runner.launch(KERNELS, "product", far, far.T, square)
    assert_bits(square.download(), times(times(a, b), times(a, b).T).astype(np.int32))


@pytest.mark.compiler
@pytest.mark.plain
def test_a_bundle_takes_any_strides(runner, rng):
    if runner.name == "ref":
        pytest.skip("a bundle has no code for the interpreter")
    source = module_of(KERNELS).product.specialize(S="f16")
    options = {"arch": runner.device.info.arch} if runner.name == "cuda" else {}
    bundled = kernelc.compile(kernelc.bundle([source], runner.device.info.target, **options))
    a, b = small(rng, "f16", (20, 40)), small(rng, "f16", (40, 12))
    for step in (1, -1):
        c = runner.device.allocate("f32", (20, 12))
        bundled.product(runner.buffer(a)[:, ::step], runner.buffer(b), c[::step, :])
        assert_bits(c.download()[::step], times(a[:, ::step], b).astype(np.float32))


@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "result", "layouts"),
    [
        ("bf16", "bf16", "dense transposed dense"),
        ("f16", "f32", "dense dense dense"),
        ("i8", "f32", "transposed sliced transposed"),
        ("f32", "i32", "reversed shifted sliced"),
        ("f64", "f64", "transposed dense reversed"),
    ],
)
def test_gemm(runner, rng, type, result, layouts):
    large = [(2100, 2312, 336)] if is_real_gpu(runner) else []
    if runner.name == "cpu" and type == "f16":
        large = [(513, 520, 144)]
    for shape in [(35, 72, 48), (9, 11, 21), (3, 5, 0), (0, 5, 16), *large]:
        check_product(runner, rng, MATMUL, "gemm", (type, type, result), layouts, shape)


@pytest.mark.compiler
def test_gemm_is_a_standard_kernel_that_the_checker_passes(rng):
    device = kernelc.Device("ref", check=True)
    for k in (5, 8):
        a, b, c = small(rng, "f16", (3, k)), small(rng, "f16", (k, 7)), np.zeros((3, 7), np.float32)
        kernelc.std.gemm(a, b, c, device=device)
        assert_bits(c, times(a, b).astype(np.float32))
    with pytest.raises(kernelc.Error, match=r"\[7, 8\].*\[3, 8\]"):
        kernelc.std.gemm(a, b.T, c, device=device)
