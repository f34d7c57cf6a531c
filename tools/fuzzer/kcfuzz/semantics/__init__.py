"""Programs that test what the language means. The oracle gives their expected values."""

from random import Random

from .effects import generate_effects
from .generics import generate_generics
from .in_place import generate_in_place
from .program import Program, first_with_an_answer

FAMILIES = {
    "effects": generate_effects,
    "generics": generate_generics,
    "in-place": generate_in_place,
}
# By the seed's remainder.
ROTATION = ["effects", "generics", "effects", "generics", "in-place"]


def generate_semantics(seed: int, family: str = "all") -> Program:
    random = Random(seed)
    generate = FAMILIES[ROTATION[seed % len(ROTATION)] if family == "all" else family]
    return first_with_an_answer(lambda: generate(f"semantics{seed}", random))
