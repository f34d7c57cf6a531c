"""Random statements.

A work-item writes only its own slots of an output, reads other work-items' memory only between two
barriers, and shares an atomic only with operations that commute, whose results it ignores.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from random import Random

from .expressions import Array, Expressions, Level, Palette, Scope, Variable
from .tree import Block, Node, node
from .values import BOOL, BY_NAME, F32, I32, U32, Struct, Type


@dataclass(frozen=True)
class Output:
    name: str
    type: Type
    slots: int
    # Slot `{j}` of work-item `{i}`.
    layout: str

    def place(self, item: str, slot: str) -> str:
        return f"{self.name}[{self.layout.format(i=item, j=slot)}]"


@dataclass(frozen=True)
class Counter:
    """A buffer that every work-item updates with one family of atomics."""

    name: str
    type: Type
    length: int
    operations: list[str]


@dataclass
class Kernel:
    """What the statements of one kernel have to work with."""

    random: Random
    palette: Palette
    names: Iterator[int]
    group_size: int = 0
    outputs: list[Output] = field(default_factory=list)
    counters: list[Counter] = field(default_factory=list)
    shared: list[Variable] = field(default_factory=list)


def digest_of(value: str, type_: Type) -> str:
    """A u32 that depends on every bit of the value."""
    if type_.is_bool:
        return f"u32({value})" if type_.lanes == 1 else f"bitmask({value})"
    if type_.lanes == 3:
        x, y, z = (digest_of(f"{value}.{lane}", type_.scalar) for lane in "xyz")
        return f"({x} + {y} * 3 + {z} * 5)"
    if type_.size <= 32:
        return f"u32(bitcast<u{type_.size}>({value}))"
    words = type_.size // 32
    if words > 16:
        half = type_.times(type_.lanes // 2)
        return f"({digest_of(f'low({value})', half)} ^ {digest_of(f'high({value})', half)} * 3)"
    odd_numbers = ", ".join(str(2 * word + 1) for word in range(words))
    return f"dot(bitcast<u32x{words}>({value}), u32x{words}({odd_numbers}))"


# Gives no statements where it does not apply.
Rule = Callable[[], list[Node]]


@dataclass(frozen=True)
class Statements:
    kernel: Kernel
    scope: Scope
    # Blocks may nest this much further.
    depth: int
    # Who reaches these statements together.
    control: Level
    # Who may leave the function, or the loop around these statements, without the others.
    returns: Level
    breaks: Level | None = None
    # What the function returns. None in the kernel.
    result: Type | None = None
    # Nothing returns from within a group loop, and nothing breaks out of one.
    may_return: bool = True
    may_break: bool = True

    def sequence(self, length: int) -> list[Node]:
        """Ends by adding each value that it declared to the variable `digest`."""
        random = self.kernel.random
        first = len(self.scope.variables)
        rules: list[tuple[Rule, int]] = [
            (self._declaration, 8),
            (self._assignment, 8),
            (self._swap, 1),
            (self._local_array, 1),
            (self._struct_copy, 2),
            (self._store, 7),
            (self._array_store, 4),
            (self._branch, 5),
            (self._loop, 4),
            (self._carried_index, 2),
            (self._exit, 3),
            (self._shared_counter, 2),
            (self._own_atomic, 1),
            (self._collective, 8),
            (self._exchange, 5),
            (self._group_loop, 6 * (self.kernel.group_size > 0 and self.control == Level.GROUP)),
        ]
        statements: list[Node] = []
        while len(statements) < length:
            (rule,) = random.choices([r for r, _ in rules], [weight for _, weight in rules])
            statements += rule()
        for variable in self.scope.variables[first:]:
            statements.append(
                node(None, f"digest = digest * 31 + {digest_of(variable.name, variable.type)};")
            )
        return statements

    def leave(self) -> list[Node]:
        if self.result is None:
            return [node(None, "digests[i] = digest;"), node(None, "return;")]
        expressions = self._expressions()
        digest = expressions.convert(node(U32, "(digest % 100)"), self.result)
        template = "return select(digest % 4 == 0, $, $);"
        return [node(None, template, digest, expressions.make(self.result))]

    def _expressions(self, level: Level = Level.ITEM, depth: int | None = None) -> Expressions:
        kernel = self.kernel
        depth = kernel.random.randint(1, 3) if depth is None else depth
        return Expressions(kernel.random, kernel.palette, self.scope.at(level), depth)

    def _value(self, type_: Type) -> Node:
        return self._expressions().make(type_)

    def _name(self, prefix: str = "v") -> str:
        return f"{prefix}{next(self.kernel.names)}"

    def _let(self, type_: Type, level: Level, template: str, *children: Node) -> Node:
        name = self._name()
        self.scope.variables.append(Variable(name, type_, max(level, self.control)))
        return node(None, f"let {name} = $;", node(type_, template, *children))

    def _level(self) -> Level:
        """One that is no more uniform than the control flow, and often as uniform."""
        random = self.kernel.random
        return max(self.control, random.choice([Level.GROUP, Level.GROUP, *Level, Level.ITEM]))

    def _uniformity(self, level: Level) -> Level:
        """The level to draw a condition from. It is often more uniform than it need be."""
        return self.kernel.random.choice([level, level, level, Level.GROUP])

    def _block(self, inner: "Statements") -> Block:
        return Block(inner.sequence(self.kernel.random.randint(1, 3)))

    def _nested(self, control: Level) -> "Statements":
        return replace(self, scope=self.scope.inner(), depth=self.depth - 1, control=control)

    def _declaration(self) -> list[Node]:
        random = self.kernel.random
        type_ = self.kernel.palette.pick(random)
        if random.random() < 0.1:
            type_ = BOOL.times(type_.lanes)
        if random.random() < 0.5:
            level = random.choice([Level.ITEM, Level.ITEM, *Level])
            return [self._let(type_, level, "$", self._expressions(level).make(type_))]
        name, value = self._name(), self._value(type_)
        self.scope.variables.append(Variable(name, type_, is_mutable=True))
        return [node(None, f"var {name}: {type_} = $;", value)]

    def _assign(self, place: Node) -> list[Node]:
        random, type_ = self.kernel.random, place.type
        assert type_ is not None
        operators = ["="]
        if type_.lanes == 1 or type_.compute == type_:
            operators += ["+=", "-=", "*="] * (not type_.is_bool) + ["^=", "|="] * type_.is_integer
        operator = random.choice(["=", random.choice(operators)])
        # A narrow place also takes its compute type.
        source = random.choice([type_, type_.compute]) if type_.lanes == 1 else type_
        return [Node([*place.parts, f" {operator} ", self._value(source), ";"])]

    def _assignment(self) -> list[Node]:
        random = self.kernel.random
        candidates = [variable for variable in self.scope.variables if variable.is_mutable]
        if not candidates:
            return []
        variable = random.choice(candidates)
        if variable.type.lanes > 1 and random.random() < 0.3:
            if variable.type.lanes == 3 and random.random() < 0.6:
                lanes = "".join(random.sample("xyz", random.randint(1, 3)))
                return self._assign(
                    node(variable.type.times(len(lanes)), f"{variable.name}.{lanes}")
                )
            lane = self._expressions().index(variable.type.lanes)
            return self._assign(node(variable.type.scalar, f"{variable.name}[$]", lane))
        return self._assign(node(variable.type, variable.name))

    def _swap(self) -> list[Node]:
        mutable = [variable for variable in self.scope.variables if variable.is_mutable]
        pairs = [(a, b) for a in mutable for b in mutable if a != b and a.type == b.type]
        if not pairs:
            return []
        (a, b), old = self.kernel.random.choice(pairs), self._name()
        return [node(None, f"let {old} = {a.name}; {a.name} = {b.name}; {b.name} = {old};")]

    def _local_array(self) -> list[Node]:
        random = self.kernel.random
        array = Array(
            self._name("t"), self.kernel.palette.pick(random), random.choice([2, 4, 6, 20])
        )
        self.scope.arrays.append(replace(array, is_mutable=True))
        return [node(None, f"var {array.name}: [{array.length}]{array.type};")]

    def _struct_copy(self) -> list[Node]:
        sources = [array for array in self.scope.arrays if isinstance(array.type, Struct)]
        if not sources:
            return []
        source, name = self.kernel.random.choice(sources), self._name("t")
        expressions = self._expressions()
        indices = expressions.index(2), expressions.index(source.length)
        self.scope.arrays.append(Array(name, source.type, 2, is_mutable=True))
        template = f"var {name}: [2]{source.type}; {name}[$] = {source.name}[$];"
        return [node(None, template, *indices)]

    def _own_slot(self, output: Output) -> Node:
        if output.slots == 1 or self.kernel.random.random() < 0.6:
            return node(
                output.type, output.place("i", str(self.kernel.random.randrange(output.slots)))
            )
        slot = self._expressions(depth=1).make(U32)
        return node(output.type, output.place("i", f"($ % {output.slots})"), slot)

    def _store(self) -> list[Node]:
        if not self.kernel.outputs:
            return []
        place = self._own_slot(self.kernel.random.choice(self.kernel.outputs))
        if self.kernel.random.random() < 0.15:
            assert place.type is not None
            return [self._let(place.type, Level.ITEM, "$", place)]
        return self._assign(place)

    def _array_store(self) -> list[Node]:
        arrays = [array for array in self.scope.arrays if array.is_mutable]
        if not arrays:
            return []
        return self._assign(self._expressions().element(self.kernel.random.choice(arrays)))

    def _branch(self) -> list[Node]:
        if self.depth == 0:
            return []
        level = self._level()
        condition = self._expressions(self._uniformity(level)).make(BOOL)
        arms = [self._block(self._nested(level)) for _ in range(self.kernel.random.randint(1, 2))]
        return [node(None, "if $ " + " else ".join("$" * len(arms)), condition, *arms)]

    def _loop(self) -> list[Node]:
        if self.depth == 0:
            return []
        random, level, name = self.kernel.random, self._level(), self._name("k")
        # A return from inside would leave fewer work-items for the next trip.
        level = max(level, self.returns)
        expressions = self._expressions(self._uniformity(level), depth=1)
        inner = replace(self._nested(level), breaks=level, may_break=True)
        choice = random.random()
        counter = random.choice([I32, I32, BY_NAME["i64"]]) if 0.5 <= choice < 0.65 else U32
        inner.scope.variables.append(Variable(name, counter, level))
        body = self._block(inner)
        if choice < 0.25:
            unroll = random.choice(["", "@unroll "])
            return [node(None, f"{unroll}for {name} in 0..{random.randint(1, 4)} $", body)]
        if choice < 0.65:
            bounds = [expressions.make(counter) for _ in range(3)]
            # Only a step that is no constant may be below 1.
            bounds[2] = node(counter, f"($ + {counter}(zero))", bounds[2])
            step = random.choice(["($ & 0) + 1", "$ % 3"])
            return [node(None, f"for {name} in $ % 3..$ % 6 step {step} $", *bounds, body)]
        if choice < 0.72:
            template = f"for {name} in 0xfffffffa + $ % 6..0xffffffff step 2 $"
            return [node(None, template, expressions.make(U32), body)]
        template = f"var {name}: u32 = 0;\nwhile {name} < 4 && $ {{ {name} += 1; if true $ }}"
        return [node(None, template, expressions.make(BOOL), body)]

    def _carried_index(self) -> list[Node]:
        """A loop whose index moves at another pace than its counter, and so passes its bound."""
        random, at, end = self.kernel.random, self._name("at"), self._name("n")
        arrays = [array for array in self.scope.arrays if isinstance(array.type, Type)]
        if not arrays:
            return []
        array, type_ = random.choice(arrays), random.choice([U32, U32, I32])
        assert isinstance(array.type, Type)
        element = digest_of(f"{array.name}[{at}]", array.type)
        uses = [
            f"digest = digest * 31 + {element};",
            f"digest = digest * 3 + u32({at} < {end});",
            f"if {at} < {end} {{ digest += {element} + 1; }}",
            f"digest ^= u32(min({at}, {end}));",
        ]
        lines = random.sample(uses, random.randint(1, 2))
        move = random.choice(["+= 2", "+= 2", "+= 1", "+= 3", "-= 1", f"+= {end}", "*= 2"])
        lines.insert(random.choice([0, len(lines), len(lines)]), f"{at} {move};")
        expressions = self._expressions(random.choice([Level.GROUP, Level.ITEM]), depth=1)
        bounds = [node(None, "$ % 13", expressions.make(U32))]
        bounds += [node(None, f"min(len({array.name}), 40)")]
        start = random.choice([node(None, "0"), node(None, "0"), expressions.index(array.length)])
        template = (
            f"let {end} = {type_}($); var {at} = {type_}($);\nfor {self._name('k')} in 0..{end} $"
        )
        body = Block([node(None, line) for line in lines])
        return [node(None, template, random.choice(bounds), start, body)]

    def _group_loop(self) -> list[Node]:
        if self.depth == 0:
            return []
        random, size, name = self.kernel.random, self.kernel.group_size, self._name("k")
        counter = random.choice([U32, U32, I32])
        inner = replace(
            self._nested(Level.ITEM), breaks=Level.ITEM, may_return=False, may_break=False
        )
        inner.scope.variables.append(Variable(name, counter))
        body = self._block(inner)
        # Around these lengths, the mapping changes from single iterations to runs, and to turns.
        length = random.choice([0, 1, 5, size - 2, size + 6, 2 * size + 3, 8 * size + 9])
        first = random.choice([0, 0, 3, -20 if counter == I32 else 2**32 - 6 - length])
        expressions = self._expressions(Level.GROUP, depth=1)
        # These have no type, so that shrinking cannot make the range enormous.
        bounds = [
            node(None, f"{counter}({at})")
            if random.random() < 0.4
            else node(None, f"{counter}({at}) + {counter}($ % 5)", expressions.make(U32))
            for at in (first, first + length)
        ]
        return [node(None, f"for {name} in group($..$) $", *bounds, body)]

    def _exit(self) -> list[Node]:
        random = self.kernel.random
        if self.breaks is not None and random.random() < 0.8:
            word = random.choice(["break;", "continue;"]) if self.may_break else "continue;"
            level, leave = self.breaks, [node(None, word)]
        elif not self.may_return or (self.depth > 1 and random.random() < 0.8):
            return []
        else:
            level, leave = self.returns, self.leave()
        if self.control > level:
            return []
        expressions = self._expressions(level)
        return [
            node(None, "if $ && $ $", expressions.make(BOOL), expressions.make(BOOL), Block(leave))
        ]

    def _commuting_update(self, counter: Counter) -> Node:
        operation = self.kernel.random.choice(counter.operations)
        index = self._expressions().index(counter.length)
        # Float sums commute only if every term is the same.
        if counter.type.is_float and operation == "add":
            return node(None, f"atomic_add({counter.name}[$], 1.0);", index)
        return node(
            None, f"atomic_{operation}({counter.name}[$], $);", index, self._value(counter.type)
        )

    def _shared_counter(self) -> list[Node]:
        if not self.kernel.counters:
            return []
        return [self._commuting_update(self.kernel.random.choice(self.kernel.counters))]

    def _own_atomic(self) -> list[Node]:
        outputs = [output for output in self.kernel.outputs if output.type in (I32, U32)]
        if not outputs:
            return []
        output = self.kernel.random.choice(outputs)
        operation = self.kernel.random.choice(
            ["add", "min", "max", "xor", "exchange", "cas", "load"]
        )
        operands = [
            self._value(output.type) for _ in range({"cas": 2, "load": 0}.get(operation, 1))
        ]
        template = f"atomic_{operation}($" + ", $" * len(operands) + ")"
        place = replace(self._own_slot(output), type=None)
        return [self._let(output.type, Level.ITEM, template, place, *operands)]

    def _collective(self) -> list[Node]:
        random, size = self.kernel.random, self.kernel.group_size
        scopes = [Level.GROUP] * (size > 0) + [Level.SUBGROUP] * 2 * (size > 0 and size % 32 == 0)
        scopes = [scope for scope in scopes if self.control <= scope]
        if not scopes:
            return []
        scope = random.choice(scopes)
        prefix = scope.name.lower()
        type_ = self.kernel.palette.pick(random, 1)
        choice = random.random()
        if choice < 0.1 and scope == Level.GROUP:
            operands = self._value(type_), self._value(U32)
            return [self._let(U32, Level.ITEM, "group_argmax($, $)[1]", *operands)]
        if choice < 0.5:
            kind = random.choice(["sum", "min", "max", "scan"])
            level = Level.ITEM if kind == "scan" else scope
            return [self._let(type_.compute, level, f"{prefix}_{kind}($)", self._value(type_))]
        if choice < 0.65:
            kind = "ballot" if scope == Level.SUBGROUP else random.choice(["any", "all"])
            result = U32 if kind == "ballot" else BOOL
            return [self._let(result, scope, f"{prefix}_{kind}($)", self._value(BOOL))]
        if scope == Level.GROUP:
            kind, lane = "broadcast", self._expressions(scope, 1).make(U32)
        else:
            kind = "shuffle" + random.choice(["", "_xor", "_up", "_down"])
            lane = self._expressions(random.choice([*Level]), 1).make(U32)
        template = f"{prefix}_{kind}($, $ % {(size if scope == Level.GROUP else 32) + 3})"
        return [self._let(type_, Level.ITEM, template, self._value(type_), lane)]

    def _exchange(self) -> list[Node]:
        """Hands values to other work-items of the group, through memory and barriers."""
        kernel, random, size = self.kernel, self.kernel.random, self.kernel.group_size
        if size == 0 or self.control != Level.GROUP:
            return []
        name, level = self._name(), random.choice([Level.GROUP, Level.ITEM, Level.ITEM])
        index = self._expressions(level, 1).make(U32)
        if kernel.outputs and random.random() < 0.25:
            output = random.choice(kernel.outputs)
            place = output.place(f"(i - l + $ % {size})", str(random.randrange(output.slots)))
            self.scope.variables.append(Variable(name, output.type))
            return [node(None, f"barrier(); let {name} = {place}; barrier();", index)]
        tile = random.choice(kernel.shared)
        slot = random.choice(["l", f"{size - 1} - l", f"(l + 3) % {size}"])
        template = f"barrier(); {tile.name}[{slot}] = $; barrier();\n"
        children = [self._value(tile.type)]
        operations = ["add"] * (
            tile.type.is_integer and tile.type.size == tile.type.bits in (8, 16)
        )
        operations += ["add", "min", "max", "or", "xor"] * (tile.type in (I32, U32))
        operations += ["min", "max"] * (tile.type == F32)
        if operations and random.random() < 0.5:
            operation = random.choice(operations)
            template += f"atomic_{operation}({tile.name}[$ % 5], $); barrier();\n"
            children += [self._value(U32), self._value(tile.type)]
        self.scope.variables.append(Variable(name, tile.type, level))
        return [node(None, template + f"let {name} = {tile.name}[$ % {size}];", *children, index)]
