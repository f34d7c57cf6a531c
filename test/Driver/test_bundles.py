"""Which variants a bundle gets, and which failures may leave one out."""

import json
import re

import pytest

from harness import ROOT, kernelc

pytestmark = pytest.mark.compiler


def instance_of(kernel, target):
    bundle = kernelc.bundle([kernel], target)
    index = json.loads(bundle[32 : 32 + int.from_bytes(bundle[24:32], "little")])
    return index["kernels"][0]["instances"][0]


def variants_of(kernel, target):
    return instance_of(kernel, target)["variants"]


@pytest.mark.parametrize(("arch", "kib"), [("sm_89", 99), ("sm_80", 163), ("sm_80", 99)])
def test_tensor_core_code_fits_each_size_of_shared_memory(arch, kib):
    product = kernelc.load(ROOT / "test/Run/kernels/tiles.kc").product
    kernel = product.specialize(S="f16", ROWS=128, COLUMNS=128, DEPTH=64, GROUP=256, STAGES=6)
    sizes = [
        variant["layout"]["sharedBytes"] // 1024
        for variant in variants_of(kernel, "ptx")
        if variant["arch"] == arch and "matrix" in variant["features"]
    ]
    # A stage is 32 KiB.
    assert kib // 32 * 32 in sizes


def test_code_that_needs_a_newer_driver_is_not_the_only_code():
    source = "kernel k(x: []f32, y: []mut f8e4m3) { y[global_id(0)] = x[global_id(0)]; }"
    needs = [(v["arch"], v["features"]) for v in variants_of(kernelc.compile(source).k, "ptx")]
    assert needs[0] == ("sm_89", ["ptx-8.1"])
    assert ("sm_80", []) in needs


def test_a_part_is_compiled_only_for_the_devices_that_launch_it():
    source = """
    kernel fill<N: u32>(y: []mut u32) { y[global_id(0)] = N; }
    recipe inner(y: []mut u32) { const if has(matrix) { fill<1>(y); } else { fill<2>(y); } }
    recipe outer(y: []mut u32) { fill<3>(y); inner(y); }
    """
    arches = {}
    parts = [instance_of(kernelc.compile(source).outer, "ptx")]
    for part in parts:
        parts += part.get("parts", [])
        arches[part["signature"]["instance"]] = {variant["arch"] for variant in part["variants"]}
    assert arches["fill<1>"] == {"sm_89", "sm_80"}
    assert arches["fill<2>"] == {"sm_70", "sm_61"}
    assert arches["fill<3>"] == {"sm_89", "sm_80", "sm_70", "sm_61"}


@pytest.fixture
def ir(cli, tmp_path):
    (tmp_path / "k.kc").write_text("""@group(64) @grid(1) kernel k(y: []mut u32) {
      var a: [4]u32;
      a[y[0] % 4] = 1;
      y[local_id(0)] = a[1] + global_id(0);
    }""")
    return cli("compile", "k.kc", "--emit", "ir").stdout


def test_a_fault_of_the_compiler_is_no_refusal(cli, tmp_path, ir):
    # No generator spells this, and no pass expands an operation that is already raw.
    broken, count = re.subn(
        r"arith.addi (\S+), (\S+) : i32", r"kc.math rotl raw(\1, \2) : (i32, i32) -> i32", ir
    )
    assert count == 1
    (tmp_path / "k.mlir").write_text(broken)
    bundled = cli("compile", "k.mlir", "--target", "cpu,spirv", "-o", "k.kcb", status=1)
    assert "internal error" in bundled.stderr
    assert not (tmp_path / "k.kcb").exists()


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("[64, 1, 1]", "[2147483648, 2, 1]", "a group of 1 to 65536"),
        ("[64, 1, 1]", "[65536, 65536, 1]", "a group of 1 to 65536"),
        ("[64, 1, 1]", "[64, 0, 1]", "a group of 1 to 65536"),
        ("kc.alloc 16", "kc.alloc 300000000", "limit of 256 MiB"),
    ],
)
def test_ir_has_the_limits_of_source(cli, tmp_path, ir, old, new, complaint):
    assert old in ir
    (tmp_path / "k.mlir").write_text(ir.replace(old, new))
    assert complaint in cli("compile", "k.mlir", "--target", "cpu", "-o", "k.o", status=1).stderr
