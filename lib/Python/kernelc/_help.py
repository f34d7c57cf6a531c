"""What `inspect.signature` and `help` show of a kernel."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Sequence
from typing import Any

from kernelc import _native
from kernelc._parameters import OPTIONS, Parameter, Source, generics_of, keywords_of, parameters_of


class PerKernel:
    """An attribute that is worked out for each kernel on demand, and is `default` on the class."""

    def __init__(self, describe: Callable[[_native.Kernel], object], default: object) -> None:
        self._describe, self._default = describe, default

    def __get__(self, kernel: Any, owner: type | None = None) -> Any:
        return self._default if kernel is None else self._describe(kernel._handle)


def _value_of(text: str) -> Any:
    if text in ("true", "false"):
        return text == "true"
    if re.fullmatch(r"-?\d+", text):
        return int(text)
    return float(text) if re.fullmatch(r"-?\d+(\.\d+)?(e[-+]?\d+)?", text) else Source(text)


def _may_be_left_out(parameter: Parameter, parameters: Sequence[Parameter]) -> bool:
    """Whether another argument may give each of its sizes that is not fixed."""
    others = {size for other in parameters if other is not parameter for size in other.shape}
    return (
        parameter.is_mutable
        and bool(parameter.shape)
        and all(size in others or not size.islower() for size in parameter.shape)
    )


def signature_of(kernel: _native.Kernel) -> inspect.Signature:
    parameters, generics = parameters_of(kernel), generics_of(kernel)
    names = iter(keywords_of(kernel))
    described = []
    for parameter in parameters:
        default: Any = None if _may_be_left_out(parameter, parameters) else inspect.Parameter.empty
        if parameter.default is not None:
            default = _value_of(parameter.default)
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        annotation = Source(parameter.declared_type)
        described.append(
            inspect.Parameter(next(names), kind, default=default, annotation=annotation)
        )
    defaults = [generic.given or generic.default for generic in generics]
    for name, text in zip([*names, *OPTIONS], [*defaults, None, None], strict=True):
        default = None if text is None else _value_of(text)
        described.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
    # Unlike a function's, a required parameter may follow an output that is optional.
    return inspect.Signature(described, __validate_parameters__=False)


def document(kernel: _native.Kernel) -> str:
    parameters = parameters_of(kernel)
    lines = [f"{_native.kernel_name(kernel)}{signature_of(kernel)}", ""]
    lines.append("Launches the kernel where its arrays are. Arguments go by position or keyword.")
    if outputs := [p.name for p in parameters if _may_be_left_out(p, parameters)]:
        lines.append(f"Allocated and returned if left out: {', '.join(outputs)}.")
    if generics := [generic.name for generic in generics_of(kernel) if generic.given is None]:
        lines.append(f"Generic, and deduced or defaulted if left out: {', '.join(generics)}.")
    return "\n".join(lines)
