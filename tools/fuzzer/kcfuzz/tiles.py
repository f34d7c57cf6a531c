"""Makes the kernel with tiles, and the arguments, that belong to a seed.

Operands and sums are small whole numbers, and never the negative zero. So a product has one right
answer in every mode, on any matrix unit, and not only in mode `exact`.

Work-items touch the memory of tile operations only between two of those, and never call `barrier`:
the order comes from the barriers that the operations imply.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

import numpy as np

import kernelc

from .generate import flatten
from .tree import Block, Case, Node, Parameter, node
from .values import BY_NAME, F32, I32, U32, Type

FLOAT_OPERANDS = [BY_NAME[name] for name in ["f16", "bf16", "f8e4m3", "f8e5m2", "f32"]]
PARAMETERS = ["p0", "p1"]
SCRATCH_LENGTH = 1024


@dataclass(frozen=True)
class Scale:
    """The sizes to choose from."""

    groups: list[tuple[int, ...]]
    rows: list[int]
    columns: list[int]
    # Of a tile's row.
    row_bytes: list[int]
    grids: list[tuple[int, ...]]
    # How deep blocks nest.
    depth: int
    shared_bytes: int
    input_length: int


SCALES = {
    # Every device has 16 KiB of shared memory. Collectives and padding need some of it.
    "small": Scale(
        [(32,), (64,), (128,), (128,), (128,), (32, 4), (256,)],
        rows=[16, 32, 64, 64, 64],
        columns=[16, 32, 32, 64],
        row_bytes=[32, 32, 64],
        grids=[(1,), (2,), (3,), (2, 2), (3, 2)],
        depth=2,
        shared_bytes=13 << 10,
        input_length=4096,
    ),
    # Enough for groups to pair up on sm_90.
    "large": Scale(
        [(128,), (256,), (256,), (128, 2)],
        rows=[64, 128, 128],
        columns=[64, 128, 128],
        row_bytes=[128, 128, 256],
        grids=[(2,), (3,), (2, 2), (2, 2)],
        depth=1,
        shared_bytes=150 << 10,
        input_length=1 << 16,
    ),
}


@dataclass(frozen=True)
class Matrix:
    name: str
    type: Type
    rows: int
    columns: int

    @property
    def count(self) -> int:
        return self.rows * self.columns


@dataclass(frozen=True)
class Memory:
    name: str
    type: Type
    length: int


@dataclass(frozen=True)
class Place:
    """Where in the kernel a statement stands."""

    # Blocks may nest this much further.
    depth: int
    # Values of type u32 on which the group agrees.
    uniforms: list[str]
    sums: list[Matrix]
    exits: list[str]
    # Whether uniform values may come from memory too.
    has_loads: bool = True

    def inner(self, *uniforms: str, exits: list[str] | None = None) -> "Place":
        kept = self.exits if exits is None else exits
        return Place(self.depth - 1, [*self.uniforms, *uniforms], [*self.sums], kept)


class TileGenerator:
    def __init__(self, seed: int, scale: Scale) -> None:
        self.name = f"tiles{seed}"
        self.scale = scale
        self.random = random = Random(seed)
        self.names = itertools.count()
        self.group, self.grid = random.choice(scale.groups), random.choice(scale.grids)
        self.size = math.prod(self.group)
        self.operand = random.choice([*FLOAT_OPERANDS, *FLOAT_OPERANDS[:2], BY_NAME["i8"]])
        self.sum = self.operand.compute
        self.rows = min(random.choice(scale.rows), self.size)
        self.columns = min(random.choice(scale.columns), self.size // 2)
        self.depth = max(8 * random.choice(scale.row_bytes) // self.operand.bits, 16)
        self.shared_bytes = 0
        self.parameters: list[Parameter] = []
        self.preamble: list[str] = []
        self.inputs: list[Memory] = []
        # Memory of the group's own. What it holds is small enough to be an operand.
        self.scratch: list[Memory] = []
        # Tiles that may be loaded and multiplied anywhere, by their rows.
        self.tiles: dict[int, Matrix] = {}

    # Declarations

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.names)}"

    def source_type(self) -> Type:
        converts = self.operand.is_float and self.random.random() < 0.25
        return self.random.choice(FLOAT_OPERANDS) if converts else self.operand

    def buffer(self, name: str, type_: Type, length: int, *, is_mutable: bool) -> None:
        begin = self.random.choice([0, 0, 0, 0, 0, 0, 16, 1])
        values = self.random.choices(range(0 if type_ == U32 else -3, 4), k=begin + length + 4)
        data = np.array(values).astype(kernelc.dtype(type_.lane)).tobytes()
        self.parameters.append(Parameter(name, type_, data, (begin, begin + length), is_mutable))

    def own_buffer(self, type_: Type, length: int) -> Memory:
        name = self.fresh("o")
        self.buffer(name, type_, length * math.prod(self.grid), is_mutable=True)
        self.preamble.append(f"let own_{name} = {name}[g * {length}..(g + 1) * {length}];")
        return Memory(f"own_{name}", type_, length)

    def has_room(self, size: int) -> bool:
        return self.shared_bytes + size <= self.scale.shared_bytes

    def tile_bytes(self, rows: int) -> int:
        """Some devices widen fp8 to 16 bits."""
        return rows * self.depth * max(self.operand.bits // 8, 2 * self.operand.is_float)

    def new_tile(self, rows: int) -> Matrix:
        self.shared_bytes += self.tile_bytes(rows)
        tile = Matrix(self.fresh("t"), self.operand, rows, self.depth)
        self.preamble.append(f"shared {tile.name}: tile<{tile.type}, {rows}, {self.depth}>;")
        return tile

    # Expressions

    def uniform(self, place: Place, depth: int = 1) -> Node:
        random = self.random
        if depth == 0 or random.random() < 0.5:
            return node(U32, random.choice([*place.uniforms, f"u32({random.randrange(6)})"]))
        forms = ["($ + $)", "($ * $)", "($ ^ $)", "min($, $)"]
        form = random.choice(forms + ["table[($ + $) % 8]"] * place.has_loads)
        return node(U32, form, self.uniform(place, depth - 1), self.uniform(place, depth - 1))

    def extent(self, place: Place, usual: int) -> Node:
        """A size or a position. It is mostly aligned, as the fast paths need."""
        unit, choice = self.random.choice([16] * 8 + [8, 1]), self.random.random()
        if choice < 0.35:
            return node(U32, f"u32({usual})")
        if choice < 0.6:
            return node(U32, f"u32({usual + unit * self.random.randrange(4)})")
        return node(U32, f"({max(usual - unit, 0)} + $ % 4 * {unit})", self.uniform(place))

    def whole(self, place: Place, terms: list[str], depth: int = 2) -> Node:
        """An i32 that is made of `terms` and uniform values."""
        random = self.random
        if depth == 0 or random.random() < 0.2:
            if random.random() < 0.2:
                return node(I32, "i32($)", self.uniform(place))
            return node(I32, f"i32({random.choice(terms)})")
        form = random.choice(["($ + $)", "($ - $)", "($ * $)", "($ ^ $)", "max($, $)"])
        return node(I32, form, *(self.whole(place, terms, depth - 1) for _ in range(2)))

    # Tile operations

    def load(self, place: Place, tile: Matrix, memory: Memory, column: Node | None = None) -> Node:
        random = self.random
        # A copy engine needs a matrix that is the same for every group, all the time.
        fixed = replace(place, uniforms=PARAMETERS, has_loads=False)
        matrix = fixed if random.random() < 0.8 else place
        view = node(None, memory.name)
        if random.random() < 0.2:
            view = node(None, f"{memory.name}[$ % 64..]", self.extent(matrix, 0))
        width = tile.columns * (3 if column else 1)
        shape = [self.extent(matrix, tile.rows), self.extent(matrix, width)]
        corner = [self.extent(place, 0), column or self.extent(place, 0)]
        stride = [self.extent(matrix, width + 16)] * (random.random() < 0.3)
        template = f"tile_load({tile.name}, $, [$, $], [$, $]{', $' * len(stride)});"
        return node(None, template, view, *shape, *corner, *stride)

    def store(self, place: Place, matrix: Matrix, memory: Memory) -> Node:
        columns = matrix.columns + self.random.choice([0, 0, 0, 16, -8, -3])
        stride = self.random.choice(["", "", f", {columns + 16}", f", {columns + 1}"])
        corner = [self.extent(place, 0) if self.random.random() < 0.3 else node(U32, "u32(0)")]
        corner.append(node(U32, f"u32({self.random.choice([0, 0, 0, 8, 5])})"))
        template = f"tile_store({matrix.name}, {memory.name}, [$, {columns}], [$, $]{stride});"
        return node(None, template, self.extent(place, matrix.rows), *corner)

    def product(self, sums: Matrix, tiles: dict[int, Matrix]) -> Node:
        return node(
            None, f"tile_mma({sums.name}, {tiles[sums.rows].name}, {tiles[sums.columns].name});"
        )

    def terms_at(self, place: Place, sums: Matrix) -> list[str]:
        alike = [each for each in place.sums if each.rows == sums.rows]
        elements = [f"{each.name}[at]" for each in [sums, sums, *alike]]
        loads = [f"{m.name}[(at.row * 7 + at.column) % {m.length}]" for m in self.scratch]
        return [*elements, "at.row", "at.column", "table[at.column % 8]", *loads]

    def map(self, place: Place) -> Node:
        random = self.random
        sums = random.choice(place.sums)
        terms = self.terms_at(place, sums)

        def assign() -> Node:
            template = f"{sums.name}[at] {random.choice(['=', '+='])} {self.sum}($ % 100);"
            return node(None, template, self.whole(place, terms))

        def when(*statements: Node) -> Node:
            return node(None, "if $ % 3 == 0 $", self.whole(place, terms), Block([*statements]))

        def count() -> Node:
            return node(None, "atomic_add(counts[at.row % 3], u32($));", self.whole(place, terms))

        rules: list[Callable[[], Node]] = [
            assign,
            assign,
            count,
            lambda: when(assign()),
            lambda: when(count(), node(None, "continue;")),
            lambda: node(None, "for _turn in 0..at.column % 3 $", Block([assign()])),
        ]
        body = [random.choice(rules)() for _ in range(random.randint(1, 2))]
        return node(None, f"for at in {sums.name} $", Block(body))

    def results(self, place: Place, sums: Matrix, type_: Type, value: Node) -> tuple[Matrix, Node]:
        matrix = replace(sums, name=self.fresh("r"), type=type_)
        declaration = f"var {matrix.name}: accumulator<{type_}, {sums.rows}, {sums.columns}>;"
        template = f"{declaration}\nfor at in {sums.name} {{ {matrix.name}[at] = $; }}"
        return matrix, node(None, template, value)

    def write_out(self, place: Place, sums: Matrix) -> Node:
        random = self.random
        narrow = FLOAT_OPERANDS[:4] if self.sum == F32 else [BY_NAME["i8"], BY_NAME["i16"]]
        type_ = random.choice([self.sum, random.choice(narrow)])
        memory = self.own_buffer(type_, sums.count + random.choice([0, 16, 512, -20]))
        if random.random() < 0.6:
            return self.store(place, sums, memory)
        value = random.choice([f"{type_}", f"saturate<{type_}>"]) + f"({sums.name}[at] * 37)"
        matrix, statement = self.results(place, sums, type_, node(None, value))
        return node(None, "$\n$", statement, self.store(place, matrix, memory))

    def keep(self, place: Place) -> Node:
        """Stores sums where a tile can be loaded from."""
        sums, memory = self.random.choice(place.sums), self.random.choice(self.scratch)
        value = node(None, f"{memory.type}($ % 4)", self.whole(place, self.terms_at(place, sums)))
        matrix, statement = self.results(place, sums, memory.type, value)
        return node(None, "$\n$", statement, self.store(place, matrix, memory))

    def operation(self, place: Place) -> Node:
        random = self.random
        sums, tile = random.choice(place.sums), random.choice([*self.tiles.values()])
        fill = f"tile_fill({sums.name}, {self.sum}($ % 9));"
        rules: list[Callable[[], Node]] = [
            lambda: self.load(place, tile, random.choice(self.inputs)),
            lambda: self.load(place, tile, random.choice(self.scratch)),
            lambda: self.product(sums, self.tiles),
            lambda: node(None, fill, self.uniform(place)),
            lambda: self.map(place),
            lambda: self.keep(place),
            lambda: self.write_out(place, sums),
        ]
        return random.choices(rules, [2, 3, 5, 1, 3, 3, 1])[0]()

    # Statements

    def access(self, place: Place) -> Node:
        """The work-items read or write memory, between two tile operations."""
        random = self.random
        memory = random.choice(self.scratch)
        element = f"{memory.name}[(l * {random.choice([1, 3])} + $) % {memory.length}]"
        if random.random() < 0.5:
            template = f"digest = digest * 31 + u32(i32({element}));"
            middle = node(None, template, self.uniform(place))
        else:
            value = self.whole(place, ["l", "digest"])
            middle = node(None, f"{element} = {memory.type}($ % 4);", self.uniform(place), value)
        return node(None, "$\n$\n$", self.operation(place), middle, self.operation(place))

    def pipeline(self, place: Place) -> Node:
        random, counter = self.random, self.fresh("k")
        inner = place.inner(counter, exits=["continue;"])
        tiles = {
            rows: self.new_tile(rows) if self.has_room(self.tile_bytes(rows)) else tile
            for rows, tile in self.tiles.items()
        }
        body = []
        for tile in tiles.values():
            memory = random.choice(self.inputs if random.random() < 0.9 else self.scratch)
            body.append(self.load(inner, tile, memory, node(U32, counter)))
        products = [
            self.product(random.choice(place.sums), tiles) for _ in range(random.randint(1, 2))
        ]
        if random.random() < 0.15:
            products = [node(None, "if $ % 2 == 0 $", self.uniform(inner), Block(products))]
        body += products
        for _ in range(random.choice([0, 0, 1, 2])):
            extra = self.statement(place.inner(counter, exits=inner.exits))
            body.insert(random.randint(0, len(body)), extra)
        begin = random.choice([0, 0, 0, self.depth, 8])
        head = f"@stages({random.randint(1, 4)}) for {counter} in {begin}..$ % {6 * self.depth}"
        end = self.extent(place, random.choice([0, 1, 2, 3, 3, 5]) * self.depth)
        return node(None, f"{head} step {self.depth} $", end, Block(body))

    def branch(self, place: Place) -> Node:
        arms = [self.block(place.inner()) for _ in range(self.random.randint(1, 2))]
        template = "if $ % 3 != 1 " + " else ".join("$" * len(arms))
        return node(None, template, self.uniform(place), *arms)

    def loop(self, place: Place) -> Node:
        counter = self.fresh("k")
        body = self.block(place.inner(counter, exits=[*place.exits, "break;", "continue;"]))
        return node(None, f"for {counter} in 0..$ % 3 $", self.uniform(place), body)

    def exit(self, place: Place) -> Node:
        leave = Block([node(None, self.random.choice(place.exits))])
        return node(None, "if $ % 4 == 2 $", self.uniform(place), leave)

    def collective(self, place: Place) -> Node:
        name, kind = self.fresh("u"), self.random.choice(["max", "sum"])
        value = self.whole(place, ["l", "digest"])
        place.uniforms.append(name)
        return node(None, f"let {name} = group_{kind}(u32($) % 3) % 5;", value)

    def new_sums(self, place: Place) -> Node:
        shape = self.random.choice([(self.rows, self.columns)] * 5 + [(self.columns, self.rows)])
        sums = Matrix(self.fresh("s"), self.sum, *shape)
        place.sums.append(sums)
        first = self.random.choice(["", "", " = 2"])
        return node(
            None, f"var {sums.name}: accumulator<{sums.type}, {shape[0]}, {shape[1]}>{first};"
        )

    def statement(self, place: Place) -> Node:
        nests = place.depth > 0
        rules = [
            (self.operation, 8),
            (self.access, 2),
            (self.collective, 1),
            (self.new_sums, len(place.sums) < 2),
            (self.exit, 1),
            (self.pipeline, 6 * nests),
            (self.branch, 2 * nests),
            (self.loop, 2 * nests),
        ]
        (rule,) = self.random.choices([rule for rule, _ in rules], [weight for _, weight in rules])
        return rule(place)

    def block(self, place: Place) -> Block:
        return Block([self.statement(place) for _ in range(self.random.randint(1, 2))])

    def add_memory(self) -> None:
        random = self.random
        for name in ["a0", "a1"]:
            memory = Memory(name, self.source_type(), self.scale.input_length)
            self.inputs.append(memory)
            self.buffer(name, memory.type, memory.length, is_mutable=False)
        self.buffer("table", U32, 8, is_mutable=False)
        self.buffer("counts", U32, 3, is_mutable=True)
        self.buffer("digests", U32, self.size * math.prod(self.grid), is_mutable=True)
        for name in PARAMETERS:
            self.parameters.append(Parameter(name, U32, random.randrange(8).to_bytes(4, "little")))
        for rows in (self.rows, self.columns):
            self.tiles[rows] = self.tiles.get(rows) or self.new_tile(rows)
        passed = Memory("passed", self.source_type(), SCRATCH_LENGTH)
        if random.random() < 0.6 and self.has_room(size := passed.length * passed.type.bits // 8):
            self.shared_bytes += size
            self.scratch.append(passed)
            write = f"passed[at] = {passed.type}(at % 3);"
            self.preamble.append(f"shared passed: [{passed.length}]{passed.type};")
            self.preamble.append(f"for at in l..len(passed) step {self.size} {{ {write} }}")
        else:
            self.scratch.append(self.own_buffer(passed.type, passed.length))

    def case(self) -> Case:
        random = self.random
        self.preamble += [f"let g = {flatten('group_id', self.grid)};"]
        self.preamble += [f"let l = {flatten('local_id', self.group)};", "var digest: u32 = 0;"]
        self.add_memory()
        finish = f"digests[g * {self.size} + l] = digest;"
        place = Place(self.scale.depth, ["g", *PARAMETERS], [], [f"{finish} return;"])
        body = [self.new_sums(place)]
        body += [self.load(place, tile, self.inputs[0]) for tile in self.tiles.values()]
        steps = [self.pipeline, *[self.statement] * random.randint(1, 4)]
        random.shuffle(steps)
        body += [step(place) for step in steps]
        body += [*(self.write_out(place, sums) for sums in place.sums), node(None, finish)]
        block = Block([*(node(None, line) for line in self.preamble), *body])
        group = f" @group({', '.join(map(str, self.group))})"
        mode = random.choice(["precise", "precise", "precise", "fast"])
        return Case(self.name, group, self.grid, block, {}, self.parameters, mode)


def generate_tiles(seed: int, scale: str = "small") -> Case:
    return TileGenerator(seed, SCALES[scale]).case()
