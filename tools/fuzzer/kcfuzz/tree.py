"""A generated kernel, as a tree of source fragments, with the arguments to launch it with.

What keeps a kernel free of races and endless loops is always plain text within a fragment. So any
statement can be dropped, and any expression swapped for another of its type, and what still
compiles still has one right answer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from .values import Struct, Type


@dataclass(eq=False)
class Node:
    """An expression if it has a type, else a statement."""

    parts: list["str | Node | Block"]
    type: Type | None = None

    def __str__(self) -> str:
        return "".join(map(str, self.parts))


@dataclass(eq=False)
class Block:
    statements: list[Node] = field(default_factory=list)

    def __str__(self) -> str:
        lines = (line for statement in self.statements for line in str(statement).split("\n"))
        return "{\n" + "".join(f"  {line}\n" for line in lines) + "}"


def node(type_: Type | None, template: str, *children: Node | Block) -> Node:
    """Puts a child in the place of each `$`."""
    first, *rest = template.split("$")
    parts: list[str | Node | Block] = [first]
    for child, text in zip(children, rest, strict=True):
        parts += [child, text]
    return Node([part for part in parts if part != ""], type_)


def walk(tree: Node | Block) -> Iterator[Node | Block]:
    yield tree
    for child in tree.statements if isinstance(tree, Block) else tree.parts:
        if not isinstance(child, str):
            yield from walk(child)


@dataclass
class Parameter:
    name: str
    type: Type | Struct
    # A value's bytes, or those of the whole allocation that a buffer is a slice of.
    data: bytes
    # The first element of that slice, and the one past its last. None for a value.
    view: tuple[int, int] | None = None
    is_mutable: bool = False
    # A tensor's. Its element [0, …, 0] is number `view[0]` of the allocation.
    shape: list[int] | None = None
    strides: list[int] | None = None

    def __str__(self) -> str:
        if self.shape is not None:
            sizes = ", ".join(f"{self.name}_{d}" for d in range(len(self.shape)))
            return f"{self.name}: [{sizes}]{'mut ' * self.is_mutable}{self.type}"
        prefix = "" if self.view is None else "[]mut " if self.is_mutable else "[]"
        return f"{self.name}: {prefix}{self.type}"


def mentions(text: str, name: str) -> bool:
    return re.search(rf"\b{name}\b", text) is not None


@dataclass
class Case:
    name: str
    attributes: str
    grid: tuple[int, ...]
    body: Block
    # In the order in which they may use each other.
    declarations: dict[str, Node]
    all_parameters: list[Parameter]
    mode: str = "exact"
    # An input and an output with the same data, which a second launch gives as one buffer.
    in_place: tuple[str, str] | None = None
    # Whether the result counts on IEEE arithmetic, in order, outside mode `exact`.
    needs_ieee: bool = False

    @property
    def roots(self) -> list[Node | Block]:
        return [self.body, *self.declarations.values()]

    @property
    def parameters(self) -> list[Parameter]:
        body = str(self.body)
        return [parameter for parameter in self.all_parameters if mentions(body, parameter.name)]

    @property
    def source(self) -> str:
        """Leaves out whatever the kernel does not use."""
        head = f"kernel {self.name}({', '.join(map(str, self.parameters))})"
        grid = ", ".join(map(str, self.grid))
        text = f"@fp({self.mode}) @grid({grid}){self.attributes}\n{head} {self.body}\n"
        for name, declaration in reversed(self.declarations.items()):
            if mentions(text, name):
                text = f"{declaration}\n\n{text}"
        return text
