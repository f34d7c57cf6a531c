"""The fixtures that the tests of the Python package share."""

import pytest

from harness import required_module


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    """Where PyTorch's tensors are, with a fresh seed and nothing compiled."""
    torch = required_module("torch")
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("PyTorch sees no GPU")
    torch.manual_seed(0)
    torch.compiler.reset()
    return request.param
