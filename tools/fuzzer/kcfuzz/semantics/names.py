"""What the generator of generics knows of the names in scope, and expressions that use them.

Every integer type here is u8, u16 or u32, each of which converts to the others by itself. So any
value fits any parameter, and a name that is resolved wrongly changes a result.
"""

from dataclasses import dataclass, field
from enum import Enum, auto
from random import Random

from ..tree import Node
from .program import listed, number, text


class Kind(Enum):
    INTEGER = auto()
    # A struct, or a generic parameter that may be one. Only its size is used.
    SIZED = auto()
    # From 1 to 9, so that it can be a length.
    CONSTANT = auto()
    VALUE = auto()
    # Functions of one and of two integers.
    UNARY = auto()
    BINARY = auto()
    # Any other function.
    CALLABLE = auto()
    # Declared, but not to be used: ambiguous, or not generated yet.
    BLOCKED = auto()


@dataclass(frozen=True)
class Generic:
    name: str
    kind: Kind
    has_default: bool = False
    is_deduced: bool = False


@dataclass(frozen=True)
class Parameter:
    # The generic parameters that give its type, or its elements', and its length if it is an array.
    type: str | None = None
    length: str | None = None


@dataclass(frozen=True)
class Entity:
    kind: Kind
    generics: tuple[Generic, ...] = ()
    parameters: tuple[Parameter, ...] = ()
    # A built-in's result has the compute type, which only converts back to the operand's own.
    is_builtin: bool = False

    @staticmethod
    def function(kind: Kind, *, is_builtin: bool = False) -> "Entity":
        return Entity(kind, (), (Parameter(),) * (1 + (kind == Kind.BINARY)), is_builtin)


BLOCKED = Entity(Kind.BLOCKED)
FUNCTIONS = (Kind.UNARY, Kind.BINARY, Kind.CALLABLE)
BUILTINS = {
    **dict.fromkeys(["u8", "u16", "u32"], Entity(Kind.INTEGER)),
    **dict.fromkeys(["min", "max"], Entity.function(Kind.BINARY, is_builtin=True)),
    "popcount": Entity.function(Kind.UNARY, is_builtin=True),
}


@dataclass
class Names:
    random: Random
    visible: dict[str, Entity]
    # The functions to fall back on where no name of the wanted kind is visible.
    fallbacks: dict[Kind, str] = field(default_factory=dict)

    def inner(self) -> "Names":
        return Names(self.random, dict(self.visible), self.fallbacks)

    def pick(self, *kinds: Kind) -> str | None:
        """Favours the names that came last."""
        names = [name for name, entity in self.visible.items() if entity.kind in kinds]
        return self.random.choice(names + names[-2:]) if names else None

    def add(self, name: str, entity: Entity) -> None:
        self.visible.pop(name, None)
        self.visible[name] = entity

    def integer_type(self) -> str:
        return self.pick(Kind.INTEGER) or "u32"

    def constant(self) -> str:
        random, name = self.random, self.pick(Kind.CONSTANT)
        if name is None or random.random() < 0.4:
            return str(random.randint(1, 9))
        return random.choice([name, name, f"{name} % 5 + 1"])

    def argument(self, kind: Kind, depth: int = 1) -> str:
        """For a generic parameter of that kind."""
        if kind == Kind.CONSTANT:
            return self.constant()
        if kind == Kind.INTEGER:
            return self.integer_type()
        if kind == Kind.SIZED:
            type_ = self.pick(Kind.SIZED, Kind.INTEGER) or "u32"
            return f"[{self.constant()}]{type_}" if self.random.random() < 0.2 else type_
        name = self.pick(kind)
        if name is None or depth < 0 or self.visible[name].is_builtin:
            return self.fallbacks[kind]
        return name + self.brackets(self.visible[name], depth - 1)[0]

    def brackets(self, callee: Entity, depth: int) -> tuple[str, dict[str, str]]:
        """Generic arguments for a use of `callee`, as text and by name. Some are left out."""
        given = {
            generic.name: self.argument(generic.kind, depth)
            for generic in callee.generics
            if not (generic.has_default or generic.is_deduced) or self.random.random() < 0.5
        }
        arguments = [given.get(generic.name, "_") for generic in callee.generics]
        while arguments and arguments[-1] == "_":
            arguments.pop()
        return f"<{', '.join(arguments)}>" if arguments else "", given

    def call(self, name: str, depth: int) -> Node:
        callee = self.visible[name]
        brackets, given = self.brackets(callee, 1)
        arguments = []
        for parameter in callee.parameters:
            if parameter.length is None:
                arguments.append(text(f"{self.integer_type()}($)", self.number(depth - 1)))
                continue
            type_ = given.get(parameter.type or "") or self.integer_type()
            length = given.get(parameter.length) or self.constant()
            arguments.append(text(f"ramp<{type_}, {length}>($)", self.number(depth - 1)))
        return number(f"u32({name}{brackets}($))", listed(arguments))

    def number(self, depth: int) -> Node:
        random, roll = self.random, self.random.random()
        if depth > 0 and roll < 0.5 and (name := self.pick(*FUNCTIONS)):
            return self.call(name, depth)
        if depth > 0 and roll < 0.85:
            form = random.choice(["($ + $)", "($ * 259 + $)", "($ ^ $ * 40503)"])
            return number(form, self.number(depth - 1), self.number(depth - 1))
        if depth > 0:
            return number(f"u32({self.integer_type()}($))", self.number(depth - 1))
        name = self.pick(Kind.VALUE) if roll < 0.5 else self.pick(Kind.CONSTANT)
        if name is None or roll > 0.8:
            return number(f"u32(size_of<{self.argument(Kind.SIZED)}>())")
        return number(f"u32({name})")
