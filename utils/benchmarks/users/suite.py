"""The suite's rows and their targets."""

from __future__ import annotations

import collections
import ctypes
import functools
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import NamedTuple

from bench import PORTABLE_GPUS, Bench, Measure, Row, once
from users import free_cases, libraries, row_cases
from users.case import Entry
from users.trial import Trial

MODES = ("precise", "fast")


class Target(NamedTuple):
    mean: float
    least: float


#: By the kernels' folder and the mode.
CUDA_TARGETS = {
    ("free", "precise"): Target(1.1, 0.7),
    ("free", "fast"): Target(1.2, 0.95),
    ("rows", "precise"): Target(0.8, 0.6),
    ("rows", "fast"): Target(0.9, 0.75),
    ("group", "precise"): Target(0.9, 0.75),
    ("group", "fast"): Target(1.0, 0.9),
}
OTHER_TARGETS = dict.fromkeys(PORTABLE_GPUS, Target(0.9, 0.65)) | {"cpu": Target(1.0, 0.7)}


def target_of(device: str, folder: str, mode: str) -> Target:
    return CUDA_TARGETS[folder, mode] if device == "cuda" else OTHER_TARGETS[device]


class Suite:
    def __init__(self, bench: Bench, pool: ThreadPoolExecutor) -> None:
        self.bench = bench
        self.rows: dict[tuple[str, str, str], list[Row | None]] = collections.defaultdict(list)
        # nvcc runs while the row kernels are measured. ISPC would disturb the rows of cpu, so
        # the first that needs it waits for it.
        modes = MODES if "cuda" in bench.wanted else ()
        self.cuda = {mode: pool.submit(libraries.build_cuda, mode) for mode in modes}
        self.ispc: Callable[[], Future[ctypes.CDLL]] = functools.cache(
            lambda: pool.submit(libraries.build_ispc)
        )

    def measure(self, entry: Entry, folders: list[str]) -> None:
        trial = Trial(self.bench, entry)
        ours, triton = once(trial.ours), once(trial.triton)
        ispc = once(lambda: trial.ispc(self.ispc()))

        def compare(device: str, folder: str, mode: str, peer: str, theirs: Measure) -> None:
            work = f"{entry.name}, {folder}, {mode}"
            measure, least = (
                partial(ours, device, folder, mode),
                target_of(device, folder, mode).least,
            )
            row = self.bench.compare(work, device, measure, peer, theirs, least)
            self.rows[device, folder, mode].append(row)

        for folder in folders:
            for mode in self.cuda:
                if folder == "free":
                    compare("cuda", folder, mode, "nvcc", partial(trial.nvcc, self.cuda[mode]))
                else:
                    compare("cuda", folder, mode, entry.library, triton)
            for device in PORTABLE_GPUS:
                compare(device, folder, "precise", "cuda", partial(ours, "cuda", folder, "precise"))
            compare("cpu", folder, "precise", "ISPC", ispc)
        trial.release()

    def summarize(self) -> None:
        for device in ("cuda", *OTHER_TARGETS):
            kinds = [kind for kind in CUDA_TARGETS if (device, *kind) in self.rows]
            for folder, mode in kinds:
                target = target_of(device, folder, mode).mean
                self.bench.mean(f"{folder}, {mode}", self.rows[device, folder, mode], target)
            if device != "cuda":
                everything = [row for kind in kinds for row in self.rows[(device, *kind)]]
                self.bench.mean("all, precise", everything, OTHER_TARGETS[device].mean)


def run(bench: Bench) -> None:
    with ThreadPoolExecutor() as pool:
        suite = Suite(bench, pool)
        for entry in row_cases.ENTRIES:
            suite.measure(entry, ["rows", "group"] if entry.has_twin else ["rows"])
        for entry in free_cases.ENTRIES:
            suite.measure(entry, ["free"])
    suite.summarize()
