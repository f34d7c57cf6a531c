"""How the products and attention are measured, in one way for kernelc and for its peers.

Work that is long, and has more data than the cache holds, is launched directly. Other work is
replayed as a graph that goes through several copies of its weights or keys, as a model goes through
its layers. So neither side is timed on the cost of a launch, or on weights that stay in the cache.
"""

from __future__ import annotations

import abc
import dataclasses
import functools
import math
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, wait
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernelc
import peers
from bench import Array, Bench, Row, Skip, Timing, Work, median_seconds, once, repeated
from journal import PROCESSES, watchdog

Constants = Mapping[str, int]

#: Over twice the L2 cache of an H100.
ROTATED_BYTES = 128 << 20
#: An operand repeats this many random values. It is 16 times a prime, so that rows differ.
PERIOD = 16 * 65537


class Pace(NamedTuple):
    """In seconds. A GPU lowers its clock under load, so work first runs until that has settled."""

    settling: float
    timing: float


STEADY = Pace(0.3, 0.1)

# ---- Data ----------------------------------------------------------------------------------------


@functools.cache
def normal(type: str, seed: int) -> Array:
    values = np.random.default_rng(seed).standard_normal(PERIOD, np.float32)
    return values.astype(kernelc.dtype(type))


class Operand:
    """A tensor that repeats a block. Each side gets the same one, and the host never holds it."""

    def __init__(self, block: Array, *shape: int, swaps: tuple[int, int] = (0, 0)) -> None:
        """In memory, the two dimensions of `swaps` are exchanged."""
        self.block, self.shape, self.swaps = block, shape, swaps
        self.length = math.prod(shape)

    def _as_stored(self, each: Sequence[Any]) -> tuple[Any, ...]:
        result, (a, b) = list(each), self.swaps
        result[a], result[b] = result[b], result[a]
        return tuple(result)

    def at(self, *indices: Any) -> Array:
        """The values at indices that broadcast together, as float64."""
        places = np.ravel_multi_index(self._as_stored(indices), self._as_stored(self.shape))
        return np.asarray(self.block[places % len(self.block)], np.float64)

    def on(self, device: kernelc.Device) -> kernelc.Buffer:
        flat = repeated(device, self.block, self.length)
        return flat.reshape(self._as_stored(self.shape)).transpose(*self.swaps)

    def on_torch(self, device: str = "cuda") -> Any:
        torch = peers.require("torch")
        type = getattr(torch, self.block.dtype.name)
        block = torch.from_numpy(self.block.view(np.uint8)).to(device)
        flat = block.repeat(-(-self.length // len(self.block))).view(type)[: self.length]
        return flat.view(self._as_stored(self.shape)).transpose(*self.swaps)


def fetch(result: Any) -> Array:
    """The values of a buffer or of a PyTorch tensor."""
    is_ours = isinstance(result, kernelc.Buffer)
    values = result.download() if is_ours else result.detach().cpu().float().numpy()
    return np.asarray(values, np.float64)


# ---- Cases ---------------------------------------------------------------------------------------


@functools.cache
def module_of(source: str) -> kernelc.Module:
    """It uses the disk cache, which is how it gets what `compile_ahead` has made."""
    return kernelc.compile(source)


@dataclasses.dataclass
class Call:
    """A recipe and its buffers, on one device."""

    source: str
    name: str
    #: Those for each copy of the weights.
    arguments: list[tuple[Any, ...]]
    results: list[kernelc.Buffer]
    generics: Mapping[str, str] = dataclasses.field(default_factory=dict)
    fp: Any = None
    #: What must run first, to make its inputs.
    before: Call | None = None

    def kernel(self, constants: Constants) -> kernelc.Kernel:
        kernel = module_of(self.source)[self.name].specialize(**self.generics, **constants)
        return kernel.with_mode(self.fp) if self.fp else kernel

    def bind(self, bench: Bench, device: kernelc.Device, constants: Constants) -> list[Work]:
        """Compiles, and gives a launch for each copy."""
        first = self.arguments[0]
        if bench.kernels.record or bench.kernels.replay:
            kernel = bench.kernels.instance(
                device.info.target, self.source, self.name, first, self.fp, **self.generics
            )
        else:
            kernel = self.kernel(constants)
        kernel.prepare(*first)
        return [partial(kernel, *arguments) for arguments in self.arguments]


class Case(abc.ABC):
    """A problem with its data. It is a value, and can be sent to another process."""

    @property
    @abc.abstractmethod
    def operations(self) -> int:
        """Multiplications plus additions."""

    @property
    @abc.abstractmethod
    def rotated_bytes(self) -> int:
        """The size of what a graph has copies of, or 0 for work that is launched directly."""

    @abc.abstractmethod
    def small(self) -> Case:
        """The same at sizes for a smoke test."""

    @abc.abstractmethod
    def on(self, device: kernelc.Device, copies: int) -> Call: ...

    @abc.abstractmethod
    def check(self, results: Sequence[Any], slack: float = 1) -> None:
        """Raises a ValueError if they differ from float64's by `slack` times the tolerance."""

    def timing(self, seconds: float) -> Timing:
        return Timing(seconds, operations=self.operations)

    def copies(self, bench: Bench) -> int:
        if not self.rotated_bytes:
            return 1
        return 2 if bench.is_smoke else -(-ROTATED_BYTES // self.rotated_bytes)


# ---- Timing --------------------------------------------------------------------------------------


def steady_seconds(
    bench: Bench, clock: Callable[[Work], float], work: Work, pace: Pace = STEADY
) -> float:
    if bench.is_smoke:
        return clock(work)

    def time_queued(batch: Work) -> float:
        # A GPU is busy with this while the host makes the batch's first launch.
        work()
        return clock(batch)

    start = time.perf_counter()
    while time.perf_counter() - start < pace.settling:
        median_seconds(clock, work, pace.settling / 4)
    return median_seconds(time_queued, work, pace.timing)


def time_launches(
    bench: Bench,
    case: Case,
    launches: Sequence[Work],
    record: Callable[[Sequence[Work]], Work],
    clock: Callable[[Work], float],
    pace: Pace = STEADY,
) -> Timing:
    """`record` makes a graph, and gives its replay."""
    work = launches[0]
    if case.rotated_bytes:
        # A graph must be long enough to hide the gap between two replays.
        least = 1 if bench.is_smoke else min(32, 1e12 / case.operations)
        launches = [*launches] * math.ceil(least / len(launches))
        work = record(launches)
    return case.timing(steady_seconds(bench, clock, work, pace) / len(launches))


def time_call(
    bench: Bench,
    device: kernelc.Device,
    case: Case,
    call: Call,
    constants: Constants,
    pace: Pace = STEADY,
) -> Timing:
    """Checks the results of kernelc, and then times it."""

    def record(launches: Sequence[Work]) -> Work:
        with device.record() as graph:
            for launch in launches:
                launch()
        return graph.launch

    limit = 15 if device.info.is_gpu and not bench.is_smoke else 900
    first = call.before.bind(bench, device, {}) if call.before else []
    launches = call.bind(bench, device, constants)
    with watchdog(limit):
        for result in call.results:
            result.fill(math.nan)
        for launch in (*first, launches[-1]):
            launch()
        device.finish()
    case.check(call.results)
    with watchdog(limit):
        return time_launches(bench, case, launches, record, device.time, pace)


@once
def ours(bench: Bench, name: str, case: Case) -> Timing:
    device = bench.device(name)
    return time_call(bench, device, case, case.on(device, case.copies(bench)), {})


def time_torch(bench: Bench, case: Case, launches: Sequence[Work], slack: float = 1) -> Timing:
    """The same for PyTorch. A launch gives its result, or a tuple of them."""
    cuda = peers.torch_on_cuda().cuda

    def record(launches: Sequence[Work]) -> Work:
        # A library sets itself up in its first call on a stream, which a capture may not allow.
        cuda.synchronize()
        with cuda.stream(peers.side_stream()):
            launches[0]()
        graph = cuda.CUDAGraph()
        with cuda.graph(graph, stream=peers.side_stream(), capture_error_mode="relaxed"):
            for launch in launches:
                launch()
        replay: Work = graph.replay
        return replay

    results = launches[-1]()
    case.check(results if isinstance(results, tuple) else [results], slack)
    return time_launches(bench, case, launches, record, peers.torch_time)


def fastest(ways: Mapping[str, Callable[[], Timing]]) -> Timing:
    """The best of a peer's ways to do the work. It keeps the time or the failure of each."""
    timings: list[Timing] = []
    tried: dict[str, float | str] = {}
    for label, measure in ways.items():
        try:
            timings.append(dataclasses.replace(measure(), label=label))
            tried[label] = timings[-1].seconds
        except Skip:
            raise
        except Exception as error:
            tried[label] = f"{type(error).__name__}: {error}"[:500]
            # This raises again if the failure has spoilt the device.
            peers.torch_on_cuda().cuda.synchronize()
    if not timings:
        raise ValueError(f"every way failed: {tried}")
    return dataclasses.replace(min(timings, key=lambda timing: timing.seconds), tried=tried)


# ---- Compiling -----------------------------------------------------------------------------------

_open_device = functools.cache(kernelc.Device)


def _compile(name: str, case: Case, constants: Constants) -> None:
    with watchdog(300):
        call = case.on(_open_device(name), 1)
        call.kernel(constants).prepare(*call.arguments[0])


def compile_ahead(bench: Bench, jobs: Sequence[tuple[str, Case, Constants]]) -> None:
    """Fills the disk caches of kernelc and of the driver, in a process for each core.

    A job names a device. One that fails here does so again, with a report, when it is measured.
    """
    jobs = [job for job in jobs if bench.has_device(job[0])]
    if not jobs or bench.kernels.record or bench.kernels.replay or bench.journal.is_resumed:
        return
    start = time.perf_counter()
    with ProcessPoolExecutor(min(peers.available_cores(), 16), PROCESSES) as pool:
        wait([pool.submit(_compile, *job) for job in jobs])
    print(f"compiled {len(jobs)} in {time.perf_counter() - start:.0f} s", flush=True)


# ---- Rows ----------------------------------------------------------------------------------------


class Comparison(NamedTuple):
    work: str
    device: str
    case: Case
    peer: str
    #: It is given the bench and the case.
    theirs: Callable[[Bench, Any], Timing]
    target: float | None


def compare_all(bench: Bench, comparisons: Sequence[Comparison]) -> list[Row | None]:
    if bench.is_smoke:
        comparisons = [each._replace(case=each.case.small()) for each in comparisons]
    wanted = [(c.device, c.case) for c in comparisons if bench.wants(c.work, c.device)]
    compile_ahead(bench, [(name, case, {}) for name, case in dict.fromkeys(wanted)])
    return [
        bench.compare(
            work, name, partial(ours, bench, name, case), peer, partial(theirs, bench, case), target
        )
        for work, name, case, peer, theirs, target in comparisons
    ]
