"""The memory that holds values, and views of it. Offsets count bits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from .errors import InvalidError, UnspecifiedError, expect
from .races import Watch
from .types import Array, Number, Scalar, Struct, Type


@dataclass(eq=False, slots=True)
class Memory:
    data: bytearray
    watch: Watch | None = None
    # In scratch memory, a 1 for each four bits that nothing has written yet.
    unwritten: bytearray | None = None


@dataclass(slots=True)
class Place:
    """Where a value lies. An array or struct *value* is a place that nothing else refers to."""

    type: Type
    # None when an index on the way here was out of range.
    memory: Memory | None = field(repr=False)
    offset: int = 0

    @staticmethod
    def of(type_: Type, bits: int = 0) -> "Place":
        return Place(type_, Memory(bytearray(bits.to_bytes(type_.size, "little"))))

    def read(self) -> int:
        memory, offset, bits = self.memory, self.offset, self.type.bits
        if memory is None:
            return 0
        if memory.watch:
            memory.watch.note(offset, bits, is_write=False)
        if memory.unwritten and any(memory.unwritten[offset >> 2 : offset + bits >> 2]):
            raise UnspecifiedError("scratch memory is read before it is written")
        around = int.from_bytes(memory.data[offset >> 3 : offset + bits + 7 >> 3], "little")
        return around >> (offset & 7) & (1 << bits) - 1

    def write(self, value: int) -> None:
        memory, offset, bits = self.memory, self.offset, self.type.bits
        if memory is None:
            return
        if memory.watch:
            memory.watch.note(offset, bits, is_write=True)
        if memory.unwritten:
            memory.unwritten[offset >> 2 : offset + bits >> 2] = bytes(bits >> 2)
        begin, end, shift = offset >> 3, offset + bits + 7 >> 3, offset & 7
        if shift or bits & 7:
            around = int.from_bytes(memory.data[begin:end], "little")
            value = around & ~((1 << bits) - 1 << shift) | value << shift
        memory.data[begin:end] = value.to_bytes(end - begin, "little")

    def load(self) -> "Number | Place":
        return from_bits(self.type, self.read())

    def store(self, value: "Number | Place") -> None:
        if value.type != self.type:
            raise InvalidError(f"{value.type} does not go into {self.type}")
        if self.type.has_padding:
            raise UnspecifiedError("a store may or may not write padding")
        self.write(to_bits(value))

    def member(self, name: str) -> "Place":
        """A field, or lanes by their names."""
        type_ = self.type
        if isinstance(type_, Struct) and name in type_.fields:
            return Place(type_.fields[name], self.memory, self.offset + 8 * type_.offsets[name])
        if isinstance(type_, Array) and type_.is_vector and set(name) <= {*"xyzw"[: type_.length]}:
            lanes = [View.of(self).at("xyzw".index(letter)) for letter in name]
            if len(lanes) == 1:
                return lanes[0]
            return Lanes(replace(type_, length=len(lanes)), None, 0, lanes)
        raise InvalidError(f"{type_} has no field {name}")


@dataclass(slots=True)
class Lanes(Place):
    """Such as `v.zx`. Only those lanes are read or written."""

    lanes: Sequence[Place] = ()

    def read(self) -> int:
        return sum(lane.read() << i * lane.type.bits for i, lane in enumerate(self.lanes))

    def write(self, value: int) -> None:
        for lane in self.lanes:
            value, bits = divmod(value, 1 << lane.type.bits)
            lane.write(bits)


def from_bits(type_: Type, bits: int) -> Number | Place:
    return type_.decode(bits) if isinstance(type_, Scalar) else Place.of(type_, bits)


def to_bits(value: Number | Place) -> int:
    if isinstance(value, Place):
        return value.read()
    return expect(value.type, Scalar).encode(value.value)


@dataclass(slots=True)
class View:
    """A tensor. A buffer is one with one dimension and a stride of 1."""

    element: Type
    memory: Memory | None = field(repr=False)
    offset: int
    shape: tuple[int, ...]
    # In elements.
    strides: tuple[int, ...] = (1,)

    @staticmethod
    def of(value: object) -> "View":
        """A view as it is, or one of an array's elements."""
        if isinstance(value, View):
            return value
        place = expect(value.load() if isinstance(value, Lanes) else value, Place)
        array = expect(place.type, Array)
        return View(array.element, place.memory, place.offset, (array.length,))

    @staticmethod
    def dense(element: Type, memory: Memory | None, offset: int, shape: Sequence[int]) -> "View":
        strides = tuple(math.prod(shape[d + 1 :]) for d in range(len(shape)))
        return View(element, memory, offset, tuple(shape), strides)

    @property
    def length(self) -> int:
        return math.prod(self.shape)

    def at(self, *indices: int) -> Place:
        if len(indices) != len(self.shape):
            raise InvalidError(f"{len(indices)} indices do not suit the shape {self.shape}")
        position = 0
        for index, size, stride in zip(indices, self.shape, self.strides, strict=False):
            if not 0 <= index < size:
                return Place(self.element, None)
            position += index * stride
        return Place(self.element, self.memory, self.offset + position * self.element.bits)

    def part(self, picks: Sequence[int | slice]) -> "View":
        """An index drops its dimension, and a range is clamped to it."""
        if len(picks) != len(self.shape):
            raise InvalidError(f"{len(picks)} indices do not suit the shape {self.shape}")
        memory, position, shape, strides = self.memory, 0, [], []
        for pick, size, stride in zip(picks, self.shape, self.strides, strict=True):
            if isinstance(pick, slice):
                begin = max(pick.start or 0, 0)
                end = size if pick.stop is None else min(pick.stop, size)
                shape.append(max(end - begin, 0))
                strides.append(stride)
            else:
                begin, memory = pick, memory if 0 <= pick < size else None
            position += begin * stride
        offset = self.offset + position * self.element.bits
        return View(self.element, memory, offset, tuple(shape), tuple(strides))

    def transposed(self) -> "View":
        if len(self.shape) < 2:
            raise InvalidError("there are no two dimensions to exchange")
        shape, strides = ((*each[:-2], each[-1], each[-2]) for each in (self.shape, self.strides))
        return View(self.element, self.memory, self.offset, shape, strides)

    def flat(self) -> "View":
        dense = View.dense(self.element, None, 0, self.shape)
        steps = zip(self.shape, self.strides, dense.strides, strict=True)
        if self.length and any(size > 1 and stride != wanted for size, stride, wanted in steps):
            raise UnspecifiedError("a tensor that is not dense is refused for a buffer")
        return View(self.element, self.memory, self.offset, (self.length,))

    def cast(self, element: Type) -> "View":
        length = self.length * self.element.bits // element.bits
        return View(element, self.memory, self.offset, (length,))
