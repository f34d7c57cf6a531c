"""Write a kernel once, and get the same bits on every device. docs/python.md is the guide."""

import importlib
import types

from kernelc import _library  # noqa: F401 (it must come before the extension)

# isort: split
from kernelc import _native, std
from kernelc._arrays import view
from kernelc._buffer import Buffer
from kernelc._device import Device, DeviceInfo, Graph, devices
from kernelc._errors import (
    ArgumentError,
    BundleError,
    CheckError,
    CompileError,
    DeviceError,
    Error,
    FileError,
    NoDeviceError,
    OutOfMemoryError,
    UnsupportedError,
)
from kernelc._module import Kernel, Module, bundle, compile, load
from kernelc._parameters import Parameter
from kernelc._types import dtype

__version__: str = _native.version()

#: False where only the runtime library is installed, which loads nothing but bundles.
has_compiler: bool = _native.has_compiler()

__all__ = [
    "ArgumentError",
    "Buffer",
    "BundleError",
    "CheckError",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "FileError",
    "Graph",
    "Kernel",
    "Module",
    "NoDeviceError",
    "OutOfMemoryError",
    "Parameter",
    "UnsupportedError",
    "bundle",
    "compile",
    "devices",
    "dtype",
    "has_compiler",
    "load",
    "std",
    "view",
]


def __getattr__(name: str) -> types.ModuleType:
    """A framework is imported only when its module is first used."""
    if name == "torch":
        return importlib.import_module(f"kernelc.{name}")
    raise AttributeError(f"module 'kernelc' has no attribute {name!r}")
