"""Expressions whose calls write what their sibling operands read.

Each statement has one *hot* variable, which most of its places, views and calls refer to. A
compiler that reads an operand late, or copies an aggregate lazily, then gives another value.
"""

from dataclasses import dataclass, field
from random import Random

from ..oracle.types import I32, INTEGERS, U32, Array, Integer, Struct, Type
from ..tree import Node
from .program import listed, number, text

# Each is added to a program that mentions it. `stir` changes every element of a view.
HELPERS = {
    "stir": """fn stir<T>(v: []mut T, by: u32) -> u32 {
  for i in 0..len(v) { v[i] = T(u32(v[i]) * 3 + by + i); }
  return by;
}""",
    "bump": "fn bump(v: []mut u32, at: u32) -> u32 { v[at] += 1; return v[at]; }",
    "after": "fn after<T>(v: []mut T, skip: u32) -> []mut T { return v[skip..]; }",
    "first": "fn first<A, B>(a: A, b: B) -> A { return a; }",
    "second": "fn second<A, B>(a: A, b: B) -> B { return b; }",
    "swap_in": "fn swap_in<T>(v: []mut T, new: T) -> T { let old = v[0]; v[0] = new; return old; }",
}


@dataclass(frozen=True)
class Variable:
    name: str
    # A view's is that of its elements.
    type: Type
    is_mutable: bool = False
    is_view: bool = False

    def __str__(self) -> str:
        prefix = f"[]{'mut ' * self.is_mutable}" if self.is_view else ""
        return f"{self.name}: {prefix}{self.type}"


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: list[Variable]
    result: Type


@dataclass
class Context:
    """What all the functions of a program share."""

    random: Random
    scalars: list[Integer]
    aggregates: list[Type]
    functions: list[Signature] = field(default_factory=list)
    names: int = 0

    def fresh(self, prefix: str) -> str:
        self.names += 1
        return f"{prefix}{self.names}"

    def any_type(self) -> Type:
        return self.random.choice([*self.scalars, *self.aggregates, *self.aggregates])


def parts_of(type_: Type) -> list[Type]:
    """The type itself, and every type inside it."""
    if isinstance(type_, Struct):
        return [type_, *(part for inner in type_.fields.values() for part in parts_of(inner))]
    return [type_, *parts_of(type_.element)] if isinstance(type_, Array) else [type_]


def arrays_in(type_: Type) -> list[Array]:
    return [part for part in parts_of(type_) if isinstance(part, Array) and not part.is_vector]


@dataclass
class Operands:
    """`depth` bounds the levels of calls and operators. There is always a `mut` view in scope."""

    context: Context
    variables: list[Variable]
    hot: Variable

    @property
    def random(self) -> Random:
        return self.context.random

    def pick(self, variables: list[Variable]) -> Variable:
        is_hot = self.hot in variables and self.random.random() < 0.8
        return self.hot if is_hot else self.random.choice(variables)

    def index(self, length: int, depth: int) -> Node:
        """Mostly in range."""
        random = self.random
        if depth <= 0 or random.random() < 0.55:
            return text(str(random.choice([0, 0, 0, min(1, length - 1), length - 1])))
        # An index may be negative only if it is no constant.
        wild = [f"$ % {length + 1}", "i32(($ + global_id(0)) % 3) - 1", "u64($ % 2) << 32"]
        forms = [f"$ % {length}"] * 4 + wild
        return text(random.choice(forms), self.number(depth - 1))

    def descend(self, base: Node, type_: Type, wanted: Type, depth: int) -> Node:
        """Adds fields and indices to `base` until it has the wanted type."""
        if type_ == wanted:
            return base
        if isinstance(type_, Struct):
            name = self.random.choice([n for n, t in type_.fields.items() if wanted in parts_of(t)])
            return self.descend(text(f"$.{name}", base), type_.fields[name], wanted, depth)
        assert isinstance(type_, Array)
        element = text("$[$]", base, self.index(type_.length, depth))
        return self.descend(element, type_.element, wanted, depth)

    def within(self, variable: Variable, wanted: Type, depth: int) -> Node:
        base = text(variable.name)
        if variable.is_view:
            base = text("$[$]", base, self.index(2, depth))
        return self.descend(base, variable.type, wanted, depth)

    def place(self, type_: Type, depth: int, *, mutable: bool) -> Node:
        usable = [v for v in self.variables if v.is_mutable or not mutable]
        holders = [v for v in usable if type_ in parts_of(v.type)]
        if holders and self.random.random() < (0.8 if self.hot in holders else 0.3):
            return self.within(self.pick(holders), type_, depth)
        return text("$[$]", self.view(type_, depth, mutable=mutable), self.index(2, depth))

    def view(self, element: Type, depth: int, *, mutable: bool) -> Node:
        """A view, or an array that converts to one."""
        random = self.random
        usable = [v for v in self.variables if v.is_mutable or not mutable]
        variable = self.pick([v for v in usable if v.is_view or arrays_in(v.type)])
        if variable.is_view and (not arrays_in(variable.type) or random.random() < 0.7):
            view, own = text(variable.name), variable.type
        else:
            array = random.choice(arrays_in(variable.type))
            view, own = self.within(variable, array, depth - 1), array.element
        if own != element and random.random() < 0.15:
            own = INTEGERS[random.choice(["u8", "u16", "u32"])]
            view = text(f"view<{own}>($)", view)
        view = self.sliced(view, depth, 0.45)
        if variable.is_mutable and depth > 0 and random.random() < 0.08:
            view = text("after($, $ % 2)", view, self.number(depth - 1))
        return (
            view if own == element else self.sliced(text(f"view<{element}>($)", view), depth, 0.1)
        )

    def sliced(self, view: Node, depth: int, chance: float) -> Node:
        random = self.random
        if random.random() >= chance:
            return view
        begin = text(random.choice("1123")) if random.random() < 0.5 else self.index(3, depth)
        if random.random() < 0.75:
            return text("$[$..]", view, begin)
        end = text("$ % 400", self.number(depth - 1))
        return (
            text("$[$..$]", view, begin, end)
            if random.random() < 0.7
            else text("$[..$]", view, end)
        )

    def effect(self, depth: int) -> Node:
        """A call that writes, most often to the hot variable."""
        random = self.random
        if self.context.functions and random.random() < 0.25:
            function = random.choice(self.context.functions)
            scalar = random.choice([p for p in parts_of(function.result) if isinstance(p, Integer)])
            call = self.call(function, depth - 1)
            return number("u32($)", self.descend(call, function.result, scalar, depth - 1))
        if random.random() < 0.2:
            return number("bump($, $ % 2)", self.view(U32, 0, mutable=True), self.number(depth - 1))
        words = self.view(random.choice(self.context.scalars), depth - 1, mutable=True)
        return number("stir($, $)", words, self.number(depth - 2))

    def call(self, function: Signature, depth: int) -> Node:
        arguments = (
            self.view(p.type, depth, mutable=p.is_mutable)
            if p.is_view
            else self.value(p.type, depth)
            for p in function.parameters
        )
        return text(f"{function.name}($)", listed(arguments))

    def condition(self, depth: int) -> Node:
        random = self.random
        if depth > 0 and random.random() < 0.3:
            sides = self.condition(depth - 1), self.condition(depth - 1)
            return text(f"($ {random.choice(['&&', '||', '&', '|'])} $)", *sides)
        symbol = random.choice(["<", ">=", "!=", "=="])
        return text(f"($ % 3 {symbol} $ % 3)", self.number(depth - 1), self.number(depth))

    def number(self, depth: int) -> Node:
        random, roll = self.random, self.random.random()
        if depth < 0 or (depth == 0 and roll < 0.2):
            return number(f"u32({random.randint(1, 99)})")
        if depth == 0 or roll < 0.25:
            scalar = random.choice([p for p in parts_of(self.hot.type) if isinstance(p, Integer)])
            place = self.place(scalar, depth, mutable=False)
            return number("$" if scalar == U32 else "u32($)", place)
        if roll < 0.55:
            return self.effect(depth)
        if roll < 0.6:
            return number("len($)", self.view(self.context.any_type(), depth, mutable=False))
        if roll < 0.72:
            whole = random.choice(self.context.aggregates)
            scalar = random.choice([p for p in parts_of(whole) if isinstance(p, Integer)])
            return number("u32($)", self.descend(self.value(whole, depth), whole, scalar, depth))
        if roll < 0.76:
            sides = self.number(depth - 1), self.number(depth)
            return number("select($, $, $)", self.condition(depth - 1), *sides)
        operators = [f"($ {symbol} $)" for symbol in ("+", "-", "*", "^", "/", "%", "<<", ">>")]
        form = random.choice([*operators, "min($, $)", "max($, $)", "mul_add($, $, $)"])
        earlier = [self.number(depth - 1) for _ in range(form.count("$") - 1)]
        return number(form, *earlier, self.number(depth))

    def value(self, type_: Type, depth: int) -> Node:
        random, roll = self.random, self.random.random()
        if isinstance(type_, Integer) and roll < 0.7:
            return text("$" if type_ == U32 else f"{type_}($)", self.number(depth))
        if depth <= 0 or random.random() < 0.35:
            return self.place(type_, depth, mutable=False)
        makers = [function for function in self.context.functions if function.result == type_]
        roll = random.random()
        if makers and roll < 0.3:
            return self.call(random.choice(makers), depth - 1)
        if roll < 0.55 and (literal := self.literal(type_, depth)):
            return literal
        value = self.value(type_, depth - 1)
        if roll < 0.7:
            return text("first($, $)", value, self.effect(depth))
        if roll < 0.75:
            return text("second($, $)", self.effect(depth), value)
        if roll < 0.85:
            return text("swap_in($, $)", self.view(type_, depth - 1, mutable=True), value)
        other = text("second($, $)", self.effect(depth), self.value(type_, depth - 1))
        if roll < 0.95:
            return text("select($, $, $)", self.condition(depth - 1), value, other)
        return text("[$, $][$]", value, other, self.index(2, depth))

    def literal(self, type_: Type, depth: int) -> Node | None:
        def part(of: Type) -> Node:
            return self.value(of, self.random.choice([0, depth - 1, depth if of == U32 else 0]))

        if isinstance(type_, Struct):
            fields = self.random.sample([*type_.fields.items()], len(type_.fields))
            return text(f"{type_} {{ $ }}", listed(text(f"{n}: $", part(t)) for n, t in fields))
        if isinstance(type_, Array) and type_.length <= 4:
            parts = listed(part(type_.element) for _ in range(type_.length))
            return text(f"{type_}($)" if type_.is_vector else "[$]", parts)
        return None

    def compound(self, depth: int) -> Node:
        random = self.random
        scalar = random.choice([p for p in parts_of(self.hot.type) if isinstance(p, Integer)])
        symbol = random.choice(["+", "+", "-", "*", "^", "|", "&", "/", "%", "<<", ">>"])
        right = random.choice([self.effect, self.number])(depth)
        # An i32 operand meets every signed target, and a u32 one every unsigned target.
        form = f"$ {symbol}= {I32}($);" if scalar.low < 0 else f"$ {symbol}= $;"
        return text(form, self.place(scalar, depth, mutable=True), right)
