"""Checks and times one entry, in kernelc and in its peers, on buffers that they share."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import Any

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Timing, Work, median_seconds, repeat_into, repeated, wall_time
from users.case import Case, Data, Entry, Maker

#: The seconds of launches that one timing takes.
BUDGETS = {"gpu": 0.03, "cpu": 0.1, "smoke": 0}


def c_call(function: Any, case: Case, addresses: dict[int, int], scratch: int) -> Work:
    """A peer in C takes the kernel's arguments, the extents, and scratch memory if it needs any."""
    arguments: list[object] = []
    for at, value in enumerate([*case.arguments, *case.extents]):
        if isinstance(value, Data):
            arguments.append(ctypes.c_void_p(addresses[at]))
        else:
            arguments.append(
                ctypes.c_int(value) if isinstance(value, int) else ctypes.c_float(value)
            )
    function.restype = None
    return partial(function, *arguments, *([ctypes.c_void_p(scratch)] if case.scratch else []))


def to_torch(data: Data) -> Any:
    torch = peers.torch_on_cuda()
    block = torch.from_numpy(data.block.view(np.uint8)).cuda()
    whole = block.repeat(-(-data.nbytes // len(block)))[: data.nbytes]
    # Few of PyTorch's operations take uint32.
    return whole.view(getattr(torch, data.block.dtype.name.replace("uint32", "int32")))


class Trial:
    def __init__(self, bench: Bench, entry: Entry) -> None:
        self.bench, self.entry = bench, entry
        self._cases: dict[str, Case] = {}
        self._buffers: dict[str, dict[int, kernelc.Buffer]] = {}

    def release(self) -> None:
        self._buffers.clear()
        self._cases.clear()

    def ours(self, name: str, folder: str, mode: str) -> Timing:
        device, case, buffers = self.bench.device(name), self._case(name), self._fresh(name)
        arguments: list[object] = list(case.arguments)
        for at, data in case.buffers.items():
            arguments[at] = buffers[at].view(data.element) if data.element else buffers[at]
        source, kernel = f"users/{folder}/{self.entry.file}", self.entry.kernel
        launch = self.bench.bind(device, source, kernel, *arguments, fp=mode, **case.generics)
        case.check(lambda at, part: buffers[at][part].download())
        return self._time(name, device.time, launch)

    def ispc(self, library: Future[ctypes.CDLL]) -> Timing:
        function = library.result()[self.entry.kernel]
        case, buffers = self._case("cpu"), self._fresh("cpu")
        scratch = self.bench.device("cpu").allocate("f32", case.scratch + 1)
        self.bench.device("cpu").finish()
        addresses = {at: buffer.address for at, buffer in buffers.items()}
        launch = c_call(function, case, addresses, scratch.address)
        launch()
        case.check(lambda at, part: buffers[at][part].download())
        return self._time("cpu", wall_time, launch)

    def nvcc(self, library: Future[ctypes.CDLL]) -> Timing:
        function, case = library.result()[self.entry.kernel], self._case("cuda")
        tensors = {at: to_torch(data) for at, data in case.buffers.items()}
        scratch = peers.torch_on_cuda().empty(case.scratch, device="cuda")
        addresses = {at: tensor.data_ptr() for at, tensor in tensors.items()}
        # The library launches on the default stream, which is PyTorch's too.
        return self._on_tensors(c_call(function, case, addresses, scratch.data_ptr()), tensors)

    def triton(self) -> Timing:
        case = self._case("cuda")
        tensors = {at: to_torch(data) for at, data in case.buffers.items()}
        arguments = [tensors.get(at, value) for at, value in enumerate(case.arguments)]
        bind = getattr(peers.require("users.triton_rows"), self.entry.kernel)
        return self._on_tensors(bind(*arguments, *case.extents), tensors)

    def _on_tensors(self, launch: Work, tensors: dict[int, Any]) -> Timing:
        case, torch = self._case("cuda"), peers.torch_on_cuda()

        def read(at: int, part: slice) -> Array:
            raw: Array = tensors[at][part].view(torch.uint8).cpu().numpy()
            return raw.view(case.buffers[at].block.dtype)

        launch()
        case.check(read)
        return self._time("cuda", peers.torch_time, launch)

    def _scale(self, name: str) -> str:
        return "smoke" if self.bench.is_smoke else "cpu" if name == "cpu" else "gpu"

    def _case(self, name: str) -> Case:
        if (scale := self._scale(name)) not in self._cases:
            self._cases[scale] = self.entry.make(Maker(scale))
        return self._cases[scale]

    def _fresh(self, name: str) -> dict[int, kernelc.Buffer]:
        """The device's buffers, with whatever an earlier launch wrote put back."""
        buffers = self._buffers.setdefault(name, {})
        for at, data in self._case(name).buffers.items():
            if at not in buffers:
                buffers[at] = repeated(self.bench.device(name), data.block, data.length)
            elif data.is_written:
                repeat_into(buffers[at], data.block)
        return buffers

    def _time(self, name: str, clock: Callable[[Work], float], launch: Work) -> Timing:
        return Timing(median_seconds(clock, launch, BUDGETS[self._scale(name)]))
