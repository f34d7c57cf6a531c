"""Puts a program together from three files, which use the same names for different things."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from random import Random

from ..launch import Argument
from ..oracle.types import U32, Enum, Type
from ..semantics.program import Buffer, Program, text
from ..tree import Block, Node, mentions
from .expressions import Expressions, Signature, Variable
from .statements import Statements, fold
from .types import Tuple, Universe, is_number, random_data, spell, spell_for_host

HELPERS = {
    "next": "fn next(state: inout u32) -> u32 { state = state * 1664525 + SALT; return state; }",
    "exchange": "fn exchange<T>(a: inout T, b: inout T) -> T { (a, b) = (b, a); return a; }",
    "second": "fn second<A, B>(both: (A, B)) -> B { return both[1]; }",
    "last_column": """fn last_column<T, R: u32, C: u32>(m: mat<T, R, C>) -> vec<T, R> {
  return m[C - 1];
}""",
    "rotated": """fn rotated<T, N: u32>(pair: Pair<T, N>) -> Pair<T, N> {
  var result = pair;
  for j in 0..N { (result.a, result.b[j]) = (result.b[j], result.a); }
  return result;
}""",
}
# Types of three words, for the host and for the source, and the way to the second word.
EXTENTS = [
    ("u32x3", "u32x3", ".y"),
    ("Pair<u32,2>{a:u32,b:[2]u32}", "{}Pair<u32>", ".b[0]"),
]


def salted(random: Random, visibility: str) -> list[Node]:
    return [
        text(f"{visibility}const SALT: u32 = {random.getrandbits(31)};"),
        text(
            f"{visibility}fn twist(a: u32) -> u32 {{ return a * {random.getrandbits(20)} + SALT; }}"
        ),
    ]


def add_function(library: Expressions, numbers: Iterator[int], *, is_pure: bool) -> Node:
    random, universe = library.random, library.universe
    parameters = [Variable("start", U32)]
    for _ in range(random.randint(0, 1) if is_pure else random.randint(1, 2)):
        type_, is_inout = universe.pick(), not is_pure and random.random() < 0.7
        parameters.append(Variable(f"p{next(numbers)}", type_, is_inout, is_inout))
    result = random.choice([universe.pick(), universe.pick(), universe.tuples[0]])
    values = replace(library, variables=[*parameters])
    statements = Statements(values, numbers, 1)
    body = [text("var seed = start;"), *(statements.loop() if is_pure else statements.assignment())]
    body += [*statements.sequence(random.randint(0, 1)), text("return $;", values.make(result, 1))]
    name = f"make{next(numbers)}"
    library.functions = [*library.functions, Signature(name, parameters, result)]
    types = [result, *(parameter.type for parameter in parameters)]
    may_be_outlined = is_pure and all(is_number(t) or isinstance(t, Enum) for t in types)
    bindings = ", ".join(
        f"{p.text}: {'inout ' * p.is_inout}{spell(p.type, '')}" for p in parameters
    )
    attribute = "@noinline " * (may_be_outlined and random.random() < 0.5)
    return text(f"{attribute}fn {name}({bindings}) -> {spell(result, '')} $", Block(body))


def argument(random: Random, name: str, type_: Type, length: int, *, is_mutable: bool) -> Argument:
    begin = random.choice([0, 1])
    data = b"".join(random_data(random, type_) for _ in range(begin + length + 1))
    return Argument(name, spell_for_host(type_), data.hex(), (begin, begin + length), is_mutable)


def draw_program(name: str, random: Random) -> Program:
    universe, numbers = Universe(random), itertools.count()
    library, has_constant = Expressions(universe, ""), random.random() < 0.4
    functions = [add_function(library, numbers, is_pure=True)] if has_constant else []
    functions += [
        add_function(library, numbers, is_pure=False) for _ in range(random.random() < 0.4)
    ]

    prefix = random.choice(["", "lib."])
    main = [text(f'import "lib.kc"{" as lib" * bool(prefix)};'), text('import "other.kc";')]
    main += salted(random, random.choice(["", "private "])) if random.random() < 0.3 else []
    values = Expressions(universe, prefix, [], library.functions)
    body = [text("let i = global_id(0);"), text("var seed = seeds[i];")]
    if has_constant:
        constants = replace(values, functions=[], has_effects=False)
        main.append(text("const MADE = $;", constants.call(library.functions[0], 0) or text("")))
        values.variables.append(Variable("MADE", library.functions[0].result))
        body.append(fold(values.variables[-1]))

    items = random.choice([1, 2, 3, 5, 9])
    arguments: list[Buffer | Argument] = [argument(random, "seeds", U32, items, is_mutable=True)]
    signature = ["seeds: []mut u32"]
    storable = [t for t in universe.favourites if not isinstance(t, Tuple)] * 2 + universe.storable
    for buffer in ["x", "y", "z"][: random.randint(2, 3)]:
        type_, is_mutable = random.choice(storable), buffer != "x"
        length = items - (random.random() < 0.15)
        arguments.append(argument(random, buffer, type_, length, is_mutable=is_mutable))
        signature.append(f"{buffer}: []{'mut ' * is_mutable}{values.spell(type_)}")
        values.variables.append(Variable(f"{buffer}[i]", type_, is_mutable))
    type_ = random.choice(storable)
    data = random_data(random, type_).hex()
    arguments.append(Argument("given", spell_for_host(type_), data, None, False))
    signature.append(f"given: {values.spell(type_)}")
    values.variables.append(Variable("given", type_))

    grid = f"@grid({items})"
    if random.random() < 0.25:
        host, own, path = random.choice(EXTENTS)
        data = b"".join(size.to_bytes(4, "little") for size in [7, items, 0])
        arguments.append(Argument("extent", host, data.hex(), None, False))
        signature.append(f"extent: {own.format(prefix)}")
        grid = f"@grid(extent{path}) @require(extent{path} == len(seeds))"

    body += Statements(values, numbers, random.choice([0, 1, 1])).sequence(random.randint(2, 3))
    body.append(text("seeds[i] = seed;"))
    main.append(text(f"@fp(exact) {grid}\nkernel k({', '.join(signature)}) $", Block(body)))

    used = "".join(map(str, [*functions, *main]))
    fields = ", ".join(f"{key}: {spell(t, '')}" for key, t in universe.struct.fields.items())
    declarations = [
        text(f"enum Kind {{ {', '.join(universe.enum.members)} }}"),
        text(f"struct Ray {{ {fields} }}"),
        text("struct Pair<T, N: u32 = 2> { a: T, b: [N]T }"),
        *salted(random, "private "),
        *(text(source) for helper, source in HELPERS.items() if mentions(used, helper)),
        *functions,
    ]
    # Behind a name, the library's declarations collide with nothing.
    others = salted(random, "") + [text("fn next(a: u32) -> u32 { return a; }")] * bool(prefix)
    files = {"main.kc": main, "lib.kc": declarations, "other.kc": others}
    return Program(name, {file: Block(lines) for file, lines in files.items()}, arguments)
