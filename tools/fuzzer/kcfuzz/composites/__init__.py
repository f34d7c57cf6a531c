"""Programs about vectors, matrices, tuples, enums, generic structs, constants and files.

They run in mode `exact`, and their floats round. The oracle gives their results.
"""

from random import Random

from ..semantics.program import Program, first_with_an_answer
from .program import draw_program


def generate_values(seed: int) -> Program:
    random = Random(seed)
    return first_with_an_answer(lambda: draw_program(f"values{seed}", random))
