"""Runs expressions and statements, strictly from left to right.

`a[i].b[j]` names a place. Its indices are evaluated in order, and then it is read or written. Any
other operand is copied as soon as it has been evaluated, so a later call cannot change it.
"""

from dataclasses import dataclass

from .errors import InvalidError, expect
from .memory import U32, Array, Integer, Number, Place, Struct, Type, View
from .operations import (
    Function,
    array_of,
    binary,
    common_type,
    construct,
    convert,
    type_of,
    unary,
)
from .syntax import ABSENT, Term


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
class Returned:
    value: object


def value_of(term: Term, scope: Scope) -> object:
    result = evaluate(term, scope)
    return result.load() if isinstance(result, Place) else result


def integer(term: Term, scope: Scope) -> int:
    return expect(value_of(term, scope), Number).value


def type_named(term: Term, scope: Scope) -> Type:
    return expect(evaluate(term, scope), Type)


def generic_arguments(path: Term, scope: Scope) -> list[object]:
    return [None if part.text == "_" else value_of(part, scope) for part in path.parts]


def declared(value: object, type_: Term, scope: Scope) -> object:
    """What a name, parameter or result of that type holds, given the value or the array's place."""
    if type_.kind == "view type":
        view = View.of(value)
        if view.element != type_named(type_.parts[0], scope):
            raise InvalidError(f"a view of {view.element} does not fit")
        return view
    value = value.load() if isinstance(value, Place) else value
    return value if type_ is ABSENT else convert(value, type_named(type_, scope))


def evaluate(term: Term, scope: Scope) -> object:
    """Gives a Number, Place, View, Type or Function."""
    match term:
        case Term("number", digits):
            return Number(None, int(digits, 0))
        case Term("path", name, ()):
            return scope.find(name)
        case Term("path", "vec", (lane, lanes)):
            return Array(integer(lanes, scope), type_named(lane, scope), is_vector=True)
        case Term("path", name):
            function, given = expect(scope.find(name), Function), generic_arguments(term, scope)
            return Function(lambda _, values: function.call(given, values), function.references)
        case Term("array type", _, (length, element)):
            return Array(integer(length, scope), type_named(element, scope))
        case Term("index", _, (base, index)):
            return View.of(evaluate(base, scope)).at(integer(index, scope))
        case Term("field", name, (base,)):
            return expect(evaluate(base, scope), Place).member(name)
        case Term("slice", _, (base, begin, end)):
            view = View.of(evaluate(base, scope))
            first = 0 if begin is ABSENT else integer(begin, scope)
            return view.slice(first, view.length if end is ABSENT else integer(end, scope))
        case Term("unary", symbol, (operand,)):
            return unary(symbol, value_of(operand, scope))
        case Term("binary", "&&" | "||" as symbol, (left, right)):
            flag = expect(value_of(left, scope), Number)
            return flag if flag.value == (symbol == "||") else value_of(right, scope)
        case Term("binary", symbol, (left, right)):
            return binary(symbol, value_of(left, scope), value_of(right, scope))
        case Term("array", _, elements):
            return array_of([value_of(element, scope) for element in elements])
        case Term("record", _, (path, *members)):
            record = Place.zero(expect(evaluate(path, scope), Struct))
            for member in members:
                place = record.member(member.text)
                place.store(convert(value_of(member.parts[0], scope), place.type))
            return record
        case Term("call", _, (path, *arguments)):
            return call(evaluate(path, scope), arguments, scope)
    raise InvalidError(f"{term.kind} is no expression")


def call(callee: object, arguments: list[Term], scope: Scope) -> object:
    if isinstance(callee, Type):
        return construct(callee, [value_of(argument, scope) for argument in arguments])
    function = expect(callee, Function)
    values = [
        (evaluate if position in function.references else value_of)(argument, scope)
        for position, argument in enumerate(arguments)
    ]
    return function.call((), values)


def initial_value(declaration: Term, scope: Scope) -> object:
    """What the name of a `let`, `var`, `shared`, `const` or `type` stands for."""
    kind, _, (type_, initial) = declaration
    if initial is ABSENT:
        return Place.zero(type_named(type_, scope))
    value = declared(evaluate(initial, scope), type_, scope)
    if kind in ("const", "type") or not isinstance(value, Number):
        return value
    scalar = expect(type_of(value), Integer)
    place = Place.zero(scalar.compute if kind == "var" and type_ is ABSENT else scalar)
    place.store(convert(value, place.type))
    return place


def execute(statement: Term, scope: Scope) -> Returned | None:
    match statement:
        case Term("block", _, statements):
            inner = Scope(scope)
            return next(filter(None, (execute(each, inner) for each in statements)), None)
        case Term("let" | "var" | "shared" | "const" | "type", name):
            scope.names[name] = initial_value(statement, scope)
        case Term("assign", "", (target, source)):
            place = expect(evaluate(target, scope), Place)
            place.store(convert(value_of(source, scope), place.type))
        case Term("assign", symbol, (target, source)):
            place = expect(evaluate(target, scope), Place)
            place.store(convert(binary(symbol, place.load(), value_of(source, scope)), place.type))
        case Term("if", _, (condition, then, otherwise)):
            return execute(then if integer(condition, scope) else otherwise, scope)
        case Term("for", name, (*limits, body)):
            begin, end, step = (expect(value_of(limit, scope), Number) for limit in limits)
            counter = common_type(begin, end) or U32
            for i in range(begin.value, end.value, step.value) if step.value > 0 else ():
                if returned := execute(body, Scope(scope, {name: counter.wrap(i)})):
                    return returned
        case Term("return", _, (result,)):
            return Returned(None if result is ABSENT else evaluate(result, scope))
        case _:
            evaluate(statement, scope)
    return None
