"""Shared memory, barriers, and the operations of groups and subgroups."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness import formats as f

LANES = np.arange(32)


def butterfly(values, operation):
    """The language's order for a subgroup's reduction, over the last axis."""
    for distance in (16, 8, 4, 2, 1):
        values = operation(values, values[..., LANES ^ distance])
    return values


def inclusive_scan(values):
    for distance in (1, 2, 4, 8, 16):
        values = np.where(distance <= LANES, np.roll(values, distance, -1) + values, values)
    return values


def exclusive_scan(values):
    return np.where(LANES == 0, 0, np.roll(inclusive_scan(values), 1, -1))


def padded(values):
    """The last axis as subgroups, the last of them filled up with zeros."""
    values = np.pad(values, [(0, 0)] * (values.ndim - 1) + [(0, -values.shape[-1] % 32)])
    return values.reshape(*values.shape[:-1], -1, 32)


def operands(rng, name, shape):
    values = rng.uniform(-50 if name != "u32" else 0, 92, shape)
    return f.cast(values * 2**33 if name == "i64" else values, name)


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("u4", "i8", "bf16", "f64") else pytest.mark.full)
        for name in f.TYPES
    ],
)
def test_shared_memory_of_each_width(runner, rng, name):
    x = f.random_codes(rng, name, 150)
    assert_bits(
        runner.run("groups.kc", "mirror", x, Out(name, 150)), x.reshape(3, 50)[:, ::-1].ravel()
    )


def test_barriers_in_loops_with_loaded_bounds(runner):
    rounds = np.array([3, 0, 7], np.uint32)
    _, y = runner.run("groups.kc", "rotate", rounds, Out("u32", 192))
    rows = np.arange(192, dtype=np.uint32).reshape(3, 64)
    expected = [np.roll(row, -int(rounds[g]) - 2 * (g + 1)) for g, row in enumerate(rows)]
    assert_bits(y, np.concatenate(expected))


def test_loads_stay_on_their_side_of_a_barrier(runner):
    y, _ = runner.run("groups.kc", "reload", Out("u32", 128), Out("u16", 128))
    me = np.arange(128, dtype=np.uint32) % 64
    assert_bits(y, 101 * (63 - me) + ((me ^ 33) + 1) * 10000)


def test_groups_in_three_dimensions(runner):
    z, y, x = np.indices((4, 15, 6), np.uint32).reshape(3, -1)
    out = runner.run("groups.kc", "local_ids", Out("u32", 360), grid=(2, 3, 2))
    assert_bits(out, x % 3 + 10 * (y % 5) + 100 * (z % 2) + 1000 * (y // 5))


@pytest.mark.parametrize(("name", "size"), [("f32", 96), ("i32", 41), ("u32", 256), ("i64", 64)])
def test_group_operations(runner, rng, name, size):
    x = operands(rng, name, (3, size))
    x[1] = np.minimum(x[1], 80)
    out = runner.run("groups.kc", "group_operations", x, Out(name, 7 * x.size), N=size)

    subgroups = padded(x)
    total = butterfly(padded(butterfly(subgroups, np.add)[..., 0])[:, 0], np.add)[:, :1]
    offsets = exclusive_scan(padded(inclusive_scan(subgroups)[..., 31])[:, 0])
    scan = offsets[:, : subgroups.shape[1], None] + exclusive_scan(subgroups)
    results = [total, x.min(1)[:, None], x.max(1)[:, None], scan.reshape(3, -1)[:, :size]]
    results += [x[:, 37:38], (x > 90).any(1)[:, None], (x < 90).all(1)[:, None]]
    for row, (actual, result) in enumerate(zip(out.reshape(7, 3, size), results, strict=True)):
        assert_bits(actual, np.broadcast_to(result, x.shape).astype(x.dtype), what=f"row {row}")


@pytest.mark.parametrize("name", ["f32", "i32", "f64"])
def test_subgroup_operations(runner, rng, name):
    x = operands(rng, name, (6, 32))
    out, ids = runner.run(
        "groups.kc", "subgroup_operations", x, Out(name, 8 * x.size), Out("u32", 2 * x.size)
    )

    def shuffle(lanes):
        return x[:, np.where((lanes >= 0) & (lanes < 32), lanes, LANES)]

    results = [butterfly(x, operation) for operation in (np.add, np.minimum, np.maximum)]
    results += [exclusive_scan(x), *map(shuffle, (LANES * 7 % 40, LANES ^ 5, LANES - 3, LANES + 9))]
    for row, (actual, result) in enumerate(zip(out.reshape(8, 6, 32), results, strict=True)):
        assert_bits(actual, result, what=f"row {row}")
    ballots, places = ids.reshape(2, 6, 32)
    assert_bits(ballots, [[int(((row > 20) << LANES).sum())] * 32 for row in x])
    assert_bits(places, (np.arange(6)[:, None] % 3 * 100 + LANES).astype(np.uint32))


def test_subgroups_return_early_and_loop_unevenly(runner, rng):
    x = f.random_codes(rng, "u32", (8, 32))
    expected = np.zeros_like(x)
    for index, value in enumerate(x):
        for _ in range(value.max() % 5 + index % 4):
            value = value.sum(dtype=np.uint32) + value[LANES ^ 1]  # noqa: PLW2901
        expected[index] = 0 if index % 4 == 1 else value
    y = runner.run("groups.kc", "uneven_subgroups", x, np.zeros(256, np.uint32))
    assert_bits(y, expected.reshape(-1))


@pytest.mark.compiler
@pytest.mark.plain
def test_divergent_barrier_is_rejected(runner):
    source = (
        "@group(128) kernel k(y: []mut u32) {\n if local_id(0) < 64 {\n barrier(); } y[0] = 1; }"
    )
    with pytest.raises(kernelc.CompileError, match=r"(?s):3:2: error: .*barrier.*:2:\d+: note"):
        runner.run(source, "k", Out("u32", 1), grid=1)


@pytest.mark.compiler
@pytest.mark.plain
def test_too_much_shared_memory_names_the_limit(runner):
    limit = runner.device.info.max_shared_bytes
    if limit >= 1 << 24:
        pytest.skip("this device's shared memory is as large as the language allows")
    source = f"""@group(32) kernel k(y: []mut u32) {{
      shared big: [{limit // 4 + 32}]u32;
      big[y[0]] = 1; barrier(); y[local_id(0) + 2] = big[y[1]]; }}"""
    with pytest.raises(kernelc.UnsupportedError, match=str(limit)):
        runner.run(source, "k", Out("u32", 40), grid=1)
