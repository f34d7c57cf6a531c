"""Whole numbers: those on which the group agrees, and those that belong to an element."""

from random import Random

from ..tree import Node, node
from ..values import I32, U32
from .draft import Place


def constant(value: int) -> Node:
    return node(U32, f"u32({value})")


def uniform(random: Random, place: Place, depth: int = 1) -> Node:
    if depth == 0 or random.random() < 0.5:
        return node(U32, random.choice([*place.uniforms, f"u32({random.randrange(6)})"]))
    forms = ["($ + $)", "($ * $)", "($ ^ $)", "min($, $)"]
    form = random.choice(forms + ["table[($ + $) % 8]"] * place.has_loads)
    return node(U32, form, *(uniform(random, place, depth - 1) for _ in range(2)))


def extent(random: Random, place: Place, usual: int) -> Node:
    """A size or a position. It is mostly aligned, as the fast paths need."""
    unit, choice = random.choice([16] * 8 + [8, 1] * (not place.is_aligned)), random.random()
    if choice < 0.35:
        return constant(usual)
    if choice < 0.6:
        return constant(usual + unit * random.randrange(4))
    return node(U32, f"({max(usual - unit, 0)} + $ % 4 * {unit})", uniform(random, place))


def whole(random: Random, place: Place, terms: list[str], depth: int = 2) -> Node:
    """An i32 that is made of `terms` and uniform values."""
    if depth == 0 or random.random() < 0.2:
        if random.random() < 0.15:
            return node(I32, "i32($)", uniform(random, place))
        return node(I32, f"i32({random.choice(terms)})")
    form = random.choice(["($ + $)", "($ + $)", "($ - $)", "($ * $)", "($ ^ $)", "max($, $)"])
    return node(I32, form, *(whole(random, place, terms, depth - 1) for _ in range(2)))
