"""Finds the element types of arrays that are given for generic vectors, arrays and structs.

The compiler deduces generic parameters from element types, but an array says only what its lanes
are: f32, for a parameter `[]vec<T, 8>`. So the lanes are grouped as the declaration says, and the
instance that this selects has the last word.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable

from kernelc import _native, _types
from kernelc._errors import ArgumentError, CompileError
from kernelc._parameters import parameters_of

#: For each argument its type, or "", and its shape if it is an array for a generic parameter.
Facts = tuple[tuple[str, tuple[int, ...] | None], ...]

_ARRAY = re.compile(r"\[(?P<size>[^\]]+)\](?P<inner>.+)")
_VECTOR = re.compile(r"vec<.+,(?P<size>[^,]+)>")
_MATRIX = re.compile(r"mat<(?P<lane>.+),(?P<rows>[^,]+),(?P<columns>[^,]+)>$")
_LANE_COUNTS = (2, 3, 4, 8, 16)


def _grouped(declared: str, lane: str, shape: tuple[int, ...], guess: int) -> str:
    """A size that the declaration only names is that of the array's axis, or else `guess`."""
    sizes = []
    declared = _MATRIX.sub(r"[\g<columns>]vec<\g<lane>,\g<rows>>", declared.replace(" ", ""))
    while match := _ARRAY.fullmatch(declared):
        sizes.append(match["size"])
        declared = match["inner"]
    if vector := _VECTOR.fullmatch(declared):
        sizes.append(vector["size"])
    axes = shape[len(shape) - len(sizes) :] if len(shape) > len(sizes) else (0,) * len(sizes)
    counts = [int(n) if n.isdigit() else axis or guess for n, axis in zip(sizes, axes, strict=True)]
    if vector:
        lanes = counts.pop()
        lane = f"vec<{lane},{lanes if lanes in _LANE_COUNTS else guess}>"
    return "".join(f"[{count}]" for count in counts) + lane


def _deduce(kernel: _native.Kernel, facts: Facts) -> list[str]:
    parameters = parameters_of(kernel)

    def hints(guess: int) -> list[str]:
        # A number speaks for its type only if nothing else does, which is left to the launch.
        return [
            ""
            if not p.is_buffer
            else lane
            if shape is None
            else _grouped(p.type, lane, shape, guess)
            for p, (lane, shape) in zip(parameters, facts, strict=True)
        ]

    def types_given(hints: list[str]) -> list[str]:
        try:
            instance = _native.kernel_specialize(kernel, hints)
        except (ArgumentError, CompileError):
            return hints
        return [parameter.type for parameter in parameters_of(instance)]

    # If the guess makes no difference, the size is a constant or has been given.
    first, second = hints(2), hints(4)
    types = types_given(first)
    others = types if first == second else types_given(second)
    for (name, declared, *_), type, other in zip(parameters, types, others, strict=True):
        if type != other:
            raise ArgumentError(
                f"parameter '{name}' of '{_native.kernel_name(kernel)}': the array's shape does "
                f"not give the size of {declared}; add an axis for it, or use specialize()"
            )
    return types


def _is_generic_aggregate(declared: str) -> bool:
    try:
        _types.resolve(declared)
    except ArgumentError:
        return not declared.isidentifier()
    return False


def _may_be_aggregate(generics: str) -> bool:
    words = re.findall(r"\[|\b[A-Za-z_]\w*", generics)
    return any(word not in (*_types.SCALARS, "true", "false", "_") for word in words)


def deducer(kernel: _native.Kernel, generics: Iterable[str]) -> Callable[[Facts], list[str]] | None:
    """None for a kernel whose arrays need no grouping. `generics` are those given."""
    buffers = [parameter.type for parameter in parameters_of(kernel) if parameter.is_buffer]
    if not any(map(_is_generic_aggregate, buffers)) and not any(map(_may_be_aggregate, generics)):
        return None
    return functools.lru_cache(maxsize=256)(functools.partial(_deduce, kernel))
