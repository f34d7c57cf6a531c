"""Random expressions of a given type."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from random import Random

from .tree import Node, node
from .values import BOOL, BY_NAME, F32, I32, INTEGERS, NUMBERS, U32, Struct, Type, literal


class Level(IntEnum):
    """Which work-items agree on a value, or reach a statement together."""

    GROUP = 0
    SUBGROUP = 1
    ITEM = 2


@dataclass(frozen=True)
class Variable:
    name: str
    type: Type
    level: Level = Level.ITEM
    is_mutable: bool = False


@dataclass(frozen=True)
class Array:
    """Memory that this work-item may index with anything."""

    name: str
    type: Type | Struct
    length: int
    level: Level = Level.ITEM
    is_mutable: bool = False
    is_buffer: bool = False


@dataclass(frozen=True)
class Function:
    name: str
    parameters: tuple[Type, ...]
    result: Type


@dataclass
class Scope:
    variables: list[Variable] = field(default_factory=list)
    arrays: list[Array] = field(default_factory=list)
    functions: list[Function] = field(default_factory=list)

    def inner(self) -> "Scope":
        return replace(self, variables=[*self.variables], arrays=[*self.arrays])

    def at(self, level: Level) -> "Scope":
        """Only what is at least that uniform."""
        return Scope(
            [variable for variable in self.variables if variable.level <= level],
            [array for array in self.arrays if array.level <= level],
            self.functions if level == Level.ITEM else [],
        )


@dataclass(frozen=True)
class Palette:
    """The few types that one kernel keeps to, so that its values meet each other."""

    scalars: list[Type]
    lanes: list[int]
    has_math: bool

    def pick(self, random: Random, lanes: int | None = None) -> Type:
        return random.choice(self.scalars).times(lanes or random.choice(self.lanes))


INTEGER_FORMS = [
    *(
        f"($ {operator} $)"
        for operator in ["+", "+", "-", "*", "*", "/", "%", "&", "|", "^", "<<", ">>"]
    ),
    *(f"{name}($, $)" for name in ["min", "max", "rotl", "rotr", "mul_hi"]),
    *(f"{name}($)" for name in ["~", "clz", "ctz", "popcount"]),
    "clamp($, $, $)",
    "ceil_div($, $)",
    "sign($)",
]
SIGNED_FORMS = [
    *["-($)", "abs($)"],
    # Negation does not reverse the order of the lowest integer, as it does that of all the others.
    *["min(-($), max(-($), $))", "max(min(-($), -($)), -($))", "-(max(-($), min($, -($))))"],
]
INTEGER_VECTOR_FORMS = ["add_sat($, $)", "sub_sat($, $)", "avg_round($, $)", "bitselect($, $, $)"]
FLOAT_FORMS = [
    *(f"($ {operator} $)" for operator in "+++--***/"),
    *(f"{name}($, $)" for name in ["min", "max", "minimum", "maximum", "copysign", "pmin", "pmax"]),
    *(f"{name}($)" for name in ["-", "abs", "sqrt", "floor", "ceil", "trunc", "round"]),
    *(f"{name}($, $, $)" for name in ["clamp", "fma", "mul_add", "mix", "smoothstep"]),
    *(f"{name}($)" for name in ["fract", "sign"]),
]
MATH_FORMS = [
    *(
        f"{name}($)"
        for name in ["exp", "exp2", "log", "log2", "sin", "cos", "tanh", "erf", "rsqrt"]
    ),
    *(f"{name}($)" for name in ["tan", "asin", "acos", "atan", "sinh", "cosh", "log1p", "expm1"]),
    *(f"{name}($)" for name in ["cbrt", "erfc", "sigmoid"]),
    *(f"{name}($, $)" for name in ["pow", "atan2", "hypot"]),
]

# Gives None where it cannot make the type.
Rule = Callable[[Type], Node | None]


@dataclass(frozen=True)
class Expressions:
    random: Random
    palette: Palette
    scope: Scope
    depth: int

    def make(self, type_: Type) -> Node:
        if self.depth <= 0 or self.random.random() < 0.15:
            return self._leaf(type_)
        inner = replace(self, depth=self.depth - 1)
        rules: list[tuple[Rule, int]] = [
            (inner._arithmetic, 10),
            (inner._condition, 14),
            (inner._conversion, 3),
            (inner._bitcast, 1),
            (inner._select, 2),
            (inner._load, 4),
            (inner._call, 2),
            (inner._from_vector, 2),
            (inner._vector, 4),
            (inner._lane_widths, 2),
        ]
        while True:
            (rule,) = self.random.choices([r for r, _ in rules], [weight for _, weight in rules])
            if result := rule(type_):
                return result

    def index(self, length: int) -> Node:
        """Mostly in range, and often of a shape that the compiler has a fast path for."""
        random = self.random
        choice = random.random()
        if choice < 0.2:
            return node(U32, f"u32({random.randrange(max(length, 1))})")
        if choice < 0.55 and length > 16 and any(v.name == "i" for v in self.scope.variables):
            stride, offset = random.choice([1, 1, 1, 2, 3, 4]), random.choice([0, 0, 1, 2, 7])
            forms = ["i", f"(i * {stride} + {offset})", f"(i - {offset})", f"({length} - i)"]
            return node(U32, random.choice([*forms, f"(i / {stride + 1})", f"(i ^ {stride})"]))
        shallow = replace(self, depth=min(self.depth, 1))
        if choice < 0.85:
            return node(U32, f"($ % {length + 1})", shallow.make(U32))
        type_ = random.choice([I32, U32, *self._where(lambda t: t.is_integer)])
        index = shallow.make(type_)
        # A negative constant is an error, and naming a `let` keeps the index from being one.
        return node(type_.compute, f"($ + {type_}(zero))", index) if type_.is_signed else index

    def element(self, array: Array) -> Node:
        """A place within the array. It has a type, but the caller must not expose it as a node."""
        random = self.random
        name, type_, length = array.name, array.type, array.length
        prefix = node(None, name)
        if array.is_buffer and random.random() < 0.15:
            prefix = node(None, f"{name}[$..$]", self._bound(length // 4), self._bound(length + 2))
        holds_bools = isinstance(type_, Type) and type_.is_bool
        if array.is_buffer and not holds_bools and random.random() < 0.25:
            viewed = self.palette.pick(random)
            prefix = node(None, f"view<{viewed}>($)", prefix)
            type_, length = viewed, length * type_.size // viewed.size
        parts = [*prefix.parts, "[", self.index(length), "]"]
        if isinstance(type_, Struct):
            member, type_, count = random.choice(type_.fields)
            parts += [f".{member}[", self.index(count), "]"] if count else [f".{member}"]
        if type_.lanes > 1 and random.random() < 0.3:
            parts += ["[", self.index(type_.lanes), "]"]
            type_ = type_.scalar
        return Node(parts, type_)

    def convert(self, value: Node, type_: Type) -> Node:
        source = value.type
        assert source is not None
        if source == type_:
            return value
        if source.lanes not in (1, type_.lanes):
            lane = node(source.scalar, f"$[{self.random.randrange(source.lanes)}]", value)
            return self.convert(lane, type_)
        if source.lanes != type_.lanes:
            return node(type_, f"{type_}($)", self.convert(value, type_.scalar))
        if type_.is_bool:
            return node(type_, "($ < $)", value, self._constant(source))
        return node(type_, f"{type_}($)", value)

    def _where(self, condition: Callable[[Type], bool]) -> list[Type]:
        return [type_ for type_ in self.palette.scalars if condition(type_)]

    def _form(self, result: Type, template: str, operand: Type) -> Node:
        return node(result, template, *(self.make(operand) for _ in range(template.count("$"))))

    def _constant(self, type_: Type) -> Node:
        return node(type_, literal(self.random, type_))

    def _bound(self, limit: int) -> Node:
        if self.random.random() < 0.5:
            return node(U32, f"u32({self.random.randint(limit // 2, limit)})")
        return node(U32, f"($ % {limit + 1})", self._leaf(U32))

    def _leaf(self, type_: Type) -> Node:
        random, variables = self.random, self.scope.variables
        choice = random.random()
        if choice < 0.2 or not variables:
            return self._constant(type_)
        candidates = [v for v in variables if v.type == type_ and choice < 0.85] or variables
        # The newest variables have the most behind them.
        variable = candidates[max(random.randrange(len(candidates)) for _ in range(2))]
        return self.convert(node(variable.type, variable.name), type_)

    def _arithmetic(self, type_: Type) -> Node | None:
        if type_.is_bool or type_.compute != type_:
            return None
        random = self.random
        if type_.is_float and self.palette.has_math and random.random() < 0.15:
            if random.random() < 0.15:
                return node(
                    type_, "ldexp($, $)", self.make(type_), self.make(I32.times(type_.lanes))
                )
            return self._form(type_, random.choice(MATH_FORMS), type_)
        forms = FLOAT_FORMS if type_.is_float else INTEGER_FORMS
        forms = forms + SIGNED_FORMS * type_.is_signed
        forms += INTEGER_VECTOR_FORMS * (type_.is_integer and type_.lanes > 1)
        forms += ["($ % $)"] * (type_ == F32 and self.palette.has_math)
        forms += ["normalize($)", "reflect($, $)"] * (type_.is_float and type_.lanes > 1)
        forms += ["cross($, $)"] * 2 * (type_.lanes == 3)
        template = random.choice(forms)
        if ("<<" in template or ">>" in template) and random.random() < 0.5:
            count = random.choice([U32, *self._where(lambda t: t.is_integer)])
            return node(type_, template, self.make(type_), self.make(count))
        operand = type_
        # An operator promotes its narrow operands.
        if template.startswith("(") and type_.is_float | (type_.lanes == 1):
            narrow = self._where(lambda t: t.times(type_.lanes).compute == type_)
            operand = random.choice([type_, *narrow]).times(type_.lanes)
        # A lane's index would bind tighter than a prefix operator.
        return self._form(type_, f"({template})" if template[0] in "~-" else template, operand)

    def _condition(self, type_: Type) -> Node | None:
        if not type_.is_bool:
            return None
        random = self.random
        if random.random() < 0.25:
            lazy = ["($ && $)", "($ || $)"] if type_.lanes == 1 else []
            return self._form(
                type_, random.choice(["($ & $)", "($ | $)", "($ ^ $)", "(!$)", *lazy]), type_
            )
        operand = self.palette.pick(random, type_.lanes)
        forms = [f"($ {operator} $)" for operator in ["<", "<", "<=", ">", ">", ">=", "==", "!="]]
        if operand.is_float:
            forms += ["isnan($)", "isinf($)"]
        return self._form(type_, random.choice(forms), operand)

    def _conversion(self, type_: Type) -> Node | None:
        if type_.is_bool:
            return None
        source = self.palette.pick(self.random, type_.lanes)
        choice = self.random.random()
        if choice < 0.3:
            return self._form(type_, f"saturate<{type_}>($)", source)
        if choice < 0.4 and type_.is_integer:
            source = BOOL.times(type_.lanes)
        elif choice < 0.7:
            source = type_.compute
        return self._form(type_, f"{type_}($)", source)

    def _bitcast(self, type_: Type) -> Node | None:
        if type_.is_bool:
            return None
        shapes = (
            t.times(lanes) for t in NUMBERS for lanes in {1, type_.lanes, *self.palette.lanes}
        )
        sources = [t for t in shapes if t.size == type_.size and (t.bits, t.lanes) != (4, 3)]
        return self._form(type_, f"bitcast<{type_}>($)", self.random.choice(sources))

    def _select(self, type_: Type) -> Node:
        condition = self.make(BOOL.times(self.random.choice([1, type_.lanes])))
        return node(type_, "select($, $, $)", condition, self.make(type_), self.make(type_))

    def _load(self, type_: Type) -> Node | None:
        if not self.scope.arrays:
            return None
        return self.convert(self.element(self.random.choice(self.scope.arrays)), type_)

    def _call(self, type_: Type) -> Node | None:
        if not self.scope.functions:
            return None
        function = self.random.choice(self.scope.functions)
        template = f"{function.name}({', '.join('$' * len(function.parameters))})"
        call = node(function.result, template, *map(self.make, function.parameters))
        return self.convert(call, type_)

    def _from_vector(self, type_: Type) -> Node | None:
        random, lanes = self.random, max(self.palette.lanes)
        if type_.lanes > 1 or lanes == 1:
            return None
        vector = type_.times(lanes)
        if random.random() < 0.5:
            return node(type_, "$[$]", self.make(vector), self.index(lanes))
        if type_.is_bool:
            return self._form(type_, random.choice(["any($)", "all($)"]), vector)
        if type_ == U32 and random.random() < 0.4:
            return self._form(type_, "bitmask($)", BOOL.times(lanes))
        summed = random.choice([type_, *self._where(lambda t: t.compute == type_.compute)])
        forms = ["sum($)", "dot($, $)", *["length($)", "distance($, $)"] * type_.is_float]
        forms += ["max_lane($)", "min_lane($)"] * (summed.bits >= 32)
        total = self._form(type_.compute, random.choice(forms), summed.times(lanes))
        return self.convert(total, type_)

    def _vector(self, type_: Type) -> Node | None:
        random, lanes = self.random, type_.lanes
        if lanes == 1:
            return None
        choice = random.random()
        if choice < 0.3:
            flat = replace(self, depth=0 if lanes > 4 else self.depth)
            count = random.choice([1, lanes])
            return flat._form(type_, f"{type_}({', '.join('$' * count)})", type_.scalar)
        if choice < 0.6:
            picks = ", ".join(str(random.randrange(2 * lanes)) for _ in range(lanes))
            return self._form(type_, f"shuffle($, $, [{picks}])", type_)
        if choice < 0.8:
            unsigned = [t for t in INTEGERS if t.bits in (8, 32) and not t.is_signed]
            indices = random.choice(unsigned).times(lanes)
            template = f"swizzle($, $ % {lanes + 1})"
            return node(type_, template, self.make(type_), self.make(indices))
        if lanes == 3:
            source = type_.times(random.choice([2, 3, 4]))
            names = "".join(random.choices("xyzw"[: source.lanes], k=3))
            return self._form(type_, f"$.{names}", source)
        if lanes > 2 and choice < 0.9:
            return self._form(type_, "concat($, $)", type_.times(lanes // 2))
        if lanes < 16:
            return self._form(type_, random.choice(["low($)", "high($)"]), type_.times(2 * lanes))
        return None

    def _lane_widths(self, type_: Type) -> Node | None:
        """The operations that join narrow lanes into wide ones, or the reverse."""
        if type_.lanes in (1, 3) or not type_.is_integer or type_.bits < 8:
            return None
        sign, bits, lanes = type_.lane[0], type_.bits, type_.lanes
        forms = [("q15_mul($, $)", "i16", lanes)] * (type_.lane == "i16")
        if bits > 8:
            half = f"{sign}{bits // 2}"
            forms += [("widen_low($)", half, 2 * lanes), ("widen_high($)", half, 2 * lanes)]
            forms += [("add_pairs($)", half, 2 * lanes)] * (bits < 64)
        if bits < 64:
            forms += [
                (f"narrow_sat<{type_.lane}>($, $)", f"{s}{2 * bits}", lanes // 2) for s in "iu"
            ]
        if type_.lane == "i32":
            forms += [("dot2($, $)", "i16", 2 * lanes)]
            forms += [("dot4($, $)", lane, 4 * lanes) for lane in ["i8", "u8"]]
        template, lane, count = self.random.choice(forms)
        return self._form(type_, template, BY_NAME[lane].times(count)) if 2 <= count <= 16 else None
