"""Makes the kernel and the arguments that belong to a seed."""

import itertools
import math
from dataclasses import replace
from random import Random

from .expressions import Array, Function, Level, Palette, Scope, Variable
from .statements import Counter, Kernel, Output, Statements
from .tree import Block, Case, Node, Parameter, node
from .values import BOOL, BY_NAME, F32, I32, NUMBERS, U32, Struct, Type, literal, random_bytes

GRIDS = [(1,), (7,), (37,), (64,), (67,), (131,), (260,), (19, 3), (32, 2), (5, 3, 4)]
GRIDS += [(3, 11), (17, 5), (33, 3), (67, 2)]
NARROW = [type_ for type_ in NUMBERS if type_.bits < 32]
GROUPS = [
    (32,),
    (32,),
    (64,),
    (64,),
    (96,),
    (128,),
    (8, 4),
    (16, 2, 2),
    (4, 16),
    (7,),
    (48,),
    (5, 3),
]

# Every kernel and function starts with these.
LOCALS = ["var digest: u32 = 0;", "let zero: u32 = 0;"]

# WebGPU can do no more than this on 64 bits.
WIDE_FAMILIES = [["add", "sub"], ["and"], ["or"], ["xor"]]
ATOMIC_FAMILIES = {
    **{name: [*WIDE_FAMILIES, ["min"], ["max"]] for name in ["i32", "u32"]},
    "i64": WIDE_FAMILIES,
    "u64": WIDE_FAMILIES,
    **{name: [["add"]] for name in ["i8", "u8", "i16", "u16", "f16", "bf16"]},
    "f32": [["add"], ["min"], ["max"]],
}


def flatten(builtin: str, sizes: tuple[int, ...]) -> str:
    terms = [f"{builtin}({dim}) * {math.prod(sizes[:dim])}" for dim in range(1, len(sizes))]
    return " + ".join([f"{builtin}(0)", *terms])


class Generator:
    def __init__(self, seed: int) -> None:
        self.name = f"fuzz{seed}"
        self.random = random = Random(seed)
        scalars = random.sample([I32, U32, F32], 2) + random.sample(NUMBERS, random.randint(1, 3))
        lanes = (
            [1] if random.random() < 0.6 else [1, 1, random.choice([2, 2, 3, 3, 4, 4, 4, 8, 16])]
        )
        scalars = [type_ for type_ in scalars if type_.bits > 4 or 3 not in lanes]
        self.palette = Palette(scalars, lanes, has_math=random.random() < 0.2)
        self.kernel = Kernel(random, self.palette, itertools.count())
        self.scope = Scope()
        self.declarations: dict[str, Node] = {}
        self.parameters: list[Parameter] = []
        self.preamble: list[str] = []

    def buffer(self, name: str, type_: Type | Struct, length: int, *, is_mutable: bool) -> None:
        """A slice, with neighbours that must stay as they are."""
        begin = self.random.choice([0, 0, 0, 1, 3])
        allocated = (begin + length + 3) // 2 * 2
        data = random_bytes(self.random, type_, allocated)
        self.parameters.append(Parameter(name, type_, data, (begin, begin + length), is_mutable))

    def element_type(self) -> Type | Struct:
        random = self.random
        if random.random() < 0.85:
            return BOOL if random.random() < 0.05 else self.palette.pick(random)
        types = [self.palette.pick(random) for _ in range(random.randint(2, 3))]
        types = [type_ if type_.size >= 8 else BY_NAME["u8"] for type_ in types]
        fields = tuple((f"m{i}", t, random.choice([None, None, 3, 8])) for i, t in enumerate(types))
        struct = Struct(f"S{len(self.declarations)}", fields)
        self.declarations[struct.name] = node(None, f"struct {struct} {struct.body}")
        return struct

    def add_function(self) -> None:
        random, name = self.random, f"func{len(self.declarations)}"
        types = tuple(self.palette.pick(random) for _ in range(random.randint(1, 3)))
        result = self.palette.pick(random)
        variables = [Variable(f"x{i}", type_) for i, type_ in enumerate(types)]
        scope = Scope([*variables], [], [*self.scope.functions])
        kernel = Kernel(random, self.palette, self.kernel.names)
        statements = Statements(kernel, scope, 2, Level.ITEM, Level.ITEM, result=result)
        body = [*(node(None, line) for line in LOCALS), *statements.sequence(random.randint(1, 3))]
        head = f"fn {name}({', '.join(f'{v.name}: {v.type}' for v in variables)}) -> {result}"
        attribute = random.choice(["", "", "@noinline "])
        self.declarations[name] = node(
            None, f"{attribute}{head} $", Block(body + statements.leave())
        )
        self.scope.functions.append(Function(name, types, result))

    def add_table(self) -> None:
        type_, length = self.palette.pick(self.random), self.random.choice([2, 6, 18])
        values = ", ".join(literal(self.random, type_) for _ in range(length))
        self.declarations["TABLE"] = node(None, f"const TABLE: [{length}]{type_} = [{values}];")
        self.scope.arrays.append(Array("TABLE", type_, length, Level.GROUP))

    def add_inputs(self, items: int) -> None:
        random = self.random
        for i in range(random.randint(1, 3)):
            type_ = self.element_type()
            length = random.choice([items, items, 2 * items + 1, max(items - 3, 0), 5])
            self.buffer(f"a{i}", type_, length, is_mutable=False)
            self.scope.arrays.append(Array(f"a{i}", type_, length, Level.GROUP, is_buffer=True))
            if isinstance(type_, Type):
                self.preamble.append(f"let e{i} = a{i}[i];")
                self.scope.variables.append(Variable(f"e{i}", type_))
        for i in range(random.randint(1, 2)):
            type_ = self.palette.pick(random)
            self.parameters.append(Parameter(f"p{i}", type_, random_bytes(random, type_, 1)))
            self.scope.variables.insert(0, Variable(f"p{i}", type_, Level.GROUP))

    def add_outputs(self, items: int) -> None:
        random = self.random
        self.buffer("digests", U32, items, is_mutable=True)
        for i in range(random.randint(1, 2)):
            name, type_, slots = f"o{i}", self.element_type(), random.choice([1, 1, 1, 2, 3, 4, 8])
            self.buffer(name, type_, items * slots - random.choice([0, 0, 0, 1]), is_mutable=True)
            if isinstance(type_, Struct) or random.random() < 0.25:
                self.preamble.append(f"let own{i} = {name}[i * {slots}..(i + 1) * {slots}];")
                self.scope.arrays.append(
                    Array(f"own{i}", type_, slots, is_mutable=True, is_buffer=True)
                )
                continue
            # 263 is a prime that divides no count of work-items, so it permutes them.
            owner = random.choice(
                ["{i}"] * 4 + [f"({items - 1} - {{i}})", f"({{i}} * 263 % {items})"]
            )
            layout = random.choice([f"{owner} * {slots} + {{j}}", f"{{j}} * {items} + {owner}"])
            self.kernel.outputs.append(Output(name, type_, slots, owner if slots == 1 else layout))
        atomic = [type_ for type_ in self.palette.scalars if type_.lane in ATOMIC_FAMILIES]
        if random.random() < 0.4:
            type_, length = random.choice(atomic), random.choice([1, 3, 17])
            self.buffer("counts", type_, length, is_mutable=True)
            family = random.choice(ATOMIC_FAMILIES[type_.lane])
            self.kernel.counters.append(Counter("counts", type_, length, family))

    def add_group(self, group: tuple[int, ...], grid: tuple[int, ...]) -> None:
        size = self.kernel.group_size = math.prod(group)
        for i in range(2):
            # Within the 16 KiB that every device has.
            tile = Variable(f"s{i}", self.palette.pick(self.random))
            tile = tile if tile.type.size <= 256 else replace(tile, type=tile.type.scalar)
            self.kernel.shared.append(tile)
            self.preamble.append(f"shared {tile.name}: [{size + size % 2}]{tile.type};")
        self.preamble.append(f"let g = {flatten('group_id', grid)};")
        self.preamble += [f"let l = {flatten('local_id', group)};", f"let i = g * {size} + l;"]
        self.scope.variables += [Variable("g", U32, Level.GROUP), Variable("l", U32)]
        if size % 32 == 0:
            self.scope.variables.append(Variable("subgroup_id()", U32, Level.SUBGROUP))
            self.scope.variables.append(Variable("lane_id()", U32))

    def case(self) -> Case:
        random = self.random
        attributes, phases = "", [Level.ITEM]
        if random.random() < 0.4:
            group, grid = random.choice(GROUPS), random.choice([(1,), (2,), (3,), (2, 2)])
            self.add_group(group, grid)
            attributes = f" @group({', '.join(map(str, group))})"
            # Whole groups may return first, then whole subgroups, and then any work-item.
            phases = [Level.GROUP, Level.GROUP, Level.SUBGROUP, Level.ITEM]
        else:
            grid = random.choice(GRIDS)
            index = flatten("global_id", grid)
            if len(grid) == 2 and random.random() < 0.5:
                self.parameters.append(Parameter("width", U32, grid[0].to_bytes(4, "little")))
                index = "global_id(1) * width + global_id(0)"
            self.preamble.append(f"let i = {index};")
        self.scope.variables.append(Variable("i", U32))
        items = math.prod(grid) * (self.kernel.group_size or 1)
        for _ in range(random.choice([0, 0, 1, 2])):
            self.add_function()
        if random.random() < 0.15:
            self.add_table()
        self.add_inputs(items)
        self.add_outputs(items)

        body = [node(None, line) for line in [*self.preamble, *LOCALS]]
        depth = random.choice([0, 1, 2, 2, 3])
        for level in phases:
            length = random.randint(3, 10) // len(phases) + 1
            body += Statements(self.kernel, self.scope, depth, level, level).sequence(length)
        body.append(node(None, "digests[i] = digest;"))
        if len(grid) > 1 and not attributes:
            # Where the width is odd, a word holds the end of one row and the start of the next.
            narrow = random.choice(NARROW)
            self.buffer("image", narrow, items, is_mutable=True)
            body.append(node(None, f"image[i] = bitcast<{narrow}>({narrow.unsigned}(digest + i));"))
        return Case(self.name, attributes, grid, Block(body), self.declarations, self.parameters)


def generate(seed: int) -> Case:
    return Generator(seed).case()
