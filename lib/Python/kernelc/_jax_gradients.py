"""What an operator does under `jax.grad`."""

from __future__ import annotations

import abc
import ast
import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax.custom_derivatives import SymbolicZero

from kernelc import _signature, _xla
from kernelc._arrays import View
from kernelc._errors import ArgumentError
from kernelc._jax_calls import Call, parameter_keywords
from kernelc._module import Kernel
from kernelc._parameters import generics_of


def _differentiated(name: str, candidates: Iterable[str]) -> str | None:
    """`x`, for the name `dx` or `d_x`."""
    return next((each for each in candidates if name in (f"d{each}", f"d_{each}")), None)


_unchanged = jax.jit(lambda *arrays: arrays, inline=True)


def _literal(text: str) -> Any:
    """None for source that only the compiler can work out."""
    try:
        value = ast.literal_eval({"true": "True", "false": "False"}.get(text, text))
    except (SyntaxError, ValueError):
        return None
    return value if isinstance(value, (int, float)) else None


class Backward(abc.ABC):
    """Matches the parameters of a backward pass, by name, with what the forward pass has."""

    def __init__(self, forward: Kernel, wanted: Mapping[str, bool], others: Sequence[str]) -> None:
        """`wanted` says of each parameter whether it is required. A subclass supplies `others`."""
        self.title = f"the backward of '{forward.name}'"
        self.forward = dict(zip(parameter_keywords(forward), forward.parameters, strict=True))
        results = [name for name, each in self.forward.items() if each.is_mutable]
        self.inputs = [n for n, each in self.forward.items() if each.is_buffer and n not in results]
        if not results:
            raise ArgumentError(f"'{forward.name}' writes nothing, so it can have no backward")

        #: The forward's parameters that it takes.
        self.values = [name for name in wanted if name in self.forward]
        #: By its keyword, the result whose gradient that is.
        self.gradients: dict[str, str] = {}
        for name in (name for name in wanted if name not in self.forward):
            if result := _differentiated(name, results):
                self.gradients[name] = result
            elif wanted[name] and name not in others:
                known = ", ".join([*self.forward, *(f"d{result}" for result in results)])
                raise ArgumentError(f"{self.title} takes '{name}', which is none of: {known}")
        if not self.gradients:
            raise ArgumentError(
                f"{self.title} must take a result's gradient, such as 'd{results[0]}'"
            )

    @abc.abstractmethod
    def run(self, call: Call, named: dict[str, Any], needs: set[str]) -> dict[str, Any]:
        """Gradients by the names of the forward's parameters. None stands for zeros."""

    def default_of(self, name: str) -> Any:
        """The value that the forward pass took for an argument that was left out."""
        if (value := _literal(self.forward[name].default or "")) is None:
            raise ArgumentError(
                f"{self.title} takes '{name}', whose default is no plain number; pass '{name}'"
            )
        return value


class FunctionBackward(Backward):
    def __init__(self, forward: Kernel, function: Callable[..., Any]) -> None:
        parameters = inspect.signature(function).parameters
        wanted = {name: each.default is each.empty for name, each in parameters.items()}
        generics = [generic.name for generic in generics_of(forward._handle)]
        super().__init__(forward, wanted, ["needs", *generics])
        self._function, self._wanted = function, wanted

    def run(self, call: Call, named: dict[str, Any], needs: set[str]) -> dict[str, Any]:
        if "needs" in self._wanted:
            named.setdefault("needs", needs)
        for generic in generics_of(call.kernel._handle):
            if generic.name in self._wanted:
                named[generic.name] = _literal(generic.given or generic.default or "")
                if named[generic.name] is None:
                    raise ArgumentError(
                        f"{self.title} takes '{generic.name}', which is no plain number"
                    )
        found = self._function(**named)
        found = found if isinstance(found, (tuple, list)) else (found,)
        if len(found) != len(self.inputs):
            raise ArgumentError(
                f"{self.title} returned {len(found)} values, and not a gradient or None for each "
                f"of: {', '.join(self.inputs)}"
            )
        return dict(zip(self.inputs, found, strict=True))


class KernelBackward(Backward):
    def __init__(self, forward: Kernel, kernel: Kernel, operator: Callable[..., Any]) -> None:
        self._own = dict(zip(parameter_keywords(kernel), kernel.parameters, strict=True))
        wanted = {n: each.default is None for n, each in self._own.items() if not each.is_mutable}
        super().__init__(forward, wanted, ())
        self._kernel, self._operator = kernel, operator
        #: By the keyword of each of its results, the input whose gradient that is, if any.
        self._targets = {
            name: _differentiated(name, self.inputs) for name in self._own if name not in wanted
        }
        if not any(self._targets.values()):
            raise ArgumentError(
                f"{self.title} must write a gradient, with a name such as "
                f"'d{(self.inputs or ['x'])[0]}'"
            )

    def default_of(self, name: str) -> Any:
        is_literal = _literal(self.forward[name].default or "") is not None
        if not is_literal and self._own[name].default == self.forward[name].default:
            return None
        return super().default_of(name)

    def run(self, call: Call, named: dict[str, Any], needs: set[str]) -> dict[str, Any]:
        given = {each.name: each.given for each in generics_of(call.kernel._handle)}
        for generic in generics_of(self._kernel._handle):
            if generic.given is None and given.get(generic.name) is not None:
                named[generic.name] = given[generic.name]
        operands = dict(zip(call.operand_names, call.launch.operands, strict=True))
        for name, target in self._targets.items():
            if target and not self._follows(name):
                named[name] = jnp.zeros(operands[target].shape, operands[target].dtype)
        found = self._operator(**named)
        results = zip(self._targets.values(), jax.tree.leaves(found), strict=True)
        return {target: value for target, value in results if target}

    def _follows(self, name: str) -> bool:
        """Whether the kernel's inputs give the shape of that result."""
        parameters = list(self._own.values())
        is_given = [not parameter.is_mutable for parameter in parameters]
        try:
            _signature.size_sources("", parameters, is_given, list(self._own).index(name))
        except ArgumentError:
            return False
        return True


def run_with_gradients(call: Call, backward: Backward | None) -> tuple[jax.Array, ...]:
    """The call's results, with `backward` as their rule for reverse-mode differentiation."""
    operands, call = call.operands, call._replace(operands=())
    if not call.launch.results:
        return tuple(_xla.run(call.launch, *jax.lax.stop_gradient(operands)))
    if not any(isinstance(operand, jax.core.Tracer) for operand in operands):
        return tuple(_xla.run(call.launch, *operands))

    types = [jax.typeof(operand) for operand in operands]
    function = jax.custom_vjp(lambda *operands: _xla.run(call.launch, *operands))

    def apply(operands: Sequence[jax.Array]) -> tuple[jax.Array, ...]:
        # Inside a jit, custom_vjp fails an assertion on a NumPy array that vmap has mapped, unless
        # another operation has had it first.
        return tuple(function(*_unchanged(*operands)))

    def forward(*primals: Any) -> Any:
        operands = [primal.value for primal in primals]
        results = apply(operands)
        # A tensor that was updated goes by its new value.
        arrays = dict(
            zip((*call.operand_names, *call.result_names), (*operands, *results), strict=True)
        )
        saved = {name: arrays[name] for name in arrays if backward and name in backward.values}
        # The keys of a dict are static, where a set would have to be an array.
        needs = {
            n: () for n, each in zip(call.operand_names, primals, strict=True) if each.perturbed
        }
        return results, (saved, needs)

    def reverse(residuals: Any, gradients: Sequence[Any]) -> tuple[Any, ...]:
        saved, needs = residuals
        return _gradients(call, backward, types, saved, set(needs), gradients)

    function.defvjp(forward, reverse, symbolic_zeros=True)
    return apply(operands)


def _gradients(
    call: Call,
    backward: Backward | None,
    types: Sequence[Any],
    saved: Mapping[str, jax.Array],
    needs: set[str],
    of_results: Sequence[Any],
) -> tuple[Any, ...]:
    """One for each operand. What the backward cannot give is refused, and never taken as zero."""
    given = dict(zip(call.result_names, of_results, strict=True))
    used = [name for name, gradient in given.items() if _is_nonzero(gradient)]
    if not used:
        return (None,) * len(call.operand_names)
    if backward is None:
        raise ArgumentError(f"'{call.kernel.name}' has no gradient; give kernelc.jax.op a backward")
    for name in used:
        if name not in backward.gradients.values():
            raise ArgumentError(
                f"the result '{name}' has a gradient, but {backward.title} takes no 'd{name}'; "
                "pass that result through jax.lax.stop_gradient"
            )

    named = {name: _value_for(call, backward, saved, name) for name in backward.values}
    for keyword, name in backward.gradients.items():
        gradient = given[name]
        is_zero = isinstance(gradient, SymbolicZero)
        named[keyword] = jnp.zeros(gradient.shape, gradient.dtype) if is_zero else gradient
    found = backward.run(call, named, needs)
    return tuple(
        _checked(backward, name, found, type) if name in needs else None
        for name, type in zip(call.operand_names, types, strict=True)
    )


def _is_nonzero(gradient: Any) -> bool:
    return not isinstance(gradient, SymbolicZero) and gradient.dtype != jax.dtypes.float0


def _value_for(call: Call, backward: Backward, saved: Mapping[str, jax.Array], name: str) -> Any:
    if name in saved:
        return View(saved[name], call.views[name]) if name in call.views else saved[name]
    return call.constants[name] if name in call.constants else backward.default_of(name)


def _checked(
    backward: Backward, name: str, found: Mapping[str, Any], operand: Any
) -> jax.Array | None:
    if not jnp.issubdtype(operand.dtype, jnp.inexact):
        return None
    if name not in found:
        raise ArgumentError(
            f"'{name}' needs a gradient, but {backward.title} gives none; "
            "pass it through jax.lax.stop_gradient"
        )
    if found[name] is None:
        return None
    if jnp.shape(found[name]) != operand.shape:
        raise ArgumentError(
            f"{backward.title} gave '{name}' a gradient of shape {jnp.shape(found[name])}, "
            f"not {operand.shape}"
        )
    gradient = jnp.asarray(found[name], operand.dtype)
    # On a mesh with explicit axes, a type has a sharding, and a kernel's results have none.
    if any(operand.sharding.spec):
        return jax.sharding.reshard(gradient, operand.sharding)
    return gradient
