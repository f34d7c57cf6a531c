"""What kernels and recipes on tensors start from: dimensions, parameters and their arguments."""

import math
import struct
from dataclasses import dataclass, replace
from random import Random

from ..launch import Argument, host_name, to_argument
from ..loops.draft import SCALARS, Draft, random_elements
from ..semantics.program import Program
from ..tree import Block, Node, mentions
from ..values import BY_NAME, F32, U32, Struct, Type
from .layouts import Layout, random_layout, two_of_one_array

SIZES = [1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5, 7, 8, 9, 16, 17, 33]
VECTORS = [BY_NAME["u4"].times(2), BY_NAME["bf16"].times(8)]
VECTORS += [BY_NAME[lane].times(3) for lane in ["f32", "f32", "u8", "f16", "i16", "f64"]]


@dataclass(frozen=True)
class Tensor:
    """An expression that is a tensor, or a buffer."""

    text: str
    type: Type | Struct
    # The dimension that each size is, or was cut from.
    dimensions: tuple[str, ...]
    is_mutable: bool = False
    is_buffer: bool = False

    @property
    def rank(self) -> int:
        return len(self.dimensions)

    def spelled(self, sizes: list[str], element: object = None) -> str:
        """Its type, with those sizes."""
        return f"[{', '.join(sizes)}]{'mut ' * self.is_mutable}{element or self.type}"


class TensorDraft(Draft):
    def __init__(self, name: str, random: Random) -> None:
        super().__init__(name, random)
        self.aggregates = random.choice([0, 0, 0.3, 0.8])
        self.sizes: dict[str, int] = {}
        # The dimensions whose sizes are in the types.
        self.fixed: set[str] = set()
        self.signature: list[str] = []
        self.arguments: list[Argument] = []
        self.generics = ""
        self.tries_in_place = False

    def dimension(self, size: int, *, may_be_fixed: bool = True) -> str:
        name = f"n{len(self.sizes)}"
        self.sizes[name] = size
        if may_be_fixed and size > 0 and self.chance(0.15):
            self.fixed.add(name)
        return name

    def extent(self, dimension: str) -> str:
        """An expression of type u32."""
        return f"u32({self.sizes[dimension]})" if dimension in self.fixed else dimension

    def count(self, dimensions: tuple[str, ...]) -> int:
        return math.prod(self.sizes[dimension] for dimension in dimensions)

    def small_shape(self, rank: int, most: int) -> list[int]:
        shape = self.random.choices(SIZES, k=rank)
        while math.prod(shape) > most:
            largest = shape.index(max(shape))
            shape[largest] = self.random.randint(1, shape[largest] - 1)
        if self.chance(0.04):
            shape[self.random.randrange(rank)] = 0
        return shape

    def any_type(self) -> Type | Struct:
        if self.chance(0.25):
            return self.random.choice(VECTORS if self.chance(self.aggregates) else SCALARS)
        return self.element_type(self.aggregates)

    def declare(
        self, tensor: Tensor, layout: Layout, *, data: str | None = None, shares: str | None = None
    ) -> Tensor:
        sizes = [str(self.sizes[d]) if d in self.fixed else d for d in tensor.dimensions]
        element = None
        if not self.generics and isinstance(tensor.type, Type) and self.chance(0.1):
            self.generics, element = f"<T = {tensor.type}>", "T"
        # One constant and no `mut` would make it an array.
        if tensor.rank == 1 and tensor.dimensions[0] in self.fixed and not tensor.is_mutable:
            sizes = [self.fresh("length")]
        self.signature.append(f"{tensor.text}: {tensor.spelled(sizes, element)}")
        if data is None:
            data = (
                "" if shares else random_elements(self.random, tensor.type, layout.allocated).hex()
            )
        view, type_ = (layout.offset, layout.offset), host_name(tensor.type)
        self.arguments.append(
            Argument(
                tensor.text,
                type_,
                data,
                view,
                tensor.is_mutable,
                layout.shape,
                layout.strides,
                shares,
            )
        )
        return tensor

    def tensor(
        self,
        name: str,
        type_: Type | Struct,
        dimensions: tuple[str, ...],
        *,
        is_mutable: bool = False,
        changes: list[str] | None = None,
    ) -> Tensor:
        shape = [self.sizes[dimension] for dimension in dimensions]
        layout = random_layout(self.random, shape, is_mutable=is_mutable, changes=changes)
        return self.declare(Tensor(name, type_, dimensions, is_mutable), layout)

    def pair(self, first: Tensor, second: Tensor) -> None:
        """Declares two views of one array."""
        one, other = two_of_one_array(self.random, [self.sizes[d] for d in first.dimensions])
        self.declare(first, one)
        self.declare(second, other, shares=first.text)

    def twins(self, source: Tensor, target: Tensor) -> None:
        """Declares an input and an output that a second launch gives as one."""
        shape = [self.sizes[dimension] for dimension in target.dimensions]
        layout = random_layout(self.random, shape, is_mutable=True)
        self.declare(source, layout)
        self.declare(target, layout, data=self.arguments[-1].data)
        self.tries_in_place = True

    def flat(
        self, name: str, type_: Type | Struct, dimension: str, *, is_mutable: bool = False
    ) -> Tensor:
        begin, length = self.random.choice([0, 0, 1, 3]), self.sizes[dimension]
        data = random_elements(self.random, type_, (begin + length + 3) // 2 * 2).hex()
        tensor = Tensor(name, type_, (dimension,), is_mutable, is_buffer=True)
        self.signature.append(f"{name}: {tensor.spelled([])}")
        view = (begin, begin + length)
        self.arguments.append(Argument(name, host_name(type_), data, view, is_mutable))
        return tensor

    def values(self, wanted: list[tuple[str, Type, float]], used: str) -> None:
        """Declares the value parameters that `used` mentions. The last few may have defaults."""
        parameters = [(p.name, to_argument(p), None) for p in self.parameters]
        named: list[tuple[str, Argument, float | None]] = [*parameters]
        for name, type_, value in wanted:
            if type_ == F32:
                data = struct.pack("<f", value)
            else:
                data = (int(value) % 2**type_.bits).to_bytes(type_.bits // 8, "little")
            named.append((name, Argument(name, str(type_), data.hex(), None, False), value))
        named = [entry for entry in named if mentions(used, entry[0])]
        optional = sum(value is not None for _, _, value in named)
        defaults = self.random.randint(0, optional)
        left_out = self.random.randint(0, defaults)
        for from_end, (name, argument, value) in zip(range(len(named), 0, -1), named, strict=True):
            default = ""
            if from_end <= defaults:
                default = f" = {value if from_end <= left_out else 7}"
            self.signature.append(f"{name}: {argument.type}{default}")
            if from_end > left_out:
                self.arguments.append(argument)

    def assemble(self, head: str, body: list[Node], steps: list[Node] | None = None) -> Program:
        """`head` is the attributes and the keyword of `k`."""
        signature = f"k{self.generics}({', '.join(self.signature)}) "
        entry = Node([f"{head} {signature}", Block(body)])
        declarations = Block([*self.declarations.values(), *(steps or []), entry])
        files, arguments = {"main.kc": declarations}, [*self.arguments]
        return Program(self.name, files, [*arguments], None, tries_in_place=self.tries_in_place)

    def counts(self, name: str, values: list[int], type_: Type = U32) -> None:
        """Declares a buffer or a tensor that holds those values."""
        data = b"".join(
            (value % 2**type_.bits).to_bytes(type_.bits // 8, "little") for value in values
        )
        argument = Argument(name, str(type_), data.hex(), (0, len(values)), False)
        if self.chance(0.5):
            self.signature.append(f"{name}: []{type_}")
            self.arguments.append(argument)
            return
        reversed_data = b"".join(
            data[at : at + type_.bits // 8] for at in reversed(range(0, len(data), type_.bits // 8))
        )
        self.signature.append(f"{name}: [{self.fresh('length')}]{type_}")
        last = len(values) - 1
        self.arguments.append(
            replace(
                argument,
                data=reversed_data.hex(),
                view=(last, last),
                shape=[len(values)],
                strides=[-1],
            )
        )
