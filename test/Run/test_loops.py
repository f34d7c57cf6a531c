"""Group loops, and the loops and indices that the compiler rewrites for speed."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc

WRAP = 2**32


def words(rng, length):
    return rng.integers(0, WRAP, length, dtype=np.uint32)


def exact_owners(length, size):
    """The work-item of each iteration, as the manual gives it for mode `exact`."""
    in_runs = length // 8 * 8 if length > size else 0
    i = np.arange(length)
    return np.where(i < in_runs, i // 8, in_runs // 8 + i - in_runs) % size


def group_sum(values):
    """In the language's order: a butterfly in each subgroup, and then one among them."""

    def halved(lanes):
        while lanes.shape[-1] > 1:
            lanes = np.add(*np.split(lanes, 2, axis=-1))
        return lanes[..., 0]

    return halved(halved(values.reshape(-1, 32)))


def sums_by_owner(x, owners, size):
    sums = np.zeros(size, np.float32)
    for value, owner in zip(x, owners, strict=True):
        sums[owner] += value
    return np.append(sums, group_sum(sums))


@pytest.mark.parametrize(("dtype", "size"), [(np.uint16, 7), (np.uint32, 256)])
def test_each_iteration_runs_once(runner, rng, dtype, size):
    ranges = [(0, n) for n in (0, 1, 7, 16, 17, size, size + 1, 16 * size - 1, 17 * size + 3)]
    ranges += [(3, 5), (5, 4 * size), (9, 9), (9, 2)]
    for case, (first, end) in enumerate(ranges * 2):
        # The two buffers are misaligned alike, differently, or not at all.
        skip_x, skip_y = [(0, 0), (1, 1), (3, 0), (2, 5)][case % 4]
        x, y = words(rng, (2, max(first, end) + 8)).astype(dtype)
        whole = runner.buffer(y)
        views = runner.buffer(x)[skip_x:], whole[skip_y:]
        _, total = runner.run("loops.kc", "each_once", *views, Out("u32", 1), first, end, G=size)
        added = x[skip_x:][first:end]
        y[skip_y:][first:end] += added
        assert_bits(whole.download(), y, what=f"{first}..{end}")
        assert total[0] == added.sum(dtype=np.uint32)


def owners_of(runner, group, first, end, fp):
    narrow = runner.buffer(np.zeros(2 * end + 2, np.uint8))[2:].view("u8x2")
    arguments = narrow, Out("u32", end), Out("u32", end), first, end
    outputs = runner.run("loops.kc", "owners", *arguments, fp=fp, X=group[0], Y=group[1])
    pairs, wide, signed = (output[first:] for output in outputs)
    return *pairs.reshape(-1, 2).T, wide, signed


def assert_rising(owners, turns):
    for item in np.unique(owners):
        own = turns[owners == item]
        assert own.tolist() == list(range(len(own)))


@pytest.mark.plain
def test_loops_over_one_range_agree_and_rise(runner):
    for first, end in [(0, 5), (0, 64), (1, 70), (3, 777), (6, 1500)]:
        owners, turns, wide, signed = owners_of(runner, (32, 2), first, end, "precise")
        assert_rising(owners, turns)
        assert wide.tolist() == owners.tolist()
        assert signed.tolist() == owners.tolist()


@pytest.mark.plain
def test_the_exact_mapping(runner):
    for length in [1, 11, 12, 13, 15, 16, 23, 96, 97, 103, 500]:
        owners, turns, *others = owners_of(runner, (4, 3), 5, 5 + length, "exact")
        assert_rising(owners, turns)
        for actual in [owners, *others]:
            assert actual.tolist() == exact_owners(length, 12).tolist()


@pytest.mark.plain
def test_an_exact_sum_has_the_same_bits(runner, rng):
    for length in [40, 64, 65, 519, 2003]:
        x = rng.uniform(1, 1000, length).astype(np.float32)
        actual = runner.run("loops.kc", "partial_sums", x, Out("f32", 65), fp="exact")
        assert_bits(actual, sums_by_owner(x, exact_owners(length, 64), 64))


def test_a_strided_sum_keeps_its_order(runner, rng):
    fp = "precise" if "ieee" in runner.features else "exact"
    for length in [0, 100, 129, 256, 300, 400, 2003]:
        x = rng.uniform(1, 1000, length).astype(np.float32)
        actual = runner.run("loops.kc", "strided_sums", x, Out("f32", 257), fp=fp)
        assert_bits(actual, sums_by_owner(x, np.arange(length) % 256, 256))


@pytest.mark.plain
def test_signed_ranges_and_continue(runner):
    low, high = -(2**31), 2**31 - 1
    for first, end in [
        (-5, 6),
        (-300, -7),
        (4, -4),
        (high, low),
        (low, low + 70),
        (high - 70, high),
    ]:
        y = runner.run("loops.kc", "signed_range", np.zeros(300, np.int32), first, end)
        expected = [i if i % 3 else 0 for i in range(first, end)]
        assert y.tolist() == expected + [0] * (300 - len(expected))


@pytest.mark.plain
def test_a_function_may_be_named_group(runner):
    source = """fn group(n: u32) -> u32 { return n + 1; }
    kernel k(y: []mut u32, n: u32) { for i in group(3)..n { y[global_id(0)] += i; } }"""
    assert_bits(runner.run(source, "k", np.zeros(2, np.uint32), 7), [4 + 5 + 6] * 2)


@pytest.mark.parametrize("name", ["group_in_place", "strided_in_place"])
@pytest.mark.plain
def test_in_place(runner, rng, name):
    x = words(rng, 1001)
    both = runner.buffer(x)
    y, z = runner.run("loops.kc", name, both, both, Out("u32", len(x)))
    items = np.arange(len(x), dtype=np.uint32) % 64
    assert_bits(z, x + 1)
    assert_bits(y, x * 3 + (items if name == "strided_in_place" else 0))


@pytest.mark.parametrize(
    "body",
    [
        "for i in group(0..n) { y[i] = x[i + 1]; }",
        "for i in group(0..n) { y[i] = x[n - 1 - i]; }",
        "for i in group(0..n) { sum += x[i]; } for i in group(1..n) { y[i] = sum; }",
        "for i in 0..n { sum += x[i]; } for i in group(0..n) { y[i] = sum; }",
    ],
)
@pytest.mark.plain
def test_reading_the_elements_of_others_is_refused_in_place(runner, body):
    source = f"""@group(32) @grid(1)
    kernel k(x: []u32, y: []mut u32) {{ let n = len(y); var sum: u32 = 0; {body} }}"""
    both = runner.buffer(np.zeros(100, np.uint32))
    with pytest.raises(kernelc.ArgumentError, match="cannot work in place"):
        runner.launch(source, "k", both, both)


def divided(x, divisor):
    """The quotient toward zero and the remainder, in 64 bits. Dividing by 0 is dividing by 1."""
    x, divisor = x.astype(np.int64), divisor or 1
    quotient = np.sign(x) * np.sign(divisor) * (abs(x) // abs(divisor))
    return np.stack([quotient, x - quotient * divisor])


@pytest.mark.parametrize("dtype", [np.uint32, np.int32])
def test_division_by_a_launch_scalar(runner, rng, dtype):
    edges = [0, 1, 2, 3, 7, 641, 65535, 65536, 65537, 2**31 - 1, 2**31, 2**31 + 1, -7, -2, -1]
    edges = np.array(edges).astype(dtype)
    for divisor in edges.tolist():
        multiples = words(rng, 20).astype(np.int64) // (divisor or 1) * divisor
        x = np.concatenate([edges, multiples, multiples - 1, words(rng, 20)]).astype(dtype)
        y = runner.run("loops.kc", "divide", x, Out(dtype, 4 * len(x)), dtype(divisor), 3)
        in_loop = sum(divided(x + dtype(k), divisor) for k in range(3))
        expected = np.concatenate([divided(x, divisor), in_loop]).astype(dtype)
        assert_bits(y, expected.reshape(-1), what=f"by {divisor}")


def test_coordinates_from_a_flat_index(runner):
    for width in [0, 1, 3, 32, 37, 200, 2**31, WRAP - 1]:
        for start in [0, 5, 2**31 - 100, WRAP - 100]:
            y = runner.run("loops.kc", "coordinates", Out("u32", 500), start, width)
            row, column = divided((np.arange(500) + start) % WRAP, width)
            assert_bits(y, (row * 1000003 + column).astype(np.uint32), what=f"{start}, {width}")


def test_a_clamped_stencil_at_any_width(runner, rng):
    for height, width in [(1, 1), (3, 2), (2, 3), (4, 5), (3, 8), (1, 19), (5, 36), (4, 131)]:
        x = words(rng, (height, width))
        padded, expected = np.pad(x, [(1, 1), (2, 2)], "edge"), np.zeros_like(x)
        for dy, dx in np.ndindex(3, 5):
            expected = expected * 3 + padded[dy : dy + height, dx : dx + width]
        y = runner.run("loops.kc", "clamped_stencil", x.reshape(-1), Out("u32", x.size), width)
        assert_bits(y, expected.reshape(-1), what=f"{height} by {width}")


def test_indices_that_wrap_in_an_inner_loop(runner, rng):
    x = words(rng, 300)
    cases = [(0, 1, 9), (WRAP - 20, 1, 30), (250, WRAP - 30, 12), (0, 2**31, 3), (7, 2**30, 5)]
    for start, stride, trips in [*cases, (230, 5, 8), (WRAP - 1, 1, 0)]:
        expected = np.zeros(100, np.uint32)
        for k in range(trips):
            at = (start + np.arange(100) + k * stride) % WRAP
            expected = expected * 3 + np.append(x, np.uint32(0))[np.minimum(at, len(x))]
        y = runner.run("loops.kc", "windows", x, Out("u32", 100), start, stride, trips)
        assert_bits(y, expected, what=f"from {start} by {stride}")


def test_rows_that_wrap_or_pass_the_end(runner, rng):
    x, zeros = words(rng, 600), np.zeros(600, np.uint32)
    for start, n in [(3, 500), (200, 500), (WRAP - 5, 500), (WRAP - 64, 300), (WRAP - 99, 99)]:
        y, z = zeros.copy(), zeros.copy()
        for i in range(n):
            if (at := (start + i) % WRAP) < len(x):
                y[at] = (int(x[at]) + i) % WRAP
        for item in range(64):
            own = slice((start + item) % WRAP, (start + n) % WRAP, 64)
            z[own] = x[own] + 1
        actual = runner.run("loops.kc", "shifted_rows", x, zeros, zeros, start, n)
        assert_bits(np.stack(actual), np.stack([y, z]), what=f"{n} from {start}")


def test_a_carried_index_is_not_the_counter(runner, rng):
    source = """kernel k(y: []mut u32x2, x: []u32, n: u32) {
        var at: u32 = 0;
        var sum = global_id(0);
        var inside: u32 = 0;
        for j in 0..n { sum += x[at]; inside += u32(at < n); at += 2; }
        y[global_id(0)] = u32x2(sum, inside);
    }"""
    x = words(rng, 100)
    y = runner.run(source, "k", Out("u32x2", 40), runner.buffer(x)[:37], 37)
    assert_bits(y, [[(int(x[:37:2].sum()) + i) % WRAP, 19] for i in range(40)])


def test_an_index_from_a_load_that_is_out_of_range(runner, rng):
    source = """kernel k(y: []mut u32, x: []u32, far: u32) {
        let i = global_id(0);
        y[i] = x[i] + x[x[far] % 4 + 1];
    }"""
    x = words(rng, 5000)
    assert_bits(runner.run(source, "k", Out("u32", 5000), x, 2**31 + 3), x + x[1])


@pytest.mark.parametrize("width", [1, 3, 37, 1001])
def test_rows_of_bytes_that_share_words(runner, rng, width):
    source = """@grid(w, h) kernel k(y: []mut u8, w: u32, h: u32) {
        y[global_id(1) * w + global_id(0)] += 7;
    }"""
    y = rng.integers(0, 256, width * 300, np.uint8)
    assert_bits(runner.run(source, "k", y.copy(), width, 300), y + np.uint8(7))
