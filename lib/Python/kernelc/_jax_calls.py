"""Turns the arguments of a JAX operator into a launch, and the arrays that it takes."""

from __future__ import annotations

import contextlib
import math
import operator
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kernelc import _native, _signature, _types, _xla
from kernelc._arrays import View
from kernelc._errors import ArgumentError
from kernelc._module import Kernel
from kernelc._parameters import Parameter, keywords_of
from kernelc._xla import Argument, Source


class Call(NamedTuple):
    launch: _xla.Launch
    operands: tuple[jax.Array, ...]
    #: With the generic parameters that the call gave.
    kernel: Kernel
    #: All that follows is by the keywords of parameters.
    operand_names: tuple[str, ...]
    result_names: tuple[str, ...]
    #: The values that were given, and are no operands.
    constants: dict[str, Any]
    #: The type of each `kernelc.view`.
    views: dict[str, str]


class _Elements(NamedTuple):
    """What `_signature.bind` is shown of a `kernelc.view`."""

    shape: tuple[int, ...]
    type: str


def parameter_keywords(kernel: Kernel) -> Sequence[str]:
    return keywords_of(kernel._handle)[: len(kernel.parameters)]


def make_call(
    kernel: Kernel,
    arguments: Sequence[Any],
    keywords: Mapping[str, Any],
    batch: str | None,
    grid_for: Callable[[dict[str, Any]], Any] | None,
) -> Call:
    """`batch` and `grid_for` are the operator's options."""
    names, keywords = parameter_keywords(kernel), dict(keywords)
    grid = keywords.pop("grid", None)
    if "device" in keywords:
        raise ArgumentError("an operator takes no device=, and runs where JAX puts its arrays")
    for name in keywords.keys() - names:
        _not_traced(keywords[name], f"the generic parameter '{name}' of '{kernel.name}'")
    kernel, given = _signature.bind_arguments(kernel, arguments, keywords)
    values, shown = list(given), list(given)
    for position, parameter in enumerate(kernel.parameters):
        if parameter.is_buffer and given[position] is not None:
            with _blaming(kernel, parameter):
                values[position], shown[position] = _array(parameter, given[position])
    bound = _signature.bind(kernel, shown, {})
    outputs = {output.position: output for output in bound.outputs}
    if grid is None and grid_for:
        results = {names[i]: jax.ShapeDtypeStruct(o.shape, o.dtype) for i, o in outputs.items()}
        grid = grid_for(dict(zip(names, values, strict=True)) | results)

    described, operands, constants = {}, {}, {}
    for position, (name, parameter) in enumerate(zip(names, bound.parameters, strict=True)):
        value = values[position]
        with _blaming(kernel, parameter):
            if position in outputs:
                argument = _output(parameter, outputs[position])
            elif parameter.is_buffer:
                source = Source.UPDATED if parameter.is_mutable else Source.INPUT
                sizes = _element_shape(parameter, shown[position])
                argument = Argument(source, sizes, value.shape, value.dtype)
            else:
                argument, value = _value(parameter, value)
        described[name] = argument._replace(is_joinable=parameter.shape[:1] == (batch,))
        if argument.is_operand:
            operands[name] = value
        elif argument.source == Source.CONSTANT:
            constants[name] = value
    key = _xla.register(kernel, bound.instance)
    return Call(
        _xla.Launch(key, _grid(kernel.name, grid), tuple(described.values())),
        _varying_alike(list(operands.values())),
        kernel,
        tuple(operands),
        tuple(name for name, argument in described.items() if argument.is_result),
        constants,
        {n: x.type for n, x in zip(names, shown, strict=True) if isinstance(x, _Elements)},
    )


@contextlib.contextmanager
def _blaming(kernel: Kernel, parameter: Parameter) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError, OverflowError) as error:
        raise ArgumentError(f"parameter '{parameter.name}' of '{kernel.name}': {error}") from None


def _not_traced(value: Any, what: str) -> None:
    if any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value)):
        raise ArgumentError(
            f"{what} must be known when the call is traced; "
            "give a Python value, or name it in static_argnames of jax.jit"
        )


def _grid(kernel: str, given: Any) -> tuple[int, ...]:
    if given is None:
        return ()
    _not_traced(given, f"the grid of '{kernel}'")
    with contextlib.suppress(TypeError, ValueError):
        sizes = tuple(map(operator.index, given if np.ndim(given) else [given]))
        if 1 <= len(sizes) <= 3 and all(0 <= size < 2**32 for size in sizes):
            return sizes
    raise ArgumentError("a grid is one to three integers from 0 to 2^32 - 1")


def _array(parameter: Parameter, value: Any) -> tuple[jax.Array, Any]:
    """The operand, and what stands for it where types and shapes are checked."""
    array = value.array if isinstance(value, View) else value
    if isinstance(array, (np.ndarray, np.generic)):
        _types.refuse_masked(array)
        if array.dtype.names:
            raise ArgumentError("JAX has no record arrays; pass kernelc.view() of the bytes")
        # A view is of the bytes, which narrowing would change.
        if isinstance(value, View):
            _require_dtype(array.dtype)
    elif isinstance(value, (int, float, complex)) and not (parameter.shape or parameter.is_mutable):
        # jit makes such a number an array, and the call should not need jit to work.
        array = jnp.asarray(value)
    elif not isinstance(array, jax.Array):
        raise ArgumentError(f"expected a JAX or NumPy array, not {type(array).__name__}")
    if not isinstance(array, jax.Array):
        array = jnp.asarray(array)
    if not all(isinstance(size, int) for size in array.shape):
        raise ArgumentError(f"the shape {array.shape} is symbolic, and an operator needs numbers")
    if isinstance(value, View):
        return array, _Elements(_viewed_shape(parameter, array, value.type), value.type)
    _types.resolve(array.dtype)
    return array, array


def _viewed_shape(parameter: Parameter, array: jax.Array, name: str) -> tuple[int, ...]:
    """As in a launch, the last axes merge until they hold whole elements."""
    type, shape = _types.resolve(name), list(array.shape)
    bits = _types.resolve(array.dtype).bits * (shape.pop() if shape else 1)
    while bits % type.bits and shape:
        bits *= shape.pop()
    if bits % type.bits:
        raise ArgumentError(
            f"the array's {bits} bits are no multiple of the {type.bits} in one {type.name}"
        )
    has_spare_axis = len(shape) >= len(parameter.shape) if parameter.shape else bool(type.members)
    if bits == type.bits and shape and has_spare_axis:
        return tuple(shape)
    return (*shape, bits // type.bits)


def _element_shape(parameter: Parameter, array: Any) -> tuple[int, ...]:
    if parameter.shape:
        return tuple(array.shape[: len(parameter.shape)])
    is_whole = isinstance(array, _Elements) or jnp.iscomplexobj(array)
    return tuple(_native.fold_lanes(array.shape, "u8" if is_whole else parameter.type))


def _require_dtype(dtype: np.dtype[Any]) -> None:
    if jax.dtypes.canonicalize_dtype(dtype) != dtype:
        raise ArgumentError(f"JAX has no arrays of {dtype} unless jax_enable_x64 is set")


def _output(parameter: Parameter, output: _signature.Output) -> Argument:
    if output.dtype.type is np.void:
        raise ArgumentError(
            f"JAX has no arrays of {output.type}; pass kernelc.view() of an array of bytes"
        )
    _require_dtype(output.dtype)
    sizes = _element_shape(parameter, output)
    return Argument(Source.OUTPUT, sizes, output.shape, output.dtype)


def _value(parameter: Parameter, value: Any) -> tuple[Argument, Any]:
    if value is None:
        return Argument(Source.DEFAULT), None
    type = _types.resolve(parameter.type)
    if not any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value)):
        data = _types.encode(value, type)
        words = np.frombuffer(data.ljust(8 * math.ceil(len(data) / 8), b"\0"), np.int64)
        return Argument(Source.CONSTANT, tuple(words.tolist())), value
    if type.members:
        source, array = Source.BITS, _sequence(type, value)
    else:
        source, array = _scalar(type, jnp.asarray(value))
    return Argument(source, (), array.shape, array.dtype), array


def _scalar(type: _types.Type, array: jax.Array) -> tuple[Source, jax.Array]:
    """The launch converts a number as it does Python's, and checks that an integer fits."""
    if array.shape:
        raise ArgumentError(f"expected a number, not an array of shape {array.shape}")
    held = _types.resolve(array.dtype)
    if held == type and held.bits >= 8:
        return Source.BITS, array
    is_float = held.kind == _types.Kind.FLOAT
    if held.members or held.kind == _types.Kind.BOOL or (is_float and type.kind != held.kind):
        raise ArgumentError(f"it takes {type.name}, but was given {held.name}")
    return Source.NUMBER, array.astype("f4" if is_float else "i4") if held.bits < 32 else array


def _sequence(type: _types.Type, value: Any) -> jax.Array:
    if type.lane.kind == _types.Kind.STRUCT or type.lane.bits < 8:
        raise ArgumentError(
            f"{type.name} cannot be made of JAX arrays; give Python numbers, or declare "
            "a parameter for each member that JAX computes"
        )
    array, wanted = jnp.asarray(value), _types.dtype(type.name)
    _require_dtype(wanted.base)
    if jnp.iscomplexobj(array):
        array = jnp.stack([array.real, array.imag], -1)
    if array.shape not in ((), wanted.shape):
        raise ArgumentError(f"{type.name} takes the shape {wanted.shape}, not {array.shape}")
    if array.dtype != wanted.base and type.lane.kind != _types.Kind.FLOAT:
        raise ArgumentError(f"the array holds {array.dtype}, but {type.name} needs {wanted.base}")
    return jnp.broadcast_to(array.astype(wanted.base), wanted.shape)


def _varying_alike(arrays: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """Under shard_map, this has JAX add up the gradients of an operand that devices share."""
    axes = [_varying_axes(array) for array in arrays]
    every = frozenset[Any]().union(*axes)
    return tuple(
        array if own == every else _vary(array, tuple(sorted(every - own, key=str)))
        for array, own in zip(arrays, axes, strict=True)
    )


# JAX has renamed both of these since the last version for Python 3.10.
def _varying_axes(array: jax.Array) -> frozenset[Any]:
    type = jax.typeof(array)
    return frozenset(
        type.manual_axis_type.varying if hasattr(type, "manual_axis_type") else type.vma
    )


def _vary(array: jax.Array, axes: tuple[Any, ...]) -> jax.Array:
    if hasattr(jax.lax, "pcast"):
        return jax.lax.pcast(array, axes, to="varying")
    return jax.lax.pvary(array, axes)
