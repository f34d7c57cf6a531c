"""The exceptions that stand for the C API's statuses, and where its messages go."""

import errno
import functools
import sys
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar


class Error(Exception):
    """The base of every kernelc error."""


class CompileError(Error):
    """The source is wrong. The message is the compiler's diagnostics."""


class ArgumentError(Error, TypeError, ValueError):
    """An argument, a view, a name or an option does not fit."""


class InstanceError(ArgumentError, CompileError):
    """A generic kernel does not compile for these types or values, as when it asserts others."""


class ExportError(Error, BufferError):
    """DLPack cannot share this buffer."""


class NoKernelError(ArgumentError, AttributeError):
    """A module has no kernel of that name."""


class FileError(Error, OSError):
    """A file cannot be read."""


class _AbsentFileError(FileError, FileNotFoundError):
    pass


class _ForbiddenFileError(FileError, PermissionError):
    pass


class _FolderError(FileError, IsADirectoryError):
    pass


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
    103: FileError,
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


def for_file(error: OSError) -> FileError:
    """The same error, still caught by the built-in class that stands for its cause."""
    kinds = {
        errno.ENOENT: _AbsentFileError,
        errno.EACCES: _ForbiddenFileError,
        errno.EISDIR: _FolderError,
    }
    return kinds.get(error.errno or 0, FileError)(error.errno, error.strerror, error.filename)


_P = ParamSpec("_P")
_R = TypeVar("_R")


def checked(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """For entry points: what Python or NumPy raises of a bad argument becomes ours."""

    @functools.wraps(function)
    def wrapper(*arguments: _P.args, **keywords: _P.kwargs) -> _R:
        try:
            return function(*arguments, **keywords)
        except Error:
            raise
        except (TypeError, ValueError, OverflowError, BufferError) as error:
            name = function.__qualname__.removesuffix(".__init__")
            raise ArgumentError(f"{name}(): {str(error).removeprefix(f'{name}() ')}") from error

    return wrapper


def require(value: object, kind: type | tuple[type, ...], what: str) -> None:
    """`what` says what was expected, as in "a device's name is a str"."""
    if not isinstance(value, kind):
        raise ArgumentError(f"{what}, not {type(value).__name__}")
    if isinstance(value, str) and "\0" in value:
        raise ArgumentError(f"{what}, with no NUL in it")


def show_message(kind: int, text: str) -> None:
    if kind == _WARNING:
        warnings.warn(text, RuntimeWarning, stacklevel=3)
    else:
        print(text, file=sys.stdout if kind == _PRINT else sys.stderr)
