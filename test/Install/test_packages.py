"""The archives of utils/package, unpacked elsewhere, and the benchmarks that they carry."""

import json
import subprocess
import sys

import pytest

from harness import BUILD, ROOT
from harness.installing import packages_in

pytestmark = pytest.mark.skipif(
    not (ROOT / "utils/package").exists(), reason="this is a package, not a checkout"
)

CRASHING_SUITE = """
import os, pathlib, sys
import journal

def suite(rows):
    for work in ("first", "crash", "last"):
        rows.add({"work": work}, lambda row: os._exit(3) if work == "crash" else "met", print)

if __name__ == "__main__":
    with journal.new_run(pathlib.Path(sys.argv[1])) as path:
        journal.supervise(path, "suite", suite)
"""


def shell(script, *arguments):
    command = ["bash", "-euc", f"unset KERNELC_BUILD_DIR PYTHONPATH; {script}", "-", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def unpack(folder, *options):
    """Gives the commands that enter the package."""
    make = 'KERNELC_BUILD_DIR=$1 "$2/utils/package" -o "$3" "${@:4}"'
    shell(f'tar -C "$3" -xf "$({make})"', BUILD, ROOT, folder, *options)
    return f'source {folder}/kernelc-*/activate; cd "$KERNELC_HOME/share/kernelc"'


# Without --quick, utils/package itself fails on an archive of more than 40 MiB.
@pytest.mark.parametrize("options", [["--quick"], pytest.param([], marks=pytest.mark.full)])
def test_package_runs_its_own_tests(tmp_path, options):
    enter = unpack(tmp_path, *options)
    assert shell(f"{enter}; command -v kernelc").startswith(str(tmp_path))
    (notices,) = tmp_path.glob("kernelc-*/THIRD-PARTY-NOTICES.txt")
    linked = {"llvm-22-dev", "liblld-22-dev", "libevent-dev", "libpcre2-dev", "nanobind"}
    assert linked | {"tsl::robin_map", "binaryen", "libvulkan1", "libglvnd0"} <= packages_in(
        notices
    )
    tests = "test/Run/test_algorithms.py -k 'scan or saturates' --device cpu --matrix plain"
    assert "2 passed" in shell(f'{enter}; "$1" -m pytest -q {tests}', sys.executable)


@pytest.mark.full
def test_runtime_package_replays_on_webgpu(tmp_path):
    enter = unpack(tmp_path, "--runtime", "--quick")
    assert not list(tmp_path.glob("*/lib/libkernelc.so*"))
    assert "webgpu" in packages_in(*tmp_path.glob("kernelc-*/THIRD-PARTY-NOTICES.txt"))
    shell(f'{enter}; "$1" -m pytest -q test/Run/test_algorithms.py --device webgpu', sys.executable)


def test_a_benchmark_that_crashes_loses_no_other_row(tmp_path):
    (tmp_path / "crash.py").write_text(CRASHING_SUITE)
    script = 'PYTHONPATH=$1/lib:$2/utils/benchmarks "${@:3}"'
    shell(script, BUILD, ROOT, sys.executable, tmp_path / "crash.py", tmp_path / "rows")
    rows = json.loads((tmp_path / "rows").read_text())["rows"]
    assert [(row["work"], row["verdict"]) for row in rows] == [
        ("first", "met"),
        ("crash", "FAILED"),
        ("last", "met"),
    ]


def test_other_shapes_of_tile_are_checked_and_timed(tmp_path):
    command = [sys.executable, ROOT / "utils/benchmarks/tile_shapes.py", "--smoke", "--device=cpu"]
    options = ["--only=NT 512x", "--json", tmp_path / "rows"]
    shell('KERNELC_BUILD_DIR=$1 "${@:2}"', BUILD, *command, *options)
    rows = json.loads((tmp_path / "rows").read_text())["rows"]
    assert all(row["seconds"] > 0 for row in rows)
    assert {row["is_chosen"] for row in rows} == {False, True}
    assert len({row["shape"]["rows"] for row in rows}) > 1
    assert max(row["split"] for row in rows) > 1


def test_benchmarks_check_their_results_and_replay(tmp_path):
    def rows(*options, library="libkernelc.so.0"):
        script = f'KERNELC_BUILD_DIR=$1 KERNELC_LIBRARY=$1/lib/{library} "${{@:2}}"'
        command = [sys.executable, ROOT / "utils/benchmarks/run.py", "--json", tmp_path / "rows"]
        shell(script, BUILD, *command, *options)
        return json.loads((tmp_path / "rows").read_text())["rows"]

    for row in rows("--smoke", "--device", "cpu"):
        assert "kernelc" in row or "KERNELC_MODELS" in row["reason"]
    rows("groups", "--record", tmp_path)
    replay = ["groups", "--smoke", "--device", "webgpu", "--replay", tmp_path]
    for row in rows(*replay, library="libkernelc-runtime.so.0"):
        assert "kernelc" in row or "webgpu" in row["reason"]
