"""What the extension asks about other libraries' arrays. It keeps the answers where it can."""

from __future__ import annotations

import dataclasses
import enum
import functools
import os
import sys
from typing import Any

import numpy as np

from kernelc import _dlpack, _native, _types
from kernelc._buffer import Buffer
from kernelc._device import Device
from kernelc._errors import ArgumentError, checked, require
from kernelc._parameters import Source

_HOST, _ELSEWHERE = -1, -2
# DLPack's numbers for devices, with their pinned and managed memory.
_DLPACK_HOST, _DLPACK_CUDA = (_dlpack.CPU, 3), (_dlpack.CUDA, 13)


class Library(enum.IntEnum):
    NONE = 0
    OWN = 1
    VIEW = 2
    MASKED = 3
    NUMPY = 4
    TORCH = 5
    CUPY = 6
    JAX = 7
    DLPACK = 8


@dataclasses.dataclass(frozen=True)
class View:
    array: Any
    type: str


#: What a kernel takes for a buffer or a tensor.
ArrayLike = _types.SupportsDLPack | View


@checked
def view(array: Any, type: _types.TypeLike) -> Buffer | View:
    """An argument that gives a kernel the bytes of `array` as elements of `type`, with no copy."""
    if isinstance(array, Buffer):
        return array.view(type)
    return View(array.array if isinstance(array, View) else array, _types.resolve(type).name)


def _refuse_tracer(kind: type) -> None:
    if "jax" in _types.packages_of(kind) and issubclass(kind, sys.modules["jax"].core.Tracer):
        raise ArgumentError(
            "JAX is tracing, so this has no value yet; make an operator with kernelc.jax.op"
        )


def library_of(kind: type) -> int:
    _refuse_tracer(kind)
    packages = _types.packages_of(kind)
    if issubclass(kind, Buffer):
        library = Library.OWN
    elif issubclass(kind, View):
        library = Library.VIEW
    elif issubclass(kind, np.ndarray):
        library = Library.MASKED if hasattr(kind, "filled") else Library.NUMPY
    elif not hasattr(kind, "__dlpack__"):
        library = Library.NONE
    elif "torch" in packages:
        from kernelc import _torch

        _torch.refuse_virtual(kind)
        library = Library.TORCH
    elif "cupy" in packages:
        library = Library.CUPY
    else:
        library = Library.JAX if packages & {"jax", "jaxlib"} else Library.DLPACK
    return library.value


def ordinal_of(array: Any) -> int:
    try:
        kind, ordinal = array.__dlpack_device__()
    except (RuntimeError, ValueError):
        # PyTorch's own message seldom names the cause.
        if "torch" in _types.packages_of(type(array)):
            from kernelc import _torch

            _torch.require_memory(array)
        raise
    if kind not in _DLPACK_HOST + _DLPACK_CUDA:
        raise ArgumentError(f"the array is neither on the host nor on CUDA, but on {kind!r}")
    return int(ordinal) if kind in _DLPACK_CUDA else _HOST


def export(array: Any, is_cuda: bool, stream: int) -> object:
    """A DLPack capsule. The protocol calls CUDA's legacy default stream 1."""
    options = {"stream": stream or 1} if is_cuda else {}
    try:
        return array.__dlpack__(max_version=(1, 1), copy=False, **options)
    except TypeError:
        return array.__dlpack__(**options)


def open_device(ordinal: int) -> _native.Device:
    return Device("cpu" if ordinal == _HOST else f"cuda:{ordinal}")._handle


@functools.cache
def shared_device(name: str) -> Device:
    return Device(name)


def _shared_device(name: str) -> _native.Device:
    return shared_device(name)._handle


def given_device(device: Any) -> _native.Device | str | None:
    """What a call's `device=` says."""
    if isinstance(device, Device):
        return device._handle
    if device is None:
        return None
    name = str(device) if type(device).__module__ == "torch" else device
    require(name, str, "device is a Device or its name")
    return str(name)


def named_device(
    name: str, of_buffers: _native.Device | None, arrays_at: int
) -> _native.Device | None:
    """The device for a call's `device=name`, or None for the usual one of its arrays."""
    driver, _, index = name.partition(":")
    name = driver if index == "0" else name
    if of_buffers is not None:
        if name not in ("auto", own := _native.device_info(of_buffers)[0]):
            raise ArgumentError(f"the call names device {name!r}, but its buffers are on {own!r}")
        return of_buffers
    usual = {_HOST: "cpu", 0: "cuda"}.get(arrays_at, f"cuda:{arrays_at}")
    is_usual = arrays_at != _ELSEWHERE and name in ("auto", usual)
    return None if is_usual else _shared_device(name)


def element_type(dtype: Any, wanted: str) -> tuple[str, bool, bool]:
    """The type of an array's elements for a parameter of type `wanted`, which may be unknown.

    With it come whether the values must be converted, from another byte order or by packing, and
    whether they are complex.
    """
    if not isinstance(dtype, np.dtype):
        held = _types.resolve(_dlpack_type(dtype) if isinstance(dtype, int) else dtype)
        return _matching_type(held, wanted), False, held.name in _types.COMPLEX
    if wanted and (dtype.names or dtype.type is np.void):
        if (native := _types.in_native_order(dtype)) != _types.dtype(wanted).base:
            raise ArgumentError(f"the array holds {dtype}, but needs {_types.dtype(wanted).base}")
        return wanted, native != dtype, False
    return _numpy_element(dtype, wanted, str(dtype.metadata))


@functools.lru_cache(maxsize=256)
def _numpy_element(dtype: np.dtype[Any], wanted: str, metadata: str) -> tuple[str, bool, bool]:
    """`metadata` tells apart the dtypes of two structs with the same fields."""
    native, is_complex = _types.in_native_order(dtype), dtype.kind == "c"
    held = _types.resolve(native)
    if not is_complex and native != _types.dtype(held.name):
        raise ArgumentError(f"{dtype} does not have C's layout; make it with align=True")
    return _matching_type(held, wanted), native != dtype or held.bits == 4, is_complex


def _dlpack_type(number: int) -> str:
    bits, code = divmod(number, 256)
    if (code, bits) not in _dlpack.TYPES:
        raise ArgumentError(f"the language has no type for DLPack's type {code} of {bits} bits")
    return _dlpack.TYPES[code, bits]


def _matching_type(held: _types.Type, wanted: str) -> str:
    if wanted and held not in (_types.resolve(wanted), _types.resolve(wanted).lane):
        advice = (
            "; for packed values, use kernelc.view" if _types.resolve(wanted).lane.bits < 8 else ""
        )
        name = _types.COMPLEX.get(held.name, held.name)
        raise ArgumentError(f"the array holds {name}, but the type must be {wanted}{advice}")
    return wanted or held.name


def _no_number(value: Any) -> str:
    shape = f" of shape {tuple(value.shape)}" if hasattr(value, "shape") else ""
    return f"expected a number, not {type(value).__name__}{shape}"


def encode_value(value: Any, declared: str) -> tuple[str, int | float | bytes] | None:
    """A value that is no plain int or float, with its type, or None for the parameter's default.

    `declared` may be generic.
    """
    if isinstance(value, Source):
        return None
    _types.refuse_masked(value)
    if getattr(value, "ndim", None) == 0 and hasattr(value, "__dlpack__"):
        _refuse_tracer(type(value))
        value = _types.to_numpy(value)[()]
    if isinstance(value, (complex, np.complexfloating)):
        own_name = "f64x2" if isinstance(value, np.complex128) else "f32x2"
        pair = _types.resolve(declared if declared in _types.COMPLEX else own_name)
        return pair.name, _types.encode(value, pair)
    if isinstance(value, (bool, np.bool_)):
        return "bool", bytes([bool(value)])
    if isinstance(value, np.generic) and not isinstance(value, np.void):
        own = _types.resolve(value.dtype)
        if own.name == declared:
            return own.name, value.tobytes()
        scalar: Any = value
        return own.name, float(scalar) if own.kind == _types.Kind.FLOAT else int(scalar)
    if isinstance(value, (int, float)):
        return ("i32", int(value)) if isinstance(value, int) else ("f32", float(value))
    try:
        wanted = _types.resolve(declared)
    except ArgumentError:
        advice = f"{declared} is generic; give its generic parameters by keyword"
        if declared.isidentifier() or declared.startswith(("compute<", "bits<")):
            advice = _no_number(value)
            if not isinstance(value, str):
                advice += "; for a vector or a struct, give the generic type by keyword"
        raise ArgumentError(advice) from None
    if not wanted.members and not isinstance(value, bytes):
        raise ArgumentError(_no_number(value))
    return wanted.name, _types.encode(value, wanted)


os.register_at_fork(after_in_child=_native.forget_other_threads)
os.register_at_fork(after_in_child=shared_device.cache_clear)
