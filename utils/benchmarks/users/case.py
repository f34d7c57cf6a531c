"""How a kernel of the suite is described: its arguments, and the results that it must give."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import kernelc
from bench import Array

#: Inputs repeat this many random values. It is 16 times a prime, so that the copies that fill a
#: buffer are aligned and yet neighbouring rows differ.
PERIOD = 16 * 16381
#: The relative error that a result may have. For a narrow float it is one ULP.
TOLERANCES = {"float32": 1e-4, "bfloat16": 2**-7, "float8_e4m3fn": 2**-3}


@dataclasses.dataclass(frozen=True, eq=False)
class Data:
    """A buffer of `length` scalars that repeats `block`."""

    block: Array
    length: int
    is_written: bool = False
    #: The type that the kernel sees, if that is a vector or a struct.
    element: str = ""

    def __getitem__(self, indices: Array) -> Array:
        values: Array = self.block[indices % len(self.block)].astype(np.float64)
        return values

    def rows(self, indices: Array, width: int) -> Array:
        return self[indices[..., None] * width + np.arange(width)]

    def whole(self) -> Array:
        return self[np.arange(self.length)]

    def of(self, element: str) -> Data:
        return dataclasses.replace(self, element=element)

    def updated(self) -> Data:
        return dataclasses.replace(self, is_written=True)

    @property
    def nbytes(self) -> int:
        return self.length * self.block.itemsize


class Maker:
    """Makes a case's sizes and buffers for one of the scales "gpu", "cpu" and "smoke"."""

    def __init__(self, scale: str) -> None:
        self.scale, self.random = scale, np.random.default_rng(0)

    def size(self, gpu: int, cpu: int, smoke: int) -> int:
        return {"gpu": gpu, "cpu": cpu, "smoke": smoke}[self.scale]

    def normal(
        self, type: str, length: int, mean: float = 0, deviation: float = 1, period: int = PERIOD
    ) -> Data:
        values = self.random.normal(mean, deviation, min(length, period))
        return Data(values.astype(kernelc.dtype(type)), length)

    def uniform(self, type: str, length: int, low: float, high: float) -> Data:
        values = self.random.uniform(low, high, min(length, PERIOD))
        return Data(values.astype(kernelc.dtype(type)), length)

    def output(self, type: str, length: int) -> Data:
        """It starts as a value that is seldom right, so that a missing store shows."""
        return Data(np.full(min(length, PERIOD), 96, kernelc.dtype(type)), length, is_written=True)


class Whole(NamedTuple):
    """All of a result that is not divided among the units, such as a sum over the rows."""

    values: Array


class Piece(NamedTuple):
    """What an argument must hold from `start` on."""

    argument: int
    start: int
    values: Array


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    arguments: Sequence[Data | int | float]
    #: The number of rows, pixels or elements among which the results are divided.
    units: int
    #: Given the numbers of some units, their part of each written argument, in float64.
    reference: Callable[[Array], Sequence[Array | Whole]]
    #: What a peer takes after the arguments, since a pointer has no length.
    extents: Sequence[int] = ()
    #: The f32 values of scratch memory that a peer in C takes last, in place of a recipe's.
    scratch: int = 0
    generics: dict[str, Any] = dataclasses.field(default_factory=dict)
    #: How many consecutive units are checked at the start, in the middle and at the end.
    sample: int = 2
    #: The absolute error that a result may have, if not the usual share of a typical one.
    slack: float | None = None
    #: The share of results that may differ, where a rounding error can change a branch.
    outliers: float = 0

    @property
    def buffers(self) -> dict[int, Data]:
        return {at: data for at, data in enumerate(self.arguments) if isinstance(data, Data)}

    @functools.cached_property
    def expected(self) -> list[Piece]:
        count = min(self.sample, self.units)
        firsts = sorted({0, (self.units - count) * 3 // 7, self.units - count})
        results = self.reference(np.add.outer(firsts, np.arange(count)).ravel())
        written = [(at, data) for at, data in self.buffers.items() if data.is_written]
        pieces = []
        for (at, data), result in zip(written, results, strict=True):
            if isinstance(result, Whole):
                pieces.append(Piece(at, 0, result.values))
                continue
            for first, values in zip(firsts, result.reshape(len(firsts), -1), strict=True):
                pieces.append(Piece(at, first * (data.length // self.units), values))
        return pieces

    def check(self, read: Callable[[int, slice], Array]) -> None:
        """`read` gives some of the scalars of the argument with that number."""
        for at, start, expected in self.expected:
            actual = read(at, slice(start, start + len(expected)))
            relative, slack = TOLERANCES.get(actual.dtype.name, 0), self.slack
            if slack is None:
                slack = min(relative, 1e-3) * float(np.abs(expected).mean())
            error = np.abs(actual.astype(np.float64) - expected)
            wrong = np.flatnonzero(~(error <= relative * np.abs(expected) + slack))
            if len(wrong) > self.outliers * len(expected):
                raise ValueError(
                    f"{len(wrong)} of {len(expected)} results are wrong: argument {at} has "
                    f"{actual[wrong[0]]} at {start + wrong[0]}, not {expected[wrong[0]]:.7g}"
                )


class Entry(NamedTuple):
    name: str
    file: str
    #: The kernel's name, which is also that of each peer's function.
    kernel: str
    make: Callable[[Maker], Case]
    #: Whether the file of that name in group/ has the same kernel with `group(…)` loops.
    has_twin: bool = False
    #: Whose kernel is the peer of a row kernel on cuda.
    library: str = "Triton"
