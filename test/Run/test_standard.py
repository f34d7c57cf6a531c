"""The standard reductions, scans, histograms and sorts, against NumPy."""

import numpy as np
import pytest

from harness import Out, Runner, assert_bits, bits_of, kernelc
from precompiled import Kernels

STD = 'import "std/all.kc";'
INTEGERS = ["i4", "u4", "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64"]
FLOATS = ["f4e2m1", "f8e4m3", "f8e5m2", "f8e8m0", "f16", "bf16", "f32", "f64"]
# Either side of the tiles of every form.
EDGES = [
    0,
    1,
    2,
    *(n + d for n in (32, 1024, 3072, 4096, 6144, 7168, 8192, 32768, 65536) for d in (-1, 0, 1)),
]


def lengths(runner, *usual):
    """The interpreter is slow, and a real GPU quick."""
    if runner.name == "ref":
        return [0, 1, usual[0]]
    return [0, 1, *usual, *([1_000_003] if runner.device.info.is_gpu else [])]


def width(type):
    return {"bool": 1, "i4": 4, "u4": 4, "f4e2m1": 4}.get(type, 8 * kernelc.dtype(type).itemsize)


def random_keys(rng, type, length):
    """Any bits. Half repeat a few: both zeros, NaNs of both signs, and the extremes."""
    dtype, ones = kernelc.dtype(type), (1 << width(type)) - 1
    codes = rng.integers(0, ones, length, np.uint64, endpoint=True)
    few = np.array([0, 1, ones, ones - 1, ones >> 1, (ones >> 1) + 1], np.uint64)
    codes = np.where(rng.random(length) < 0.5, rng.choice(few, length), codes)
    return codes.astype(f"u{dtype.itemsize}").view(dtype)


def stable_order(keys, type, is_descending):
    """By totalOrder, floats compare as sign and magnitude."""
    if type in FLOATS and type != "f8e8m0":
        sign = 1 << (width(type) - 1)
        codes = bits_of(keys).astype(np.uint64)
        magnitude = (codes & np.uint64(sign - 1)).astype(np.int64)
        rank = np.where(codes >= sign, -1 - magnitude, magnitude)
    else:
        rank = keys.astype(np.int64) if type.startswith("i") else bits_of(keys)
    return np.argsort(~rank if is_descending else rank, kind="stable")


def check_sort(runner, rng, type, has_values, directions, sizes, **constants):
    for suffix in directions:
        for length in sizes:
            keys = random_keys(rng, type, length)
            order = stable_order(keys, type, bool(suffix))
            what = f"{length} of {type}{suffix}"
            if has_values:
                indices = np.arange(length, dtype=np.uint32)
                got, moved = runner.run(STD, f"sort_pairs{suffix}", keys, indices, **constants)
                assert_bits(moved, indices[order], what=what)
            else:
                got = runner.run(STD, f"sort{suffix}", keys, **constants)
            assert_bits(got, keys[order], what=what)


@pytest.mark.parametrize(
    ("type", "has_values", "suffix"),
    [("f32", True, "_descending"), ("bf16", False, ""), ("f8e5m2", False, "_descending")],
)
def test_sort(runner, rng, type, has_values, suffix):
    check_sort(runner, rng, type, has_values, [suffix], lengths(runner, 6145, 70_001))


@pytest.mark.plain
@pytest.mark.parametrize(("type", "has_values"), [("f64", False), ("i4", True)])
def test_sort_of_the_widest_and_narrowest(runner, rng, type, has_values):
    check_sort(runner, rng, type, has_values, [""], lengths(runner, 301, 9001))


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize("has_values", [False, True], ids=["keys", "pairs"])
@pytest.mark.parametrize("type", ["bool", *INTEGERS, *FLOATS])
def test_sort_grid(runner, rng, type, has_values):
    sizes = [0, 1, 33, 6145] if runner.name == "ref" else [*EDGES, 1_000_003]
    check_sort(runner, rng, type, has_values, ["", "_descending"], sizes)


PARTICLES = """
import "std/sort.kc";
struct Particle { id: u32, depth: f16, kind: u16, speed: f32 }
fn depth(p: Particle) -> f16 { return p.depth; }
recipe far_first(particles: []mut Particle) { sort_by_descending<Particle, f16, depth>(particles); }
"""


@pytest.mark.plain
def test_sort_structs_by_a_field(runner, rng):
    type = "Particle{id:u32,depth:f16,kind:u16,speed:f32}"
    particles = np.zeros(3001, kernelc.dtype(type))
    particles["id"], particles["speed"] = np.arange(3001), rng.random(3001)
    particles["depth"] = random_keys(rng, "f16", 3001)
    buffer = runner.device.upload(particles, type)
    runner.launch(PARTICLES, "far_first", buffer)
    assert_bits(buffer.download(), particles[stable_order(particles["depth"], "f16", True)])


def compute_type(type):
    return type if width(type) >= 32 else "f32" if type in FLOATS else "i32"


def small_numbers(rng, type, length):
    """Whose sums are exact in any order."""
    choices = [1, 2, 4] if type[0] == "u" or type == "f8e8m0" else [-4, -1, 0, 1, 2, 3]
    return rng.choice(choices, length).astype(np.float32).astype(kernelc.dtype(type))


def check_sums(runner, rng, type, sizes, **constants):
    wide = compute_type(type)
    for length in sizes:
        x = small_numbers(rng, type, length)
        sums = np.cumsum(np.r_[0, x.astype(np.int64)]).astype(kernelc.dtype(wide))
        for name, expected in (
            ("reduce_sum", sums[-1:]),
            ("inclusive_scan", sums[1:]),
            ("exclusive_scan", sums[:-1]),
        ):
            got = runner.run(STD, name, x, Out(wide, len(expected)), **constants)
            assert_bits(got, expected, what=f"{name} of {length}")


def check_extremes(runner, rng, type, sizes, **constants):
    for length in filter(None, sizes):
        x = random_keys(rng, type, length)
        x[0] = small_numbers(rng, type, 1)[0]
        is_number = ~np.isnan(x) if type in FLOATS else np.ones(length, bool)
        up, down = (order[is_number[order]] for order in (stable_order(x, type, d) for d in (0, 1)))
        assert_bits(runner.run(STD, "reduce_min", x, Out(type, 1), **constants), x[up[:1]])
        assert_bits(runner.run(STD, "reduce_max", x, Out(type, 1), **constants), x[down[:1]])
        assert runner.run(STD, "reduce_argmax", x, Out("u32", 1), **constants)[0] == down[0]


def check_histogram(runner, rng, type, length, **constants):
    for count in (5, 3000):
        if type in FLOATS:
            x = random_keys(rng, type, length)
            x[::2] = (rng.integers(-40, 80, len(x[::2])) / 8).astype(x.dtype)
            got = runner.run(STD, "histogram_even", x, Out("u32", count), -2.0, 6.0, **constants)
            with np.errstate(invalid="ignore"):
                wide = x.astype(kernelc.dtype(compute_type(type)))
            inside = wide[(wide >= -2) & (wide < 6)]
            bins = np.minimum(((inside + 2) / 8 * count).astype(np.int64), count - 1)
        else:
            x = random_keys(rng, type, length)
            got = runner.run(STD, "histogram", x, Out("u32", count), **constants)
            bins = x.astype(np.int64)
            bins = bins[(bins >= 0) & (bins < count)]
        assert_bits(got, np.bincount(bins, minlength=count).astype(np.uint32))


@pytest.mark.plain
def test_reduce_scan_and_histogram(runner, rng):
    check_sums(runner, rng, "bf16", lengths(runner, 8195, 70_001))
    check_histogram(runner, rng, "i16", 33_001)
    # Software GPU drivers take seconds to compile these. The grid has them all.
    if runner.name in ("cpu", "ref") or runner.device.info.is_gpu:
        check_extremes(runner, rng, "f32", lengths(runner, 1001, 70_001))
        check_histogram(runner, rng, "f16", 1001)


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize("type", [*INTEGERS, *FLOATS])
def test_reduce_scan_and_histogram_grid(runner, rng, type):
    sizes = [0, 1, 8195] if runner.name == "ref" else [*EDGES, 1_000_003]
    check_sums(runner, rng, type, sizes)
    check_extremes(runner, rng, type, sizes)
    check_histogram(runner, rng, type, sizes[-1])


@pytest.mark.plain
@pytest.mark.compiler
def test_exact_sums_do_not_depend_on_the_device(runner, rng):
    x = rng.standard_normal(20_001, np.float32)
    for name, expected in (
        ("reduce_sum", [x.sum(dtype="f8")]),
        ("inclusive_scan", x.cumsum(dtype="f8")),
    ):
        got = runner.run(STD, name, x, Out("f32", len(expected)), fp="exact")
        np.testing.assert_allclose(got, expected, atol=1e-3, rtol=0)
        cpu = kernelc.Device("cpu")
        other = cpu.allocate("f32", len(expected))
        kernel = getattr(kernelc.std, name).specialize(STD_WITHOUT_GROUPS=True).with_mode("exact")
        kernel(cpu.upload(x), other)
        assert_bits(got, other.download(), what=name)


def runner_on(name, **options):
    return Runner(kernelc.Device(name, **options), (), Kernels())


@pytest.mark.compiler
def test_the_forms_without_groups(rng):
    runner, constants = runner_on("cpu"), {"STD_WITHOUT_GROUPS": True}
    check_sort(runner, rng, "f64", True, ["", "_descending"], [0, 1, 2, 5, 1025], **constants)
    check_sums(runner, rng, "i8", [0, 1, 70_001], **constants)
    check_histogram(runner, rng, "u8", 1001, **constants)


@pytest.mark.compiler
@pytest.mark.parametrize("without", ["", "forward-progress"])
def test_the_checker_is_silent(rng, without):
    runner = runner_on("ref", check=True, without=without)
    check_sort(runner, rng, "i16", True, [""], [1100], SORT_ITEMS=2)
    check_sort(runner, rng, "u8", False, [""], [1100])
    check_sums(runner, rng, "f32", [1100], SCAN_GROUP=64, SCAN_ROWS=2)
    check_extremes(runner, rng, "i32", [1100])
    check_histogram(runner, rng, "u32", 1100)


@pytest.mark.plain
def test_views_that_start_anywhere_keep_their_neighbours(runner, rng):
    if runner.name not in ("cpu", "ref") and not runner.device.info.is_gpu:
        pytest.skip("software GPU drivers compile these slowly")
    keys, values = random_keys(rng, "u8", 7000), random_keys(rng, "f64", 7000)
    inner = slice(3, -5)
    order = np.r_[0:3, 3 + stable_order(keys[inner], "u8", False), 6995:7000]
    alone, paired, moved = map(runner.device.upload, (keys, keys, values))
    runner.launch(STD, "sort", alone[inner])
    runner.launch(STD, "sort_pairs", paired[inner], moved[inner])
    for buffer, original in ((alone, keys), (paired, keys), (moved, values)):
        assert_bits(buffer.download(), original[order])

    sums = runner.device.allocate("i32", 7000)
    runner.launch(STD, "inclusive_scan", alone[inner], sums[inner])
    assert_bits(sums.download(), np.pad(np.cumsum(keys[order][inner], dtype=np.int32), (3, 5)))
