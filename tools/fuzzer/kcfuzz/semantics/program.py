"""A generated program, and the launch that it makes with the oracle's results."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from random import Random

from .. import values
from ..launch import Argument, InPlace, Launch
from ..oracle.machine import Machine
from ..oracle.memory import Array, Memory, Struct, Type, View
from ..tree import Block, Node, node

Child = Node | Block


def number(template: str, *children: Child) -> Node:
    """An expression of type u32, which the shrinker may swap for another."""
    return node(values.U32, template, *children)


def text(template: str, *children: Child) -> Node:
    """A statement, a place or any other expression. The shrinker only looks inside it."""
    return node(None, template, *children)


def listed(children: Iterable[Node]) -> Node:
    children = [*children]
    return text(", ".join("$" * len(children)), *children)


def declare(struct: Struct) -> Node:
    fields = ", ".join(f"{name}: {type_}" for name, type_ in struct.fields.items())
    return text(f"struct {struct} {{ {fields} }}")


def spelled_for_host(type_: Type) -> str:
    if isinstance(type_, Struct):
        fields = ",".join(f"{name}:{spelled_for_host(t)}" for name, t in type_.fields.items())
        return f"{type_}{{{fields}}}"
    if isinstance(type_, Array) and not type_.is_vector:
        return f"[{type_.length}]{spelled_for_host(type_.element)}"
    return str(type_)


@dataclass(frozen=True)
class Buffer:
    """A slice of an allocation that has one more element at each end, which must stay as it is."""

    name: str
    element: Type
    length: int
    is_mutable: bool
    data: bytes

    @staticmethod
    def random(random: Random, name: str, element: Type, length: int, *, mutable: bool) -> "Buffer":
        return Buffer(name, element, length, mutable, random.randbytes((length + 2) * element.size))

    def __str__(self) -> str:
        return f"{self.name}: []{'mut ' * self.is_mutable}{self.element}"

    def argument(self) -> Argument:
        type_, view = spelled_for_host(self.element), (1, self.length + 1)
        return Argument(self.name, type_, self.data.hex(), view, self.is_mutable)


@dataclass
class Program:
    name: str
    # The declarations of each file, by its name. The first imports the others.
    files: dict[str, Block]
    buffers: list[Buffer]
    instance: str = "k"
    definitions: dict[str, str] = field(default_factory=dict)
    # Whether to try one array as both of the first two buffers, which start out equal.
    tries_in_place: bool = False

    @property
    def roots(self) -> list[Child]:
        return [*self.files.values()]

    @property
    def texts(self) -> dict[str, str]:
        return {
            name: "".join(f"{declaration}\n" for declaration in block.statements)
            for name, block in self.files.items()
        }

    @property
    def source(self) -> str:
        """Every file, and how the kernel is launched."""
        buffers = ", ".join(f"{buffer.length} of {buffer.element}" for buffer in self.buffers)
        flags = "".join(f" -D {name}={value}" for name, value in self.definitions.items())
        listing = "".join(f"// {name}\n{text}" for name, text in self.texts.items())
        return f"{listing}// Launch {self.instance}{flags} on {buffers}\n"

    def launch(self) -> Launch:
        """Raises NoAnswerError if the program has no single right answer."""
        imports = self.texts
        source = imports.pop(next(iter(imports)))

        def results(*, in_place: bool = False, is_reversed: bool = False) -> dict[str, str]:
            memories = [Memory(bytearray(buffer.data)) for buffer in self.buffers]
            same = (memories[0], memories[1]) if in_place else None
            machine = Machine(
                source, imports, self.definitions, is_reversed=is_reversed, in_place=same
            )
            pairs = [*zip(self.buffers, memories, strict=True)]
            # A struct is known by its declaration, so the oracle must find it in the source.
            views = [
                View(machine.type(str(buffer.element)), memory, buffer.element.size, buffer.length)
                for buffer, memory in pairs
            ]
            machine.launch(self.instance, views)
            return {buffer.name: memory.data.hex() for buffer, memory in pairs if buffer.is_mutable}

        expected, in_place = results(), None
        if self.tries_in_place:
            # Between them, the two orders put each work-item before and after each other one.
            is_safe = all(results(in_place=True, is_reversed=r) == expected for r in (False, True))
            in_place = InPlace(self.buffers[0].name, self.buffers[1].name, is_safe)
        arguments = [buffer.argument() for buffer in self.buffers]
        return Launch(
            self.name,
            source,
            arguments,
            expected,
            imports,
            self.instance,
            self.definitions,
            in_place,
        )
