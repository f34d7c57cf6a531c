"""Every atomic operation under contention, on buffers and on shared memory."""

import functools
import operator

import numpy as np
import pytest

from harness import Out, assert_bits, bits_of, kernelc
from harness import formats as f


def run_or_expect_refusal(runner, name, feature, kernel, *arguments):
    """Gives None if the device lacks 64-bit atomics and says so."""
    # One thread runs a whole group there, so shared memory needs no real atomics.
    is_private = feature.startswith("shared") and runner.name in ("cpu", "wasm")
    if f.width(name) < 64 or feature in runner.features or is_private:
        return runner.run("atomics.kc", kernel, *arguments)
    with pytest.raises(kernelc.UnsupportedError, match="atomic"):
        runner.run("atomics.kc", kernel, *arguments)
    return None


def sparse(value):
    return value & value >> 1 & value >> 3 & value >> 7 & value >> 11


OPERATIONS = [
    operator.add,
    min,
    max,
    operator.sub,
    lambda cell, value: cell & ~sparse(value),
    lambda cell, value: cell | sparse(value),
    operator.xor,
]


@pytest.mark.parametrize("name", ["i32", "u32", "i64", "u64", "f32", "f64"])
@pytest.mark.parametrize(
    ("kernel", "count", "feature"),
    [("on_buffer", 333, "atomic.i64"), ("on_shared", 128, "shared-atomic.i64")],
    ids=["buffer", "shared"],
)
def test_every_operation(runner, rng, name, kernel, count, feature):
    is_float = name in f.FLOATS
    if is_float:
        values = (rng.integers(-4000, 4000, count + 36) / 4 + 0.125).astype(f.TYPES[name])
    else:
        values = f.random_codes(rng, name, count + 36)
    x, cells, slot = np.split(values, [count, count + 35])
    outputs = run_or_expect_refusal(runner, name, feature, kernel, x, cells, slot, Out(name, count))
    if outputs is None:
        return

    expected = cells.tolist()
    for index in range(15 if is_float else 35):
        operands = x[index % 5 :: 5].tolist()
        expected[index] = functools.reduce(OPERATIONS[index // 5], operands, expected[index])
    assert_bits(outputs[0], expected if is_float else f.wrap(expected, name))
    # Exchanges hand every value on exactly once.
    assert_bits(np.sort(bits_of(np.append(*outputs[1:]))), np.sort(bits_of(np.append(slot, x))))


@pytest.mark.parametrize("name", ["u32", "i64"])
def test_old_values(runner, name):
    n = 150
    first = 2**32 - 70 if name == "i64" else 5
    cells = np.array([first, 0, first, 0], f.TYPES[name])
    outputs = run_or_expect_refusal(
        runner, name, "atomic.i64", "old_values", Out(name, n), Out(name, n), cells
    )
    if outputs is None:
        return
    tickets, seen, cells = outputs
    assert sorted(tickets) == list(range(first, first + n))
    (winner,) = np.flatnonzero(seen == 0)
    assert set(seen) == {0, winner + 1}
    assert_bits(cells, [first + n, winner + 1, first + 3 * n, 77])


@pytest.mark.parametrize("name", ["i8", "u8", "i16", "u16", "f16", "bf16"])
def test_narrow_additions(runner, rng, name):
    # The float sums stay small enough to be exact in any order; the integer ones wrap.
    is_float = name in f.FLOATS
    x = f.cast(rng.integers(1, 5, 192), name) if is_float else f.random_codes(rng, name, 192)
    cells, by_group = runner.run("atomics.kc", "add_only", x, np.zeros(7, x.dtype), Out(name, 21))
    exact = f.cast(x, "i64")
    sums = [exact[cell::7].sum() for cell in range(7)]
    group_sums = [row[cell::7].sum() for row in exact.reshape(3, 64) for cell in range(7)]
    assert_bits(cells, f.cast(np.array(sums), name))
    assert_bits(by_group, f.cast(np.array(group_sums), name))


def test_one_family_of_64_bit_atomics_works_everywhere(runner, rng):
    x = f.random_codes(rng, "u64", 500)
    sums, parity = runner.run("atomics.kc", "one_family", x, np.zeros(2, "u8"), np.zeros(1, "u8"))
    total = sum(x.tolist())
    assert_bits(sums, f.wrap([total, -total], "u64"))
    assert parity[0] == np.bitwise_xor.reduce(x)
