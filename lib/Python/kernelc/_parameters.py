"""What a kernel says of its parameters."""

from __future__ import annotations

import dataclasses
import keyword
from collections.abc import Sequence
from typing import NamedTuple

from kernelc import _native

#: The keywords of a launch itself.
OPTIONS = ("grid", "device")


class Parameter(NamedTuple):
    name: str
    #: The value's type or the elements', as the source has it while it is generic.
    type: str
    is_buffer: bool
    is_mutable: bool
    #: A tensor's dimensions as the source has them, such as ("m", "3"). Empty for anything else.
    shape: tuple[str, ...] = ()
    #: As the source has it, if there is one.
    default: str | None = None

    @property
    def declared_type(self) -> str:
        """Such as "[m, n]mut f32"."""
        shape = f"[{', '.join(self.shape)}]" if self.is_buffer else ""
        return f"{shape}{'mut ' if self.is_mutable else ''}{self.type}"

    def __str__(self) -> str:
        """Its declaration, such as "y: [m, n]mut f32"."""
        default = "" if self.default is None else f" = {self.default}"
        return f"{self.name}: {self.declared_type}{default}"


class Generic(NamedTuple):
    name: str
    #: As the source has it, if there is one.
    default: str | None
    #: By the kernel's name or by specialize().
    given: str | None


@dataclasses.dataclass(frozen=True, repr=False)
class Source:
    """A type or a default in a signature, as the source has it. As an argument, it is left out."""

    text: str

    def __repr__(self) -> str:
        return self.text


def parameters_of(kernel: _native.Kernel) -> list[Parameter]:
    return [Parameter(*row) for row in _native.kernel_parameters(kernel)]


def generics_of(kernel: _native.Kernel) -> list[Generic]:
    return [Generic(*row) for row in _native.kernel_generics(kernel)]


def python_names(names: Sequence[str]) -> list[str]:
    """The keyword for each name. One that Python or a launch has taken ends in an underscore."""
    result: list[str] = []
    for name in names:
        # Names from IR can be any text.
        spelled = name if name.isidentifier() else f"_{len(result)}"
        while (
            keyword.iskeyword(spelled)
            or spelled in OPTIONS
            or (spelled != name and spelled in names)
        ):
            spelled += "_"
        result.append(spelled)
    return result


def keywords_of(kernel: _native.Kernel) -> list[str]:
    """Those of the parameters, and then of the generic parameters."""
    described: list[Parameter | Generic] = [*parameters_of(kernel), *generics_of(kernel)]
    return python_names([item.name for item in described])
