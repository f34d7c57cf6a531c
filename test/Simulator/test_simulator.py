"""Runs the PTX of tile and row kernels on the simulator, and shows that it notices broken ones."""

import functools
import re
import subprocess
import sys
import zlib

import ml_dtypes
import numpy as np
import pytest

from harness import BUILD, ROOT, kernelc
from harness.rerun import assert_tests_pass
from kcfuzz.campaign import Campaign
from kcfuzz.loops import generate_loops
from kcfuzz.tiles import generate_tiles

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("simulator")]


@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_tile_tests_pass(arch):
    """It has no graphs. The standard matmul is left to one test, for time."""
    chosen = "not graph and (epilogue or not matmul)"
    assert_tests_pass("test_tiles.py", chosen, "--device=cuda", f"--arch={arch}")


@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_tiles_of_tensors_pass(arch):
    """It takes too long to clear a span past 32 bits."""
    chosen = "not span and not checker"
    assert_tests_pass("test_tensor_tiles.py", chosen, "--device=cuda", f"--arch={arch}")


@pytest.mark.parametrize(
    ("arch", "chosen"),
    [
        ("sm_90", "not (two_blocks or exact or checker or huge or other_types)"),
        ("sm_80", "decoding"),
    ],
)
def test_flash_attention_passes(arch, chosen):
    assert_tests_pass("test_attention.py", chosen, "--device=cuda", f"--arch={arch}")


@pytest.mark.parametrize(
    "name", ["atomics", "control_flow", "groups", "hazards", "types", "values"]
)
def test_ordinary_kernels_pass(name):
    assert_tests_pass(f"test_{name}.py", "", "--device=cuda")


def test_attention_and_quantised_products_pass():
    file = ROOT / "test/LLM/test_llm_kernels.py"
    assert_tests_pass(file, "test_attention or test_matvec", "--device=cuda")


@pytest.mark.parametrize("name", ["hardware", "instructions", "faults"])
def test_single_instructions(name):
    assert_tests_pass(ROOT / f"test/Simulator/simulated/{name}.py", "")


@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_tile_operations_pass(arch):
    assert_tests_pass("test_tile_operations.py", "", "--device=cuda", f"--arch={arch}")


@pytest.mark.parametrize(
    ("scale", "seeds"), [("small", range(4)), ("medium", range(8)), ("large", [22, 49])]
)
def test_generated_kernels_agree_with_the_interpreter(scale, seeds):
    """The large ones are short kernels whose groups pair up."""
    devices = ["cuda", "cuda@sm_80"]
    generate = functools.partial(generate_tiles, scale=scale)
    campaign = Campaign(devices, shrink_seconds=20, generate=generate)
    campaign.fuzz(seeds)
    assert campaign.agreed == dict.fromkeys(devices, len(seeds))


def test_generated_row_kernels_agree_with_the_interpreter():
    """A thread runs two work-items of such a group only with subgroups of 32, which CPUs lack."""
    generate = functools.partial(generate_loops, kind="rows")
    cases = {seed: generate(seed) for seed in range(100)}
    seeds = [seed for seed, case in cases.items() if "@group(256)" in case.attributes]
    campaign = Campaign(["cuda"], shrink_seconds=20, generate=generate)
    campaign.fuzz(seeds)
    assert campaign.agreed["cuda"] == len(seeds) > 20


UNPAIRED = """@group(256) @grid(3) kernel k(x: []bf16, y: []mut f32) {
  shared t: tile<bf16, 128, 128>;
  var s: accumulator<f32, 128, 128>;
  @stages(2) for at in 0..256 step 128 {
    tile_load(t, x, [128, 256], [0, at]);
    tile_mma(s, t, t);
    barrier();
  }
  tile_store(s, y, [384, 128], [group_id(0) * 128, 0]);
}"""


def test_a_group_with_no_partner_keeps_barrier_0_to_its_work_items(cli, tmp_path):
    (tmp_path / "k.kc").write_text(UNPAIRED)
    np.save(tmp_path / "x.npy", np.ones(128 * 256, ml_dtypes.bfloat16))
    cli("compile", "k.kc", "--target=ptx", "--arch=sm_90", "-o", "k.kcb")
    launch = ["run", "k.kcb", "--device=cuda", "x=bf16:x.npy", "y=f32:zeros:49152"]
    cli(*launch, "--save", "y=y.npy")
    assert (np.load(tmp_path / "y.npy") == 256).all()

    # The same code, with the branch around its last cluster barrier taken out.
    bundle = (tmp_path / "k.kcb").read_bytes()
    branch = (
        rb"@%p\d+ bra\s+\S+;(?=\s+(?:\S+:\s+)?barrier.cluster.arrive;\s+\S+\s+(?:\S+:\s+)?ret;)"
    )
    bundle, count = re.subn(branch, lambda found: b" " * len(found[0]), bundle)
    assert count > 0
    (tmp_path / "k.kcb").write_bytes(with_checksum(bundle))
    assert "disagree on how many" in cli(*launch, status=3).stderr


def with_checksum(bundle):
    return bundle[:12] + zlib.crc32(bundle[16:]).to_bytes(4, "little") + bundle[16:]


@pytest.mark.parametrize(("version", "features"), [(12000, 0), (12010, 1), (12040, 2)])
def test_an_older_driver_reports_fewer_versions_of_ptx(monkeypatch, version, features):
    monkeypatch.setenv("SIMULATED_CUDA_VERSION", str(version))
    monkeypatch.setenv("PYTHONPATH", str(BUILD / "lib"))
    program = "import kernelc; print(*kernelc.Device('cuda').info.features)"
    reported = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert sorted(re.findall(r"ptx-\S+", reported)) == ["ptx-8.1", "ptx-8.4"][:features]


@functools.cache
def bundle_of(arch):
    product = kernelc.load(ROOT / "test/Run/kernels/tiles.kc").product
    kernel = product.specialize(S="f16", ROWS=128, COLUMNS=128, DEPTH=64, GROUP=256, STAGES=2)
    return kernelc.bundle([kernel], "ptx", arch=arch)


def run_edited(path, arch, stride, old, new):
    """Returns the result, or else the error."""
    bundle, count = re.subn(old.encode(), lambda m: new.encode().ljust(len(m[0])), bundle_of(arch))
    assert count > 0
    path.write_bytes(with_checksum(bundle))
    arguments = [f"{name}=f16:normal:{256 * stride}:{seed}" for seed, name in enumerate("ab")]
    arguments += ["c=f32:zeros:65536", "m=256", "n=256", "k=384", f"stride={stride}"]
    command = [BUILD / "bin/kernelc", "run", path, "--device=cuda", *arguments, "c_stride=256"]
    result = subprocess.run(
        [*command, "--save", "c=c.npy"], cwd=path.parent, capture_output=True, check=False
    )
    return result.stderr if result.returncode else (path.parent / "c.npy").read_bytes()


@pytest.mark.parametrize(
    ("arch", "stride", "old", "new", "complaint"),
    [
        ("sm_80", 384, r"cp.async.wait_group 0;", "", None),
        ("sm_80", 384, r"bar.sync.*;", "", None),
        ("sm_80", 384, r"ldmatrix", "xxmatrix", "has no xxmatrix"),
        ("sm_90", 384, r"mbarrier.arrive.shared::cluster.*;", "", "deadlock"),
        ("sm_90", 384, r"(?<=wait_group.sync.aligned )1", "2", "a tile changed"),
        ("sm_90", 384, r"barrier.cluster.wait;", "", "not initialised|has exited|twice"),
        ("sm_90", 384, r"griddepcontrol.wait;", "", "before it has waited"),
        ("sm_90", 384, r"fence.proxy.*;", "", "no proxy fence"),
        ("sm_90", 384, r"cp.async.bulk.wait_group.read 0;", "", "still read|a tile changed"),
        ("sm_90", 385, r"fence.proxy.*;", "", "no proxy fence"),
    ],
)
def test_a_broken_kernel_is_noticed(tmp_path, arch, stride, old, new, complaint):
    broken = run_edited(tmp_path / "k.kcb", arch, stride, old, new)
    if complaint:
        assert re.search(complaint.encode(), broken[:1000])
    else:
        intact = run_edited(tmp_path / "k.kcb", arch, stride, "kernelc", "kernelc")
        assert len(broken) == len(intact) > 4 * 65536
        assert broken != intact
