"""Kernels on tensors. A work-item reads any input, and writes only its own elements."""

import math
from dataclasses import replace
from random import Random

from ..generate import ATOMIC_FAMILIES
from ..loops.draft import line
from ..loops.terms import Place, Terms
from ..semantics.program import Program
from ..tree import Block, Node, mentions
from ..values import BY_NAME, F32, I32, U32, Type
from .accesses import Accesses
from .draft import Tensor, TensorDraft

I64 = BY_NAME["i64"]


class Elements(TensorDraft):
    """One work-item for each element of the first output, which `position()` finds."""

    def __init__(self, name: str, random: Random) -> None:
        super().__init__(name, random)
        # What is done to every layout, if the shape is there for the sake of one.
        self.changes: list[str] | None = None
        self.own = tuple(map(self.dimension, self.shape()))
        # The oracle's time goes by the elements, so a large kernel is a short one.
        self.is_large = self.count(self.own) > 100
        self.wildness = random.choice([0, 0, 0.1] if self.is_large else [0, 0.1, 0.25, 0.4])
        if self.is_large:
            self.aggregates = 0.2 * (self.count(self.own) < 1000)
        self.inputs: list[Tensor] = []
        self.outputs: list[Tensor] = []
        self.words = ["d0", "bias", "u32(scale * 4.0)"]

    def shape(self) -> list[int]:
        """Rows get another mapping from 256 elements, or 16 if transposed, if there are 8."""
        random, roll = self.random, self.random.random()
        if roll < 0.04:
            outer = random.choice([[], [], [], [1], [1, 1, 1], [2]])
            return [*outer, random.choice([8, 9]), random.choice([256, 259])]
        if roll < 0.1:
            return [*random.choice([[], [], [2], [2, 1]]), random.choice([256, 257, 300])]
        if roll < 0.18:
            self.changes = ["transposed", *random.choice([[], [], ["sliced"]])]
            outer = random.choice([[], [], [1], [2], [2, 1]])
            return [*outer, random.choice([8, 9]), random.choice([16, 17, 19])]
        return self.small_shape(random.choice([1, 2, 2, 2, 2, 3, 3, 4, 5, 6]), 40)

    def input_dimensions(self) -> tuple[str, ...]:
        random, own = self.random, self.own
        roll = random.random()
        if roll < 0.4:
            return own
        if roll < 0.6:
            return own[random.randrange(len(own)) :]
        chosen = random.sample(own, random.randint(1, len(own)))
        if roll < 0.75 or self.is_large:
            return tuple(chosen)
        chosen = chosen[:5]
        other = self.dimension(random.choice([0, 1, 2, 3, 3, 5]))
        chosen.insert(random.choice([len(chosen), random.randint(0, len(chosen))]), other)
        return tuple(chosen)

    def add_tensors(self) -> None:
        random, roll, type_ = self.random, self.random.random(), self.any_type()
        x, y = Tensor("x", type_, self.own), Tensor("y", type_, self.own, is_mutable=True)
        if roll < 0.1 and self.count(self.own) < 400:
            self.twins(x, y)
        elif roll < 0.2:
            self.pair(x, y)
        else:
            x = self.tensor("x", type_, self.own, changes=self.changes)
            type_ = random.choice([type_, self.any_type()])
            y = replace(y, type=type_)
            if roll < 0.26 and not self.is_large:
                self.outputs.append(replace(y, text="z"))
                self.pair(y, self.outputs[0])
            else:
                changes = random.choice([None, self.changes, []])
                self.tensor("y", type_, self.own, is_mutable=True, changes=changes)
        self.inputs.append(x)
        self.outputs.insert(0, y)
        for _ in range(random.choice([0, 1] if self.is_large else [0, 1, 1, 2])):
            name, type_ = self.fresh("a"), self.any_type()
            if self.chance(0.15) and not self.is_large:
                self.inputs.append(self.flat(name, type_, self.own[-1]))
            else:
                self.inputs.append(self.tensor(name, type_, self.input_dimensions()))

    def terms(self, at: Accesses, *words: str) -> Terms:
        sources = self.random.choices(self.inputs, k=self.random.randint(2, 3))
        words = (*words, *at.coordinates.values(), *self.words)
        return Terms(self.random, [at.read(source) for source in sources], [*words])

    def fold(self, at: Accesses) -> list[Node]:
        return at.flush(line("h = h * 31 + $;", self.terms(at).word(self.random.randint(0, 1))))

    def measure(self, at: Accesses) -> list[Node]:
        return at.flush(line(f"h = h * 31 + {at.size(self.random.choice(self.inputs))};"))

    def call(self, at: Accesses) -> list[Node]:
        first, second = self.random.choices(self.inputs, k=2)
        if any(min(self.sizes[d] for d in t.dimensions) > 9 for t in (first, second)):
            return []
        return at.flush(line(f"h = h * 31 + {at.total(first, second)};"))

    def loop(self, at: Accesses) -> list[Node]:
        random, source, counter = self.random, self.inputs[-1], self.fresh("j")
        short = [d for d in source.dimensions if self.sizes[d] <= 5]
        if not short:
            return []
        dimension = random.choice([d for d in short if d not in self.own] or short)
        end = self.extent(dimension)
        ends = [end, end, end, f"{end} + 1", f"{end} step 2"]
        if not source.is_buffer:
            ends.append(f"shape({source.text}, {source.dimensions.index(dimension)})")
        inner = at.along(dimension, counter)
        word = Terms(random, [inner.read(source)], []).loaded()
        body = Block(inner.flush(line("h = h * 3 + $;", word)))
        return [line(f"for {counter} in {random.choice('0001')}..{random.choice(ends)} $", body)]

    def guard(self, at: Accesses) -> list[Node]:
        dimension, coordinate = self.random.choice([*at.coordinates.items()])
        tests = [
            "{c} > 0",
            "{c} + 1 < {n}",
            "{c} <= {n} - 2",
            "{c} % 2 == 0",
            "{n} > 2",
            "shift < 0",
        ]
        test = self.random.choice(tests).format(c=coordinate, n=self.extent(dimension))
        return [line(f"if {test} $", Block(self.fold(at)))]

    def histogram(self, at: Accesses) -> list[Node]:
        random = self.random
        type_ = BY_NAME[random.choice(["u32", "u32", "i32", "f32", "u8", "i16", "u64"])]
        dimensions = tuple(map(self.dimension, self.small_shape(random.randint(1, 3), 12)))
        bins = self.tensor(self.fresh("bins"), type_, dimensions, is_mutable=True)
        bins, indices = at.reach(bins)
        operation = random.choice(random.choice(ATOMIC_FAMILIES[type_.lane]))
        terms = self.terms(at, "h")
        value = terms.small() if type_ == F32 else terms.value(type_)
        return at.flush(line(f"atomic_{operation}({bins.text}[{', '.join(indices)}], $);", value))

    def store(self, at: Accesses, output: Tensor, *words: str) -> list[Node]:
        place, terms = at.own(output), self.terms(at, *words)
        if output.type in (U32, I32) and self.chance(0.15):
            operation = self.random.choice(["add", "max", "xor", "exchange"])
            template = f"h ^= u32(atomic_{operation}({place.text}, $));"
            return at.flush(line(template, terms.value(output.type)))
        return at.flush(terms.store(place))

    def work(self, at: Accesses) -> list[Node]:
        """What one work-item does with its coordinates."""
        random = self.random
        rules = [self.fold, self.measure, self.call, self.loop, self.guard, self.histogram]
        count = int(self.count(self.own) < 400) if self.is_large else random.randint(0, 3)
        weights = [1, 0, 0, 0, 1, 0] if self.is_large else [4, 2, 2, 3, 2, 1]
        body = []
        for rule in random.choices(rules, weights, k=random.randint(count // 2, count)):
            body += rule(at)
        has_digest = bool(body)
        for output in self.outputs:
            body += self.store(at, output, *["h"] * 2 * has_digest)
        if not mentions("".join(map(str, body)), "h"):
            return body
        self.tensor("digests", U32, self.own, is_mutable=True)
        indices = ", ".join(at.coordinates[dimension] for dimension in self.own)
        return [line("var h: u32 = 1;"), *body, line(f"digests[{indices}] = h;")]

    def start(self, names: list[str]) -> tuple[str, list[Node]]:
        """The attributes, and the statements that declare the coordinates."""
        pattern = names[0] if len(names) == 1 else f"({', '.join(names)})"
        self.words += [f"global_id({d})" for d in range(min(len(names), 3))]
        return "", [line(f"let {pattern} = position();")]

    def body(self) -> tuple[str, list[Node]]:
        names = [f"c{d}" for d in range(len(self.own))]
        attributes, start = self.start(names)
        at = Accesses(self, dict(zip(self.own, names, strict=True)), self.wildness)
        return attributes, [*start, *self.work(at)]

    def program(self) -> Program:
        random = self.random
        self.add_divisors()
        self.add_tensors()
        attributes, body = self.body()
        values: list[tuple[str, Type, float]] = [
            ("shift", I32, random.choice([0, 1, 2, -1, -1, -2, -(2**31), 2**31 - 1])),
            ("far", I64, random.choice([0, 1, -1, 2**32, -(2**32), 2**32 + 1, 2**62])),
            ("bias", U32, random.randrange(2**32)),
            ("scale", F32, random.randrange(40) / 4),
        ]
        self.values(values, attributes + "".join(map(str, body)))
        return self.assemble(f"@fp({self.mode}) {attributes}\nkernel", body)


class Gridded(Elements):
    """A free or group kernel whose `@grid` comes from its dimensions, and may be ragged."""

    def shape(self) -> list[int]:
        if self.chance(0.08):
            return [self.random.randint(1, 2), self.random.choice([256, 259])]
        return self.small_shape(self.random.choice([1, 2, 2, 2, 3, 3, 4]), 30)

    def start(self, names: list[str]) -> tuple[str, list[Node]]:
        random = self.random
        pairs = [*zip(names, map(self.extent, self.own), strict=True)][::-1]
        if self.chance(0.2):
            random.shuffle(pairs)
        grid, lets = [], []
        # The last axis counts through all the dimensions that are left.
        axes = random.randint(1, min(len(pairs), 3)) if self.chance(0.4) else min(len(pairs), 3)
        for axis in range(axes):
            rest = pairs[axis:] if axis == axes - 1 else [pairs[axis]]
            grid.append(" * ".join(size for _, size in rest) + random.choice(["", "", "", " + 1"]))
            index = f"global_id({axis})"
            for name, size in rest[:-1]:
                lets.append(line(f"let {name} = {index} % {size};"))
                index += f" / {size}"
            lets.append(line(f"let {rest[-1][0]} = {index};"))
        if self.chance(0.75):
            return f"@grid({', '.join(grid)})", lets
        group = random.choice([[4], [8], [4, 2], [32]])[:axes]
        for axis, size in enumerate(group):
            grid[axis] = f"({grid[axis]} + {size - 1}) / {size}"
        return f"@group({', '.join(map(str, group))}) @grid({', '.join(grid)})", lets


class Indirect(Elements):
    """A kernel that reads its grid from a buffer."""

    def shape(self) -> list[int]:
        if self.chance(0.1):
            return [self.random.choice([130, 300])]
        return self.small_shape(self.random.choice([1, 1, 2, 2, 3]), 30)

    def start(self, names: list[str]) -> tuple[str, list[Node]]:
        random, rank = self.random, len(names)
        group = random.choice([1, 1, 1, 4, 32])
        type_ = BY_NAME[random.choice(["u32", "u32", "i32", "i32", "u16"])]
        sizes = [self.sizes[dimension] for dimension in self.own[::-1]]
        sizes[0] = math.ceil(sizes[0] / group)
        counts = [max(size + random.choice([0, 0, 0, -1, 1]), 0) for size in sizes]
        if self.chance(0.1):
            counts[random.randrange(rank)] = -3 * type_.is_signed
        forms = ["count[{0}]", "count[{0}]", "count[{0}] * 2 / 2", "min(count[{0}], 200)"]
        grid = [random.choice(forms).format(axis) for axis in range(rank)]
        if rank > 1 and self.chance(0.3):
            grid[-1] = self.extent(self.own[0])
        self.counts("count", [*counts, 0], type_)
        self.words += [f"global_size({random.randrange(rank)})"]
        self.words += ["group_count(0)", "group_id(0)"] * (group > 1)
        lets = [line(f"let {name} = global_id({axis});") for axis, name in enumerate(names[::-1])]
        return f"@group({group}) " * (group > 1) + f"@grid({', '.join(grid)})", lets


class Rows(Elements):
    """A group for each row, which reduces it and then writes it."""

    def shape(self) -> list[int]:
        random = self.random
        self.group = random.choice([4, 8, 8, 32, 32, 64, 256 if self.chance(0.3) else 32])
        width = random.choice(
            [0, 1, 3, 7, 8, 9, 16, 31, 33, 40, 67, random.choice([256, 259, 300])]
        )
        most = 1 if max(width, self.group) > 100 else 2 if max(width, self.group) > 30 else 4
        return [*self.small_shape(random.choice([1, 1, 1, 2, 3]), most + self.chance(0.2)), width]

    def along_row(self, at: Accesses, end: str) -> tuple[str, Accesses]:
        counter = self.fresh("j")
        head = f"for {counter} in group(0..{end}) $"
        if self.chance(0.2):
            head = f"for {counter} in local_id(0)..{end} step {self.group} $"
        return head, at.along(self.own[-1], counter)

    def argmax(self, head: str, inner: Accesses, term: Node) -> list[Node]:
        best, at, top, index = (self.fresh(name) for name in ["best", "at", "top", "index"])
        counter = inner.coordinates[self.own[-1]]
        is_better = f"value > {best} || value == {best} && {counter} < {at}"
        update = f"let value = $; if {is_better} {{ ({best}, {at}) = (value, {counter}); }}"
        self.words.append(f"(u32({top}) * 1000 + {index})")
        return [
            line(f"var ({best}, {at}) = ({term.type}(0), u32(999));"),
            line(head, Block(inner.flush(line(update, term)))),
            line(f"let ({top}, {index}) = group_argmax({best}, {at});"),
        ]

    def reduction(self, at: Accesses, ends: list[str]) -> list[Node]:
        random, partial, total = self.random, self.fresh("partial"), self.fresh("total")
        head, inner = self.along_row(at, random.choice(ends))
        terms, kind = self.terms(inner), random.choice(["sum", "sum", "max", "min"])
        is_float = self.chance(0.4)
        term = terms.small() if is_float else terms.word(random.randint(0, 1))
        update = f"{partial} += $;" if kind == "sum" else f"{partial} = {kind}({partial}, $);"
        if self.chance(0.15):
            return self.argmax(head, inner, term)
        # In mode `exact`, which work-item has an iteration is part of the result.
        if self.mode == "exact" and not is_float and self.chance(0.5):
            update = f"{partial} = {partial} * 3 + $;"
        first = ("99.0" if is_float else "u32(0xffffffff)") if kind == "min" else "0"
        self.words.append(f"u32({total})")
        return [
            line(f"var {partial} = {'f32' if is_float else 'u32'}({first});"),
            line(head, Block(inner.flush(line(update, term)))),
            line(f"let {total} = group_{kind}({partial});"),
        ]

    def body(self) -> tuple[str, list[Node]]:
        random, (*outer, last) = self.random, self.own
        names = [f"c{d}" for d in range(len(outer))]
        body = [line(f"let {name} = group_id({axis});") for axis, name in enumerate(names[::-1])]
        at = Accesses(self, dict(zip(outer, names, strict=True)), self.wildness)
        width = self.extent(last)
        ends = [width] * 5 + [f"shape(x, {len(outer)})", f"{width} + 3", f"{width} / 2"]
        for tensors in (self.inputs, self.outputs):
            if self.chance(0.5):
                whole, row = tensors[0], f"{tensors[0].text}_row"
                body.append(line(f"let {row} = {whole.text}[{', '.join(names)}, ..];"))
                tensors[0] = replace(whole, text=row, dimensions=(last,))
                ends.append(f"len({row})")
        totals = random.choice([0, 1, 1] if self.is_large else [0, 1, 1, 1, 2])
        for _ in range(totals):
            body += self.reduction(at, ends)
        if totals:
            self.tensor("totals", U32, tuple(outer), is_mutable=True)
            result = Place(f"totals[{', '.join(names)}]", U32)
            value = " * 31 + ".join(self.words[-totals:])
            body.append(line(f"if local_id(0) == 0 {{ {result.text} = {value}; }}"))
        for output in self.outputs if not totals or self.chance(0.7) else []:
            head, inner = self.along_row(at, random.choice(ends))
            place = inner.own(output)
            body.append(line(head, Block(inner.flush(self.terms(inner).store(place)))))
        grid = ", ".join(map(self.extent, outer[::-1]))
        return f"@group({self.group}) @grid({grid})", body
