"""The body of a PyTorch operator: it allocates the results and launches the kernel."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch

from kernelc import _signature, _types
from kernelc._errors import ArgumentError
from kernelc._module import Kernel
from kernelc._torch_schema import Schema

Grid = Callable[..., Any]
#: How many combinations of shapes and types an operator remembers.
_MAX_PLANS = 1024


class _Result(NamedTuple):
    position: int
    shape: tuple[Any, ...]
    dtype: Any
    #: The argument that is declared with the same shape, and whose order of dimensions it takes.
    model: int | None


class Launch:
    def __init__(self, kernel: Kernel, schema: Schema, grid: Grid | None, zeroed: bool) -> None:
        self._kernel, self._schema, self._grid = kernel, schema, grid
        self._allocate = torch.zeros if zeroed else torch.empty
        self._allocate_like = torch.zeros_like if zeroed else torch.empty_like
        self._plans: dict[tuple[Any, ...], list[_Result]] = {}
        #: The Python type of these numbers may decide a generic parameter.
        self._open = [i for i, type in enumerate(schema.types) if type == "Scalar"]
        self._has_own_defaults = any(
            slot.parameter.default is not None and default is None
            for slot, default in zip(schema.arguments, schema.defaults, strict=True)
        )

    def run(self, *arguments: Any) -> Any:
        schema = self._schema
        arguments = schema.completed(arguments)
        values, results = list(arguments), []
        if schema.results:
            key: list[Any] = [(arguments[i].dtype, arguments[i].shape) for i in schema.tensors]
            for i in self._open:
                key.append(type(arguments[i]))
            if (plan := self._plans.get(tuple(key))) is None:
                if len(self._plans) >= _MAX_PLANS:
                    self._plans.clear()
                plan = self._plans[tuple(key)] = self._plan(arguments)
            for result in plan:
                results.append(tensor := self._new(result, arguments))
                values.insert(result.position, tensor)
        if self._grid or self._has_own_defaults:
            self._launch_by_name(arguments, results)
        else:
            self._kernel(*values)
        return packed(results)

    def fake(self, *arguments: Any) -> Any:
        """Checks the types and shapes, and gives results that hold nothing."""
        arguments = self._schema.completed(arguments)
        return packed([self._new(result, arguments) for result in self._plan(arguments)])

    def _launch_by_name(self, arguments: tuple[Any, ...], results: list[Any]) -> None:
        slots = [*self._schema.arguments, *self._schema.results]
        pairs = zip(slots, [*arguments, *results], strict=True)
        named = {slot.name: value for slot, value in pairs if value is not None}
        self._kernel(**named, grid=self._grid(named) if self._grid else None)

    def _new(self, result: _Result, arguments: tuple[Any, ...]) -> Any:
        if result.model is not None:
            return self._allocate_like(arguments[result.model], dtype=result.dtype)
        device = arguments[self._schema.tensors[0]].device
        return self._allocate(result.shape, dtype=result.dtype, device=device)

    def _plan(self, arguments: tuple[Any, ...]) -> list[_Result]:
        values: list[Any] = [None] * self._schema.size
        for slot, value in zip(self._schema.arguments, arguments, strict=True):
            values[slot.position] = value
        call = _signature.bind(self._kernel, values, {})
        plan = []
        for output in call.outputs:
            declared = call.parameters[output.position].shape
            models = [
                i
                for i in self._schema.tensors
                if call.parameters[self._schema.arguments[i].position].shape == declared
                and arguments[i].dim() == len(declared) == len(output.shape)
            ]
            dtype = getattr(torch, str(output.dtype), None)
            if not isinstance(dtype, torch.dtype) or _is_packed(output.type):
                raise ArgumentError(
                    f"parameter '{output.name}' of '{self._kernel.name}': "
                    f"PyTorch has no tensors of {output.type}"
                )
            plan.append(_Result(output.position, output.shape, dtype, next(iter(models), None)))
        return plan


def _is_packed(type: str) -> bool:
    """PyTorch names `int4`, but gives each one a byte."""
    return _types.resolve(type).lane.bits < 8


def packed(results: list[Any]) -> Any:
    """As an operator returns them: nothing, one tensor, or a tuple."""
    return results[0] if len(results) == 1 else tuple(results) or None


def unpacked(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)
