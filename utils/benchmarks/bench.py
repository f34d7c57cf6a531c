"""What the suites share: devices, data, timing, and the table."""

from __future__ import annotations

import collections
import dataclasses
import functools
import json
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ParamSpec

import numpy as np
from numpy.typing import NDArray

import kernelc
from precompiled import Kernels

Array = NDArray[Any]
Work = Callable[[], object]
Row = dict[str, Any]
P = ParamSpec("P")

#: The GPU interfaces that are measured against cuda.
PORTABLE_GPUS = ("vulkan", "opencl", "webgpu")
#: Inputs repeat one block of random values, so that making and checking them is quick.
BLOCK = 1 << 18


class Skip(Exception):
    """Something that a measurement needs is absent."""


@dataclasses.dataclass(frozen=True)
class Timing:
    seconds: float
    #: Read plus written, where bandwidth is what counts.
    bytes: int = 0
    label: str = ""
    #: Multiplications plus additions, where those are what counts.
    operations: int = 0

    def __str__(self) -> str:
        if self.operations:
            return f"{self.operations / self.seconds / 1e12:.4g} TF/s"
        if self.bytes:
            return f"{self.bytes / self.seconds / 1e9:.1f} GB/s"
        is_short = self.seconds < 1e-3
        return f"{self.seconds * 1e6:.2f} us" if is_short else f"{self.seconds * 1e3:.2f} ms"

    @property
    def speed(self) -> float:
        return (self.bytes or 1) / self.seconds


Measure = Callable[[], Timing]


def once(measure: Callable[P, Timing]) -> Callable[P, Timing]:
    """Keeps a measurement, or its failure, for every row that needs it."""
    outcomes: dict[object, Timing | Exception] = {}

    @functools.wraps(measure)
    def remembered(*arguments: P.args, **options: P.kwargs) -> Timing:
        key = (arguments, tuple(options.items()))
        if key not in outcomes:
            try:
                outcomes[key] = measure(*arguments, **options)
            except Exception as error:
                # The traceback would keep the measurement's buffers alive.
                outcomes[key] = error.with_traceback(None)
        if isinstance(outcome := outcomes[key], Exception):
            raise outcome
        return outcome

    return remembered


def median_seconds(time_work: Callable[[Work], float], work: Work, budget: float = 0.1) -> float:
    """The median time of `work` once warm, in batches that are long enough to time well."""
    work()
    estimate = max(time_work(work), 1e-7)
    count = min(max(int(budget / 10 / estimate), 1), 1000)

    def batch() -> None:
        for _ in range(count):
            work()

    samples = 9 if estimate < budget else 3
    return statistics.median(time_work(batch) for _ in range(samples)) / count


def wall_time(work: Work) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def random_block(type: str, seed: int = 0, scale: float = 1) -> Array:
    values = np.random.default_rng(seed).standard_normal(BLOCK, np.float32) * np.float32(scale)
    return values.astype(kernelc.dtype(type))


def repeated(device: kernelc.Device, block: Array, length: int) -> kernelc.Buffer:
    buffer = device.allocate(block.dtype, length)
    repeat_into(buffer, block)
    return buffer


def repeat_into(buffer: kernelc.Buffer, block: Array) -> None:
    length = len(buffer)
    done = min(len(block), length)
    buffer[:done].write(block[:done])
    while done < length:
        more = min(done, length - done)
        buffer[done : done + more].write(buffer[:more])
        done += more


def ends_of(buffer: kernelc.Buffer) -> Iterator[Array]:
    """The first, a middle and the last block of a buffer that should repeat one."""
    blocks = len(buffer) // BLOCK
    for index in {0, blocks // 2, blocks - 1}:
        yield buffer[index * BLOCK : (index + 1) * BLOCK].download()


def check(actual: Array, expected: Array, tolerance: float = 0) -> None:
    actual, expected = actual.astype(np.float64), expected.astype(np.float64)
    is_close = np.abs(actual - expected) <= tolerance * np.abs(expected)
    if not is_close.all():
        raise ValueError(f"{is_close.size - is_close.sum()} of {is_close.size} results are wrong")


class Bench:
    def __init__(
        self,
        kernels: Kernels,
        devices: list[str],
        only: str,
        is_smoke: bool,
        json_path: Path | None,
    ) -> None:
        self.kernels, self.wanted, self.only = kernels, devices, only
        self.is_smoke, self.json_path = is_smoke, json_path
        self.rows: list[Row] = []
        self.suite = ""
        self._devices: dict[object, kernelc.Device | str] = {}
        self._skips: dict[str, int] = collections.Counter()
        self._start = time.perf_counter()

    def size(self, length: int, smoke: int = BLOCK) -> int:
        return smoke if self.is_smoke else length

    def device(self, name: str, without: str = "", threads: int | None = None) -> kernelc.Device:
        """A GPU for the GPU interfaces; "pocl" is OpenCL on the processor."""
        key = (name, without, threads)
        if key not in self._devices:
            try:
                self._devices[key] = self._open(name, without, threads)
            except (Skip, kernelc.NoDeviceError) as absence:
                self._devices[key] = str(absence)
        if isinstance(device := self._devices[key], str):
            raise Skip(device)
        return device

    def _open(self, name: str, without: str, threads: int | None) -> kernelc.Device:
        if self.kernels.record:
            return kernelc.Device("cpu")
        if name == "pocl":
            for info in kernelc.devices():
                if info.name.startswith("opencl") and not info.is_gpu:
                    # Code that avoids PoCL's faults has a cost, which a peer should not pay.
                    return kernelc.Device(info.name, without="straight-barriers")
            raise Skip("no OpenCL driver for the processor, such as PoCL, is installed")
        device = kernelc.Device(name, without=without, threads=threads)
        if name in PORTABLE_GPUS and not device.info.is_gpu and not self.is_smoke:
            raise Skip(f"{name} has only a software driver")
        return device

    def bind(
        self, device: kernelc.Device, source: str, name: str, *arguments: Any, **options: Any
    ) -> Work:
        """Launches once, so that the results can be checked, and gives the launch to repeat."""
        kernel = self.kernels.instance(device.info.target, source, name, arguments, **options)
        kernel(*arguments)
        return functools.partial(kernel, *arguments)

    def time(self, device: kernelc.Device, work: Work, bytes: int = 0) -> Timing:
        return Timing(median_seconds(device.time, work, 0 if self.is_smoke else 0.1), bytes)

    def begin(self, suite: str) -> None:
        self.suite = suite
        self._print(f"[{suite}]", "device", "kernelc", "peer", "", "ratio", "target", "")

    def compare(
        self,
        work: str,
        device: str,
        ours: Measure,
        peer: str,
        theirs: Measure,
        target: float | None,
    ) -> Row | None:
        """Adds a row. Its ratio is our speed over the peer's, and should be at least `target`."""
        if device not in self.wanted or self.only not in work:
            return None
        return self._measure(work, device, ours, peer, theirs, target)

    def mean(self, work: str, rows: list[Row | None], target: float) -> None:
        """Adds the geometric mean of the rows that have a ratio. Only that of all has a target."""
        measured = [row for row in rows if row and "ratio" in row]
        if not measured:
            return

        def side(name: str) -> Measure:
            return lambda: Timing(statistics.geometric_mean(r[name]["seconds"] for r in measured))

        is_whole = len(measured) == len(rows)
        work = f"mean of {len(measured)}{'' if is_whole else f'/{len(rows)}'}, {work}"
        device, peer = measured[0]["device"], statistics.mode(row["peer"] for row in measured)
        self._measure(
            work, device, side("kernelc"), peer, side("theirs"), target if is_whole else None
        )

    def _measure(
        self,
        work: str,
        device: str,
        ours: Measure,
        peer: str,
        theirs: Measure,
        target: float | None,
    ) -> Row:
        row: Row = {"suite": self.suite, "work": work, "device": device, "peer": peer}
        row["target"] = target
        timings: list[Timing] = []
        try:
            timings.append(ours())
            timings.append(theirs())
            row["peer"] = timings[1].label or peer
            row["ratio"] = ratio = timings[0].speed / timings[1].speed
            row["verdict"] = "reported" if not target else "met" if ratio >= target else "MISSED"
        except Skip as skip:
            row |= {"verdict": "skipped", "reason": str(skip)}
            self._skips[str(skip)] += 1
        except Exception as error:
            row |= {"verdict": "FAILED", "reason": f"{type(error).__name__}: {error}"}
        for side, timing in zip(("kernelc", "theirs"), timings, strict=False):
            row[side] = {"seconds": timing.seconds, "bytes": timing.bytes}
        self._add(row, timings)
        return row

    def _add(self, row: Row, timings: list[Timing]) -> None:
        self.rows.append(row)
        if self.json_path:
            opened = (d.info for d in self._devices.values() if not isinstance(d, str))
            devices = {info.name: info.description for info in opened}
            report = {"version": 1, "devices": devices, "rows": self.rows}
            self.json_path.write_text(json.dumps(report, indent=1))
        if not timings and row["verdict"] == "skipped":
            return
        ours, theirs = [*map(str, timings), "-", "-"][:2]
        ratio, target = (f"{row[k]:.2f}" if row.get(k) else "-" for k in ("ratio", "target"))
        verdict = row["verdict"] + (f" {row['reason'][:300]}" if row["verdict"] == "FAILED" else "")
        self._print(row["work"], row["device"], ours, row["peer"], theirs, ratio, target, verdict)

    @staticmethod
    def _print(*cells: str) -> None:
        print("{:32} {:6} {:>11} {:>11} {:>11} {:>6} {:>6} {}".format(*cells).rstrip(), flush=True)

    def finish(self) -> int:
        """Prints the summary, and gives the exit status: only a wrong result or an error fails."""
        for reason, count in self._skips.items():
            print(f"skipped {count}: {reason}")
        verdicts = collections.Counter(row["verdict"].lower() for row in self.rows)
        summary = ", ".join(f"{verdicts[v]} {v}" for v in ("met", "missed", "failed", "skipped"))
        print(f"{summary}, in {time.perf_counter() - self._start:.0f} s")
        return 1 if verdicts["failed"] else 0
