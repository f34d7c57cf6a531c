"""Write a kernel once, and get the same bits on every device. docs/python.md is the guide."""

import importlib
import sys
import types
from typing import Any

from kernelc import _library  # noqa: F401 (it must come before the extension)

# isort: split
from kernelc import _native, std
from kernelc._arrays import ArrayLike, view
from kernelc._buffer import Buffer
from kernelc._device import Device, DeviceInfo, Graph, devices
from kernelc._errors import (
    ArgumentError,
    BundleError,
    CheckError,
    CompileError,
    DeviceError,
    Error,
    ExportError,
    FileError,
    InstanceError,
    NoDeviceError,
    NoKernelError,
    OutOfMemoryError,
    UnsupportedError,
)
from kernelc._measure import Timing, bench, verify
from kernelc._module import Kernel, Module, bundle, compile, load
from kernelc._parameters import Parameter
from kernelc._tuning import Candidate, Tuning, forget_tuning, tune
from kernelc._types import dtype

__version__: str = _native.version()

#: False where only the runtime library is installed, which loads nothing but bundles.
has_compiler: bool = _native.has_compiler()


def load_ipython_extension(shell: Any) -> None:
    """Adds the `%%kernelc` cell. Importing the package in a notebook does so too."""
    from kernelc import _notebook

    _notebook.register(shell)


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)

__all__ = [
    "ArgumentError",
    "ArrayLike",
    "Buffer",
    "BundleError",
    "Candidate",
    "CheckError",
    "CompileError",
    "Device",
    "DeviceError",
    "DeviceInfo",
    "Error",
    "ExportError",
    "FileError",
    "Graph",
    "InstanceError",
    "Kernel",
    "Module",
    "NoDeviceError",
    "NoKernelError",
    "OutOfMemoryError",
    "Parameter",
    "Timing",
    "Tuning",
    "UnsupportedError",
    "bench",
    "bundle",
    "compile",
    "devices",
    "dtype",
    "forget_tuning",
    "has_compiler",
    "load",
    "std",
    "tune",
    "verify",
    "view",
]


def __getattr__(name: str) -> types.ModuleType:
    """A framework is imported only when its module is first used."""
    if name in ("jax", "torch"):
        return importlib.import_module(f"kernelc.{name}")
    raise AttributeError(f"module 'kernelc' has no attribute {name!r}")
