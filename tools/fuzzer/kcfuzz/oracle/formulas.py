"""The built-in functions that the manual gives as formulas."""

import math
from typing import Any

from .builtins import add, builtin, dot, floor, fold_lanes, maximum, minimum, square_root
from .errors import expect
from .memory import Place
from .operations import ARITHMETIC, arithmetic, binary, divide, parts_of
from .types import Number

ZERO, ONE, TWO, THREE = (Number(None, value) for value in range(4))
# The manual does not state their bits. The oracle knows only that equal arguments give equal
# results, and the generators use them for nothing but such comparisons.
UNSTATED_UNARY = [
    *["exp", "exp2", "expm1", "log", "log2", "log1p", "cbrt", "sin", "cos", "tan", "asin", "acos"],
    *["atan", "sinh", "cosh", "tanh", "erf", "erfc", "sigmoid", "rsqrt"],
]
UNSTATED_BINARY = ["pow", "hypot", "atan2"]


def unstated(*values: object) -> Number | Place:
    return arithmetic(lambda *operands: math.fsum(operands), *values)


def times(a: object, b: object) -> Number | Place:
    return binary("*", a, b)


def minus(a: object, b: object) -> Number | Place:
    return binary("-", a, b)


def smoothstep(low: object, high: object, x: object) -> Number | Place:
    t = minimum(maximum(binary("/", minus(x, low), minus(high, low)), ZERO), ONE)
    return times(times(t, t), minus(THREE, times(TWO, t)))


def sign(x: Any) -> Any:
    return 1 if x > 0 else -1 if x < 0 else x


def ceil_div(a: int, b: int) -> int:
    remainder = ARITHMETIC["%"](a, b)
    return int(divide(a, b) + (remainder != 0 and (remainder < 0) == (b < 0)))


def length(v: object) -> Number | Place:
    return square_root(dot(v, v))


def cross(a: object, b: object) -> Number | Place:
    first, second = expect(a, Place), expect(b, Place)
    return minus(
        times(first.member("yzx").load(), second.member("zxy").load()),
        times(first.member("zxy").load(), second.member("yzx").load()),
    )


FORMULAS: dict[str, object] = {
    **dict.fromkeys(UNSTATED_UNARY + UNSTATED_BINARY, builtin(unstated)),
    "ceil_div": builtin(lambda a, b: arithmetic(ceil_div, a, b)),
    "cross": builtin(cross),
    "distance": builtin(lambda a, b: length(minus(a, b))),
    "fract": builtin(lambda x: minus(x, floor(x))),
    "length": builtin(length),
    "max_lane": builtin(lambda v: fold_lanes(maximum, parts_of(v))),
    "min_lane": builtin(lambda v: fold_lanes(minimum, parts_of(v))),
    "mix": builtin(lambda a, b, t: add(times(a, minus(ONE, t)), times(b, t))),
    "normalize": builtin(lambda v: times(v, unstated(dot(v, v)))),
    "reflect": builtin(lambda d, n: minus(d, times(times(TWO, dot(d, n)), n))),
    "sign": builtin(lambda x: arithmetic(sign, x)),
    "smoothstep": builtin(smoothstep),
}
