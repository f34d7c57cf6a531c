"""Other people's projects, built against what is installed and run away from the checkout."""

import os
import shutil
import sys
import sysconfig

import pytest

from harness import BUILD, ROOT
from harness.installing import packages_in, readme_example, run

EXAMPLES = ROOT / "docs/examples"
PYTHON_PROGRAM = """
import kernelc, numpy
y = numpy.zeros(2, numpy.uint32)
kernelc.compile('import "std/random.kc";').random_masked(y, 0, 0)
print(*map(hex, y), kernelc.__file__)
"""
# Philox4x32-10's published result for a counter and a key of zero.
PHILOX = ["6627e8d5", "e169c58d"]

pytestmark = pytest.mark.skipif(
    not (BUILD / "cmake_install.cmake").exists(), reason="this is a package, not a build tree"
)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    """Installed in one place, and then moved."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD, "--prefix", folder / "first")
    yield (folder / "first").rename(folder / "moved")
    shutil.rmtree(folder)


def build_with_cmake(project, prefix, folder):
    run("cmake", "-S", project, "-B", folder, "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    return folder / "app"


def test_c_with_pkg_config(prefix, tmp_path):
    search = str(prefix / "lib/pkgconfig")
    flags = run("pkg-config", "--cflags", "--libs", "kernelc", PKG_CONFIG_PATH=search).split()
    run("clang-22", "-std=c99", EXAMPLES / "c/main.c", *flags, "-o", tmp_path / "app")
    assert run(tmp_path / "app", LD_LIBRARY_PATH=str(prefix / "lib")) == "1 4 9\n"


def test_cpp_with_find_package(prefix, tmp_path):
    assert run(build_with_cmake(EXAMPLES / "cpp", prefix, tmp_path)).split() == PHILOX


@pytest.mark.parametrize("languages", ["C", "C CXX"])
def test_c_with_find_package(prefix, tmp_path, languages):
    """The targets ask for C++20, which must not trouble a program that has no C++."""
    (tmp_path / "CMakeLists.txt").write_text(f"""
        cmake_minimum_required(VERSION 3.20)
        project(squares {languages})
        find_package(kernelc REQUIRED)
        add_executable(app {EXAMPLES}/c/main.c)
        target_link_libraries(app PRIVATE kernelc::kernelc)
        add_executable(lean {EXAMPLES}/c/main.c)
        target_link_libraries(lean PRIVATE kernelc::runtime)""")
    assert run(build_with_cmake(tmp_path, prefix, tmp_path / "build")) == "1 4 9\n"


def test_application_with_only_the_runtime(prefix, tmp_path):
    app = build_with_cmake(EXAMPLES / "runtime-only", prefix, tmp_path)
    assert run(app, cwd=tmp_path).split() == ["1", "256", "260"]
    libraries = run("ldd", app)
    assert "libkernelc-runtime.so" in libraries
    assert "libkernelc.so" not in libraries


def check_python_package(folder):
    *words, path = run(sys.executable, "-c", PYTHON_PROGRAM, PYTHONPATH=str(folder)).split()
    assert words == [f"0x{word}" for word in PHILOX]
    assert path.startswith(str(folder))
    devices = run(sys.executable, "-m", "kernelc", "devices", PYTHONPATH=str(folder))
    assert devices == run(BUILD / "bin/kernelc", "devices")


def test_installed_python_package(prefix):
    check_python_package(prefix / "lib")


def test_wheel_from_a_git_url(tmp_path):
    """The committed sources, with this build's libkernelc. test_wheels.py has the long form."""
    if not (ROOT / ".git").exists():
        pytest.skip("this is not a Git checkout")
    pip = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    tools = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    run(
        *(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, f"git+file://{ROOT}"),
        KERNELC_PREBUILT=str(BUILD),
        PATH=tools,
    )
    (wheel,) = tmp_path.glob("kernelc-*.whl")
    run(*pip, "install", "--no-deps", "--no-index", "--target", tmp_path / "site", wheel)
    check_python_package(tmp_path / "site")
    run(sys.executable, readme_example(tmp_path), cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert (tmp_path / "site/kernelc/py.typed").exists()
    (notices,) = tmp_path.glob("site/kernelc-*.dist-info/licenses/THIRD-PARTY-NOTICES.txt")
    assert {"llvm-22-dev", "libmlir-22-dev", "nanobind", "webgpu"} <= packages_in(notices)
    assert "kernelc" in run(
        tmp_path / "site/bin/kernelc", "--version", PYTHONPATH=str(tmp_path / "site")
    )
    shutil.rmtree(tmp_path / "site")
