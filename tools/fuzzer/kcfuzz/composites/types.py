"""The types of one program, how they are spelled, and data for them."""

from collections.abc import Iterator
from dataclasses import dataclass
from random import Random

from .. import values
from ..oracle.types import F32, I32, SCALARS, U32, Array, Enum, Float, Integer, Scalar, Struct, Type


@dataclass(unsafe_hash=True)
class Tuple(Type):
    parts: tuple[Type, ...]


def vector(lane: Type, lanes: int) -> Array:
    return Array(lanes, lane, is_vector=True)


def matrix(lane: Type, rows: int, columns: int) -> Array:
    return Array(columns, vector(lane, rows), is_matrix=True)


def is_vector(type_: Type) -> bool:
    return isinstance(type_, Array) and type_.is_vector


def is_number(type_: Type) -> bool:
    """A scalar or a vector."""
    return is_vector(type_) or (isinstance(type_, Scalar) and not isinstance(type_, Enum))


def lane_of(type_: Type) -> Scalar:
    while isinstance(type_, Array):
        type_ = type_.element
    assert isinstance(type_, Scalar)
    return type_


def parts(type_: Type) -> list[tuple[str, Type]]:
    """Each with what follows a value to reach it."""
    if isinstance(type_, Struct):
        return [(f".{name}", field) for name, field in type_.fields.items()]
    if isinstance(type_, Tuple):
        return [(f"[{i}]", part) for i, part in enumerate(type_.parts)]
    if isinstance(type_, Array):
        return [(f"[{i}]", type_.element) for i in range(type_.length)]
    return []


def scalars(text: str, type_: Type) -> Iterator[tuple[str, Scalar]]:
    if isinstance(type_, Scalar):
        yield text, type_
    for suffix, part in parts(type_):
        yield from scalars(text + suffix, part)


def spell(type_: object, prefix: str) -> str:
    """`prefix` comes before the names that the library file declares."""
    if isinstance(type_, Tuple):
        return f"({', '.join(spell(part, prefix) for part in type_.parts)})"
    if isinstance(type_, Struct) and type_.arguments:
        return f"{prefix}Pair<{', '.join(spell(each, prefix) for each in type_.arguments)}>"
    if isinstance(type_, (Struct, Enum)):
        return prefix + type_.name
    if isinstance(type_, Array) and type_.is_vector:
        return f"{type_.element}x{type_.length}"
    if isinstance(type_, Array) and not type_.is_matrix:
        return f"[{type_.length}]{spell(type_.element, prefix)}"
    return str(type_)


def spell_for_host(type_: Type) -> str:
    if isinstance(type_, Struct):
        fields = ",".join(f"{name}:{spell_for_host(t)}" for name, t in type_.fields.items())
        return f"{spell(type_, '').replace(' ', '')}{{{fields}}}"
    if isinstance(type_, Array) and not type_.is_vector:
        return f"[{type_.length}]{spell_for_host(type_.element)}"
    return "u32" if isinstance(type_, Enum) else spell(type_, "")


def shrinker_type(type_: Type) -> values.Type | None:
    if not is_number(type_):
        return None
    lanes = type_.length if isinstance(type_, Array) else 1
    return values.BY_NAME[lane_of(type_).name].times(lanes)


def random_data(random: Random, type_: Type) -> bytes:
    """Floats are from -4 to 4, and an enum now and then has a number that is no case."""
    data = b""
    for _, scalar in scalars("", type_):
        if isinstance(scalar, Enum):
            bits = random.randint(0, len(scalar.members))
        elif isinstance(scalar, Float):
            bits = scalar.encode(scalar.wrap(random.uniform(-4, 4)).value)
        else:
            assert isinstance(scalar, Integer)
            bits = values.random_bits(random, values.BY_NAME[scalar.name])
        data += bits.to_bytes(scalar.size, "little")
    return data


class Universe:
    """None of its structs has padding."""

    def __init__(self, random: Random) -> None:
        self.random = random
        others = ["u8", "i8", "u16", "i16", "i64", "u64", "f16", "bf16", "f64"]
        other = SCALARS[random.choice(others)]
        real = other if isinstance(other, Float) and random.random() < 0.5 else F32
        self.scalars = [U32, I32, F32, F32, other]
        lanes = [random.choice([3, 3, 3, 2, 4]) for _ in range(2)]
        self.vectors = [vector(F32, 3), *(vector(random.choice(self.scalars), n) for n in lanes)]
        self.matrix = matrix(real, random.randint(2, 4), random.randint(2, 4))
        self.enum = Enum(
            "Kind", {name: i for i, name in enumerate("ABCDE"[: random.randint(2, 5)])}
        )
        fields = {"at": self.vectors[0], "kind": self.enum, "mask": U32}
        self.struct = Struct("Ray", dict(random.sample([*fields.items()], 3)))
        element = random.choice([*self.scalars, self.vectors[1], self.enum])
        length = random.choice([1, 2, 2, 3])
        self.pair = Struct("Pair", {"a": element, "b": Array(length, element)}, (element, length))
        self.storable = [*self.vectors, self.matrix, self.enum, self.struct, self.pair]
        some = [*self.scalars, *self.storable]
        tuple_ = Tuple(tuple(random.choices(some, k=random.choice([2, 2, 3]))))
        nested = Tuple((random.choice(self.scalars), Tuple((self.enum, self.vectors[1]))))
        array = Array(random.choice([2, 3, 5]), random.choice([*self.scalars, self.vectors[1]]))
        self.tuples = [tuple_, tuple_, nested]
        # A program keeps to a few, so that its values meet each other.
        self.favourites = random.sample([*self.storable, tuple_, array, *self.vectors], 3)

    def pick(self) -> Type:
        return self.random.choice([*self.favourites * 3, *self.scalars, *self.storable])
