"""Programs about generics, imports and shadowing.

A program has only a few names, and uses each for many things: in several files, as a generic
parameter, as a local, and in the place of a built-in or of a name from a standard file.
"""

from dataclasses import dataclass, field, replace
from random import Random

from ..oracle.types import INTEGERS, U32
from ..tree import Block, Node
from .names import BLOCKED, BUILTINS, Entity, Generic, Kind, Names, Parameter
from .program import Buffer, Program, text

STANDARD_FILE = "std/reduce.kc"
# What that file declares or imports, and the names of its generic parameters.
STANDARD_NAMES = ["reduce_add", "reduce_zero", "reduce_keep", "REDUCE_ROWS", "pieces"]
PLAIN_NAMES = ["T", "N", "F", "A", "Op", "GROUP"]
BUILTIN_NAMES = ["u8", "u16", "min", "max", "popcount"]
# These names are never shadowed, and every file imports them.
COMMON = """fn step_up(a: u32) -> u32 { return a * 5 + 300; }
fn blend(a: u32, b: u32) -> u32 { return a * 7 + b; }
fn ramp<T, N: u32>(from: u32) -> [N]T {
  var all: [N]T;
  for i in 0..N { all[i] = from + i; }
  return all;
}"""
FALLBACKS = {Kind.UNARY: "step_up", Kind.BINARY: "blend"}
GENERIC_KINDS = [
    *[Kind.INTEGER] * 3,
    *[Kind.CONSTANT] * 2,
    *[Kind.UNARY] * 2,
    Kind.BINARY,
    Kind.SIZED,
]
DECLARED_KINDS = [
    Kind.INTEGER,
    Kind.CONSTANT,
    Kind.SIZED,
    *[Kind.UNARY] * 2,
    Kind.BINARY,
    Kind.CALLABLE,
]
ITEMS = 3


@dataclass
class File:
    name: str
    # Directly or not.
    imports: list["File"] = field(default_factory=list)
    entities: dict[str, Entity] = field(default_factory=dict)
    declarations: list[Node] = field(default_factory=list)

    def names(self, random: Random) -> Names:
        imported: dict[str, Entity] = {}
        for file in self.imports:
            for name, entity in file.entities.items():
                imported[name] = BLOCKED if name in imported else entity
        names = Names(random, BUILTINS | imported, FALLBACKS)
        for name, entity in self.entities.items():
            names.add(name, entity)
        return names


@dataclass
class Generator:
    random: Random
    pool: list[str]

    def generics(self, names: Names, kinds: list[Kind]) -> tuple[list[Generic], list[str]]:
        """Declares them in `names`, and also gives their spelling."""
        random, generics, spelled = self.random, [], []
        chosen = random.sample(self.pool, len(kinds))
        for name in chosen:
            names.add(name, BLOCKED)
        for name, kind in zip(chosen, kinds, strict=True):
            own, other = names.integer_type(), names.integer_type()
            bound = {
                Kind.CONSTANT: ": u32",
                Kind.UNARY: f": fn({own}) -> {random.choice([own, other])}",
                Kind.BINARY: f": fn({own}, {own}) -> {own}",
            }.get(kind, "")
            default = f" = {self.argument(names, kind)}" if random.random() < 0.4 else ""
            generics.append(Generic(name, kind, has_default=bool(default)))
            spelled.append(f"{name}{bound}{default}")
            names.add(name, Entity.function(kind) if kind in FALLBACKS else Entity(kind))
        return generics, spelled

    def argument(self, names: Names, kind: Kind) -> str:
        """A built-in function fits only a parameter whose result has its operands' type."""
        name = names.pick(kind)
        if kind == Kind.BINARY and name and names.visible[name].is_builtin:
            return name
        return names.argument(kind)

    def locals(self, names: Names) -> list[Node]:
        """Declarations that shadow."""
        random, statements = self.random, []
        for name in random.sample(self.pool, random.choice([0, 0, 0, 1])):
            kind = random.choice([Kind.INTEGER, Kind.CONSTANT, Kind.VALUE])
            if kind == Kind.VALUE:
                statements.append(text(f"let {name} = $;", names.number(1)))
            else:
                keyword = "type" if kind == Kind.INTEGER else "const"
                statements.append(text(f"{keyword} {name} = {names.argument(kind)};"))
            names.add(name, Entity(kind))
        return statements

    def uses(self, names: Names, generics: list[Generic]) -> Node:
        """An expression that depends on each generic parameter that is still visible."""
        result = names.number(self.random.randint(0, 2))
        for name in (generic.name for generic in generics):
            kind = names.visible[name].kind
            if kind in FALLBACKS:
                result = text("$ + $", result, names.call(name, 1))
            else:
                form = (
                    f"size_of<{name}>()" if kind in (Kind.INTEGER, Kind.SIZED) else f"u32({name})"
                )
                result = text(f"$ + {form} * {self.random.randint(2, 99)}", result)
        return result

    def function(self, name: str, kind: Kind, names: Names) -> tuple[Entity, Node]:
        random = self.random
        kinds = random.choices(GENERIC_KINDS, k=random.choice([0, 1, 1, 2]))
        if kind == Kind.CALLABLE:
            kinds = random.sample([Kind.INTEGER, Kind.CONSTANT], 2)
        generics, spelled = self.generics(names, kinds)
        own = {generic.kind: generic.name for generic in generics}
        type_ = own.get(Kind.INTEGER) or names.integer_type()
        if kind == Kind.CALLABLE:
            parameters = [Parameter(type_, own[Kind.CONSTANT])]
            bindings, value = f"a: [{own[Kind.CONSTANT]}]{type_}", "u32(a[len(a) - 1])"
        else:
            parameters = [Parameter(type_)] * (1 + (kind == Kind.BINARY))
            bindings = ", ".join(f"{letter}: {type_}" for letter in "ab"[: len(parameters)])
            value = "u32(a) * 259 + u32(b)" if kind == Kind.BINARY else "u32(a) * 259"
        deduced = [parameters[0].type, parameters[0].length]
        generics = [replace(g, is_deduced=g.name in deduced) for g in generics]
        result = random.choice(["u32", type_, names.integer_type()])

        names.add("given", Entity(Kind.VALUE))
        body = [text(f"let given = {value};"), *self.locals(names)]
        if random.random() < 0.15:
            test = f"{names.integer_type()} == {names.integer_type()}"
            body.append(text(f"const if {test} {{ return given + $; }}", names.number(1)))
        body.append(text("return given + $;", self.uses(names, generics)))
        attribute = "@noinline " * (kind != Kind.CALLABLE and random.random() < 0.5)
        head = f"{attribute}fn {name}{bracketed(spelled)}({bindings}) -> {result}"
        return Entity(kind, tuple(generics), tuple(parameters)), text(f"{head} $", Block(body))

    def declaration(self, name: str, names: Names) -> tuple[Entity, Node]:
        kind = self.random.choice(DECLARED_KINDS)
        if kind == Kind.INTEGER:
            return Entity(kind), text(f"type {name} = {names.integer_type()};")
        if kind == Kind.CONSTANT:
            type_ = self.random.choice(["", ": u32"])
            return Entity(kind), text(f"const {name}{type_} = {names.constant()};")
        if kind == Kind.SIZED:
            fields = f"a: {names.integer_type()}, b: [{names.constant()}]{names.integer_type()}"
            return Entity(kind), text(f"struct {name} {{ {fields} }}")
        return self.function(name, kind, names)

    def file(self, name: str, direct: list[File]) -> File:
        """Each declaration uses only earlier ones, so that none is recursive."""
        random = self.random
        reached = {f.name: f for each in direct for f in [*each.imports, each]}
        planned = random.sample(self.pool, random.randint(2, 4))
        planned += [f"{name[0]}{i}" for i in range(random.randint(0, 2))]
        file = File(name, [*reached.values()], dict.fromkeys(planned, BLOCKED))
        file.declarations = [text(f'import "{each.name}";') for each in direct]
        for declared in random.sample(planned, len(planned)):
            entity, declaration = self.declaration(declared, file.names(random))
            del file.entities[declared]
            file.entities[declared] = entity
            file.declarations.append(declaration)
        return file

    def entry(self, keyword: str, name: str, names: Names) -> tuple[Entity, str]:
        """Declares the generics of a kernel or recipe, and gives its head."""
        kinds = self.random.choices(GENERIC_KINDS, k=self.random.randint(0, 3))
        generics, spelled = self.generics(names, kinds)
        element = next((g.name for g in generics if g.kind == Kind.INTEGER), None)
        if self.random.random() < 0.4:
            element = None
        generics = [replace(g, is_deduced=g.name == element) for g in generics]
        parameters = f"x: []{element or 'u32'}, y: []mut u32, total: []mut u32"
        entity = Entity(Kind.BLOCKED, tuple(generics), (Parameter(element),))
        return entity, f"{keyword} {name}{bracketed(spelled)}({parameters})"

    def kernel(self, name: str, file: File) -> Entity:
        names = file.names(self.random)
        entity, head = self.entry("kernel", name, names)
        names.add("given", Entity(Kind.VALUE))
        body = [text("let i = global_id(0);"), text("let given = u32(x[i]);"), *self.locals(names)]
        results = [self.uses(names, [*entity.generics])]
        # One function at several instances, which must not be mistaken for one another.
        if callee := names.pick(Kind.UNARY, Kind.BINARY, Kind.CALLABLE):
            results += [names.call(callee, 1) for _ in range(3)]
        results += self.near_instances(names, file)
        body += [text(f"y[i + {ITEMS * n}] = $;", result) for n, result in enumerate(results)]
        file.declarations.append(text(f"@grid({ITEMS})\n{head} $", Block(body)))
        return entity

    def near_instances(self, names: Names, file: File) -> list[Node]:
        """Calls that differ only deep within a function argument."""
        random, kind = self.random, self.random.choice([Kind.UNARY, Kind.BINARY])
        callees = [
            name
            for name, entity in names.visible.items()
            if entity.kind == kind and entity.generics
        ]
        if not callees:
            return []
        callee, values = random.choice(callees), "a" if kind == Kind.UNARY else "a, ~a"
        signature = "fn(u32) -> u32" if kind == Kind.UNARY else "fn(u32, u32) -> u32"
        file.declarations.append(
            text(f"@noinline fn apply<F: {signature}>(a: u32) -> u32 {{ return F({values}); }}")
        )
        instances = [names.brackets(names.visible[callee], 1)[0] for _ in range(3)]
        return [text(f"apply<{callee}{brackets}>(given)") for brackets in instances]

    def recipe(self, file: File, kernel: Entity, *, sums: bool) -> Entity:
        """It launches `inner`, whose file may give the names in its arguments another meaning."""
        names = file.names(self.random)
        entity, head = self.entry("recipe", "k", names)
        # The kernel's `x` takes the recipe's `x` only if its type is deduced.
        element = kernel.parameters[0].type
        arguments = [
            "_" if generic.name == element else self.argument(names, generic.kind)
            for generic in kernel.generics
        ]
        if element is None and entity.parameters[0].type:
            return self.recipe(file, kernel, sums=sums)
        steps = [text(f"inner{bracketed(arguments)}(x, y, total);")]
        steps += [text("reduce_sum(y, total);")] * sums
        file.declarations.append(text(f"{head} $", Block(steps)))
        return entity

    def choose_arguments(self, program: Program, entry: Entity, main: File) -> None:
        """From the instance name, from -D, from the buffer's type or from the default."""
        random, names, positional = self.random, main.names(self.random), []
        for generic in entry.generics:
            ways = [
                "name",
                "name",
                "define",
                *["none"] * (generic.has_default or generic.is_deduced),
            ]
            way = random.choice(ways)
            value = self.argument(names, generic.kind)
            if generic.is_deduced:
                value = random.choice(
                    [n for n in ("u8", "u16", "u32") if names.visible[n] is BUILTINS[n]]
                )
                element = INTEGERS[random.choice(["u8", "u16"]) if way == "none" else value]
                program.buffers[0] = Buffer.random(random, "x", element, ITEMS, mutable=False)
            positional.append(value if way == "name" else "_")
            if way == "define":
                program.definitions[generic.name] = value
        while positional and positional[-1] == "_":
            positional.pop()
        program.instance += bracketed(positional)

        generics = {generic.name for generic in entry.generics}
        for name, entity in names.visible.items():
            is_top_level = name not in generics and entity is not BUILTINS.get(name)
            if (
                is_top_level
                and entity.kind in (Kind.INTEGER, Kind.CONSTANT)
                and random.random() < 0.2
            ):
                is_type = entity.kind == Kind.INTEGER
                program.definitions[name] = "u32" if is_type else str(random.randint(1, 9))


def bracketed(arguments: list[str]) -> str:
    return f"<{', '.join(arguments)}>" if arguments else ""


def generate_generics(name: str, random: Random) -> Program:
    sums = random.random() < 0.1
    pool = random.sample(PLAIN_NAMES, 3) + random.sample(BUILTIN_NAMES, random.randint(1, 2))
    generator = Generator(random, pool + random.sample(STANDARD_NAMES, 3 * sums))
    files = [File("common.kc", declarations=[text(COMMON)])]
    for library in ["first.kc", "second.kc"][: random.randint(0, 2)]:
        files.append(generator.file(library, [random.choice(files)]))
    direct = [file for file in files[:-1] if random.random() < 0.7] + files[-1:]
    standard = [File(STANDARD_FILE, entities=dict.fromkeys(STANDARD_NAMES, BLOCKED))] * sums
    main = generator.file("main.kc", direct + standard)
    files = [main, *(file for file in main.imports if file.name != STANDARD_FILE)]

    home = random.choice([main, *(file for file in files if file.entities)])
    if sums or random.random() < 0.25:
        entry = generator.recipe(main, generator.kernel("inner", home), sums=sums)
    else:
        entry = generator.kernel("k", home)
    buffers = [
        Buffer.random(random, "x", U32, ITEMS, mutable=False),
        Buffer.random(random, "y", U32, ITEMS * 7, mutable=True),
        Buffer.random(random, "total", U32, 1, mutable=True),
    ]
    # The order of declarations does not matter.
    blocks = {f.name: Block(random.sample(f.declarations, len(f.declarations))) for f in files}
    program = Program(name, blocks, buffers)
    generator.choose_arguments(program, entry, main)
    return program
