"""Binds a call's arguments to a kernel's parameters, and works out the outputs that it leaves out.

It needs only the arrays' shapes and types, so it serves a launch and a framework's tracer alike. A
size may be symbolic, such as a torch.SymInt: it is only passed on and compared.
"""

from __future__ import annotations

import difflib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelc import _native, _types
from kernelc._errors import ArgumentError
from kernelc._instances import Hint, instance_for
from kernelc._parameters import (
    OPTIONS,
    Parameter,
    Source,
    generics_of,
    keywords_of,
    parameters_of,
    python_names,
)

if TYPE_CHECKING:
    from kernelc._module import Kernel

__all__ = ["OPTIONS", "Call", "Output", "bind", "bind_arguments", "python_names", "size_sources"]


class Output(NamedTuple):
    """A `mut` tensor that a call leaves out."""

    #: Of its parameter.
    position: int
    name: str
    #: Of the array to allocate: the tensor's sizes, and then the axes of a vector or an array.
    shape: tuple[Any, ...]
    #: Of that array. `str(dtype)` is PyTorch's and JAX's name for it too.
    dtype: np.dtype[Any]
    #: The language's name for the tensor's elements.
    type: str


class Call(NamedTuple):
    #: With the generic parameters that were given by keyword.
    kernel: Kernel
    #: One for each parameter: None for an output that is left out, and for a default value.
    arguments: tuple[Any, ...]
    #: In the order of the parameters. A kernel may read one, or write only a part, so whoever
    #: allocates one fills it with zeros.
    outputs: tuple[Output, ...]
    #: The instance that the arguments select, and its parameters, whose types are all known.
    instance: _native.Kernel
    parameters: tuple[Parameter, ...]


def _with_generics(kernel: Kernel, keywords: Mapping[str, Any]) -> Kernel:
    names, generics = keywords_of(kernel._handle), generics_of(kernel._handle)
    by_keyword = dict(zip(names[len(names) - len(generics) :], generics, strict=True))
    given = {}
    for name, value in keywords.items():
        if name not in by_keyword:
            close = difflib.get_close_matches(name, [*names, *OPTIONS], 1)
            advice = f"did you mean '{close[0]}'?" if close else f"it has: {', '.join(names)}"
            raise ArgumentError(f"'{kernel.name}' has no parameter '{name}'; {advice}")
        if value is not None and not isinstance(value, Source):
            given[by_keyword[name].name] = value
    if not given:
        return kernel
    variant = kernel.specialize(**given)
    # What the kernel's name gives, as in module["scale<f32>"], overrules a definition.
    defined = dict(variant._selection.defines)
    for generic in generics_of(variant._handle):
        if generic.name in given and generic.given not in (None, defined[generic.name]):
            raise ArgumentError(
                f"'{kernel._selection.name}' has {generic.name}={generic.given} in its name, but "
                f"was given {generic.name}={defined[generic.name]}"
            )
    return variant


def add_variant(kernel: Kernel, key: tuple[Any, ...]) -> Kernel:
    """The kernel for a launch's `key`, which has a name, a value and its type for each generic."""
    values = key[1::3]
    variant = _with_generics(kernel, dict(zip(key[::3], values, strict=True)))

    def is_told_by_equality(value: Any) -> bool:
        if isinstance(value, (float, np.floating)):
            return abs(float(value)) > 0
        return type(value).__hash__ is not None and not getattr(value, "names", None)

    # 0.0 equals -0.0, a NaN equals nothing, and two structs with the same fields have equal dtypes.
    if all(map(is_told_by_equality, values)):
        kernel._variants[key] = variant
    return variant


def bind_arguments(
    kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Kernel, tuple[Any, ...]]:
    """`Call.kernel` and `Call.arguments`, for which the arguments are not looked into."""
    parameters = kernel.parameters
    if len(arguments) > len(parameters):
        declarations = ", ".join(map(str, parameters))
        raise ArgumentError(
            f"'{kernel.name}' takes at most {len(parameters)} arguments, not {len(arguments)}: "
            f"({declarations})"
        )
    names = keywords_of(kernel._handle)[: len(parameters)]
    bound = [*arguments, *[None] * (len(parameters) - len(arguments))]
    generics = {}
    for name, value in keywords.items():
        if name not in names:
            generics[name] = value
        elif (position := names.index(name)) < len(arguments):
            raise ArgumentError(f"'{kernel.name}' was given '{name}' by position and by keyword")
        else:
            bound[position] = value
    kernel = _with_generics(kernel, generics) if generics else kernel
    for parameter, name, value in zip(parameters, names, bound, strict=True):
        if value is None and parameter.default is None and not parameter.is_mutable:
            advice = "" if name == parameter.name else f"; its keyword is '{name}'"
            raise ArgumentError(_missing(kernel.name, parameter) + advice)
    return kernel, tuple(None if isinstance(value, Source) else value for value in bound)


def refuse_call(kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> None:
    """Says why the extension could not bind a launch's arguments."""
    bind_arguments(kernel, arguments, {k: v for k, v in keywords.items() if k not in OPTIONS})


def _missing(kernel: str, parameter: Parameter) -> str:
    return f"'{kernel}' was given no argument for '{parameter.name}' ({parameter.declared_type})"


def _refuse_flat(kernel: str, output: Parameter) -> None:
    if not output.shape:
        raise ArgumentError(
            f"{_missing(kernel, output)}, and nothing says how long a flat buffer is. "
            f"Pass it, or declare it as a tensor, such as [n]mut {output.type}"
        )


def refuse_flat_outputs(kernel: Kernel, is_given: Sequence[bool]) -> None:
    """This comes before deduction, which would only miss the types of those."""
    for parameter, is_present in zip(kernel.parameters, is_given, strict=True):
        if parameter.is_mutable and not is_present:
            _refuse_flat(kernel.name, parameter)


def array_element(type: str, hints: Sequence[Hint]) -> np.dtype[Any]:
    """The dtype of an output's element. It is complex if an input of that type is."""
    if any(hint.is_complex and hint.type == type for hint in hints):
        return _types.COMPLEX[type]
    return _types.named_dtype(_types.resolve(type))


def size_sources(
    kernel: str, parameters: Sequence[Parameter], is_given: Sequence[bool], position: int
) -> list[int | tuple[int, int]]:
    """Each size of an output: a number, or the parameter and the dimension that have it too."""
    output = parameters[position]
    _refuse_flat(kernel, output)
    start = f"{_missing(kernel, output)}, and cannot allocate it"
    sources: list[int | tuple[int, int]] = []
    for size in output.shape:
        places = [
            (index, parameter.shape.index(size))
            for index, parameter in enumerate(parameters)
            if is_given[index] and size in parameter.shape
        ]
        if not size.isdigit() and not places:
            raise ArgumentError(f"{start}: no other argument gives the size '{size}'")
        sources.append(int(size) if size.isdigit() else places[0])
    return sources


def _array_type(parameter: Parameter, array: Any) -> str:
    if isinstance(getattr(array, "type", None), str):
        return str(array.type)
    if not hasattr(array, "shape") or not hasattr(array, "dtype"):
        raise ArgumentError(
            f"parameter '{parameter.name}' takes an array, not {type(array).__name__}"
        )
    return _types.resolve(array.dtype).name


def _value_hint(value: Any) -> Hint:
    if getattr(value, "shape", None) == ():
        return Hint(_types.resolve(value.dtype).name, is_number=True)
    # PyTorch's symbolic numbers are no subclasses of Python's.
    kind = type(value).__name__.removeprefix("Sym").lower()
    return Hint({"bool": "bool", "int": "i32", "float": "f32"}.get(kind, ""), kind != "bool")


def _hints(kernel: Kernel, arguments: Sequence[Any]) -> list[Hint]:
    hints = []
    facts: list[tuple[str, tuple[int, ...] | None]] = []
    for parameter, value in zip(kernel.parameters, arguments, strict=True):
        if value is None or not parameter.is_buffer:
            hints.append(_value_hint(value))
            facts.append(("", None))
            continue
        type, has_lanes = _array_type(parameter, value), hasattr(value, "dtype")
        hints.append(Hint(type, is_complex=has_lanes and type in _types.COMPLEX))
        # The size of a vector or an array is never symbolic.
        sizes = tuple(size if isinstance(size, int) else 0 for size in value.shape)
        facts.append((type, sizes if has_lanes and not hints[-1].is_complex else None))
    if not kernel._deduce:
        return hints
    return [
        hint._replace(type=type) if fact[1] is not None else hint
        for hint, fact, type in zip(hints, facts, kernel._deduce(tuple(facts)), strict=True)
    ]


def _check_array(
    kernel: str, parameter: Parameter, array: Any, sizes: dict[str, tuple[Any, str]]
) -> None:
    """`sizes` has each named size so far, with the argument that gave it."""
    place = f"parameter '{parameter.name}' of '{kernel}'"
    held, wanted = _types.resolve(_array_type(parameter, array)), _types.resolve(parameter.type)
    is_record = held.kind == wanted.lane.kind == _types.Kind.STRUCT
    if held not in (wanted, wanted.lane) and not is_record:
        raise ArgumentError(
            f"{place}: the array holds {held.name}, but the type must be {wanted.name}"
        )
    if not parameter.shape:
        return
    lanes = () if held == wanted else _types.dtype(wanted.name).shape
    declared, shape = (*parameter.shape, *map(str, lanes)), list(array.shape)
    given = f"is [{', '.join(declared)}] and was given {shape}"
    if len(shape) != len(declared):
        raise ArgumentError(f"{place} {given}, which has another number of dimensions")
    for name, size in zip(declared, shape, strict=True):
        if name.isdigit() and size != int(name):
            raise ArgumentError(f"{place} {given}")
        if name in sizes and size != sizes[name][0]:
            raise ArgumentError(f"{place} {given}, but {sizes[name][1]}")
        sizes.setdefault(name, (size, f"'{parameter.name}' {given}"))


def bind(kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Call:
    """What `kernel(*arguments, **keywords)` comes to. `keywords` has no `grid` or `device`.

    An array is anything with a `shape` and a NumPy or PyTorch `dtype`, such as a fake tensor or a
    tracer. Types and shapes are checked; `@require` is left to the launch.
    """
    kernel, bound = bind_arguments(kernel, arguments, keywords)
    is_given = [value is not None for value in bound]
    refuse_flat_outputs(kernel, is_given)
    hints = _hints(kernel, bound)
    instance = instance_for(kernel._handle, hints)
    parameters = parameters_of(instance)
    sizes: dict[str, tuple[Any, str]] = {}
    outputs = []
    for parameter, value in zip(parameters, bound, strict=True):
        if parameter.is_buffer and value is not None:
            _check_array(kernel.name, parameter, value, sizes)
    for position, parameter in enumerate(parameters):
        if parameter.is_mutable and not is_given[position]:
            shape = [
                source if isinstance(source, int) else bound[source[0]].shape[source[1]]
                for source in size_sources(kernel.name, parameters, is_given, position)
            ]
            element = array_element(parameter.type, hints)
            whole = (*shape, *element.shape)
            outputs.append(Output(position, parameter.name, whole, element.base, parameter.type))
    return Call(kernel, bound, tuple(outputs), instance, tuple(parameters))
