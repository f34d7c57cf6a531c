"""Devices, their buffers, and recorded graphs."""

from __future__ import annotations

import contextlib
import dataclasses
import operator
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernelc import _native, _streams, _types
from kernelc._errors import ArgumentError, Error, checked, require
from kernelc._types import TypeLike


def comma_separated(names: str | Iterable[str]) -> str:
    return names if isinstance(names, str) else ",".join(names)


def settings(**given: str | int | None) -> list[tuple[str, str]]:
    """The C API's options, less those that were not given."""
    return [(name, str(value)) for name, value in given.items() if value not in (None, "")]


@dataclasses.dataclass(frozen=True)
class DeviceInfo:
    name: str
    description: str
    #: Why the device cannot be opened, or "" if it can.
    absent: str
    target: str
    arch: str
    features: frozenset[str]
    is_gpu: bool
    max_group_size: int
    max_shared_bytes: int
    max_view_bytes: int


def _to_info(row: _native.DeviceRow) -> DeviceInfo:
    return DeviceInfo(*row[:5], frozenset(filter(None, row[5].split(","))), *row[6:])


@checked
def devices(*, absent: bool = False) -> list[DeviceInfo]:
    """The devices that can be opened, and with `absent` each driver that has none."""
    return [info for info in map(_to_info, _native.device_list()) if absent or not info.absent]


class _Local:
    def __reduce__(self) -> NoReturn:
        raise ArgumentError(f"a {type(self).__name__} cannot be pickled or copied")


class Device(_Local):
    """An open device, with one queue on which work runs in order.

    `without` hides capabilities, `threads` sets the workers of cpu and wasm, `check` makes ref a
    sanitizer, and `stream` is the CUDA stream to queue work on: PyTorch's, CuPy's or an address.
    """

    @checked
    def __init__(
        self,
        name: str = "auto",
        *,
        without: str | Iterable[str] = (),
        arch: str | None = None,
        threads: int | None = None,
        check: bool = False,
        stream: object = None,
    ) -> None:
        require(name, str, "a device's name is a str")
        given = settings(
            without=comma_separated(without), arch=arch, threads=threads, check=int(check)
        )
        self._handle = _native.device_open(name, _native.options(given, []))
        self.info = _to_info(_native.device_info(self._handle))
        if stream is not None:
            address = _streams.handle_of(stream)
            if not hasattr(address, "__index__") or not 0 <= address < 1 << 64:
                raise ArgumentError(f"{stream!r} is neither a CUDA stream nor its address")
            _native.device_set_stream(self._handle, address, stream)

    def __repr__(self) -> str:
        return f"<kernelc.Device {self.info.name}: {self.info.description}>"

    @checked
    def allocate(self, type: TypeLike, length: int) -> Buffer:
        """A buffer of `length` elements of zero bits."""
        if not 0 <= operator.index(length) < 1 << 64:
            raise ArgumentError(f"a buffer cannot have {length} elements")
        return Buffer(
            self, _native.buffer_allocate(self._handle, _types.resolve(type).name, length)
        )

    @checked
    def upload(self, values: Any, type: TypeLike | None = None) -> Buffer:
        """A buffer with a copy of any array, or of a list or bytes whose `type` is given."""
        if type is None and not hasattr(values, "dtype") and not hasattr(values, "__dlpack__"):
            raise ArgumentError("only an array has a type of its own; give one, such as 'f32'")
        if type is None:
            values = _types.to_numpy(values)
            type = values.dtype.newbyteorder("=")
        element = _types.resolve(type)
        data, length = _types.to_memory(values, element)
        buffer = self.allocate(element.name, length)
        _native.buffer_write(buffer._handle, data)
        return buffer

    @checked
    def borrow(self, array: Any) -> Buffer:
        """A buffer that shares the memory of a writable array on this device, and keeps it."""
        try:
            return Buffer(self, _native.buffer_borrow(self._handle, array))
        except Error:
            raise
        except RuntimeError as error:
            raise ArgumentError(f"the array cannot be shared: {error}") from error

    def finish(self) -> None:
        """Waits for everything queued so far, and raises its failure if it had one."""
        _native.device_finish(self._handle)

    def time(self, work: Callable[[], object]) -> float:
        """The seconds, on the device's clock, that the work which `work` queues takes."""
        if not callable(work):
            raise ArgumentError(f"time() takes a function to call, not {type(work).__name__}")
        _native.timer_start(self._handle)
        try:
            work()
        except Exception:
            _native.timer_stop(self._handle)
            raise
        return _native.timer_stop(self._handle)

    @contextlib.contextmanager
    def record(self) -> Iterator[Graph]:
        """Records this thread's launches, copies and fills instead of running them."""
        graph = Graph()
        _native.graph_begin(self._handle)
        try:
            yield graph
        except BaseException:
            _native.graph_discard(self._handle)
            raise
        graph._handle = _native.graph_end(self._handle)


class Graph(_Local):
    """Recorded work. It fixes scalars, grids and views, and reads the buffers afresh."""

    _handle: _native.Graph | None = None

    def launch(self) -> None:
        """Queues one replay."""
        if self._handle is None:
            raise ArgumentError("the graph's recording has not ended")
        _native.graph_launch(self._handle)


class Buffer(_Local):
    """A typed view of device memory. Slices and views share that memory."""

    def __init__(self, device: Device, handle: _native.Buffer) -> None:
        self._handle = handle
        self.device = device
        #: `address` is the first element's on cpu, ref and cuda, and 0 elsewhere.
        self.type, self._length, self.nbytes, self.address = _native.buffer_info(handle)

    def __repr__(self) -> str:
        return f"<kernelc.Buffer of {len(self)} {self.type} on {self.device.info.name}>"

    def __len__(self) -> int:
        return self._length

    @checked
    def __getitem__(self, elements: slice) -> Buffer:
        if not isinstance(elements, slice) or elements.step not in (None, 1):
            raise ArgumentError("a Buffer takes only slices without a step; download() it first")
        begin, end, _ = elements.indices(len(self))
        return Buffer(self.device, _native.buffer_slice(self._handle, begin, max(begin, end)))

    def __setitem__(self, elements: slice, values: Any) -> NoReturn:
        raise ArgumentError("a Buffer is not assigned to; use buffer[a:b].write() or .fill()")

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ArgumentError("a Buffer becomes an array only by a copy")
        return np.asarray(self.download(), dtype)

    @checked
    def view(self, type: TypeLike) -> Buffer:
        """The same bytes as elements of `type`."""
        return Buffer(self.device, _native.buffer_view(self._handle, _types.resolve(type).name))

    @checked
    def download(self) -> NDArray[Any]:
        """Waits for queued work, and copies the elements. Vectors become rows."""
        data = np.empty(self.nbytes, np.uint8)
        _native.buffer_read(self._handle, data)
        return _types.from_memory(data, _types.resolve(self.type), len(self))

    @checked
    def write(self, values: Any) -> None:
        """Replaces every element, from another Buffer or from what `Device.upload` takes."""
        if isinstance(values, Buffer):
            _native.buffer_copy(self._handle, values._handle)
            return
        data, length = _types.to_memory(values, _types.resolve(self.type))
        if length != len(self):
            raise ArgumentError(f"the buffer has {len(self)} elements, but {length} were given")
        _native.buffer_write(self._handle, data)

    @checked
    def fill(self, value: Any) -> None:
        """Sets every element to `value`."""
        _native.buffer_fill(self._handle, _types.encode(value, _types.resolve(self.type)))
