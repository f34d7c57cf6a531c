"""The standard reductions, scans, histograms and sorts, against NumPy."""

import json
import math
from fractions import Fraction

import numpy as np
import pytest

from harness import Out, Runner, assert_bits, bits_of, kernelc, module_of
from precompiled import Kernels

# The second file has WITHOUT_GROUPS, which can be set only where it is in sight.
STD = 'import "std/all.kc"; import "std/support.kc";'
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


def skewed_keys(rng, type, length):
    """Keys by name, whose digits are far from even. Each takes the partitions another way."""
    dtype = kernelc.dtype(type)
    bits = np.frombuffer(rng.bytes(length * dtype.itemsize), f"u{dtype.itemsize}")
    shifts = rng.integers(0, width(type), length, bits.dtype)
    codes = {
        "even": bits,
        "equal": bits[:1].repeat(length),
        "few": rng.choice(bits[:3], length),
        "nearly all equal": np.where(rng.random(length) < 0.9, bits[0], bits),
        "of every magnitude": bits >> shifts,
        "in clusters": bits & np.uint64(0x8181_8181_8181_8181).astype(bits.dtype),
        "in order": np.sort(bits),
        "in reverse": np.arange(length)[::-1].astype(bits.dtype),
    }
    keys = {name: code.view(dtype) for name, code in codes.items()}
    return keys | {"around zero": (rng.standard_normal(length) * 1000).astype(dtype)}


def check_skewed_sort(runner, rng, source, name, type, length, **constants):
    indices = np.arange(length, dtype=np.uint32)
    for what, keys in skewed_keys(rng, type, length).items():
        order = stable_order(keys, type, name.endswith("_descending"))
        got, moved = runner.run(source, name, keys, indices, **constants)
        assert_bits(moved, indices[order], what=what)
        assert_bits(got, keys[order], what=what)


@pytest.mark.plain
@pytest.mark.parametrize(("type", "suffix"), [("f32", "_descending"), ("i64", "")])
def test_sort_of_skewed_keys(runner, rng, type, suffix):
    if runner.name not in ("cpu", "wasm"):
        pytest.skip("only a processor's passes depend on the keys")
    for length in (5001, 140_001):
        check_skewed_sort(runner, rng, STD, f"sort_pairs{suffix}", type, length)


PARTITIONS = """
import "std/sort_serial.kc";
fn code(key: i32) -> u32 { return u32(key) ^ 0x80000000; }
recipe by_partitions(keys: []mut i32, values: []mut u32) {
  sort_by_partitions<i32, u32, code, 32, u32, true>(keys, values);
}
"""


@pytest.mark.compiler
def test_the_checker_is_silent_on_the_sort_for_processors(rng):
    """Small limits give a few hundred keys several tiles, segments and rounds."""
    limits = {"SORT_BUCKET": 64, "SORT_MAX_BUCKET": 64, "SORT_TILE_BYTES": 256}
    runner = runner_on("ref", check=True)
    check_skewed_sort(runner, rng, PARTITIONS, "by_partitions", "i32", 301, **limits)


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


def even_bins(x, count, low, high):
    """The bins of the elements that have one, in exact arithmetic."""
    with np.errstate(invalid="ignore"):
        wide = x if x.dtype.kind in "iu" else x.astype(np.float64)
    values, places = np.unique(wide[(wide >= low) & (wide < high)], return_inverse=True)
    step = (Fraction(high) - Fraction(low)) / count
    bins = [(Fraction(value) - Fraction(low)) // step for value in values.tolist()]
    return np.array(bins, np.int64)[places]


def check_histogram(runner, rng, type, length, **constants):
    for count in (5, 3000):
        if type in FLOATS:
            x = random_keys(rng, type, length)
            x[::2] = (rng.integers(-40, 80, len(x[::2])) / 8).astype(x.dtype)
            got = runner.run(STD, "histogram_even", x, Out("u32", count), -2.0, 6.0, **constants)
            bins = even_bins(x, count, -2.0, 6.0)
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


def hard_ranges(rng, type):
    """Ranges that are ordinary, lopsided, too wide or narrow to divide by, and random."""
    dtype = kernelc.dtype(compute_type(type))
    if type in INTEGERS:
        limits = np.iinfo(dtype)
        fixed = [(0, 100), (0, 7), (limits.min, limits.max), (limits.max - 1000, limits.max)]
    else:
        most, least = np.finfo(dtype).max, np.finfo(dtype).smallest_subnormal
        fixed = [(0, 100), (-0.3, 0.7), (-most, most), (-9 * least, 50 * least), (least, 100)]
        fixed += [(-least, 100), (-100, least), (-most, -least), (1, 1 + 2**-20)]
    ends = rng.integers(0, 256, (6, 2 * dtype.itemsize), np.uint8).view(dtype)
    random = np.sort(ends[np.isfinite(ends).all(1)])
    return np.array(fixed, dtype).tolist() + random.tolist()


def around_edges(type, count, low, high):
    """The values of the type that are nearest to some edges, and their neighbours."""
    dtype, step = kernelc.dtype(type), (Fraction(high) - Fraction(low)) / count
    edges = [Fraction(low) + step * b for b in range(0, count + 1, count // 101 + 1)]
    if width(type) <= 16:
        return np.arange(1 << width(type)).astype(f"u{dtype.itemsize}").view(dtype)
    nearest = np.array([int(edge) if type in INTEGERS else float(edge) for edge in edges], dtype)
    return (bits_of(nearest)[:, None] + np.arange(-2, 3).astype(f"u{dtype.itemsize}")).view(dtype)


def check_even_bins(runner, rng, type, counts):
    for low, high in hard_ranges(rng, type):
        for count in counts:
            x = around_edges(type, count, low, high).ravel()
            got = runner.run(STD, "histogram_even", x, Out("u32", count), low, high)
            expected = np.bincount(even_bins(x, count, low, high), minlength=count)
            assert_bits(got, expected.astype(np.uint32), what=f"{count} in [{low}, {high})")


@pytest.mark.plain
def test_each_whole_number_has_its_own_bin(runner):
    x = np.arange(100, dtype=np.float32)
    assert runner.run(STD, "histogram_even", x, Out("u32", 100), 0, 100).tolist() == [1] * 100


@pytest.mark.plain
@pytest.mark.parametrize("type", ["f32", "f64", "f8e4m3", "i8", "i32", "u64"])
def test_even_bins_are_exact(runner, rng, type):
    if type != "f32" and runner.name != "cpu" and not runner.device.info.is_gpu:
        pytest.skip("software drivers compile these slowly; the grid has them all")
    check_even_bins(runner, rng, type, [100, 3001] if runner.name != "ref" else [7])


@pytest.mark.full
@pytest.mark.plain
@pytest.mark.parametrize("type", [*INTEGERS, *FLOATS])
def test_even_bins_grid(runner, rng, type):
    is_quick = runner.name == "cpu" or runner.device.info.is_gpu
    check_even_bins(runner, rng, type, [1, 100, 3001, 1_200_001] if is_quick else [7])


def check_drift(runner, type, length, **options):
    """Equal terms round the same way again and again, which is the worst case for a chain."""
    x = np.full(length, 0.1, kernelc.dtype(type))
    exact = np.arange(length + 1, dtype=np.longdouble) * x[0]
    # This is the bound of pairwise summation. A chain of 2,048 is past it many times over.
    bound = math.log2(length) * np.finfo(x.dtype).eps / 2
    for name, expected in (
        ("reduce_sum", exact[-1:]),
        ("inclusive_scan", exact[1:]),
        ("exclusive_scan", exact[:-1]),
    ):
        got = runner.run(STD, name, x, Out(type, len(expected)), **options)
        assert (np.abs(got - expected) <= bound * expected).all(), f"{name} of {length}"


@pytest.mark.plain
@pytest.mark.parametrize("type", ["f32", "f64"])
def test_sums_do_not_drift(runner, type):
    is_quick = runner.name == "cpu" or runner.device.info.is_gpu
    if type == "f64" and not is_quick:
        pytest.skip("software drivers compile these slowly")
    longest = 20_000_003 if runner.device.info.is_gpu else 4_200_001
    for length in [1001, 16_384, *([longest] if is_quick else [])]:
        check_drift(runner, type, length)


@pytest.mark.compiler
def test_the_chain_of_tiles_in_one_pass_does_not_drift():
    check_drift(runner_on("ref"), "f32", 30_000, SCAN_GROUP=32, SCAN_ROWS=1)


@pytest.mark.plain
@pytest.mark.parametrize(
    ("type", "wide", "value"),
    [
        ("u8", "u64", 255),
        ("i32", "i64", -(2**31)),
        ("u32", "i64", 2**32 - 1),
        ("f32", "f64", 2**24 - 1),
    ],
)
def test_sums_in_64_bits(runner, type, wide, value):
    is_quick = runner.name == "cpu" or runner.device.info.is_gpu
    if not is_quick and not (type == "i32" and runner.name in ("ref", "wasm", "webgpu")):
        pytest.skip("software drivers compile these slowly")
    x = np.full(20_000_000 if type == "u8" else 5001, value, kernelc.dtype(type))
    assert runner.run(STD, "reduce_sum", x, Out(wide, 1)).tolist() == [len(x) * value]
    x = x[:5001]
    sums = (np.arange(len(x) + 1) * value).astype(kernelc.dtype(wide))
    assert_bits(runner.run(STD, "inclusive_scan", x, Out(wide, len(x))), sums[1:])
    assert_bits(runner.run(STD, "exclusive_scan", x, Out(wide, len(x))), sums[:-1])


@pytest.mark.compiler
@pytest.mark.parametrize("name", ["reduce_sum", "inclusive_scan"])
@pytest.mark.parametrize(("type", "out"), [("f8", "f4"), ("i4", "u8"), ("f4", "i8"), ("u1", "u2")])
def test_a_sum_refuses_a_type_that_loses_values(name, type, out):
    with pytest.raises(kernelc.Error, match="holds every value"):
        getattr(kernelc.std, name)(np.ones(1, type), np.ones(1, out), device=kernelc.Device("cpu"))


@pytest.mark.plain
@pytest.mark.compiler
@pytest.mark.parametrize(("without", "kibibytes"), [("shared-48k", 32), ("shared-32k", 16)])
def test_sort_with_little_shared_memory(runner, rng, without, kibibytes):
    if not {"forward-progress", "subgroups"} <= set(runner.features):
        pytest.skip("only the sort in sweeps takes all the shared memory that there is")
    small = runner_on(runner.device.info.name, without=without)
    assert small.device.info.max_shared_bytes == kibibytes * 1024
    check_sort(small, rng, "u16", True, [""], lengths(runner, 3100, 70_001))
    if runner.name != "ref":
        check_sort(small, rng, "f64", False, [""], lengths(runner, 70_001))


@pytest.mark.compiler
@pytest.mark.parametrize(("without", "kibibytes"), [("shared-48k", 32), ("shared-32k", 16)])
@pytest.mark.parametrize(
    ("file", "instance", "feature"),
    [
        ("sort", "sort<u32>", "subgroups"),
        ("sort", "sort_pairs<u16,f64>", "subgroups"),
        ("matmul", "matmul<f16>", "matrix"),
    ],
)
def test_vulkan_keeps_its_fast_path_in_little_shared_memory(
    cli, tmp_path, without, kibibytes, file, instance, feature
):
    """No software driver has these features, so this reads what a bundle has for such a GPU."""
    flags = ("--instance", instance, "--target", "spirv", "--without", without, "-o", "small.kcb")
    cli("compile", f"std/{file}.kc", *flags)
    data = (tmp_path / "small.kcb").read_bytes()
    index = json.loads(data[32:][: int.from_bytes(data[24:32], "little")])

    def code_of(program):
        if "plan" not in program["variants"][0]:
            return program["variants"]
        return [variant for part in program["parts"] for variant in code_of(part)]

    variants = code_of(index["kernels"][0]["instances"][0])
    assert any(feature in "".join(variant.get("features", [])) for variant in variants)
    assert 0 < max(variant["layout"]["sharedBytes"] for variant in variants) <= kibibytes * 1024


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
        kernel = getattr(module_of(STD), name).specialize(WITHOUT_GROUPS=True).with_mode("exact")
        kernel(cpu.upload(x), other)
        assert_bits(got, other.download(), what=name)


def runner_on(name, **options):
    return Runner(kernelc.Device(name, **options), (), Kernels())


@pytest.mark.compiler
def test_the_forms_without_groups(rng):
    runner, constants = runner_on("cpu"), {"WITHOUT_GROUPS": True}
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


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("file", "name"),
    [("all", "reduce_add"), ("all", "pieces"), ("sort", "sort_runs"), ("matvec", "unit_values")],
)
def test_an_import_gives_no_helpers(file, name):
    source = f'import "std/{file}.kc"; kernel k(y: []mut u32) {{ y[0] = {name}(1, 2); }}'
    with pytest.raises(kernelc.Error, match=f"unknown name '{name}'|'{name}' is private"):
        kernelc.compile(source)
