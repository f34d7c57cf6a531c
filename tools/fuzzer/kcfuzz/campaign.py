"""Runs many cases on many devices, and reports the failures."""

import threading
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

from . import launch as launches
from .generate import generate
from .launch import Launch
from .oracle.errors import NoAnswerError
from .semantics.program import Program
from .shrink import shrink
from .tree import Case
from .worker import Failure, Request, Worker

Item = TypeVar("Item")


def launch_of(case: Case | Program) -> Launch:
    return case.launch() if isinstance(case, Program) else launches.from_case(case)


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
    generate: Callable[[int], Case | Program] = generate

    agreed: Counter[str] = field(default_factory=Counter)
    # By device, the names of the cases that need what it lacks by design.
    skipped: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    # Of the launches that agreed, those that were also tried in place, and those that ran so.
    tried_in_place: Counter[str] = field(default_factory=Counter)
    ran_in_place: Counter[str] = field(default_factory=Counter)
    failures: list[Failure] = field(default_factory=list)
    lock: threading.Lock = field(default_factory=threading.Lock)

    def fuzz(self, seeds: Iterable[int], bundle_folder: Path | None = None) -> None:
        def check(worker: Worker, seed: int) -> None:
            try:
                launch = launch_of(self.generate(seed))
            except NoAnswerError as error:
                self.record(
                    Launch(f"seed {seed}", "", []), "", Failure("invalid", "oracle", str(error))
                )
                return
            for device in self.devices:
                failure = worker.ask(Request(launch, device, bundle_folder))
                if self.record(launch, device, failure) and failure:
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
                self.record(launch, device, worker.ask(Request(launch, device, bundles)))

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

    def record(self, launch: Launch, device: str, failure: Failure | None) -> bool:
        """Returns whether this is a failure that may be new."""
        with self.lock:
            if failure is None or failure.kind == "not in place":
                self.agreed[device] += 1
                if launch.in_place and not device.startswith("bundle:"):
                    self.tried_in_place[device] += 1
                    self.ran_in_place[device] += failure is None
                return False
            if failure.kind == "skipped":
                self.skipped[device].add(launch.name)
                return False
            # Nothing in a mismatch or a hang tells one cause from another.
            is_new = failure.kind in ("mismatch", "hang") or not any(
                map(failure.is_like, self.failures)
            )
            self.failures.append(failure)
            detail = failure.detail if is_new else "as before"
            print(f"{launch.name} on {failure.device}: {failure.kind}: {detail}", flush=True)
            return is_new

    def explain(self, worker: Worker, case: Case | Program, failure: Failure) -> None:
        deadline = time.monotonic() + self.shrink_seconds

        def still_fails(candidate: Case | Program) -> bool:
            nonlocal failure
            if time.monotonic() > deadline:
                return False
            try:
                again = worker.ask(Request(launch_of(candidate), failure.device))
            except NoAnswerError:
                return False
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
            launch_of(case).save(self.failures_folder)

    def summary(self) -> str:
        failed = Counter(failure.device for failure in self.failures)
        lines = []
        for device in dict.fromkeys([*self.devices, *failed]):
            line = f"{device}: {self.agreed[device]} passed, {failed[device]} failed"
            if skipped := self.skipped[device]:
                line += f", {len(skipped)} skipped"
            if tried := self.tried_in_place[device]:
                line += f"; {self.ran_in_place[device]} of {tried} were accepted in place"
            lines.append(line)
        return "\n".join(lines)
