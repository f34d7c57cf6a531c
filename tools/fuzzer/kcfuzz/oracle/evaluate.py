"""Runs expressions and statements, strictly from left to right.

`a[i].b[j]` names a place. Its indices are evaluated in order, and then it is read or written. Any
other operand is copied as soon as it has been evaluated, so a later call cannot change it.
"""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from .builtins import Function
from .errors import InvalidError, UnspecifiedError, expect
from .memory import Place, View
from .operations import array_of, binary, construct, convert, meet, type_of, unary
from .syntax import ABSENT, Term
from .types import I32, U32, Array, Enum, Number, Scalar, Struct, Type

# A name that no program can declare, for the iterations of a range that this work-item runs.
OWN_ITERATIONS = "own iterations"
# Shrinking can take away what ends a `while`.
MOST_TURNS = 1000


class Scope:
    def __init__(self, parent: "Scope | None", names: dict[str, object] | None = None) -> None:
        self.parent, self.names = parent, names or {}

    def find(self, name: str) -> object:
        if name in self.names:
            return self.names[name]
        if self.parent is None:
            raise InvalidError(f"there is no {name}")
        return self.parent.find(name)


@dataclass(frozen=True)
class Template:
    """A generic struct."""

    # Takes the generic arguments, and the fields of a literal to deduce the rest from.
    instance: Callable[[Sequence[object], dict[str, object]], Struct]


@dataclass(frozen=True)
class Namespace:
    """A file that was imported under a name."""

    find: Callable[[str], object]


@dataclass(frozen=True)
class Exit:
    # "return", "break" or "continue".
    kind: str
    value: object = None


def evaluate(term: Term, scope: Scope) -> object:
    """Gives a Number, Place, View, Type, Function or tuple."""
    return EXPRESSIONS[term.kind](term, scope)


def loaded(value: object) -> object:
    if isinstance(value, Place):
        return value.load()
    return tuple(map(loaded, value)) if isinstance(value, tuple) else value


def value_of(term: Term, scope: Scope) -> object:
    return loaded(EXPRESSIONS[term.kind](term, scope))


def integer(term: Term, scope: Scope) -> int:
    return expect(expect(value_of(term, scope), Number).value, int)


def type_named(term: Term, scope: Scope) -> Type:
    return expect(evaluate(term, scope), Type)


def generic_arguments(terms: Iterable[Term], scope: Scope) -> list[object]:
    return [None if term.text == "_" else value_of(term, scope) for term in terms]


def declared(value: object, type_: Term, scope: Scope) -> object:
    """What a name, parameter or result of that type holds, given the value or the array's place."""
    if type_.kind in ("view type", "tensor type"):
        (element, *sizes), view = type_.parts, View.of(value)
        if view.element != type_named(element, scope) or len(sizes) not in (0, len(view.shape)):
            raise InvalidError(f"a view of {view.shape} {view.element} does not fit")
        return view if sizes else view.flat()
    if type_.kind == "inout":
        return value if isinstance(value, tuple) else expect(value, Place)
    if type_.kind == "tuple":
        pairs = zip(expect(value, tuple), type_.parts, strict=True)
        return tuple(declared(part, part_type, scope) for part, part_type in pairs)
    value = loaded(value)
    return value if type_ is ABSENT else convert(value, type_named(type_, scope))


@functools.lru_cache(maxsize=4096)
def literal(digits: str) -> Number:
    return Number(None, float(digits) if "." in digits else int(digits, 0))


def instance(generic: object, arguments: Iterable[Term], scope: Scope) -> object:
    given = generic_arguments(arguments, scope)
    if isinstance(generic, Template):
        return generic.instance(given, {})
    function = expect(generic, Function)
    return Function(lambda _, values: function.call(given, values), function.references)


def path(term: Term, scope: Scope) -> object:
    _, name, arguments = term
    if not arguments:
        return scope.find(name)
    if name not in ("vec", "mat"):
        return instance(scope.find(name), arguments, scope)
    vector = Array(integer(arguments[1], scope), type_named(arguments[0], scope), is_vector=True)
    return vector if name == "vec" else Array(integer(arguments[2], scope), vector, is_matrix=True)


def member(term: Term, scope: Scope) -> object:
    base = evaluate(term.parts[0], scope)
    if isinstance(base, Namespace):
        found = base.find(term.text)
        return instance(found, term.parts[1:], scope) if term.parts[1:] else found
    if isinstance(base, Enum):
        return Number(base, base.members[term.text])
    return expect(base, Place).member(term.text)


def pick(term: Term, scope: Scope) -> int | slice:
    if term.kind != "range":
        return integer(term, scope)
    return slice(*(None if bound is ABSENT else integer(bound, scope) for bound in term.parts))


def index(term: Term, scope: Scope) -> object:
    base = evaluate(term.parts[0], scope)
    indices = [integer(part, scope) for part in term.parts[1:]]
    return base[indices[0]] if isinstance(base, tuple) else View.of(base).at(*indices)


def sliced(term: Term, scope: Scope) -> View:
    view = View.of(evaluate(term.parts[0], scope))
    return view.part([pick(part, scope) for part in term.parts[1:]])


def operation(term: Term, scope: Scope) -> object:
    _, symbol, (left, right) = term
    first = value_of(left, scope)
    if symbol in ("&&", "||"):
        return first if expect(first, Number).value == (symbol == "||") else value_of(right, scope)
    return binary(symbol, first, value_of(right, scope))


def record(term: Term, scope: Scope) -> Place:
    type_ = evaluate(term.parts[0], scope)
    fields = {field.text: value_of(field.parts[0], scope) for field in term.parts[1:]}
    if isinstance(type_, Template):
        type_ = type_.instance((), fields)
    result = Place.of(expect(type_, Struct))
    for name, value in fields.items():
        assign(result.member(name), value)
    return result


def call(term: Term, scope: Scope, *, is_statement: bool = False) -> object:
    callee, arguments = evaluate(term.parts[0], scope), term.parts[1:]
    if isinstance(callee, Type):
        return construct(callee, [value_of(argument, scope) for argument in arguments])
    function = expect(callee, Function)
    values = [
        (evaluate if position in function.references else value_of)(argument, scope)
        for position, argument in enumerate(arguments)
    ]
    return ((is_statement and function.as_statement) or function).call((), values)


EXPRESSIONS: dict[str, Callable[[Term, Scope], object]] = {
    "number": lambda term, _: literal(term.text),
    "path": path,
    "field": member,
    "index": index,
    "slice": sliced,
    "unary": lambda term, scope: unary(term.text, value_of(term.parts[0], scope)),
    "binary": operation,
    "choice": lambda t, scope: value_of(t.parts[1 if integer(t.parts[0], scope) else 2], scope),
    "array": lambda term, scope: array_of([value_of(part, scope) for part in term.parts]),
    "tuple": lambda term, scope: tuple(value_of(part, scope) for part in term.parts),
    "array type": lambda t, scope: Array(integer(t.parts[1], scope), type_named(t.parts[0], scope)),
    "record": record,
    "call": call,
}


def held(kind: str, value: object, *, has_type: bool = False) -> object:
    """What a `let` or a `var` makes of its first value."""
    if isinstance(value, tuple):
        return tuple(held(kind, part, has_type=has_type) for part in value)
    if not isinstance(value, Number):
        return value
    scalar = expect(type_of(value), Scalar)
    if kind == "let":
        return convert(value, scalar)
    place = Place.of(scalar if has_type else scalar.compute)
    place.store(convert(value, place.type))
    return place


def initial_value(declaration: Term, scope: Scope) -> object:
    """What the name of a `let`, `var`, `shared`, `const` or `type` stands for."""
    kind, _, (type_, initial) = declaration
    if initial is ABSENT:
        return Place.of(type_named(type_, scope))
    value = declared(evaluate(initial, scope), type_, scope)
    return value if kind in ("const", "type") else held(kind, value, has_type=type_ is not ABSENT)


def places(target: Term, scope: Scope) -> object:
    """The left side of an assignment: a place, a tuple of them, or None for `_`."""
    if target.kind == "tuple":
        return tuple(places(part, scope) for part in target.parts)
    return None if target.text == "_" else evaluate(target, scope)


def assign(target: object, value: object) -> None:
    if isinstance(target, tuple):
        for pair in zip(target, expect(value, tuple), strict=True):
            assign(*pair)
    elif target is not None:
        place = expect(target, Place)
        place.store(convert(value, place.type))


def execute_all(statements: Iterable[Term], scope: Scope) -> Exit | None:
    for statement in statements:
        if leaving := execute(statement, scope):
            return leaving
    return None


def turns(loop: Term, scope: Scope) -> Iterable[dict[str, object]]:
    """The names that each turn of a loop declares."""
    kind, name, (_, *limits) = loop
    if kind == "while":
        for _ in range(MOST_TURNS):
            if not integer(limits[0], scope):
                return
            yield {}
        raise UnspecifiedError("a loop may never end")
    counter, (begin, end) = meet(*(value_of(limit, scope) for limit in limits[:2]))
    counter = counter or (U32 if min(begin, end) >= 0 else I32)
    values: Any
    if kind == "group for":
        values = expect(scope.find(OWN_ITERATIONS), Function).call((), [begin, end])
    else:
        values = range(begin, end, step) if (step := integer(limits[2], scope)) > 0 else ()
    yield from ({name: Number(counter, value)} for value in values)


def chosen_arm(statement: Term, scope: Scope) -> Term:
    subject = integer(statement.parts[0], scope)
    for _, _, (body, *patterns) in statement.parts[1:]:
        if any(pattern.text == "_" or integer(pattern, scope) == subject for pattern in patterns):
            return body
    return statement.parts[-1].parts[0]


def execute(statement: Term, scope: Scope) -> Exit | None:
    kind, text, parts = statement
    match kind:
        case "let" | "var" | "shared" | "const" | "type":
            scope.names[text] = initial_value(statement, scope)
        case "assign":
            target = places(parts[0], scope)
            old = loaded(target) if text else None
            value = value_of(parts[1], scope)
            assign(target, binary(text, old, value) if text else value)
        case "block":
            return execute_all(parts, Scope(scope))
        case "if":
            return execute(parts[1 if integer(parts[0], scope) else 2], scope)
        case "unpack":
            values = expect(initial_value(parts[0], scope), tuple)
            scope.names.update(zip((name.text for name in parts[1:]), values, strict=True))
        case "for" | "group for" | "while":
            for names in turns(statement, scope):
                leaving = execute_all(parts[0].parts, Scope(scope, names))
                if leaving and leaving.kind != "continue":
                    return leaving if leaving.kind == "return" else None
        case "match":
            return execute(chosen_arm(statement, scope), scope)
        case "return" | "break" | "continue":
            return Exit(kind, evaluate(parts[0], scope) if parts else None)
        case _:
            call(statement, scope, is_statement=True)
    return None
