"""What the extension asks about the current CUDA stream of PyTorch or of CuPy."""

from __future__ import annotations

import sys
from typing import Any

#: Handles up to this are those of the default streams, which nothing destroys.
_LAST_DEFAULT = 2


def _current(is_torch: bool, ordinal: int) -> Any:
    if is_torch:
        return sys.modules["torch"].cuda.current_stream(ordinal)
    return sys.modules["cupy"].cuda.get_current_stream(ordinal)


def handle_of(stream: Any) -> Any:
    """The address of either library's stream. Anything else is taken to be one."""
    return getattr(stream, "cuda_stream", getattr(stream, "ptr", stream))


def current_handle(is_torch: bool, ordinal: int) -> int:
    return int(handle_of(_current(is_torch, ordinal)))


def is_capturing(is_torch: bool, ordinal: int) -> bool:
    if current_handle(is_torch, ordinal) < _LAST_DEFAULT:
        return False
    if is_torch:
        return bool(sys.modules["torch"].cuda.is_current_stream_capturing())
    return bool(_current(is_torch, ordinal).is_capturing())


def owner(is_torch: bool, ordinal: int) -> object:
    """The object whose end destroys the stream, if there is one."""
    stream = _current(is_torch, ordinal)
    is_owner = not is_torch and type(stream) is sys.modules["cupy"].cuda.Stream
    return stream if is_owner and stream.ptr > _LAST_DEFAULT else None


def can_keep(is_torch: bool, ordinal: int) -> bool:
    """Whether the stream lives as long as its owner, or for ever, as those of PyTorch's pool do."""
    stream = _current(is_torch, ordinal)
    if handle_of(stream) <= _LAST_DEFAULT:
        return True
    # PyTorch numbers a stream that it has been lent by its address.
    return bool(stream.stream_id != stream.cuda_stream) if is_torch else bool(owner(False, ordinal))
