"""Modules, their kernels, and compiling ahead of time."""

from __future__ import annotations

import dataclasses
import functools
import numbers
import os
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Literal

import numpy as np

from kernelc import _deduction, _help, _native, _types
from kernelc._device import comma_separated, settings
from kernelc._errors import ArgumentError, CompileError, NoKernelError, checked, for_file, require
from kernelc._instances import Hint, instance_for
from kernelc._parameters import Parameter, keywords_of, parameters_of

Mode = Literal["fast", "precise", "exact"]
StrPath = str | os.PathLike[str]
_Pairs = tuple[tuple[str, str], ...]
_OUTPUTS = {"code": 0, "asm": 1, "llvm": 2, "ir": 3}
#: Added to a module's source, it has the compiler say which type a name stands for.
_TYPE_PROBE = "kernelc_type_probe"


@dataclasses.dataclass(frozen=True)
class _Origin:
    """All that it takes to load a module again in another process."""

    data: bytes
    name: str
    settings: _Pairs
    #: Tells apart two loads of one text, between which an imported file may have changed.
    identity: uuid.UUID


class Module:
    """The kernels of one source or bundle: `module.name`, or `module["name<f32,bf16>"]`.

    `module.Name` is also the NumPy dtype of its struct of that name.
    """

    #: The kernels that write every element of their outputs, and read none.
    _overwriting: frozenset[str] = frozenset()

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

    def __getattr__(self, name: str) -> Kernel | Any:
        if name.startswith("__") or "_handle" not in vars(self):
            raise AttributeError(name)
        try:
            member: Any = self[name]
        except ArgumentError as error:
            type = None if name.startswith("_") else self._named_type(name)
            if type is None or type.kind != _types.Kind.STRUCT:
                raise NoKernelError(str(error)) from None
            member = _types.named_dtype(type)
        setattr(self, name, member)
        return member

    @functools.cached_property
    def _type_probe(self) -> Kernel:
        probe = f"\nkernel {_TYPE_PROBE}<{_TYPE_PROBE}_T>(x: []mut {_TYPE_PROBE}_T) {{}}"
        origin = dataclasses.replace(self._origin, data=self._origin.data + probe.encode())
        return Module(origin)[_TYPE_PROBE]

    def _named_type(self, name: str) -> _types.Type | None:
        """A bundle or IR knows only the structs that its kernels take."""
        if _native.module_is_bundle(self._handle) or self._origin.name.endswith(".mlir"):
            types = (type for kernel in self for type in _structs_of(self[kernel]))
            return next((t for t in types if t.name.partition("{")[0] == name), None)
        try:
            probe = self._type_probe.specialize(**{f"{_TYPE_PROBE}_T": name})
            return _types.resolve(parameters_of(instance_for(probe._handle))[0].type)
        except (ArgumentError, CompileError):
            return None

    def _resolve(self, type: _types.TypeLike) -> _types.Type:
        try:
            return _types.resolve(type)
        except ArgumentError:
            if not isinstance(type, str) or "\0" in type:
                raise
        if found := self._named_type(type):
            return found
        raise ArgumentError(f"{type!r} is a type neither of the language nor of the module")

    def _select(self, selection: _Selection) -> Kernel:
        if selection not in self._kernels:
            self._kernels[selection] = Kernel(self, selection)
        return self._kernels[selection]


def _structs_of(kernel: Kernel) -> Iterator[_types.Type]:
    """Those in its parameters, as far as their types are known without arguments."""
    try:
        parameters = parameters_of(instance_for(kernel._handle))
    except ArgumentError:
        parameters = kernel.parameters
    names = [parameter.type for parameter in parameters if "{" in parameter.type]
    for name in names:
        type = _types.resolve(name)
        names += {member.type for member in type.members}
        if type.kind == _types.Kind.STRUCT:
            yield type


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

    `kernel(*arguments, **keywords, grid=None, device=None)` launches it where its buffers or arrays
    are, and returns the `mut` tensors that were left out. Only host arrays are waited for.
    """

    __doc__ = _help.PerKernel(_help.document, __doc__)
    __signature__ = _help.PerKernel(_help.signature_of, None)

    def __init__(self, module: Module, selection: _Selection) -> None:
        self._module = module
        self._selection = selection
        given = [*module._origin.settings, *settings(fp=selection.fp)]
        options = _native.options(
            [pair for pair in given if pair[0] != "include"], selection.defines
        )
        self._handle = _native.module_kernel(module._handle, selection.name, options)
        if selection.types is not None:
            self._handle = instance_for(self._handle, [Hint(type) for type in selection.types])
        generics = [selection.name.partition("<")[2], *(value for _, value in selection.defines)]
        self._deduce = _deduction.deducer(self._handle, generics)
        #: By the generic arguments of a call. The extension looks them up here.
        self._variants: dict[tuple[Any, ...], Kernel] = {}
        keywords = tuple(map(sys.intern, keywords_of(self._handle)))
        super().__init__(self._handle, self._deduce, keywords)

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

    def prepare(self, /, *arguments: Any, **keywords: Any) -> None:
        """Checks and compiles as a call with the same arguments would, and runs nothing."""
        self._prepare(arguments, keywords)

    @checked
    def specialize(self, /, *types: _types.TypeLike | None, **generics: Any) -> Kernel:
        """Gives generic parameters by name, or deduces them from a type for each parameter."""
        defines = dict(self._selection.defines) | {
            name: _spell_generic(value) for name, value in generics.items()
        }
        names = tuple("" if type is None else self._module._resolve(type).name for type in types)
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
        return _native.kernel_compile(instance_for(self._handle), target, _OUTPUTS[emit], options)


def _spell_generic(value: Any) -> str:
    if isinstance(value, (bool, np.bool_)):
        return str(value).lower()
    if isinstance(value, numbers.Integral):
        return str(int(value))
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
        handles.append(instance_for(kernel._handle))
    return _native.bundle_build(handles, comma_separated(targets), options)
