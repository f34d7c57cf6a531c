#!/usr/bin/env python3
"""Inputs for the math functions, and their results in the host's `long double`.

Run as a script, it prints each function's largest error over a bigger sample than the tests use.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

import kernelc

NAMES = ["exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "rsqrt", "pow", "ldexp"]
NAMES += ["tan", "asin", "acos", "atan", "sinh", "cosh", "log1p", "expm1", "cbrt", "erfc"]
NAMES += ["sigmoid", "atan2", "hypot"]
KERNELS = Path(__file__).parent / "kernels/functions.kc"
WIDE = np.longdouble
PI = 4 * np.arctan(WIDE(1))


def erf(x):
    """As 2 / sqrt(pi) * exp(-x^2) * sum(2^n x^(2n+1) / (2n+1)!!), which never cancels."""
    x = np.clip(x, -6.5, 6.5)
    total = np.ones_like(x)
    for n in range(160, 0, -1):
        total = 1 + total * (2 * x * x) / (2 * n + 1)
    return 2 / np.sqrt(PI) * np.exp(-x * x) * total * x


def erfc(x):
    """Above 1, where 1 - erf(x) cancels, by Laplace's continued fraction."""
    a = np.clip(x, 1, 40)
    denominator = a
    for k in range(320, 0, -1):
        denominator = a + k / (2 * denominator)
    # The square of `head` is exact, however large.
    head = a.astype(np.float32).astype(WIDE)
    tail = np.exp(-head * head) * np.exp((head - a) * (head + a)) / (np.sqrt(PI) * denominator)
    return np.where(x > 1, np.where(x == np.inf, 0, tail), 1 - erf(x))


@np.errstate(all="ignore")
def expected(x, y, k, other):
    x, y, other = x.astype(WIDE), y.astype(WIDE), other.astype(WIDE)
    not_in_numpy = {
        "erf": erf(x),
        "erfc": erfc(x),
        "rsqrt": 1 / np.sqrt(x),
        "sigmoid": 1 / (1 + np.exp(-x)),
    }
    second = {"pow": [y], "ldexp": [k], "atan2": [other], "hypot": [other]}
    return np.stack(
        [
            not_in_numpy[name]
            if name in not_in_numpy
            else getattr(np, name)(x, *second.get(name, []))
            for name in NAMES
        ]
    )


@np.errstate(all="ignore")
def sample(dtype, count, seed=0):
    """Every pair of special values, and `count` inputs of each kind that is hard somewhere.

    Gives x, and the second arguments of `pow`, of `ldexp`, and of `atan2` and `hypot`.
    """
    random, info = np.random.default_rng(seed), np.finfo(dtype)
    special = [0, 1, 0.5, 2, 3, 2.5, 50, 1000, np.inf, np.nan, info.max, info.tiny]
    special += [info.smallest_subnormal, 1 + info.eps, 1 - info.epsneg, 2 / info.eps - 1]
    special = np.array(special, dtype)
    pairs = np.array(list(itertools.product([*special, *-special], repeat=2)), dtype)

    def uniform(low, high):
        return random.uniform(low, high, count)

    def nudged(values):
        return values * (1 + info.eps * random.integers(-2, 3, count))

    # The floats that are nearest to a multiple of pi / 2.
    nearest = [
        np.ldexp(16367173.0, 72),
        np.ldexp(6381956970095103.0, 797),
        161 * PI / 2,
        29 * PI / 2,
    ]
    x = np.concatenate(
        [
            np.frombuffer(random.bytes(count * info.bits // 8), dtype),
            uniform(-1.5, 1.5),
            uniform(0.6, 3),
            uniform(-7, 7),
            uniform(-1.2, 1.2) * info.maxexp,
            np.exp2(uniform(-30, 30)),
            1 + uniform(-1, 1) * np.exp2(uniform(-info.nmant, 0)),
            nudged(np.round(np.exp2(uniform(0, 24))) * PI / 2),
            uniform(0, 2) * info.tiny,
            uniform(-1, 1) * np.exp2(uniform(-info.nmant - 2, 0)),
            uniform(0, 1) * np.exp2(uniform(-info.nmant, 0)) - 1,
            uniform(-30, 30),
            nearest,
        ]
    ).astype(dtype)
    x[np.isnan(x)] = np.nan
    # Powers that take the result over its whole range; every other one is whole.
    y = random.uniform(info.minexp - info.nmant, info.maxexp, len(x)) / np.log2(np.abs(x))
    y[::2] = np.round(y[::2])
    # Every third is unrelated to x. The rest are of about its size, or within the type's precision.
    spread = random.choice([1.5, info.nmant + 2], len(x)) * random.uniform(-1, 1, len(x))
    other = (x * np.exp2(spread) * random.choice([-1, 1], len(x))).astype(dtype)
    other[::3] = random.permutation(x)[::3]
    other = np.concatenate([pairs[:, 1], other])
    x, y = np.concatenate([pairs[:, 0], x]), np.concatenate([pairs[:, 1], y.astype(dtype)])
    k = random.integers(-3 * info.maxexp, 3 * info.maxexp, len(x)) >> random.integers(0, 6, len(x))
    k[::97], k[1::97] = -(2**31), 2**31 - 1
    return x, y, k.astype(np.int32), other


def run(device, mode, inputs):
    out = device.allocate(inputs[0].dtype, len(NAMES) * len(inputs[0]))
    kernelc.load(KERNELS, fp=mode).functions(*map(device.upload, inputs), out)
    return out.download().reshape(len(NAMES), -1)


@np.errstate(all="ignore")
def errors(actual, wanted):
    """In ULP. A wrong NaN or sign is infinite, and an overflow is one past the largest value."""
    info = np.finfo(actual.dtype)
    limit = np.ldexp(WIDE(1), info.maxexp)
    got, exact = np.clip(actual.astype(WIDE), -limit, limit), np.clip(wanted, -limit, limit)
    exponent = np.frexp(np.clip(np.abs(exact), info.tiny, info.max))[1]
    error = np.abs(got - exact) / np.ldexp(WIDE(1), exponent - 1 - info.nmant)
    error[np.signbit(actual) != np.signbit(wanted)] = np.inf
    is_special = np.isinf(wanted) | (wanted == 0)
    error[is_special & (actual != wanted)] = np.inf
    either = np.isnan(actual) | np.isnan(wanted)
    error[either] = np.where(np.isnan(actual) & np.isnan(wanted), 0, np.inf)[either]
    return error


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--rounds", type=int, default=10, help="of 241,028 inputs each")
    options = parser.parse_args()
    device = kernelc.Device(options.device)
    columns = {}
    for dtype, seed in itertools.product([np.float32, np.float64], range(options.rounds)):
        inputs = sample(dtype, 20_000, seed)
        wanted = expected(*inputs)
        for mode in ["exact", "precise"]:
            worst = errors(run(device, mode, inputs), wanted).max(axis=1)
            title = f"f{np.finfo(dtype).bits} {mode}"
            columns[title] = np.maximum(columns.get(title, 0), worst)
    print(" " * 7 + "".join(f"{title:>13}" for title in columns))
    for row, name in enumerate(NAMES):
        print(f"{name:7}" + "".join(f"{float(column[row]):13.3f}" for column in columns.values()))


if __name__ == "__main__":
    main()
