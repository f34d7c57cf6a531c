"""Keeps a run's rows on disk as they come, and goes on past one that crashes or hangs.

After a kernel's fault, CUDA fails every later call of that process, PyTorch's too. So measuring is
done in a child process. If that ends early, another goes through the same rows, takes those that
the file already has, and measures the rest.
"""

from __future__ import annotations

import contextlib
import faulthandler
import json
import multiprocessing
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import kernelc

Row = dict[str, Any]

#: Why a row has failed, until it is known to have ended otherwise.
ENDED = "the process crashed or hung"
#: A fork could not use a GPU that its parent has opened.
PROCESSES = multiprocessing.get_context("spawn")


class Skip(Exception):
    """Something that a measurement needs is absent."""


class Journal:
    def __init__(self, path: Path, suite: str = "") -> None:
        self.path, self.suite = path, suite
        report = json.loads(path.read_text())
        self.devices: dict[str, str] = report["devices"]
        self.rows: list[Row] = report["rows"]
        self._earlier: list[Row] = [row for row in self.rows if row["suite"] == suite]
        self.is_resumed = bool(self._earlier)

    def save(self) -> None:
        write(self.path, self.devices, self.rows)

    def add(self, row: Row, measure: Callable[[Row], str], show: Callable[[Row], None]) -> Row:
        """`measure` fills the row in, and gives its verdict."""
        if self._earlier:
            return self._earlier.pop(0)
        row = {"suite": self.suite, **row, "verdict": "FAILED", "reason": ENDED}
        self.rows.append(row)
        self.save()
        may_be_lost = False
        try:
            row["verdict"] = measure(row)
            del row["reason"]
        except Skip as skip:
            row |= {"verdict": "skipped", "reason": str(skip)}
        except Exception as error:
            row["reason"] = f"{type(error).__name__}: {error}"
            # PyTorch raises a RuntimeError for a fault, or for a capture that it cannot end.
            may_be_lost = type(error) is kernelc.DeviceError or isinstance(error, RuntimeError)
        self.save()
        show(row)
        if may_be_lost:
            os._exit(1)  # Releasing a lost device could hang.
        return row


def write(path: Path, devices: dict[str, str], rows: list[Row]) -> None:
    """The file is whole at every moment."""
    lines = ",\n".join(map(json.dumps, rows))
    draft = path.with_name(f"{path.name}.new")
    draft.write_text(f'{{"version": 1, "devices": {json.dumps(devices)}, "rows": [\n{lines}\n]}}\n')
    draft.replace(path)


@contextlib.contextmanager
def new_run(path: Path | None) -> Iterator[Path]:
    """Gives the file of an empty journal. No compiler can answer from an earlier run."""
    with tempfile.TemporaryDirectory() as scratch:
        caches = "KERNELC_CACHE_DIR CUDA_CACHE_PATH TRITON_CACHE_DIR TORCHINDUCTOR_CACHE_DIR"
        os.environ.update({name: f"{scratch}/{name}" for name in caches.split()})
        path = path or Path(scratch, "rows.json")
        write(path, {}, [])
        yield path


def supervise(path: Path, suite: str, work: Callable[[Journal], None]) -> None:
    """Runs `work` in one process after another, until one ends well or adds no row."""
    while True:
        before = len(Journal(path).rows)
        process = PROCESSES.Process(target=_resume, args=(path, suite, work))
        process.start()
        process.join()
        if process.exitcode == 0:
            return
        if len((journal := Journal(path)).rows) == before:
            row = {"suite": suite, "work": "the rest", "device": "", "verdict": "FAILED"}
            journal.rows.append(row | {"reason": f"{ENDED} between rows"})
            journal.save()
            return


def _resume(path: Path, suite: str, work: Callable[[Journal], None]) -> None:
    faulthandler.enable()
    work(Journal(path, suite))


@contextlib.contextmanager
def watchdog(seconds: float) -> Iterator[None]:
    """Ends the process if the block takes longer, since nothing else stops a kernel on a GPU."""
    faulthandler.dump_traceback_later(seconds, exit=True)
    try:
        yield
    finally:
        faulthandler.cancel_dump_traceback_later()
