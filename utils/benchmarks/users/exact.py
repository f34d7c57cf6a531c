"""What mode `exact` costs the same kernels, beside mode `precise` on the same device."""

from __future__ import annotations

from functools import partial

from bench import Bench, Row
from users import free_cases, row_cases
from users.case import Entry
from users.trial import Trial

#: By device, the geometric mean and the least that a kernel should reach.
TARGETS = {
    "cuda": (0.9, None),
    "vulkan": (0.65, 0.25),
    "opencl": (None, None),
    "webgpu": (0.65, 0.25),
}


def run(bench: Bench) -> None:
    rows: dict[str, list[Row | None]] = {device: [] for device in TARGETS}

    def measure(entry: Entry, folder: str) -> None:
        trial = Trial(bench, entry)
        for device, (_, least) in TARGETS.items():
            ours, theirs = (partial(trial.ours, device, folder, fp) for fp in ("exact", "precise"))
            work = f"{entry.name}, {folder}, exact"
            rows[device].append(bench.compare(work, device, ours, "precise", theirs, least))
        trial.release()

    for entry in row_cases.ENTRIES:
        for folder in ["rows", "group"] if entry.has_twin else ["rows"]:
            measure(entry, folder)
    for entry in free_cases.ENTRIES:
        measure(entry, "free")
    for device, (mean, _) in TARGETS.items():
        bench.mean("all, exact", rows[device], mean)
