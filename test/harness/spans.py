"""Matrices that span more than 2^32 bytes."""

import mmap

import numpy as np
import pytest

from . import kernelc


def huge_matrix(runner, type, rows, columns):
    """Of bytes. While few of its rows are touched, the host never has to find the memory."""
    if runner.name not in ("cpu", "cuda"):
        pytest.skip("only cpu and cuda have 64-bit addresses")
    if runner.name == "cuda":
        return runner.device.allocate(type, (rows, columns))
    pages = mmap.mmap(-1, rows * columns, mmap.MAP_PRIVATE | 0x4000)  # MAP_NORESERVE
    return runner.device.borrow(np.frombuffer(pages, kernelc.dtype(type)).reshape(rows, columns))
