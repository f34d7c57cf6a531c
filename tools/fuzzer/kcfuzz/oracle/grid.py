"""Runs one launch of a kernel, a work-item at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .builtins import add, builtin, maximum, minimum
from .errors import InvalidError, expect
from .evaluate import OWN_ITERATIONS, Scope, execute_all, integer, value_of
from .memory import Memory, View
from .races import Watch
from .syntax import Routine, Term
from .types import U32, Number

RUN_LENGTH = 8


def reduction(combine: Callable[[object, object], object]) -> Callable[[list[Any]], object]:
    return lambda operands: functools.reduce(combine, (value for (value,) in operands))


def argmax(operands: list[Any]) -> tuple[object, Number]:
    best = functools.reduce(maximum, (value for value, _ in operands))
    indices = (index for value, index in operands if value.value == best.value)
    return best, min(indices, key=lambda index: index.value)


# Each takes the arguments of every work-item. They are known only as the whole value of a `let` in
# a kernel's outermost block. The order of a float sum is not stated, so it must not round,
# and the arguments must have no effects.
REDUCTIONS: dict[str, Callable[[list[Any]], object]] = {
    "group_sum": reduction(add),
    "group_min": reduction(minimum),
    "group_max": reduction(maximum),
    "group_argmax": argmax,
}


def in_three(sizes: Sequence[int]) -> tuple[int, ...]:
    return (*sizes, 1, 1, 1)[:3]


def points(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """Counting x first."""
    return [point[::-1] for point in itertools.product(*map(range, sizes[::-1]))]


def reduction_in(statement: Term) -> Term | None:
    declaration = statement.parts[0] if statement.kind == "unpack" else statement
    if declaration.kind != "let":
        return None
    initial = declaration.parts[1]
    return initial if initial.kind == "call" and initial.parts[0].text in REDUCTIONS else None


class Item(NamedTuple):
    number: int
    local: tuple[int, ...]
    scope: Scope


@dataclass
class Grid:
    is_reversed: bool
    # An input and an output that stand for one array. A work-item then reads what earlier ones
    # wrote, but not its own writes: a compiler may move its loads before those.
    in_place: tuple[Memory, Memory] | None

    # Of the running kernel. `shape` is that of the tensor that gives it its grid, if one does.
    groups: tuple[int, ...] = ()
    group_size: tuple[int, ...] = ()
    shape: tuple[int, ...] = ()
    # Of the running work-item.
    group: tuple[int, ...] = ()
    local: tuple[int, ...] = ()

    def builtins(self) -> dict[str, object]:
        def by_dimension(find: Callable[[int], int]) -> object:
            return builtin(lambda dimension: Number(U32, find(dimension.value)))

        return {
            "global_id": by_dimension(lambda d: self.group[d] * self.group_size[d] + self.local[d]),
            "global_size": by_dimension(lambda d: self.groups[d] * self.group_size[d]),
            "group_count": by_dimension(lambda d: self.groups[d]),
            "group_id": by_dimension(lambda d: self.group[d]),
            "local_id": by_dimension(lambda d: self.local[d]),
            "position": builtin(self.position),
            OWN_ITERATIONS: builtin(self.own_iterations),
        }

    def position(self) -> object:
        indices, rest = [*self.group[: min(len(self.shape), 2)]], self.group[2]
        for size in self.shape[-3::-1]:
            rest, index = divmod(rest, size)
            indices.append(index)
        numbers = tuple(Number(U32, index) for index in reversed(indices))
        return numbers[0] if len(numbers) == 1 else numbers

    def own_iterations(self, begin: int, end: int) -> list[int]:
        (x, y, z), (width, height, _) = self.local, self.group_size
        item, items = x + width * (y + height * z), math.prod(self.group_size)
        if end - begin <= items:
            return [*range(begin, end)[item : item + 1]]
        runs, left = divmod(end - begin, RUN_LENGTH)
        own = []
        for turn in range(item, runs + left, items):
            first = begin + turn * RUN_LENGTH
            own += range(first, first + RUN_LENGTH) if turn < runs else [end - left + turn - runs]
        return own

    def measure(self, kernel: Routine, scope: Scope, outputs: Sequence[Term]) -> None:
        group, grid = (
            [max(integer(size, scope), 0) for size in kernel.attributes.get(name, ())]
            for name in ("group", "grid")
        )
        self.shape = ()
        if not grid:
            if not outputs:
                raise InvalidError("the kernel has no grid")
            self.shape = expect(scope.find(outputs[0].text), View).shape
            grid = [*self.shape[:-3:-1], math.prod(self.shape[:-2])]
        self.groups, self.group_size = in_three(grid), in_three(group)

    def each(self, items: list[Item], watches: list[Watch]) -> Iterator[Item]:
        for item in items:
            self.local = item.local
            for watch in watches:
                watch.item = item.number
            if self.in_place:
                self.in_place[0].data[:] = self.in_place[1].data
            yield item

    def run_phase(self, phase: list[Term], items: list[Item], watches: list[Watch]) -> list[Item]:
        """Gives the work-items that have not returned."""
        if items and phase and (call := reduction_in(phase[0])):
            callee, *arguments = call.parts
            operands = [
                [value_of(a, item.scope) for a in arguments] for item in self.each(items, watches)
            ]
            result = REDUCTIONS[callee.text](operands)
            for item in items:
                item.scope.names[callee.text] = builtin(lambda *_: result)
        return [item for item in self.each(items, watches) if not execute_all(phase, item.scope)]

    def run(self, kernel: Routine, scope: Scope) -> None:
        outputs = [p for p in kernel.parameters if p.parts[0].text == "mut"]
        self.measure(kernel, scope, outputs)
        memories = {memory for p in outputs if (memory := View.of(scope.find(p.text)).memory)}
        watches = [Watch(len(memory.data)) for memory in memories]
        for memory, watch in zip(memories, watches, strict=True):
            memory.watch = watch
        order, numbers = -1 if self.is_reversed else 1, itertools.count(1)
        locals_ = points(self.group_size)[::order]
        # Runs of statements. Each but the first starts with a reduction.
        phases: list[list[Term]] = [[]]
        for statement in kernel.body.parts:
            if reduction_in(statement):
                phases.append([])
            phases[-1].append(statement)
        for group in points(self.groups)[::order]:
            self.group = group
            items = [Item(next(numbers), local, Scope(scope)) for local in locals_]
            for phase in phases:
                items = self.run_phase(phase, items, watches)
        for memory, watch in zip(memories, watches, strict=True):
            memory.watch = None
            watch.finish()
