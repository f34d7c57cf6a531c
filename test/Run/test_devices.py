"""Says which devices the other tests could not reach, so that none goes missing unnoticed."""

import functools
import os

import pytest

from harness import kernelc

SOFTWARE_DEVICES = ["ref", "cpu", "wasm", "opencl", "vulkan", "webgpu"]


@functools.cache
def reasons_for_absence():
    return {info.name: info.absent for info in kernelc.devices(absent=True)}


@pytest.mark.parametrize("name", [*SOFTWARE_DEVICES, "cuda"])
def test_device_is_present(name, request):
    if request.config.option.device:
        pytest.skip("--device chose the devices")
    reason = reasons_for_absence().get(name, "this library has no such driver")
    if reason and not (os.environ.get("CI") and name in SOFTWARE_DEVICES):
        pytest.skip(f"{name} is absent: {reason}")
    assert not reason
