"""What both kinds of kernel start from: a mode, names, parameters and their data."""

import itertools
from random import Random

from ..tree import Block, Case, Node, Parameter, node
from ..values import BY_NAME, F32, I32, NUMBERS, U32, Struct, Type

U8, U16 = BY_NAME["u8"], BY_NAME["u16"]
COMMON = [F32, F32, F32, U32, I32, U8, U16, BY_NAME["bf16"], BY_NAME["f16"]]
# f8e8m0 has no zero.
SCALARS = [type_ for type_ in NUMBERS if type_.lane != "f8e8m0"]
VECTORS = [F32.times(4), F32.times(4), U8.times(4), F32.times(2), U16.times(2), I32.times(8)]
# None has padding, and none mixes floats with integers.
STRUCTS = [
    Struct("Point", tuple((name, F32, None) for name in "xyz")),
    Struct("Body", (("place", F32, 3), ("speed", F32, 3), ("mass", F32, None))),
    Struct("Pixel", tuple((name, U8, None) for name in "rgb")),
    Struct("Entry", (("key", U32, None), ("rank", U16, None), ("tags", U8, 2))),
]
DIVISORS = [0, 1, 2, 3, 7, 8, 10, 33, 64, 100, 257, 1000, 65537, 2**31 - 1, 2**31, 2**31 + 1]


def whole_float_bits(type_: Type, value: int) -> int:
    """Rounds toward zero."""
    if value == 0:
        return 0
    fraction_bits = type_.bits - 1 - type_.exponent_bits
    exponent = value.bit_length() - 1
    fraction = (value << fraction_bits >> exponent) % (1 << fraction_bits)
    return (exponent + (1 << type_.exponent_bits - 1) - 1) << fraction_bits | fraction


def random_elements(random: Random, type_: Type | Struct, count: int) -> bytes:
    """Any integers, and whole floats from 0 to 15. `count` is even."""
    lane = type_.fields[0][1] if isinstance(type_, Struct) else type_
    size = type_.size * count // 8
    # Any four bits are a small f4e2m1, but not always a whole or a positive one.
    if lane.is_float and lane.bits == 4:
        codes = [whole_float_bits(lane, value) for value in range(7)]
        return bytes(random.choices([a | b << 4 for a in codes for b in codes], k=size))
    if lane.is_float:
        width = lane.bits // 8
        values = [whole_float_bits(lane, value).to_bytes(width, "little") for value in range(16)]
        return b"".join(random.choices(values, k=size // width))
    return random.randbytes(size)


def line(template: str, *children: Node | Block) -> Node:
    return node(None, template, *children)


class Draft:
    def __init__(self, name: str, random: Random) -> None:
        self.name, self.random = name, random
        self.mode = random.choice(["exact", "precise", "precise", "fast", "fast"])
        self.numbers = itertools.count()
        self.parameters: list[Parameter] = []
        self.declarations: dict[str, Node] = {}

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.numbers)}"

    def scalar(self, name: str, value: int, type_: Type = U32) -> str:
        self.parameters.append(Parameter(name, type_, (value % 2**32).to_bytes(4, "little")))
        return name

    def size(self, name: str, value: int) -> str:
        """Now and then a constant, and otherwise known only at launch."""
        if self.chance(0.2):
            self.declarations[name] = line(f"const {name}: u32 = {value};")
            return name
        return self.scalar(name, value)

    def add_divisors(self) -> None:
        """Declares `d0`, `d1` and the signed `e0`, which `Terms` divides by."""
        for name, type_ in [("d0", U32), ("d1", U32), ("e0", I32)]:
            sign = self.random.choice([1, -1] if type_.is_signed else [1] * 7 + [-1])
            self.scalar(name, sign * self.random.choice(DIVISORS), type_)

    def element_type(self, aggregates: float) -> Type | Struct:
        if not self.chance(aggregates):
            return self.random.choice(COMMON if self.chance(0.75) else SCALARS)
        if self.chance(0.6):
            return self.random.choice(VECTORS)
        struct = self.random.choice(STRUCTS)
        self.declarations[struct.name] = line(f"struct {struct} {struct.body}")
        return struct

    def buffer(
        self, name: str, type_: Type | Struct, length: int, *, is_mutable: bool = False
    ) -> Parameter:
        """It may be misaligned, or too short, and has neighbours that must stay as they are."""
        random = self.random
        begin = random.choice([0, 0, 0, 0, 1, 2, 3, 4, 5])
        if self.chance(0.15):
            length = max(length - random.choice([1, 2, 9, length // 2]), 0)
        data = random_elements(random, type_, (begin + length + 9) // 2 * 2)
        self.parameters.append(Parameter(name, type_, data, (begin, begin + length), is_mutable))
        return self.parameters[-1]

    def finish(self, attributes: str, grid: tuple[int, ...], body: list[Node]) -> Case:
        return Case(
            self.name, attributes, grid, Block(body), self.declarations, self.parameters, self.mode
        )
