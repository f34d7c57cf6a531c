"""As much of CuPy and PyTorch as kernelc uses, on the simulator's memory and streams."""

import contextlib
import ctypes
import sys
import threading
from types import SimpleNamespace

import numpy as np

driver = ctypes.CDLL("libcuda.so.1")
driver.cuGetErrorString.argtypes = [ctypes.c_int, ctypes.c_void_p]


def cuda(name, *arguments):
    if getattr(driver, name)(*map(ctypes.c_size_t, arguments)):
        text = ctypes.c_char_p()
        driver.cuGetErrorString(0, ctypes.byref(text))
        raise RuntimeError(text.value.decode())


def output_of(name, before=(), after=()):
    """The value that a function stores through the parameter between the others."""
    value = ctypes.c_size_t()
    cuda(name, *before, ctypes.addressof(value), *after)
    return value.value


class ExternalStream:
    """A stream that someone else destroys."""

    def __init__(self, ptr):
        self.ptr = self.cuda_stream = self.stream_id = ptr

    def is_capturing(self):
        return bool(output_of("cuStreamGetCaptureInfo_v2", [self.ptr], [0, 0]))


class Stream(ExternalStream):
    def __init__(self, ptr=None):
        super().__init__(output_of("cuStreamCreate") if ptr is None else ptr)
        self.stream_id = -1

    def __del__(self):
        if self.ptr > 2:
            cuda("cuStreamDestroy_v2", self.ptr)


class Graph:
    @contextlib.contextmanager
    def capture(self, stream):
        """In CUDA's strictest mode, and keeping only the instantiation, as PyTorch does."""
        cuda("cuStreamBeginCapture_v2", stream.ptr, 0)
        try:
            yield
        finally:
            graph = output_of("cuStreamEndCapture", [stream.ptr])
        self.instance = output_of("cuGraphInstantiateWithFlags", after=[graph])
        cuda("cuGraphDestroy", graph)

    def replay(self, stream):
        cuda("cuGraphLaunch", self.instance, stream.ptr)

    def destroy(self):
        cuda("cuGraphExecDestroy", self.instance)


class Current(threading.local):
    """One library's current stream."""

    stream = Stream(0)

    @contextlib.contextmanager
    def __call__(self, stream):
        outer, self.stream = self.stream, stream
        try:
            yield
        finally:
            self.stream = outer


class Array:
    """Of u32. It is written and read on its library's current stream, and nothing waits."""

    def __init__(self, values):
        values = np.array(values, np.uint32)
        self.address, self.nbytes = output_of("cuMemAlloc_v2", after=[values.nbytes]), values.nbytes
        self.dtype, self.shape = values.dtype, values.shape
        self.set(values)

    def set(self, values):
        values = np.array(values, np.uint32)
        stream = self.current.stream.ptr
        cuda("cuMemcpyHtoDAsync_v2", self.address, values.ctypes.data, self.nbytes, stream)

    def tolist(self):
        values, stream = np.empty(self.shape, np.uint32), self.current.stream.ptr
        cuda("cuMemcpyDtoHAsync_v2", values.ctypes.data, self.address, self.nbytes, stream)
        return values.tolist()

    def __dlpack_device__(self):
        return 2, 0

    def __dlpack__(self, **_):
        memory = (ctypes.c_uint32 * self.shape[0]).from_address(self.address)
        return np.ctypeslib.as_array(memory).__dlpack__()


class CuPyArray(Array):
    __module__ = "cupy"
    current = Current()


class Tensor(Array):
    __module__ = "torch"
    __torch_dispatch__ = None
    current = Current()
    version = 0

    def is_contiguous(self):
        return True

    def element_size(self):
        return 4

    def is_neg(self):
        return False

    is_conj = is_neg

    def data_ptr(self):
        return self.address

    def untyped_storage(self):
        return self


def increment_version(tensors):
    for tensor in tensors:
        tensor.version += 1


sys.modules["cupy"] = SimpleNamespace(
    cuda=SimpleNamespace(Stream=Stream, get_current_stream=lambda _: CuPyArray.current.stream)
)
sys.modules["torch"] = SimpleNamespace(
    __version__="2.9",
    Tensor=Tensor,
    UntypedStorage=SimpleNamespace(data_ptr=Tensor.data_ptr, nbytes=lambda tensor: tensor.nbytes),
    _C=SimpleNamespace(
        _increment_version=increment_version,
        _is_tracing=bool,
        _len_torch_dispatch_stack=int,
        _len_torch_function_stack=int,
    ),
    cuda=SimpleNamespace(
        current_stream=lambda _: Tensor.current.stream,
        is_current_stream_capturing=lambda: Tensor.current.stream.is_capturing(),  # noqa: PLW0108
    ),
)
