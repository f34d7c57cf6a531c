"""Runs many cases on many devices, and reports the failures."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from . import launch as launches
from .generate import generate
from .shrink import shrink
from .tree import Case
from .worker import Failure, Request, Worker

Item = TypeVar("Item")


@dataclass
class Campaign:
    devices: list[str]
    workers: int = 1
    # No case starts after this many seconds.
    seconds: float = float("inf")
    # For each failure.
    shrink_seconds: float = 60
    timeout: float = 120
    # Where failing cases go.
    failures_folder: Path | None = None
    generate: Callable[[int], Case] = generate

    agreed: Counter[str] = field(default_factory=Counter)
    skipped: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def fuzz(self, seeds: Iterable[int], bundle_folder: Path | None = None) -> None:
        def check(worker: Worker, seed: int) -> None:
            launch = launches.from_case(self.generate(seed))
            for device in self.devices:
                failure = worker.ask(Request(launch, device, bundle_folder))
                if self.record(launch.name, device, failure) and failure:
                    self.explain(worker, self.generate(seed), failure)
                if failure and failure.kind == "invalid":
                    break

        self.for_each(seeds, check)

    def replay(self, folder: Path) -> None:
        """Runs stored cases, from their bundles if they have them."""

        def check(worker: Worker, path: Path) -> None:
            launch = launches.load(path)
            bundles = folder if path.with_suffix(".kcb").exists() else None
            for device in self.devices:
                self.record(launch.name, device, worker.ask(Request(launch, device, bundles)))

        self.for_each(sorted(folder.glob("*.json")), check)

    def for_each(self, items: Iterable[Item], check: Callable[[Worker, Item], None]) -> None:
        remaining = iter(items)
        deadline = time.monotonic() + self.seconds
        stopped = threading.Event()

        def work() -> None:
            with Worker(self.timeout) as worker:
                while time.monotonic() < deadline and not stopped.is_set():
                    with self.lock:
                        item = next(remaining, None)
                    if item is None:
                        return
                    check(worker, item)

        with ThreadPoolExecutor(self.workers) as pool:
            try:
                for future in [pool.submit(work) for _ in range(self.workers)]:
                    future.result()
            finally:
                stopped.set()

    def record(self, name: str, device: str, failure: Failure | None) -> bool:
        """Returns whether this is a failure that may be new."""
        with self.lock:
            if failure is None:
                self.agreed[device] += 1
                return False
            if failure.kind == "skipped":
                self.skipped[device] += 1
                return False
            # Nothing in a mismatch or a hang tells one cause from another.
            is_new = failure.kind in ("mismatch", "hang") or not any(
                map(failure.is_like, self.failures)
            )
            self.failures.append(failure)
            detail = failure.detail if is_new else "as before"
            print(f"{name} on {failure.device}: {failure.kind}: {detail}", flush=True)
            return is_new

    def explain(self, worker: Worker, case: Case, failure: Failure) -> None:
        deadline = time.monotonic() + self.shrink_seconds

        def still_fails(candidate: Case) -> bool:
            nonlocal failure
            if time.monotonic() > deadline:
                return False
            again = worker.ask(Request(launches.from_case(candidate), failure.device))
            if again is None or not failure.is_like(again):
                return False
            failure = again
            return True

        if (
            self.shrink_seconds > 0
            and failure.kind != "hang"
            and not failure.device.startswith("bundle:")
        ):
            shrink(case, still_fails)
            print(
                f"{case.name} on {failure.device} shrinks to:\n{case.source}{failure.detail}\n",
                flush=True,
            )
        if self.failures_folder is not None:
            launches.from_case(case).save(self.failures_folder)

    def summary(self) -> str:
        failed = Counter(failure.device for failure in self.failures)
        return "\n".join(
            f"{device}: {self.agreed[device]} passed, {failed[device]} failed"
            + (f", {self.skipped[device]} skipped" if self.skipped[device] else "")
            for device in dict.fromkeys([*self.devices, *failed])
        )
