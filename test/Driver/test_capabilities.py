"""The names of capabilities: in has(…), in `without`, in bundles and in the manual."""

import re
import subprocess
import zlib

import numpy as np
import pytest

from harness import ROOT, kernelc

pytestmark = pytest.mark.compiler

# What release 0.1.0 documented or accepted. These must keep working.
RELEASED_HAS = """int8 int16 int64 f16 f64 native-convert subgroups simd matrix atomic.i64
    shared-atomic.i64 atomic-add.f32 atomic-add.f64 ieee fma forward-progress threads fence
    serial"""
RELEASED_WITHOUT = """subgroups int8 int16 int64 f16 f64 native-convert straight-barriers matrix
    simd atomic.i64 shared-atomic.i64 atomic-add.f32 atomic-add.f64 dot4 ieee fma forward-progress
    threads"""


def asking(names):
    stores = "".join(f"y[{i}] = u32(has({name}));" for i, name in enumerate(names))
    return kernelc.compile(f"@grid(1) kernel k(y: []mut u32) {{ {stores} }}").k


def answers(names, **options):
    y = np.full(len(names), 7, np.uint32)
    asking(names)(y, device=kernelc.Device("cpu", **options))
    return dict(zip(names, y.tolist(), strict=True))


def test_generated_lists_are_current():
    subprocess.run([ROOT / "utils/generate-features", "--check"], check=True)


def test_has_agrees_with_the_device():
    names = RELEASED_HAS.split()
    present = kernelc.Device("cpu").info.features | {"serial", "fence"}
    assert answers(names) == {name: int(name in present) for name in names}


def test_every_released_feature_can_be_hidden():
    names = RELEASED_WITHOUT.split()
    assert not any(answers([f'"{name}"' for name in names], without=names).values())


def test_hiding_a_feature_hides_those_that_need_it():
    found = answers(["atomic.i64", "shared-atomic.i64", "f64"], without="int64")
    assert list(found.values()) == [0, 0, 1]


def test_has_takes_instructions_and_shapes():
    expected = {
        '"floor.f32"': 1,
        '"add_sat_s.vi8"': 1,
        '"convert.u32.f64"': 1,
        '"x86.sse4.1"': 1,
        '"raw.exp2.f32"': 0,
        '"saturate.f32.f8e4m3"': 0,
        '"matrix.warp.bf16"': 0,
        '"matrix.cooperative.f16.16x8x16.32"': 0,
    }
    assert answers(list(expected)) == expected


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ('"subgrups"', "did you mean 'subgroups'"),
        ("native_convert", "did you mean 'native-convert'"),
        ('"loose-float"', "did you mean 'loose-floats'"),
        ('"wings"', "int8, int16"),
        ('""', "int8, int16"),
        ('"min.f33"', ""),
        ('"mim.f32"', ""),
        ('"convert.f32"', ""),
        ('"matrix.warp.f17"', ""),
        ('"matrix.cooperative.f16.16x16.32"', ""),
        ('"matrix.cooperative.f61.16x16x16.32"', ""),
    ],
)
def test_has_refuses_a_misspelt_name(name, hint):
    with pytest.raises(kernelc.Error, match=f"unknown capability .*{hint}"):
        answers([name])


@pytest.mark.parametrize(
    ("name", "complaint"),
    [
        ("subgrups", "unknown feature 'subgrups'; did you mean 'subgroups'"),
        ("wings", "unknown feature 'wings'; the features are: int8, "),
        ("serial", "feature 'serial' cannot be hidden"),
    ],
)
def test_without_refuses_other_names(cli, name, complaint):
    with pytest.raises(kernelc.Error, match=complaint):
        kernelc.Device("cpu", without=["f64", name])
    flags = ("--target", "wgsl", "--without", name)
    assert complaint in cli("compile", ROOT / "docs/examples/axpy.kc", *flags, status=2).stderr


def test_a_bundle_may_need_a_feature_from_a_later_release(tmp_path):
    bundle = kernelc.bundle([asking(['"x86.avx2"'])], "cpu")

    def run_with_renamed(feature):
        renamed = bytearray(bundle.replace(feature, b"new" + feature[3:]))
        renamed[12:16] = zlib.crc32(renamed[16:]).to_bytes(4, "little")
        (tmp_path / "later.kcb").write_bytes(renamed)
        y = np.full(1, 7, np.uint32)
        kernelc.load(tmp_path / "later.kcb").k(y, device=kernelc.Device("cpu"))
        return y[0]

    # Only the variant for x86-64-v2 is left, in which has() was false.
    assert run_with_renamed(b'x86.avx2"') == 0
    with pytest.raises(kernelc.UnsupportedError, match=r"it needs 'new\.popcnt'"):
        run_with_renamed(b'x86.popcnt"')


def test_the_list_of_workarounds_is_whole():
    page = (ROOT / "docs/internals/workarounds.md").read_text()
    passes = {
        re.sub(r"\B([A-Z])", r"-\1", source.stem).lower()
        for source in (ROOT / "lib/Transforms/Workarounds").glob("*.cpp")
    }
    section = page.split("## Passes")[1].split("\n## ")[0]
    assert set(re.findall(r"^\| `(\S+)` \|", section, re.MULTILINE)) == passes
    assert {test.stem for test in (ROOT / "test/Transforms/Workarounds").iterdir()} == passes

    table = (ROOT / "include/kernelc/ABI/Features.def").read_text()
    switches = re.findall(r'"(\S+)", Workaround,', table)
    assert switches
    assert [name for name in switches if f"`{name}`" not in page] == []

    reproducers = re.findall(r"`((?:test|utils)/[^`:]+)(?:::(\w+))?`", page)
    assert len(reproducers) > len(passes)
    for path, function in reproducers:
        assert (ROOT / path).exists()
        assert not function or f"def {function}(" in (ROOT / path).read_text()
