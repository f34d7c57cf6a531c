"""Reads a PyTorch schema off a kernel's parameters."""

from __future__ import annotations

import ast
import contextlib
import math
from collections.abc import Collection
from typing import Any, NamedTuple

from kernelc import _native, _signature, _types
from kernelc._errors import ArgumentError, CompileError
from kernelc._module import Kernel
from kernelc._parameters import Parameter, generics_of, parameters_of


class Slot(NamedTuple):
    """A parameter of the kernel, as an argument or a result of the operator."""

    position: int
    #: Its keyword in Python.
    name: str
    parameter: Parameter


class Schema:
    """A `mut` tensor whose sizes follow from the arguments is a result, unless it is in `mutates`.

    Every other parameter is an argument, in the kernel's order.
    """

    def __init__(self, kernel: Kernel, mutates: Collection[str]) -> None:
        parameters = kernel.parameters
        names = _signature.python_names([parameter.name for parameter in parameters])
        slots = [Slot(*row) for row in zip(range(len(names)), names, parameters, strict=True)]
        for name in set(mutates) - {slot.name for slot in slots if slot.parameter.is_mutable}:
            raise ArgumentError(f"mutates names '{name}', no mut parameter of '{kernel.name}'")
        is_given = [not slot.parameter.is_mutable or slot.name in mutates for slot in slots]

        known = {size for slot in slots if is_given[slot.position] for size in slot.parameter.shape}

        def follows(slot: Slot) -> bool:
            sizes = slot.parameter.shape
            return bool(sizes) and all(size in known or _is_fixed(kernel, size) for size in sizes)

        self.names = names
        self.results = [slot for slot in slots if not is_given[slot.position] and follows(slot)]
        self.arguments = [slot for slot in slots if slot not in self.results]
        #: These two hold indices into `arguments`.
        self.tensors = [i for i, slot in enumerate(self.arguments) if slot.parameter.is_buffer]
        self.mutated = [i for i in self.tensors if self.arguments[i].parameter.is_mutable]
        #: None stands for no default, and for one that only the kernel can work out.
        self.defaults: tuple[Any, ...] = tuple(_literal(slot.parameter) for slot in self.arguments)
        if not self.tensors:
            raise ArgumentError(f"'{kernel.name}' needs a tensor argument to give it a device")
        self.types = [_schema_type(kernel, slot) for slot in self.arguments]

    def __str__(self) -> str:
        """Such as "(Tensor x, Tensor(a1!) y, float scale=1.0) -> ()"."""
        declarations = []
        for slot, type, default in zip(self.arguments, self.types, self.defaults, strict=True):
            if slot.parameter.default is None:
                declarations.append(f"{type} {slot.name}")
            else:
                declarations.append(f"{type}{'?' * (default is None)} {slot.name}={default!r}")
        results = ", ".join(f"Tensor {slot.name}" for slot in self.results)
        return f"({', '.join(declarations)}) -> ({results})"

    def completed(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The dispatcher drops the last arguments where they equal their defaults."""
        return arguments + self.defaults[len(arguments) :]


def _is_fixed(kernel: Kernel, size: str) -> bool:
    """Whether a size, as the source has it, is a constant and not the name of a dimension."""
    if not size.isidentifier() or size in [generic.name for generic in generics_of(kernel._handle)]:
        return True
    # Only an instance tells a named constant from a dimension, and any instance will do.
    declared = [parameter.type for parameter in kernel.parameters]
    for guess in ("", "f32", "i32"):
        types = [guess if type not in _types.SCALARS else "" for type in declared]
        with contextlib.suppress(ArgumentError, CompileError):
            instance = _native.kernel_specialize(kernel._handle, types)
            return all(size not in parameter.shape for parameter in parameters_of(instance))
    return False


def _literal(parameter: Parameter) -> bool | int | float | None:
    if parameter.default in ("true", "false"):
        return parameter.default == "true"
    try:
        value = ast.literal_eval(parameter.default or "")
    except (SyntaxError, ValueError):
        return None
    # A schema has no infinity, and no integer beyond 64 bits.
    if isinstance(value, float) and math.isfinite(value):
        return value
    return value if isinstance(value, int) and abs(value) < 2**63 else None


def _schema_type(kernel: Kernel, slot: Slot) -> str:
    parameter = slot.parameter
    if parameter.is_buffer:
        return f"Tensor(a{slot.position}!)" if parameter.is_mutable else "Tensor"
    try:
        type = _types.resolve(parameter.type)
    except ArgumentError:
        return "Scalar[]" if parameter.type.startswith(("vec<", "[")) else "Scalar"
    if type.lane.kind == _types.Kind.STRUCT or len(_types.dtype(type.name).shape) > 1:
        raise ArgumentError(
            f"parameter '{parameter}' of '{kernel.name}': an operator's values are numbers, "
            "vectors and arrays of numbers; pass this one's parts, or a tensor"
        )
    lane = type.lane.name
    scalar = "bool" if lane == "bool" else "SymInt" if lane[0] in "iu" else "float"
    return scalar if type == type.lane else f"{scalar}[]"
