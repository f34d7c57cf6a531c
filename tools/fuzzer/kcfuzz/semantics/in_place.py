"""Kernels `k(x, y)` that are launched as `k(x, x)`: safe ones, and near misses of them.

Work-item (i, part) has element i as its home. Where two parts share a home, they write different
pieces of it, so there is no race while x and y are apart.
"""

from dataclasses import dataclass, field, replace
from random import Random

from ..oracle.types import INTEGERS, U32, Array, Struct, Type
from ..tree import Block, Node
from .program import Buffer, Program, declare, number, text

U8, U16 = INTEGERS["u8"], INTEGERS["u16"]
# Each element type, with the ways to reach its scalars.
ELEMENTS: list[tuple[Type, list[str]]] = [
    (U32, [""]),
    (U8, [""]),
    (Struct("S", {"a": U32, "b": U32}), [".a", ".b"]),
    (Struct("S", {"a": U16, "b": U8, "c": U8}), [".a", ".b", ".c"]),
    (Struct("S", {"a": U32, "q": Array(2, U32)}), [".a", ".q[0]", ".q[1]"]),
    (Array(2, U32), ["[0]", "[1]"]),
    (Array(4, U32, is_vector=True), ["[0]", "[1]", "[2]", "[3]"]),
]
# The attributes for N homes, and how a work-item finds `i` and `part`.
ALONE = [
    ("@grid(N)", "global_id(0)", "u32(0)"),
    ("@grid(N)", "global_id(0)", "u32(0)"),
    ("@grid(N)", "N - 1 - global_id(0)", "u32(0)"),
    ("@grid(2, N / 2)", "global_id(1) * 2 + global_id(0)", "u32(0)"),
    ("@group(2) @grid(N / 2)", "group_id(0) * 2 + local_id(0)", "u32(0)"),
]
PAIRED = [
    ("@grid(N, 2)", "global_id(0)", "global_id(1)"),
    ("@grid(2, N)", "global_id(1)", "global_id(0)"),
    ("@grid(2 * N)", "global_id(0) / 2", "global_id(0) % 2"),
    ("@grid(2 * N)", "global_id(0) % N", "global_id(0) / N"),
    ("@group(2) @grid(N)", "group_id(0)", "local_id(0)"),
]
STRAYS = ["i + 1", "i - 1", "i ^ 1", "i / 2", "N - 1 - i", "0", "u32(u8(i * 128))", "picks[i] % N"]


@dataclass
class Generator:
    random: Random
    pieces: list[str]
    is_paired: bool
    # The elements that a work-item owns.
    homes: list[str]
    values: list[str] = field(default_factory=list)

    def element(self, buffer: str, home: str) -> str:
        random, roll = self.random, self.random.random()
        if roll < 0.06:
            return f"{buffer}[{random.choice(STRAYS)}]"
        if roll < 0.12:
            return f"{buffer}[{random.choice([home, home, '1'])}..][{random.choice(['0', home])}]"
        return f"{buffer}[{home}]"

    def read(self, home: str) -> Node:
        random = self.random
        if random.random() < 0.05:
            return number(f"u32(view<{random.choice(['u8', 'u16', 'u64'])}>(x)[{home}])")
        return number(f"u32({self.element('x', home)}{random.choice(self.pieces)})")

    def result(self, home: str) -> Node:
        random = self.random
        terms = [number(value) for value in self.values]
        terms += [self.read(home)] * (not terms or random.random() < 0.25)
        return number(" * 3 + ".join("$" * len(terms)) + f" + {random.randint(1, 9)}", *terms)

    def write(self, home: str, piece: str) -> Node:
        random = self.random
        target, symbol = self.element("y", home) + piece, random.choice(["=", "=", "=", "+="])
        statement = text(f"{target} {symbol} $;", self.result(home))
        roll = random.random()
        if roll < 0.12:
            return text("if $ % 2 == 0 $", self.result(home), Block([statement]))
        if roll < 0.18:
            return text(f"if i % 2 == {random.randint(0, 1)} $", Block([statement]))
        return text("for again in 0..2 $", Block([statement])) if roll < 0.24 else statement

    def visit(self, home: str) -> list[Node]:
        """Reads, and then writes, but for a swap of two statements now and then."""
        random, statements = self.random, []
        self.values = []
        for _ in range(random.randint(0, 2)):
            name = f"v{len(self.values)}"
            if random.random() < 0.3:
                statements.append(text(f"let {name} = {self.element('x', home)};"))
                self.values.append(f"u32({name}{random.choice(self.pieces)})")
            else:
                statements.append(text(f"let {name} = $;", self.read(home)))
                self.values.append(name)
        pieces = random.sample(self.pieces, random.randint(1 + self.is_paired, len(self.pieces)))
        writes = [self.write(home, piece) for piece in pieces]
        if self.is_paired:
            writes = [text("if part == 0 $ else $", Block(writes[:1]), Block(writes[1:]))]
        elif random.random() < 0.15:
            writes = [text(f"{self.element('y', home)} = {self.element('x', home)};"), *writes[1:]]
        return statements + writes

    def body(self) -> list[Node]:
        visits = [Block(self.visit(home)) for home in self.homes]
        if "j" in self.homes[0]:
            return [text("for j in 0..2 $", visit) for visit in visits]
        return [text("$", visit) for visit in visits]


def generate_in_place(name: str, random: Random) -> Program:
    element, pieces = random.choice(ELEMENTS)
    is_paired = len(pieces) > 1 and random.random() < 0.4
    attributes, home, part = random.choice(PAIRED if is_paired else ALONE)
    spread = [["i"]] * 5 + [["i", "i"], ["i * 2", "i * 2 + 1"], ["i * 2 + j"], ["j * N + i"]]
    generator = Generator(random, pieces, is_paired, random.choice(spread))
    homes = random.choice([2, 6, 38])

    y = Buffer.random(random, "y", element, 2 * homes, mutable=True)
    picks = Buffer.random(random, "picks", U32, homes, mutable=False)
    buffers = [replace(y, name="x", is_mutable=False), y, picks]
    body = Block([text(f"let i = {home};"), text(f"let part = {part};"), *generator.body()])
    declarations = [declare(element)] if isinstance(element, Struct) else []
    declarations.append(text(f"const N: u32 = {homes};"))
    declarations.append(text(f"{attributes}\nkernel k({', '.join(map(str, buffers))}) $", body))
    return Program(name, {"main.kc": Block(declarations)}, buffers, tries_in_place=True)
