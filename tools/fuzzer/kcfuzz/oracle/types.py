"""Types with their layout, and scalar values."""

import math
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from .errors import UnspecifiedError


class Type:
    bits: int
    # In bytes, as is `size`.
    alignment: int
    has_padding: bool = False

    @property
    def size(self) -> int:
        return -(-self.bits // 8)


@dataclass(slots=True)
class Number:
    # None for a literal, until its context gives it one.
    type: "Scalar | None"
    # An int or a float.
    value: Any


class Scalar(Type):
    def __init__(self, name: str, bits: int) -> None:
        self.name, self.bits, self.alignment = name, bits, max(bits // 8, 1)
        self.is_narrow = bits < 32 and name != "bool"

    def __repr__(self) -> str:
        return self.name

    @property
    def compute(self) -> "Scalar":
        raise NotImplementedError

    def holds(self, other: "Scalar") -> bool:
        raise NotImplementedError

    def wrap(self, value: Any) -> Number:
        """What `T(value)` gives."""
        raise NotImplementedError

    def decode(self, bits: int) -> Number:
        raise NotImplementedError

    def encode(self, value: Any) -> int:
        raise NotImplementedError


class Integer(Scalar):
    """`bool` counts as one too."""

    def __init__(self, name: str, bits: int, low: int, high: int) -> None:
        super().__init__(name, bits)
        self.low, self.high, self.mask = low, high, high - low

    @property
    def compute(self) -> "Integer":
        return I32 if self.is_narrow else self

    def holds(self, other: Scalar) -> bool:
        return isinstance(other, Integer) and self.low <= other.low and other.high <= self.high

    def wrap(self, value: Any) -> Number:
        if type(value) is float:
            return Number(self, min(max(int(value), self.low), self.high))
        return Number(self, (value - self.low & self.mask) + self.low)

    decode = wrap

    def encode(self, value: int) -> int:
        return value & self.mask


class Enum(Integer):
    def __init__(self, name: str, members: dict[str, int]) -> None:
        super().__init__(name, 32, 0, 2**32 - 1)
        self.members = members


class Float(Scalar):
    def __init__(self, name: str, exponent_bits: int, fraction_bits: int, largest: int) -> None:
        """`largest` is the bits of the largest finite value."""
        super().__init__(name, 1 + exponent_bits + fraction_bits)
        self.exponent_bits, self.fraction_bits, self.largest = exponent_bits, fraction_bits, largest
        self.lowest_exponent = 2 - 2 ** (exponent_bits - 1)
        self.high = self.decode(largest).value

    @property
    def compute(self) -> "Float":
        return F32 if self.is_narrow else self

    def holds(self, other: Scalar) -> bool:
        if isinstance(other, Float):
            return self.high >= other.high and self.fraction_bits >= other.fraction_bits
        return other is not BOOL and other.bits <= self.fraction_bits + 1

    def unit_of(self, value: float) -> int:
        """The exponent of the last place of a value of that size."""
        return max(math.frexp(value)[1] - 1, self.lowest_exponent) - self.fraction_bits

    def wrap(self, value: Any) -> Number:
        if not math.isfinite(value):
            raise UnspecifiedError("the oracle has no NaN or infinity")
        unit = self.unit_of(value)
        # Python would round a long integer to a double first.
        is_long = type(value) is int and abs(value) > 2**53
        units = round(Fraction(value, 2**unit) if is_long else math.ldexp(value, -unit))
        magnitude = math.ldexp(abs(units), unit)
        if magnitude > self.high and self.bits > 4:
            raise UnspecifiedError("the oracle has no NaN or infinity")
        return Number(self, math.copysign(min(magnitude, self.high), value))

    def decode(self, bits: int) -> Number:
        sign, magnitude = divmod(bits, 1 << self.bits - 1)
        if magnitude > self.largest:
            raise UnspecifiedError("the oracle has no NaN or infinity")
        binades = max((magnitude >> self.fraction_bits) - 1, 0)
        units = magnitude - (binades << self.fraction_bits)
        value = math.ldexp(units, self.lowest_exponent + binades - self.fraction_bits)
        return Number(self, -value if sign else value)

    def encode(self, value: float) -> int:
        sign = (math.copysign(1, value) < 0) << self.bits - 1
        if value == 0:
            return sign
        unit = self.unit_of(value)
        binades = unit + self.fraction_bits - self.lowest_exponent
        return sign | (binades << self.fraction_bits) + int(math.ldexp(abs(value), -unit))


BOOL = Integer("bool", 8, 0, 1)
_INTEGERS = {
    f"{sign}{bits}": Integer(f"{sign}{bits}", bits, low, low + 2**bits - 1)
    for bits in (4, 8, 16, 32, 64)
    for sign, low in (("u", 0), ("i", -(2 ** (bits - 1))))
}
# Those of whole bytes.
INTEGERS = {name: type_ for name, type_ in _INTEGERS.items() if type_.bits >= 8}
I32, U32 = INTEGERS["i32"], INTEGERS["u32"]
F32 = Float("f32", 8, 23, 0x7F7F_FFFF)
_FLOATS = [
    Float("f4e2m1", 2, 1, 0x7),
    Float("f8e4m3", 4, 3, 0x7E),
    Float("f8e5m2", 5, 2, 0x7B),
    Float("f16", 5, 10, 0x7BFF),
    Float("bf16", 8, 7, 0x7F7F),
    F32,
    Float("f64", 11, 52, 0x7FEF_FFFF_FFFF_FFFF),
]
SCALARS: dict[str, Scalar] = {type_.name: type_ for type_ in [BOOL, *_INTEGERS.values(), *_FLOATS]}


@dataclass(unsafe_hash=True)
class Array(Type):
    length: int
    element: Type
    is_vector: bool = False
    # Then the elements are its columns.
    is_matrix: bool = False

    def __post_init__(self) -> None:
        self.bits, self.has_padding = self.length * self.element.bits, self.element.has_padding
        is_aligned_whole = self.is_vector and self.length != 3
        self.alignment = min(self.size, 16) if is_aligned_whole else self.element.alignment

    def __str__(self) -> str:
        if self.is_vector:
            return f"vec<{self.element},{self.length}>"
        if self.is_matrix and isinstance(self.element, Array):
            return f"mat<{self.element.element},{self.element.length},{self.length}>"
        return f"[{self.length}]{self.element}"


class Struct(Type):
    def __init__(
        self, name: str, fields: dict[str, Type], arguments: tuple[object, ...] = ()
    ) -> None:
        """`arguments` are those of a generic one."""
        self.name, self.fields, self.arguments = name, fields, arguments
        # In bytes.
        self.offsets: dict[str, int] = {}
        end = 0
        for key, type_ in fields.items():
            self.offsets[key] = end + -end % type_.alignment
            end = self.offsets[key] + type_.size
        self.alignment = max(type_.alignment for type_ in fields.values())
        self.bits = 8 * (end + -end % self.alignment)
        self.has_padding = self.bits != sum(t.bits for t in fields.values() if not t.has_padding)

    def __str__(self) -> str:
        return self.name
