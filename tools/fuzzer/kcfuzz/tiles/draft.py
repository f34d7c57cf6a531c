"""A kernel's sizes, its tiles and accumulators, and what is in scope at each statement."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field, replace
from random import Random

from ..tree import Node, node
from ..values import BY_NAME, F32, I32, U32, Type

I8 = BY_NAME["i8"]
FLOAT_OPERANDS = [BY_NAME[name] for name in ["f16", "bf16", "f8e4m3", "f8e5m2", "f32"]]
OPERANDS = [*FLOAT_OPERANDS, *FLOAT_OPERANDS[:2] * 2, I8]
PARAMETERS = ["p0", "p1"]
# Between statements, no element of an f32 accumulator is larger. A whole row of those, and a
# vector's element, then still add up to at most 2^24, below which f32 has every whole number.
MATRIX_LIMIT, VECTOR_LIMIT = 2**15, 2**23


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
    # Of an accumulator, for each work-item.
    elements: int
    # The share of kernels that are regular.
    regular: float = 0.25
    # The least that one product's tiles hold, in those.
    stage_bytes: int = 0


SCALES = {
    # Every device has 16 KiB of shared memory. Collectives, reductions and padding need some of it.
    "small": Scale(
        [(32,), (64,), (128,), (128,), (128,), (32, 4), (256,)],
        rows=[16, 32, 48, 64, 64, 64],
        columns=[16, 16, 32, 32, 48],
        row_bytes=[32, 32, 64],
        grids=[(1,), (2,), (3,), (2, 2), (3, 2)],
        depth=2,
        shared_bytes=13 << 10,
        elements=32,
    ),
    # For the 32 KiB that Vulkan and OpenCL devices have.
    "medium": Scale(
        [(32,), (64,), (128,), (128,), (128,), (128,), (64, 2), (256,), (256,), (512,)],
        rows=[32, 48, 80, 64, 64, 64, 64, 64, 128, 128, 128, 192],
        columns=[16, 16, 32, 32, 48, 64, 64, 80, 176],
        row_bytes=[32, 32, 64, 64, 96, 128],
        grids=[(1,), (1,), (2,), (3,), (2, 2)],
        depth=2,
        shared_bytes=26 << 10,
        elements=48,
    ),
    # Enough for groups to pair up on sm_90.
    "large": Scale(
        [(128,), (256,), (256,), (128, 2), (512,)],
        rows=[64, 128, 128, 256],
        columns=[64, 96, 128, 128],
        row_bytes=[128, 128, 256],
        grids=[(2,), (3,), (2, 2), (2, 2)],
        depth=1,
        shared_bytes=150 << 10,
        elements=64,
        regular=0.7,
        stage_bytes=32 << 10,
    ),
}


@dataclass(frozen=True)
class Matrix:
    """A tile or an accumulator."""

    name: str
    type: Type
    rows: int
    columns: int
    is_tile: bool = False
    is_transposed: bool = False

    def __str__(self) -> str:
        return f"transposed({self.name})" if self.is_transposed else self.name

    @property
    def shape(self) -> tuple[int, int]:
        return self.rows, self.columns

    @property
    def count(self) -> int:
        return self.rows * self.columns

    @property
    def is_vector(self) -> bool:
        return 1 in self.shape

    def transposed(self) -> "Matrix":
        flipped = not self.is_transposed
        return replace(self, rows=self.columns, columns=self.rows, is_transposed=flipped)

    def is_vector_of(self, other: "Matrix") -> bool:
        return not other.is_vector and self.shape in [(other.rows, 1), (1, other.columns)]


@dataclass(frozen=True)
class Place:
    """Where in the kernel a statement stands."""

    # Blocks may nest this much further.
    depth: int
    # Values of type u32 on which the group agrees.
    uniforms: list[str]
    exits: list[str] = field(default_factory=list)
    accumulators: list[Matrix] = field(default_factory=list)
    # Those of the pipelines around it, once they are filled.
    tiles: list[Matrix] = field(default_factory=list)
    # The most times that a group gets here.
    trips: int = 1
    # Whether uniform values may come from memory too.
    has_loads: bool = True
    # Whether sizes and positions must be multiples of 16.
    is_aligned: bool = False

    def inner(self, *uniforms: str, trips: int = 1, exits: list[str] | None = None) -> "Place":
        return Place(
            self.depth - 1,
            [*self.uniforms, *uniforms],
            self.exits if exits is None else exits,
            [*self.accumulators],
            [*self.tiles],
            self.trips * trips,
            is_aligned=self.is_aligned,
        )


def can_be_a_row(type_: Type, columns: int) -> bool:
    return columns % 16 == 0 and columns * type_.bits % 256 == 0


def tile_bytes(type_: Type, rows: int, columns: int) -> int:
    """Some devices widen fp8 to 16 bits, and Vulkan pads each row."""
    return rows * (columns * max(type_.bits // 8, 2 * type_.is_float) + 16)


class Draft:
    def __init__(self, seed: int, scale: Scale) -> None:
        self.scale = scale
        self.random = random = Random(seed)
        self.names = itertools.count()
        self.grid = random.choice(scale.grids)
        # Then the copy engine can fill every pipeline's tiles, which only products read, and all
        # groups take the same branches. Groups pair up only if all of that holds.
        self.is_regular = self.chance(scale.regular)
        self.operand = random.choice(OPERANDS)
        self.sum = self.operand.compute
        self.operands = [self.operand]
        if self.operand.is_float and not self.is_regular and self.chance(0.15):
            self.operands.append(random.choice(FLOAT_OPERANDS[:4]))
        # Sizes that are chosen freely seldom suit `wgmma`.
        self.suits_warpgroups = self.operand != F32 and (self.is_regular or self.chance(0.5))
        while not self.choose_sizes():
            # For some types, no such sizes fit.
            if self.chance(0.01):
                self.suits_warpgroups = self.is_regular = False
        self.preamble: list[str] = []
        # Tiles that are filled as the kernel starts, so that any statement may read them.
        self.tiles: list[Matrix] = []
        # By name, how much the statements so far may add to an accumulator's elements.
        self.growth: Counter[str] = Counter()

    def choose_sizes(self) -> bool:
        """Returns whether they leave room for more than one product's tiles."""
        random, scale = self.random, self.scale
        self.group = random.choice(scale.groups)
        self.size = math.prod(self.group)
        self.rows, self.columns = random.choice(scale.rows), random.choice(scale.columns)
        self.depth = max(8 * random.choice(scale.row_bytes) // self.operand.bits, 16)
        self.widths = [self.columns, self.columns, self.depth, random.choice(scale.columns)]
        self.shared_bytes = 32 * self.size
        needed = tile_bytes(self.operand, self.rows + self.columns, self.depth)
        stage = (self.rows + self.columns) * self.depth * self.operand.bits // 8
        if self.is_regular and stage < scale.stage_bytes:
            return False
        if self.suits_warpgroups and (self.size < 128 or self.rows % (self.size // 2) != 0):
            return False
        return (
            can_be_a_row(self.operand, self.depth)
            and self.fits_registers(self.rows, self.columns)
            and self.has_room(needed * 3 // 2)
        )

    @property
    def groups(self) -> int:
        return math.prod(self.grid)

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def fresh(self, prefix: str) -> str:
        return f"{prefix}{next(self.names)}"

    def fits_registers(self, rows: int, columns: int) -> bool:
        return rows * columns <= self.scale.elements * self.size

    def has_room(self, size: int) -> bool:
        return self.shared_bytes + size <= self.scale.shared_bytes

    def new_tile(self, type_: Type, rows: int, columns: int) -> Matrix | None:
        """Some are the transposes of what is declared."""
        tile = Matrix(self.fresh("t"), type_, rows, columns, is_tile=True)
        # `wgmma` reads only 16-bit tiles across, and the others need a copy.
        is_copied = self.is_regular and type_.bits != 16
        is_across = not is_copied and self.chance(0.3) and can_be_a_row(type_, rows)
        declared = tile.transposed() if is_across else tile
        size = tile_bytes(type_, *declared.shape)
        if not can_be_a_row(type_, declared.columns) or not self.has_room(size):
            return None
        self.shared_bytes += size
        self.preamble.append(
            f"shared {tile.name}: tile<{type_}, {declared.rows}, {declared.columns}>;"
        )
        return replace(tile, is_transposed=is_across)

    def visible_tiles(self, place: Place) -> list[Matrix]:
        tiles = [*self.tiles, *place.tiles]
        return [*tiles, *(tile.transposed() for tile in tiles)]

    def tiles_for_loops(self, place: Place) -> list[Matrix]:
        return self.visible_tiles(replace(place, tiles=[]) if self.is_regular else place)

    def tile(self, place: Place, type_: Type, rows: int, columns: int) -> Matrix | None:
        """One that can be read there, and preferably one of a pipeline's."""
        found = [
            tile
            for tile in self.visible_tiles(place)
            if (tile.type, tile.shape) == (type_, (rows, columns))
        ]
        own = [tile for tile in found if tile in place.tiles]
        if found:
            return self.random.choice(own if own and self.chance(0.85) else found)
        if new := self.new_tile(type_, rows, columns):
            self.tiles.append(new)
        return new

    def declare(self, place: Place, type_: Type, rows: int, columns: int) -> tuple[Matrix, Node]:
        matrix = Matrix(self.fresh("v" if 1 in (rows, columns) else "s"), type_, rows, columns)
        place.accumulators.append(matrix)
        first = self.random.choice(["", "", " = 2"])
        return matrix, node(None, f"var {matrix}: accumulator<{type_}, {rows}, {columns}>{first};")

    def accumulator_type(self) -> Type:
        narrow = self.random.choice([*self.operands, BY_NAME["u16"]])
        return self.random.choice([*[self.sum] * 8, F32, I32, U32, narrow])

    def recent(self, matrices: list[Matrix]) -> Matrix:
        """The last few are likelier, so that one operation feeds the next."""
        return self.random.choices(matrices, [1.6**n for n in range(len(matrices))])[0]

    def may_grow(self, place: Place, matrix: Matrix, amount: int) -> bool:
        """Whether a statement may add that much to each element. If so, it is counted."""
        if matrix.is_tile or matrix.type.bits < 32:
            return False
        # An assignment gives less than 100.
        room = (VECTOR_LIMIT if matrix.is_vector else MATRIX_LIMIT) - 100
        if matrix.type.is_float and self.growth[matrix.name] + amount * place.trips > room:
            return False
        self.growth[matrix.name] += amount * place.trips
        return True

    def trim(self, matrix: Matrix, below: int) -> str:
        return (
            f"for at in {matrix} {{ {matrix}[at] = {matrix.type}(i32({matrix}[at]) % {below}); }}"
        )

    def after_adding(self, place: Place, matrix: Matrix, amount: int) -> str:
        """The text that must follow a statement that adds that much."""
        return "" if self.may_grow(place, matrix, amount) else f"\n{self.trim(matrix, 100)}"
