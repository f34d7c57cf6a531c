"""Makes the kernel with tiles, and the arguments, that belong to a seed.

Operands and sums are small whole numbers, and never the negative zero. So a product or a reduction
has one right answer in every mode, on any matrix unit, and not only in mode `exact`.

Work-items touch the memory of tile operations only between two of those, and never call `barrier`:
the order comes from the barriers that the operations imply.
"""

from ..tree import Case
from .draft import SCALES, Draft
from .kernel import Kernel

__all__ = ["SCALES", "generate_tiles"]


def generate_tiles(seed: int, scale: str = "small") -> Case:
    return Kernel(Draft(seed, SCALES[scale])).case(f"tiles{seed}")
