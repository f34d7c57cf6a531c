"""Measures kernelc beside its peers, and compares each ratio with its target."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from precompiled import ROOT, Kernels

# isort: split
import attention
import elementwise
import groups
import kernelc
import latency
import llm
import math_functions
import matmul
import operators
import standard
import tensors
import users.exact
import users.suite
import views
from bench import Bench, print_cells, summarize
from journal import Journal, new_run, supervise

SUITES: dict[str, Callable[[Bench], None]] = {
    "elementwise": elementwise.run,
    "groups": groups.run,
    "views": views.run,
    "tensors": tensors.run,
    "math": math_functions.run,
    "std": standard.run,
    "matmul": matmul.run,
    "attention": attention.run,
    "users": users.suite.run,
    "exact": users.exact.run,
    "latency": latency.run,
    "operators": operators.run,
    "llm": llm.run,
}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}")
    parser.add_argument(
        "--device",
        default="cuda,vulkan,opencl,webgpu,cpu,wasm",
        help="measure only the rows of these devices",
    )
    parser.add_argument("--only", default="", help="measure only the rows whose name has this text")
    parser.add_argument("--json", type=Path, help="also write the rows to this file, as they come")
    parser.add_argument(
        "--smoke",
        action="store_true",
        help="check the benchmark itself: tiny sizes, and software drivers in place of a GPU",
    )
    parser.add_argument("--record", type=Path, help="write the GPU rows' bundles to this folder")
    parser.add_argument("--replay", type=Path, help="use the bundles of this folder")
    arguments = parser.parse_args()
    for suite in set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {suite!r}")
    return arguments


def run_suite(arguments: argparse.Namespace, journal: Journal) -> None:
    replay = arguments.replay or (None if kernelc.has_compiler else ROOT / "recorded")
    bench = Bench(
        Kernels(arguments.record, replay, ["wgsl", "ptx"]),
        devices=["webgpu"] if arguments.record else arguments.device.split(","),
        only=arguments.only,
        is_smoke=arguments.smoke or bool(arguments.record),
        journal=journal,
    )
    SUITES[journal.suite](bench)


def main() -> int:
    arguments, start = parse_arguments(), time.perf_counter()
    with new_run(arguments.json) as path:
        for suite in dict.fromkeys(arguments.suites or SUITES):
            print_cells(f"[{suite}]", "device", "kernelc", "peer", "", "ratio", "target", "")
            supervise(path, suite, partial(run_suite, arguments))
        return summarize(Journal(path).rows, time.perf_counter() - start)


if __name__ == "__main__":
    sys.exit(main())
