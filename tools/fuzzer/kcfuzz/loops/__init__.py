"""Kernels shaped like real ones, for the passes that rewrite loops, indices and bounds checks.

Most of those passes wait for a familiar index pattern, and some do nothing in mode `exact`. So
these kernels use the patterns on long rows, and have one right answer in every mode.
"""

from random import Random

from ..tree import Case
from .free import FreeKernel
from .rows import RowKernel

KINDS = {"rows": RowKernel, "free": FreeKernel}


def generate_loops(seed: int, kind: str = "all") -> Case:
    if kind == "all":
        kind = "rows" if seed % 5 < 3 else "free"
    return KINDS[kind](f"loops{seed}", Random(seed)).case()
