"""Picks a kernel's instance as a launch does, and says in Python's words why there is none."""

from __future__ import annotations

import itertools
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple, NoReturn

from kernelc import _native, _types
from kernelc._errors import ArgumentError, CompileError, Error, InstanceError
from kernelc._parameters import generics_of, parameters_of

if TYPE_CHECKING:
    from kernelc._module import Kernel


class Hint(NamedTuple):
    """What one argument says about its parameter's type."""

    #: "" if it says nothing.
    type: str = ""
    #: A number's type counts only while the other arguments leave a generic parameter open.
    is_number: bool = False
    is_complex: bool = False


#: A generic parameter, or a vector or array of one.
_LANES = re.compile(r"(?:\[[^\]]+\])*(?:(?:vec|mat)<)?(\w+)(?:,.*>)?")
#: Nothing is deduced through these.
_DERIVED = re.compile(r"\b(?:compute|bits)<[^>]*>")


def _mismatch(kernel: _native.Kernel, hints: Sequence[Hint], unknown: set[str]) -> str | None:
    uses = [
        (parameter, match[1], _types.resolve(hint.type))
        for parameter, hint in zip(parameters_of(kernel), hints, strict=True)
        if parameter.is_buffer and hint.type
        if (match := _LANES.fullmatch(parameter.type.replace(" ", ""))) and match[1] in unknown
    ]
    for (first, generic, held), (second, other, other_held) in itertools.combinations(uses, 2):
        is_same = held == other_held if first.type == second.type else held.lane == other_held.lane
        if generic == other and not is_same:
            return (
                f"parameter '{second.name}' of '{_native.kernel_name(kernel)}': the array holds "
                f"{other_held.name}, but '{first.name}' holds {held.name}, and both depend on "
                f"{generic}"
            )
    return None


def _explain(kernel: _native.Kernel, hints: Sequence[Hint], diagnostics: str) -> Error:
    """The error for a kernel that did not compile for those arguments."""
    generics = generics_of(kernel)
    if not generics:
        return CompileError(diagnostics)
    unknown = [generic for generic in generics if generic.given is None]
    if message := _mismatch(kernel, hints, {generic.name for generic in unknown}):
        return ArgumentError(message)
    declared = " ".join(
        _DERIVED.sub("", parameter.type)
        for parameter, hint in zip(parameters_of(kernel), hints, strict=True)
        if hint.type
    )
    for generic in unknown:
        if generic.default is None and generic.name not in re.findall(r"\w+", declared):
            return ArgumentError(
                f"nothing says what generic parameter '{generic.name}' of "
                f"'{_native.kernel_name(kernel)}' is; give {generic.name}=... to the call or to "
                "specialize()"
            )
    return InstanceError(diagnostics)


def refuse(kernel: Kernel, hints: Sequence[tuple[str, bool, bool]], diagnostics: str) -> NoReturn:
    """For a launch that the compiler has refused."""
    raise _explain(kernel._handle, [Hint(*hint) for hint in hints], diagnostics)


def instance_for(kernel: _native.Kernel, hints: Sequence[Hint] = ()) -> _native.Kernel:
    """From a hint for each parameter, less any at the end."""
    declared = [parameter.type for parameter in parameters_of(kernel)]
    hints = [*hints, *[Hint()] * (len(declared) - len(hints))]
    known = ["" if hint.is_number else hint.type for hint in hints]
    while True:
        try:
            return _native.kernel_specialize(kernel, known)
        except (ArgumentError, CompileError) as error:
            decided = {text for text, type in zip(declared, known, strict=False) if type}
            numbers = [
                position
                for position, hint in enumerate(hints)
                if hint.is_number and hint.type and declared[position] not in decided
            ]
            if numbers:
                known[numbers[0]] = hints[numbers[0]].type
            elif isinstance(error, CompileError):
                raise _explain(kernel, hints, str(error)) from None
            else:
                raise
