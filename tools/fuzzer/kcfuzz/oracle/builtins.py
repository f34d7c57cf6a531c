"""The built-in names that do not depend on which work-item is running."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .errors import InvalidError, UnspecifiedError, expect
from .memory import Place, View, from_bits, to_bits
from .operations import (
    ARITHMETIC,
    arithmetic,
    binary,
    convert,
    is_vector,
    lanewise,
    matrix_of,
    parts_of,
    type_of,
    vector_of,
    widest,
)
from .types import BOOL, SCALARS, U32, Array, Integer, Number, Scalar, Type


@dataclass(frozen=True)
class Function:
    # Takes the generic arguments, where None is `_`, and then the values.
    call: Callable[[Sequence[object], Sequence[object]], object]
    # The positions of the parameters that take an array or a place by reference.
    references: frozenset[int] = frozenset()
    # What a call is that ignores the result, if that differs.
    as_statement: "Function | None" = None


def builtin(body: Callable[..., object], *references: int) -> Function:
    """`body` takes the generic arguments and then the values."""

    def call(generics: Sequence[object], values: Sequence[object]) -> object:
        return body(*generics, *values)

    return Function(call, frozenset(references))


def ordered(value: Any) -> tuple[Any, float]:
    """-0 is below +0."""
    return value, math.copysign(1, value)


def minimum(a: object, b: object) -> Number | Place:
    return arithmetic(lambda a, b: min(a, b, key=ordered), a, b)


def maximum(a: object, b: object) -> Number | Place:
    return arithmetic(lambda a, b: max(a, b, key=ordered), a, b)


def square_root(value: object) -> Number | Place:
    return arithmetic(lambda x: math.sqrt(x) if x >= 0 else math.nan, value)


def floor(value: object) -> Number | Place:
    return arithmetic(lambda x: math.copysign(math.floor(x), x), value)


def select(condition: object, if_true: object, if_false: object) -> Any:
    if is_vector(condition):
        return lanewise(select, condition, if_true, if_false)
    chosen = if_true if expect(condition, Number).value else if_false
    if isinstance(chosen, tuple):
        return chosen
    return convert(chosen, widest([type_of(if_true), type_of(if_false)]))


def length(value: object) -> Number:
    view = View.of(value)
    if view.memory is None:
        raise UnspecifiedError("a part of an element that is out of range has no stated length")
    return Number(U32, view.length)


def shape(value: object, dimension: object) -> Number:
    return Number(U32, View.of(value).shape[expect(dimension, Number).value])


def transposed(value: object) -> View | Place:
    if isinstance(value, View):
        return value.transposed()
    return matrix_of([*map(vector_of, zip(*map(parts_of, parts_of(value)), strict=True))])


def load_or(value: object, *arguments: object) -> object:
    *indices, other = arguments
    place = View.of(value).at(*(expect(index, Number).value for index in indices))
    return convert(other, place.type) if place.memory is None else place.load()


def popcount(value: object) -> Number | Place:
    type_ = expect(type_of(value), Integer).compute
    return arithmetic(lambda a: type_.encode(a).bit_count(), value)


def bitcast(type_: object, value: Number | Place) -> Number | Place:
    if expect(type_, Type).bits != type_of(value).bits:
        raise InvalidError(f"{type_} and {type_of(value)} differ in size")
    return from_bits(expect(type_, Type), to_bits(value))


def fold_lanes(combine: Callable[[object, object], Number | Place], lanes: list[Any]) -> Any:
    """Combines the high half with the low half until one lane is left. Three go in order."""
    if len(lanes) == 3:
        return combine(combine(lanes[0], lanes[1]), lanes[2])
    while half := len(lanes) // 2:
        lanes = [*map(combine, lanes[:half], lanes[half:])]
    return lanes[0]


def add(a: object, b: object) -> Number | Place:
    return binary("+", a, b)


def dot(a: object, b: object) -> Any:
    pairs = zip(parts_of(a), parts_of(b), strict=True)
    return fold_lanes(add, [binary("*", *pair) for pair in pairs])


def shuffle(vector: object, picks: object) -> Place:
    lanes = parts_of(vector)
    return vector_of([lanes[pick.value] for pick in parts_of(picks)])


def atomic(name: str, combine: Callable[[Any, Any], Any]) -> Function:
    def update(target: object, value: object) -> object:
        place = expect(target, Place)
        old, operand = (expect(v, Number) for v in (place.load(), convert(value, place.type)))
        place.store(expect(place.type, Scalar).wrap(combine(old.value, operand.value)))
        return old

    def commuting_update(target: object, value: object) -> None:
        place = expect(target, Place)
        if place.memory is None or (watch := place.memory.watch) is None:
            update(place, value)
            return
        watch.updates[place.offset, place.type.bits].add((watch.item, name))
        place.memory.watch = None
        update(place, value)
        place.memory.watch = watch

    statement = None if name == "exchange" else builtin(commuting_update, 0)
    return Function(builtin(update).call, frozenset([0]), statement)


def reduce_sum(x: object, out: object) -> None:
    view, total = View.of(x), View.of(out).at(0)
    values = (expect(view.at(i).load(), Number).value for i in range(view.length))
    total.store(expect(total.type, Integer).wrap(sum(values)))


# Each with the name of the operations that it commutes with.
ATOMICS: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("add", ARITHMETIC["+"]),
    "sub": ("add", ARITHMETIC["-"]),
    "and": ("and", ARITHMETIC["&"]),
    "or": ("or", ARITHMETIC["|"]),
    "xor": ("xor", ARITHMETIC["^"]),
    "min": ("min", min),
    "max": ("max", max),
    "exchange": ("exchange", lambda _, new: new),
}
TYPES: dict[str, object] = {
    **SCALARS,
    **{
        f"{name}x{lanes}": Array(lanes, type_, is_vector=True)
        for name, type_ in SCALARS.items()
        for lanes in (2, 3, 4, 8, 16)
    },
}
BUILTINS: dict[str, object] = {
    **TYPES,
    **{f"atomic_{name}": atomic(*how) for name, how in ATOMICS.items()},
    "true": BOOL.wrap(1),
    "false": BOOL.wrap(0),
    "abs": builtin(lambda x: arithmetic(abs, x)),
    "all": builtin(lambda v: BOOL.wrap(all(lane.value for lane in parts_of(v)))),
    "any": builtin(lambda v: BOOL.wrap(any(lane.value for lane in parts_of(v)))),
    "bitcast": builtin(bitcast),
    "clamp": builtin(lambda x, low, high: minimum(maximum(x, low), high)),
    "dot": builtin(dot),
    "floor": builtin(floor),
    "len": builtin(length, 0),
    "load_or": builtin(load_or, 0),
    "max": builtin(maximum),
    "min": builtin(minimum),
    "mul_add": builtin(lambda a, b, c: add(binary("*", a, b), c)),
    "popcount": builtin(popcount),
    "select": builtin(select),
    "shape": builtin(shape, 0),
    "shuffle": builtin(shuffle),
    "size_of": builtin(lambda type_: Number(None, expect(type_, Type).size)),
    "sqrt": builtin(square_root),
    "sum": builtin(lambda v: fold_lanes(add, parts_of(v))),
    "transposed": builtin(transposed),
    "view": builtin(lambda type_, x: View.of(x).cast(expect(type_, Type)), 0),
}
# What the generators use of the standard files, as docs/standard-kernels.md describes it.
STANDARD_FILES: dict[str, dict[str, object]] = {
    "std/reduce.kc": {"reduce_sum": builtin(reduce_sum, 0, 1)}
}
