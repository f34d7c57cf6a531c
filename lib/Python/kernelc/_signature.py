"""Binds a call's arguments to a kernel's parameters, and works out the outputs that it leaves out.

It needs only the arrays' shapes and types, so it serves a launch and a framework's tracer alike. A
size may be symbolic, such as a torch.SymInt: it is only passed on and compared.
"""

from __future__ import annotations

import difflib
import keyword
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelc import _deduction, _native, _types
from kernelc._errors import ArgumentError, CompileError
from kernelc._parameters import Parameter, parameters_of

if TYPE_CHECKING:
    from kernelc._module import Kernel

#: The keywords of a launch itself.
OPTIONS = ("grid", "device")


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


def python_names(names: Sequence[str]) -> list[str]:
    """The keyword for each name. One that Python or a launch has taken ends in an underscore."""
    result = []
    for name in names:
        spelled = name
        while (
            keyword.iskeyword(spelled)
            or spelled in OPTIONS
            or (spelled != name and spelled in names)
        ):
            spelled += "_"
        result.append(spelled)
    return result


def unknown_keyword(kernel: str, name: str, known: Sequence[str]) -> ArgumentError:
    close = difflib.get_close_matches(name, [*known, *OPTIONS], 1)
    advice = f"did you mean '{close[0]}'?" if close else f"it has: {', '.join(known) or 'none'}"
    return ArgumentError(f"'{kernel}' has no parameter '{name}'; {advice}")


def bind_arguments(
    kernel: Kernel, arguments: Sequence[Any], keywords: Mapping[str, Any]
) -> tuple[Kernel, tuple[Any, ...]]:
    """`Call.kernel` and `Call.arguments`, for which the arguments are not looked into."""
    parameters = kernel.parameters
    if len(arguments) > len(parameters):
        raise ArgumentError(
            f"'{kernel.name}' takes {len(parameters)} arguments, not {len(arguments)}"
        )
    names = python_names([parameter.name for parameter in parameters])
    bound = [*arguments, *[None] * (len(parameters) - len(arguments))]
    generics = {}
    for name, value in keywords.items():
        if name not in names:
            generics[name] = value
        elif (position := names.index(name)) < len(arguments):
            raise ArgumentError(f"'{kernel.name}' was given '{name}' twice")
        else:
            bound[position] = value
    for parameter, value in zip(parameters, bound, strict=True):
        if value is None and parameter.default is None and not parameter.is_mutable:
            raise ArgumentError(f"'{kernel.name}' was given no argument for '{parameter}'")
    return kernel.specialize(**generics) if generics else kernel, tuple(bound)


def instance_for(
    kernel: _native.Kernel, types: Sequence[str], numbers: Sequence[str]
) -> _native.Kernel:
    """The instance that a launch picks, from a type or "" for each parameter.

    `numbers` are the types that plain numbers have by default. As in a launch, they count one by
    one, and only while the rest leaves a generic parameter open.
    """
    declared = [parameter.type for parameter in parameters_of(kernel)]
    known = list(types)
    while True:
        try:
            return _native.kernel_specialize(kernel, known)
        except (ArgumentError, CompileError):
            decided = {text for text, type in zip(declared, known, strict=True) if type}
            open_ = [i for i, type in enumerate(numbers) if type and declared[i] not in decided]
            if not open_:
                raise
            known[open_[0]] = numbers[open_[0]]


def size_sources(
    kernel: str, parameters: Sequence[Parameter], is_given: Sequence[bool], position: int
) -> list[int | tuple[int, int]]:
    """Each size of an output: a number, or the parameter and the dimension that have it too."""
    output = parameters[position]
    start = f"'{kernel}' was given no argument for '{output}', and cannot allocate it"
    if not output.shape:
        raise ArgumentError(
            f"{start}: nothing says how long a flat buffer is. Pass it, or declare it as a tensor, "
            f"such as [n]mut {output.type}"
        )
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


def _number_type(value: Any) -> str:
    if getattr(value, "shape", None) == ():
        return _types.resolve(value.dtype).name
    # PyTorch's symbolic numbers are no subclasses of Python's.
    kind = type(value).__name__.removeprefix("Sym").lower()
    return {"bool": "bool", "int": "i32", "float": "f32"}.get(kind, "")


def _instance(kernel: Kernel, arguments: Sequence[Any]) -> _native.Kernel:
    facts: list[tuple[str, tuple[int, ...] | None]] = []
    numbers = []
    for parameter, value in zip(kernel.parameters, arguments, strict=True):
        numbers.append("" if parameter.is_buffer else _number_type(value))
        if value is None or not parameter.is_buffer:
            facts.append(("", None))
            continue
        type = _array_type(parameter, value)
        is_open = hasattr(value, "dtype") and _types.resolve(type).kind != _types.Kind.VECTOR
        # The size of a vector or an array is never symbolic.
        sizes = tuple(size if isinstance(size, int) else 0 for size in value.shape)
        facts.append((type, sizes if is_open else None))
    deduce = _deduction.deducer(kernel._handle, kernel._given_generics)
    types = [type for type, _ in facts]
    if deduce:
        types = [new if old else "" for old, new in zip(types, deduce(tuple(facts)), strict=True)]
    return instance_for(kernel._handle, types, numbers)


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
    instance = _instance(kernel, bound)
    parameters = parameters_of(instance)
    is_given = [value is not None for value in bound]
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
            element = _types.dtype(parameter.type)
            whole = (*shape, *element.shape)
            outputs.append(Output(position, parameter.name, whole, element.base, parameter.type))
    return Call(kernel, bound, tuple(outputs), instance, tuple(parameters))
