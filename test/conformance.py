"""Runs the tests of kernels and models on each GPU of this machine, and prints a report."""

import argparse
import platform
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent
sys.path.insert(0, str(TESTS.parent / "utils"))

from precompiled import kernelc  # noqa: E402


def run_tests(device, selection):
    """Counts of outcomes, and a line for each failure and each reason to skip."""
    with tempfile.TemporaryDirectory() as scratch:
        results = Path(scratch, "results.xml")
        command = [sys.executable, "-m", "pytest", "-q", "-n", "4", "--tb=no", "-rN"]
        command += [TESTS / "Run", TESTS / "LLM", "--device", device, "--junitxml", results]
        subprocess.run([*command, "-k", selection], stdout=sys.stderr, check=False)
        cases = list(ElementTree.parse(results).iter("testcase")) if results.exists() else []
    counts, notes = Counter(), Counter()
    for case in cases:
        if (failure := next((e for e in case if e.tag in ("failure", "error")), None)) is not None:
            counts["failed"] += 1
            notes[f"FAILED {case.get('name')}: {failure.get('message', '')[:200]!r}"] += 1
        elif (skip := case.find("skipped")) is not None:
            counts["skipped"] += 1
            notes[f"skipped: {skip.get('message')}"] += 1
        else:
            counts["passed"] += 1
    return counts, sorted(notes)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devices", nargs="*", help="test these instead of every GPU")
    parser.add_argument("-k", default="", help="run only the tests that pytest's -k selects")
    arguments = parser.parse_args()
    try:
        infos = [kernelc.Device(name).info for name in arguments.devices]
    except kernelc.Error as error:
        return str(error)
    infos = infos or [info for info in kernelc.devices() if info.is_gpu]
    if not infos:
        return "No GPU was found; `kernelc devices` says why."

    outcomes = [run_tests(info.name, arguments.k) for info in infos]
    print(f"\nkernelc {kernelc.__version__} on {platform.platform()}")
    for info, (counts, notes) in zip(infos, outcomes, strict=True):
        print(f"\n{info.name}: {info.description}\n  features: {' '.join(sorted(info.features))}")
        print("  " + ", ".join(f"{counts[k]} {k}" for k in ("passed", "failed", "skipped")))
        print(*(f"  {note}\n" for note in notes), sep="", end="")
    return int(any(counts["failed"] or not counts["passed"] for counts, _ in outcomes))


if __name__ == "__main__":
    sys.exit(main())
