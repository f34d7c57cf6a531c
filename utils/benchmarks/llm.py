"""Language models: row kernels beside Triton, and decoding beside the copy rate and llama.cpp.

The 8B rows run kernelc-llm on random weights in Llama 3 8B's shape: a prompt of 128 tokens, then
128 greedy steps with the full vocabulary, by the host's clock. The weights' rate counts the bytes
of every matrix but the embedding table, and the copy's counts bytes read plus written.

The rows of a long prompt time one batch in tiles, beside `--tune tiles=off`. The tool compiles,
records and runs a random prompt once before it starts the clock.

The rows of a long context time a whole prompt of 8,000 tokens and 128 steps after it, beside the
same device on a prompt of 512 and on the steps after one of 128.

The exact rows time `--fp exact` beside the default mode. On cpu they take only 16 steps.

The other cpu rows run the *Q8_0.gguf and *Q4_0.gguf of the folder KERNELC_MODELS, here and in the
llama-bench on the PATH, with one thread for each core.
"""

from __future__ import annotations

import dataclasses
import functools
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import peers
import views
from bench import (
    BLOCK,
    PORTABLE_GPUS,
    Bench,
    Measure,
    Skip,
    Timing,
    check,
    ends_of,
    once,
    random_block,
    repeated,
)
from precompiled import BUILD, ROOT

ROWS, COLUMNS, EPSILON = 32768, 4096, 1e-5
TOKENS, PROMPT, LONG_PROMPT, LONG_CONTEXT = 128, 128, 512, 8000
CPU_STEPS = 16
FORMATS = ("Q8_0", "Q4_0")
#: Runs on the processor are noisy, so both sides give the median of this many.
CPU_RUNS = 5

#: What `kernelc-llm --report` writes; docs/llm.md lists the keys.
Report = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Rate(Timing):
    """The seconds of one token."""

    def __str__(self) -> str:
        return f"{1 / self.seconds:.1f} tok/s"


@dataclasses.dataclass(frozen=True)
class Memory(Timing):
    """Less is better."""

    def __str__(self) -> str:
        return f"{self.bytes / 2**20:.0f} MiB"

    @property
    def speed(self) -> float:
        return 1 / self.bytes


@once
def row_kernel(bench: Bench, name: str, kernel: str) -> Timing:
    device, length = bench.device(name), bench.size(ROWS * COLUMNS)
    block, gain = random_block("bf16"), random_block("bf16", seed=1)[:COLUMNS]
    x, y = repeated(device, block, length), device.allocate("bf16", length)
    rows = block.astype(np.float64).reshape(BLOCK // COLUMNS, COLUMNS)
    arguments: tuple[object, ...] = (x, y)
    expected = np.exp(rows) / np.exp(rows).sum(1, keepdims=True)
    if kernel == "rms_norm":
        arguments = (x, device.upload(gain), y, EPSILON)
        expected = rows / np.sqrt((rows**2).mean(1, keepdims=True) + EPSILON) * gain.astype(float)
    launch = bench.bind(device, 'import "std/nn.kc";', kernel, *arguments, COLUMNS=COLUMNS)
    for result in ends_of(y):
        check(result, expected.reshape(-1), 2**-7)
    return bench.time(device, launch, 2 * x.nbytes)


def triton_row_kernel(bench: Bench, kernel: str) -> Timing:
    """The best of its group sizes."""
    length = bench.size(ROWS * COLUMNS)
    x, y, gain = (peers.torch_random("bf16", n) for n in (length, length, COLUMNS))
    launch = getattr(peers.require("triton_kernels"), kernel)[(length // COLUMNS,)]
    arguments = (x, gain, y, EPSILON) if kernel == "rms_norm" else (x, y)
    timed = (partial(launch, *arguments, COLUMNS, num_warps=warps) for warps in (4, 8, 16))
    return Timing(min(map(peers.torch_seconds, timed)), 2 * x.nbytes)


def run_tool(*arguments: object, is_cached: bool = False, limit: float | None = None) -> Report:
    """What kernelc-llm reports about a greedy run, if it ends within `limit` seconds."""
    tool = BUILD / "bin/kernelc-llm"
    if not tool.exists():
        raise Skip("kernelc-llm is not in this package")
    command = [str(word) for word in (tool, *arguments, "--temp", 0, "--ignore-end")]
    # Peak memory depends on whether the compiler ran, so by default it always does.
    env = os.environ | {"KERNELC_CACHE": str(int(is_cached))}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "report.json"
        command += ["--report", str(path)]
        result = subprocess.run(
            command, capture_output=True, errors="replace", env=env, check=False, timeout=limit
        )
        if result.returncode:
            raise ChildProcessError(result.stderr[-300:])
        report: Report = json.loads(path.read_text())
    return report


def rate(report: Report, phase: str) -> Rate:
    return Rate(report[f"{phase}_seconds"] / report[f"{phase}_tokens"])


class RandomRun(NamedTuple):
    device: str
    format: str
    prompt: int = PROMPT
    steps: int = TOKENS
    #: "on" or "off" overrides the tool's choice.
    tiles: str = ""
    mode: str = "fast"

    def report(self, bench: Bench, layers: int = 32) -> Report:
        if bench.kernels.record:
            raise Skip("kernelc-llm compiles its own kernels")
        features = bench.device(self.device).info.features
        if self.tiles and "matrix" not in features and not bench.is_smoke:
            raise Skip(f"{self.device} has no matrix units")
        shape, prompt, steps = f"{layers},4096,14336,32,8,128256", self.prompt, self.steps
        if bench.is_smoke:
            shape, prompt, steps = "1,32,32,1,1,32", 2, 2
        options = ["--random", self.format, "--random-shape", shape, "--device", self.device]
        options += ["--random-prompt", str(prompt + 1), "-n", str(steps), "--fp", self.mode]
        options += ["--tune", f"tiles={self.tiles}"] if self.tiles else []
        report = run_tool(*options, is_cached=True, limit=None if bench.is_smoke else 90)
        if self.tiles == "on" and not report["is_tiled"]:
            raise Skip(f"{self.device} has no room for the buffers of tiles")
        return report


class RandomRows:
    """The rows of the 8B model. They are gathered first, so that their runs compile together."""

    def __init__(self, bench: Bench) -> None:
        self.bench = bench
        self.runs: set[RandomRun] = set()
        self.rows: list[tuple[str, str, Measure, str, Measure, float | None]] = []
        self.report = once(partial(RandomRun.report, bench=bench))

    def add_rates(
        self, phase: str, suffix: str, ours: RandomRun, peer: str, theirs: RandomRun, aim: float = 0
    ) -> None:
        def side(run: RandomRun) -> Measure:
            return lambda: rate(self.report(run), phase)

        work = f"random 8B {ours.format} {phase}{suffix}"
        self.rows.append((work, ours.device, side(ours), peer, side(theirs), aim or None))
        if self.bench.wants(work, ours.device):
            self.runs |= {ours, theirs}

    def add_bandwidth(self, format: str, target: float) -> None:
        work, run = f"random 8B {format} weights", RandomRun("cuda", format)

        def bandwidth() -> Timing:
            report = self.report(run)
            return Timing(rate(report, "decoding").seconds, report["weight_bytes_per_step"])

        self.rows.append((work, "cuda", bandwidth, "copy", partial(views.copy, self.bench), target))
        if self.bench.wants(work, "cuda"):
            self.runs.add(run)

    def compare(self) -> None:
        runs = [run for run in self.runs if self.bench.has_device(run.device)]
        if runs and not self.bench.kernels.record and not self.bench.journal.is_resumed:
            # A model of one layer has the same kernels, and leaves them in the disk caches.
            start = time.perf_counter()
            with ThreadPoolExecutor(min(peers.available_cores(), 16)) as pool:
                wait([pool.submit(run.report, self.bench, layers=1) for run in runs])
            print(f"compiled {len(runs)} in {time.perf_counter() - start:.0f} s", flush=True)
        for row in self.rows:
            self.bench.compare(*row)


def real_model(format: str) -> Path:
    folder = os.environ.get("KERNELC_MODELS")
    if not folder or not (paths := sorted(Path(folder).glob(f"*{format}.gguf"))):
        raise Skip("KERNELC_MODELS names no folder with *Q8_0.gguf and *Q4_0.gguf")
    return paths[0]


@functools.cache
def cpu_reports(model: Path, phase: str) -> list[Report]:
    # llama-bench, too, decodes from an empty context and times a prompt apart.
    work = ["-n", TOKENS] if phase == "decoding" else ["-n", 0, "--prompt", " the" * (PROMPT + 1)]
    options = ["--device", "cpu", "--threads", peers.available_cores(), *work]
    return [run_tool(model, *options) for _ in range(CPU_RUNS)]


def cpu_rate(format: str, phase: str) -> Timing:
    reports = cpu_reports(real_model(format), phase)
    return Rate(statistics.median(rate(report, phase).seconds for report in reports))


def llama_cpp_rate(format: str, phase: str) -> Timing:
    if not (tool := shutil.which("llama-bench")):
        raise Skip("llama.cpp's llama-bench is not on the PATH")
    work = ["-p", 0, "-n", TOKENS] if phase == "decoding" else ["-p", PROMPT, "-n", 0]
    options = ["-t", peers.available_cores(), "-dev", "none", "-r", CPU_RUNS, "-o", "json", *work]
    command = [str(word) for word in (tool, "-m", real_model(format), *options)]
    (result,) = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))
    return Rate(1 / statistics.median(result["samples_ts"]))


def peak_memory(format: str) -> Timing:
    reports = cpu_reports(real_model(format), "decoding")
    return Memory(0, max(report["peak_host_bytes"] for report in reports))


def memory_allowance(format: str) -> Timing:
    """1.3 times the file, the KV cache, and the compiler: all that a model of 1 MiB takes."""
    tiny = Path(os.environ.get("KERNELC_TEST_DATA", ROOT.parent / "shared/data"))
    tiny /= "models/stories260K.gguf"
    if not tiny.exists():
        raise Skip(f"there is no {tiny}; set KERNELC_TEST_DATA")
    model = real_model(format)
    compiler = run_tool(tiny, "--device", "cpu", "-n", 1)["peak_host_bytes"]
    cache = cpu_reports(model, "decoding")[0]["cache_bytes"]
    return Memory(0, int(1.3 * model.stat().st_size + cache + compiler))


def add_exact_rows(rows: RandomRows) -> None:
    def add(phase: str, suffix: str, fast: RandomRun, target: float) -> None:
        rows.add_rates(phase, f"{suffix}, exact", fast._replace(mode="exact"), "fast", fast, target)

    for format in FORMATS:
        for name, target in [("cuda", 0.85), ("vulkan", 0.7), ("webgpu", 0.7), ("opencl", 0)]:
            add("decoding", "", RandomRun(name, format), target)
        add("decoding", "", RandomRun("cpu", format, prompt=0, steps=CPU_STEPS), 0.85)
        for name, target in [("cuda", 0.5), ("vulkan", 0)]:
            add(
                "prompt",
                f" of {LONG_PROMPT}",
                RandomRun(name, format, LONG_PROMPT, 0, "on"),
                target,
            )
    add("decoding", f" after {LONG_CONTEXT}", RandomRun("cuda", "Q4_0", LONG_CONTEXT), 0)


def compare_random(bench: Bench) -> None:
    rows = RandomRows(bench)
    add_exact_rows(rows)
    for name in ("cuda", "vulkan"):
        late, early = RandomRun(name, "Q4_0", LONG_CONTEXT), RandomRun(name, "Q4_0")
        rows.add_rates("decoding", f" after {LONG_CONTEXT}", late, f"after {PROMPT}", early, 0.75)
        short = RandomRun(name, "Q4_0", LONG_PROMPT, 0, "on")
        rows.add_rates("prompt", f" of {LONG_CONTEXT}", late, f"of {LONG_PROMPT}", short, 0.7)
    for format, target in zip(FORMATS, (0.6, 0.45), strict=True):
        rows.add_bandwidth(format, target)
        on_cuda = RandomRun("cuda", format)
        for name in PORTABLE_GPUS:
            ours = RandomRun(name, format)
            rows.add_rates("decoding", "", ours, "cuda", on_cuda, 0.8 if name == "vulkan" else 0)
            rows.add_rates("prompt", "", ours, "cuda", on_cuda)
        for name in ("cuda", "vulkan"):
            tiled, plain = (RandomRun(name, format, LONG_PROMPT, 0, t) for t in ("on", "off"))
            rows.add_rates("prompt", f" of {LONG_PROMPT}", tiled, "no tiles", plain)
    rows.compare()


def run(bench: Bench) -> None:
    compare_random(bench)

    for work, kernel in [("bf16 softmax", "softmax"), ("bf16 RMSNorm", "rms_norm")]:
        on_cuda = partial(row_kernel, bench, "cuda", kernel)
        triton = partial(triton_row_kernel, bench, kernel)
        bench.compare(work, "cuda", on_cuda, "Triton", triton, 0.95)
        for name in PORTABLE_GPUS:
            ours = partial(row_kernel, bench, name, kernel)
            bench.compare(work, name, ours, "cuda", on_cuda, None)

    for format in FORMATS:
        for phase, share in [("decoding", 0.9), ("prompt", None)]:
            ours, theirs = (partial(side, format, phase) for side in (cpu_rate, llama_cpp_rate))
            bench.compare(f"{format} {phase}", "cpu", ours, "llama.cpp", theirs, share)
        ours, theirs = (partial(side, format) for side in (peak_memory, memory_allowance))
        bench.compare(f"{format} peak memory", "cpu", ours, "allowance", theirs, 1)
