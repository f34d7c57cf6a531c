"""NVIDIA's assembler accepts the PTX of every example and run test."""

import importlib.util
import os
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, corpus, kernelc, missing

pytestmark = pytest.mark.compiler

NARROW_FLOATS = ["f16", "bf16", "f8e4m3", "f8e5m2"]


@pytest.fixture(scope="module")
def ptxas():
    """CUDA 12's, from PyPI, comes first: later ones have dropped sm_61."""
    package = importlib.util.find_spec("nvidia")
    folders = (
        [f"{path}/cuda_nvcc/bin" for path in package.submodule_search_locations] if package else []
    )
    found = shutil.which("ptxas", path=os.pathsep.join([*folders, os.environ["PATH"]]))
    if not found:
        missing("ptxas is not installed")
    return found


def kernels():
    yield from (kernel for _, kernel in corpus.kernels())
    awkward = kernelc.load(ROOT / "test/CodeGen/Inputs/awkward.kc")
    yield from (awkward[name] for name in awkward)
    convert = kernelc.load(ROOT / "docs/examples/convert.kc").convert
    for narrow in NARROW_FLOATS:
        yield convert.specialize(S="f32", D=narrow)
        yield convert.specialize(S=narrow, D="f32")
    product = kernelc.load(ROOT / "test/Run/kernels/tiles.kc").product
    yield product.specialize(S="i8", Y="i32")
    yield product.specialize(S="f8e4m3", ROWS=128, COLUMNS=128, DEPTH=128, GROUP=256)
    math = kernelc.compile(
        "kernel all(x: []f32, y: []mut f32) { let v = x[global_id(0)];"
        " y[global_id(0)] = exp(v) + log(v) + sin(v) / cos(v) + tanh(v) * rsqrt(v) + sqrt(v); }"
    )
    yield from (math.all.with_mode(mode) for mode in ("fast", "precise", "exact"))


@pytest.mark.parametrize("arch", ["sm_61", "sm_75", "sm_89", "sm_90"])
def test_ptxas_accepts(ptxas, arch, tmp_path):
    if arch not in subprocess.check_output([ptxas, "--help"], text=True):
        missing(f"{ptxas} does not know {arch}")
    files = []
    for index, kernel in enumerate(kernels()):
        files.append(tmp_path / f"{index}.ptx")
        files[-1].write_bytes(kernel.compile("ptx", arch=arch))
    assert len(files) > 60
    for file in files:
        # Only the optimiser finds that warpgroup products cannot overlap, and warns of it.
        options = ["-arch", "sm_90a"] if "sm_90a" in file.read_text() else ["-O0", "-arch", arch]
        command = [ptxas, *options, "--warning-as-error", file, "-o", tmp_path / "out"]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        title = file.read_text().partition("\n")[0]
        assert (result.returncode, result.stderr) == (0, ""), f"{title}\n{result.stderr}"


def test_ptxas_accepts_each_form_of_the_hardware_instructions(ptxas, tmp_path):
    source = ROOT / "test/CodeGen/LLVM/PTX/hardware.mlir"
    options = ["--print-code", "--target=ptx", "--arch=sm_90", "-o", os.devnull]
    file = tmp_path / "k.ptx"
    file.write_bytes(subprocess.check_output([BUILD / "bin/kernelc-opt", source, *options]))
    command = [ptxas, "-arch", "sm_90a", "--warning-as-error", file, "-o", tmp_path / "out"]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout + result.stderr) == (0, "")
