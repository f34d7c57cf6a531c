"""Modules, their kernels, and compiling ahead of time."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

from kernelc import _deduction, _native, _types
from kernelc._device import comma_separated, settings
from kernelc._errors import ArgumentError, NoKernelError, checked, for_file, require
from kernelc._parameters import Parameter, parameters_of

Mode = Literal["fast", "precise", "exact"]
StrPath = str | os.PathLike[str]
_Pairs = tuple[tuple[str, str], ...]
_OUTPUTS = {"code": 0, "asm": 1, "llvm": 2, "ir": 3}


@dataclasses.dataclass(frozen=True)
class _Origin:
    """All that it takes to load a module again in another process."""

    data: bytes
    name: str
    settings: _Pairs
    #: Tells apart two loads of one text, between which an imported file may have changed.
    identity: uuid.UUID


class Module:
    """The kernels of one source or bundle: `module.name`, or `module["name<f32,bf16>"]`."""

    def __init__(self, origin: _Origin) -> None:
        self._origin = origin
        options = _native.options(origin.settings, [])
        self._handle = _native.module_load(origin.data, os.fsencode(origin.name), options)
        self._kernels: dict[_Selection, Kernel] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle_module, (self._origin,)

    def __repr__(self) -> str:
        return f"<kernelc.Module with {', '.join(self) or 'no kernels'}>"

    def __iter__(self) -> Iterator[str]:
        """The names of the kernels."""
        return iter(_native.module_kernels(self._handle))

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self]

    @checked
    def __getitem__(self, name: str) -> Kernel:
        require(name, str, "a kernel's name is a str")
        return self._select(_Selection(name))

    def __getattr__(self, name: str) -> Kernel:
        if name.startswith("__") or "_handle" not in vars(self):
            raise AttributeError(name)
        try:
            kernel = self[name]
        except ArgumentError as error:
            raise NoKernelError(str(error)) from None
        setattr(self, name, kernel)
        return kernel

    def _select(self, selection: _Selection) -> Kernel:
        if selection not in self._kernels:
            self._kernels[selection] = Kernel(self, selection)
        return self._kernels[selection]


@functools.lru_cache(maxsize=64)
def _unpickle_module(origin: _Origin) -> Module:
    """A worker gets the same module with each task, and should compile it only once."""
    return Module(origin)


@dataclasses.dataclass(frozen=True)
class _Selection:
    name: str
    defines: _Pairs = ()
    fp: str | None = None
    #: One for each parameter, "" where it is not given.
    types: tuple[str, ...] | None = None


class Kernel(_native.Launcher):
    """A kernel. It is specialised for its arguments' types and compiled on first use.

    `kernel(*arguments, grid=None, device=None)` launches it where its buffers or arrays are. Only
    host arrays are waited for.
    """

    def __init__(self, module: Module, selection: _Selection) -> None:
        self._module = module
        self._selection = selection
        given = [*module._origin.settings, *settings(fp=selection.fp)]
        options = _native.options(
            [pair for pair in given if pair[0] != "include"], selection.defines
        )
        self._handle = _native.module_kernel(module._handle, selection.name, options)
        if selection.types is not None:
            self._handle = _native.kernel_specialize(self._handle, selection.types)
        generics = [selection.name.partition("<")[2], *(value for _, value in selection.defines)]
        self._given_generics = generics
        super().__init__(self._handle, _deduction.deducer(self._handle, generics))

    def __reduce__(self) -> tuple[Any, ...]:
        return Module._select, (self._module, self._selection)

    def __repr__(self) -> str:
        return f"<kernelc.Kernel {self.name}({', '.join(map(str, self.parameters))})>"

    @property
    def name(self) -> str:
        return _native.kernel_name(self._handle)

    @property
    def parameters(self) -> list[Parameter]:
        return parameters_of(self._handle)

    def prepare(self, /, *arguments: Any, **options: Any) -> None:
        """Checks and compiles as a call with the same arguments would, and runs nothing."""
        self._prepare(arguments, options)

    @checked
    def specialize(self, /, *types: _types.TypeLike | None, **generics: Any) -> Kernel:
        """Gives generic parameters by name, or deduces them from a type for each parameter."""
        defines = dict(self._selection.defines) | {
            name: _spell_generic(value) for name, value in generics.items()
        }
        names = tuple("" if type is None else _types.resolve(type).name for type in types)
        return self._module._select(
            dataclasses.replace(
                self._selection,
                defines=tuple(sorted(defines.items())),
                types=names or self._selection.types,
            )
        )

    @checked
    def with_mode(self, fp: Mode) -> Kernel:
        """The same kernel in another floating-point mode, unless it has an `@fp` of its own."""
        return self._module._select(dataclasses.replace(self._selection, fp=fp))

    @checked
    def compile(
        self,
        target: str = "",
        *,
        emit: Literal["code", "asm", "llvm", "ir"] = "code",
        arch: str | None = None,
        without: str | Iterable[str] = (),
    ) -> bytes:
        """The kernel's plain code for one target."""
        require(target, str, "a target's name is a str")
        if emit not in _OUTPUTS:
            raise ArgumentError(f"emit is one of {', '.join(_OUTPUTS)}, not {emit!r}")
        options = _native.options(settings(arch=arch, without=comma_separated(without)), [])
        return _native.kernel_compile(self._handle, target, _OUTPUTS[emit], options)


def _spell_generic(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, (str, numbers.Number)) else _types.resolve(value).name


@checked
def compile(
    source: str | bytes,
    *,
    name: StrPath = "",
    include: Iterable[StrPath] = (),
    fp: Mode | None = None,
    remarks: bool = False,
    cache: bool = True,
) -> Module:
    """A module from source text, or from the bytes of a bundle.

    `name` appears in messages, and imports are looked for beside it and in `include`.
    """
    given = settings(fp=fp, remarks=int(remarks), cache=int(cache))
    folders = [include] if isinstance(include, (str, os.PathLike)) else include
    given += [("include", os.path.abspath(folder)) for folder in folders]
    data = source.encode() if isinstance(source, str) else bytes(memoryview(source))
    return Module(_Origin(data, os.fspath(name), tuple(given), uuid.uuid4()))


@checked
def load(
    path: StrPath,
    *,
    include: Iterable[StrPath] = (),
    fp: Mode | None = None,
    remarks: bool = False,
    cache: bool = True,
) -> Module:
    """A module from a .kc, .mlir or bundle file. Trust a bundle as you would a shared library."""
    file = Path(path).absolute()
    try:
        data = file.read_bytes()
    except OSError as error:
        raise for_file(error) from None
    return compile(data, name=file, include=include, fp=fp, remarks=remarks, cache=cache)


@checked
def bundle(
    kernels: Iterable[Kernel],
    targets: str | Iterable[str],
    *,
    arch: str | None = None,
    without: str | Iterable[str] = (),
) -> bytes:
    """The bytes of a .kcb file. Each generic parameter must be given or have a default."""
    options = _native.options(settings(arch=arch, without=comma_separated(without)), [])
    handles = []
    for kernel in kernels:
        require(kernel, Kernel, "a bundle holds kernels")
        handles.append(kernel._handle)
    return _native.bundle_build(handles, comma_separated(targets), options)
