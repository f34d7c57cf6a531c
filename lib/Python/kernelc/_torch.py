"""What the extension asks about PyTorch. It is imported only once a tensor has been seen."""

from __future__ import annotations

from typing import Any

import torch
from numpy.typing import NDArray

from kernelc import _types
from kernelc._errors import ArgumentError

#: Quick tests, of which one at least is true while a program is traced.
SIGNS_OF_TRACING = (
    torch._C._is_tracing,
    torch._C._len_torch_dispatch_stack,
    torch._C._len_torch_function_stack,
)


def refuse_tracing() -> None:
    """Modes that only watch, such as a default device or a FLOP counter, lose nothing."""
    keys = torch._C._TorchDispatchModeKey
    modes = [torch._C._get_dispatch_mode(key) for key in (keys.PROXY, keys.FAKE, keys.FUNCTIONAL)]
    modes.append(torch._ops._get_dispatch_mode_pre_dispatch(keys.PROXY))
    if torch._C._is_tracing() or any(mode is not None for mode in modes):
        raise ArgumentError(
            "PyTorch is tracing, and its graph would lack this call; "
            "make an operator with kernelc.torch.op, or call it inside a torch.library.custom_op"
        )


def _increment_each(tensors: list[Any]) -> None:
    for tensor in tensors:
        torch.autograd.graph.increment_version(tensor)


#: The public function takes twice as long as the one that it wraps, which takes a list since 2.5.
increment_version = torch._C._increment_version if torch.__version__ >= "2.5" else _increment_each


def refuse_virtual(kind: Any) -> None:
    """A subclass with its own dispatch, such as a fake tensor, decides what its values are."""
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise ArgumentError(f"a {kind.__name__} has no storage of its own; pass a plain tensor")


def require_memory(tensor: Any) -> None:
    """PyTorch itself crashes on a tensor whose storage has been freed."""
    refuse_virtual(type(tensor))
    if tensor.layout != torch.strided or tensor.is_nested:
        raise ArgumentError("the tensor is not dense; pass a dense copy")
    if tensor.numel() == 0:
        return
    try:
        storage = tensor.untyped_storage()
        present = storage.nbytes() if storage.data_ptr() else 0
    except RuntimeError:
        present = 0
    steps = zip(tensor.shape, tensor.stride(), strict=True)
    last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in steps)
    if present < (last + 1) * tensor.element_size():
        raise ArgumentError(f"the tensor has {'too little' if present else 'no'} storage")


def _copyable(tensor: Any) -> Any:
    """The same memory, out of autograd's sight. PyTorch cannot copy every type of one byte."""
    return tensor.detach().view(torch.uint8) if tensor.element_size() == 1 else tensor.detach()


def dense_copy(tensor: Any) -> Any:
    return _copyable(tensor).clone(memory_format=torch.contiguous_format)


def assign(tensor: Any, copy: Any) -> None:
    with torch.inference_mode(tensor.is_inference()):
        _copyable(tensor).copy_(copy)


def to_numpy(tensor: Any) -> NDArray[Any]:
    """The values on the host. NumPy cannot take bf16 or fp8 from PyTorch."""
    refuse_tracing()
    require_memory(tensor)
    held = _types.resolve(tensor.dtype)
    flat = tensor.detach().resolve_conj().resolve_neg().cpu().contiguous().reshape(-1)
    # One element counts as contiguous at any stride, but cannot then be viewed.
    data: NDArray[Any] = flat.as_strided(flat.shape, (1,)).view(torch.uint8).numpy()
    shape = tuple(tensor.shape)
    if held.bits == 4:
        return _types.from_memory(data, held, [2 * data.size]).reshape(*shape[:-1], -1)
    return data.view(_types.COMPLEX.get(held.name, _types.dtype(held.name))).reshape(shape)
