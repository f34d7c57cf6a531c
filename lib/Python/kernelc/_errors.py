"""The exceptions that stand for the C API's statuses, and where its messages go."""

import sys
import warnings


class Error(Exception):
    """The base of every kernelc error."""


class CompileError(Error):
    """The source is wrong. The message is the compiler's diagnostics."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument, a view, a name or an option does not fit."""


class BundleError(Error):
    """A bundle is truncated, corrupt or from a newer version."""


class CheckError(Error):
    """An `assert` in a kernel failed, or the checker found a fault."""


class DeviceError(Error):
    """The driver failed, or the device was lost."""


class NoDeviceError(DeviceError):
    """The device is absent."""


class UnsupportedError(DeviceError):
    """This device, target or library cannot do this."""


class OutOfMemoryError(DeviceError, MemoryError):
    """The device is out of memory, and stays usable."""


_BY_STATUS: dict[int, type[Error]] = {
    100: CompileError,
    101: ArgumentError,
    102: BundleError,
    104: CheckError,
    200: ArgumentError,
    300: NoDeviceError,
    301: UnsupportedError,
    302: OutOfMemoryError,
    303: DeviceError,
}
_PRINT, _WARNING = 0, 1


def for_status(status: int) -> type[Error]:
    return _BY_STATUS.get(status, Error)


def show_message(kind: int, text: str) -> None:
    if kind == _WARNING:
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    else:
        print(text, file=sys.stdout if kind == _PRINT else sys.stderr)
