"""Runs a kernel on the device under test, and compares bits."""

import dataclasses
import functools
import importlib
import os

import numpy as np
import pytest

from precompiled import BUILD, ROOT, module_of

# isort: split
import kernelc

__all__ = [
    "BUILD",
    "ROOT",
    "Out",
    "Runner",
    "assert_bits",
    "bits_of",
    "device_infos",
    "kernelc",
    "missing",
    "module_of",
    "required_module",
]

POISON = 0xAB


def missing(reason):
    """Skips for want of data, a tool or a software device. CI has them all, so there it fails."""
    __tracebackhide__ = True
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)


def required_module(name):
    """`pytest.importorskip` for the packages that utils/setup installs."""
    __tracebackhide__ = True
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        return missing(f"{error.name} is not installed")


@functools.cache
def device_infos(names=""):
    """The devices named, separated by commas, or else the first of each driver."""
    if names:
        return [kernelc.Device(name).info for name in names.split(",")]
    return [info for info in kernelc.devices() if ":" not in info.name]


@dataclasses.dataclass
class Out:
    """An output buffer. It starts poisoned, so that a missing store shows."""

    type: object
    #: A count of elements, or a shape.
    length: int | tuple[int, ...]


class Runner:
    """`source` is kernel text, or the name of a file in test/Run/kernels or docs/examples."""

    def __init__(self, device, without, kernels):
        self.device, self.without, self.kernels = device, without, kernels
        self.name = device.info.name.partition(":")[0]
        self.features = device.info.features

    def kernel(self, source, name, arguments, fp=None, **generics):
        return self.kernels.instance(
            self.device.info.target, source, name, arguments, fp, **generics
        )

    def launch(self, source, name, *arguments, grid=None, **options):
        """Queues a launch on buffers and scalars. `options` are `fp` and generic parameters."""
        self.kernel(source, name, arguments, **options)(*arguments, grid=grid, device=self.device)

    def run(self, source, name, *arguments, grid=None, **options):
        """Also takes arrays and `Out`, and gives the `mut` buffer, or a list of them.

        That of a tensor or an `Out` has its shape, and any other is flat.
        """
        passed = [self.buffer(argument) for argument in arguments]
        kernel = self.kernel(source, name, passed, **options)
        kernel(*passed, grid=grid, device=self.device)
        outputs = []
        # Parameters with defaults may have no argument.
        for given, buffer, parameter in zip(arguments, passed, kernel.parameters, strict=False):
            if parameter.is_mutable:
                values = buffer.download()
                is_flat = not parameter.shape and not isinstance(given, Out)
                flat_shape = (len(buffer), *values.shape[buffer.ndim :])
                outputs.append(values.reshape(flat_shape) if is_flat else values)
        return outputs[0] if len(outputs) == 1 else outputs

    def buffer(self, argument):
        if isinstance(argument, np.ndarray):
            return self.device.upload(argument)
        if not isinstance(argument, Out):
            return argument
        buffer = self.device.allocate(argument.type, argument.length)
        if buffer.type == "bool":
            buffer.fill(True)
        elif buffer.type in ("i4", "u4", "f4e2m1"):
            buffer.fill(bytes([POISON & 15]))
        else:
            buffer.view("u8").fill(POISON)
        return buffer


def bits_of(array):
    array = np.ascontiguousarray(array)
    return array.view(f"u{array.itemsize}" if array.itemsize in (1, 2, 4, 8) else "u1")


def assert_bits(actual, expected, *inputs, any_nan=False, what=""):
    """Equal bits. A failure shows the first few differences, with the `inputs` at those places."""
    __tracebackhide__ = True
    if not isinstance(expected, np.ndarray):
        expected = np.array(expected, actual.dtype)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected = actual.reshape(-1), expected.reshape(-1)
    if actual.dtype.names:
        actual, expected = actual.view(np.uint8), expected.view(np.uint8)
    wrong = bits_of(actual) != bits_of(expected)
    if any_nan:
        wrong &= ~(np.isnan(actual) & np.isnan(expected))

    def show(array, index):
        flat = array.reshape(-1)
        return f"{flat[index]} ({bits_of(flat)[index]:#x})"

    lines = [
        f"  [{i}] is {show(actual, i)}, not {show(expected, i)}"
        + "".join(f"; from {show(given, i)}" for given in inputs)
        for i in np.flatnonzero(wrong)[:6]
    ]
    if lines:
        raise AssertionError("\n".join([f"{what}: {wrong.sum()} of {wrong.size} differ", *lines]))
