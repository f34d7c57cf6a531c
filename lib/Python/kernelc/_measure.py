"""Timing and verifying a call. docs/tuning.md is the guide."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Sequence
from typing import Any, Literal

from kernelc import _arrays, _device, _native
from kernelc._device import Device, DeviceInfo, settings
from kernelc._errors import ArgumentError, CheckError, UnsupportedError, checked, require
from kernelc._module import Kernel

Status = Literal["pending", "ok", "wrong", "skipped"]
#: In the order of kc_verdict.
_STATUSES: tuple[Status, ...] = ("pending", "ok", "wrong", "skipped")


@dataclasses.dataclass(frozen=True)
class Timing:
    """The time of one launch, on the device's clock."""

    #: The instance that ran. If it is tuned, that has the winner's generic arguments.
    kernel: str
    device: str
    median_seconds: float
    min_seconds: float
    max_seconds: float
    samples: int
    #: Of all the buffers.
    bytes: int

    def __str__(self) -> str:
        return f"{self.kernel} on {self.device}: {spell_time(self.median_seconds)}"


def spell_time(seconds: float) -> str:
    scale, unit = (1, "s") if seconds >= 1 else (1e3, "ms") if seconds >= 1e-3 else (1e6, "us")
    return f"{seconds * scale:.2f} {unit}"


def read_outcome(outcome: _native.OutcomeRow) -> tuple[Status, str]:
    verdict, text, passing = outcome
    return _STATUSES[verdict], text + (f"; tolerance={passing:.2g} would pass" if passing else "")


def check_call(kernel: Kernel, arguments: Sequence[Any], **is_given: bool) -> None:
    """Refuses an option whose keyword could be meant for the kernel."""
    require(kernel, Kernel, "the first argument is a Kernel")
    for parameter in kernel.parameters[len(arguments) :]:
        if is_given.get(parameter.name):
            raise ArgumentError(
                f"'{parameter.name}' is both an option of this function and a parameter of "
                f"'{kernel.name}'; give the parameter by position"
            )


@checked
def bench(kernel: Kernel, /, *arguments: Any, **keywords: Any) -> Timing:
    """Times `kernel(*arguments, **keywords)`, as `kernelc bench` does.

    Each launch runs on fresh copies of the `mut` arguments, so no array changes.
    """
    check_call(kernel, arguments)
    return Timing(*_native.bench(kernel, arguments, keywords))


def _open(device: Device | DeviceInfo | str) -> _native.Device:
    if isinstance(device, Device):
        return device._handle
    name = device.name if isinstance(device, DeviceInfo) else device
    require(name, str, "each of the devices is a Device or its name")
    return _arrays._shared_device(name)


@checked
def verify(
    kernel: Kernel,
    /,
    *arguments: Any,
    devices: Iterable[Device | DeviceInfo | str] | str | None = None,
    tolerance: float | None = None,
    **keywords: Any,
) -> dict[str, str]:
    """Compares `kernel(*arguments, **keywords)` with the interpreter, as `kernelc verify` does.

    It checks the device that the call would run on, or each of `devices`. "all" is every device
    that can run the kernel. It raises CheckError if any disagrees, and otherwise says how close
    each is, by its name. No array changes.
    """
    check_call(kernel, arguments, devices=devices is not None, tolerance=tolerance is not None)
    is_all = devices == "all"
    if is_all:
        devices = [info for info in _device.devices() if info.name != "ref"]
    elif isinstance(devices, (str, Device, DeviceInfo)):
        devices = [devices]
    handles = [None] if devices is None else [_open(device) for device in devices]
    if not handles:
        raise ArgumentError("there are no devices to verify")
    options = _native.options(settings(tolerance=tolerance), [])
    rows = _native.verify(kernel, arguments, keywords, options, handles, is_all)

    outcomes = [(name, *read_outcome(outcome)) for name, outcome in rows]
    faults = [
        f"'{kernel.name}' on {name} disagrees with the interpreter: {text}"
        for name, status, text in outcomes
        if status == "wrong"
    ]
    if faults:
        raise CheckError("\n".join(faults))
    if all(status == "skipped" for _, status, _ in outcomes):
        reasons = "".join(f"\n{name}: {text}" for name, _, text in outcomes)
        raise UnsupportedError(f"no device can run '{kernel.name}'{reasons}")
    return {name: text if status == "ok" else f"skipped: {text}" for name, status, text in outcomes}
