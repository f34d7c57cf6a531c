"""Builds the peers that are written in CUDA C and ISPC, as shared libraries."""

from __future__ import annotations

import ctypes
import shutil
import subprocess
import tempfile
from pathlib import Path

import peers
from bench import Skip
from precompiled import ROOT

HERE = Path(__file__).resolve().parent


def tool(name: str, folder: str | Path | None = None) -> str:
    if path := shutil.which(name, path=folder) or shutil.which(name):
        return path
    raise Skip(f"{name} is not installed")


def call(*command: str | Path) -> None:
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    if result.returncode:
        raise RuntimeError(result.stderr)


def build_cuda(mode: str) -> ctypes.CDLL:
    flags = ["-O3", "-arch=native", *(["--use_fast_math"] if mode == "fast" else [])]
    with tempfile.TemporaryDirectory() as scratch:
        library = Path(scratch, "free.so")
        call(tool("nvcc"), *flags, "-shared", "-Xcompiler=-fPIC", HERE / "free.cu", "-o", library)
        return ctypes.CDLL(str(library))


def build_ispc() -> ctypes.CDLL:
    ispc, clang = tool("ispc", ROOT / "build/ispc/bin"), tool("clang-22")
    with tempfile.TemporaryDirectory() as scratch:
        library, objects = Path(scratch, "ispc.so"), []
        for name in ("free", "rows"):
            objects.append(Path(scratch, f"{name}.o"))
            call(ispc, "-O3", "--target=host", "--pic", HERE / f"{name}.ispc", "-o", objects[-1])
        flags = ["-O2", "-fopenmp", "-shared", "-fPIC", f"-DTHREADS={peers.available_cores()}"]
        call(clang, *flags, HERE / "tasks.c", *objects, "-o", library)
        return ctypes.CDLL(str(library))
