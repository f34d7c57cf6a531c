"""The language's types, and values of them that tend to expose faults."""

import math
import struct
from dataclasses import dataclass, replace
from random import Random


@dataclass(frozen=True)
class Type:
    lane: str
    # Of one lane, in memory.
    bits: int
    exponent_bits: int = 0
    lanes: int = 1

    def __str__(self) -> str:
        return self.lane if self.lanes == 1 else f"vec<{self.lane}, {self.lanes}>"

    @property
    def is_bool(self) -> bool:
        return self.lane == "bool"

    @property
    def is_float(self) -> bool:
        return self.exponent_bits != 0

    @property
    def is_integer(self) -> bool:
        return not self.is_float and not self.is_bool

    @property
    def is_signed(self) -> bool:
        return self.lane.startswith("i")

    @property
    def size(self) -> int:
        return self.bits * self.lanes

    @property
    def scalar(self) -> "Type":
        return self.times(1)

    def times(self, lanes: int) -> "Type":
        return replace(self, lanes=lanes)

    @property
    def compute(self) -> "Type":
        """The type that arithmetic on this one gives."""
        if self.is_bool or self.bits >= 32:
            return self
        if self.is_float:
            return F32.times(self.lanes)
        return self if self.lanes > 1 and self.bits >= 8 else I32.times(self.lanes)

    @property
    def unsigned(self) -> "Type":
        return Type(f"u{self.bits}", self.bits, lanes=self.lanes)


BOOL = Type("bool", 8)
INTEGERS = [Type(f"{sign}{bits}", bits) for bits in (4, 8, 16, 32, 64) for sign in "iu"]
FLOATS = [
    Type("f4e2m1", 4, 2),
    Type("f8e8m0", 8, 8),
    Type("f8e4m3", 8, 4),
    Type("f8e5m2", 8, 5),
    Type("f16", 16, 5),
    Type("bf16", 16, 8),
    Type("f32", 32, 8),
    Type("f64", 64, 11),
]
NUMBERS = INTEGERS + FLOATS
BY_NAME = {type_.lane: type_ for type_ in NUMBERS}
I32, U32, F32 = BY_NAME["i32"], BY_NAME["u32"], BY_NAME["f32"]


@dataclass(frozen=True)
class Struct:
    name: str
    # Each field's name, type, and length if it is an array.
    fields: tuple[tuple[str, Type, int | None], ...]

    def __str__(self) -> str:
        return self.name

    @property
    def body(self) -> str:
        members = (f"{n}: {f'[{count}]' if count else ''}{t}" for n, t, count in self.fields)
        return "{ " + ", ".join(members) + " }"

    @property
    def size(self) -> int:
        end, widest = 0, 8
        for _, type_, count in self.fields:
            alignment = type_.bits if type_.lanes == 3 else min(type_.size, 128)
            widest = max(widest, alignment)
            end += -end % alignment + type_.size * (count or 1)
        return end + -end % widest


def random_bits(random: Random, type_: Type) -> int:
    """The bits of one lane."""
    if type_.is_bool:
        return random.getrandbits(1)
    top = 1 << (type_.bits - 1)
    choice = random.random()
    if choice < 0.2 or (type_.is_float and type_.exponent_bits == type_.bits):
        return random.getrandbits(type_.bits)
    if type_.is_integer:
        near = 0 if choice < 0.75 else random.choice([top, 1 << random.randrange(type_.bits)])
        return (near + random.choice([-2, -1, 0, 0, 1, 1, 2, 3, 5, 8, 31, 32, 100])) % (2 * top)
    fraction_bits = type_.bits - 1 - type_.exponent_bits
    highest = (1 << type_.exponent_bits) - 1
    if choice < 0.35:
        exponent = random.choice([0, 0, 1, highest - 1, highest])
    else:
        spread = 3 if choice < 0.8 else 34
        # The product of two that small is near the subnormals.
        centre = highest // 4 if choice > 0.95 else highest // 2
        exponent = min(max(centre + random.randint(-spread, spread + 1), 0), highest)
    # Short fractions, and their neighbours, are the ties of narrower types.
    cleared = random.randint(0, fraction_bits)
    fraction = (random.getrandbits(fraction_bits) >> cleared << cleared) + random.choice(
        [0, 0, 1, -1]
    )
    size = (
        0 if 0.35 <= choice < 0.42 else exponent << fraction_bits | fraction % (1 << fraction_bits)
    )
    return random.choice([0, 0, top]) | size


def random_bytes(random: Random, type_: Type | Struct, count: int) -> bytes:
    size = -(-type_.size * count // 8)
    if isinstance(type_, Struct):
        return random.randbytes(size)
    lanes = (random_bits(random, type_) << (i * type_.bits) for i in range(count * type_.lanes))
    return sum(lanes).to_bytes(size, "little")


def literal(random: Random, type_: Type) -> str:
    """A constant of exactly this type."""
    if type_.lanes > 1:
        count = random.choice([1, type_.lanes])
        return f"{type_}({', '.join(literal(random, type_.scalar) for _ in range(count))})"
    bits = random_bits(random, type_)
    if type_.is_bool:
        return "true" if bits else "false"
    if type_.is_integer:
        return f"{type_}({bits - (bits >> (type_.bits - 1) << type_.bits) * type_.is_signed})"
    if type_.bits >= 32:
        code = "<f" if type_.bits == 32 else "<d"
        (value,) = struct.unpack(code, bits.to_bytes(type_.bits // 8, "little"))
        if math.isfinite(value):
            digits, exponent = value.hex().split("p")
            return f"{type_}({digits.rstrip('0').rstrip('.')}p{exponent})"
    return f"bitcast<{type_}>({type_.unsigned}({bits:#x}))"


def one(type_: Type) -> str:
    if type_.is_bool:
        return "true" if type_.lanes == 1 else f"{type_}(true)"
    return f"{type_.scalar}(1)" if type_.lanes == 1 else f"{type_}({type_.scalar}(1))"
