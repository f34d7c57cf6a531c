"""The interpreter adds floats across a group in the order that docs/internals/ir.md gives."""

import numpy as np
import pytest

from harness import kernelc

pytestmark = pytest.mark.compiler

SOURCE = """
@fp(exact) @group(N) @grid(1)
kernel sums<N: u32>(x: []f32, totals: []mut f32, scans: []mut f32) {
  let l = local_id(0);
  totals[l] = group_sum(x[l]);
  scans[l] = group_scan(x[l]);
}
"""
LANES = np.arange(32)


def subgroups(values):
    padding = np.full(-len(values) % 32, -0.0, np.float32)
    return np.concatenate([values, padding]).reshape(-1, 32)


def butterfly(rows):
    for distance in (16, 8, 4, 2, 1):
        rows = rows + rows[:, LANES ^ distance]
    return rows[:, 0]


def scan(rows):
    """The exclusive sums of each row, and its total."""
    for distance in (1, 2, 4, 8, 16):
        rows = np.where(distance <= LANES, np.roll(rows, distance, axis=1) + rows, rows)
    return np.where(LANES > 0, np.roll(rows, 1, axis=1), np.float32(0)), rows[:, -1]


@pytest.mark.parametrize("size", [1, 7, 32, 100, 1024])
def test_float_sum_and_scan(size):
    random = np.random.default_rng(size)
    x = (random.normal(size=size) * 10.0 ** random.integers(-3, 4, size)).astype(np.float32)
    device = kernelc.Device("ref")
    totals, scans = device.allocate("f32", size), device.allocate("f32", size)
    kernelc.compile(SOURCE).sums.specialize(N=size)(device.upload(x), totals, scans)

    (total,) = butterfly(subgroups(butterfly(subgroups(x))))
    within, row_totals = scan(subgroups(x))
    offsets = scan(subgroups(row_totals))[0][0, : len(row_totals)]
    assert totals.download().tobytes() == np.full(size, total).tobytes()
    assert scans.download().tobytes() == (offsets[:, None] + within).ravel()[:size].tobytes()
