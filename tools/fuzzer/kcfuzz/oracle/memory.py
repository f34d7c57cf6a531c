"""Types with their layout, and the memory that holds values of them."""

from dataclasses import dataclass, field

from .errors import InvalidError, UnspecifiedError, expect


class Type:
    """Sizes are in bytes."""

    size: int
    alignment: int
    has_padding: bool = False


@dataclass(frozen=True)
class Integer(Type):
    """`bool` counts as one too."""

    name: str
    size: int
    alignment: int
    low: int
    high: int

    def __str__(self) -> str:
        return self.name

    @property
    def is_narrow(self) -> bool:
        return self.size < 4 and self != BOOL

    @property
    def compute(self) -> "Integer":
        return I32 if self.is_narrow else self

    def holds(self, other: "Integer") -> bool:
        return self.low <= other.low and other.high <= self.high

    def wrap(self, value: int) -> "Number":
        return Number(self, (value - self.low) % (self.high - self.low + 1) + self.low)


BOOL = Integer("bool", 1, 1, 0, 1)
INTEGERS = {
    f"{sign}{bits}": Integer(f"{sign}{bits}", bits // 8, bits // 8, low, low + 2**bits - 1)
    for bits in (8, 16, 32, 64)
    for sign, low in (("u", 0), ("i", -(2 ** (bits - 1))))
}
I32, U32 = INTEGERS["i32"], INTEGERS["u32"]


@dataclass(unsafe_hash=True)
class Array(Type):
    length: int
    element: Type
    is_vector: bool = False

    def __post_init__(self) -> None:
        self.size, self.has_padding = self.length * self.element.size, self.element.has_padding
        self.alignment = min(self.size, 16) if self.is_vector else self.element.alignment

    def __str__(self) -> str:
        if self.is_vector:
            return f"vec<{self.element},{self.length}>"
        return f"[{self.length}]{self.element}"


class Struct(Type):
    def __init__(self, name: str, fields: dict[str, Type]) -> None:
        self.name, self.fields = name, fields
        self.offsets: dict[str, int] = {}
        end = 0
        for key, type_ in fields.items():
            self.offsets[key] = end + -end % type_.alignment
            end = self.offsets[key] + type_.size
        self.alignment = max(type_.alignment for type_ in fields.values())
        self.size = end + -end % self.alignment
        self.has_padding = self.size != sum(t.size for t in fields.values() if not t.has_padding)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Number:
    # None for a literal, until its context gives it one.
    type: Integer | None
    value: int


@dataclass(eq=False)
class Memory:
    data: bytearray
    # A bit for each byte that the running work-item has touched.
    read: int = 0
    written: int = 0


@dataclass(frozen=True)
class Place:
    """Where a value lies. An array or struct *value* is a place that nothing else refers to."""

    type: Type
    # None when an index on the way here was out of range.
    memory: Memory | None = field(repr=False)
    offset: int = 0

    @staticmethod
    def zero(type_: Type) -> "Place":
        return Place(type_, Memory(bytearray(type_.size)))

    @property
    def mask(self) -> int:
        return (1 << self.type.size) - 1 << self.offset

    def read(self) -> bytearray:
        if self.memory is None:
            return bytearray(self.type.size)
        self.memory.read |= self.mask
        return self.memory.data[self.offset : self.offset + self.type.size]

    def load(self) -> "Number | Place":
        if isinstance(self.type, Integer):
            value = int.from_bytes(self.read(), "little", signed=self.type.low < 0)
            return Number(self.type, value)
        return Place(self.type, Memory(self.read()))

    def store(self, value: "Number | Place") -> None:
        if value.type != self.type:
            raise InvalidError(f"{value.type} does not go into {self.type}")
        if self.type.has_padding:
            raise UnspecifiedError("a store may or may not write padding")
        if isinstance(value, Number):
            data = value.value.to_bytes(self.type.size, "little", signed=value.value < 0)
        else:
            data = bytes(value.read())
        if self.memory is not None:
            self.memory.written |= self.mask
            self.memory.data[self.offset : self.offset + self.type.size] = data

    def member(self, name: str) -> "Place":
        struct = expect(self.type, Struct)
        if name not in struct.fields:
            raise InvalidError(f"{struct} has no field {name}")
        return Place(struct.fields[name], self.memory, self.offset + struct.offsets[name])


@dataclass(frozen=True)
class View:
    element: Type
    memory: Memory | None = field(repr=False)
    offset: int
    length: int

    @staticmethod
    def of(value: object) -> "View":
        """A view as it is, or one of an array's elements."""
        if isinstance(value, View):
            return value
        place = expect(value, Place)
        array = expect(place.type, Array)
        return View(array.element, place.memory, place.offset, array.length)

    def at(self, index: int) -> Place:
        memory = self.memory if 0 <= index < self.length else None
        return Place(self.element, memory, self.offset + index * self.element.size)

    def slice(self, begin: int, end: int) -> "View":
        begin, end, size = max(begin, 0), min(end, self.length), self.element.size
        return View(self.element, self.memory, self.offset + begin * size, max(end - begin, 0))

    def cast(self, element: Type) -> "View":
        length = self.length * self.element.size // element.size
        return View(element, self.memory, self.offset, length)
