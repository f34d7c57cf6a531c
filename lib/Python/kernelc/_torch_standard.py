"""The kernels of std/training.kc as PyTorch operators, and an optimiser."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal

import torch

from kernelc import _native
from kernelc._errors import ArgumentError
from kernelc._module import Kernel, Mode, Module, compile
from kernelc._torch_op import op

Tensor = Any


def _rows(x: Tensor) -> Tensor:
    return x.flatten(0, -2) if x.dim() > 1 else x.unsqueeze(0)


def _total_backward(loss: Tensor, share: Tensor, dtotal: Tensor) -> tuple[Tensor, None]:
    return (dtotal * share).expand(loss.shape), None


class Operators:
    """The standard operators in a floating-point mode, or from a bundle of std/training.kc.

    A bundle needs only the kernels that are called. With a `namespace`, the operators have fixed
    names in it, as a saved program needs.
    """

    def __init__(
        self,
        module: Module | None = None,
        *,
        mode: Mode | None = None,
        namespace: str | None = None,
    ) -> None:
        if module is None:
            module = compile('import "std/training.kc";', name="<std>")
        present = set(module)

        def kernel(name: str) -> Kernel:
            return module[name].with_mode(mode) if mode else module[name]

        def define(name: str, forward: str, backward: Any = None, **options: Any) -> Any:
            def absent(*_: Any) -> None:
                raise ArgumentError(f"{name} needs the kernel '{forward}', which the module lacks")

            if forward not in present:
                return absent
            if isinstance(backward, str):
                backward = kernel(backward) if backward in present else None
            qualified = f"{namespace}::{name}" if namespace else None
            return op(kernel(forward), backward=backward, name=qualified, zeroed=False, **options)

        def gemm_backward(a: Tensor, b: Tensor, dc: Tensor, needs: set[str]) -> tuple[Any, Any]:
            def like(operand: Tensor, left: Tensor, right: Tensor) -> Tensor:
                # Autograd copies a gradient that is not laid out as its parameter is.
                if operand.stride(0) == 1:
                    return self._gemm(right.t(), left.t()).t()
                return self._gemm(left, right)

            da = like(a, dc, b.t()) if "a" in needs else None
            return da, like(b, a.t(), dc) if "b" in needs else None

        self._attention = define(
            "attention", "flash_attention", "flash_attention_backward", autocast=True
        )
        self._gemm = define("gemm", "gemm_forward", gemm_backward, autocast=True)
        self._rms_norm = define("rms_norm", "rms_norm_forward", "rms_norm_backward")
        self._add_rms_norm = define("add_rms_norm", "add_rms_norm_forward", "add_rms_norm_backward")
        self._losses = define("cross_entropy", "cross_entropy_forward", "cross_entropy_backward")
        self._total = define("cross_entropy_total", "cross_entropy_total", _total_backward)
        self._adamw = define("adamw", "adamw")

    def attention(
        self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        *,
        causal: bool = False,
        scale: float | None = None,
        window: int = 0,
    ) -> Tensor:
        """Flash attention on [batch, heads, tokens, size]. `k` and `v` may have fewer heads.

        With `causal`, the last query has the position of the last key.
        """
        scale = max(q.shape[-1], 1) ** -0.5 if scale is None else scale
        return self._attention(q, k, v, scale, causal, window)[0]

    def gemm(self, a: Tensor, b: Tensor) -> Tensor:
        """`a @ b`, for `a` of [..., k] and `b` of [k, n]."""
        c = self._gemm(_rows(a), b)
        return c.reshape(*a.shape[:-1], c.shape[1])

    def rms_norm(self, x: Tensor, weight: Tensor, eps: float = 1e-6) -> Tensor:
        """`x / sqrt(mean(x * x) + eps) * weight` over the last dimension, in the type of `x`."""
        return self._rms_norm(_rows(x), weight, eps)[0].reshape(x.shape)

    def add_rms_norm(
        self, x: Tensor, residual: Tensor, weight: Tensor, eps: float = 1e-6
    ) -> tuple[Tensor, Tensor]:
        """The RMSNorm of `residual + x` in the type of `x`, and that sum in `residual`'s."""
        if x.shape != residual.shape:
            raise ArgumentError(f"x is {list(x.shape)}, but residual is {list(residual.shape)}")
        y, total, _ = self._add_rms_norm(_rows(x), _rows(residual), weight, eps)
        return y.reshape(x.shape), total.reshape(x.shape)

    def cross_entropy(
        self,
        logits: Tensor,
        labels: Tensor,
        *,
        ignore_index: int = -100,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> Tensor:
        """The loss of `logits` of [..., classes] against integer `labels` of [...].

        It is float32, or float64 for such logits. A label that is no class gives NaN.
        """
        if reduction not in ("mean", "sum", "none"):
            raise ArgumentError(f"reduction is 'mean', 'sum' or 'none', not {reduction!r}")
        if labels.shape != logits.shape[:-1]:
            raise ArgumentError(
                f"logits of {list(logits.shape)} have their classes last, so labels must be "
                f"{list(logits.shape[:-1])}, not {list(labels.shape)}"
            )
        flat = labels.reshape(-1)
        loss = self._losses(_rows(logits), flat, ignore_index)[0]
        if reduction == "none":
            return loss.reshape(labels.shape)
        return self._total(loss, flat, ignore_index, reduction == "mean")[0].squeeze(0)


#: Made at import, so that torch.compile need not, and so that a saved program finds them. With no
#: compiler there are none.
STANDARD = Operators(namespace="kernelc") if _native.has_compiler() else None


def standard() -> Operators:
    if STANDARD is None:
        raise ArgumentError(
            "only the runtime library is installed, so the standard operators must come from a "
            "bundle: kernelc.torch.Operators(kernelc.load(path))"
        )
    return STANDARD


class AdamW(torch.optim.Optimizer):  # type: ignore[misc]
    """As `torch.optim.AdamW`, with the same state. A step can be compiled, or captured in a graph.

    `operators` gives the mode or the bundle.
    """

    def __init__(
        self,
        params: Iterable[Any],
        lr: float | Tensor = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 1e-2,
        *,
        operators: Operators | None = None,
    ) -> None:
        for name, value in {"lr": lr, "eps": eps, "weight_decay": weight_decay}.items():
            if not value >= 0:
                raise ArgumentError(f"{name} must be at least 0, not {value}")
        if len(betas) != 2 or not all(0 <= beta < 1 for beta in betas):
            raise ArgumentError(f"betas are two numbers from 0 to below 1, not {betas}")
        self._operators = operators
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay}
        super().__init__(params, defaults)

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps its mode."""
        return {**super().__getstate__(), "_operators": self._operators}

    def _state_of(self, parameter: Tensor) -> dict[str, Tensor]:
        state: dict[str, Tensor] = self.state[parameter]
        if not state:
            state["step"] = parameter.new_zeros((), dtype=torch.float32)
            state["exp_avg"] = torch.zeros_like(parameter)
            state["exp_avg_sq"] = torch.zeros_like(parameter)
        # A checkpoint's count is left on the device that it was loaded to.
        elif state["step"].device != parameter.device or state["step"].dtype != torch.float32:
            state["step"] = state["step"].to(parameter.device, torch.float32)
        return state

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                self._step_group(group)
        return loss

    def _step_group(self, group: dict[str, Any]) -> None:
        for option in ("amsgrad", "maximize"):
            if group.get(option):
                raise ArgumentError(f"kernelc's AdamW has no {option}")
        update = (self._operators or standard())._adamw
        parameters = [parameter for parameter in group["params"] if parameter.grad is not None]
        states = [self._state_of(parameter) for parameter in parameters]
        if states:
            torch._foreach_add_([state["step"] for state in states], 1)
        rates: dict[tuple[Any, Any], Tensor] = {}
        constants = (*map(float, group["betas"]), group["eps"], group["weight_decay"])
        for parameter, state in zip(parameters, states, strict=True):
            dtype = torch.promote_types(parameter.dtype, torch.float32)
            if (place := (parameter.device, dtype)) not in rates:
                # A product, unlike a fill, lets torch.compile keep a changing rate symbolic.
                rates[place] = (parameter.new_ones((), dtype=dtype) * group["lr"]).to(dtype)
            moments = state["exp_avg"], state["exp_avg_sq"]
            update(parameter, parameter.grad, *moments, state["step"], rates[place], *constants)
