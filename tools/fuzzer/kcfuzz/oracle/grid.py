"""Runs one launch of a kernel, a work-item at a time."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from .builtins import add, builtin, maximum, minimum
from .errors import InvalidError, expect
from .evaluate import OWN_ITERATIONS, Scope, execute_all, integer, value_of
from .memory import Memory, View
from .races import Watch
from .syntax import Routine, Term
from .types import U32, Number

RUN_LENGTH = 8
# They are known only as `let name = group_sum(value);` in a kernel's outermost block. The order of
# a float sum is not stated, so the generators keep to sums that do not round.
REDUCTIONS: dict[str, Callable[[list[Any]], object]] = {
    "group_sum": functools.partial(functools.reduce, add),
    "group_min": functools.partial(functools.reduce, minimum),
    "group_max": functools.partial(functools.reduce, maximum),
}


def in_three(sizes: Sequence[int]) -> tuple[int, ...]:
    return (*sizes, 1, 1, 1)[:3]


def points(sizes: Sequence[int]) -> list[tuple[int, ...]]:
    """Counting x first."""
    return [point[::-1] for point in itertools.product(*map(range, sizes[::-1]))]


def is_reduction(statement: Term) -> bool:
    if statement.kind != "let":
        return False
    initial = statement.parts[1]
    return initial.kind == "call" and initial.parts[0].text in REDUCTIONS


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

    def run(self, kernel: Routine, scope: Scope) -> None:
        outputs = [p for p in kernel.parameters if p.parts[0].text == "mut"]
        self.measure(kernel, scope, outputs)
        memories = {memory for p in outputs if (memory := View.of(scope.find(p.text)).memory)}
        watches = [Watch(len(memory.data)) for memory in memories]
        for memory, watch in zip(memories, watches, strict=True):
            memory.watch = watch
        # Runs of plain statements, each with the reduction that follows it.
        phases: list[tuple[list[Term], Term | None]] = [([], None)]
        for statement in kernel.body.parts:
            if is_reduction(statement):
                phases[-1:] = [(phases[-1][0], statement), ([], None)]
            else:
                phases[-1][0].append(statement)

        order, numbers = -1 if self.is_reversed else 1, itertools.count(1)
        locals_ = points(self.group_size)[::order]
        for self.group in points(self.groups)[::order]:
            items = [(next(numbers), local, Scope(scope)) for local in locals_]
            for statements, reduction in phases:
                operands, running = [], []
                for item in items:
                    number, self.local, own = item
                    for watch in watches:
                        watch.item = number
                    if self.in_place:
                        self.in_place[0].data[:] = self.in_place[1].data
                    if not execute_all(statements, own) and reduction:
                        running.append(item)
                        operands.append(value_of(reduction.parts[1].parts[1], own))
                if reduction and (items := running):
                    result = REDUCTIONS[reduction.parts[1].parts[0].text](operands)
                    for _, _, own in items:
                        own.names[reduction.text] = result
        for memory, watch in zip(memories, watches, strict=True):
            memory.watch = None
            watch.finish()
