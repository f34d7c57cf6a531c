"""Ways to reach a tensor's elements: indices in and out of range, views, and functions."""

from dataclasses import dataclass, field, replace

from ..loops.draft import line
from ..loops.terms import Place, Terms
from ..tree import Block, Node
from ..values import Type
from .draft import Tensor, TensorDraft

# Near coordinate `{c}` of a dimension of size `{n}`. `shift` is an i32 and `far` an i64.
STRAYS = [
    "{c} + 1",
    "{c} - 1",
    "{n} - 1 - {c}",
    "{c} + {n}",
    "{c} / 2",
    "{c} * 2",
    "({c} + 1) % {n}",
    "min({c} + 1, {n} - 1)",
    "min({c} + 2, {n})",
    "i32({c}) - 1",
    "i32({c}) + shift",
    "max(i32({c}) + shift, 0)",
    "{c} + u32(shift)",
    "i64({c}) + far",
    "u64({c}) + u64(far)",
    "i64({c}) - 1",
    "u8({c})",
    "i8({c} * 65)",
    "0",
]
# These give different work-items different indices.
ONE_TO_ONE = ["{c} + 1", "{c} - 1", "{n} - 1 - {c}", "i32({c}) + shift", "i64({c}) + far"]
# Each is the same for every work-item.
RANGES = ["1..", "..2", "1..{n} - 1", "{n} / 2..", "..{n} + 3", "shift..", "..far", "2..1", "..{n}"]


@dataclass
class Accesses:
    draft: TensorDraft
    # The u32 that runs along each dimension here.
    coordinates: dict[str, str]
    # How often an index strays from its coordinate, and how often an access goes through a view.
    wildness: float
    # The `let`s that the accesses so far need before them.
    pending: list[Node] = field(default_factory=list)

    def along(self, dimension: str, coordinate: str) -> "Accesses":
        return Accesses(self.draft, self.coordinates | {dimension: coordinate}, self.wildness)

    def flush(self, *statements: Node) -> list[Node]:
        lets, self.pending = self.pending, []
        return [*lets, *statements]

    def index(self, dimension: str, forms: list[str]) -> str:
        draft, coordinate = self.draft, self.coordinates.get(dimension)
        if coordinate is None:
            coordinate = draft.random.choice([*self.coordinates.values()])
        elif not draft.chance(self.wildness):
            return coordinate
        return draft.random.choice(forms).format(c=coordinate, n=draft.extent(dimension))

    def function(self, tensor: Tensor, result: list[int], view: str, extra: str = "") -> str:
        """Declares one that gives a view of `t`, which has the dimensions that `result` numbers."""
        name, sizes = self.draft.fresh("part"), [f"s{d}" for d in range(tensor.rank)]
        generic = "E" if self.draft.chance(0.5) else None
        head = f"fn {name}{'<E>' * bool(generic)}(t: {tensor.spelled(sizes, generic)}{extra})"
        returned = tensor.spelled([sizes[d] for d in result], generic)
        self.draft.declarations[name] = line(f"{head} -> {returned} {{ return {view}; }}")
        return name

    def view(self, tensor: Tensor, indices: list[str]) -> Tensor:
        """Leaves in `indices` those that the view needs."""
        draft, random, rank = self.draft, self.draft.random, tensor.rank
        kept, roll = [*range(rank)], random.random()
        if rank > 1 and roll < 0.3:
            kept[-2:] = kept[:-3:-1]
            name = self.function(tensor, kept, "transposed(t)") if roll < 0.08 else "transposed"
            text = f"{name}({tensor.text})"
        elif rank > 1 and roll < 0.42:
            dropped = kept.pop(random.randrange(rank))
            picks = ", ".join("at" if d == dropped else ".." for d in range(rank))
            name = self.function(tensor, kept, f"t[{picks}]", ", at: i64")
            text = f"{name}({tensor.text}, i64({indices[dropped]}))"
        else:
            kept = sorted(random.sample(kept, random.randint(1, rank)))
            cut = [".."] * (3 if len(kept) < rank else 1)
            ranges = [
                random.choice([*cut, random.choice(RANGES)]).format(n=draft.extent(dimension))
                for dimension in tensor.dimensions
            ]
            picks = ", ".join(ranges[d] if d in kept else indices[d] for d in range(rank))
            text = f"{tensor.text}[{picks}]"
        indices[:] = [indices[d] for d in kept]
        if draft.chance(0.4):
            name = draft.fresh("v")
            self.pending.append(line(f"let {name} = {text};"))
            text = name
        return replace(tensor, text=text, dimensions=tuple(tensor.dimensions[d] for d in kept))

    def reach(self, tensor: Tensor, forms: list[str] = STRAYS) -> tuple[Tensor, list[str]]:
        indices = [self.index(dimension, forms) for dimension in tensor.dimensions]
        for _ in range(3):
            if not self.draft.chance(self.wildness * 1.5):
                break
            tensor = self.view(tensor, indices)
        return tensor, indices

    def own(self, tensor: Tensor) -> Place:
        """An element that no other work-item gets, if each dimension has a coordinate."""
        tensor, indices = self.reach(tensor, ONE_TO_ONE)
        return Place(f"{tensor.text}[{', '.join(indices)}]", tensor.type, is_mutable=True)

    def read(self, tensor: Tensor) -> Place:
        tensor, indices = self.reach(tensor)
        if isinstance(tensor.type, Type) and self.draft.chance(self.wildness):
            other = f"{tensor.type}({self.draft.random.randint(1, 4)})"
            return Place(f"load_or({tensor.text}, {', '.join(indices)}, {other})", tensor.type)
        return Place(f"{tensor.text}[{', '.join(indices)}]", tensor.type)

    def size(self, tensor: Tensor) -> str:
        tensor, _ = self.reach(tensor)
        if tensor.is_buffer or (tensor.rank == 1 and self.draft.chance(0.5)):
            return f"len({tensor.text})"
        return f"shape({tensor.text}, {self.draft.random.randrange(tensor.rank)})"

    def line_of(self, tensor: Tensor) -> str:
        """A view of one dimension: the shortest, since something is going to loop over it."""
        tensor, indices = self.reach(tensor)
        sizes = [self.draft.sizes[dimension] for dimension in tensor.dimensions]
        indices[sizes.index(min(sizes))] = ".."
        return tensor.text if tensor.rank == 1 else f"{tensor.text}[{', '.join(indices)}]"

    def total(self, first: Tensor, second: Tensor) -> str:
        """A call that goes along two tensors. They may differ in size, though named alike."""
        draft, name = self.draft, self.draft.fresh("fold")
        places = [Place("a[j]", first.type), Place("b[j]", second.type)]
        words = [Terms(draft.random, [place], []).loaded() for place in places]
        end, size = draft.random.choice(["s", "s", "len(a)", "len(b)"]), draft.random.choice("sq")
        step = Block([line("h = h * 3 + $ + $;", *words)])
        body = [line("var h: u32 = s;"), line(f"for j in 0..{end} $", step), line("return h;")]
        head = f"fn {name}(a: [s]{first.type}, b: [{size}]{second.type}) -> u32"
        draft.declarations[name] = line(f"{head} $", Block(body))
        return f"{name}({self.line_of(first)}, {self.line_of(second)})"
