"""How a launch allocates the `mut` tensors that are left out, in the library of its inputs.

The extension asks once for each combination of types, and keeps the answer. A kernel may read an
output or write only a part of it, so each starts as zeros unless the kernel is known to do neither.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from kernelc import _arrays, _signature, _types
from kernelc._arrays import Library
from kernelc._buffer import Buffer
from kernelc._errors import ArgumentError
from kernelc._instances import Hint, instance_for
from kernelc._parameters import parameters_of

if TYPE_CHECKING:
    from kernelc._module import Kernel

_Shape = tuple[int, ...]
_FIXED = -1


class Plan(NamedTuple):
    """The extension's OutputPlan."""

    position: int
    type: str
    #: For each axis a parameter and its dimension, or _FIXED and the size.
    sizes: list[tuple[int, int]]
    #: Both take the input that the output takes after, and then the shape or the argument.
    allocate: Callable[[Any, _Shape], Any]
    finish: Callable[[Any, Any], Any] | None


class _Foreign:
    """A Buffer as any library's array, which a launch takes on whichever Device it has chosen."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer = buffer
        self.__dlpack_device__ = buffer.__dlpack_device__

    def __dlpack__(self, **options: Any) -> object:
        return self.buffer.__dlpack__(**options)


def _on_gpu(type: str, model: Any, shape: _Shape) -> _Foreign:
    return _Foreign(
        _arrays.shared_device(f"cuda:{_arrays.ordinal_of(model)}").allocate(type, shape)
    )


def _in_library_of(dtype: np.dtype[Any], model: Any, output: Any) -> Any:
    """For a library that cannot be asked for memory to write to."""
    output = output.buffer if isinstance(output, _Foreign) else output
    if not hasattr(model, "__array_namespace__"):
        return output
    library = model.__array_namespace__()
    if isinstance(output, Buffer):
        result = library.from_dlpack(output)
        result = result.view(dtype)[..., 0] if dtype.kind == "c" else result
    else:
        result = library.asarray(output, device=model.device)
    if isinstance(result.dtype, np.dtype) and result.dtype != dtype:
        raise ArgumentError(
            f"{library.__name__} would turn an output of {dtype} into {result.dtype}; "
            "for JAX, set jax_enable_x64"
        )
    return result


def _cupy_array(create: str, dtype: np.dtype[Any], model: Any, shape: _Shape) -> Any:
    with model.device:
        return getattr(sys.modules["cupy"], create)(shape, dtype)


def _allocator(
    library: Library, dtype: np.dtype[Any], is_on_host: bool, create: str
) -> Callable[[Any, _Shape], Any] | None:
    """`create` is "zeros" or "empty". None if the library has no such type."""
    if library == Library.TORCH:
        torch = sys.modules["torch"]
        own = getattr(torch, str(dtype), None) if _types.resolve(dtype).bits >= 8 else None
        return own and functools.partial(getattr(torch.Tensor, f"new_{create}"), dtype=own)
    if library != Library.NUMPY and (dtype.names or _types.resolve(dtype).bits < 8):
        return None
    if library == Library.CUPY:
        return functools.partial(_cupy_array, create, dtype)
    if not is_on_host:
        if dtype.kind != "c":
            return functools.partial(_on_gpu, _types.resolve(dtype).name)
        return lambda model, shape: _on_gpu(_types.resolve(dtype).lane.name, model, (*shape, 2))
    new = getattr(np, create)
    return lambda _, shape: new(shape, dtype)


def _buffer(type: str, model: Buffer, shape: _Shape) -> Buffer:
    return model.device.allocate(type, shape)


def plan(
    kernel: Kernel, given: Sequence[tuple[str, bool, bool]], number: int, is_on_host: bool
) -> list[Plan]:
    """`number` is the Library of the input that the outputs take after."""
    hints, library = [Hint(*hint) for hint in given], Library(number)
    is_given = [bool(hint.type) for hint in hints]
    _signature.refuse_flat_outputs(kernel, is_given)
    parameters = parameters_of(instance_for(kernel._handle, hints))
    create = "empty" if kernel.name.partition("<")[0] in kernel._module._overwriting else "zeros"
    plans = []
    for position, parameter in enumerate(parameters):
        if not parameter.is_mutable or is_given[position]:
            continue
        sizes = [
            (_FIXED, source) if isinstance(source, int) else source
            for source in _signature.size_sources(kernel.name, parameters, is_given, position)
        ]
        if library == Library.OWN:
            buffer = functools.partial(_buffer, parameter.type)
            plans.append(Plan(position, parameter.type, sizes, buffer, None))
            continue
        element = _signature.array_element(parameter.type, hints)
        allocate = _allocator(library, element.base, is_on_host, create)
        if allocate is None:
            raise ArgumentError(
                f"'{kernel.name}' cannot allocate '{parameter}', since the inputs' library "
                "has no such type; pass its bytes in kernelc.view()"
            )
        is_foreign = library in (Library.JAX, Library.DLPACK)
        finish = functools.partial(_in_library_of, element.base) if is_foreign else None
        sizes += [(_FIXED, size) for size in element.shape]
        plans.append(Plan(position, parameter.type, sizes, allocate, finish))
    return plans
