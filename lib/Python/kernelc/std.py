"""The standard kernels, as in `kernelc.std.sort(keys)`. docs/standard-kernels.md lists them."""

from __future__ import annotations

import functools

from kernelc._module import Kernel, Module, compile


@functools.cache
def _module() -> Module:
    module = compile('import "std/all.kc"; import "std/matmul.kc";', name="<std>")
    module._overwriting = frozenset({"gemm", "gemm_batched"})
    return module


def __getattr__(name: str) -> Kernel:
    if name.startswith("_"):
        raise AttributeError(name)
    kernel: Kernel = getattr(_module(), name)
    return kernel


def __dir__() -> list[str]:
    return list(_module())
