"""Expressions of a given type. Some change the variable `seed`, to show which of them ran."""

from collections.abc import Callable
from dataclasses import dataclass, field
from random import Random

from ..oracle.types import F32, U32, Array, Enum, Float, Integer, Scalar, Struct, Type
from ..semantics.program import listed, text
from ..tree import Node, node
from .types import (
    Tuple,
    Universe,
    is_number,
    is_vector,
    lane_of,
    matrix,
    parts,
    shrinker_type,
    spell,
    vector,
)

FORMS = ["$ + $", "$ - $", "$ * $", "min($, $)", "max($, $)", "sign($)"]
INTEGER_FORMS = ["$ ^ $", "$ / $", "ceil_div($, $)", "ceil_div($, $ % 7)"]
FLOAT_FORMS = [
    "-$",
    "$ / (abs($) + 0.7)",
    "fract($)",
    "mix($, $, $)",
    "smoothstep(-1.5, 0.1 + abs($), $)",
]


@dataclass(frozen=True)
class Variable:
    text: str
    type: Type
    is_mutable: bool = False
    is_inout: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: list[Variable]
    result: Type


def has_swizzle(type_: Type, wanted: Type, use: str) -> bool:
    if not (isinstance(type_, Array) and isinstance(wanted, Array)) or use == "inout":
        return False
    is_alike = type_.is_vector and wanted.is_vector and type_.element == wanted.element
    return is_alike and (use == "read" or wanted.length <= type_.length)


def contains(type_: Type, wanted: Type, use: str) -> bool:
    if type_ == wanted or has_swizzle(type_, wanted, use):
        return True
    return any(contains(part, wanted, use) for part in {part for _, part in parts(type_)})


@dataclass
class Expressions:
    universe: Universe
    # What comes before the names of the library file here.
    prefix: str
    variables: list[Variable] = field(default_factory=list)
    functions: list[Signature] = field(default_factory=list)
    # Whether `seed` is in scope.
    has_effects: bool = True

    @property
    def random(self) -> Random:
        return self.universe.random

    def spell(self, type_: Type) -> str:
        return spell(type_, self.prefix)

    def each(self, template: str, type_: Type, depth: int) -> Node:
        return text(template, *(self.make(type_, depth) for _ in range(template.count("$"))))

    def descend(self, base: Node, type_: Type, wanted: Type, use: str) -> Node:
        """`use` is "read", "write" or "inout"."""
        random = self.random
        if has_swizzle(type_, wanted, use) and (type_ != wanted or random.random() < 0.35):
            assert isinstance(type_, Array)
            assert isinstance(wanted, Array)
            draw = random.choices if use == "read" else random.sample
            return text(f"$.{''.join(draw('xyzw'[: type_.length], k=wanted.length))}", base)
        if type_ == wanted:
            return base
        suffix, part = random.choice([p for p in parts(type_) if contains(p[1], wanted, use)])
        if isinstance(type_, Array) and random.random() < 0.25:
            inner = text(f"$[$ % {type_.length + 1}]", base, self.index())
        elif is_vector(type_) and random.random() < 0.8:
            inner = text(f"$.{'xyzw'[int(suffix[1])]}", base)
        else:
            inner = text(f"${suffix}", base)
        return self.descend(inner, part, wanted, use)

    def index(self) -> Node:
        if not self.has_effects:
            return text("u32(0)")
        return text(self.random.choice(["(seed >> 9)", f"({self.prefix}next(seed) >> 9)"]))

    def holders(self, wanted: Type, use: str) -> list[Variable]:
        usable = [v for v in self.variables if v.is_mutable or use == "read"]
        return [variable for variable in usable if contains(variable.type, wanted, use)]

    def place(self, wanted: Type, use: str) -> Node | None:
        holders = self.holders(wanted, use)
        if not holders:
            return None
        variable = self.random.choice(holders + holders[-2:])
        return self.descend(text(variable.text), variable.type, wanted, use)

    def scalar_leaf(self, type_: Scalar) -> Node:
        random, name = self.random, self.spell(type_)
        is_varying = self.has_effects and random.random() < 0.6
        word = random.choice(["seed", f"{self.prefix}next(seed)", "twist(seed)", "(seed ^ SALT)"])
        if isinstance(type_, Enum):
            if is_varying:
                return text(f"{name}(({word} >> 9) % {len(type_.members) + 1})")
            return text(f"{name}.{random.choice([*type_.members])}")
        if isinstance(type_, Float):
            value = (
                f"f32({word} >> 20) * 0.002 - 4" if is_varying else f"{random.uniform(-4, 4):.3f}"
            )
            return text(f"{name}({value})")
        return text(f"{name}({f'{word} >> 7' if is_varying else random.randint(0, 99)})")

    def built(self, type_: Type, depth: int) -> Node:
        """From its parts."""
        random, name = self.random, self.spell(type_)
        if isinstance(type_, Scalar):
            return self.scalar_leaf(type_)
        types = [part for _, part in parts(type_)]
        if isinstance(type_, Array) and type_.is_vector:
            roll, lanes = random.random(), type_.length
            lane = random.choice([type_.element, random.choice(self.universe.scalars)])
            if roll < 0.15:
                types = [lane]
            elif roll < 0.5 and lanes > 2:
                taken = random.randint(2, lanes - 1)
                types = [vector(lane, taken), *types[taken:]]
                random.shuffle(types)
        elif isinstance(type_, Array) and type_.is_matrix and random.random() < 0.2:
            types = [lane_of(type_)] * (type_.bits // lane_of(type_).bits)
        made = [
            self.make(part, random.choice([0, depth]) if len(types) < 5 else 0) for part in types
        ]
        if isinstance(type_, Struct):
            fields = [
                text(f"{key}: $", value) for key, value in zip(type_.fields, made, strict=True)
            ]
            name = random.choice([name, name.partition("<")[0]])
            return text(f"{name} {{ $ }}", listed(random.sample(fields, len(fields))))
        if isinstance(type_, Tuple):
            return text("($)", listed(made))
        assert isinstance(type_, Array)
        return text(f"{name}($)" if type_.is_vector or type_.is_matrix else "[$]", listed(made))

    def condition(self, depth: int) -> Node:
        random, roll = self.random, self.random.random()
        if roll < 0.3:
            return self.each(random.choice(["($ == $)", "($ != $)"]), self.universe.enum, depth)
        if roll < 0.45:
            form = random.choice(["any($ < $)", "all($ >= $)"])
            return self.each(form, random.choice(self.universe.vectors), 0)
        return self.each("($ < $)", random.choice(self.universe.scalars), depth)

    def choice(self, type_: Type, depth: int) -> Node:
        roll, sides = self.random.random(), [self.make(type_, depth) for _ in range(2)]
        if roll < 0.2:
            return text("select($, $, $)", self.condition(0), *sides)
        if roll < 0.4:
            last = self.condition(0), self.make(type_, 0), sides[1]
            return text(
                "(if $ { $ } else if $ { $ } else { $ })", self.condition(0), sides[0], *last
            )
        return text("(if $ { $ } else { $ })", self.condition(depth), *sides)

    def call(self, function: Signature, depth: int) -> Node | None:
        """No two `inout` arguments are in one variable."""
        arguments, taken = [], []
        for parameter in function.parameters:
            if not parameter.is_inout:
                arguments.append(self.make(parameter.type, depth))
                continue
            holders = [v for v in self.holders(parameter.type, "inout") if v not in taken]
            if not holders:
                return None
            taken.append(variable := self.random.choice(holders))
            arguments.append(
                self.descend(text(variable.text), variable.type, parameter.type, "inout")
            )
        return text(f"{self.prefix}{function.name}($)", listed(arguments))

    def from_call(self, type_: Type, depth: int) -> Node | None:
        functions = [f for f in self.functions if contains(f.result, type_, "read")]
        if not functions:
            return None
        function = self.random.choice(functions)
        call = self.call(function, depth)
        return call and self.descend(call, function.result, type_, "read")

    def from_whole(self, type_: Type, depth: int) -> Node | None:
        universe = self.universe
        wholes = [t for t in [*universe.storable, *universe.tuples] if contains(t, type_, "read")]
        if not wholes:
            return None
        whole = self.random.choice(wholes)
        return self.descend(text("($)", self.make(whole, depth)), whole, type_, "read")

    def generic(self, type_: Type, depth: int) -> Node | None:
        """A call whose generic arguments are deduced through another type."""
        universe = self.universe
        if type_ == universe.pair:
            return self.each(f"{self.prefix}rotated($)", type_, depth)
        if type_ == universe.matrix.element:
            return self.each(f"{self.prefix}last_column($)", universe.matrix, depth)
        if isinstance(type_, Tuple):
            return None
        return text(f"{self.prefix}second(($, $))", self.make(U32, 0), self.make(type_, depth))

    def lane_by_lane(self, type_: Type, depth: int) -> Node:
        lane = lane_of(type_)
        forms = FORMS + (INTEGER_FORMS if isinstance(lane, Integer) else FLOAT_FORMS)
        if isinstance(type_, Array):
            if self.random.random() < 0.2:
                return text("$ * $", self.make(type_, depth), self.make(lane, 0))
            forms += ["cross($, $)"] * 3 * (type_.length == 3)
            forms += ["reflect($, $)"] * isinstance(lane, Float)
        return self.each(self.random.choice(forms), type_, depth)

    def across_lanes(self, type_: Scalar, depth: int) -> Node:
        forms = ["sum($)", "dot($, $)", "max_lane($)", "min_lane($)"]
        forms += ["length($)", "distance($, $)"] * isinstance(type_, Float)
        operand = vector(type_, self.random.choice([3, 3, 2, 4]))
        return self.each(self.random.choice(forms), operand, depth)

    def product(self, type_: Array, depth: int) -> Node:
        """Gives a float vector, or a matrix."""
        random, lane, own = self.random, lane_of(type_), self.universe.matrix
        assert isinstance(own.element, Array)
        inner = random.choice([own.length, own.element.length, 2])
        if type_.is_vector:
            operands = random.choice(
                [
                    (matrix(lane, type_.length, inner), vector(lane, inner)),
                    (vector(lane, inner), matrix(lane, inner, type_.length)),
                ]
            )
            return text("$ * $", *(self.make(operand, depth) for operand in operands))
        assert isinstance(type_.element, Array)
        rows, columns = type_.element.length, type_.length
        form, *types = random.choice(
            [
                ("$ * $", matrix(lane, rows, inner), matrix(lane, inner, columns)),
                ("transposed($)", matrix(lane, columns, rows)),
                ("$ * $", type_, lane),
                ("$ * $", lane, type_),
                (random.choice(["$ + $", "$ - $"]), type_, type_),
                ("-$", type_),
            ]
        )
        return text(str(form), *(self.make(t, random.choice([0, depth])) for t in types))

    def computed(self, type_: Type, depth: int) -> Node | None:
        roll = self.random.random()
        is_matrix = isinstance(type_, Array) and type_.is_matrix
        if not is_number(type_) and not is_matrix:
            return None
        lane = lane_of(type_)
        if isinstance(type_, Array) and isinstance(lane, Float) and (is_matrix or roll < 0.25):
            value = self.product(type_, depth)
        elif isinstance(type_, Scalar) and roll < 0.4:
            value = self.across_lanes(type_, depth)
        elif isinstance(type_, Integer) and roll < 0.5:
            return self.each(f"{type_}($)", self.random.choice([self.universe.enum, F32]), depth)
        else:
            value = self.lane_by_lane(type_, depth)
        return text(f"{self.spell(type_) if lane.is_narrow else ''}($)", value)

    def make(self, type_: Type, depth: int) -> Node:
        random, result = self.random, None
        if depth > 0:
            rules: list[Callable[[Type, int], Node | None]] = [self.computed, self.from_call]
            rules += [self.choice, self.built, self.from_whole, self.generic]
            for rule in random.choices(rules, [10, 8, 3, 2, 2, 1], k=2):
                result = result or rule(type_, depth - 1)
        if result is None and random.random() < 0.9:
            result = self.place(type_, "read")
        return node(shrinker_type(type_), "$", result or self.built(type_, 0))
