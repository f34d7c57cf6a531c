"""The shared libraries as a C or C++ user meets them."""

import os
import re
import shutil
import subprocess

import pytest

from harness import BUILD, ROOT, missing

pytestmark = pytest.mark.compiler

MANUAL = ROOT / "docs/c-api.md"
EXAMPLES = re.findall(
    r"```(c|cpp)\n(.*?)```\n\n```text\n(.*?)```",
    MANUAL.read_text() if MANUAL.exists() else "",
    re.DOTALL,
)


def run(*command, **environment):
    result = subprocess.run(
        command,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        check=False,
        timeout=600,
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def tool(*names):
    return next(filter(None, map(shutil.which, names)), None) or missing(
        f"{names[0]} is not installed"
    )


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    path = tmp_path_factory.mktemp("unit") / "kernels.kcb"
    run(BUILD / "bin/kernelc-unit-tests", "--write-bundle", path)
    return path


def test_suite_passes_from_a_bundle_without_the_compiler(bundle):
    # Vulkan has its turn below. On opencl, only the driver's slow compiles would be repeated.
    wanted = "--gtest_filter=-*Flat*:*/vulkan:*/opencl"
    output = run(BUILD / "bin/kernelc-unit-runtime", wanted, "--bundle", bundle).stdout
    output += run(
        BUILD / "bin/kernelc-unit-runtime", "--gtest_filter=*Deduce*", "--bundle", bundle
    ).stdout
    assert "[       OK ] Launches.WorkInPlace/cpu" in output


def test_vulkan_is_clean_under_the_validation_layers(bundle):
    result = run(
        BUILD / "bin/kernelc-unit-runtime",
        "--gtest_filter=*/vulkan-*Flat*",
        "--bundle",
        bundle,
        VK_INSTANCE_LAYERS="VK_LAYER_KHRONOS_validation",
        VK_LAYER_ENABLES="VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT",
        VK_LOADER_DEBUG="layer",
    )
    if not re.search(r"Insert\w* instance layer \"?VK_LAYER_KHRONOS_validation", result.stderr):
        missing("Vulkan or its validation layers are not installed")
    assert not re.findall(r"Validation (?:Error|Warning).*", result.stdout + result.stderr)


@pytest.mark.parametrize("library", ["libkernelc.so", "libkernelc-runtime.so"])
def test_library_exports_exactly_the_header(library):
    headers = "".join(path.read_text() for path in (ROOT / "include/kernelc").glob("*.h"))
    declared = re.findall(r"^KC_API .*?(\w+)\(", headers, re.MULTILINE)
    symbols = run(tool("nm", "llvm-nm-22"), "-D", "--defined-only", BUILD / "lib" / library).stdout
    assert sorted(line.split()[-1] for line in symbols.splitlines()) == sorted(declared)


def test_runtime_is_small_and_links_no_driver():
    library = BUILD / "lib/libkernelc-runtime.so"
    assert library.stat().st_size < 2_000_000
    needed = re.findall(
        r"NEEDED.*\[(.*?)\.so", run(tool("readelf", "llvm-readelf-22"), "-d", library).stdout
    )
    assert "libc" in needed
    assert set(needed) <= {"libc", "libm", "libstdc++", "libgcc_s", "ld-linux-x86-64"}


@pytest.mark.parametrize(("language", "source", "expected"), EXAMPLES, ids=range(len(EXAMPLES)))
def test_example_in_the_manual(language, source, expected, tmp_path):
    (tmp_path / f"example.{language}").write_text(source)
    compiler = [tool("clang-22", "cc"), "-std=c99"]
    if language == "cpp":
        compiler = [tool("clang++-22", "c++"), "-std=c++20"]
    run(
        *compiler,
        *("-Wall", "-Wextra", "-pedantic", "-Werror", "-I", ROOT / "include"),
        *(tmp_path / f"example.{language}", "-o", tmp_path / "example"),
        *("-L", BUILD / "lib", f"-Wl,-rpath,{BUILD / 'lib'}", "-lkernelc"),
    )
    assert run(tmp_path / "example").stdout == expected


def test_every_example_in_the_manual_is_run():
    assert len(EXAMPLES) == MANUAL.read_text().count("int main(") > 0


@pytest.mark.parametrize(("language", "compilers"), [("C", ("cc",)), ("C++", ("c++",))])
def test_the_standard_kernels_are_one_line(tmp_path, language, compilers):
    manual = (ROOT / "docs/standard-kernels.md").read_text()
    line = re.search(rf"\| {re.escape(language)} \| `(.*)` \|", manual)[1]
    header, keys = ("h", "buffer") if language == "C" else ("hpp", "kernelc::AnyBuffer(buffer)")
    source = tmp_path / ("main.c" if language == "C" else "main.cpp")
    source.write_text(f"""
        #include <kernelc/kernelc.{header}>
        #include <stdio.h>
        int main(void) {{
          int32_t data[] = {{5, -2, 3}};
          kc_device *device; const kc_type *type; kc_buffer *buffer;
          if (kc_device_open("cpu", NULL, &device) || kc_type_parse("i32", &type) ||
              kc_buffer_borrow(device, type, 3, data, NULL, NULL, &buffer))
            return 1;
          {"kc_buffer *" if language == "C" else "auto"} keys = {keys};
          {line}
          kc_device_finish(device);
          printf("%d %d %d", data[0], data[1], data[2]);
        }}""")
    standard = "-std=c11" if language == "C" else "-std=c++20"
    flags = [standard, f"-I{ROOT}/include", f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib"]
    run(tool(*compilers), source, *flags, "-lkernelc", "-o", tmp_path / "main")
    assert run(tmp_path / "main").stdout == "-2 3 5"
