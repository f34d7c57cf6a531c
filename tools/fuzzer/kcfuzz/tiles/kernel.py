"""The statements around tile operations: pipelines, branches, loops and early exits."""

from dataclasses import replace

from ..generate import flatten
from ..tree import Block, Case, Node, node
from .draft import PARAMETERS, Draft, Matrix, Place
from .expressions import extent, uniform, whole
from .memory import Memory
from .operations import Operations, Rule

# A pipeline makes no more than this many.
TRIPS = 6


class Kernel:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.random = draft, draft.random
        draft.preamble += [f"let g = {flatten('group_id', draft.grid)};"]
        draft.preamble += [f"let l = {flatten('local_id', draft.group)};", "var digest: u32 = 0;"]
        self.memory = Memory(draft)
        self.operations = Operations(draft, self.memory)

    def for_control(self, place: Place) -> Place:
        """With the values that a branch or a loop's bound may use."""
        if not self.draft.is_regular:
            return place
        return replace(place, uniforms=[name for name in place.uniforms if name != "g"])

    def condition(self, place: Place) -> Node:
        return uniform(self.random, self.for_control(place))

    def access(self, place: Place) -> list[Node]:
        """The work-items read or write memory, between two tile operations."""
        random, scratch = self.random, self.memory.scratch
        element = f"{scratch.name}[(l * {random.choice([1, 3])} + $) % {scratch.length}]"
        offset = uniform(random, place)
        if self.draft.chance(0.5):
            middle = node(None, f"digest = digest * 31 + u32(i32({element}));", offset)
        else:
            value = whole(random, place, ["l", "digest"])
            middle = node(None, f"{element} = {scratch.type}($ % 4);", offset, value)
        # Neither is a declaration alone, and none is dropped without the access.
        before, after = self.operations.any(place), self.operations.any(place)
        return [
            *before[:-1],
            node(None, "\n".join("$" * (2 + len(after))), before[-1], middle, *after),
        ]

    def pipeline_tiles(self, sums: Matrix) -> list[Matrix]:
        """Those of a product, and sometimes the right operand of a second one, from registers."""
        draft = self.draft
        shapes = [(sums.rows, draft.depth), (sums.columns, draft.depth)]
        if draft.chance(0.4):
            width = self.random.choice(draft.widths)
            shapes[1:] = [(width, draft.depth), (sums.columns, width)]
        # Where there is little room, any of them may be the one that gets it.
        self.random.shuffle(shapes)
        tiles = [draft.new_tile(draft.operand, *shape) for shape in shapes]
        return [tile for tile in tiles if tile]

    def pipeline(self, place: Place) -> list[Node]:
        draft, random, operations = self.draft, self.random, self.operations
        counter = draft.fresh("k")
        sums = operations.sums(place)
        tiles = self.pipeline_tiles(sums)
        is_chain = len(tiles) > 2
        inner = place.inner(counter, trips=TRIPS, exits=["continue;"])
        ahead = []
        if len(tiles) > 1 + draft.is_regular and draft.chance(0.45):
            inner.tiles.append(tiles.pop())
            ahead.append(operations.fill_tile(place, inner.tiles[-1]))

        body: list[Node] = []
        for tile in tiles or [random.choice(draft.tiles)]:
            if draft.chance(0.1):
                body += self.statement(inner)
            may_change = not draft.is_regular and draft.chance(0.1)
            if may_change and self.memory.can_fill(self.memory.scratch, tile.type):
                body.append(self.memory.load(inner, tile, self.memory.scratch, counter))
            else:
                body.append(operations.fill_tile(inner, tile, counter))
            inner.tiles.append(tile)
        rules = [
            (operations.product, 3),
            (operations.chain, 1),
            (operations.product_from_registers, 1),
            (lambda place: self.branch(place, operations.product), 0.4),
            # It always succeeds, even if no product has room.
            (operations.accumulator_loop, 0.1),
        ]
        main = operations.chain if is_chain else operations.product
        steps: list[Rule] = [lambda place: main(place, sums)]
        steps += [lambda place: operations.first_of(place, rules)] * random.choice([0, 0, 1, 2])
        steps += [self.statement] * random.choice([0, 0, 1, 2])
        random.shuffle(steps)
        for step in steps:
            body += step(inner)
        body += self.leave(inner, place)

        begin = random.choice([0, 0, 0, draft.depth] + [8] * (not draft.is_regular))
        head = (
            f"@stages({random.randint(1, 4)}) for {counter} in {begin}..$ % {TRIPS * draft.depth}"
        )
        end = extent(
            random, self.for_control(place), random.choice([0, 1, 2, 3, 3, 5]) * draft.depth
        )
        return [*ahead, node(None, f"{head} step {draft.depth} $", end, Block(body))]

    def branch(self, place: Place, rule: Rule | None = None) -> list[Node]:
        arms = [self.block(place.inner(), place, rule) for _ in range(self.random.randint(1, 2))]
        template = "if $ % 3 != 1 " + " else ".join("$" * len(arms))
        return [node(None, template, self.condition(place), *arms)]

    def loop(self, place: Place) -> list[Node]:
        counter = self.draft.fresh("k")
        inner = place.inner(counter, trips=2, exits=[*place.exits, "break;", "continue;"])
        body = self.block(inner, place)
        return [node(None, f"for {counter} in 0..$ % 3 $", self.condition(place), body)]

    def exit(self, place: Place) -> list[Node]:
        leave = Block([node(None, self.random.choice(place.exits))])
        return [node(None, "if $ % 4 == 2 $", self.condition(place), leave)]

    def collective(self, place: Place) -> list[Node]:
        name, kind = self.draft.fresh("agreed"), self.random.choice(["max", "sum"])
        value = whole(self.random, place, ["l", "digest"])
        place.uniforms.append(name)
        return [node(None, f"let {name} = group_{kind}(u32($) % 3) % 5;", value)]

    def new_accumulator(self, place: Place) -> list[Node]:
        draft, width = self.draft, self.random.choice(self.draft.widths)
        shapes = [*[(draft.rows, width)] * 5, *[(draft.rows, 1)] * 3, (1, width)]
        shape = self.random.choice(shapes + [(width, draft.rows)] * (not draft.suits_warpgroups))
        if 1 not in shape and len(self.operations.matrices(place)) > 2:
            return []
        if not draft.fits_registers(*shape):
            return []
        return [draft.declare(place, draft.accumulator_type(), *shape)[1]]

    def statement(self, place: Place) -> list[Node]:
        nests = place.depth > 0
        rules = [
            (self.operations.any, 10),
            (self.access, 1.5),
            (self.collective, not self.draft.is_regular),
            (self.new_accumulator, 1),
            (self.exit, 0.7),
            (self.pipeline, 3 * nests),
            (self.branch, 2 * nests),
            (self.loop, 2 * nests),
        ]
        return self.operations.first_of(place, rules)

    def leave(self, inner: Place, outer: Place) -> list[Node]:
        """Shows what the block's own vectors hold, and some of its other accumulators."""
        return [
            statement
            for matrix in inner.accumulators[len(outer.accumulators) :]
            if matrix.is_vector or self.draft.chance(0.2)
            for statement in self.operations.write_out(inner, matrix)
        ]

    def block(self, inner: Place, outer: Place, rule: Rule | None = None) -> Block:
        steps = [rule or self.statement] * self.random.randint(1, 2)
        statements = [statement for step in steps for statement in step(inner)]
        return Block([*statements, *self.leave(inner, outer)])

    def case(self, name: str) -> Case:
        draft, random, operations = self.draft, self.random, self.operations
        finish = f"digests[g * {draft.size} + l] = digest;"
        uniforms, exits = ["g", *PARAMETERS], [f"{finish} return;"]
        place = Place(draft.scale.depth, uniforms, exits, is_aligned=draft.is_regular)
        start = place.inner()
        body = [draft.declare(place, draft.sum, draft.rows, draft.columns)[1]]
        # Any statement may count on one such tile.
        draft.tile(place, draft.operand, draft.columns, draft.depth)
        for _ in range(random.randrange(3)):
            body += self.new_accumulator(place)
        steps = [self.pipeline, *[self.statement] * random.randint(1, 4)]
        random.shuffle(steps)
        for step in steps:
            body += step(place)
        for matrix in place.accumulators:
            body += operations.write_out(place, matrix)

        fills = [operations.fill_tile(start, tile) for tile in draft.tiles]
        lines = [node(None, line) for line in draft.preamble]
        block = Block([*lines, *fills, *body, node(None, finish)])
        group = f" @group({', '.join(map(str, draft.group))})"
        mode = random.choice([*["precise"] * 6, *["fast"] * 3, "exact"])
        return Case(name, group, draft.grid, block, {}, self.memory.finish(), mode)
