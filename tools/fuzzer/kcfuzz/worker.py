"""Runs launches in a child process, so that a crash or a hang is a finding like any other."""

import functools
import multiprocessing
import os
import re
import tempfile
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path
from types import TracebackType

import kernelc

from . import launch as launches
from .launch import Launch

# How the PTX simulator words what it lacks, as against what a kernel does wrong.
SIMULATOR_LACKS = re.compile(r"the simulator (?:has no|needs) ")


@dataclass(frozen=True)
class Failure:
    # "invalid" is the generator's fault. "refused" is a device that says it cannot run the kernel.
    # "skipped" is a device that lacks by design what the kernel needs, and is no fault.
    # Nor is "not in place": the result from separate buffers was right, and sharing one is refused.
    # The rest are "mismatch", "error", "crash" and "hang".
    kind: str
    device: str
    detail: str

    def is_like(self, other: "Failure | None") -> bool:
        def gist(failure: Failure) -> str:
            first = failure.detail.partition("\n")[0]
            return "" if failure.kind == "mismatch" else re.sub(r"\d+", "", first)[:120]

        if other is None:
            return False
        return (self.kind, self.device, gist(self)) == (other.kind, other.device, gist(other))


@dataclass(frozen=True)
class Request:
    launch: Launch
    # A device to compare with the interpreter, or "bundle:TARGET,…" to store the case in `folder`.
    device: str
    folder: Path | None = None


class Server:
    """The child's side."""

    def __init__(self) -> None:
        self.open_device = functools.cache(launches.open_device)
        self.asked: Launch | None = None
        self.latest: tuple[kernelc.Kernel, Launch] | None = None

    def prepare(self, launch: Launch) -> tuple[kernelc.Kernel, Launch]:
        if self.latest is None or self.asked != launch:
            kernel = launches.compile_launch(launch)
            self.asked, self.latest = launch, (kernel, launches.with_expected(kernel, launch))
        return self.latest

    def answer(self, request: Request) -> Failure | None:
        try:
            if request.folder is not None and not request.device.startswith("bundle:"):
                bundle = (request.folder / f"{request.launch.name}.kcb").read_bytes()
                kernel, launch = (
                    launches.compile_kernel(bundle, request.launch.name),
                    request.launch,
                )
            else:
                kernel, launch = self.prepare(request.launch)
        except kernelc.Error as error:
            return Failure("invalid", "ref", str(error))
        try:
            if request.folder is not None and request.device.startswith("bundle:"):
                bundle = kernelc.bundle([kernel], request.device.removeprefix("bundle:"))
                launch.save(request.folder)
                (request.folder / f"{launch.name}.kcb").write_bytes(bundle)
                return None
            return self.compare(kernel, launch, request.device)
        except kernelc.UnsupportedError as error:
            is_by_design = request.device.startswith("webgl") and "; use cuda" in str(error)
            # How much the tile operations add to a kernel's own depends on the matrix unit.
            is_by_design |= "tile<" in launch.source and "shared memory limit" in str(error)
            is_by_design |= bool(SIMULATOR_LACKS.search(str(error)))
            return Failure("skipped" if is_by_design else "refused", request.device, str(error))
        except kernelc.Error as error:
            if SIMULATOR_LACKS.search(str(error)):
                return Failure("skipped", request.device, str(error))
            return Failure("error", request.device, str(error))

    def compare(self, kernel: kernelc.Kernel, launch: Launch, description: str) -> Failure | None:
        device = self.open_device(description)
        if launch.needs_ieee and "ieee" not in device.info.features:
            return Failure("skipped", description, "the result needs IEEE arithmetic")
        detail = launches.difference(launch, launches.run(kernel, launch, device))
        if launch.in_place and not detail:
            try:
                detail = launches.difference_in_place(kernel, launch, device)
            except kernelc.ArgumentError as refusal:
                return Failure("not in place", description, str(refusal))
        return Failure("mismatch", description, detail) if detail else None


def serve(connection: Connection, log: str) -> None:
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    server = Server()
    try:
        while True:
            connection.send(server.answer(connection.recv()))
    except (EOFError, KeyboardInterrupt):
        return


class Worker:
    """The parent's side. It starts a new child whenever the last has died."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout
        self.folder = tempfile.TemporaryDirectory(prefix="kernelc-fuzz-")
        self.log = Path(self.folder.name) / "stderr"
        self.child: tuple[multiprocessing.process.BaseProcess, Connection] | None = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self.stop(grace=5)
        self.folder.cleanup()

    def stop(self, grace: float) -> int | None:
        if self.child is None:
            return None
        (process, connection), self.child = self.child, None
        connection.close()
        process.join(grace)
        process.kill()
        process.join()
        return process.exitcode

    def ask(self, request: Request) -> Failure | None:
        self.log.write_text("")
        if self.child is None:
            context = multiprocessing.get_context("spawn")
            ours, theirs = context.Pipe()
            process = context.Process(target=serve, args=(theirs, str(self.log)), daemon=True)
            process.start()
            theirs.close()
            self.child = process, ours
        connection = self.child[1]
        try:
            connection.send(request)
            if connection.poll(self.timeout):
                answer: Failure | None = connection.recv()
                # After a fault on the device, CUDA refuses everything else in that process.
                if answer and (answer.kind == "error" or SIMULATOR_LACKS.search(answer.detail)):
                    self.stop(grace=5)
                return answer
        except (EOFError, ConnectionError):
            status = self.stop(grace=5)
            said = self.log.read_text(errors="replace").strip()
            return Failure("crash", request.device, f"{said[-2000:]}\nexit status {status}".strip())
        self.stop(grace=0)
        return Failure("hang", request.device, f"no answer in {self.timeout:g} s")
