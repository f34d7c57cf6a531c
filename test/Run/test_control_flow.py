"""Divergent control flow, against the same programs in Python."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness import formats as f


def break_or_continue(n):
    total = 0
    for i in range(20):
        if (i + n) % 3 != 0:
            total += i
        elif i > n:
            break
    return total


def leave_early(n):
    last = 7
    for i in range(n + 1):
        last = last * 3 + i
    return last ^ n


def local_array(n):
    table = [0] * 13
    for i in range(n):
        if i * 3 % 11 < 8:
            table[i * 3 % 11] = (table[i * 3 % 11] + 40) % 256
    return table[n % 8] + table[n % 13] * 1000


def cases(n):
    return [
        100001 if n % 2 else 1100,
        next((i * 10 + j for i in range(6) for j in range(6) if i * j == n), 999),
        break_or_continue(n),
        leave_early(n),
        -(-n // 5) * 5,
        (((5 * n) * n + 1) * n + 2) * n + 3 if n % 2 else 5,
        len(range(0, n, 7)) + 100 * len(range(0, n, 5)),
        len(range(-3, n, n % 4 - 1)) if n % 4 > 1 else 0,
        local_array(n),
        (7, 1, n // 2)[n % 3],
    ]


def test_loops_and_branches(runner, rng):
    x = rng.permutation(83).astype(np.uint32)
    out = runner.run("control.kc", "control", x, 14, Out("u32", 30 * len(x))).reshape(-1, 30)
    expected = f.wrap([cases(int(n)) + cases(14) + cases(9) for n in x], "u32")
    for column in range(30):
        assert_bits(out[:, column], expected[:, column], x, what=f"case {column}")


def test_strides_are_not_taken_for_consecutive(runner, rng):
    x, y = f.random_codes(rng, "u16", 402), f.random_codes(rng, "u16", 201)
    i = np.arange(201)
    expected = np.where(i % 5 == 4, y, x[2 * i] + x[2 * i + 1] * 3 + x[-1 - i] + x[i // 2])
    assert_bits(runner.run("control.kc", "strides", x, y), expected)


def test_long_loop(runner):
    trips = [100_000, 3, 70_000]
    if "loop-limit" in runner.features:
        with pytest.raises(kernelc.CheckError, match="after 65,535 iterations"):
            runner.run("control.kc", "long_loop", np.array(trips, np.uint32), Out("u32", 3))
        trips = [60_000, 3, 50_000]
    states = list(range(3))
    for i, count in enumerate(trips):
        for _ in range(count):
            states[i] = (states[i] * 1664525 + 1013904223) % 2**32
    out = runner.run("control.kc", "long_loop", np.array(trips, np.uint32), Out("u32", 3))
    assert_bits(out, states)


def test_mandelbrot(runner):
    width, height, limit = 45, 37, 40
    pixel = np.float32(3) / np.float32(width)
    cx = np.arange(width, dtype=np.float32)[None, :] * pixel - np.float32(2.25)
    cy = np.arange(height, dtype=np.float32)[:, None] * pixel - np.float32(1.5)
    x, y = np.zeros((2, height, width), np.float32)
    steps = np.zeros((height, width), np.uint32)
    for _ in range(limit):
        live = x * x + y * y <= 4
        x, y = np.where(live, x * x - y * y + cx, x), np.where(live, 2 * x * y + cy, y)
        steps += live
    out = runner.run(
        "mandelbrot.kc", "mandelbrot", Out("u32", steps.size), width, limit, fp="exact"
    )
    assert_bits(out, steps.reshape(-1))
