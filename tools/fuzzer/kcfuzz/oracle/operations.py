"""Conversions, operators and built-in functions, on values that have been evaluated."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .errors import InvalidError, UnspecifiedError, expect
from .memory import BOOL, I32, INTEGERS, U32, Array, Integer, Number, Place, Type, View


@dataclass(frozen=True)
class Function:
    # Takes the generic arguments, where None is `_`, and then the values.
    call: Callable[[Sequence[object], Sequence[object]], object]
    # The positions of the parameters that take an array by reference.
    references: frozenset[int] = frozenset()


def convert(value: object, type_: Type) -> Number | Place:
    """The conversions that happen by themselves."""
    if not isinstance(type_, Integer):
        place = expect(value, Place)
        if place.type != type_:
            raise InvalidError(f"{place.type} does not convert to {type_}")
        return place
    number = expect(value, Number)
    if number.type is None:
        is_allowed = type_.compute.low <= number.value <= type_.compute.high
    else:
        is_allowed = type_.holds(number.type) or (type_.is_narrow and number.type.size <= 4)
    if not is_allowed:
        raise InvalidError(f"{number} does not convert to {type_}")
    return type_.wrap(number.value)


def construct(type_: Type, values: Sequence[object]) -> Number | Place:
    """`T(x)`, or a vector from its lanes."""
    if isinstance(type_, Array):
        return array_of([construct(type_.element, [value]) for value in values], type_)
    if len(values) != 1:
        raise InvalidError(f"{type_}() takes one value")
    return expect(type_, Integer).wrap(expect(values[0], Number).value)


def type_of(value: object) -> Type:
    return (value.type or I32) if isinstance(value, Number) else expect(value, Place).type


def widest(types: Sequence[Type]) -> Type:
    """The one that holds the others."""
    for type_ in types:
        if all(
            other == type_
            or (isinstance(type_, Integer) and isinstance(other, Integer) and type_.holds(other))
            for other in types
        ):
            return type_
    raise InvalidError(f"none of {', '.join(map(str, types))} holds the others")


def array_of(values: Sequence[object], type_: Array | None = None) -> Place:
    type_ = type_ or Array(len(values), widest([*map(type_of, values)]))
    if len(values) != type_.length:
        raise InvalidError(f"{type_} takes {type_.length} values")
    array = Place.zero(type_)
    for index, value in enumerate(values):
        View.of(array).at(index).store(convert(value, type_.element))
    return array


def common_type(*numbers: Number) -> Integer | None:
    """Whichever operand's compute type holds them all, or None if they are all literals."""
    types = [number.type for number in numbers if number.type]
    for type_ in types:
        if all(map(type_.compute.holds, types)):
            for number in numbers:
                convert(number, type_.compute)
            return type_.compute
    if types:
        raise InvalidError(f"{' and '.join(map(str, types))} have no common type")
    return None


def arithmetic(compute: Callable[..., int], *values: object) -> Number:
    numbers = [expect(value, Number) for value in values]
    type_, result = common_type(*numbers), compute(*(number.value for number in numbers))
    if type_ is None and abs(result) >= 2**31:
        raise UnspecifiedError("the oracle does not carry a context's type into literals")
    return type_.wrap(result) if type_ else Number(None, result)


def divide(a: int, b: int) -> int:
    return a if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": lambda a, b: 0 if b == 0 else a - divide(a, b) * b,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
UNARY: dict[str, Callable[[int], int]] = {"-": operator.neg, "~": operator.inv, "!": operator.not_}
COMPARISONS: dict[str, Callable[[int, int], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def binary(symbol: str, left: object, right: object) -> Number:
    if isinstance(left, Type) and symbol == "==":
        return BOOL.wrap(left == expect(right, Type))
    a, b = expect(left, Number), expect(right, Number)
    if symbol in COMPARISONS:
        common_type(a, b)
        return BOOL.wrap(COMPARISONS[symbol](a.value, b.value))
    if symbol in ("<<", ">>"):
        type_ = expect(a.type, Integer).compute
        count = b.value % (8 * type_.size)
        return type_.wrap(a.value << count if symbol == "<<" else a.value >> count)
    return arithmetic(ARITHMETIC[symbol], a, b)


def unary(symbol: str, value: object) -> Number:
    return arithmetic(UNARY[symbol], value)


def select(condition: object, if_true: object, if_false: object) -> object:
    chosen = if_true if expect(condition, Number).value else if_false
    return convert(chosen, widest([type_of(if_true), type_of(if_false)]))


def length(value: object) -> Number:
    view = View.of(value)
    if view.memory is None:
        raise UnspecifiedError("an array in an element that is out of range has no stated length")
    return Number(U32, view.length)


def popcount(value: object) -> Number:
    type_ = expect(type_of(value), Integer).compute
    return arithmetic(lambda a: (a % 2 ** (8 * type_.size)).bit_count(), value)


def atomic_add(target: object, value: object) -> object:
    place = expect(target, Place)
    old = place.load()
    place.store(convert(binary("+", old, value), place.type))
    return old


def reduce_sum(x: object, out: object) -> None:
    view, total = View.of(x), View.of(out).at(0)
    values = (expect(view.at(i).load(), Number).value for i in range(view.length))
    total.store(expect(total.type, Integer).wrap(sum(values)))


def builtin(body: Callable[..., object], *references: int) -> Function:
    """`body` takes the generic arguments and then the values."""

    def call(generics: Sequence[object], values: Sequence[object]) -> object:
        if len(generics) + len(values) != body.__code__.co_argcount:
            raise InvalidError("a built-in has the wrong number of arguments")
        return body(*generics, *values)

    return Function(call, frozenset(references))


BUILTINS: dict[str, object] = {
    **INTEGERS,
    "bool": BOOL,
    "atomic_add": builtin(atomic_add, 0),
    "len": builtin(length, 0),
    "max": builtin(lambda a, b: arithmetic(max, a, b)),
    "min": builtin(lambda a, b: arithmetic(min, a, b)),
    "mul_add": builtin(lambda a, b, c: arithmetic(lambda a, b, c: a * b + c, a, b, c)),
    "popcount": builtin(popcount),
    "select": builtin(select),
    "size_of": builtin(lambda type_: Number(None, expect(type_, Type).size)),
    "view": builtin(lambda type_, x: View.of(x).cast(expect(type_, Type)), 0),
}
# What the generators use of the standard files, as docs/standard-kernels.md describes it.
STANDARD_FILES: dict[str, dict[str, object]] = {
    "std/reduce.kc": {"reduce_sum": builtin(reduce_sum, 0, 1)}
}
