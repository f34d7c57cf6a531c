"""A launch as an XLA custom call, and what `jax.vmap` makes of it. ../XLA has the handlers."""

from __future__ import annotations

import enum
import functools
import hashlib
import math
import threading
import uuid
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from kernelc import _native, _types
from kernelc._module import Kernel
from kernelc._parameters import parameters_of

#: A stored program names its target, so another form of call must get another name.
TARGET = "kernelc_launch_v1"
#: What `@require(aligned(…))` may ask of each item of a batch, and what the fastest code needs.
_ALIGNMENT = 16
_NIBBLES = tuple(_types.SCALARS[name] for name in ("i4", "u4", "f4e2m1"))

if not hasattr(_native, "xla_handlers"):
    raise ImportError("this kernelc was built without JAX support; build it with jaxlib installed")
for _platform, _handler in zip(("cpu", "CUDA"), _native.xla_handlers(), strict=True):
    jax.ffi.register_ffi_target(TARGET, _handler, platform=_platform)


class Source(enum.IntEnum):
    """Where an argument comes from. XLA/Call.h describes each."""

    DEFAULT = 0
    CONSTANT = 1
    BITS = 2
    NUMBER = 3
    INPUT = 4
    UPDATED = 5
    OUTPUT = 6


class Argument(NamedTuple):
    source: Source
    #: A constant's bytes, or a buffer's shape in elements.
    words: tuple[int, ...] = ()
    #: Of the array, for one item of a batch.
    shape: tuple[int, ...] = ()
    dtype: np.dtype[Any] | None = None
    #: Whether its first dimension is one that can take in a batch.
    is_joinable: bool = False

    @property
    def is_operand(self) -> bool:
        return Source.BITS <= self.source <= Source.UPDATED

    @property
    def is_result(self) -> bool:
        return self.source >= Source.UPDATED


class Launch(NamedTuple):
    """All of a call but its arrays."""

    #: From `register`.
    kernel: str
    #: Empty for the kernel's default.
    grid: tuple[int, ...]
    #: One for each parameter.
    arguments: tuple[Argument, ...]

    @property
    def operands(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.is_operand]

    @property
    def results(self) -> list[Argument]:
        return [argument for argument in self.arguments if argument.is_result]


_loads: dict[bytes, list[uuid.UUID]] = {}
_loads_lock = threading.Lock()


def register(kernel: Kernel, instance: _native.Kernel) -> str:
    """The key by which the handlers find that instance of the kernel.

    A program holds only the key, so one from JAX's persistent cache launches this process's
    kernel. The key is the same in each run, for that cache to be of use. Two loads of one text get
    different keys, since a file that it imports may have changed between them.
    """
    origin, name = kernel._module._origin, _native.kernel_name(instance)
    text = _digest(origin.data)
    with _loads_lock:
        loads = _loads.setdefault(text, [])
        if origin.identity not in loads:
            loads.append(origin.identity)
        load = loads.index(origin.identity)
    facts = repr((text, load, kernel._selection, parameters_of(instance)))
    key = f"{name} {hashlib.sha256(facts.encode()).hexdigest()[:24]}"
    _native.xla_register(key, instance)
    return key


@functools.lru_cache(maxsize=64)
def _digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@functools.partial(jax.jit, static_argnums=0, inline=True)
def run(launch: Launch, *operands: jax.Array) -> tuple[jax.Array, ...]:
    """An array for each of `launch.results`, from one for each of `launch.operands`."""
    # A kernel that writes nothing is there to print or assert. Not every version of custom_vmap
    # keeps such a call, so vmap gets a loop in XLA.
    return (_run_batch if launch.results else _custom_call)(launch, (), operands)


def _run_batch(
    launch: Launch, batch: tuple[int, ...], operands: Sequence[jax.Array]
) -> tuple[jax.Array, ...]:
    """The handler loops over a batch, which copies no slices as a loop in XLA would."""

    def call(*operands: jax.Array) -> tuple[jax.Array, ...]:
        return _custom_call(launch, batch, operands)

    def call_mapped(size: int, are_mapped: Sequence[bool], *operands: jax.Array) -> Any:
        joins = not batch and _can_join(launch, are_mapped)
        stacks = []
        for argument, is_mapped, array in zip(launch.operands, are_mapped, operands, strict=True):
            copies = size if argument.is_result or (joins and argument.is_joinable) else 1
            stacks.append(array if is_mapped else jnp.broadcast_to(array, (copies, *array.shape)))
        if joins:
            results = _run_joined(launch, size, stacks)
        else:
            results = _run_batch(launch, (size, *batch), stacks)
        # On a mesh with explicit axes, vmap takes every mapped axis to be sharded alike.
        if axes := jax.typeof(operands[list(are_mapped).index(True)]).sharding.spec[0]:
            results = tuple(jax.sharding.reshard(array, jax.P(axes)) for array in results)
        return results, (True,) * len(results)

    mappable = jax.custom_batching.custom_vmap(call)
    mappable.def_vmap(call_mapped)
    return tuple(mappable(*operands))


def _can_join(launch: Launch, are_mapped: Sequence[bool]) -> bool:
    mapped = [
        each for each, is_mapped in zip(launch.operands, are_mapped, strict=True) if is_mapped
    ]
    return not launch.grid and all(each.is_joinable for each in (*mapped, *launch.results))


def _run_joined(launch: Launch, size: int, stacks: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
    """One launch for the whole batch, whose items lie end to end in the joinable dimension."""

    def longer(sizes: tuple[int, ...]) -> tuple[int, ...]:
        return (size * sizes[0], *sizes[1:])

    joined = launch._replace(
        arguments=tuple(
            each._replace(words=longer(each.words), shape=longer(each.shape))
            if each.is_joinable
            else each
            for each in launch.arguments
        )
    )
    operands = [x.reshape(each.shape) for x, each in zip(stacks, joined.operands, strict=True)]
    results = zip(_run_batch(joined, (), operands), launch.results, strict=True)
    return tuple(array.reshape(size, *each.shape) for array, each in results)


def _custom_call(
    launch: Launch, batch: tuple[int, ...], operands: Sequence[jax.Array]
) -> tuple[jax.Array, ...]:
    description = [len(launch.grid), *launch.grid, len(batch), *batch]
    for argument in launch.arguments:
        description += [argument.source, len(argument.words), *argument.words]
    operands = [
        _to_memory(array, len(batch)) if argument.source >= Source.INPUT else array
        for argument, array in zip(launch.operands, operands, strict=True)
    ]
    # Only their types are used. Under shard_map, those say that they vary as the operands do.
    like = operands[0] if operands else 0
    layouts = [_memory_type(batch, each.shape, np.dtype(each.dtype)) for each in launch.results]
    types = [jnp.zeros_like(like, dtype, shape) for shape, dtype in layouts]
    updated = [
        [index for index, each in enumerate(side) if each.source == Source.UPDATED]
        for side in (launch.operands, launch.results)
    ]
    results = jax.ffi.ffi_call(
        TARGET,
        types,
        input_output_aliases=dict(zip(*updated, strict=True)),
        has_side_effect=not types,
        vmap_method="sequential",
    )(*operands, kernel=launch.kernel, description=np.array(description, np.int64))
    return tuple(
        _from_memory(array, batch, each.shape, np.dtype(each.dtype))
        for array, each in zip(results, launch.results, strict=True)
    )


def _memory_type(
    batch: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> tuple[tuple[int, ...], np.dtype[Any]]:
    """The array that the handler gets: 4-bit values are packed, and every item starts aligned."""
    count = math.prod(shape)
    if dtype in _NIBBLES:
        count, dtype = -(-count // 2), np.dtype(np.uint8)
        shape = (count,)
    padding = -count % (_ALIGNMENT // dtype.itemsize) if math.prod(batch) > 1 else 0
    return (*batch, *((count + padding,) if padding else shape)), dtype


def _to_memory(array: jax.Array, batch_rank: int) -> jax.Array:
    batch, item = array.shape[:batch_rank], array.shape[batch_rank:]
    shape, dtype = _memory_type(batch, item, array.dtype)
    if (shape, dtype) == (array.shape, array.dtype):
        return array
    is_packed = dtype != array.dtype
    rows = array.reshape(*batch, math.prod(item))
    if is_packed:
        rows = jax.lax.bitcast_convert_type(rows, jnp.uint4).astype(dtype)
    padding = shape[-1] * (2 if is_packed else 1) - rows.shape[-1]
    rows = jnp.pad(rows, [(0, 0)] * batch_rank + [(0, padding)])
    return rows[..., ::2] | rows[..., 1::2] << 4 if is_packed else rows


def _from_memory(
    array: jax.Array, batch: tuple[int, ...], shape: tuple[int, ...], dtype: np.dtype[Any]
) -> jax.Array:
    if (array.shape, array.dtype) == ((*batch, *shape), dtype):
        return array
    if array.dtype != dtype:
        halves = jnp.stack([array & 15, array >> 4], -1).reshape(*batch, 2 * array.shape[-1])
        array = jax.lax.bitcast_convert_type(halves.astype(jnp.uint4), dtype)
    return array[..., : math.prod(shape)].reshape(*batch, *shape)
