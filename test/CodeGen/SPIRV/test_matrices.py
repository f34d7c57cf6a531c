"""Cooperative matrices, on conda-forge's SPIRV-Tools and lavapipe: Debian 12's predate them."""

import subprocess

import pytest

from harness import ROOT, kernelc, missing
from harness.rerun import assert_tests_pass

pytestmark = pytest.mark.compiler


@pytest.fixture
def conda():
    folder = ROOT / "build/conda"
    if not (folder / "bin/spirv-val").exists():
        missing("utils/setup needs micromamba to install a newer lavapipe and spirv-val")
    return folder


def test_modules_are_valid(conda, tmp_path):
    module = kernelc.load(ROOT / "test/Run/kernels/tiles.kc")
    kernels = [module[name] for name in module if name not in ("positions", "product")]
    kernels += [module.product.specialize(S=type) for type in ("f16", "bf16", "f8e4m3")]
    for kernel in [*kernels, module.product.specialize(S="i8", Y="i32")]:
        (file := tmp_path / "kernel.spv").write_bytes(kernel.compile("spirv", arch="matrix"))
        subprocess.run([conda / "bin/spirv-val", "--target-env", "vulkan1.1", file], check=True)
        assert b"OpCooperativeMatrixMulAddKHR" in subprocess.check_output(
            [conda / "bin/spirv-dis", file]
        )


def test_attention_keeps_its_sums_in_their_matrices(conda, tmp_path):
    kernel = kernelc.load(ROOT / "docs/examples/flash.kc").flash
    (file := tmp_path / "kernel.spv").write_bytes(kernel.compile("spirv", arch="matrix-elements"))
    subprocess.run([conda / "bin/spirv-val", "--target-env", "vulkan1.3", file], check=True)
    text = subprocess.check_output([conda / "bin/spirv-dis", file], text=True)
    assert "OpCooperativeMatrixReduce" in text
    assert "OpCooperativeMatrixStore" not in text


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_attention_fits_where_its_queries_lend_their_memory(conda, tmp_path, cli, type):
    """The library chooses tiles that fit only if the compiler keeps the queries in registers."""
    (source := tmp_path / "attention.kc").write_text('import "std/flash_attention.kc";')
    options = [
        "--kernel=flash_attention",
        f"-DT={type}",
        "--target=spirv",
        "--arch=matrix-elements",
    ]
    cli("compile", source, *options, "-o", "code")
    files = list((tmp_path / "code").glob("*_128_64_256_2.spv"))
    assert len(files) == 2
    for file in files:
        subprocess.run([conda / "bin/spirv-val", "--target-env", "vulkan1.3", file], check=True)


def test_results_are_right(conda):
    """The loader reads its list of drivers once, so this needs a process of its own."""
    driver = conda / "share/vulkan/icd.d/lvp_icd.x86_64.json"
    drivers = {"VK_ICD_FILENAMES": str(driver), "VK_DRIVER_FILES": str(driver)}
    chosen = "uses_matrix or batches or feeds or order_memory"
    chosen += " or alignment and not (f32 or i8 or e5 or bf)"
    assert_tests_pass("test_tiles.py", chosen, "--device=vulkan", **drivers)
    chosen = "as_the_left or computed or between_products or any_trip or (flash and 130)"
    assert_tests_pass("test_tile_operations.py", chosen, "--device=vulkan", **drivers)
