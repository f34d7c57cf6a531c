"""Kernels as JAX operators. docs/jax.md is the guide."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from kernelc import _jax_calls
from kernelc._errors import ArgumentError, require
from kernelc._jax_gradients import Backward, FunctionBackward, KernelBackward, run_with_gradients
from kernelc._module import Kernel

__all__ = ["Operator", "op"]

Grid = Callable[[dict[str, Any]], int | Sequence[int]]


class Operator:
    """A kernel as a pure function of JAX arrays. `op` makes one."""

    def __init__(
        self,
        kernel: Kernel,
        backward: Kernel | Callable[..., Any] | None,
        batch: str | None,
        grid: Grid | None,
    ) -> None:
        require(kernel, Kernel, "an operator is made from a kernel")
        if batch is not None:
            _check_batch(kernel, batch)
        if grid is not None and not callable(grid):
            raise ArgumentError(f"grid is a function of the arguments, not {type(grid).__name__}")
        self.kernel, self._batch, self._grid = kernel, batch, grid
        self._backward = None if backward is None else _backward_for(kernel, backward)
        self.__name__ = kernel.name.partition("<")[0]

    def __repr__(self) -> str:
        return f"<kernelc.jax.Operator {self.__name__}{self.__signature__}>"

    @property
    def __signature__(self) -> inspect.Signature:
        parameters = inspect.signature(self.kernel).parameters.values()
        return inspect.Signature([each for each in parameters if each.name != "device"])

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        """The new value of the kernel's `mut` tensor, or a tuple if it has several."""
        call = _jax_calls.make_call(self.kernel, arguments, keywords, self._batch, self._grid)
        results = run_with_gradients(call, self._backward)
        return results[0] if len(results) == 1 else results or None


def _check_batch(kernel: Kernel, batch: str) -> None:
    require(batch, str, "batch is the name of a dimension")
    shapes = [parameter.shape for parameter in kernel.parameters if batch in parameter.shape]
    if not shapes or batch.isdigit():
        raise ArgumentError(f"batch names '{batch}', which is no dimension of '{kernel.name}'")
    if any(batch in shape[1:] for shape in shapes):
        raise ArgumentError(
            f"batch names '{batch}', which must come first in each tensor of '{kernel.name}' "
            "that has it"
        )


def _backward_for(kernel: Kernel, given: Kernel | Callable[..., Any]) -> Backward:
    if isinstance(given, Kernel):
        given = op(given)
    if isinstance(given, Operator):
        return KernelBackward(kernel, given.kernel, given)
    if not callable(given):
        raise ArgumentError(f"backward is a kernel or a function, not {type(given).__name__}")
    return FunctionBackward(kernel, given)


def op(
    kernel: Kernel,
    *,
    backward: Kernel | Callable[..., Any] | None = None,
    batch: str | None = None,
    grid: Grid | None = None,
) -> Operator:
    """A function that launches the kernel or recipe under `jit`, `vmap` and `grad`.

    It takes the arguments of a launch, changes none of them, and returns every `mut` tensor.

    backward: A kernel, operator or function whose parameters are named after the forward's, with
        `dy` for the gradient of `y`. A kernel writes `dx` for the argument `x`. A function returns
        a gradient or None for each read-only tensor.
    batch: A dimension whose indices the kernel treats alike and apart, such as the rows of a
        softmax. `vmap` then makes it longer, instead of launching once for each item.
    grid: For a kernel that needs one, a function of a dict of its arguments that gives it.
    """
    return Operator(kernel, backward, batch, grid)
