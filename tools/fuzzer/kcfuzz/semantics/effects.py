"""Programs about evaluation order, aggregates and views.

Each function folds its variables into a digest `h`, so a wrong copy shows without a store.
"""

from dataclasses import dataclass, replace
from random import Random

from ..oracle.types import INTEGERS, U32, Array, Integer, Struct, Type
from ..tree import Block, Node, mentions
from .operands import HELPERS, Context, Operands, Signature, Variable, arrays_in, parts_of
from .program import Buffer, Program, declare, text

U8 = INTEGERS["u8"]
# Compilers keep small arrays in registers and copy large ones in loops, so both sizes matter.
SMALL, LARGE = [2, 2, 3, 4], [17, 64, 65, 65, 300]


def struct_without_padding(name: str, types: list[Type]) -> Struct:
    """A copy need not keep padding, so bytes fill the gaps."""
    fields: dict[str, Type] = {}
    size = 0
    for type_ in [*types, None]:
        if gap := -size % (type_.alignment if type_ else max(t.alignment for t in types)):
            fields[f"m{len(fields)}"] = Array(gap, U8)
        if type_:
            fields[f"m{len(fields)}"] = type_
            size += gap + type_.size
    return Struct(name, fields)


def choose_types(random: Random) -> Context:
    scalars = [U32, U32, random.choice([U32, *INTEGERS.values()])]
    lengths = LARGE if random.random() < 0.4 else SMALL
    aggregates: list[Type] = [Array(random.choice(lengths), random.choice(scalars))]
    for number in range(random.randint(1, 2)):
        inner = aggregates[-1]
        if inner.size <= 300 and random.random() < 0.25:
            aggregates.append(Array(2, inner))
            continue
        vector = Array(random.choice([2, 4]), random.choice(scalars), is_vector=True)
        types = [random.choice([*scalars, vector]) for _ in range(random.randint(1, 2))]
        types += [inner] * (random.random() < 0.8)
        aggregates.append(struct_without_padding(f"S{number}", random.sample(types, len(types))))
    return Context(random, scalars, aggregates)


def fold(value: str, type_: Type, level: int = 0) -> str:
    """Statements that add each scalar of a value to the digest."""
    if isinstance(type_, Struct):
        return " ".join(fold(f"{value}.{name}", t, level) for name, t in type_.fields.items())
    if isinstance(type_, Array):
        body = fold(f"{value}[n{level}]", type_.element, level + 1)
        return f"for n{level} in 0..{type_.length} {{ {body} }}"
    return f"h = h * 31 + u32({value});"


@dataclass
class Body:
    context: Context
    variables: list[Variable]
    # That of the function. A kernel has none.
    result: Type | None = None
    can_share: bool = False

    def operands(self) -> Operands:
        return Operands(self.context, self.variables, self.hot_variable())

    def hot_variable(self) -> Variable:
        writable = [v for v in self.variables if v.is_mutable and (v.is_view or arrays_in(v.type))]
        return self.context.random.choice([*writable, writable[-1]])

    def block(self, length: int, nesting: int, *, observed: int | None = None) -> list[Node]:
        """Ends by folding the variables from number `observed` on, by default its own."""
        inner = replace(self, variables=[*self.variables])
        statements = [inner.statement(nesting) for _ in range(length)]
        for variable in inner.variables[len(self.variables) if observed is None else observed :]:
            value = f"{variable.name}[0]" if variable.is_view else variable.name
            statements.append(text(fold(value, variable.type)))
        return statements

    def declaration(self, operands: Operands) -> Node:
        random, name = self.context.random, self.context.fresh("v")
        type_ = random.choice([self.context.any_type(), *parts_of(operands.hot.type)[:2]])
        kind = random.choice(["let", "let", "var", "var", "view"])
        if kind == "view":
            # A read-only view of memory that another name can write is not constant.
            variable = Variable(name, type_, is_mutable=random.random() < 0.5, is_view=True)
            view = operands.view(type_, 1, mutable=variable.is_mutable)
            statement = text(f"let {variable} = $;", view)
        else:
            variable = Variable(name, type_, is_mutable=kind == "var")
            form = f"{kind} {variable if isinstance(type_, Integer) else name} = $;"
            if kind == "var" and self.can_share and random.random() < 0.6:
                form = f"shared {variable}; {name} = $;"
            statement = text(form, operands.value(type_, random.randint(0, 1)))
        self.variables.append(variable)
        return statement

    def overlapping_copy(self, operands: Operands) -> Node:
        """Between two windows on the same bytes, either of which may come first."""
        random = self.context.random
        whole = random.choice(self.context.aggregates)
        unit = random.choice([*self.context.scalars, U8])
        view = operands.view(unit, 0, mutable=True)
        sides = [f"view<{whole}>($[{start}..])[0]" for start in random.sample([0, 1, 2, 5], 2)]
        name = self.context.fresh("w")
        windows = " = ".join(sides).replace("$", name)
        return text(f"let {name}: []mut {unit} = $; {windows};", view)

    def statement(self, nesting: int) -> Node:
        random, operands = self.context.random, self.operands()
        roll, depth = random.random(), random.choice([1, 1, 2])
        if roll < 0.25:
            return self.declaration(operands)
        if roll < 0.5:
            type_ = random.choice([self.context.any_type(), *parts_of(operands.hot.type)[:2]])
            target = operands.place(type_, depth, mutable=True)
            return text("$ = $;", target, operands.value(type_, depth))
        if roll < 0.62:
            return operands.compound(depth)
        if roll < 0.7:
            return self.overlapping_copy(operands)
        if roll < 0.72 and self.result is None:
            place = operands.within(self.variables[0], U32, 1)
            return text("h ^= atomic_add($, $);", place, operands.number(1))
        if roll < 0.85 or nesting == 0:
            return text("h = h * 31 + $;", random.choice([operands.effect, operands.number])(depth))
        if roll < 0.9 and self.result:
            return text("if $ { return $; }", operands.condition(0), operands.value(self.result, 1))
        body = Block(self.block(random.randint(1, 2), nesting - 1))
        if roll < 0.95:
            return text("if $ $ else $", operands.condition(1), body, Block(self.block(1, 0)))
        limits = [operands.number(random.randint(0, 1)) for _ in range(3)]
        head = f"for {self.context.fresh('trip')} in $ % 2..$ % 3 + 1 step $ % 2 + 1 $"
        return text(head, *limits, body)


def add_function(context: Context) -> Node:
    """It writes through a view first, which must not change what it was given by value."""
    random = context.random
    view = Variable("to", context.any_type(), is_mutable=True, is_view=True)
    others = [
        Variable(context.fresh("p"), context.any_type(), is_view=random.random() < 0.3)
        for _ in range(random.randint(1, 2))
    ]
    parameters = random.sample([view, *others], len(others) + 1)
    signature = Signature(context.fresh("f"), parameters, context.any_type())
    body = Body(replace(context, functions=[]), [view, *others], signature.result)
    statements = [text("var h: u32 = 0;"), text("stir(view<u8>(to[..2]), 1);")]
    statements += body.block(random.randint(0, 2), 1, observed=1)
    statements.append(text("view<u32>(to)[0] ^= h;"))
    statements.append(text("return $;", body.operands().value(signature.result, 1)))
    context.functions.append(signature)
    context.names = body.context.names
    head = f"fn {signature.name}({', '.join(map(str, parameters))}) -> {signature.result}"
    return text(f"{head} $", Block(statements))


def generate_effects(name: str, random: Random) -> Program:
    context = choose_types(random)
    functions = [add_function(context) for _ in range(random.choice([0, 0, 1]))]
    items, has_group = random.choice([1, 1, 1, 1, 1, 3, 9]), random.random() < 0.15
    words = max(type_.size for type_ in context.aggregates) * 2 // 4 + 8
    items = items if words < 100 else 1

    buffers = [Buffer.random(random, "digests", U32, items, mutable=True)]
    variables, statements = [], [text("let i = global_id(0);"), text("var h: u32 = 0;")]
    for own, element, length in [("y", U32, words), ("c", random.choice(context.aggregates), 3)]:
        # Each work-item has a slice of its own.
        whole = own if items == 1 else f"all_{own}"
        if items > 1:
            statements.append(text(f"let {own} = {whole}[i * {length}..(i + 1) * {length}];"))
        buffers.append(Buffer.random(random, whole, element, items * length, mutable=True))
        variables.append(Variable(own, element, is_mutable=True, is_view=True))
    buffers.append(Buffer.random(random, "x", U32, words, mutable=False))
    variables.append(Variable("x", U32, is_view=True))
    if random.random() < 0.6:
        local = Variable("a", random.choice(context.aggregates), is_mutable=True)
        statements.append(text(f"var a = view<{local.type}>(x)[0];"))
        variables.append(local)

    body = Body(context, variables, can_share=has_group)
    statements += [*body.block(random.randint(2, 4), 1, observed=3), text("digests[i] = h;")]
    head = f"{'@group(1) ' * has_group}@grid({items})\nkernel k({', '.join(map(str, buffers))})"
    routines = [*functions, text(f"{head} $", Block(statements))]
    used = "".join(map(str, routines))
    helpers = [text(source) for helper, source in HELPERS.items() if mentions(used, helper)]
    structs = [declare(type_) for type_ in context.aggregates if isinstance(type_, Struct)]
    return Program(name, {"main.kc": Block([*structs, *helpers, *routines])}, buffers)
