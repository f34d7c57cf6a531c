"""Loads a program's files, and calls its functions, kernels and recipes."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from .builtins import BUILTINS, STANDARD_FILES, TYPES, Function, builtin, length, shape
from .errors import InvalidError, UnspecifiedError, expect
from .evaluate import (
    Namespace,
    Scope,
    Template,
    declared,
    execute,
    generic_arguments,
    initial_value,
    integer,
    type_named,
    value_of,
)
from .formulas import FORMULAS
from .generics import bind
from .grid import Grid
from .memory import Memory, View
from .syntax import ABSENT, Parser, Routine, Term, parse
from .types import U32, Enum, Integer, Number, Struct, Type

BY_REFERENCE = ("view type", "tensor type", "inout")


class FileScope(Scope):
    """A file's own names hide those of its imports, which hide the built-in ones."""

    def __init__(self, machine: "Machine", text: str) -> None:
        super().__init__(machine.builtins)
        self.machine, self.file = machine, parse(text)
        self.found: dict[str, object] = {}

    def declares(self, name: str) -> bool:
        return name in self.names or name in self.file.declarations

    def exports(self, name: str) -> bool:
        return self.declares(name) and name not in self.file.private

    def imports(self) -> list["FileScope"]:
        names = [*self.file.imports]
        for name in names:
            names += [new for new in self.machine.files[name].file.imports if new not in names]
        return [self.machine.files[name] for name in names]

    def owner(self, name: str) -> "FileScope":
        owners = [self] if self.declares(name) else [f for f in self.imports() if f.exports(name)]
        if len(owners) > 1:
            raise InvalidError(f"two imports declare {name}")
        return owners[0] if owners else self

    def find(self, name: str) -> object:
        if name not in self.found:
            owner = self.owner(name)
            if name not in owner.names and name in owner.file.declarations:
                owner.names[name] = owner.define(owner.file.declarations[name])
            self.found[name] = Scope.find(owner, name)
        return self.found[name]

    def exported(self, name: str) -> object:
        if not self.owner(name).exports(name):
            raise InvalidError(f"the imported file has no public {name}")
        return self.find(name)

    def is_dimension(self, size: Term, routine: Routine) -> bool:
        if size.kind != "path" or any(size.text == generic.text for generic in routine.generics):
            return False
        return not self.owner(size.text).declares(size.text)

    def resolved(self, routine: Routine) -> Routine:
        """Only the names in scope tell the tensor `[n]T` from the array `[N]T`."""

        def resolve(type_: Term) -> Term:
            is_tensor = type_.kind == "array type" and self.is_dimension(type_.parts[1], routine)
            return type_._replace(kind="tensor type") if is_tensor else type_

        parameters = [
            p._replace(parts=(resolve(p.parts[0]), p.parts[1])) for p in routine.parameters
        ]
        return replace(routine, parameters=tuple(parameters), result=resolve(routine.result))

    def template(self, name: str, fields: Sequence[Term], generics: Sequence[Term]) -> Template:
        instances: dict[str, Struct] = {}
        constructor = Routine("struct", {}, tuple(generics), tuple(fields), ABSENT, ABSENT)

        def instance(given: Sequence[object], values: dict[str, object]) -> Struct:
            scope = bind(constructor, self, given, [values[f.text] for f in fields if values])
            types = {field.text: type_named(field.parts[0], scope) for field in fields}
            arguments = tuple(scope.names.values())
            spelled = f"{name}<{','.join(map(str, arguments))}>"
            return instances.setdefault(spelled, Struct(spelled, types, arguments))

        return Template(instance)

    def define(self, declaration: Term | Routine) -> object:
        if isinstance(declaration, Routine):
            routine = self.resolved(declaration)
            kinds = [parameter.parts[0].kind for parameter in routine.parameters]
            references = frozenset(i for i, kind in enumerate(kinds) if kind in BY_REFERENCE)
            return Function(partial(self.machine.call, routine, self), references)
        kind, name, parts = declaration
        if kind == "import":
            return Namespace(self.machine.files[parts[0].text].exported)
        if kind == "struct":
            generics, fields = parts[0].parts, parts[1:]
            if generics:
                return self.template(name, fields, generics)
            return Struct(name, {field.text: type_named(field.parts[0], self) for field in fields})
        if kind == "enum":
            return Enum(name, {case.text: number for number, case in enumerate(parts)})
        if name in self.machine.replaced and self.machine.main.owner(name) is self:
            return declared(self.machine.definition(name), parts[0], self)
        return initial_value(declaration, self)


def scratch(element: Type, *sizes: Number) -> View:
    shape = [size.value for size in sizes]
    size = -(-math.prod(shape) * element.bits // 8)
    return View.dense(
        element, Memory(bytearray(size), unwritten=bytearray([1]) * 2 * size), 0, shape
    )


def unbounded(value: object) -> object:
    """The integers of a recipe never wrap, and meet any others, as literals do."""
    is_integer = isinstance(value, Number) and type(value.type) is Integer and value.type.bits > 8
    return Number(None, expect(value, Number).value) if is_integer else value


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
        """`definitions` are those of -D. `is_reversed` runs the last work-item first."""
        self.definitions, self.grid = definitions, Grid(is_reversed, in_place)
        # The definitions that are not for the generic parameters of what is launched.
        self.replaced: set[str] = set()
        self.is_in_kernel = False
        sizes = {"len": self.size_builtin(length), "shape": self.size_builtin(shape)}
        names = BUILTINS | FORMULAS | self.grid.builtins() | sizes | {"scratch": builtin(scratch)}
        self.builtins = Scope(None, names)
        self.main = FileScope(self, source)
        self.files = {name: FileScope(self, text) for name, text in imports.items()}
        for name, names in STANDARD_FILES.items():
            self.files[name] = FileScope(self, "")
            self.files[name].names = dict(names)

    def size_builtin(self, size: Callable[..., Number]) -> Function:
        return builtin(lambda *of: size(*of) if self.is_in_kernel else unbounded(size(*of)), 0)

    def parameter_type(self, instance: str, position: int, spelled: str) -> Type:
        """Of a value, or of a view's elements. The host has no names for enums and matrices."""
        name = Parser(instance).path().text
        file = self.main.owner(name)
        routine = file.resolved(expect(file.file.declarations.get(name), Routine))
        if routine.generics:
            # As the host names it: a built-in name is never a user's.
            return type_named(Parser(spelled).type(), Scope(self.main, dict(TYPES)))
        type_ = routine.parameters[position].parts[0]
        return type_named(type_.parts[0] if type_.kind in BY_REFERENCE else type_, file)

    def definition(self, name: str) -> object:
        return value_of(Parser(self.definitions[name]).argument(), self.main)

    def launch(self, instance: str, arguments: Sequence[object]) -> None:
        """`instance` is a name such as `k` or `k<u8,4>`."""
        path = Parser(instance).path()
        file = self.main.owner(path.text)
        routine = file.resolved(expect(file.file.declarations.get(path.text), Routine))
        self.replaced = set(self.definitions) - {generic.text for generic in routine.generics}
        given = generic_arguments(path.parts, self.main)
        given += [None] * (len(routine.generics) - len(given))
        for position, generic in enumerate(routine.generics):
            if given[position] is None and generic.text in self.definitions:
                given[position] = self.definition(generic.text)
        self.call(routine, file, given, arguments)

    def call(
        self, routine: Routine, file: FileScope, given: Sequence[object], values: Sequence[object]
    ) -> object:
        generics = bind(routine, file, given, values)
        scope, is_launch = Scope(generics), routine.kind != "fn"
        for position, (_, name, (type_, default)) in enumerate(routine.parameters):
            value = values[position] if position < len(values) else value_of(default, generics)
            scope.names[name] = value = declared(value, type_, generics)
            if is_launch and isinstance(value, View) and value.memory is None:
                raise UnspecifiedError("a step is refused if an index of a view is out of range")
            if type_.kind != "tensor type":
                continue
            for size, actual in zip(type_.parts[1:], View.of(value).shape, strict=True):
                if file.is_dimension(size, routine):
                    scope.names.setdefault(size.text, Number(U32, actual))
                if is_launch and integer(size, scope) != actual:
                    raise UnspecifiedError(f"the launch is refused for the shape of {name}")
        if routine.kind == "kernel":
            self.is_in_kernel = True
            self.grid.run(routine, scope)
            self.is_in_kernel = False
            return None
        if routine.kind == "recipe":
            scope.names = {name: unbounded(value) for name, value in scope.names.items()}
        returned = execute(routine.body, scope)
        if routine.result is ABSENT:
            return None
        return declared(returned and returned.value, routine.result, generics)
