"""Conversions and operators, on values that have been evaluated."""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

from .errors import InvalidError, UnspecifiedError, expect
from .memory import Place, from_bits, to_bits
from .types import BOOL, F32, I32, Array, Enum, Float, Integer, Number, Scalar, Type


def type_of(value: object) -> Type:
    if isinstance(value, Number):
        return value.type or (F32 if isinstance(value.value, float) else I32)
    return expect(value, Place).type


def is_vector(value: object) -> bool:
    return isinstance(value, Place) and isinstance(value.type, Array) and value.type.is_vector


def is_matrix(value: object) -> bool:
    return isinstance(value, Place) and isinstance(value.type, Array) and value.type.is_matrix


def parts_of(value: object) -> list[Any]:
    """The lanes of a vector, the columns of a matrix, or the elements of an array."""
    place = expect(value, Place)
    array, bits = expect(place.type, Array), place.read()
    width = array.element.bits
    mask = (1 << width) - 1
    return [from_bits(array.element, bits >> i * width & mask) for i in range(array.length)]


def array_of(values: Sequence[object], type_: Array | None = None) -> Place:
    type_ = type_ or Array(len(values), widest([*map(type_of, values)]))
    if len(values) != type_.length:
        raise InvalidError(f"{type_} takes {type_.length} values")
    parts = (to_bits(convert(value, type_.element)) for value in values)
    return Place.of(type_, sum(bits << i * type_.element.bits for i, bits in enumerate(parts)))


def vector_of(lanes: Sequence[object]) -> Place:
    return array_of(lanes, Array(len(lanes), type_of(lanes[0]), is_vector=True))


def matrix_of(columns: Sequence[object]) -> Place:
    return array_of(columns, Array(len(columns), type_of(columns[0]), is_matrix=True))


def convert(value: object, type_: Type) -> Number | Place:
    """The conversions that happen by themselves."""
    if isinstance(value, (Number, Place)) and value.type == type_:
        return value
    if isinstance(type_, Array) and type_.is_vector:
        return array_of(parts_of(value) if is_vector(value) else [value] * type_.length, type_)
    if isinstance(type_, Array) and type_.is_matrix:
        return array_of(parts_of(value), type_)
    number, scalar = expect(value, Number), expect(type_, Scalar)
    if number.type is None and isinstance(scalar, Integer):
        fits = scalar.compute.low <= number.value <= scalar.compute.high
        is_allowed = fits and isinstance(number.value, int)
    elif number.type is None:
        number, is_allowed = scalar.compute.wrap(number.value), True
    elif isinstance(scalar, Integer) and scalar.is_narrow:
        is_allowed = isinstance(number.type, Integer) and number.type.bits <= 32
    else:
        is_allowed = scalar.compute.holds(number.type)
    if not is_allowed:
        raise InvalidError(f"{number} does not convert to {type_}")
    return scalar.wrap(number.value)


def construct(type_: Type, values: Sequence[object]) -> Number | Place:
    """`T(x)`, a vector from scalars and shorter vectors, or a matrix from its columns."""
    if isinstance(type_, Scalar) and len(values) == 1:
        value = expect(values[0], Number).value
        return type_.wrap(value != 0 if type_ is BOOL else value)
    array = expect(type_, Array)
    if array.is_matrix:
        columns = parts_of(values[0]) if len(values) == 1 else values
        each = len(columns) // array.length
        groups = (columns[i * each : (i + 1) * each] for i in range(array.length))
        return array_of([construct(array.element, group) for group in groups], array)
    lanes = [lane for v in values for lane in (parts_of(v) if is_vector(v) else [v])]
    lanes = [construct(array.element, [lane]) for lane in lanes]
    return array_of(lanes * array.length if len(lanes) == 1 else lanes, array)


def widest(types: Sequence[Type]) -> Type:
    """The one that holds the others."""
    for type_ in types:
        if all(
            other == type_
            or (isinstance(type_, Scalar) and isinstance(other, Scalar) and type_.holds(other))
            for other in types
        ):
            return type_
    raise InvalidError(f"none of {', '.join(map(str, types))} holds the others")


@functools.lru_cache(maxsize=1024)
def meeting_type(*operands: Scalar | None) -> Scalar | None:
    """Whichever operand's compute type holds them all, or None if they are all literals."""
    types = [type_ for type_ in operands if type_]
    for type_ in types:
        if all(map(type_.compute.holds, types)):
            return type_.compute
    if types:
        raise InvalidError(f"{' and '.join(map(str, types))} have no common type")
    return None


def meet(*values: object) -> tuple[Scalar | None, list[Any]]:
    """The type that scalar operands meet in, and their values in it."""
    numbers = [expect(value, Number) for value in values]
    type_ = meeting_type(*[number.type for number in numbers])
    if type_ is None:
        return None, [number.value for number in numbers]
    return type_, [expect(convert(number, type_), Number).value for number in numbers]


def lanewise(function: Callable[..., Number], *values: object) -> Number | Place:
    """Integer vectors do not promote: their results wrap at the width of a lane."""
    types = [expect(type_of(value), Array) for value in values if is_vector(value)]
    if not types:
        return function(*values)
    lane, length = types[0].element, types[0].length
    if any(type_.length != length for type_ in types):
        raise InvalidError("the vectors differ in length")
    columns = [parts_of(value) if is_vector(value) else [value] * length for value in values]
    results = [*map(function, *columns)]
    if isinstance(lane, Integer) and lane.is_narrow and results[0].type is I32:
        results = [lane.wrap(result.value) for result in results]
    return vector_of(results)


def arithmetic(compute: Callable[..., Any], *values: object) -> Number | Place:
    """A double holds the result of one f32 operation well enough to round it correctly."""

    def scalar(*numbers: object) -> Number:
        type_, operands = meet(*numbers)
        result = compute(*operands)
        if type_:
            return type_.wrap(result)
        if abs(result) >= 2**31 or (isinstance(result, float) and compute is not operator.neg):
            raise UnspecifiedError("the oracle does not carry a context's type into literals")
        return Number(None, result)

    return lanewise(scalar, *values)


def divide(a: Any, b: Any) -> Any:
    if isinstance(a, float) or isinstance(b, float):
        return a / b if b else float("nan")
    return a if b == 0 else abs(a) // abs(b) * (-1 if (a < 0) != (b < 0) else 1)


ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": divide,
    "%": lambda a, b: 0 if b == 0 else a - divide(a, b) * b,
    "&": operator.and_,
    "|": operator.or_,
    "^": operator.xor,
}
UNARY: dict[str, Callable[[Any], Any]] = {"-": operator.neg, "~": operator.inv, "!": operator.not_}
COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def shift(symbol: str, value: object, count: object) -> Number:
    number = expect(value, Number)
    type_ = expect(number.type, Integer).compute
    places = expect(count, Number).value % type_.bits
    return type_.wrap(number.value << places if symbol == "<<" else number.value >> places)


def binary(symbol: str, left: object, right: object) -> Number | Place:
    # Most operations are of this kind, and a program has hundreds of thousands.
    if type(left) is Number and type(right) is Number and symbol in ARITHMETIC:
        type_ = left.type
        if type(type_) is Integer and not type_.is_narrow:
            is_small = right.type is None and type(right.value) is int and 0 <= right.value < 2**31
            if is_small or right.type is type_:
                return type_.wrap(ARITHMETIC[symbol](left.value, right.value))
    if isinstance(left, Type) and symbol == "==":
        return BOOL.wrap(left == expect(right, Type))
    if symbol in COMPARISONS:
        return lanewise(lambda *pair: BOOL.wrap(COMPARISONS[symbol](*meet(*pair)[1])), left, right)
    if symbol in ("<<", ">>"):
        return shift(symbol, left, right)
    if is_matrix(left) or is_matrix(right):
        return matrix_operation(symbol, left, right)
    if isinstance(type_of(left), Enum) or (symbol == "%" and isinstance(type_of(left), Float)):
        raise InvalidError(f"the oracle has no {symbol} for {type_of(left)}")
    return arithmetic(ARITHMETIC[symbol], left, right)


def unary(symbol: str, value: object) -> Number | Place:
    if is_matrix(value):
        return matrix_of([unary(symbol, column) for column in parts_of(value)])
    return arithmetic(UNARY[symbol], value)


def add_in_order(terms: Sequence[Number | Place]) -> Number | Place:
    return functools.reduce(functools.partial(binary, "+"), terms)


def matrix_operation(symbol: str, left: object, right: object) -> Number | Place:
    def products(a: object, b: object) -> list[Number | Place]:
        return [binary(symbol, *pair) for pair in zip(parts_of(a), parts_of(b), strict=True)]

    if symbol != "*":
        return matrix_of(products(left, right))
    if is_vector(right):
        return add_in_order(products(left, right))
    if is_vector(left):
        return vector_of([add_in_order(products(left, column)) for column in parts_of(right)])
    if is_matrix(right):
        return matrix_of([binary("*", left, column) for column in parts_of(right)])
    return matrix_of([binary("*", column, right) for column in parts_of(left)])
