"""Native and Wasm code needs no library, and Binaryen's own tool accepts each module."""

import re
import subprocess

import pytest

from harness import corpus

pytestmark = pytest.mark.compiler

WASM_FEATURES = ["simd", "bulk-memory", "mutable-globals", "nontrapping-float-to-int", "sign-ext"]


def outputs(folder, target, arch):
    files = []
    for name, kernel in corpus.kernels():
        files.append(folder / name)
        files[-1].write_bytes(kernel.compile(target, arch=arch))
    assert len(files) > 50
    return files


# The run tests cover the host's own level, and the runtime's loader refuses any other import.
@pytest.mark.parametrize("arch", ["x86-64-v2", pytest.param("x86-64-v4", marks=pytest.mark.full)])
def test_objects_import_nothing(arch, tmp_path):
    files = outputs(tmp_path, "cpu", arch)
    listing = subprocess.check_output(
        ["nm", "--undefined-only", "--print-file-name", *files], text=True
    )
    assert [
        line for line in listing.splitlines() if not re.search(r" mem(cpy|move|set)$", line)
    ] == []


def test_binaryen_accepts_wasm(tmp_path):
    flags = ["--mvp-features", *(f"--enable-{feature}" for feature in WASM_FEATURES), "--print"]
    for file in outputs(tmp_path, "wasm", None):
        text = subprocess.check_output(["wasm-opt", *flags, file], text=True)
        imports = set(re.findall(r'\(import "env" "(\w+)"', text))
        assert imports <= {"memory", "__memory_base", "__stack_pointer"}, file.name
