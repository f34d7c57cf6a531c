"""Devices, their buffers, and recorded graphs."""

from __future__ import annotations

import contextlib
import dataclasses
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from kernelc import _native, _streams, _types
from kernelc._buffer import Buffer, Local, to_shape
from kernelc._errors import ArgumentError, Error, checked, require
from kernelc._types import TypeLike


def comma_separated(names: str | Iterable[str]) -> str:
    return names if isinstance(names, str) else ",".join(names)


def settings(**given: str | float | None) -> list[tuple[str, str]]:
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


class Device(Local):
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
    def allocate(self, type: TypeLike, length: int | Sequence[int]) -> Buffer:
        """A buffer of zero bits. `length` is a count of elements, or a shape."""
        shape = to_shape(length)
        if any(not 0 <= size < 1 << 64 for size in (*shape, math.prod(shape))):
            raise ArgumentError(f"a buffer cannot have {length} elements")
        handle = _native.buffer_allocate(self._handle, _types.resolve(type).name, math.prod(shape))
        return Buffer(self, handle if len(shape) == 1 else _native.buffer_reshape(handle, shape))

    @checked
    def upload(self, values: Any, type: TypeLike | None = None) -> Buffer:
        """A copy, in the same shape, of any array, or of a list or bytes whose `type` is given."""
        if type is None and not hasattr(values, "dtype") and not hasattr(values, "__dlpack__"):
            raise ArgumentError("only an array has a type of its own; give one, such as 'f32'")
        if type is None:
            values = _types.to_numpy(values)
            type = _types.in_native_order(values.dtype)
        element = _types.resolve(type)
        data, shape = _types.to_memory(values, element)
        buffer = self.allocate(element.name, shape)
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


class Graph(Local):
    """Recorded work. It fixes scalars, grids and views, and reads the buffers afresh."""

    _handle: _native.Graph | None = None

    def launch(self) -> None:
        """Queues one replay."""
        if self._handle is None:
            raise ArgumentError("the graph's recording has not ended")
        _native.graph_launch(self._handle)
