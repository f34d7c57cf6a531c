"""Refuses the arguments of an operator that PyTorch's dispatcher would let through in silence.

The dispatcher turns a tensor into a number where the schema has one, which cuts it off from
autograd, and takes None for any tensor. No entry of the operator can tell that the first happened,
so the check comes before the dispatcher.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from kernelc._errors import ArgumentError
from kernelc._torch_schema import Schema

_TENSORS = frozenset({torch.Tensor, torch.nn.Parameter})
_NUMBERS = frozenset({bool, int, float, type(None)})


def _needs_gradient(value: Any) -> bool:
    if isinstance(value, (tuple, list)):
        return any(map(_needs_gradient, value))
    if not isinstance(value, torch.Tensor):
        return False
    if value.requires_grad and torch.is_grad_enabled():
        return True
    return forward_ad.unpack_dual(value).tangent is not None


def guard(packet: Any, schema: Schema) -> None:
    """Checks the calls of `packet`, a new `torch.ops.NAMESPACE.NAME`, and of its `default`."""
    kernel, slots = schema.kernel_name, schema.arguments
    indices = {slot.name: index for index, slot in enumerate(slots)}
    usual = [_TENSORS if slot.parameter.is_buffer else _NUMBERS for slot in slots]

    def check(index: int, value: Any) -> None:
        _, name, parameter = slots[index]
        if parameter.is_buffer and value is None:
            raise ArgumentError(f"parameter '{name}' of '{kernel}' takes a tensor, not None")
        if not parameter.is_buffer and _needs_gradient(value):
            raise ArgumentError(
                f"'{name}' needs a gradient, but '{kernel}' takes it by value, as "
                f"{parameter.type}; detach it, or to learn it declare a tensor such as "
                f"[k]{parameter.type}"
            )

    def guarded(dispatch: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(dispatch)
        def call(*arguments: Any, **keywords: Any) -> Any:
            for index, value in enumerate(arguments[: len(usual)]):
                if type(value) not in usual[index]:
                    check(index, value)
            for name in keywords:
                if name in indices:
                    check(indices[name], keywords[name])
            return dispatch(*arguments, **keywords)

        return call

    # The objects themselves must stay PyTorch's own, for torch.compile and torch.export to know.
    packet.default._op = guarded(packet.default._op)
    packet._op = guarded(packet._op)
    torch.jit._builtins._register_builtin(packet._op, packet._qualified_op_name)
