"""Loops over the elements of tiles, accumulators and vectors."""

from collections.abc import Callable

from ..tree import Block, Node, node
from ..values import U32
from .draft import Draft, Matrix, Place
from .expressions import whole
from .memory import Memory


class ElementLoops:
    def __init__(self, draft: Draft, memory: Memory) -> None:
        self.draft, self.memory, self.random = draft, memory, draft.random

    def neighbours(self, place: Place, over: Matrix) -> list[Matrix]:
        """The others that have its shape."""
        matrices = [*place.accumulators, *self.draft.tiles_for_loops(place)]
        return [each for each in matrices if each.shape == over.shape and each.name != over.name]

    def terms(self, place: Place, over: Matrix, written: list[Matrix]) -> list[str]:
        """A tile that the loop writes is read only at the element that it writes."""
        random, names = self.random, {matrix.name for matrix in written}
        alike = [each for each in self.neighbours(place, over) if each.name not in names]
        vectors = [each for each in place.accumulators if each.is_vector_of(over)]
        terms = [f"{each}[at]" for each in [over, over, *written, *alike, *vectors * 2]]
        # A body without the position can run on the fragments of a cooperative matrix.
        if self.draft.chance(0.3):
            return terms
        terms += ["at.row", "at.column", "table[at.column % 8]"]
        if self.draft.chance(0.4):
            scratch = self.memory.scratch
            terms.append(f"{scratch.name}[(at.row * 7 + at.column) % {scratch.length}]")
        tiles = [tile for tile in self.draft.tiles_for_loops(place) if tile.name not in names]
        for tile in random.sample(tiles, min(random.choice([0, 0, 1, 2]), len(tiles))):
            indices = ["at.row", "at.column", "at.column / 2", "at.row + at.column - 3", "g"]
            terms += [f"{tile}[{random.choice(indices)}, {random.choice(indices)}]"] * 2
        return terms

    def assign(self, place: Place, target: Matrix, terms: list[str]) -> Node:
        """Tiles and narrow accumulators stay small enough to be operands. It may run twice."""
        value = whole(self.random, place, terms)
        if self.draft.chance(0.4) and self.draft.may_grow(place, target, 200):
            return node(None, f"{target}[at] += {target.type}($ % 100);", value)
        below = 4 if target.is_tile or target.type.bits < 32 else 100
        return node(None, f"{target}[at] = {target.type}($ % {below});", value)

    def loop(self, place: Place, over: Matrix) -> Node:
        random = self.random
        others = self.neighbours(place, over)
        written = [over]
        if others and self.draft.chance(0.4):
            other = random.choice(others)
            written = random.choice([[other], [over, other]])
        terms = self.terms(place, over, written)

        def value() -> Node:
            return whole(random, place, terms)

        def assign() -> Node:
            return self.assign(place, random.choice(written), terms)

        def when(*statements: Node) -> Node:
            return node(None, "if $ % 3 == 0 $", value(), Block([*statements]))

        def count() -> Node:
            return node(None, "atomic_add(counts[at.row % 3], u32($));", value())

        def own_element() -> str:
            buffer = self.memory.own_buffer(U32, over.count)
            return f"{buffer.name}[at.row * {over.columns} + at.column]"

        def ticket() -> Node:
            """What the one run of the body gave must reach every copy of the element."""
            target = random.choice(written)
            old = f"atomic_add({own_element()}, 1)"
            return node(None, f"{target}[at] = {target.type}(({old} + u32($)) % 4);", value())

        rules: list[tuple[Callable[[], Node], float]] = [
            (assign, 6),
            (lambda: when(assign()), 2),
            (lambda: node(None, "$ else $", when(assign()), Block([assign()])), 1),
            (count, 1),
            (lambda: when(count(), node(None, "continue;")), 0.7),
            (lambda: node(None, "for _turn in 0..at.column % 3 $", Block([assign()])), 0.7),
            (lambda: node(None, f"{own_element()} += u32($);", value()), 0.5 + over.is_vector),
            (ticket, 0.2 + over.is_vector),
        ]
        chosen = random.choices(
            [r for r, _ in rules], [w for _, w in rules], k=random.randint(1, 2)
        )
        return node(None, f"for at in {over} $", Block([rule() for rule in chosen]))

    def compute(self, place: Place, tile: Matrix, counter: str = "p0") -> Node:
        """Sets every element of a tile from read-only memory, so that it can run ahead."""
        random = self.random
        gathered = self.memory.gather(self.memory.input_for(tile.type), 3 * tile.columns, counter)
        nibble = f"nibbles[(at.row * 64 + {counter} + at.column) % 4096]"
        terms = [gathered, gathered, nibble, nibble, "at.row", "at.column", "table[at.row % 8]"]

        def assign() -> Node:
            if self.draft.chance(0.4):
                return node(None, f"{tile}[at] = {tile.type}({gathered});")
            return self.assign(place, tile, terms)

        body = assign()
        if self.draft.chance(0.2):
            condition = whole(random, place, terms, 1)
            body = node(None, "if $ % 2 == 0 $ else $", condition, Block([body]), Block([assign()]))
        return node(None, f"for at in {tile} $", Block([body]))
