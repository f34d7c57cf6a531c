"""WebGPU's subgroup matrices, which Dawn runs on conda-forge's lavapipe.

That driver takes seconds to compile a few dozen products, so the tiles here are small.
"""

import subprocess

import numpy as np
import pytest

from harness import ROOT, kernelc, missing

pytestmark = pytest.mark.compiler

KERNELS = ROOT / "test/Run/kernels/tile_operations.kc"
DRIVER = ROOT / "build/conda/share/vulkan/icd.d/lvp_icd.x86_64.json"


@pytest.fixture(autouse=True)
def dawn():
    if not (ROOT / "node_modules/webgpu").is_dir():
        missing("the npm package webgpu is not installed")


@pytest.fixture
def open_device(monkeypatch):
    """Each device has a Node process of its own, which reads these variables."""
    if not DRIVER.exists():
        missing("utils/setup needs micromamba to install a newer lavapipe")
    monkeypatch.delenv("KERNELC_BROWSER", raising=False)
    for name in ("VK_ICD_FILENAMES", "VK_DRIVER_FILES"):
        monkeypatch.setenv(name, str(DRIVER))

    def open_device(setting):
        monkeypatch.setenv("KERNELC_SUBGROUP_MATRICES", setting)
        return kernelc.Device("webgpu")

    return open_device


def test_a_device_has_them_only_on_request(open_device):
    assert "matrix" not in open_device("").info.features
    assert "matrix" in open_device("1").info.features


@pytest.mark.parametrize(
    ("type", "left", "right"), [("f16", True, False), ("f16", False, True), ("i8", False, False)]
)
def test_products_are_right(open_device, capsys, type, left, right):
    device = open_device("1")
    assert "matrix" in device.info.features
    kernel = kernelc.compile(KERNELS.read_text(), remarks=True).either_way.specialize(
        LEFT=left, RIGHT=right, ROWS=32, COLUMNS=16, DEPTH=32, GROUP=64
    )
    random = np.random.default_rng(1)
    a, b = (random.integers(-128, 128, shape) for shape in [(37, 70), (70, 21)])
    c = device.upload(np.zeros((37, 21), np.int32 if type == "i8" else np.float32))
    kernel(*(device.upload(x.astype(kernelc.dtype(type))) for x in (a, b)), c)
    np.testing.assert_array_equal(c.download(), a @ b)
    assert "does not use the matrix units" not in capsys.readouterr().err


def test_tint_accepts_the_shapes_of_a_gpu(tmp_path):
    """Unlike lavapipe's, these are not all square."""
    either_way = kernelc.load(KERNELS).either_way
    flash = kernelc.load(ROOT / "docs/examples/flash.kc").flash
    kernels = [either_way.specialize(T="i8"), flash.specialize(T="f16")]
    files = [tmp_path / f"{number}.wgsl" for number in range(len(kernels))]
    for kernel, file in zip(kernels, files, strict=True):
        file.write_bytes(kernel.compile("wgsl", arch="subgroup-matrix"))
        assert "subgroupMatrixMultiplyAccumulate" in file.read_text()
    tint = ["node", ROOT / "test/CodeGen/Inputs/tint.mjs", "--matrices"]
    result = subprocess.run([*tint, *files], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stdout) == (0, "")
