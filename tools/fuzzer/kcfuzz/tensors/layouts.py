"""Where the elements of a tensor lie in its allocation."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from random import Random

# What may be done to a dense array, each with how often. Several may meet.
CHANGES = {"sliced": 4, "stepped": 2, "transposed": 4, "permuted": 1, "reversed": 2, "broadcast": 3}


@dataclass(frozen=True)
class Layout:
    """All of these count elements."""

    # Of element [0, …, 0].
    offset: int
    shape: list[int]
    strides: list[int]
    # It is even, so that 4-bit elements fill their bytes.
    allocated: int


def random_layout(
    random: Random, shape: Sequence[int], *, is_mutable: bool, changes: list[str] | None = None
) -> Layout:
    if changes is None:
        count = random.choice([0, 0, 1, 1, 1, 2, 3])
        changes = random.choices([*CHANGES], [*CHANGES.values()], k=count)
    rank = len(shape)
    # From the outermost in memory to the innermost.
    order = random.sample(range(rank), rank) if "permuted" in changes else [*range(rank)]
    if "transposed" in changes:
        order[-2:] = order[:-3:-1]
    steps, before, after = [1] * rank, [0] * rank, [0] * rank
    for change in changes:
        d = random.choice([order[-1], random.randrange(rank)])
        if change == "sliced":
            before[d] = random.choice([0, 0, 1, 4])
            after[d] = random.choice([1, 2, -(before[d] + shape[d]) % 16 if d == order[-1] else 0])
        elif change == "stepped":
            steps[d] *= random.choice([2, 2, 3])
        elif change == "reversed":
            steps[d] *= -1
        elif change == "broadcast" and not is_mutable:
            steps[d] = 0

    # Most allocations start on a boundary of 16 bytes, and the others are misaligned.
    margin = random.choice([0, 0, 0, 32, 1, 2, 3, 5])
    offset, strides, pitch = margin, [0] * rank, 1
    for d in reversed(order):
        reach = max(shape[d] - 1, 0) * abs(steps[d])
        strides[d] = steps[d] * pitch
        offset += (before[d] + reach * (steps[d] < 0)) * pitch
        pitch *= before[d] + reach + 1 + after[d]
    return Layout(offset, [*shape], strides, (margin + pitch + 5) // 2 * 2)


def two_of_one_array(random: Random, shape: Sequence[int]) -> list[Layout]:
    """Disjoint views whose spans meet: side by side in the last dimension, or interleaved."""
    width = shape[-1]
    step, distance = random.choice([(1, width), (1, width + 1), (2, 1)])
    whole = random_layout(random, [*shape[:-1], 2 * width + 1], is_mutable=True)
    *outer, stride = whole.strides
    first = replace(whole, shape=[*shape], strides=[*outer, stride * step])
    second = replace(first, offset=first.offset + distance * stride * (math.prod(shape) > 0))
    return random.sample([first, second], 2)
