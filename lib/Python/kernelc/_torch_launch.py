"""The body of a PyTorch operator: it allocates the results and launches the kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import torch

from kernelc import _signature
from kernelc._errors import ArgumentError
from kernelc._module import Kernel
from kernelc._torch_schema import Schema

Grid = Callable[..., Any]
#: How many combinations of shapes and types an operator remembers.
_MAX_PLANS = 1024


class _Result(NamedTuple):
    position: int
    #: The argument that `allocate` takes.
    source: int
    allocate: Callable[[Any], Any]


class Launch:
    def __init__(self, kernel: Kernel, schema: Schema, grid: Grid | None, zeroed: bool) -> None:
        self._kernel, self._schema, self._grid, self._zeroed = kernel, schema, grid, zeroed
        self._plans: dict[tuple[Any, ...], list[_Result]] = {}
        #: The Python type of these numbers may decide a generic parameter.
        self._open = [i for i, type in enumerate(schema.types) if type == "Scalar"]
        self._goes_by_name = grid is not None or any(
            slot.parameter.default is not None and default is None
            for slot, default in zip(schema.arguments, schema.defaults, strict=True)
        )

    def run(self, *arguments: Any) -> Any:
        """Every call comes through here, so it calls little else."""
        schema = self._schema
        values = [*arguments, *schema.defaults[len(arguments) :]]
        results = []
        if schema.results:
            facts: list[Any] = []
            for i in schema.tensors:
                facts += values[i].dtype, values[i].shape
            for i in self._open:
                facts.append(type(values[i]))
            if (plan := self._plans.get(key := tuple(facts))) is None:
                if len(self._plans) >= _MAX_PLANS:
                    self._plans.clear()
                plan = self._plans[key] = self._plan(tuple(values))
            for position, source, allocate in plan:
                results.append(tensor := allocate(arguments[source]))
                values.insert(position, tensor)
        if self._goes_by_name:
            self._launch_by_name(values)
        else:
            self._kernel(*values)
        return _packed(results)

    def fake(self, *arguments: Any) -> Any:
        """Checks the devices, types and shapes, and gives results that hold nothing."""
        devices = {str(arguments[i].device) for i in self._schema.tensors}
        if len(devices) > 1:
            raise ArgumentError(
                f"'{self._kernel.name}' was given tensors on {' and '.join(sorted(devices))}"
            )
        plan = self._plan(self._schema.completed(arguments))
        return _packed([result.allocate(arguments[result.source]) for result in plan])

    def _launch_by_name(self, values: list[Any]) -> None:
        pairs = zip(self._schema.names, values, strict=True)
        named = {name: value for name, value in pairs if value is not None}
        self._kernel(**named, grid=self._grid(named) if self._grid else None)

    def _plan(self, arguments: tuple[Any, ...]) -> list[_Result]:
        values: list[Any] = [None] * len(self._schema.names)
        for slot, value in zip(self._schema.arguments, arguments, strict=True):
            values[slot.position] = value
        call = _signature.bind(self._kernel, values, {})
        return [self._result(call, output, arguments) for output in call.outputs]

    def _result(
        self, call: _signature.Call, output: _signature.Output, arguments: tuple[Any, ...]
    ) -> _Result:
        dtype = getattr(torch, str(output.dtype), None)
        # PyTorch names types of 4 bits, but gives each value a byte.
        if not isinstance(dtype, torch.dtype) or output.dtype.name in ("int4", "uint4"):
            raise ArgumentError(
                f"parameter '{output.name}' of '{self._kernel.name}': "
                f"PyTorch has no tensors of {output.type}"
            )
        # A result takes the layout of an argument that is declared with its shape.
        declared = call.parameters[output.position].shape
        for i in self._schema.tensors:
            is_alike = call.parameters[self._schema.arguments[i].position].shape == declared
            if is_alike and arguments[i].dim() == len(declared) == len(output.shape):
                like = torch.zeros_like if self._zeroed else torch.empty_like
                is_same = arguments[i].dtype == dtype
                return _Result(output.position, i, like if is_same else partial(like, dtype=dtype))
        new = torch.zeros if self._zeroed else torch.empty
        return _Result(
            output.position,
            self._schema.tensors[0],
            lambda other: new(output.shape, dtype=dtype, device=other.device),
        )


def _packed(results: list[Any]) -> Any:
    """As an operator returns them: nothing, one tensor, or a tuple."""
    return results[0] if len(results) == 1 else tuple(results) or None
