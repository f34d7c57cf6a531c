"""Kernels as PyTorch operators, and the standard ones. docs/pytorch.md is the guide."""

from __future__ import annotations

from typing import Any

from kernelc._torch_op import op
from kernelc._torch_standard import STANDARD, AdamW, Operators, standard

__all__ = ["AdamW", "Operators", "op"]

if STANDARD is not None:
    add_rms_norm = STANDARD.add_rms_norm
    attention = STANDARD.attention
    cross_entropy = STANDARD.cross_entropy
    gemm = STANDARD.gemm
    rms_norm = STANDARD.rms_norm
    __all__ += ["add_rms_norm", "attention", "cross_entropy", "gemm", "rms_norm"]
else:

    def __getattr__(name: str) -> Any:
        if name.startswith("_") or not hasattr(Operators, name):
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(standard(), name)
