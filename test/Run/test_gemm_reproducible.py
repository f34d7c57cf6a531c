"""`gemm_reproducible`, bit for bit against a model in int64 and float64, and within its bound."""

import ml_dtypes
import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness.products import is_real_gpu

SOURCE = 'import "std/matmul.kc"; import "std/gemm_shapes.kc";'
#: Tiles of 64 by 64, 64 terms deep, whose kernel can split K. GEMM_PIECES then says how often.
ONE_SHAPE = {"GEMM_SHAPE": 64_064_064_0128_02_01}

pytestmark = pytest.mark.filterwarnings("ignore:(overflow|invalid value) encountered")


def full(*case):
    return pytest.param(*case, marks=pytest.mark.full)


@pytest.fixture
def seldom(runner, request):
    """The runner, for a test that would take long to compile for every software device."""
    if not (runner.name == "cpu" or is_real_gpu(runner) or request.config.option.matrix == "full"):
        pytest.skip("this device runs it with --matrix full")
    return runner


def f64(x):
    return x.astype(np.float64)


def scales(rows):
    """For each row, the least power of two of which 127 reach its largest value."""
    largest = abs(rows).max(axis=1, initial=2.0**-149, keepdims=True)
    powers = 2.0 ** np.arange(-160, 130)
    return powers[np.searchsorted(127 * powers, largest)]


def sliced(rows, count):
    rounded = [np.rint(rows / scales(rows) * 128**s).astype(np.int64) for s in range(count)]
    return [rounded[0]] + [rounded[s] - 128 * rounded[s - 1] for s in range(1, count)]


def model(a, b, result="f32", slices=2):
    """What docs/matmul.md says."""
    x, y = (np.nan_to_num(f64(each), posinf=0, neginf=0) for each in (a, b.T))
    xs, ys = sliced(x, slices), sliced(y, slices)
    levels = [sum(xs[i] @ ys[level - i].T for i in range(level + 1)) for level in range(slices)]
    total = np.rint(levels.pop() / 128).astype(np.int64)
    total += sum(level * 128**place for place, level in enumerate(reversed(levels)))
    wide = np.float64 if result == "f64" else np.float32
    c = (f64(total.astype(wide)) * scales(x) * scales(y).T / 128 ** (slices - 2)).astype(wide)
    c[~np.isfinite(f64(a)).all(axis=1), :] = np.nan
    c[:, ~np.isfinite(f64(b)).all(axis=0)] = np.nan
    return c.astype(kernelc.dtype(result))


def laid_out(runner, x, layout):
    """Rows lie together for "N", columns for "T", and neither for "S", which runs backwards."""
    if layout == "N":
        return runner.buffer(x)
    if layout == "T":
        return runner.buffer(x.T.copy()).transpose()
    spread = np.full((2 * len(x), 3 * x.shape[1]), np.nan, x.dtype)
    spread[::-2, 1::3] = x
    return runner.buffer(spread)[::-2, 1::3]


def product(runner, a, b, result="f32", layouts="NN", **options):
    operands = [laid_out(runner, x, layout) for x, layout in zip((a, b), layouts, strict=True)]
    c = Out(result, (len(a), b.shape[1]))
    return runner.run(SOURCE, "gemm_reproducible", *operands, c, **options)


def check(runner, a, b, result="f32", layouts="NN", slices=2, **options):
    c = product(runner, a, b, result, layouts, SLICES=slices, **options)
    assert_bits(c, model(a, b, result, slices), what=f"{a.shape} by {b.shape}")
    return c


def normal(rng, type, *shape):
    return rng.standard_normal(shape).astype(kernelc.dtype(type))


def awkward(rng, type, rows, k):
    """Ten special rows, and then rows of every size that the type has."""
    limits = ml_dtypes.finfo(kernelc.dtype(type))
    least, most = float(limits.smallest_subnormal), float(limits.max)
    x = rng.uniform(-1, 1, (rows, k))
    x[10:] *= np.geomspace(3 * least, most, rows - 10)[:, None]
    x[0], x[1], x[2] = 0, -0.0, np.sign(x[2]) * most
    x[3, 0], x[4, -1], x[5, k // 2] = np.inf, -np.inf, -np.nan
    # The scale doubles just after 127.
    x[6, 1], x[7, 1] = 127, -127 * (1 + float(limits.eps))
    x[8] = np.arange(k) == k - 2
    # Subnormals count beside a small normal value.
    x[9] *= float(limits.smallest_normal)
    x[9, 2] = 500 * float(limits.smallest_normal)
    return x.astype(kernelc.dtype(type))


def awkward_pair(rng, type, m=37, n=42, k=70):
    return awkward(rng, type, m, k), awkward(rng, type, n, k).T


@pytest.mark.plain
@pytest.mark.parametrize("layouts", ["TN", full("NT")])
def test_bits_over_the_whole_range(runner, rng, layouts):
    c = check(runner, *awkward_pair(rng, "bf16"), layouts=layouts)
    assert np.isnan(c[3:6]).all()
    assert np.isnan(c[:, 3:6]).all()
    assert not np.isnan(c[6:, 6:]).any()
    assert np.isinf(c).any()
    assert ((abs(c) > 0) & (abs(c) < 2.0**-126)).any()


@pytest.mark.full
@pytest.mark.parametrize("fp", ["fast", "precise", "exact"])
def test_each_mode(runner, rng, fp):
    check(runner, *awkward_pair(rng, "f32"), "bf16", fp=fp)


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "result", "layouts", "slices"),
    [
        ("f32", "f32", "TT", 3),
        ("f32", "f64", "NT", 4),
        ("bf16", "f64", "SS", 2),
        ("f16", "f16", "TN", 2),
        ("f8e4m3", "f8e5m2", "NN", 2),
        ("f8e5m2", "f8e4m3", "TT", 3),
    ],
)
def test_types_layouts_and_slices(runner, rng, type, result, layouts, slices):
    check(runner, *awkward_pair(rng, type), result, layouts, slices)
    check(runner, *awkward_pair(rng, type, 67, 13, 129), result, layouts, slices)


@pytest.mark.full
@pytest.mark.plain
def test_each_shape_of_tile(runner, rng):
    """On so small a GPU, small matrices get the tiles that large ones would."""
    for m, n, k in [(3, 50, 2100), (60, 112, 80), (48, 240, 48), (120, 250, 37), (240, 496, 80)]:
        check(runner, normal(rng, "f16", m, k), normal(rng, "f16", k, n), MULTIPROCESSORS=2)


@pytest.mark.full
@pytest.mark.plain
def test_real_sizes(runner, rng):
    if not is_real_gpu(runner):
        pytest.skip("it needs a GPU")
    for layouts, m, n, k in [
        ("NT", 4096, 4096, 4096),
        ("TN", 1000, 3001, 777),
        ("NT", 9, 515, 14336),
    ]:
        a, b = normal(rng, "bf16", m, k), normal(rng, "bf16", k, n)
        rows, columns = (rng.integers(0, side, 150) for side in (m, n))
        c = product(runner, a, b, "bf16", layouts)
        assert_bits(c[rows][:, columns], model(a[rows], b[:, columns], "bf16"))


@pytest.mark.plain
def test_a_row_has_the_same_bits_in_any_batch_and_with_k_split(seldom, rng):
    m, n, k = (2100, 2100, 4096) if is_real_gpu(seldom) else (70, 270, 1000)
    a, b = normal(rng, "bf16", m, k), normal(rng, "bf16", k, n)
    a[1] *= 2.0**40
    a[3, 5] = b[7, 4] = np.inf
    whole = product(seldom, a, b)
    for rows, columns in [(np.s_[:1], np.s_[:]), (np.s_[m - 2 :], np.s_[9:14])]:
        few = check(seldom, a[rows].copy(), b[:, columns].copy())
        assert_bits(few, whole[rows, columns])
    split = product(seldom, b.T.copy(), a.T.copy(), layouts="TN", **ONE_SHAPE, GEMM_PIECES=3)
    assert_bits(split, whole.T)


@pytest.mark.plain
@pytest.mark.parametrize("k", [140_000, full(65_536)])
def test_the_largest_slices_do_not_overflow(seldom, k):
    """The slices are 127 and 0, or 126 and 64. 65,536 is the most terms that stay in one piece."""
    a = np.float32([[127], [126.5], [-127]]).repeat(k, axis=1)
    check(seldom, a, a.T.copy(), layouts="TN", **ONE_SHAPE)


@pytest.mark.plain
def test_empty_sizes(seldom, rng):
    for m, n, k in [(3, 5, 0), (0, 5, 8), (3, 0, 8), (1, 1, 1)]:
        check(seldom, normal(rng, "bf16", m, k), normal(rng, "bf16", k, n))


@pytest.mark.plain
@pytest.mark.parametrize("slices", [full(2), 3, full(4)])
def test_the_bound_holds_and_is_nearly_reached(seldom, rng, slices):
    k = 200
    a, b = (rng.standard_normal((24, k), np.float32) for _ in range(2))
    a[::2, 3] *= 100
    b[::3, 9] *= 100
    # The worst terms for two slices: those are 126 and 63, and nearly half a step is left.
    a[1] = b[1] = 126 + 63 / 128 + 1 / 257
    c = check(seldom, a, b.T, "f64", "TN", slices)
    units = scales(f64(a)) * scales(f64(b)).T / 128 ** (slices - 2)
    shares = abs(c - f64(a) @ f64(b).T) / (((slices + 3) / 4 * k + 0.5) * units)
    assert shares.max() <= 1
    assert slices > 2 or shares[1, 1] > 0.97


@pytest.mark.compiler
def test_it_is_a_standard_kernel_that_the_checker_passes(rng):
    device = kernelc.Device("ref", check=True)
    a, b = normal(rng, "f16", 3, 70), normal(rng, "f16", 70, 6)
    for slices in (2, 3):
        c = np.zeros((3, 6), np.float32)
        kernelc.std.gemm_reproducible.specialize(SLICES=slices)(a, b, c, device=device)
        assert_bits(c, model(a, b, slices=slices))


@pytest.mark.compiler
def test_refusals():
    recipe = kernelc.std.gemm_reproducible
    x, c = np.zeros((2, 2), np.float32), np.zeros((2, 2), np.float32)
    for kernel, arguments, words in [
        (recipe, (f64(x), f64(x), c), "takes f16, bf16, f8e4m3, f8e5m2 or f32"),
        (recipe, (x, x, c.astype(np.int32)), "c must hold floats"),
        (recipe.specialize(SLICES=5), (x, x, c), "SLICES is 2, 3 or 4"),
    ]:
        with pytest.raises(kernelc.Error, match=words):
            kernel(*arguments, device="ref")
