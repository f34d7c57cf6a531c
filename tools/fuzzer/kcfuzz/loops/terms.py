"""Expressions and stores whose results are the same in every mode.

Integers may be anything. Floats are small whole numbers and never negative, so no sum rounds in any
order, and there is no negative zero for `fast` to lose.
"""

from dataclasses import dataclass
from random import Random

from ..statements import digest_of
from ..tree import Node, node
from ..values import BOOL, F32, U32, Struct, Type
from .draft import line


@dataclass(frozen=True)
class Place:
    """An element of a buffer, or a part of one."""

    text: str
    type: Type | Struct
    # Then a float there may have grown past 15.
    is_mutable: bool = False

    def part(self, random: Random) -> tuple[str, Type]:
        """A scalar within it."""
        if isinstance(self.type, Struct):
            name, type_, count = random.choice(self.type.fields)
            return f"{self.text}.{name}{f'[{random.randrange(count)}]' if count else ''}", type_
        lane = f"[{random.randrange(self.type.lanes)}]" if self.type.lanes > 1 else ""
        return self.text + lane, self.type.scalar


@dataclass(frozen=True)
class Terms:
    random: Random
    places: list[Place]
    # Expressions of type u32.
    words: list[str]

    def loaded(self) -> Node:
        if not self.places:
            return node(U32, self.random.choice(self.words))
        place = self.random.choice(self.places)
        if isinstance(place.type, Type) and self.random.random() < 0.5:
            return node(U32, digest_of(place.text, place.type))
        return node(U32, f"u32({place.part(self.random)[0]})")

    def word(self, depth: int = 1) -> Node:
        random = self.random
        if depth == 0:
            return self.loaded() if random.random() < 0.7 else node(U32, random.choice(self.words))
        template = random.choice(
            ["$", "$", "($ + $)", "($ ^ $)", "($ * $)", "($ * 3 - $)", "max($, $)", "division"]
        )
        if template == "division":
            return self.divided(self.word(depth - 1))
        return node(U32, template, *(self.word(depth - 1) for _ in range(template.count("$"))))

    def divided(self, dividend: Node) -> Node:
        random = self.random
        operator = random.choice("/%")
        if random.random() < 0.35:
            divisor = random.choice(["e0", "e0", "e0", "-3", "40", "i32(d0)"])
            return node(U32, f"u32(i32($) {operator} {divisor})", dividend)
        divisor = random.choice(["d0", "d0", "d1", "d1", "3", "64", "100"])
        return node(U32, f"($ {operator} {divisor})", dividend)

    def condition(self) -> Node:
        return node(BOOL, self.random.choice(["$ % 3 != 0", "$ & 4 == 0"]), self.word(0))

    def small(self) -> Node:
        """An f32 of at most 15."""
        if self.places and self.random.random() < 0.85:
            place = self.random.choice(self.places)
            text, type_ = place.part(self.random)
            if type_.is_float:
                return node(F32, f"min(f32({text}), 15.0)" if place.is_mutable else f"f32({text})")
        return node(F32, "f32($ & 15)", self.word(0))

    def real(self) -> Node:
        """An f32 of at most 240."""
        template = self.random.choice(["$", "$", "($ * $)", "($ + $)", "mul_add($, $, $)"])
        return node(F32, template, *(self.small() for _ in range(template.count("$"))))

    def small_vector(self, lanes: int) -> Node:
        result = F32.times(lanes)
        fitting = [p for p in self.places if isinstance(p.type, Type) and p.type.lanes == lanes]
        if not fitting:
            return node(result, f"{result}($)", self.small())
        place = self.random.choice(fitting)
        assert isinstance(place.type, Type)
        if not place.type.is_float:
            return node(result, f"{result}({place.text} & 15)")
        return node(result, f"min({place.text}, 15.0)" if place.is_mutable else place.text)

    def vector(self, lanes: int) -> Node:
        """Lanes of f32, each at most 240."""
        first, second = self.small_vector(lanes), self.small_vector(lanes)
        order = self.random.sample(range(lanes), lanes)
        forms: list[tuple[str, list[Node]]] = [
            ("$", [first]),
            ("($ * $)", [first, self.small()]),
            ("($ * $)", [first, second]),
            (f"($ + shuffle($, {order}))", [first, second]),
        ]
        template, parts = self.random.choice(forms)
        return node(first.type, template, *parts)

    def value(self, type_: Type | Struct) -> Node:
        if isinstance(type_, Struct):
            texts = [
                f"{name}: " + (f"[{', '.join('$' * count)}]" if count else "$")
                for name, _, count in type_.fields
            ]
            values = [self.value(t) for _, t, count in type_.fields for _ in range(count or 1)]
            return node(None, f"{type_} {{ {', '.join(texts)} }}", *values)
        if type_.lanes > 1:
            return node(type_, f"{type_}($)", self.vector(type_.lanes))
        return node(type_, f"{type_}($)", self.real() if type_.is_float else self.word())

    def store(self, place: Place, *, is_whole: bool = False) -> Node:
        """Writes all of a place or a part, or updates a part."""
        random = self.random
        copies = [other for other in self.places if other.type == place.type and other != place]
        if copies and random.random() < 0.2:
            return line(f"{place.text} = {random.choice(copies).text};")
        if is_whole or random.random() < 0.55:
            return line(f"{place.text} = $;", self.value(place.type))
        text, type_ = place.part(random)
        if random.random() < 0.25:
            return line(f"{text} = $;", self.value(type_))
        if type_.is_float:
            return line(f"{text} = {type_}(min(f32({text}), 100.0) + $);", self.real())
        return line(f"{text} {random.choice(['+=', '^='])} $;", self.value(type_))
