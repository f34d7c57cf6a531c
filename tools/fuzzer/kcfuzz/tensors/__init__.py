"""Kernels and recipes on tensors of any rank, type and layout. The oracle gives their results.

As in `loops`, floats are small whole numbers, so there is one right answer in every mode.
"""

from random import Random

from ..semantics.program import Program, first_with_an_answer
from .kernels import Elements, Gridded, Indirect, Rows
from .recipes import Recipe

FORMS = {
    "elements": Elements,
    "grid": Gridded,
    "rows": Rows,
    "indirect": Indirect,
    "recipes": Recipe,
}
# By the seed's remainder.
ROTATION = [
    *["elements", "rows", "elements", "grid", "elements"],
    *["recipes", "elements", "rows", "elements", "indirect"],
]


def generate_tensors(seed: int, form: str = "all") -> Program:
    random = Random(seed)
    generator = FORMS[ROTATION[seed % len(ROTATION)] if form == "all" else form]
    return first_with_an_answer(lambda: generator(f"tensors{seed}", random).program())
