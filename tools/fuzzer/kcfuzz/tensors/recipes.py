"""Recipes that pass views of their tensors, buffers and scratch memory from step to step.

The steps' kernels give each size a name of its own, so any two views of one rank suit them.
"""

from dataclasses import replace
from random import Random

from ..loops.draft import line
from ..loops.terms import Place, Terms
from ..semantics.program import Program
from ..tree import Block, Node, node
from ..values import F32, U32, Type
from .draft import Tensor, TensorDraft

# A launch's integers do not wrap, so `{n} - 2` may be negative.
RANGES = ["1..", "..{n} - 1", "{n} - 2..", "{i}..", "..{i} + 1", "{i}..{i} + 2", "{n} / 2..{n} * 2"]
REALS = ["($ + $)", "($ - $)", "($ * $)", "($ / (abs($) + 0.3))", "sqrt(abs($))", "(-$)"]
REALS += ["min($, $)", "max($, $)", "floor($ * 2.7)", "f32(f64($) / 3.0)", "f32(f16($ / 1000.0))"]


class Recipe(TensorDraft):
    def __init__(self, name: str, random: Random) -> None:
        super().__init__(name, random)
        self.type = self.any_type()
        # Each kernel takes time to compile, so all the steps have one rank.
        self.rank = random.choice([1, 1, 2, 2, 2, 3])
        self.takes_buffer = self.rank == 1 and self.chance(0.5)
        self.tensors: list[Tensor] = []
        self.kernels: dict[str, Node] = {}
        # By the dimension that it counts through, or else by its own name.
        self.counters: dict[str, str] = {}

    def kernel(self, name: str) -> str:
        """`fill` does not read its output, and `update` may."""
        if name in self.kernels:
            return name
        random, rank = self.random, self.rank
        coordinates = [f"c{d}" for d in range(rank)]
        indices = ", ".join(coordinates)
        sizes = [[f"{letter}{d}" for d in range(rank)] for letter in "pq"]
        start = f"let {indices if rank == 1 else f'({indices})'} = position();"
        head = "@internal\nkernel"
        if self.takes_buffer:
            sizes[1], start, head = [], "let c0 = global_id(0);", "@internal @grid(len(to))\nkernel"
        source, target = Tensor("from", self.type, ()), Tensor("to", self.type, (), is_mutable=True)
        word = f"bitcast<u32>(rate) + bias * 7 + {random.choice(sizes[0])} + c0"
        place = Place(f"to[{indices}]", self.type, is_mutable=True)
        places = [Place(f"from[{indices}]", self.type, is_mutable=True)]
        terms = Terms(random, places + [place] * (name == "update"), ["word"])
        body = [
            line(start),
            line(f"let word = {word};"),
            line("let d0 = bias; let d1 = word; let e0 = i32(word);"),
        ]
        body.append(terms.store(place, is_whole=name == "fill"))
        # Whatever the type keeps of them, every argument shows here.
        body.append(line("atomic_add(trace[(word >> 3) % 3], word * 3 + $);", terms.loaded()))
        parameters = f"from: {source.spelled(sizes[0])}, to: {target.spelled(sizes[1])}"
        parameters += ", trace: []mut u32, bias: u32 = 5, rate: f32 = 0.3"
        self.kernels[name] = line(f"@fp({self.mode}) {head} {name}({parameters}) $", Block(body))
        return name

    def whole(self) -> str:
        """An integer that is not negative."""
        random = self.random
        sizes = [d for t in self.tensors if not t.is_buffer for d in t.dimensions]
        leaves = ["turns", "3", *map(self.extent, sizes[:2]), *self.counters.values()]
        tensor = random.choice(self.tensors)
        leaves.append(f"len({tensor.text})" if tensor.is_buffer else f"shape({tensor.text}, 0)")
        form = random.choice(["{}", "{}", "({} + {})", "({} * {})", "min({}, {})", "({} / 2)"])
        if self.chance(0.1):
            form = "(if turns > 1 {{ {} + turns }} else {{ {} + turns }})"
        return form.format(*random.choices(leaves, k=2))

    def real(self, depth: int) -> Node:
        random = self.random
        if depth == 0:
            return node(F32, random.choice(["scale", "scale", "f32(0.1)", f"f32({self.whole()})"]))
        form = random.choice(REALS)
        return node(
            F32, form, *(self.real(random.randrange(depth)) for _ in range(form.count("$")))
        )

    def view(self, tensor: Tensor, *, is_dense: bool = False) -> str:
        """One of the steps' rank."""
        random, text, dimensions = self.random, tensor.text, [*tensor.dimensions]
        if tensor.rank > 1 and not is_dense and self.chance(0.25):
            text, dimensions[-2:] = f"transposed({text})", dimensions[:-3:-1]
        extra = tensor.rank - self.rank
        dropped = range(extra) if is_dense else random.sample(range(tensor.rank), extra)
        picks = []
        for d, dimension in enumerate(dimensions):
            size = f"len({text})" if tensor.is_buffer else self.extent(dimension)
            counter = random.choice([*self.counters.values(), "turns"])
            if d in dropped:
                picks.append(self.counters.get(dimension, f"{counter} % {size}"))
            elif self.chance(0.5) or (dimension in self.fixed and self.sizes[dimension] < 2):
                picks.append("..")
            else:
                picks.append(random.choice(RANGES).format(n=size, i=counter))
        if set(picks) == {".."}:
            return text
        text = f"{text}[{', '.join(picks)}]"
        if self.rank > 1 and self.chance(0.15):
            return f"transposed({text})"
        return f"{text}[1..]" if self.rank == 1 and self.chance(0.15) else text

    def step(self) -> list[Node]:
        random = self.random
        targets = [t for t in self.tensors if t.is_mutable]
        # Only scratch memory and buffers are sure to be dense.
        if self.takes_buffer:
            targets = [t for t in targets if t.is_buffer or t.text.startswith("s")]
        target = random.choice(targets)
        source = random.choice([t for t in self.tensors if t != target])
        views = [self.view(source), self.view(target, is_dense=self.takes_buffer)]
        lets = []
        if self.chance(0.25):
            name, which = self.fresh("v"), random.randrange(2)
            lets, views[which] = [line(f"let {name} = {views[which]};")], name
        values = [line(self.whole()), self.real(2)][: random.choice([0, 1, 2, 2, 2])]
        template = f"{self.kernel('update')}({', '.join(views)}, trace{', $' * len(values)});"
        return [*lets, line(template, *values)]

    def statements(self, depth: int) -> list[Node]:
        random, roll = self.random, self.random.random()
        if depth == 0 or roll < 0.25:
            return self.step()
        if roll < 0.3:
            arms = [Block(self.step()) for _ in range(2)]
            return [line("match turns {\n0, 2 => $\n_ => $\n}", *arms)]
        if roll < 0.45:
            tests = [line(f"{self.whole()} > {self.whole()}"), line("$ < 2.5", self.real(1))]
            arms = [Block(self.statements(depth - 1)) for _ in range(2)]
            return [line("if $ $ else $", random.choice(tests), *arms)]
        counter, outer = self.fresh("j"), self.counters
        short = [d for d in self.tensors[0].dimensions if self.sizes[d] <= 4 and d not in outer]
        key = counter
        bounds = random.choice(
            ["0..turns", "0..turns", "1..turns + 2 step 2", "0..2", "0..3 step turns"]
        )
        if short and self.chance(0.4):
            key = random.choice(short)
            bounds = f"0..{self.extent(key)}"
        elif outer and self.chance(0.4):
            bounds = f"{random.choice([*outer.values()])}..turns"
        self.counters = outer | {key: counter}
        body = Block(self.statements(depth - 1))
        self.counters = outer
        return [line(f"for {counter} in {bounds} $", body)]

    def scratch(self) -> list[Node]:
        """Declares some, and fills it."""
        random, x = self.random, self.tensors[0]
        dimensions = tuple(random.sample(x.dimensions, self.rank))
        scratch = Tensor(self.fresh("s"), self.type, dimensions, True, is_buffer=self.rank == 1)
        sizes = [self.extent(d) + random.choice(["", "", " + 1"]) for d in dimensions]
        fill = f"{self.kernel('fill')}({self.view(x)}, {scratch.text}, trace);"
        self.tensors.append(scratch)
        return [line(f"let {scratch.text} = scratch<{self.type}>({', '.join(sizes)});"), line(fill)]

    def program(self) -> Program:
        random = self.random
        shape = self.small_shape(self.rank + random.choice([0, 1, 1, 2]), 24)
        own = tuple(map(self.dimension, shape))
        x = Tensor("x", self.type, own)
        y = replace(x, text="y", is_mutable=True)
        if self.chance(0.15):
            self.pair(x, y)
        else:
            self.tensor("x", self.type, own)
            self.tensor("y", self.type, own, is_mutable=True)
        self.tensors = [x, y]
        if self.rank == 1:
            length = self.dimension(random.randint(0, 12), may_be_fixed=False)
            self.tensors.append(self.flat("b", self.type, length, is_mutable=True))
        self.flat("trace", U32, self.dimension(3), is_mutable=True)
        body = self.scratch() if self.chance(0.4) else []
        for _ in range(random.randint(1, 2)):
            body += self.statements(2)
        values: list[tuple[str, Type, float]] = [
            ("turns", U32, random.choice([0, 1, 2, 2, 3])),
            ("scale", F32, random.randrange(-400, 400) / 64),
        ]
        self.values(values, "".join(map(str, body)))
        return self.assemble("recipe", body, [*self.kernels.values()])
