"""A kernel's buffers and tensors, and the loads and stores that move matrices to and from them."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import as_strided

import kernelc

from ..tensors.layouts import Layout, random_layout
from ..tree import Node, Parameter, node
from ..values import BY_NAME, U32, Type
from .draft import FLOAT_OPERANDS, PARAMETERS, Draft, Matrix, Place
from .expressions import constant, extent, uniform

SCRATCH_LENGTH = 1024


@dataclass(frozen=True)
class Buffer:
    name: str
    type: Type
    length: int


@dataclass(frozen=True)
class Tensor:
    name: str
    type: Type
    shape: list[int]
    # The two dimensions that matrices run along. A view takes one index of each other.
    kept: list[int]


class Memory:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.random = draft, draft.random
        self.parameters: list[Parameter] = []
        self.inputs: list[Buffer | Tensor] = []
        # By type, the elements so far of the one buffer that has the groups' results.
        self.results: dict[Type, int] = {}
        self.result_tensors = 0
        self.add_buffer("table", U32, 8, is_mutable=False)
        self.add_buffer("counts", U32, 3, is_mutable=True)
        self.add_buffer("digests", U32, draft.size * draft.groups, is_mutable=True)
        # Every group adds to this one.
        self.totals = self.add_buffer("totals", draft.sum, 1024, is_mutable=True)
        nibbles = self.random.randbytes(2048)
        self.parameters.append(Parameter("nibbles", BY_NAME["u4"], nibbles, (0, 4096)))
        for name in PARAMETERS:
            value = self.random.randrange(8).to_bytes(4, "little")
            self.parameters.append(Parameter(name, U32, value))
        for _ in range(2):
            self.add_input(self.source_type(draft.operand))
        # Memory of the group's own. What it holds is small enough to be an operand.
        self.scratch = self.add_scratch(self.source_type(draft.operand))

    # Declarations

    def source_type(self, tile: Type) -> Type:
        converts = tile.is_float and not self.draft.is_regular and self.draft.chance(0.2)
        return self.random.choice(FLOAT_OPERANDS) if converts else tile

    def values(self, type_: Type, count: int) -> np.ndarray:
        noise = np.frombuffer(self.random.randbytes(count), np.uint8).astype(np.int32)
        values = noise % 7 - 3 if type_.is_signed or type_.is_float else noise % 4
        return values.astype(kernelc.dtype(type_.lane))

    def add_buffer(self, name: str, type_: Type, length: int, *, is_mutable: bool) -> Buffer:
        begin = self.random.choice([0] * 6 + [16] + [1] * (not self.draft.is_regular))
        data = self.values(type_, begin + length + 4).tobytes()
        self.parameters.append(Parameter(name, type_, data, (begin, begin + length), is_mutable))
        return Buffer(name, type_, length)

    def allocation(self, type_: Type, layout: Layout) -> bytes:
        """What lies between a tensor's elements is NaN, which no zero in a product can hide."""
        data = np.full(layout.allocated, np.nan if type_.is_float else 99, np.float32)
        strides = [stride * data.itemsize for stride in layout.strides]
        view = as_strided(data[layout.offset :], layout.shape, strides)
        view[...] = self.values(type_, view.size).reshape(view.shape)
        return data.astype(kernelc.dtype(type_.lane)).tobytes()

    def add_tensor(
        self, type_: Type, outer: list[int], sides: list[int], *, is_mutable: bool
    ) -> Tensor:
        random, shape = self.random, [*outer, *sides]
        kept = [len(outer), len(outer) + 1]
        if len(outer) > is_mutable and self.draft.chance(0.3):
            # As in [batch, tokens, heads, size].
            shape[-3], shape[-2], kept[0] = shape[-2], shape[-3], kept[0] - 1
        changes = random.choice([[], [], [], ["transposed"], ["sliced"], None, None])
        if self.draft.is_regular and not is_mutable:
            changes = []
        layout = random_layout(random, shape, is_mutable=is_mutable, changes=changes)
        name, data = self.draft.fresh("y" if is_mutable else "x"), self.allocation(type_, layout)
        view = layout.offset, layout.offset
        self.parameters.append(
            Parameter(name, type_, data, view, is_mutable, shape, layout.strides)
        )
        return Tensor(name, type_, shape, kept)

    def add_input(self, type_: Type) -> None:
        draft, random = self.draft, self.random
        rows = max(draft.rows, draft.columns) + random.choice([0, 16, 32, 32, 5])
        columns = max(3 * draft.depth, draft.columns) + random.choice([0, 0, 0, 16, 16, 3])
        if draft.is_regular:
            columns -= columns % 16
        if draft.chance(0.35):
            name = draft.fresh("a")
            self.inputs.append(self.add_buffer(name, type_, rows * columns, is_mutable=False))
        else:
            outer = random.choice([[], [2], [3], [2, 2]])
            self.inputs.append(self.add_tensor(type_, outer, [rows, columns], is_mutable=False))

    def add_scratch(self, type_: Type) -> Buffer:
        draft, size = self.draft, SCRATCH_LENGTH * type_.bits // 8
        if draft.chance(0.4) and draft.has_room(size + draft.scale.shared_bytes * 2 // 3):
            draft.shared_bytes += size
            write = f"passed[at] = {type_}(at % 3);"
            draft.preamble.append(f"shared passed: [{SCRATCH_LENGTH}]{type_};")
            draft.preamble.append(f"for at in l..len(passed) step {draft.size} {{ {write} }}")
        else:
            self.add_buffer("scratch", type_, SCRATCH_LENGTH * draft.groups, is_mutable=True)
            part = f"g * {SCRATCH_LENGTH}..(g + 1) * {SCRATCH_LENGTH}"
            draft.preamble.append(f"let passed = scratch[{part}];")
        return Buffer("passed", type_, SCRATCH_LENGTH)

    def own_buffer(self, type_: Type, length: int) -> Buffer:
        first = self.results.get(type_, 0)
        self.results[type_] = first + (length * self.draft.groups + 15) // 16 * 16
        part = f"{first} + g * {length}..{first} + (g + 1) * {length}"
        return Buffer(f"out_{type_}[{part}]", type_, length)

    def finish(self) -> list[Parameter]:
        for type_, length in self.results.items():
            self.add_buffer(f"out_{type_}", type_, length, is_mutable=True)
        return self.parameters

    # Loads

    def can_fill(self, source: Buffer | Tensor, type_: Type) -> bool:
        return source.type == type_ or (source.type.is_float and type_.is_float)

    def input_for(self, type_: Type) -> Buffer | Tensor:
        if not any(self.can_fill(source, type_) for source in self.inputs):
            self.add_input(type_)
        sources = [source for source in self.inputs if self.can_fill(source, type_)]
        return self.random.choices(sources, [4 if s.type == type_ else 1 for s in sources])[0]

    def view(self, place: Place, tensor: Tensor, first: Node | None = None) -> Node:
        """A matrix of the tensor. `first` is the index of its first dimension."""
        random, parts = self.random, []
        for dimension, size in enumerate(tensor.shape):
            if first and dimension == 0:
                parts.append(node(None, "$", first))
            elif dimension not in tensor.kept:
                count = size + self.draft.chance(0.1)
                parts.append(node(None, f"$ % {count}", uniform(random, place)))
            else:
                begin, end = extent(random, place, 0), extent(random, place, size * 3 // 4)
                forms = [node(None, "$..", begin), node(None, "$..$", begin, end)]
                forms += [node(None, "0..$", end), *[node(None, "..")] * 5]
                parts.append(random.choice(forms))
        return node(None, f"{tensor.name}[{', '.join('$' * len(parts))}]", *parts)

    def load(
        self, place: Place, tile: Matrix, source: Buffer | Tensor, counter: str | None = None
    ) -> Node:
        """A pipeline's `counter` gives the column or the row."""
        random = self.random
        # The copy engine's simplest case is one matrix for every group, all the time.
        fixed = replace(place, uniforms=PARAMETERS, has_loads=False)
        is_fixed = self.draft.chance(0.6 if isinstance(source, Buffer) else 0.2)
        is_fixed |= self.draft.is_regular and (isinstance(source, Buffer) or self.draft.chance(0.5))
        matrix = fixed if is_fixed else place
        corner = [extent(random, place, 0) if self.draft.chance(0.6) else constant(0) for _ in "rc"]
        if counter:
            corner[self.draft.chance(0.8)] = node(U32, counter)
        if isinstance(source, Tensor):
            view = self.view(matrix, source)
            crosses = not self.draft.is_regular and self.draft.chance(0.2)
            if tile.is_transposed != crosses:
                view = node(None, "transposed($)", view)
            return node(None, f"tile_load({tile}, $, [$, $]);", view, *corner)
        view = node(None, source.name)
        if self.draft.chance(0.2):
            view = node(None, f"{source.name}[$ % 64..]", extent(random, matrix, 0))
        width = tile.columns * (3 if counter else 1)
        shape = [extent(random, matrix, tile.rows), extent(random, matrix, width)]
        stride = [extent(random, matrix, width + 16)] * self.draft.chance(0.3)
        template = f"tile_load({tile}, $, [$, $], [$, $]{', $' * len(stride)});"
        return node(None, template, view, *shape, *corner, *stride)

    def gather(self, source: Buffer | Tensor, width: int, counter: str) -> str:
        """An element for the position `at`. Most runs of columns are runs in memory too."""
        random = self.random
        row = random.choice(
            ["at.row", "at.row", "(at.row + g)", "(table[at.row % 8] + at.row / 2)"]
        )
        column = random.choice(["at.column"] * 4 + ["at.column / 2", "(at.column ^ 5)"])
        if isinstance(source, Buffer):
            return f"load_or({source.name}, {row} * {width} + {counter} + {column}, 0)"
        indices = [f"g % {size}" for size in source.shape]
        indices[source.kept[0]], indices[source.kept[1]] = row, f"{counter} + {column}"
        return f"load_or({source.name}, {', '.join(indices)}, 1)"

    # Stores

    def store(self, place: Place, matrix: Matrix, target: Buffer, name: str = "tile_store") -> Node:
        random = self.random
        columns = max(matrix.columns + random.choice([0, 0, 0, 16, -8, -3]), 1)
        stride = random.choice(["", "", f", {columns + 16}", f", {columns + 1}"])
        template = f"{name}({matrix}, {target.name}, [$, {columns}], [$, $]{stride});"
        return node(None, template, extent(random, place, matrix.rows), *self.corner(place, matrix))

    def corner(self, place: Place, matrix: Matrix) -> list[Node]:
        moves = matrix.rows > 1 and self.draft.chance(0.25)
        column = self.random.choice([0, 0, 0, 0, 8, 5]) if matrix.columns > 1 else 0
        return [extent(self.random, place, 0) if moves else constant(0), constant(column)]

    def write_out(self, place: Place, matrix: Matrix, type_: Type, name: str) -> Node:
        """Stores or adds to memory that nothing else uses."""
        draft, random = self.draft, self.random
        if self.result_tensors == 2 or draft.chance(0.6):
            length = max(matrix.count + random.choice([0, 0, 16, 512, -20]), 16)
            return self.store(place, matrix, self.own_buffer(type_, length), name)
        self.result_tensors += 1
        sides = [max(side + random.choice([0, 0, 0, 16, -3]), 1) for side in matrix.shape]
        outer = [draft.groups, *random.choice([[], [2]])]
        tensor = self.add_tensor(type_, outer, sides, is_mutable=True)
        view = self.view(place, tensor, node(None, "g"))
        return node(None, f"{name}({matrix}, $, [$, $]);", view, *self.corner(place, matrix))
