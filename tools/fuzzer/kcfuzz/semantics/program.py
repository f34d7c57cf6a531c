"""A generated program, and the launch that it makes with the oracle's results."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from random import Random

from .. import values
from ..launch import Argument, InPlace, Launch
from ..oracle.errors import UnspecifiedError
from ..oracle.machine import Machine
from ..oracle.memory import Memory, Place, View
from ..oracle.types import Array, Struct, Type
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


def describe(argument: Argument) -> str:
    type_ = without_fields(argument.type)
    if argument.view is None:
        return f"{argument.name} = {type_} with bits {bytes.fromhex(argument.data)[::-1].hex()}"
    begin, end = argument.view
    shape = f"{argument.shape} by {argument.strides}" if argument.shape else end - begin
    return f"{argument.name} = {shape} of {type_}, from {argument.shares or 'its own'}[{begin}]"


def without_fields(spelled: str) -> str:
    """A struct is known by its declaration, so the oracle must find it in the source."""
    return spelled.partition("{")[0]


def oracle_results(
    launch: Launch, *, in_place: bool = False, is_reversed: bool = False
) -> dict[str, str]:
    """With `in_place`, the first two arguments stand for one array."""
    memories: dict[str, Memory] = {}
    for argument in launch.arguments:
        own = Memory(bytearray.fromhex(argument.data))
        memories[argument.name] = memories[argument.shares] if argument.shares else own
    first_two = [*memories.values()][:2]
    machine = Machine(
        launch.source,
        launch.imports,
        launch.definitions,
        is_reversed=is_reversed,
        in_place=(first_two[0], first_two[1]) if in_place else None,
    )

    instance = launch.instance or "k"

    def value(position: int, argument: Argument) -> object:
        type_ = machine.parameter_type(instance, position, without_fields(argument.type))
        memory = memories[argument.name]
        if argument.view is None:
            return Place(type_, memory).load()
        begin, end = argument.view
        shape, strides = argument.shape or [end - begin], argument.strides or [1]
        return View(type_, memory, begin * type_.bits, tuple(shape), tuple(strides))

    machine.launch(instance, [value(*each) for each in enumerate(launch.arguments)])
    written = [each.shares or each.name for each in launch.arguments if each.is_mutable]
    return {name: memories[name].data.hex() for name in written}


@dataclass
class Program:
    name: str
    # The declarations of each file, by its name. The first imports the others.
    files: dict[str, Block]
    buffers: list[Buffer | Argument]
    # None for `k` as it is, which must then be the first kernel of the only file.
    instance: str | None = "k"
    definitions: dict[str, str] = field(default_factory=dict)
    # Whether to try one array as both of the first two buffers, which start out equal.
    tries_in_place: bool = False
    # The last source that the oracle ran, and what it found.
    answered: tuple[str, Launch] | None = None

    @property
    def roots(self) -> list[Child]:
        return [*self.files.values()]

    @property
    def arguments(self) -> list[Argument]:
        return [each.argument() if isinstance(each, Buffer) else each for each in self.buffers]

    @property
    def texts(self) -> dict[str, str]:
        return {
            name: "".join(f"{declaration}\n" for declaration in block.statements)
            for name, block in self.files.items()
        }

    @property
    def source(self) -> str:
        """Every file, and how the kernel is launched."""
        arguments = "".join(f"//   {describe(argument)}\n" for argument in self.arguments)
        flags = "".join(f" -D {name}={value}" for name, value in self.definitions.items())
        listing = "".join(f"// {name}\n{text}" for name, text in self.texts.items())
        return f"{listing}// Launch {self.instance or 'k'}{flags} on\n{arguments}"

    def launch(self) -> Launch:
        """Raises NoAnswerError if the program has no single right answer."""
        if self.answered is None or self.answered[0] != self.source:
            self.answered = self.source, self.ask_oracle()
        return self.answered[1]

    def ask_oracle(self) -> Launch:
        imports, arguments = self.texts, self.arguments
        source = imports.pop(next(iter(imports)))
        launch = Launch(self.name, source, arguments, {}, imports, self.instance, self.definitions)
        expected, in_place = oracle_results(launch), None
        if self.tries_in_place:
            # Between them, the two orders put each work-item before and after each other one.
            orders = (oracle_results(launch, in_place=True, is_reversed=r) for r in (False, True))
            is_safe = all(results == expected for results in orders)
            in_place = InPlace(arguments[0].name, arguments[1].name, is_safe)
        return replace(launch, expected=expected, in_place=in_place)


def first_with_an_answer(draw: Callable[[], Program]) -> Program:
    """Draws programs until one has a single right answer, as most do."""
    while True:
        program = draw()
        try:
            program.launch()
        except UnspecifiedError:
            continue
        return program
