"""Sub-word stores, views, bounds, grids, bindings and the order of the queue."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness import formats as f

SUB_WORD = ["u4", "u8", "f16"]


@pytest.mark.parametrize("name", SUB_WORD)
def test_scattered_stores_keep_their_neighbours(runner, rng, name):
    places = rng.permutation(9001)[:8000].astype(np.uint32)
    x, y = f.random_codes(rng, name, 8000), f.random_codes(rng, name, 9001)
    stored, seen = runner.run("memory.kc", "scatter", places, x, y, Out(name, 8000))
    y[places] = x
    assert_bits(stored, y)
    assert_bits(seen, x)


def test_many_stores_to_one_byte(runner):
    assert_bits(runner.run("memory.kc", "same_byte", np.array([5, 6, 7], np.uint8)), [5, 1, 7])


def test_tiny_buffers(runner):
    for n in range(4):
        x = np.arange(10, 10 + n, dtype=np.uint8)
        assert_bits(runner.run("memory.kc", "increment", x, Out("u8", n)), x + 1)
        assert_bits(runner.run("memory.kc", "lengths", x, Out("u32", 3)), [n, 0, n and 9 + n])


SLICES = [(0, 64), (1, 2), (1, 70), (3, 4), (5, 5), (7, 333), (16, 19), (257, 600), (599, 600)]


@pytest.mark.parametrize("name", ["u4", "u8", "u16", "u32"])
def test_slices_start_and_end_anywhere(runner, rng, name):
    x, y = f.random_codes(rng, name, (2, 600))
    source = runner.device.upload(x)
    for start, end in SLICES:
        target = runner.device.upload(y)
        given = source[600 - end : 600 - start]
        runner.launch("memory.kc", "increment", given, target[start:end])
        expected = y.copy()
        expected[start:end] = f.wrap(f.to_integers(x[600 - end : 600 - start]) + 1, name)
        assert_bits(target.download(), expected, what=f"[{start}:{end}]")
        lengths = runner.run("memory.kc", "lengths", source[start:end], Out("u32", 3))
        assert_bits(lengths, [end - start, 0, int(x[end - 1]) if end > start else 0])


@pytest.mark.plain
@pytest.mark.parametrize("name", ["u4", "u8", "u16"])
def test_transfers_touch_only_their_slice(runner, rng, name):
    x, y = f.random_codes(rng, name, (2, 600))
    source, target = runner.device.upload(x), runner.device.upload(y)
    for start, end in SLICES:
        target[start:end].write(x[start:end])
        y[start:end] = x[start:end]
        assert_bits(target.download(), y, what=f"write [{start}:{end}]")
        target[start:end].fill(start % 16)
        y[start:end] = start % 16
        assert_bits(target.download(), y, what=f"fill [{start}:{end}]")
        target[start:end].write(source[: end - start])
        y[start:end] = x[: end - start]
        assert_bits(target.download(), y, what=f"copy [{start}:{end}]")
        assert_bits(target[start:end].download(), y[start:end], what=f"read [{start}:{end}]")


@pytest.mark.parametrize(
    ("name", "outside"),
    [("i32", [-1, -(2**31), 2**30 + 1]), ("u64", [2**32, 2**32 + 1, 2**63 + 2])],
)
def test_out_of_range_indices(runner, name, outside):
    places = np.array([4, 5, 6, *outside], f.TYPES[name])
    x = np.arange(1, 9, dtype=np.uint16)
    whole = runner.device.upload(x)
    loaded, _, counted = runner.run(
        "memory.kc",
        "out_of_range",
        *(places, runner.device.upload(x)[:5], Out("u16", 6), whole[:5], np.zeros(5, np.uint32)),
    )
    assert_bits(loaded, [5, 0, 0, 0, 0, 0])
    assert_bits(whole.download(), [1, 2, 3, 4, 9, 6, 7, 8])
    assert_bits(counted, [0, 0, 0, 0, 1])


def test_one_buffer_used_atomically_and_plainly(runner):
    out = runner.run("memory.kc", "atomic_and_plain", np.ones(301, np.uint32))
    assert_bits(out, [601, *range(1, 301)])


def test_disjoint_views_of_one_buffer(runner):
    x = np.arange(90, dtype=np.uint8)
    buffer = runner.device.upload(x)
    runner.launch("memory.kc", "increment", buffer[:45], buffer[45:])
    assert_bits(buffer.download(), np.concatenate([x[:45], x[:45] + 1]))


@pytest.mark.parametrize("name", ["f32", "bf16"])
def test_in_place(runner, name):
    x = f.cast(np.arange(101), name)
    buffer = runner.device.upload(x)
    runner.launch("memory.kc", "add", buffer, buffer, buffer)
    assert_bits(buffer.download(), f.cast(2 * np.arange(101), name))


@pytest.mark.plain
def test_other_overlaps_are_refused(runner):
    x = runner.device.allocate("f32", 64)
    with pytest.raises(kernelc.ArgumentError, match="overlap"):
        runner.launch("memory.kc", "add", x[:32], x[:32], x[1:33])
    with pytest.raises(kernelc.ArgumentError, match="in place"):
        runner.launch("memory.kc", "reverse", x, x)


def test_exactly_the_grid_runs(runner):
    for grid in [(0, 1, 1), (5, 0, 1), (1, 1, 1), (1031, 1, 1), (37, 19, 1), (1, 67, 3), (7, 5, 3)]:
        count = int(np.prod(grid))
        visits = runner.run("memory.kc", "visit", np.zeros(count + 1, np.uint32), grid=grid)
        assert_bits(visits, [1] * count + [0], what=f"grid {grid}")
        z, y, x = np.indices(grid[::-1]).reshape(3, -1)
        out = runner.run("memory.kc", "coordinates", Out("u8", count), grid=grid)
        assert_bits(out, (x + 7 * y + 31 * z).astype(np.uint8), what=f"grid {grid}")


@pytest.mark.plain
@pytest.mark.parametrize("grid", [(66_000, 1, 1), (1, 66_000, 1), (1, 1, 66_000)], ids="xyz")
def test_more_than_65535_groups(runner, grid):
    z, y, x = np.indices(grid[::-1]).reshape(3, -1)
    out = runner.run("memory.kc", "group_ids", Out("u32", 66_000), grid=grid)
    assert_bits(out, (x + 3 * y + 5 * z).astype(np.uint32))


def sum_kernel(declarations, terms):
    return f"kernel total(y: []mut u32, {', '.join(declarations)}) {{ y[0] = {'+'.join(terms)}; }}"


@pytest.mark.plain
def test_more_scalars_than_push_constants_hold(runner):
    source = sum_kernel([f"a{k}: u32" for k in range(50)], [f"a{k} * {k}" for k in range(50)])
    out = runner.run(source, "total", Out("u32", 1), *range(100, 150))
    assert out[0] == sum(k * (100 + k) for k in range(50))


@pytest.mark.plain
def test_many_buffers_work_or_name_the_limit(runner):
    terms = [f"a{k}[0] * {k + 1}" for k in range(12)]
    source = sum_kernel([f"a{k}: []u32" for k in range(12)], terms)
    inputs = [np.array([100 + k], np.uint32) for k in range(12)]
    try:
        outcome = runner.run(source, "total", Out("u32", 1), *inputs)[0]
    except kernelc.UnsupportedError as refusal:
        outcome = str(refusal)
    if isinstance(outcome, str):
        assert runner.name == "webgpu"
        assert "13" in outcome
    else:
        assert outcome == sum((k + 1) * (100 + k) for k in range(12))


@pytest.mark.full
@pytest.mark.plain
def test_offsets_past_32_bits(runner):
    length = 2**31 + 16
    runner.kernel("memory.kc", "far", [runner.device.allocate("u16", 1), 0])
    if 2 * length > runner.device.info.max_view_bytes:
        pytest.skip(f"a view is at most {runner.device.info.max_view_bytes} bytes here")
    x = runner.device.allocate("u16", length)
    runner.launch("memory.kc", "far", x, 2**31 + 5)
    assert_bits(x[2**31 + 4 : 2**31 + 10].download(), [0, 1, 2, 3, 4, 0])
    assert_bits(x[:16].download(), [0] * 16)


@pytest.mark.plain
def test_names_that_targets_reserve(runner):
    x = np.arange(5, dtype=np.uint32)
    assert_bits(runner.run("memory.kc", "main", x, Out("u32", 5), 3, 100), x * 10 + 104)


@pytest.mark.plain
def test_requirements_are_checked(runner):
    assert_bits(runner.run("memory.kc", "required", np.zeros(4, np.uint32), 3), [1, 1, 1, 0])
    with pytest.raises(kernelc.ArgumentError, match=r"len\(x\) % 4 == 0"):
        runner.run("memory.kc", "required", np.zeros(5, np.uint32), 3)


@pytest.mark.plain
def test_writes_do_not_overtake_launches(runner):
    x = runner.device.allocate("u32", 5000)
    host = np.zeros(5000, np.uint32)
    outputs = [runner.device.allocate("u32", 5000) for _ in range(8)]
    for step, y in enumerate(outputs):
        host[:] = step
        x.write(host)
        runner.launch("memory.kc", "increment", x, y)
    for step, y in enumerate(outputs):
        assert_bits(y.download(), np.full(5000, step + 1, np.uint32))


@pytest.mark.plain
def test_buffers_outlive_their_handles_while_in_use(runner):
    current = runner.device.upload(np.zeros(5000, np.uint32))
    for _ in range(12):
        following = runner.device.allocate("u32", 5000)
        runner.launch("memory.kc", "increment", current, following)
        current = following
        runner.device.upload(np.full(5000, 999, np.uint32))
    assert_bits(current.download(), np.full(5000, 12, np.uint32))


@pytest.mark.plain
def test_graphs_read_their_buffers_afresh(runner):
    x, y, z = (runner.device.allocate("u8", 77) for _ in range(3))
    with runner.device.record() as graph:
        runner.launch("memory.kc", "increment", x, y)
        runner.launch("memory.kc", "increment", y[1:], z[:-1])
        x[:3].write(z[:3])
    for value in (10, 20):
        x.fill(value)
        graph.launch()
        assert_bits(z.download(), [value + 2] * 76 + [0])
        assert_bits(x.download(), [value + 2] * 3 + [value] * 74)


@pytest.mark.plain
def test_kernels_of_one_name_stay_apart(runner):
    for value in (1, 2, 1):
        source = f"kernel same(y: []mut u32) {{ y[0] = {value}; }}"
        assert runner.run(source, "same", Out("u32", 1))[0] == value
