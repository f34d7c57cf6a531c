"""Which memory an array or a Buffer covers.

The runtime refuses arguments that overlap what a kernel writes. It cannot see the original of an
argument that has been copied, so the same rules are applied to those here.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Steps of the search for a shared element, after which there is taken to be one. NumPy's
#: annotations wrongly allow only -1 and 0.
_MAX_WORK: Any = 10_000


def array_at(
    address: int, item_bytes: int, shape: Sequence[int], strides: Sequence[int]
) -> NDArray[Any]:
    """Host memory as items with no meaning. Empty `strides` stand for those of a dense array."""
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"u{item_bytes}" if item_bytes in (1, 2, 4, 8) else f"V{item_bytes}",
        "shape": tuple(shape),
        "strides": tuple(strides) or None,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface))


@dataclasses.dataclass(frozen=True)
class Footprint:
    """All is in half-bytes. Two are equal if they list the same ones in the same order."""

    #: None for all that has an address.
    memory: object
    start: int
    #: Sizes and strides, innermost first. The first is that of consecutive half-bytes.
    axes: tuple[tuple[int, int], ...]

    @staticmethod
    def of(
        memory: object, start_bit: int, item_bits: int, axes: Iterable[tuple[int, int]]
    ) -> Footprint:
        """From each dimension's size and stride in bits."""
        merged = [(item_bits // 4, 1)]
        for size, stride in reversed([(size, bits // 4) for size, bits in axes if size != 1]):
            inner_size, inner_stride = merged[-1]
            if stride == inner_size * inner_stride:
                merged[-1] = (size * inner_size, inner_stride)
            else:
                merged.append((size, stride))
        return Footprint(memory, start_bit // 4, tuple(merged))

    def may_overlap_itself(self) -> bool:
        """False only if each stride, by magnitude, clears the span of the smaller ones."""
        span = 1
        for stride, size in sorted((abs(stride), size) for size, stride in self.axes if size > 1):
            if stride < span:
                return True
            span += (size - 1) * stride
        return False

    def overlaps(self, other: Footprint) -> bool:
        if self.memory is not other.memory:
            return False
        try:
            return bool(np.shares_memory(self._model(), other._model(), max_work=_MAX_WORK))
        except RuntimeError:  # NumPy's TooHardError
            return True

    def _model(self) -> NDArray[Any]:
        """An array with a byte for each half-byte, at addresses that must never be read."""
        sizes, strides = zip(*(axis for axis in self.axes if axis[1]), strict=True)
        # An array cannot be at address 0.
        return array_at(self.start + 1, 1, sizes, strides)
