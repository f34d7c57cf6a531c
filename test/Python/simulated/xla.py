"""JAX's operators, with every call passed on to the CUDA handler by xla_gpu.cpp.

The simulator faults where a kernel leaves its buffers, or where two streams use memory in no order.
"""

import ctypes
import subprocess
from pathlib import Path

import jax
import numpy as np
import pytest

from harness import BUILD
from kernelc import _native
from Python import test_jax
from Python.test_jax import FAILURES, assert_same, module, ops  # noqa: F401

SHARED = [
    "test_results_follow_from_the_signature",
    "test_a_given_tensor_is_updated_as_a_value",
    "test_what_a_kernel_leaves_alone_is_zero",
    "test_recipes_and_grids",
    "test_computed_scalars",
    "test_vmap",
    "test_failures_have_kernelcs_message",
    "test_a_kernel_without_results_still_runs",
    "test_threads_and_kernels_of_one_name",
]
globals().update({name: getattr(test_jax, name) for name in SHARED})


@pytest.fixture(scope="session", autouse=True)
def gpu(tmp_path_factory):
    path = tmp_path_factory.mktemp("xla") / "xla_gpu.so"
    source, driver = Path(__file__).with_name("xla_gpu.cpp"), BUILD / "simulator/libcuda.so.1"
    flags = ["-std=c++20", "-shared", "-fPIC", "-isystem", jax.ffi.include_dir()]
    subprocess.run(["clang++-22", *flags, source, driver, "-o", path], check=True)
    library = ctypes.CDLL(path)

    address_of = ctypes.pythonapi.PyCapsule_GetPointer
    address_of.restype, address_of.argtypes = ctypes.c_void_p, [ctypes.py_object, ctypes.c_char_p]
    _, on_cuda = _native.xla_handlers()
    ctypes.c_void_p.in_dll(library, "cudaHandler").value = address_of(on_cuda, None)
    with pytest.MonkeyPatch.context() as patch:
        handlers = (jax.ffi.pycapsule(library.forward), on_cuda)
        patch.setattr(_native, "xla_handlers", lambda: handlers)
        yield library


@pytest.fixture
def device(gpu):
    calls = ctypes.c_int.in_dll(gpu, "callCount")
    before = calls.value
    yield jax.devices("cpu")[0]
    assert calls.value > before
    assert gpu.simulatorTakeFaultCount() == 0


def test_only_a_computed_scalar_waits(gpu, device, ops):  # noqa: F811
    x = np.float32([[1, 2, 3], [4, 5, 6]])
    refuses_waits = ctypes.c_bool.in_dll(gpu, "refusesWaits")
    refuses_waits.value = True
    try:
        assert_same(ops.axpy(x, x[0], a=3), 3 * x + x[0])
        assert_same(jax.vmap(ops.rotate_twice)(x), np.roll(x, -2, 1))
        with pytest.raises(FAILURES, match="cannot read a buffer while the stream is being capt"):
            jax.jit(ops.axpy)(x, x[0], a=3).block_until_ready()
    finally:
        refuses_waits.value = False
