"""Registers a kernel with PyTorch's dispatcher."""

from __future__ import annotations

import functools
import hashlib
import itertools
import re
from collections.abc import Callable, Iterable
from typing import Any

import torch

from kernelc._errors import ArgumentError, require
from kernelc._module import Kernel
from kernelc._torch_autograd import AUTOCAST_KEYS, Backward, autocast_kernel, autograd_kernel
from kernelc._torch_launch import Grid, Launch
from kernelc._torch_schema import Schema

_NAME = re.compile(r"[A-Za-z_]\w*::[A-Za-z_]\w*", re.ASCII)


@functools.cache
def _library(namespace: str) -> Any:
    """Kept for good, since its operators end with it."""
    return torch.library.Library(namespace, "FRAGMENT")


def _is_taken(name: str) -> bool:
    return bool(torch._C._jit_get_schemas_for_operator(name))


def _identity(part: object) -> object:
    if isinstance(part, Kernel):
        return part._module._origin.data, part._selection
    if code := getattr(part, "__code__", None):
        numbers = [value for value in code.co_consts if isinstance(value, (int, float))]
        return code.co_code, code.co_names, numbers
    return part


def _default_name(kernel: Kernel, *options: object) -> str:
    """torch.compile's caches know an operator only by name, so an edited kernel gets another."""
    digest = hashlib.sha256(repr([*map(_identity, (kernel, *options))]).encode()).hexdigest()
    stem = re.sub(r"\W.*", "", kernel.name, flags=re.ASCII)
    first = f"kernelc::{stem}_{digest[:8]}"
    names = itertools.chain([first], (f"{first}_{count}" for count in itertools.count(2)))
    return next(name for name in names if not _is_taken(name))


def _register(
    name: str, schema: Schema, launch: Launch, backward: Backward | None, lowers: bool
) -> Any:
    namespace, _, short = name.partition("::")
    library = _library(namespace)
    # A result's strides follow an argument's, so Inductor must keep those that it traced.
    tags = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_exact_strides)
    library.define(f"{short}{schema}", tags=tags)
    operator = getattr(getattr(torch.ops, namespace), short).default
    library.impl(short, launch.run, "CompositeExplicitAutograd")
    torch.library.register_fake(name, launch.fake, lib=library)
    enter = autograd_kernel(operator, schema, launch.run, backward)
    library.impl(short, enter, "Autograd", with_keyset=True)
    for device, key in AUTOCAST_KEYS.items():
        library.impl(short, autocast_kernel(operator, schema, device, lowers), key.name)
    return operator


def op(
    kernel: Kernel,
    *,
    backward: Kernel | Callable[..., Any] | None = None,
    name: str | None = None,
    mutates: str | Iterable[str] = (),
    autocast: bool = False,
    zeroed: bool = True,
    grid: Grid | None = None,
) -> Any:
    """A PyTorch operator, a `torch._ops.OpOverload`, that launches the kernel or recipe.

    It returns the `mut` tensors whose sizes follow from the other parameters, and takes the rest.

    backward: A kernel or function whose parameters are named after the forward's, with `dy` for
        the gradient of `y`. A kernel writes `dx` for the argument `x`. A function returns a
        gradient or None for each tensor argument.
    name: Such as "mine::scale". By default it is made from the kernel's name and source.
    mutates: The `mut` tensors to take as arguments and change in place, instead of returning them.
    autocast: Whether autocast lowers the tensors of generic type, as it does for a product.
    zeroed: False skips filling the results with zeros, for kernels that write all of theirs.
    grid: For a kernel that needs one, a function of a dict of its arguments that gives it.
    """
    require(kernel, Kernel, "an operator is made from a kernel")
    mutates = sorted([mutates] if isinstance(mutates, str) else mutates)
    schema = Schema(kernel, mutates)
    if name is None:
        name = _default_name(kernel, backward, mutates, autocast)
    elif not isinstance(name, str) or not _NAME.fullmatch(name):
        raise ArgumentError(f"an operator's name is like 'mine::scale', not {name!r}")
    for wanted in (name, f"{name}_backward")[: 1 + isinstance(backward, Kernel)]:
        if _is_taken(wanted):
            raise ArgumentError(f"there is already an operator '{wanted}'; give another name")

    gradient = None
    if backward is not None and not callable(backward):
        raise ArgumentError(f"backward is a kernel or a function, not {type(backward).__name__}")
    if backward is not None and (schema.mutated or not schema.results):
        raise ArgumentError(
            f"'{kernel.name}' can have a backward only if it returns all that it writes, but its "
            f"operator is {schema}. Declare its outputs as tensors with the sizes of its inputs"
        )
    if isinstance(backward, Kernel):
        own = Schema(backward, ())

        def launch_backward(**named: Any) -> Any:
            return operator(**named)

        # It is checked before anything is registered, so that a refusal leaves the name free.
        gradient = Backward(name, schema, launch_backward, own)
        launch = Launch(backward, own, None, zeroed)
        operator = _register(f"{name}_backward", own, launch, None, lowers=False)
    elif backward is not None:
        gradient = Backward(name, schema, backward)
    return _register(name, schema, Launch(kernel, schema, grid, zeroed), gradient, autocast)
