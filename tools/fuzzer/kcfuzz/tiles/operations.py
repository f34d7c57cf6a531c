"""Tile operations, with the declarations that they need. A rule that has no room gives nothing."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from ..tree import Node, node
from ..values import BY_NAME, F32, Type
from .draft import FLOAT_OPERANDS, I8, MATRIX_LIMIT, Draft, Matrix, Place, can_be_a_row
from .elements import ElementLoops
from .expressions import uniform, whole
from .memory import Memory

Rule = Callable[[Place], list[Node]]
# The types of tiles that are only looked into.
TABLES = [BY_NAME[name] for name in ["u8", "i8", "u16", "i16", "u32", "i32", "f32"]]


class Operations:
    def __init__(self, draft: Draft, memory: Memory) -> None:
        self.draft, self.memory, self.random = draft, memory, draft.random
        self.loops = ElementLoops(draft, memory)

    def first_of(self, place: Place, rules: Sequence[tuple[Rule, float]]) -> list[Node]:
        while True:
            (rule,) = self.random.choices([rule for rule, _ in rules], [w for _, w in rules])
            if statements := rule(place):
                return statements

    def any(self, place: Place) -> list[Node]:
        rules = [
            (self.refill, 3),
            (self.load_scratch, 1.5),
            (self.product, 4),
            (self.product_from_registers, 2),
            (self.chain, 2),
            (self.reduction, 4),
            (self.fill, 0.7),
            (self.accumulator_loop, 5),
            (self.tile_loop, 1.5),
            (self.table, 0.5),
            (self.keep, 1.5),
            (self.add_to_totals, 0.7),
            (lambda place: self.write_out(place, self.draft.recent(place.accumulators)), 1),
        ]
        return self.first_of(place, rules)

    # Tiles

    def fill_tile(self, place: Place, tile: Matrix, counter: str | None = None) -> Node:
        if not (counter and self.draft.is_regular) and self.draft.chance(0.3):
            return self.loops.compute(place, tile, counter or "p0")
        return self.memory.load(place, tile, self.memory.input_for(tile.type), counter)

    def tile_to_write(self, place: Place) -> Matrix:
        """Rarely one of a pipeline's, which then cannot run ahead."""
        is_pipelined = place.tiles and not self.draft.is_regular and self.draft.chance(0.2)
        tile = self.random.choice(place.tiles if is_pipelined else self.draft.tiles)
        return tile.transposed() if self.draft.chance(0.25) else tile

    def refill(self, place: Place) -> list[Node]:
        return [self.fill_tile(place, self.tile_to_write(place))]

    def load_scratch(self, place: Place) -> list[Node]:
        tile, scratch = self.tile_to_write(place), self.memory.scratch
        fits = self.memory.can_fill(scratch, tile.type)
        return [self.memory.load(place, tile, scratch)] if fits else []

    def tile_loop(self, place: Place) -> list[Node]:
        return [self.loops.loop(place, self.tile_to_write(place))]

    def table(self, place: Place) -> list[Node]:
        """Brings in a tile with an accumulator's shape or a small one, and reads it."""
        draft = self.draft
        over = draft.recent(self.matrices(place))
        type_ = self.random.choice([*TABLES, draft.operand])
        shape = over.shape if draft.chance(0.5) else (16, 32)
        if type_.is_float != draft.operand.is_float and len(self.memory.inputs) > 3:
            return []
        if not (tile := draft.tile(place, type_, *shape)):
            return []
        element = f"{tile}[at]" if shape == over.shape else f"{tile}[at.column, at.row]"
        body = self.loops.assign(place, over, [element, element, f"{over}[at]"])
        return [node(None, f"for at in {over} {{ $ }}", body)]

    # Products

    def matrices(self, place: Place) -> list[Matrix]:
        return [each for each in place.accumulators if not each.is_vector]

    def sums(self, place: Place) -> Matrix:
        """Preferably those that a pipeline's tiles can add to."""
        sums = [each for each in self.matrices(place) if each.type == self.draft.sum]
        fed = [each for each in sums if each.columns in {tile.rows for tile in place.tiles}]
        return self.draft.recent(fed if fed and self.draft.chance(0.8) else sums)

    def multiply(
        self, place: Place, sums: Matrix, left: Matrix, right: Matrix, most: int = 3
    ) -> str:
        """`most` bounds the elements of `left`."""
        after = self.draft.after_adding(place, sums, most * 3 * right.columns)
        return f"tile_mma({sums}, {left}, {right});{after}"

    def factors(self, place: Place, rows: int, columns: int) -> tuple[Matrix, Matrix] | None:
        draft = self.draft
        type_ = self.random.choice(draft.operands)
        depth = self.random.choice(
            [*[draft.depth] * (20 if place.tiles else 6), *draft.widths, draft.rows]
        )
        if not can_be_a_row(type_, depth):
            return None
        left = draft.tile(place, type_, rows, depth)
        others = replace(place, tiles=[tile for tile in place.tiles if tile != left])
        right = left and draft.tile(others if others.tiles else place, type_, columns, depth)
        return (left, right) if left and right else None

    def product(self, place: Place, sums: Matrix | None = None) -> list[Node]:
        sums = sums or self.sums(place)
        factors = self.factors(place, *sums.shape)
        return [node(None, self.multiply(place, sums, *factors))] if factors else []

    def right_for(self, place: Place, sums: Matrix, depth: int) -> Matrix | None:
        """The tile for a product from registers."""
        type_ = self.random.choice(self.draft.operands)
        if not can_be_a_row(type_, depth):
            return None
        return self.draft.tile(place, type_, sums.columns, depth)

    def from_registers(self, place: Place, sums: Matrix, left: Matrix, right: Matrix) -> Node:
        before = f"{self.draft.trim(left, 4)}\n" if left.type.bits == 32 else ""
        return node(None, before + self.multiply(place, sums, left, right))

    def product_from_registers(self, place: Place) -> list[Node]:
        """The left operand may be the sums themselves."""
        sums, types = self.sums(place), [self.draft.sum, *self.draft.operands]
        left = self.random.choice(
            [each for each in self.matrices(place) if each.rows == sums.rows and each.type in types]
        )
        right = self.right_for(place, sums, left.columns)
        return [self.from_registers(place, sums, left, right)] if right else []

    def chain(self, place: Place, sums: Matrix | None = None) -> list[Node]:
        """As in attention: a new product, work on its sums, and a product of those."""
        draft, sums = self.draft, sums or self.sums(place)
        own = [tile.columns for tile in place.tiles if tile.rows == sums.columns]
        width = self.random.choice([*draft.widths, *own * 20])
        if len(self.matrices(place)) > 3 or not draft.fits_registers(sums.rows, width):
            return []
        factors = self.factors(place, sums.rows, width)
        right = factors and self.right_for(place, sums, width)
        if not factors or not right:
            return []
        left, declaration = draft.declare(place, draft.sum, sums.rows, width)
        first = self.multiply(place, left, *factors)
        # Tensor cores keep few bits of a sum of fp8 products.
        most = 9 * factors[0].columns + 2
        is_exact = not (right.type.is_float and right.type.bits == 8) and most * width < 2**20
        if is_exact and draft.chance(0.3):
            second = self.multiply(place, sums, left, right, most * 2)
            return [declaration, node(None, f"{first}\n{second}")]
        statements = [declaration, node(None, first)]
        for _ in range(self.random.randrange(4)):
            statements += self.first_of(place, [(self.reduction, 1), (self.accumulator_loop, 1)])
        return [*statements, self.from_registers(place, sums, left, right)]

    # Accumulators

    def reduction(self, place: Place) -> list[Node]:
        draft = self.draft
        source = draft.recent([each for each in self.matrices(place) if each.type.bits == 32])
        vectors = [
            v for v in place.accumulators if v.is_vector_of(source) and v.type == source.type
        ]
        declarations = []
        if not vectors or (len(vectors) < 3 and draft.chance(0.3)):
            shape = (source.rows, 1) if draft.chance(0.65) else (1, source.columns)
            vector, declaration = draft.declare(place, source.type, *shape)
            vectors, declarations = [vector], [declaration]
        vector, kind = self.random.choice(vectors), self.random.choice(["sum", "sum", "min", "max"])
        terms = source.count // vector.count if kind == "sum" else 1
        after = draft.after_adding(place, vector, MATRIX_LIMIT * terms)
        return [*declarations, node(None, f"tile_{kind}({vector}, {source});{after}")]

    def fill(self, place: Place) -> list[Node]:
        matrix = self.random.choice(place.accumulators)
        template = f"tile_fill({matrix}, {matrix.type}($ % 4));"
        return [*self.write_out(place, matrix), node(None, template, uniform(self.random, place))]

    def accumulator_loop(self, place: Place) -> list[Node]:
        return [self.loops.loop(place, self.draft.recent(place.accumulators))]

    # Stores

    def results(self, over: Matrix, type_: Type, value: Node) -> tuple[Matrix, Node]:
        matrix = replace(over, name=self.draft.fresh("r"), type=type_)
        declaration = f"var {matrix}: accumulator<{type_}, {over.rows}, {over.columns}>;"
        return matrix, node(None, f"{declaration}\nfor at in {over} {{ {matrix}[at] = $; }}", value)

    def small_results(self, place: Place, type_: Type) -> tuple[Matrix, Node]:
        over = self.draft.recent(place.accumulators)
        value = whole(self.random, place, self.loops.terms(place, over, []))
        return self.results(over, type_, node(None, f"{type_}($ % 4)", value))

    def keep(self, place: Place) -> list[Node]:
        """Stores results where a tile can be loaded from."""
        scratch = self.memory.scratch
        matrix, statement = self.small_results(place, scratch.type)
        return [node(None, "$\n$", statement, self.memory.store(place, matrix, scratch))]

    def add_to_totals(self, place: Place) -> list[Node]:
        totals = self.memory.totals
        matrix, statement = self.small_results(place, totals.type)
        return [node(None, "$\n$", statement, self.memory.store(place, matrix, totals, "tile_add"))]

    def write_out(self, place: Place, matrix: Matrix) -> list[Node]:
        draft, memory, type_ = self.draft, self.memory, matrix.type
        if matrix.type == draft.sum and draft.chance(0.4):
            narrow = FLOAT_OPERANDS[:4] if draft.sum == F32 else [I8, BY_NAME["i16"]]
            # A device binds only so many buffers.
            type_ = next((t for t in narrow if t in memory.results), self.random.choice(narrow))
            if draft.chance(0.4):
                cast = self.random.choice([f"{type_}", f"saturate<{type_}>"])
                results, statement = self.results(
                    matrix, type_, node(None, f"{cast}({matrix}[at] * 37)")
                )
                store = memory.write_out(place, results, type_, "tile_store")
                return [node(None, "$\n$", statement, store)]
        # fp8 has no atomics, and in f16 a sum of infinities could be any NaN.
        adds = type_.lane not in ("f8e4m3", "f8e5m2", "f16") and draft.chance(0.25)
        return [memory.write_out(place, matrix, type_, "tile_add" if adds else "tile_store")]
