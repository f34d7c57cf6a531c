"""Copies for the arguments of a launch that a kernel cannot use where they are.

Those are host arrays on another device, strided arguments for a flat parameter, and arrays that
are misaligned, have strides of no whole elements, or need converting. A copy holds the argument's
own elements and no others, in row-major order unless its memory can go just as it is.
"""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelc import _native, _types
from kernelc._arrays import Library
from kernelc._buffer import Buffer
from kernelc._errors import ArgumentError
from kernelc._footprints import Footprint, array_at
from kernelc._parameters import Parameter, parameters_of


class _Array(NamedTuple):
    """What the extension knows of an array."""

    object: Any
    library: int
    is_on_host: bool
    address: int
    #: These three are the array's own. The strides are in bytes, and left out if it is dense.
    item_bytes: int
    item_shape: list[int]
    item_strides: list[int]
    needs_conversion: bool
    #: These three are the kernel's. There are no strides if elements have gaps or straddle them.
    type: str
    shape: list[int]
    strides: list[int] | None
    needs_copy: bool

    @property
    def axes(self) -> list[tuple[int, int]]:
        """Each size, with its stride in bytes."""
        strides = self.item_strides or _dense_strides(self.item_shape, self.item_bytes)
        return list(zip(self.item_shape, strides, strict=True))

    @property
    def span(self) -> tuple[int, int]:
        """The bytes from its lowest item to its first, and to the end of its highest."""
        reaches = [(size - 1) * stride for size, stride in self.axes]
        return -sum(min(reach, 0) for reach in reaches), self.item_bytes + sum(map(abs, reaches))


def _dense_strides(shape: Sequence[int], unit: int = 1) -> list[int]:
    return [unit * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


@dataclasses.dataclass
class _Argument:
    index: int
    parameter: Parameter
    given: _Array | Buffer

    def __post_init__(self) -> None:
        given = self.given
        #: How its bytes are converted on the way, which arguments must agree on to share a copy.
        self.conversion = ""
        if isinstance(given, Buffer):
            bits = _types.resolve(given.type).bits
            axes = zip(given.shape, [bits * stride for stride in given.strides], strict=True)
            self.footprint = Footprint.of(given._memory, given._start_bit, bits, axes)
            self.needs_copy = not given._is_dense and not self.parameter.shape
        else:
            in_bits = [(size, 8 * stride) for size, stride in given.axes]
            self.footprint = Footprint.of(None, 8 * given.address, 8 * given.item_bytes, in_bits)
            self.needs_copy = given.needs_copy
            self.conversion = str(given.object.dtype) if given.needs_conversion else ""


class _Copy(NamedTuple):
    #: In one dimension, of the argument's type.
    buffer: _native.Buffer
    load: Callable[[], None]
    write_back: Callable[[], None]
    #: The argument's offset and strides in the buffer, unless it is all of that in order.
    placement: tuple[int, Sequence[int]] | None = None


def _copy_of_buffer(
    device: _native.Device, original: _native.Buffer, type: str, shape: Sequence[int]
) -> _Copy:
    buffer = _native.buffer_allocate(device, type, math.prod(shape))
    shaped = _native.buffer_reshape(buffer, shape)
    return _Copy(
        buffer,
        lambda: _native.buffer_copy(shaped, original),
        lambda: _native.buffer_copy(original, shaped),
    )


def _copy_from_host(device: _native.Device, array: _Array, may_have_strides: bool) -> _Copy:
    type, shape = _types.resolve(array.type), list(array.shape)
    values = array_at(array.address, array.item_bytes, array.item_shape, array.item_strides)
    if array.needs_conversion:
        values = np.asarray(array.object)
    is_complex = values.dtype.kind == "c"
    item = type if is_complex else type.lane
    origin, span = array.span
    placement = None
    if may_have_strides and array.strides and not array.needs_conversion and span <= values.nbytes:
        # Its span is no larger than its elements: it is transposed, reversed or repeats them.
        values = array_at(array.address - origin, 1, [span], [])
        shape, placement = [8 * span // type.bits], (8 * origin // type.bits, array.strides)
    elif may_have_strides:
        for axis, (size, stride) in enumerate(array.axes[: len(shape)]):
            if stride == 0 and size == shape[axis]:
                values, shape[axis] = values[(*[slice(None)] * axis, slice(1))], 1
        steps = zip(shape, _dense_strides(shape), strict=True)
        placement = (0, [0 if size == 1 else stride for size, stride in steps])
    buffer = _native.buffer_allocate(device, type.name, math.prod(shape))

    def load() -> None:
        if array.needs_conversion:
            _native.buffer_write(buffer, _types.to_memory(values, item)[0])
        else:
            _native.buffer_write(buffer, np.ascontiguousarray(values))

    def write_back() -> None:
        if values.flags.c_contiguous and not array.needs_conversion:
            _native.buffer_read(buffer, values)
            return
        data = np.empty(-(-math.prod(shape) * type.bits // 8), np.uint8)
        _native.buffer_read(buffer, data)
        if array.needs_conversion:
            items = _types.from_memory(data, item, [values.size])
            items = items.view(_types.COMPLEX[item.name]) if is_complex else items
            values[...] = items.reshape(values.shape)
        else:
            values[...] = data.view(values.dtype).reshape(values.shape)

    return _Copy(buffer, load, write_back, placement)


def _copy_by_library(device: _native.Device, array: _Array) -> _Copy:
    """PyTorch and CuPy copy with a kernel on their current stream, so nothing has to wait."""
    original = array.object
    if array.library == Library.TORCH:
        from kernelc import _torch

        dense = _torch.dense_copy(original)
        address = dense.data_ptr()

        def write_back() -> None:
            _torch.assign(original, dense)
    else:
        with original.device:
            dense = original.copy(order="C")
        address = dense.data.ptr

        def write_back() -> None:
            with original.device:
                original[...] = dense

    buffer = _native.buffer_at(device, array.type, math.prod(array.shape), address)
    return _Copy(buffer, lambda: None, write_back)


def _copy_on_device(device: _native.Device, array: _Array) -> _Copy:
    """Of an array on the GPU whose library is known only by DLPack, and so has whole strides."""
    item, (origin, span) = f"[{array.item_bytes}]u8", array.span
    whole = _native.buffer_at(device, item, span // array.item_bytes, array.address - origin)
    axes = [(size, stride // array.item_bytes) for size, stride in array.axes if size != 1]
    shape, strides = zip(*(axes or [(1, 1)]), strict=True)
    original = _native.buffer_strided(whole, origin // array.item_bytes, shape, strides)
    copy = _copy_of_buffer(device, original, item, shape)

    def write_back() -> None:
        copy.write_back()
        _native.device_finish(device)

    return _Copy(_native.buffer_view(copy.buffer, array.type), copy.load, write_back)


def _copy(device: _native.Device, argument: _Argument, is_shared: bool) -> _Copy:
    given = argument.given
    if isinstance(given, Buffer):
        return _copy_of_buffer(given.device._handle, given._handle, given.type, given.shape)
    if given.is_on_host:
        return _copy_from_host(device, given, bool(argument.parameter.shape) and not is_shared)
    if given.library in (Library.TORCH, Library.CUPY):
        return _copy_by_library(device, given)
    return _copy_on_device(device, given)


def _check_overlaps(kernel: str, groups: Sequence[Sequence[_Argument]]) -> None:
    """Each group is the very same memory, so the runtime will see how its members overlap."""
    for group, other in itertools.product(groups, repeat=2):
        written = next((member for member in group if member.parameter.is_mutable), None)
        if written is None or not any(member.needs_copy for member in (*group, *other)):
            continue
        name = written.parameter.name
        if other is group and written.footprint.may_overlap_itself():
            raise ArgumentError(
                f"parameter '{name}' of '{kernel}' is written, but was given an argument of shape "
                f"{list(written.given.shape)} whose strides may overlap itself"
            )
        if other is not group and written.footprint.overlaps(other[0].footprint):
            raise ArgumentError(
                f"parameter '{other[0].parameter.name}' of '{kernel}' overlaps '{name}', "
                "which the kernel writes"
            )


class Copies:
    """The copies for one launch, which has an array or a Buffer for each of its buffers."""

    def __init__(
        self,
        kernel: _native.Kernel,
        device: _native.Device,
        given: Sequence[Any],
        arrays: Mapping[int, tuple[Any, ...]],
        will_run: bool,
    ) -> None:
        #: What the launch takes instead, by the index of the parameter.
        self.buffers: dict[int, _native.Buffer] = {}
        self._copies: list[tuple[_Copy, bool]] = []

        groups: dict[tuple[Footprint, str], list[_Argument]] = {}
        for index, parameter in enumerate(parameters_of(kernel)):
            if not parameter.is_buffer:
                continue
            source = _Array(*arrays[index]) if index in arrays else given[index]
            if 0 not in source.shape:
                argument = _Argument(index, parameter, source)
                groups.setdefault((argument.footprint, argument.conversion), []).append(argument)
            elif index in arrays:
                empty = _native.buffer_allocate(device, source.type, 0)
                self.buffers[index] = _native.buffer_reshape(empty, source.shape)
        _check_overlaps(_native.kernel_name(kernel), list(groups.values()))

        for group in groups.values():
            if any(member.needs_copy for member in group):
                self._replace(device, group)
        for copy, _ in self._copies if will_run else ():
            copy.load()

    def _replace(self, device: _native.Device, group: Sequence[_Argument]) -> None:
        source = max(group, key=lambda member: member.parameter.is_mutable)
        copy = _copy(device, source, len(group) > 1)
        self._copies.append((copy, source.parameter.is_mutable))
        for member in group:
            buffer, shape = _native.buffer_view(copy.buffer, member.given.type), member.given.shape
            self.buffers[member.index] = (
                _native.buffer_strided(buffer, copy.placement[0], shape, copy.placement[1])
                if copy.placement
                else _native.buffer_reshape(buffer, shape)
            )

    def write_back(self) -> None:
        for copy, is_written in self._copies:
            if is_written:
                copy.write_back()
