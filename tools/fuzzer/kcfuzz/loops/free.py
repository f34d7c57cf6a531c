"""Kernels with a work-item for each pixel or particle: stencils, gathers and inner loops.

A work-item reads anything of the inputs, and writes only its own elements of the outputs.
"""

from collections.abc import Callable
from random import Random

from ..tree import Block, Case, Node, Parameter, node
from ..values import I32, U32, Type
from .draft import Draft, line
from .terms import Place, Terms

WIDTHS = [1, 2, 3, 5, 8, 16, 17, 31, 32, 33, 40, 64, 67, 100, 128, 131, 259, 512]
# Each keeps coordinate `{c}`, moved by the signed `{d}`, near an axis of `{n}` pixels.
EDGES = [
    "u32(clamp(i32({c}) + {d}, 0, i32({n}) - 1))",
    "u32(clamp(i32({c}) + {d}, 0, i32({n}) - 1))",
    "u32(max(min(i32({c}) + {d}, i32({n}) - 1), 0))",
    "u32(max(i32({c}) + {d}, 0))",
    "(min(max({c} + u32({d} + 3), 3), {n} + 2) - 3)",
    "clamp({c} + u32({d}), 1, {n} - 2)",
    "min({c} + u32({d}), {n} - 1)",
    "(({c} + {n} + u32({d})) % {n})",
    "u32(abs(i32({c}) + {d}))",
    "({c} + u32({d}))",
    "({c} + u32({d}))",
]
GUARDS = [
    "x > 0 && x < w - 1",
    "x > 0 && x < w - 1 && y > 0 && y + 1 < h",
    "x >= 2 && x + 2 < w",
    "i32(x) - 1 >= 0",
    "i < d0",
    "d1 > 7",
]


class FreeKernel(Draft):
    def __init__(self, name: str, random: Random) -> None:
        super().__init__(name, random)
        self.width = random.choice(WIDTHS)
        self.height = random.randint(1, min(max(1500 // self.width, 1), 12))
        self.count = self.width * self.height
        self.aggregates = random.choice([0, 0, 0.3, 1])
        self.inputs: list[Parameter] = []
        self.words = ["i", "x", "y", "d0"]

    def read(self, index: str) -> Place:
        source = self.random.choice(self.inputs)
        return Place(f"{source.name}[{index}]", source.type)

    def terms(self, places: list[Place]) -> Terms:
        return Terms(self.random, places, self.words)

    def gatherer(self, source: Parameter) -> tuple[Node, Callable[[str], Node], Node]:
        """Declares a sum, adds the element at an index to it, and adds it to the digest."""
        name, type_ = self.fresh("s"), source.type
        lanes = type_.lanes if isinstance(type_, Type) else 1
        is_float = lanes > 1 or self.chance(0.5)
        sum_type = f"vec<f32, {lanes}>" if lanes > 1 else "f32" if is_float else "u32"

        def add(index: str) -> Node:
            terms = self.terms([Place(f"{source.name}[{index}]", type_)])
            if lanes > 1:
                return line(f"{name} += $;", terms.vector(lanes))
            if is_float:
                return line(f"{name} += $ * {self.random.randint(1, 5)}.0;", terms.small())
            return line(f"{name} = {name} * 3 + $;", terms.word(self.random.choice([0, 0, 1])))

        weights = ", ".join(str(lane + 1) for lane in range(lanes))
        total = f"dot(vec<u32, {lanes}>({name}), vec<u32, {lanes}>({weights}))"
        end = line(f"digest = digest * 31 + {total if lanes > 1 else f'u32({name})'};")
        return line(f"var {name} = {sum_type}(0);"), add, end

    def guarded(self, statements: list[Node], probability: float) -> list[Node]:
        if not self.chance(probability):
            return statements
        return [line(f"if {self.random.choice(GUARDS)} $", Block(statements))]

    def stencil(self) -> list[Node]:
        random = self.random
        across, down = random.choice(EDGES), random.choice(EDGES)
        form = random.choice(["image", "image", "image", "signed", "line", "offsets"])

        def index(dx: str, dy: str) -> str:
            if form == "line":
                return across.format(c="i", d=dx, n="(w * h)")
            if form == "offsets":
                return f"i + u32({dy}) * w + u32({dx})"
            x, y = across.format(c="x", d=dx, n="w"), down.format(c="y", d=dy, n="h")
            return f"i32({y}) * i32(w) + i32({x})" if form == "signed" else f"{y} * w + {x}"

        begin, add, end = self.gatherer(random.choice(self.inputs))
        if self.chance(0.5):
            cross = [(-1, 0), (0, 0), (1, 0), (0, -1), (0, 1)]
            taps = random.choice([cross, cross[:3], [(d, 0) for d in range(-2, 3)], cross[1:3]])
            body = [add(index(f"i32({dx})", f"i32({dy})")) for dx, dy in taps]
        else:
            reach = random.choice(["-1..2", "-2..3", "-radius..radius + 1"])
            is_square = self.chance(0.5)
            inner = Block([add(index("dx", "dy" if is_square else "i32(0)"))])
            body = [line(f"for dx in {reach} $", inner)]
            body = [line(f"for dy in {reach} $", Block(body))] if is_square else body
        return [begin, *self.guarded(body, 0.3), end]

    def inner_loop(self) -> list[Node]:
        random = self.random
        head, indices = random.choice(
            [
                ("0..trips", ["i * trips + k", "k * w + x", "k", "i + k", "start + i + k * gap"]),
                ("0..trips", ["i - k", "y * w + k", "(i + k) % d0", "min(i + k, w * h - 1)"]),
                ("1..trips step gap", ["i + k", "k * w + x", "table[k]", "k / d0 + i"]),
                ("i..i + trips", ["k", "k + start", "table[k]", "k * 2 + 1"]),
                ("table[i] % 16..table[i + 1] % 24", ["k", "table[k]", "i + k"]),
                ("0..x % 11", ["i - k", "k * h + y"]),
            ]
        )
        begin, add, end = self.gatherer(random.choice(self.inputs))
        body = [add(random.choice(indices)) for _ in range(random.choice([1, 1, 2]))]
        if self.chance(0.15):
            body = [line(f"if {random.choice(['k != x', 'k + x < w', 'd1 > 7'])} $", Block(body))]
        return [begin, *self.guarded([line(f"for k in {head} $", Block(body))], 0.15), end]

    def division(self) -> list[Node]:
        dividend = self.random.choice(
            ["i", "i", "x", "(i + start)", "(i * 3 + 1)", "(start - i)", "(i + 0x7fffffc0)"]
        )
        name = self.fresh("q")
        quotient = self.terms([]).divided(node(U32, dividend))
        use = self.terms([self.read(self.random.choice([name, f"{name} + y"]))]).loaded()
        return [line(f"let {name} = $; digest = digest * 31 + {name} + $;", quotient, use)]

    def gather(self) -> list[Node]:
        indices = ["table[i]", "table[x] + y", "table[table[i]]", "i + start", "x * h + y", "i / 2"]
        places = [self.read(index) for index in self.random.sample([*indices, "i * 2", "y"], 3)]
        return self.guarded([line("digest = digest * 31 + $;", self.terms(places).word(2))], 0.2)

    def uniform_math(self) -> list[Node]:
        name = self.fresh("r")
        value = "d0 / d1 + (w * 977) % d0 + u32(e0 / i32(h)) + start / (d1 + 3)"
        if self.mode == "exact" and self.chance(0.5):
            value = "bitcast<u32>(sqrt(f32(d0)) / exp(f32(d1 % 9)))"
        return [line(f"let {name} = {value}; digest = digest * 31 + (i ^ {name});")]

    def output(self) -> list[Node]:
        random, slots = self.random, self.random.choice([1, 1, 1, 1, 2, 3])
        type_ = self.element_type(self.aggregates)
        name = self.buffer(self.fresh("o"), type_, self.count * slots, is_mutable=True).name
        owner = random.choice(["i"] * 6 + ["(i + start)", "(x * h + y)", "(w * h - 1 - i)"])
        layout = random.choice([f"{owner} * {slots} + {{}}", f"{{}} * w * h + {owner}"])
        places = [self.read(index) for index in ["i", "i", random.choice(["i + 1", "i", "y"])]]
        terms = Terms(random, places, ["digest", "digest", *self.words])
        indices = [owner] if slots == 1 else [layout.format(slot) for slot in range(slots)]
        stores = [terms.store(Place(f"{name}[{at}]", type_, is_mutable=True)) for at in indices]
        return self.guarded(stores, 0.15)

    def layout(self) -> tuple[str, tuple[int, ...], list[str]]:
        """The attributes, the grid, and the lines that find `i`, `x` and `y`."""
        random, width, height = self.random, self.width, self.height
        flat = ["let i = global_id(0);", "let x = i % w; let y = i / w;"]
        if self.chance(0.3):
            flat[1] = "let y = u32(i32(i) / i32(w)); let x = i - y * w;"
        image = ["let x = global_id(0); let y = global_id(1);", "let i = y * w + x;"]
        outside = "if x >= w || y >= h { return; }"
        across, down = random.choice([(16, 4), (32, 2), (64, 1)])
        groups = (-(-width // across), -(-height // down))
        layouts: list[tuple[str, tuple[int, ...], list[str]]] = [
            ("", (self.count,), flat),
            ("", (self.count + 5,), [*flat, "if i >= w * h { return; }"]),
            ("", (width, height), image),
            ("", (width + 3, height + 1), [*image, outside]),
            (f" @group({across}, {down})", groups, [*image, outside]),
        ]
        return random.choices(layouts, [4, 1, 4, 1, 1])[0]

    def case(self) -> Case:
        random = self.random
        self.size("w", self.width)
        self.size("h", self.height)
        self.add_divisors()
        self.scalar("start", random.choice([0, 1, 4, 9, -1, -6, -self.width, -self.count // 2]))
        self.scalar("radius", random.choice([0, 1, 1, 2, 3, -1]), I32)
        self.scalar("gap", random.choice([0, 1, 1, 2, 3, self.width, 2**30, 2**31, -1]))
        trips = random.choice([0, 1, 2, 3, 4, 5, 7, 8, 9, 13, 16, 19])
        self.size("trips", trips)
        for name in ["a0", "a1"][: random.randint(1, 2)]:
            length = self.count * random.choice([1, 1, 1, 2, max(trips, 1)]) + random.choice(
                [0, 40]
            )
            self.inputs.append(self.buffer(name, self.element_type(self.aggregates), length))
        entries = [random.randrange(self.count + 2) for _ in range(self.count + 1)]
        table = b"".join(entry.to_bytes(4, "little") for entry in entries)
        self.parameters.append(Parameter("table", U32, table, (0, len(entries))))

        attributes, grid, start = self.layout()
        body = [*map(line, start), line("var digest: u32 = 0;")]
        rules = [self.stencil, self.inner_loop, self.division, self.gather, self.uniform_math]
        for rule in random.choices(rules, [5, 3, 2, 1, 1], k=random.choice([0, 1, 1, 1, 2, 2, 3])):
            body += rule()
        has_work = len(body) > len(start) + 1
        if not has_work or self.chance(0.5):
            body += self.output()
        if has_work:
            self.buffer("digests", U32, self.count, is_mutable=True)
            body.append(line("digests[i] = digest;"))
        return self.finish(attributes, grid, body)
