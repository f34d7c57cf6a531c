"""Programs that test what the language means. The oracle gives their expected values."""

from random import Random

from ..oracle.errors import UnspecifiedError
from .effects import generate_effects
from .generics import generate_generics
from .in_place import generate_in_place
from .program import Program

FAMILIES = {
    "effects": generate_effects,
    "generics": generate_generics,
    "in-place": generate_in_place,
}
# By the seed's remainder.
ROTATION = ["effects", "generics", "effects", "generics", "in-place"]


def generate_semantics(seed: int, family: str = "all") -> Program:
    """Draws programs until one has a single right answer, as most do."""
    random = Random(seed)
    generate = FAMILIES[ROTATION[seed % len(ROTATION)] if family == "all" else family]
    while True:
        program = generate(f"semantics{seed}", random)
        try:
            program.launch()
        except UnspecifiedError:
            continue
        return program
