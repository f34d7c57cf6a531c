"""Loads a program's files, and launches its kernels one work-item after another."""

import itertools
from collections.abc import Mapping, Sequence
from functools import partial

from .errors import InvalidError, UnspecifiedError, expect
from .evaluate import (
    Scope,
    declared,
    execute,
    generic_arguments,
    initial_value,
    integer,
    type_named,
    value_of,
)
from .generics import bind
from .memory import INTEGERS, U32, Memory, Number, Struct, Type, View
from .operations import BUILTINS, STANDARD_FILES, Function, builtin
from .syntax import ABSENT, Parser, Routine, Term, parse


class FileScope(Scope):
    """A file's own names hide those of its imports, which hide the built-in ones."""

    def __init__(self, machine: "Machine", text: str) -> None:
        super().__init__(machine.builtins)
        self.machine, self.file = machine, parse(text)

    def declares(self, name: str) -> bool:
        return name in self.names or name in self.file.declarations

    def imports(self) -> list["FileScope"]:
        names = [*self.file.imports]
        for name in names:
            names += [new for new in self.machine.files[name].file.imports if new not in names]
        return [self.machine.files[name] for name in names]

    def owner(self, name: str) -> "FileScope":
        owners = [self] if self.declares(name) else [f for f in self.imports() if f.declares(name)]
        if len(owners) > 1:
            raise InvalidError(f"two imports declare {name}")
        return owners[0] if owners else self

    def find(self, name: str) -> object:
        owner = self.owner(name)
        if name not in owner.names and name in owner.file.declarations:
            owner.names[name] = owner.define(owner.file.declarations[name])
        return Scope.find(owner, name)

    def define(self, declaration: Term | Routine) -> object:
        if isinstance(declaration, Routine):
            kinds = [parameter.parts[0].kind for parameter in declaration.parameters]
            references = frozenset(i for i, kind in enumerate(kinds) if kind == "view type")
            return Function(partial(self.machine.call, declaration, self), references)
        kind, name, parts = declaration
        if kind == "struct":
            return Struct(name, {field.text: type_named(field.parts[0], self) for field in parts})
        if name in self.machine.replaced and self.machine.main.owner(name) is self:
            return declared(self.machine.definition(name), parts[0], self)
        return initial_value(declaration, self)


class Machine:
    def __init__(
        self,
        source: str,
        imports: Mapping[str, str],
        definitions: Mapping[str, str],
        *,
        is_reversed: bool = False,
        in_place: tuple[Memory, Memory] | None = None,
    ) -> None:
        """`definitions` are those of -D. `is_reversed` runs the last work-item first.

        `in_place` is an input and an output that stand for one array. A work-item then reads what
        earlier ones wrote, but not its own writes: a compiler may move its loads before those.
        """
        self.definitions, self.is_reversed = definitions, is_reversed
        self.in_place = in_place
        # The definitions that are not for the generic parameters of what is launched.
        self.replaced: set[str] = set()
        self.ids: dict[str, Sequence[int]] = {}
        ids = {name: self.id_builtin(name) for name in ("global_id", "local_id", "group_id")}
        self.builtins = Scope(None, BUILTINS | ids)
        self.main = FileScope(self, source)
        self.files = {name: FileScope(self, text) for name, text in imports.items()}
        for name, names in STANDARD_FILES.items():
            self.files[name] = FileScope(self, "")
            self.files[name].names = dict(names)

    def id_builtin(self, name: str) -> Function:
        return builtin(lambda dimension: U32.wrap(self.ids[name][expect(dimension, Number).value]))

    def type(self, spelled: str) -> Type:
        """As the host names it: a built-in name is never a user's."""
        scope = Scope(self.main, dict(INTEGERS))
        return type_named(Parser(spelled).type(), scope)

    def definition(self, name: str) -> object:
        return value_of(Parser(self.definitions[name]).argument(), self.main)

    def launch(self, instance: str, arguments: Sequence[object]) -> None:
        """`instance` is a name such as `k` or `k<u8,4>`."""
        path = Parser(instance).path()
        file = self.main.owner(path.text)
        routine = expect(file.file.declarations.get(path.text), Routine)
        self.replaced = set(self.definitions) - {generic.text for generic in routine.generics}
        given = generic_arguments(path, self.main)
        given += [None] * (len(routine.generics) - len(given))
        for position, generic in enumerate(routine.generics):
            if given[position] is None and generic.text in self.definitions:
                given[position] = self.definition(generic.text)
        self.call(routine, file, given, arguments)

    def call(
        self, routine: Routine, file: Scope, given: Sequence[object], values: Sequence[object]
    ) -> object:
        generics = bind(routine, file, given, values)
        scope = Scope(generics)
        for parameter, value in zip(routine.parameters, values, strict=True):
            scope.names[parameter.text] = declared(value, parameter.parts[0], generics)
        if routine.kind == "kernel":
            memories = {v.memory for v in values if isinstance(v, View) and v.memory}
            self.run_grid(routine, scope, memories)
            return None
        returned = execute(routine.body, scope)
        if routine.result is ABSENT:
            return None
        return declared(returned and returned.value, routine.result, generics)

    def run_grid(self, kernel: Routine, scope: Scope, memories: set[Memory]) -> None:
        grid, group = (
            [*(integer(size, scope) for size in kernel.attributes.get(name, ())), 1, 1, 1][:3]
            for name in ("grid", "group")
        )
        items = [*itertools.product(*(range(g * n) for g, n in zip(grid, group, strict=True)))]
        read, written = dict.fromkeys(memories, 0), dict.fromkeys(memories, 0)
        for item in reversed(items) if self.is_reversed else items:
            groups, locals_ = zip(*map(divmod, item, group), strict=True)
            self.ids = {"global_id": item, "local_id": locals_, "group_id": groups}
            if self.in_place:
                self.in_place[0].data[:] = self.in_place[1].data
            for memory in memories:
                memory.read = memory.written = 0
            execute(kernel.body, scope)
            for memory in memories:
                clash = (memory.read | memory.written) & written[memory]
                if clash or memory.written & read[memory]:
                    raise UnspecifiedError("two work-items race")
                read[memory] |= memory.read
                written[memory] |= memory.written
