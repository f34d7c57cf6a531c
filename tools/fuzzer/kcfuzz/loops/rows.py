"""Group kernels that go over rows several times, as a softmax or a norm does.

Each output belongs to one sweep, whose loops all give an element to the same work-item. So they
need no barrier between them. Outside mode `exact` the compiler chooses who runs each iteration of a
group loop, and then nothing but a reduction over the whole group sees what such a loop carries.
"""

import math
from dataclasses import dataclass, field, replace
from random import Random

from ..generate import flatten
from ..tree import Block, Case, Node, Parameter, node
from ..values import U32
from .draft import COMMON, Draft, line
from .terms import Place, Terms

GROUPS = [
    *[(256,)] * 8,
    *[(32,), (64,), (128,)] * 2,
    *[(96,), (7,), (3,), (48,), (32, 4), (32, 4), (64, 2), (8, 4)],
]


@dataclass
class Sweep:
    """One way to share the elements of a row among work-items."""

    # What follows `for i in`.
    range: str
    # The work-item's number among those who take turns, and their count. None for a group loop.
    turns: tuple[str, int] | None
    # The name of the row's first index.
    base: str
    # Whether `i` counts from `base`, and not from 0.
    is_absolute: bool
    # "group" or "subgroup": the reduction that suits it.
    scope: str
    outputs: list[Parameter] = field(default_factory=list)
    # The buffers that are reached through a view of the row.
    views: set[str] = field(default_factory=set)

    def place(self, buffer: Parameter, column: str | None = None) -> Place:
        """By default, the element of iteration `i`."""
        if buffer.name in self.views:
            text = f"{buffer.name}_{self.base}[{column or 'i'}]"
        elif column is None and self.is_absolute:
            text = f"{buffer.name}[i]"
        else:
            text = f"{buffer.name}[{self.base} + {column or 'i'}]"
        return Place(text, buffer.type, buffer.is_mutable)

    @property
    def column(self) -> str:
        return f"(i - {self.base})" if self.is_absolute else "i"


@dataclass
class Loop:
    """The statements before, in and after one loop."""

    sweep: Sweep
    terms: Terms
    # Whether it is certain which work-item runs each iteration.
    is_mapped: bool
    before: list[Node] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)
    after: list[Node] = field(default_factory=list)


class RowKernel(Draft):
    def __init__(self, name: str, random: Random) -> None:
        super().__init__(name, random)
        self.group: tuple[int, ...] = random.choice(GROUPS)
        self.items = math.prod(self.group)
        self.groups = random.choice([1, 2, 3])
        # The passes give up at the first thing that is unusual, so half of the kernels have little.
        self.oddness = random.choice([0.15, 1.0])
        self.rounds = random.choice([2, 3]) if self.is_odd(0.4) else 1
        self.length = self.choose_length()
        # Whether there is room past each row, for stores a whole turn further on.
        self.has_slack = self.is_odd(0.5)
        self.pitch = self.length + self.has_slack * self.items + random.choice([0, 0, 0, 1, 5])
        self.start = random.choice([0, 0, 0, 1, 6, 8])
        if self.is_odd(0.25):
            self.start = -random.choice([1, 5, self.items // 2, self.items, self.length // 2 + 1])
        self.needs_ieee = False
        self.inputs: list[Parameter] = []
        # Values that the whole group agrees on.
        self.uniforms = ["g", "d0", "n"]
        self.prologue: list[Node] = []

    def is_odd(self, probability: float) -> bool:
        return self.chance(probability * self.oddness)

    def choose_length(self) -> int:
        random, items = self.random, self.items
        near = random.choice([0, 8, 32, items, items, 2 * items, 3 * items, 4 * items, 9 * items])
        if self.chance(0.4):
            near = random.randrange(random.choice([100, 700, 2500]))
        return max(near + random.choice([0, 0, 0, 0, -1, 1, 1, 3, 7, 8, -8]), 0)

    def rows_for(self, parties: int) -> int:
        return max(self.groups * self.rounds * parties * self.pitch + self.start, 0)

    def new_sweep(self) -> Sweep:
        random, items, width = self.random, self.items, self.group[0]
        kinds = ["group"] * 4 + ["strided"] * 5
        if items % 32 == 0 and self.length < 700 and (items != 256 or self.is_odd(1)):
            kinds += ["lanes"] * 2
        kind, base = random.choice(kinds), self.fresh("base")
        turns, party, scope = None, "0", "group"
        if kind == "lanes":
            turns, scope = (random.choice(["lane_id()", "l % 32"]), 32), "subgroup"
            party = random.choice(["subgroup_id()", "l / 32"])
        elif kind == "strided" and width < items and self.chance(0.8):
            turns, party = ("local_id(0)", width), "local_id(1)"
            scope = "subgroup" if width == 32 else "group"
        elif kind == "strided":
            turns = ("l", items)
        parties = items // turns[1] if turns else 1
        # Several parties may also read one row, and then none may write it.
        shares_row = parties > 1 and self.chance(0.2)
        row = "row" if parties == 1 or shares_row else f"(row * {parties} + {party})"
        offset = "start + " if self.start else ""
        self.prologue.append(line(f"let {base} = {offset}{row} * pitch;"))

        # A start that wraps below an end that does not would be a loop of 2^32 elements.
        may_be_absolute = self.start >= 0 or self.length >= items
        is_absolute = may_be_absolute and (self.is_odd(0.4) or (items != 256 and self.chance(0.2)))
        first, end = (f"{base} + ", f"{base} + n") if is_absolute else ("", "n")
        if turns:
            text = f"{first}{turns[0]}..{end} step {turns[1]}"
        else:
            text = f"group({base if is_absolute else random.choice('0003')}..{end})"
        sweep = Sweep(text, turns, base, is_absolute, scope)
        for _ in range(0 if shares_row else random.choice([1, 1, 2])):
            type_, length = self.element_type(0.15), self.rows_for(parties)
            sweep.outputs.append(self.buffer(self.fresh("o"), type_, length, is_mutable=True))
        if not is_absolute and self.chance(0.3):
            for name in [buffer.name for buffer in self.inputs + sweep.outputs]:
                sweep.views.add(name)
                self.prologue.append(line(f"let {name}_{base} = {name}[{base}..{base} + n];"))
        return sweep

    def reads(self, sweep: Sweep) -> list[Place]:
        places = [sweep.place(buffer) for buffer in self.inputs] * 2
        places += [sweep.place(buffer) for buffer in sweep.outputs if self.chance(0.4)]
        source, column = self.random.choice(self.inputs), sweep.column
        if self.chance(0.3):
            places.append(Place(f"{source.name}[{column}]", source.type))
        if self.is_odd(0.5):
            forms = ["{} + 1", "{} - 1", "(n - 1 - {})", "{} * 2", "{} / 2", "min({} + 2, n - 1)"]
            other = self.random.choice([*forms, "{} % d0"])
            places.append(sweep.place(source, other.format(column)))
        return places

    def result(self, loop: Loop, value: str, scope: str) -> None:
        name = self.fresh("r")
        loop.after.append(line(f"let {name} = {value}; digest = digest * 31 + {name};"))
        if scope == "group":
            self.uniforms.append(name)

    def scope_for(self, loop: Loop) -> str:
        if loop.is_mapped and self.items % 32 == 0 and self.is_odd(0.2):
            return self.random.choice(["group", "subgroup"])
        return loop.sweep.scope

    def add_reduction(self, loop: Loop) -> None:
        random, terms, name = self.random, loop.terms, self.fresh("c")
        forms = [
            ("u32", "sum", terms.word()),
            ("f32", "sum", terms.real()),
            ("f32", "sum", terms.real()),
            ("f32", "max", terms.real()),
            ("u32", random.choice(["min", "max"]), terms.word()),
            ("i32", random.choice(["min", "max"]), node(None, "i32($)", terms.word())),
        ]
        if self.is_odd(0.5):
            lanes = random.choice([2, 4])
            forms.append((f"vec<f32, {lanes}>", "sum", terms.vector(lanes)))
            forms.append(("u64", "sum", node(None, "u64($) << 9", terms.word())))
        type_, kind, term = random.choice(forms)
        as_word = {"u64": "u32({} >> 9)"}.get(type_, "u32(sum({}))" if "<" in type_ else "u32({})")
        if loop.is_mapped and self.mode != "fast" and self.chance(0.25):
            # These sums round, so their bits show the order of the additions.
            type_, kind, as_word = "f32", "sum", "bitcast<u32>({})"
            term = node(None, "f32($ * 2654435761)", terms.word())
            self.needs_ieee |= self.mode != "exact"

        first = random.choice(["0", "0", "3", "l % 5"]) if kind != "min" else "0x7fffffff - l"
        loop.before.append(line(f"var {name} = {type_}({first});"))
        update = f"{name} += $;" if kind == "sum" else f"{name} = {kind}({name}, $);"
        loop.body.append(line(update, term))
        scope = self.scope_for(loop)
        if loop.is_mapped and self.is_odd(0.3):
            loop.after.append(line(f"digest = digest * 31 + {as_word.format(name)};"))
        if loop.is_mapped and self.is_odd(0.15):
            kind = random.choice(["sum", "min", "max"])
        self.result(loop, as_word.format(f"{scope}_{kind}({name})"), scope)

    def add_argmax(self, loop: Loop) -> None:
        """The first of equal values wins only if each work-item's `i` rises."""
        best, at, scope = self.fresh("c"), self.fresh("c"), self.scope_for(loop)
        loop.before.append(line(f"var {best} = -1.0; var {at}: u32 = 0xffffffff;"))
        value = self.fresh("v")
        update = f"let {value} = $; if {value} > {best} {{ {best} = {value}; {at} = i; }}"
        loop.body.append(line(update, loop.terms.real()))
        winner = f"select({best} == {scope}_max({best}), {at}, 0xffffffff)"
        self.result(loop, f"{scope}_min({winner})", scope)

    def add_hash(self, loop: Loop) -> None:
        """Shows each work-item's iterations, and their order."""
        name = self.fresh("c")
        loop.before.append(line(f"var {name} = l;"))
        loop.body.append(line(f"{name} = {name} * 33 + $;", loop.terms.word()))
        loop.after.append(line(f"digest = digest * 31 + {name};"))

    def add_store(self, loop: Loop) -> None:
        sweep, column = loop.sweep, None
        if sweep.turns and self.has_slack and self.chance(0.4):
            turn = sweep.turns[1]
            column = self.random.choice([f"{sweep.column} + {turn}", f"{sweep.column} % {turn}"])
        loop.body.append(loop.terms.store(sweep.place(self.random.choice(sweep.outputs), column)))

    def loop(self, sweep: Sweep, places: list[Place], *, may_store: bool = True) -> list[Node]:
        random = self.random
        is_mapped = sweep.turns is not None or self.mode == "exact"
        words = ["i", *self.uniforms]
        if is_mapped and self.is_odd(0.2):
            words += ["l", "digest", "global_id(0)"]
        loop = Loop(sweep, Terms(random, places, words), is_mapped)
        rules = [self.add_reduction, self.add_store, self.add_argmax, self.add_hash]
        weights = [5, 5 * bool(may_store and sweep.outputs), 0.7, is_mapped * self.oddness]
        for rule in random.choices(rules, weights, k=random.choice([1, 1, 2, 3])):
            rule(loop)
        body = loop.body
        if self.is_odd(0.15):
            body.insert(
                random.randrange(len(body)), line("if $ { continue; }", loop.terms.condition())
            )
        if self.is_odd(0.15):
            body[-1] = line("if $ $", loop.terms.condition(), Block([body[-1]]))
        if self.is_odd(0.07):
            body = [line("for again in 0..d1 % 3 $", Block(body))]
        return [*loop.before, line(f"for i in {sweep.range} $", Block(body)), *loop.after]

    def handover(self, reader: Sweep, writer: Sweep) -> list[Node]:
        """Reads another sweep's row between barriers."""
        if not writer.outputs:
            return []
        column = self.random.choice(["{}", "(n - 1 - {})"]).format(reader.column)
        place = writer.place(writer.outputs[0], f"{column} % n")
        known = len(self.uniforms)
        body = Block(self.loop(reader, [place], may_store=False))
        del self.uniforms[known:]
        return [line("barrier(); $ barrier();", body)]

    def same_iterations(self, sweep: Sweep) -> list[Node]:
        """Two loops over one range give a work-item the same `i`s in the same order."""
        first, second = self.fresh("c"), self.fresh("c")
        terms = Terms(self.random, self.reads(sweep), ["i"])
        total = self.fresh("c")
        template = (
            f"var {first}: u32 = 0; var {second}: u32 = 0; var {total}: u32 = 0;\n"
            f"for i in {sweep.range} {{ {first} = {first} * 33 + i + 1; {total} += $; }}\n"
            f"for i in {sweep.range} {{ {second} = {second} * 33 + i + 1; }}\n"
            f"digest = digest * 31 + u32({first} == {second}) + group_sum({total});"
        )
        return [line(template, terms.word())]

    def own_element(self, sweep: Sweep) -> list[Node]:
        """Touches an element outside the loops that own it."""
        if not (sweep.turns and sweep.outputs and self.has_slack):
            return []
        place = sweep.place(self.random.choice(sweep.outputs), sweep.turns[0])
        terms = Terms(self.random, [place], ["l", "local_id(0)", "global_id(0)", *self.uniforms])
        access = terms.store(place) if self.chance(0.5) else line("digest += $;", terms.loaded())
        if self.chance(0.5):
            return [access]
        return [line("if $ $", terms.condition(), Block([access]))]

    def running_scan(self, sweep: Sweep) -> list[Node]:
        """A prefix sum of the row, a group's worth at a time."""
        random, items, carry = self.random, self.items, self.fresh("c")
        source = random.choice(self.inputs)
        place = Place(f"{source.name}[{sweep.base} + first + l]", source.type)
        terms = Terms(random, [place], ["l"])
        type_, term = random.choice([("u32", terms.word()), ("f32", terms.small())])
        last = random.choice([f"{items - 1}", f"{items - 1}", f"d0 % {items}"])
        total = random.choice([f"group_broadcast(before + v, {last})", "group_sum(v)"])
        body = [
            line("let v = $; let before = group_scan(v);", term),
            line(f"digest = digest * 31 + u32({carry} + before);"),
            line(f"{carry} += {total};"),
        ]
        head = f"var {carry}: {type_} = 0;\nfor first in 0..min(n, {5 * items}) step {items} $"
        return [line(head, Block(body))]

    def through_shared_memory(self, sweep: Sweep) -> list[Node]:
        """Keeps the row in shared memory from one loop to the next."""
        if (sweep.turns and sweep.turns[1] != self.items) or self.length > 800:
            return []
        name, type_ = self.fresh("kept"), self.random.choice(COMMON)
        place = Place(f"{name}[{sweep.column}]", type_, is_mutable=True)
        terms = Terms(self.random, self.reads(sweep), ["i"])
        fill = line(f"for i in {sweep.range} {{ {place.text} = $; }}", terms.value(type_))
        known = len(self.uniforms)
        body = Block(self.loop(sweep, [place]))
        del self.uniforms[known:]
        declaration = f"shared {name}: [{self.length + 1}]{type_};"
        return [line(f"{declaration} barrier();\n$\n$", fill, body)]

    def steps(self, sweeps: list[Sweep]) -> list[Node]:
        random, statements = self.random, []
        for _ in range(random.choice([1, 2, 2, 3, 3])):
            sweep = random.choice(sweeps)
            statements += self.loop(sweep, self.reads(sweep))
            if self.is_odd(0.4):
                statements += self.own_element(sweep)
            if self.is_odd(0.1):
                statements += self.handover(sweep, random.choice(sweeps))
            if self.is_odd(0.12):
                statements += self.running_scan(sweep)
            if self.is_odd(0.1):
                statements += self.through_shared_memory(sweep)
            if sweep.turns is None and self.chance(0.15):
                statements += self.same_iterations(sweep)
        return statements

    def in_place(self, sweep: Sweep) -> tuple[list[Node], tuple[str, str]]:
        """Reads a copy of an output, and then overwrites the output: one buffer may be both."""
        target = sweep.outputs.pop()
        source = replace(target, name="same", is_mutable=False)
        self.parameters.append(source)
        sweep.views.discard(target.name)
        places = [sweep.place(source)]
        first = self.loop(sweep, places)
        store = Terms(self.random, places, ["i"]).store(sweep.place(target), is_whole=True)
        last = line(f"for i in {sweep.range} $", Block([store]))
        return [*first, last], (source.name, target.name)

    def case(self) -> Case:
        random = self.random
        self.size("n", self.length)
        self.scalar("start", self.start)
        self.add_divisors()
        pitch = "n" if self.pitch == self.length else self.size("stride", self.pitch)
        parties = max(self.items // min(self.group[0], 32), 1) if self.length < 700 else 1
        for name in ["a0", "a1"][: random.randint(1, 2)]:
            self.inputs.append(self.buffer(name, self.element_type(0.15), self.rows_for(parties)))
        self.buffer("digests", U32, self.groups * self.items, is_mutable=True)
        sweeps = [self.new_sweep() for _ in range(random.choice([1, 1, 2]))]
        is_in_place = sweeps[0].outputs and self.chance(0.12)
        steps, pair = self.in_place(sweeps[0]) if is_in_place else (self.steps(sweeps), None)

        body = [*self.prologue, *steps]
        if self.rounds == 1:
            body.insert(0, line("let row = g;"))
        else:
            row = random.choice([f"g * {self.rounds} + turn", f"turn * {self.groups} + g", "g"])
            rounds = self.size("rounds", self.rounds)
            body = [line(f"for turn in 0..{rounds} $", Block([line(f"let row = {row};"), *body]))]
        if self.is_odd(0.1):
            body.insert(0, line("if g == 1 { return; }"))
        start = [f"let l = {flatten('local_id', self.group)};", "let g = group_id(0);"]
        start += [f"let pitch = {pitch};", "var digest: u32 = 0;"]
        end = line(f"digests[g * {self.items} + l] = digest;")
        group = f" @group({', '.join(map(str, self.group))})"
        case = self.finish(group, (self.groups,), [*map(line, start), *body, end])
        return replace(case, in_place=pair, needs_ieee=self.needs_ieee)
