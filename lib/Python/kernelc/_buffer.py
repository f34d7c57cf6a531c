"""Device memory, and its views."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelc import _dlpack, _native, _types
from kernelc._errors import ArgumentError, checked
from kernelc._types import TypeLike

if TYPE_CHECKING:
    from kernelc._device import Device

_Index = SupportsIndex | slice | EllipsisType | None


class Local:
    """An object that means nothing in another process."""

    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"a {type(self).__name__} cannot be pickled or copied")


def to_shape(given: Any) -> tuple[int, ...]:
    """From one size, or a sequence of them."""
    is_several = isinstance(given, (tuple, list)) or getattr(given, "ndim", 0) == 1
    return tuple(map(operator.index, given if is_several else [given]))


class Buffer(Local):
    """A typed view of device memory, with a shape and strides. Its views share that memory.

    `len()` and a single slice count all its elements, in row-major order. A tuple indexes its
    dimensions as in NumPy.
    """

    def __init__(self, device: Device, handle: _native.Buffer) -> None:
        self._handle = handle
        self.device = device
        #: `strides` count elements. `address` is the first's on cpu, ref and cuda, and else 0.
        self.type, self.shape, self.strides, self._is_dense, self.nbytes, self.address = (
            _native.buffer_info(handle)
        )
        # Where it starts, and in which memory if that has no addresses. Only overlaps need these.
        self._start_bit = 8 * self.address
        self._memory = None if self.address else object()

    def __repr__(self) -> str:
        shape = "x".join(map(str, self.shape))
        return f"<kernelc.Buffer of {shape} {self.type} on {self.device.info.name}>"

    def __len__(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def _part(self, handle: _native.Buffer, offset: int = 0) -> Buffer:
        part = Buffer(self.device, handle)
        part._start_bit = self._start_bit + offset * _types.resolve(self.type).bits
        part._memory = self._memory
        return part

    def _strided(self, offset: int, shape: Sequence[int], strides: Sequence[int]) -> Buffer:
        return self._part(_native.buffer_strided(self._handle, offset, shape, strides), offset)

    @checked
    def __getitem__(self, index: slice | EllipsisType | tuple[_Index, ...]) -> Buffer:
        if isinstance(index, tuple):
            return self._select(index)
        if index is ... or (isinstance(index, slice) and self.ndim == 1):
            return self._select((index,))
        if not isinstance(index, slice) or index.step not in (None, 1) or not self._is_dense:
            raise ArgumentError(
                "a lone index of a Buffer is a slice of all its elements, which in several "
                "dimensions must be dense and have no step. For a part of the first dimension, "
                "write buffer[i, ...]; for a value, download() it first"
            )
        begin, end, _ = index.indices(len(self))
        return self._part(_native.buffer_slice(self._handle, begin, max(begin, end)), begin)

    def _select(self, indices: tuple[_Index, ...]) -> Buffer:
        """NumPy's basic indexing."""
        ellipses = [place for place, index in enumerate(indices) if index is ...]
        named = sum(index is not None for index in indices) - len(ellipses)
        if len(ellipses) > 1 or named > self.ndim:
            raise ArgumentError(f"too many indices for a Buffer of shape {self.shape}")
        place = ellipses[0] if ellipses else len(indices)
        whole = (slice(None),) * (self.ndim - named)
        offset, shape, strides = 0, [], []
        dimensions = enumerate(zip(self.shape, self.strides, strict=True))
        for index in (*indices[:place], *whole, *indices[place + 1 :]):
            if index is None:
                shape.append(1)
                strides.append(0)
                continue
            dimension, (size, stride) = next(dimensions)
            if isinstance(index, slice):
                picked = range(size)[index]
                offset += picked.start * stride
                shape.append(len(picked))
                strides.append(picked.step * stride if len(picked) > 1 else stride)
            else:
                offset += self._position(index, dimension) * stride
        if not shape:
            raise ArgumentError(
                "a Buffer keeps at least one dimension; write i:i + 1 for one index"
            )
        return self._strided(0 if 0 in shape else offset, shape, strides)

    def _position(self, index: Any, dimension: int) -> int:
        if isinstance(index, (bool, np.bool_)) or np.ndim(index) > 0:
            raise ArgumentError("a Buffer's indices are integers, slices, None and an ellipsis")
        position, size = operator.index(index), self.shape[dimension]
        if not -size <= position < size:
            raise ArgumentError(
                f"index {position} is not within dimension {dimension} of shape {self.shape}"
            )
        return position % size

    def __setitem__(self, index: Any, values: Any) -> NoReturn:
        raise ArgumentError("a Buffer is not assigned to; use buffer[a:b].write() or .fill()")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a Buffer becomes an array only by a copy")
        return np.asarray(self.download(), dtype)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.device_of(self)

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """Waits for queued work, so that the memory is ready on any `stream`, and shares it."""
        return _dlpack.export(self, max_version, dl_device, copy)

    @checked
    def reshape(self, *shape: int | Sequence[int]) -> Buffer:
        """The elements of a dense buffer in another shape. One size may be -1, for what is left."""
        sizes = to_shape(shape[0] if len(shape) == 1 else shape)
        rest = -math.prod(sizes)
        if sizes.count(-1) == 1 and rest > 0 and len(self) % rest == 0:
            sizes = tuple(len(self) // rest if size == -1 else size for size in sizes)
        if any(not 0 <= size < 1 << 64 for size in sizes):
            raise ArgumentError(f"cannot reshape {len(self)} elements to {list(sizes)}")
        return self._part(_native.buffer_reshape(self._handle, sizes))

    @checked
    def transpose(self, a: int = -2, b: int = -1) -> Buffer:
        """The same elements, with dimensions `a` and `b` exchanged."""
        for dimension in (a, b):
            if not -self.ndim <= operator.index(dimension) < self.ndim:
                raise ArgumentError(f"a Buffer of shape {self.shape} has no dimension {dimension}")
        shape, strides = list(self.shape), list(self.strides)
        for sizes in (shape, strides):
            sizes[a], sizes[b] = sizes[b], sizes[a]
        return self._strided(0, shape, strides)

    @property
    def T(self) -> Buffer:
        """The same elements, with all dimensions in reverse order."""
        return self._strided(0, self.shape[::-1], self.strides[::-1])

    @checked
    def view(self, type: TypeLike) -> Buffer:
        """The same bytes as elements of `type`, which changes the size of the last dimension."""
        return self._part(_native.buffer_view(self._handle, _types.resolve(type).name))

    @checked
    def download(self) -> NDArray[Any]:
        """Waits for queued work, and copies the elements. A vector's lanes become a last axis."""
        data = np.empty(self.nbytes, np.uint8)
        _native.buffer_read(self._handle, data)
        return _types.from_memory(data, _types.resolve(self.type), self.shape)

    @checked
    def write(self, values: Any) -> None:
        """Replaces every element, from another Buffer or from what `Device.upload` takes."""
        if isinstance(values, Buffer):
            _native.buffer_copy(self._handle, values._handle)
            return
        data, shape = _types.to_memory(values, _types.resolve(self.type))
        if (length := math.prod(shape)) != len(self):
            raise ArgumentError(f"the buffer has {len(self)} elements, but {length} were given")
        if not self._is_dense and len(shape) > 1 and shape != self.shape:
            raise ArgumentError(f"the buffer has shape {self.shape}, but {shape} was given")
        _native.buffer_write(self._handle, data)

    @checked
    def fill(self, value: Any) -> None:
        """Sets every element to `value`."""
        _native.buffer_fill(self._handle, _types.encode(value, _types.resolve(self.type)))
