"""What an operator does under autograd and under autocast."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch.autograd import forward_ad

from kernelc._errors import ArgumentError
from kernelc._torch_schema import Schema

_Key = torch._C.DispatchKey


def _unpacked(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def _gradient_of(name: str, candidates: list[str]) -> int | None:
    """The index of `x`, for the name `dx` or `d_x`."""
    found = [i for i, of in enumerate(candidates) if name in (f"d{of}", f"d_{of}")]
    return found[0] if found else None


class Backward:
    """Calls a backward function or operator with the forward pass's values that it names."""

    def __init__(
        self, name: str, forward: Schema, function: Callable[..., Any], own: Schema | None = None
    ) -> None:
        """`own` is the schema of `function`, if that launches a kernel."""
        self._name, self._forward, self._function = name, forward, function
        values = [slot.name for slot in (*forward.arguments, *forward.results)]
        results = values[len(forward.arguments) :]
        if own:
            wanted = [(slot.name, slot.parameter.default is None) for slot in own.arguments]
        else:
            parameters = inspect.signature(function).parameters.values()
            wanted = [(p.name, p.default is p.empty) for p in parameters]

        #: By keyword, indices into the forward's arguments and results, and into its results.
        self._values: dict[str, int] = {}
        self._gradients: dict[str, int] = {}
        self._takes_needs = False
        for keyword, is_required in wanted:
            if keyword in values:
                self._values[keyword] = values.index(keyword)
            elif (result := _gradient_of(keyword, results)) is not None:
                self._gradients[keyword] = result
            elif keyword == "needs" and not own:
                self._takes_needs = True
            elif is_required:
                known = ", ".join([*values, *(f"d{result}" for result in results)])
                raise ArgumentError(
                    f"the backward of '{name}' takes '{keyword}', which is none of: {known}"
                )
        #: Where the forward's default is no literal, only a kernel with the same one can supply it.
        defaults = [(slot.name, slot.parameter.default) for slot in forward.arguments]
        self._supplied = {
            slot.name
            for slot in (own.arguments if own else ())
            if (slot.name, slot.parameter.default) in defaults
        }
        if not self._gradients:
            raise ArgumentError(
                f"the backward of '{name}' must take a result's gradient, such as 'd{results[0]}'"
            )

        #: For each of its results, the forward's argument whose gradient that is.
        self._targets: list[int | None] = list(forward.tensors)
        if own:
            arguments = values[: len(forward.arguments)]
            self._targets = [_gradient_of(slot.name, arguments) for slot in own.results]
            if own.mutated or not set(self._targets) & set(forward.tensors):
                raise ArgumentError(
                    f"the backward of '{name}' must write tensors whose sizes follow from its "
                    f"other parameters, with names such as 'd{arguments[forward.tensors[0]]}'"
                )

    def save(self, context: Any, arguments: tuple[Any, ...], results: tuple[Any, ...]) -> None:
        values = (*arguments, *results)
        named = {keyword: values[index] for keyword, index in self._values.items()}
        for keyword, value in named.items():
            if value is None and keyword not in self._supplied:
                raise ArgumentError(
                    f"the backward of '{self._name}' takes '{keyword}', whose default is not a "
                    "plain number; pass it to the operator"
                )
        tensors = {k: value for k, value in named.items() if isinstance(value, torch.Tensor)}
        context.save_for_backward(*tensors.values())
        context.tensor_names = list(tensors)
        context.others = {k: value for k, value in named.items() if k not in tensors}
        context.layouts = [(result.shape, result.dtype, result.device) for result in results]
        context.set_materialize_grads(False)
        used = self._gradients.values()
        context.mark_non_differentiable(*(r for i, r in enumerate(results) if i not in used))

    def run(self, context: Any, gradients: tuple[Any, ...], needed: list[int]) -> dict[int, Any]:
        """The gradients of the `needed` arguments."""
        names = [slot.name for slot in self._forward.arguments]
        for index in set(needed) - set(self._targets):
            raise ArgumentError(
                f"'{names[index]}' needs a gradient, but the backward of '{self._name}' has no "
                f"'d{names[index]}'; detach it"
            )
        named = dict(zip(context.tensor_names, context.saved_tensors, strict=True)) | context.others
        for keyword, index in self._gradients.items():
            named[keyword] = gradients[index]
            if gradients[index] is None:
                shape, dtype, device = context.layouts[index]
                named[keyword] = torch.zeros(shape, dtype=dtype, device=device)
        if self._takes_needs:
            named["needs"] = {names[index] for index in needed}
        found = _unpacked(self._function(**named))
        if len(found) != len(self._targets):
            tensors = ", ".join(names[index] for index in self._forward.tensors)
            raise ArgumentError(
                f"the backward of '{self._name}' returned {len(found)} values, and not a gradient "
                f"or None for each of: {tensors}"
            )
        return {i: value for i, value in zip(self._targets, found, strict=True) if i in needed}


def autograd_kernel(
    operator: Any, schema: Schema, run: Callable[..., Any], backward: Backward | None
) -> Callable[..., Any]:
    """The operator's entry for the dispatch key Autograd, through which nearly every call comes."""
    name = operator.name()
    is_plain: dict[int, bool] = {}

    def below_autograd(keys: Any, arguments: tuple[Any, ...]) -> Any:
        # Where only the device's own entry is left, going back through the dispatcher to reach it
        # would double the cost of the call.
        if (plain := is_plain.get(keys.raw_repr())) is None:
            rest = keys & torch._C._after_autograd_keyset
            plain = rest.highestPriorityTypeId() in (_Key.CPU, _Key.CUDA)
            is_plain[keys.raw_repr()] = plain
        if plain:
            return run(*arguments)
        with torch._C._AutoDispatchBelowAutograd():
            return operator.redispatch(keys & torch._C._after_autograd_keyset, *arguments)

    def forward(context: Any, keys: Any, *arguments: Any) -> Any:
        results = below_autograd(keys, arguments)
        if backward:
            backward.save(context, arguments, _unpacked(results))
        return results

    def differentiate(context: Any, *gradients: Any) -> tuple[Any, ...]:
        if not backward:
            raise ArgumentError(f"'{name}' has no gradient; give kernelc.torch.op a backward")
        needed = [i for i in schema.tensors if context.needs_input_grad[1 + i]]
        found = backward.run(context, gradients, needed)
        return None, *(found.get(i) for i in range(len(schema.arguments)))

    members = {"forward": staticmethod(forward), "backward": staticmethod(differentiate)}
    function: Any = type(name.partition("::")[2], (torch.autograd.Function,), members)
    is_grad_enabled, any_requires_grad = torch.is_grad_enabled, torch._C._any_requires_grad

    def enter(keys: Any, *arguments: Any) -> Any:
        if is_grad_enabled() and any_requires_grad(*arguments):
            if schema.mutated:
                raise ArgumentError(
                    f"'{name}' writes to '{schema.arguments[schema.mutated[0]].name}', so it has "
                    "no gradient, but an argument needs one; call it under torch.no_grad()"
                )
        elif forward_ad._current_level < 0 or schema.mutated:
            return below_autograd(keys, arguments)
        return function.apply(keys, *schema.completed(arguments))

    return enter


_CASTABLE = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32}
AUTOCAST_KEYS = {"cpu": _Key.AutocastCPU, "cuda": _Key.AutocastCUDA}


def autocast_kernel(operator: Any, schema: Schema, device: str, lowers: bool) -> Callable[..., Any]:
    """Autocast leaves tensors in a mix of types. This casts them to those that the kernel takes."""
    sharing: dict[str, list[int]] = {}
    for index in schema.tensors:
        sharing.setdefault(schema.arguments[index].parameter.type, []).append(index)
    excluded = torch._C.DispatchKeySet(AUTOCAST_KEYS[device])

    def common_type(declared: str, tensors: dict[int, Any]) -> Any:
        if declared in _CASTABLE:
            return _CASTABLE[declared]
        if written := [tensor.dtype for i, tensor in tensors.items() if i in schema.mutated]:
            return written[0]
        if lowers and declared.isidentifier():
            return torch.get_autocast_dtype(device)
        types = {tensor.dtype for tensor in tensors.values()}
        return types.pop() if len(types) == 1 else torch.float32

    def enter(*arguments: Any) -> Any:
        cast = list(arguments)
        with torch._C._ExcludeDispatchKeyGuard(excluded):
            for declared, indices in sharing.items():
                tensors = {i: cast[i] for i in indices if cast[i].dtype in _CASTABLE.values()}
                dtype = common_type(declared, tensors)
                for i, tensor in tensors.items():
                    if tensor.dtype != dtype and i not in schema.mutated:
                        cast[i] = tensor.to(dtype)
            return operator(*cast)

    return enter
