"""Mode `exact` with SignedZeroInfNanPreserve, which Debian 12's lavapipe does not honour."""

import os
import struct
import subprocess

import pytest

from harness import ROOT, missing
from harness.rerun import assert_tests_pass
from precompiled import BUILD

pytestmark = pytest.mark.compiler

DRIVER = ROOT / "build/conda/share/vulkan/icd.d/lvp_icd.x86_64.json"


@pytest.fixture
def drivers():
    if not DRIVER.exists():
        missing("utils/setup needs micromamba to install a newer lavapipe")
    return {"VK_ICD_FILENAMES": str(DRIVER), "VK_DRIVER_FILES": str(DRIVER)}


def test_the_shader_asks_for_it(drivers, tmp_path):
    """Only code for a device at hand does, so this looks in the cache."""
    command = [BUILD / "bin/kernelc", "run", ROOT / "docs/examples/axpy.kc", "--device=vulkan"]
    environment = os.environ | drivers | {"KERNELC_CACHE": "1", "KERNELC_CACHE_DIR": str(tmp_path)}
    subprocess.run([*command, "--fp=exact", "a=2", "x=1,2", "y=3,4"], env=environment, check=True)
    cached = b"".join(file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())
    capability, mode = 4466, 4461
    assert struct.pack("<HHI", 17, 2, capability) in cached
    assert struct.pack("<II", mode, 32) in cached


def test_results_are_right(drivers):
    assert_tests_pass("test_exact.py", "zeros or formulas", "--device=vulkan", **drivers)
    chosen = "exact_arithmetic or exact_nans or narrows_computed"
    assert_tests_pass("test_numerics.py", chosen, "--device=vulkan", **drivers)
