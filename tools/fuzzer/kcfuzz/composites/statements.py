"""Statements. Each block ends by folding the variables that it declared into `seed`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..oracle.formulas import UNSTATED_BINARY, UNSTATED_UNARY
from ..oracle.types import I32, U32, Array, Float, Scalar, Type
from ..semantics.program import listed, text
from ..tree import Block, Node
from .expressions import Expressions, Signature, Variable
from .types import Tuple, is_number, scalars


def bits_of(value: str, type_: Scalar) -> str:
    if isinstance(type_, Float):
        value = f"bitcast<u{type_.bits}>({value})"
    return f"u32({value}) + u32({value} >> 32)" if type_.bits == 64 else f"u32({value})"


def fold(variable: Variable) -> Node:
    terms = [bits_of(*scalar) for scalar in scalars(variable.text, variable.type)]
    weighted = " + ".join(f"({term}) * {2 * i + 1}" for i, term in enumerate(terms))
    return text(f"seed = seed * 31 + {weighted};")


@dataclass
class Statements:
    values: Expressions
    numbers: Iterator[int]
    nesting: int
    is_in_loop: bool = False

    def fresh(self) -> str:
        return f"v{next(self.numbers)}"

    def value(self, type_: Type) -> Node:
        return self.values.make(type_, self.values.random.choice([1, 1, 2]))

    def sequence(self, length: int) -> list[Node]:
        rules = [self.declaration, self.assignment, self.unpacking, self.parallel, self.call]
        rules += [self.match, self.loop, self.exit, self.unstated]
        weights = [6, 7, 2, 2, 4, 3 * (self.nesting > 0), 2 * (self.nesting > 0), 6, 1]
        first, statements = len(self.values.variables), list[Node]()
        while len(statements) < length:
            statements += self.values.random.choices(rules, weights)[0]()
        return [*statements, *map(fold, self.values.variables[first:])]

    def block(self, *variables: Variable, is_loop: bool = False) -> Block:
        values = replace(self.values, variables=[*self.values.variables, *variables])
        inner = Statements(values, self.numbers, self.nesting - 1, self.is_in_loop or is_loop)
        return Block(inner.sequence(values.random.randint(1, 1 + is_loop)))

    def declaration(self) -> list[Node]:
        values, random = self.values, self.values.random
        type_, is_mutable = values.universe.pick(), random.random() < 0.6
        name, value = self.fresh(), self.value(type_)
        values.variables.append(Variable(name, type_, is_mutable))
        if not is_mutable:
            return [text(f"let {name} = $;", value)]
        if random.random() < 0.1 and not isinstance(type_, Tuple):
            return [text(f"var {name}: {values.spell(type_)};")]
        return [text(f"var {name}: {values.spell(type_)} = $;", value)]

    def assignment(self) -> list[Node]:
        random, type_ = self.values.random, self.values.universe.pick()
        if not (place := self.values.place(type_, "write")):
            return []
        symbols = ["=", "=", *["+=", "-=", "*="] * is_number(type_)]
        symbols += ["+="] * (isinstance(type_, Array) and type_.is_matrix)
        return [text(f"$ {random.choice(symbols)} $;", place, self.value(type_))]

    def unpacking(self) -> list[Node]:
        values, random = self.values, self.values.random
        results = [f.result for f in values.functions if isinstance(f.result, Tuple)]
        type_ = random.choice([*values.universe.tuples, *results * 3])
        value, is_mutable = self.value(type_), random.random() < 0.5
        names = [
            self.fresh() if i == 0 or random.random() < 0.8 else "_"
            for i, _ in enumerate(type_.parts)
        ]
        for name, part in zip(names, type_.parts, strict=True):
            values.variables += [Variable(name, part, is_mutable)] * (name != "_")
        pattern = f"({', '.join(names)})"
        head = f"var {pattern}: {values.spell(type_)}" if is_mutable else f"let {pattern}"
        return [text(f"{head} = $;", value)]

    def targets(self, type_: Type) -> Node:
        place = self.values.place(type_, "write")
        if isinstance(type_, Tuple) and (place is None or self.values.random.random() < 0.7):
            return text("($)", listed(map(self.targets, type_.parts)))
        return place or text("_")

    def parallel(self) -> list[Node]:
        """An assignment to a tuple of places, which may be the same ones."""
        values, random = self.values, self.values.random
        if random.random() < 0.5:
            type_ = random.choice(values.universe.tuples)
            return [text("($) = $;", listed(map(self.targets, type_.parts)), self.value(type_))]
        part = values.universe.pick()
        if not values.holders(part, "write"):
            return []
        a, b = (str(values.place(part, "write")) for _ in range(2))
        return [text(f"({a}, {b}) = ({b}, {a});")]

    def call(self) -> list[Node]:
        values, random = self.values, self.values.random
        type_ = values.universe.pick()
        function = Signature("exchange", [Variable("", type_, is_inout=True)] * 2, type_)
        if values.functions and random.random() < 0.7:
            function = random.choice(values.functions)
        elif isinstance(type_, Tuple):
            return []
        if not (call := values.call(function, 1)):
            return []
        values.variables.append(Variable(self.fresh(), function.result))
        return [text(f"let {values.variables[-1].text} = $;", call)]

    def match(self) -> list[Node]:
        values, random = self.values, self.values.random
        if is_enum := random.random() < 0.6:
            enum = values.universe.enum
            subject = values.make(enum, random.randint(0, 1))
            cases = [f"{values.spell(enum)}.{case}" for case in enum.members]
        else:
            type_ = random.choice([U32, I32])
            subject = text("$ % 4", values.make(type_, 1))
            cases = [*map(str, range(-2 * (type_ == I32), 4))]
        random.shuffle(cases)
        count = random.randint(2, min(len(cases), 3))
        arms = [cases[i::count] for i in range(count)]
        if not is_enum or random.random() < 0.4:
            arms[-1] = ["_"]
        lines = [text(f"{', '.join(arm)} => $", self.block()) for arm in arms]
        return [text("match ($) " + "{\n" + "$\n" * len(lines) + "}", subject, *lines)]

    def loop(self) -> list[Node]:
        random, name = self.values.random, self.fresh()
        body = self.block(Variable(name, U32), is_loop=True)
        if random.random() < 0.25:
            head = f"var {name}: u32 = 0;\nwhile {name} < 3 {{ {name} += 1; if true $ }}"
            return [text(head, body)]
        return [text(f"for {name} in 0..{random.choice(['2', '3', '(seed >> 9) % 4'])} $", body)]

    def exit(self) -> list[Node]:
        if not self.is_in_loop:
            return []
        word = self.values.random.choice(["break", "continue"])
        return [text(f"if $ {{ {word}; }}", self.values.condition(0))]

    def unstated(self) -> list[Node]:
        """Checks that a function whose bits are not stated gives those of another spelling."""
        random, name = self.values.random, self.fresh()
        if random.random() < 0.3:
            type_ = self.values.universe.vectors[0]
            check = f"all(normalize({name}) == {name} * rsqrt(dot({name}, {name})))"
            operand = text("abs($) + 0.25", self.values.make(type_, 0))
            return [text(f"let {name} = min($, 9.0); seed += u32({check});", operand)]
        function = random.choice(UNSTATED_UNARY + UNSTATED_BINARY)
        real = "f64" if self.values.universe.scalars[-1].name == "f64" else "f32"
        constants = [
            f"{real}({random.uniform(0.01, 0.99):.4f})"
            for _ in range(1 + (function in UNSTATED_BINARY))
        ]
        # Adding a zero that the compiler cannot foresee makes it run the function.
        varying = [f"{constant} + {real}((seed * seed + seed) % 2)" for constant in constants]
        declaration = f"const {name} = {function}({', '.join(constants)});"
        return [text(f"{declaration} seed += u32({name} == {function}({', '.join(varying)}));")]
