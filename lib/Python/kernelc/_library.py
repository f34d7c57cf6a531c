"""Loads the library whose `kc_` functions the extension calls."""

import ctypes
import os
from pathlib import Path


def _find() -> str:
    if chosen := os.environ.get("KERNELC_LIBRARY"):
        return chosen
    # A wheel keeps the library in the package; a build or an installation keeps it beside.
    package = Path(__file__).resolve().parent
    for name in ("libkernelc", "libkernelc-runtime"):
        for folder in (package / "lib", package.parent):
            for path in sorted(folder.glob(f"{name}.so*")):
                return str(path)
    raise ImportError(f"neither libkernelc nor libkernelc-runtime is in or beside {package}")


# A process gets one C++ library. The interpreter's search finds conda's newer one, which PyTorch
# there needs; ours would find the system's.
ctypes.CDLL("libstdc++.so.6")
ctypes.CDLL(_find(), mode=ctypes.RTLD_GLOBAL)
