"""The wheels of utils/wheel, and pip's own build, each in a fresh environment.

These download a toolchain and build the compiler twice, so all are marked `full`.
"""

import faulthandler
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from harness import ROOT, device_infos, missing
from harness.installing import packages_in, readme_example, run

TOOLS = ROOT / "build/wheel/tools"
OLD_GLIBC = TOOLS / "x86_64-conda-linux-gnu/sysroot/lib64"
OLD_GCC = ROOT / "build/wheel/gcc-8/lib"
OLD_LOADER = [OLD_GLIBC / "ld-linux-x86-64.so.2", "--inhibit-cache", "--library-path"]
TAGS = {"3.10": "cp310-cp310", "3.11": "cp311-cp311", "3.12": "cp312-abi3", "3.13": "cp312-abi3"}

# The README's kernel on each device named. A warning would say that Binaryen is missing.
ON_DEVICES = """
import sys, warnings
import kernelc, ml_dtypes, numpy as np
warnings.simplefilter("error")
module = kernelc.load("docs/examples/quantize.kc")
for name in sys.argv[1:]:
    y = np.zeros(3, ml_dtypes.float8_e4m3fn)
    module.quantize(np.float32([1, 2.3, 1000]), y, 1.0, device=name)
    assert y.tolist() == [1, 2.25, 448], name
assert not {"torch", "jax"} & sys.modules.keys()
print(open("/proc/self/maps").read())
"""
WITH_JAX = """
import jax, kernelc.jax
source = "kernel double(x: [n]f32, y: [n]mut f32) { y[position()] = 2.0 * x[position()]; }"
double = kernelc.compile(source).double
assert jax.jit(kernelc.jax.op(double))(jax.numpy.arange(3.0)).tolist() == [0, 2, 4]
"""

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(not (ROOT / ".git").exists(), reason="this is not a Git checkout"),
]


def allow_an_hour():
    """Replaces the time limit of pytest.ini, for the test that is running."""
    faulthandler.dump_traceback_later(3600, exit=True, file=sys.__stderr__)


@pytest.fixture(scope="module")
def wheels(tmp_path_factory):
    if not shutil.which("micromamba"):
        missing("micromamba is not installed")
    allow_an_hour()
    paths = run(ROOT / "utils/wheel", "-o", tmp_path_factory.mktemp("wheels")).splitlines()
    return {"-".join(Path(path).name.split("-")[2:4]): Path(path) for path in paths}


def conda_environment(folder, *packages):
    run("micromamba", "create", "-y", "-p", folder, "-c", "conda-forge", *packages)
    return folder


def install(interpreter, folder, requirement):
    """Gives the `bin` of a new environment in `folder`, and leaves the README's example there."""
    allow_an_hour()
    run(interpreter, "-m", "venv", folder / "venv")
    run(folder / "venv/bin/pip", "install", requirement, KERNELC_PREBUILT="")
    readme_example(folder)
    return folder / "venv/bin"


def install_wheel(wheels, folder, version, extras=""):
    python = conda_environment(folder / "python", f"python={version}") / "bin/python"
    return install(python, folder, f"{wheels[TAGS[version]]}{extras}")


def check_examples(scripts, folder):
    run(scripts / "python", "example.py", cwd=folder)
    devices = [info.name for info in device_infos()]
    assert "libkernelc.so" in run(scripts / "python", "-c", ON_DEVICES, *devices, cwd=folder)
    arguments = ["docs/examples/quantize.kc", "x=f32:1,2.3,1000", "y=f8e4m3:zeros:3", "scale=1"]
    shown = run(scripts / "kernelc", "run", *arguments, cwd=folder)
    assert shown == "y: f8e4m3[3] = [1, 2.25, 448]\n"


def test_there_are_three_small_manylinux_wheels(wheels):
    assert wheels.keys() == set(TAGS.values())
    for wheel in wheels.values():
        assert wheel.name.endswith("-manylinux_2_28_x86_64.whl")
        assert wheel.stat().st_size < 50e6


@pytest.mark.parametrize("version", TAGS)
def test_a_wheel_runs_the_readme_on_every_device(wheels, tmp_path, version):
    check_examples(install_wheel(wheels, tmp_path, version), tmp_path)
    (notices,) = tmp_path.glob("venv/lib/*3.??/*/kernelc-*/licenses/THIRD-PARTY-NOTICES.txt")
    linked = {"llvmdev", "mlir", "lld", "libstdcxx-devel_linux-64", "nanobind", "jaxlib"}
    assert linked | {"binaryen", "spirv-tools", "libevent", "webgpu"} <= packages_in(notices)


@pytest.mark.parametrize("version", ["3.10", "3.13"])
def test_the_jax_extra(wheels, tmp_path, version):
    """Python 3.10 gets the oldest JAX that is to work, and 3.13 the newest."""
    run(install_wheel(wheels, tmp_path, version, "[jax]") / "python", "-c", WITH_JAX)


def test_the_wheel_works_with_the_oldest_libraries(wheels, tmp_path):
    """glibc 2.28's own loader stands in for an old system."""
    scripts = install_wheel(wheels, tmp_path, "3.12")
    package = tmp_path / "venv/lib/python3.12/site-packages/kernelc"
    old = [*OLD_LOADER, f"{OLD_GLIBC}:{OLD_GCC}"]

    # Every symbol binds, but for those that Python and Node supply.
    libraries = [*package.rglob("*.so*"), package / "share/kernelc/dawn.node"]
    trace = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_WARN": "1", "LD_BIND_NOW": "1"}
    for library in libraries:
        result = subprocess.run(
            [*old, library], env=trace, capture_output=True, text=True, check=True
        )
        assert "not found" not in result.stdout + result.stderr
        for line in result.stderr.splitlines():
            supplied = ("Py", "_Py", "kc_", "napi_", "node_api_")
            assert line.removeprefix("undefined symbol: ").startswith(supplied), line

    # Binaryen and SPIRV-Tools write these texts.
    for target, word in [("wasm", "(func"), ("spirv", "OpEntryPoint")]:
        options = ["--instance", "quantize<f32,bf16>", "--target", target, "--emit", "asm"]
        tool = [*old, package / "bin/kernelc", "compile", "docs/examples/quantize.kc", *options]
        assert word in run(*tool, cwd=tmp_path, KERNELC_CACHE="0")

    # Node and Dawn's driver get the old glibc too, but need a newer C++ library themselves.
    driver = conda_environment(tmp_path / "driver", "mesa-lavapipe", "libvulkan-loader")
    node = [*OLD_LOADER, f"{OLD_GLIBC}:{driver}/lib", TOOLS / "bin/node"]
    (tmp_path / "node").write_text(f'#!/bin/sh\nexec {shlex.join(map(str, node))} "$@"\n')
    (tmp_path / "node").chmod(0o755)
    # The interpreter's run path would find its own, newer, C++ library.
    preload = f"import ctypes; ctypes.CDLL('{OLD_GCC}/libstdc++.so.6')"
    mapped = run(
        *(*old, scripts / "python", "-c", preload + ON_DEVICES, "cpu", "ref", "wasm", "webgpu"),
        cwd=tmp_path,
        KERNELC_CACHE="0",
        KERNELC_NODE=str(tmp_path / "node"),
        VK_ICD_FILENAMES=str(next(driver.glob("share/vulkan/icd.d/lvp_icd*.json"))),
    )
    names = {Path(line.split()[-1]).name for line in mapped.strip().splitlines()}
    assert {name for name in names if name.startswith(("libc-", "libc.", "libstdc++"))} == {
        "libc-2.28.so",
        "libstdc++.so.6.0.25",
    }
    assert "libbinaryen.so" in names


def test_pip_builds_everything_from_a_git_url(tmp_path):
    check_examples(install("python3", tmp_path, f"git+file://{ROOT}"), tmp_path)
