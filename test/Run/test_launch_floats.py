"""A launch computes floats with the bits that a kernel does in mode `exact`."""

import random

import numpy as np
import pytest

from harness import assert_bits, kernelc

FLOATS = {"a": "f32", "b": "f32", "c": "f64", "d": "f64", "h": "f16", "g": "bf16"}
INTEGERS = {"small": "i8", "n": "u32", "big": "i64"}
PARAMETERS = ", ".join(f"{name}: {type_}" for name, type_ in (FLOATS | INTEGERS).items())
SPECIAL = [
    0.0,
    -0.0,
    1.0,
    np.inf,
    -np.inf,
    np.nan,
    1e-45,
    1e-39,
    3e38,
    65519.0,
    2.0**63,
    -(2.0**31),
]
LITERALS = ["0.1", "3", "-2", "1e-3", "(1.0 / 3)", "(7 / 7 + 1)", "16777217", "sqrt(2.0)", "inf"]
NARROW = ["f16", "bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1"]


def expression(pick, type_, depth):
    """Its compute type is `type_`. No integer arithmetic is made, since a launch's never wraps."""
    if depth == 0:
        return pick(["a", "b", "h", "g", "v.y"] if type_ == "f32" else ["c", "d"])

    def own():
        return expression(pick, type_, pick(range(depth)))

    def other():
        return pick([own(), own(), pick(LITERALS), "small", expression(pick, "f32", depth - 1)])

    def any_float():
        return expression(pick, pick(["f32", "f64"]), depth - 1)

    def test():
        return f"{own()} {pick(['<', '<=', '>', '>=', '==', '!='])} {other()}"

    forms = [
        *[lambda: f"({own()} {pick('+-*/')} {other()})"] * 3,
        *[lambda: f"({other()} {pick('+-*/')} {own()})"] * 2,
        lambda: f"{pick(['-', 'sqrt', 'rsqrt', 'abs', 'floor', 'ceil', 'fract', 'sign'])}({own()})",
        lambda: f"{pick(['min', 'max'])}({own()}, {other()})",
        lambda: f"(if {test()} {{ {own()} }} else {{ {other()} }})",
        lambda: f"mix({own()}, {other()}, {other()})",
        lambda: f"clamp({own()}, {other()}, {other()})",
        lambda: f"select({test()}, {own()}, {other()})",
        lambda: f"({own()} * select({pick(['isnan', 'isinf'])}({own()}), 0.1, 7))",
        lambda: f"{type_}({pick([any_float(), test(), *INTEGERS, 'len(y)'])})",
        lambda: f"{type_}({pick(NARROW)}({pick([any_float(), *INTEGERS])}))",
        lambda: f"{type_}({pick(['i8', 'u8', 'i32', 'u32', 'i64', 'u64'])}({any_float()}))",
        lambda: f"{type_}((v * {expression(pick, 'f32', depth - 1)})[{pick('01')}])",
    ]
    return pick(forms)()


@pytest.mark.compiler
@pytest.mark.parametrize("seed", range(2))
def test_a_launch_agrees_with_an_exact_kernel(seed):
    pick = random.Random(seed).choice
    texts = [expression(pick, pick(["f32", "f64"]), pick([1, 2, 3, 4])) for _ in range(150)]
    head = f"(y: []mut f64, v: f32x2, {PARAMETERS})"
    stores = "\n".join(f"y[{i}] = {text};" for i, text in enumerate(texts))
    steps = "\n".join(f"put(y[{i}..{i + 1}], {text});" for i, text in enumerate(texts))
    module = kernelc.compile(f"""
    @internal kernel put(y: []mut f64, value: f64) {{ y[0] = value; }}
    @fp(exact) @grid(1) kernel inside{head} {{ {stores} }}
    recipe outside{head} {{ {steps} }}
    """)
    rng = np.random.default_rng(seed)

    def real():
        return pick([pick(SPECIAL), rng.normal(), rng.normal() * 10.0 ** rng.integers(-40, 40)])

    for _ in range(40):
        integers = rng.integers([-128, 0, -(2**63)], [128, 2**32, 2**63 - 1]).tolist()
        values = [(real(), real()), *(real() for _ in FLOATS), *integers]
        actual, wanted = np.zeros(len(texts)), np.zeros(len(texts))
        module.outside(actual, *values, device=kernelc.Device("ref"))
        module.inside(wanted, *values, device=kernelc.Device("ref"))
        wrong = np.flatnonzero(actual.view(np.uint64) != wanted.view(np.uint64))
        assert_bits(actual, wanted, what=f"{[texts[i] for i in wrong[:3]]} of {values}")
