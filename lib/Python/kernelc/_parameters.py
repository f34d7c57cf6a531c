"""What a kernel says of its parameters."""

from __future__ import annotations

from typing import NamedTuple

from kernelc import _native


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

    def __str__(self) -> str:
        """Its declaration, such as "y: [m, n]mut f32"."""
        shape = f"[{', '.join(self.shape)}]" if self.is_buffer else ""
        default = "" if self.default is None else f" = {self.default}"
        return f"{self.name}: {shape}{'mut ' if self.is_mutable else ''}{self.type}{default}"


def parameters_of(kernel: _native.Kernel) -> list[Parameter]:
    return [Parameter(*row) for row in _native.kernel_parameters(kernel)]
