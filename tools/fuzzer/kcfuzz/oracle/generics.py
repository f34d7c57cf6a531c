"""Gives a routine's generic parameters their arguments: written out, deduced, or the defaults."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from .builtins import Function
from .errors import InvalidError, expect
from .evaluate import Scope, type_named, value_of
from .memory import Place, View
from .operations import convert, type_of, widest
from .syntax import ABSENT, Routine, Term
from .types import Number, Struct, Type


def deduce(pattern: Term, value: object) -> Iterator[tuple[str, object]]:
    """The names in a parameter's type, each with what the argument makes of it."""
    match pattern:
        case Term("path", name, ()) if not isinstance(value, Number) or value.type:
            yield name, type_of(value)
        case Term("tuple", _, parts):
            for part, each in zip(parts, expect(value, tuple), strict=True):
                yield from deduce(part, each)
        case Term("path", "mat", (element, rows, columns)):
            yield columns.text, Number(None, View.of(value).length)
            yield from deduce(Term("path", "vec", (element, rows)), View.of(value).at(0))
        case Term("inout", _, (type_,)):
            yield from deduce(type_, value)
        case Term("view type" | "tensor type", _, (element, *_)):
            yield from deduce(element, Place(View.of(value).element, None))
        case Term("array type", _, (element, length)) | Term("path", "vec", (element, length)):
            yield length.text, Number(None, View.of(value).length)
            yield from deduce(element, View.of(value).at(0))
        case Term("path", _, names) | Term("field", _, (_, *names)) if isinstance(value, Place):
            if isinstance(value.type, Struct):
                yield from zip((name.text for name in names), value.type.arguments, strict=False)


def with_signature(function: Function, signature: Term, scope: Scope) -> Function:
    """A function argument is called through the parameter's own types, converting both ways."""
    result, *types = (type_named(part, scope) for part in signature.parts)

    def call(_: Sequence[object], values: Sequence[object]) -> object:
        if len(values) != len(types):
            raise InvalidError(f"the function takes {len(types)} arguments")
        return convert(function.call((), [*map(convert, values, types)]), result)

    return Function(call)


def bind(routine: Routine, file: Scope, given: Sequence[object], values: Sequence[object]) -> Scope:
    """The scope of the generic parameters. It lies in the routine's file, never the caller's."""
    if len(given) > len(routine.generics) or len(values) > len(routine.parameters):
        raise InvalidError("a call has the wrong number of arguments")
    deduced = defaultdict(list)
    for parameter, value in (
        zip(routine.parameters, values, strict=False) if routine.generics else ()
    ):
        for name, argument in deduce(parameter.parts[0], value):
            deduced[name].append(argument)

    scope = Scope(file)
    for position, (_, name, (type_, default)) in enumerate(routine.generics):
        if position < len(given) and given[position] is not None:
            argument = given[position]
        elif deduced[name] and type_ is ABSENT:
            argument = widest([expect(each, Type) for each in deduced[name]])
        elif deduced[name]:
            argument = deduced[name][0]
        else:
            argument = value_of(default, scope)
        if type_ is ABSENT:
            scope.names[name] = expect(argument, Type)
        elif type_.kind == "fn type":
            scope.names[name] = with_signature(expect(argument, Function), type_, scope)
        else:
            scope.names[name] = convert(argument, type_named(type_, scope))
    return scope
