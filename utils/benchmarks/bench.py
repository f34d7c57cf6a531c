"""What the suites share: devices, data, timing, and the table."""

from __future__ import annotations

import collections
import dataclasses
import functools
import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, ParamSpec, TypeVar

import numpy as np
from numpy.typing import NDArray

import kernelc
from journal import ENDED, Journal
from journal import Row as Row
from journal import Skip as Skip
from precompiled import Kernels

Array = NDArray[Any]
Work = Callable[[], object]
P = ParamSpec("P")
T = TypeVar("T")

#: The GPU interfaces that are measured against cuda.
PORTABLE_GPUS = ("vulkan", "opencl", "webgpu")
#: Inputs repeat one block of random values, so that making and checking them is quick.
BLOCK = 1 << 18


@dataclasses.dataclass(frozen=True)
class Timing:
    seconds: float
    #: Read plus written, where bandwidth is what counts.
    bytes: int = 0
    label: str = ""
    #: Multiplications plus additions, where those are what counts.
    operations: int = 0
    #: Where this is the best of several ways, the seconds or the failure of each.
    tried: Mapping[str, float | str] | None = None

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


def once(measure: Callable[P, T]) -> Callable[P, T]:
    """Keeps a measurement, or its failure, for every row that needs it."""
    outcomes: dict[object, T | Exception] = {}

    @functools.wraps(measure)
    def remembered(*arguments: P.args, **options: P.kwargs) -> T:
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
    """What one suite runs on."""

    def __init__(
        self, kernels: Kernels, devices: list[str], only: str, is_smoke: bool, journal: Journal
    ) -> None:
        self.kernels, self.wanted, self.only = kernels, devices, only
        self.is_smoke, self.journal = is_smoke, journal
        self._devices: dict[object, kernelc.Device | str] = {}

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
        self.journal.devices[device.info.name] = device.info.description
        return device

    def has_device(self, name: str) -> bool:
        try:
            self.device(name)
        except (Skip, kernelc.Error):
            return False
        return True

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

    def wants(self, work: str, device: str) -> bool:
        return device in self.wanted and self.only in work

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
        if not self.wants(work, device):
            return None
        return self._measure(work, device, ours, peer, theirs, target)

    def mean(self, work: str, rows: list[Row | None], target: float | None) -> None:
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
        timings: list[Timing] = []

        def measure(row: Row) -> str:
            for side, take in [("kernelc", ours), ("theirs", theirs)]:
                timings.append(timing := take())
                row[side] = {"seconds": timing.seconds, "bytes": timing.bytes}
                more = {"operations": timing.operations, "tried": timing.tried}
                row[side] |= {key: value for key, value in more.items() if value}
                self.journal.save()
            row["peer"] = timings[1].label or peer
            row["ratio"] = ratio = timings[0].speed / timings[1].speed
            return "reported" if not target else "met" if ratio >= target else "MISSED"

        row = {"work": work, "device": device, "peer": peer, "target": target}
        return self.journal.add(row, measure, lambda row: print_row(row, timings))


def print_cells(*cells: str) -> None:
    print("{:36} {:6} {:>11} {:>11} {:>11} {:>6} {:>6} {}".format(*cells).rstrip(), flush=True)


def print_row(row: Row, timings: list[Timing]) -> None:
    if not timings and row["verdict"] == "skipped":
        return
    ours, theirs = [*map(str, timings), "-", "-"][:2]
    ratio, target = (f"{row[k]:.2f}" if row.get(k) else "-" for k in ("ratio", "target"))
    verdict = row["verdict"] + (f" {row['reason'][:300]}" if row["verdict"] == "FAILED" else "")
    tried = row.get("theirs", {}).get("tried", {})
    if failed := [way for way, outcome in tried.items() if isinstance(outcome, str)]:
        verdict += f" (peer without {', '.join(failed)})"
    print_cells(row["work"], row["device"], ours, row["peer"], theirs, ratio, target, verdict)


def summarize(rows: list[Row], seconds: float) -> int:
    """Prints the summary, and gives the exit status: only a wrong result or an error fails."""
    skips = collections.Counter(row["reason"] for row in rows if row["verdict"] == "skipped")
    for reason, count in skips.items():
        print(f"skipped {count}: {reason}")
    for row in rows:
        if row.get("reason", "").startswith(ENDED):
            print(f"{row['reason']}: {row['suite']}, {row['work']} {row['device']}")
    verdicts = collections.Counter(row["verdict"].lower() for row in rows)
    summary = ", ".join(f"{verdicts[v]} {v}" for v in ("met", "missed", "failed", "skipped"))
    print(f"{summary}, in {seconds:.0f} s")
    return 1 if verdicts["failed"] else 0
