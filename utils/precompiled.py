"""Gives tests and benchmarks their kernels, from source or from bundles recorded earlier.

A machine that has only the runtime package cannot compile. So a run with the compiler records a
bundle for each instance that it launches, and the same code later runs against those bundles.
"""

from __future__ import annotations

import functools
import hashlib
import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
# In a package, the tests are in share/kernelc, beside its bin and lib.
_PACKAGE = ROOT.parent.parent
BUILD = Path(
    os.environ.get("KERNELC_BUILD_DIR")
    or (_PACKAGE if (_PACKAGE / "bin/kernelc-run").exists() else ROOT / "build")
).resolve()
sys.path.insert(0, str(BUILD / "lib"))

import kernelc  # noqa: E402

_FOLDERS = (ROOT / "docs/examples", ROOT / "test/Run/kernels", ROOT / "utils/benchmarks")


@functools.cache
def source_text(source: str) -> tuple[str, str]:
    """The text and the path of a .kc file of the project, or of `source` itself."""
    if not source.endswith(".kc"):
        return source, ""
    for folder in _FOLDERS:
        if (path := folder / source).exists():
            return path.read_text(), str(path)
    raise FileNotFoundError(source)


@functools.cache
def module_of(source: str) -> kernelc.Module:
    text, path = source_text(source)
    return kernelc.compile(text, name=path, cache=False)


@functools.cache
def _load_bundle(path: Path) -> kernelc.Module:
    return kernelc.load(path)


class Kernels:
    def __init__(
        self, record: Path | None = None, replay: Path | None = None, targets: Iterable[str] = ()
    ) -> None:
        """`record` is a folder to fill with bundles for `targets`; `replay` is such a folder."""
        self.record, self.replay, self.targets = record, replay, list(targets)

    def instance(
        self,
        target: str,
        source: str,
        name: str,
        arguments: Sequence[Any],
        fp: Any = None,
        **generics: Any,
    ) -> kernelc.Kernel:
        """The kernel `name` of `source`, specialised for the buffers among `arguments`."""
        types = [a.type if isinstance(a, kernelc.Buffer) else None for a in arguments]
        identity = repr((source_text(source)[0], name, types, fp, sorted(generics.items())))
        stem = f"{name}-{hashlib.sha256(identity.encode()).hexdigest()[:16]}"
        if self.replay:
            return self._replay(self.replay / f"{stem}.{target}.kcb", name)

        kernel = module_of(source)[name].specialize(**generics)
        kernel = (kernel.with_mode(fp) if fp else kernel).specialize(*types)
        for recorded in self.targets if self.record else ():
            self._record(Path(self.record or "") / f"{stem}.{recorded}.kcb", kernel, recorded)
        return kernel

    @staticmethod
    def _record(path: Path, kernel: kernelc.Kernel, target: str) -> None:
        if path.exists():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            path.write_bytes(kernelc.bundle([kernel], target))
        except kernelc.UnsupportedError as refusal:
            path.with_suffix(".refused").write_text(str(refusal))

    @staticmethod
    def _replay(path: Path, name: str) -> kernelc.Kernel:
        if (refusal := path.with_suffix(".refused")).exists():
            raise kernelc.UnsupportedError(refusal.read_text())
        if not path.exists():
            raise FileNotFoundError(f"no bundle was recorded as {path}")
        return _load_bundle(path)[name]
