"""compile, run, verify, bench and devices: their output and their exit statuses."""

import json
import os
import re

import pytest

from harness import ROOT, device_infos

pytestmark = pytest.mark.compiler

QUANTIZE = ROOT / "docs/examples/quantize.kc"
ARGUMENTS = ["x=f32:1,2.3,1000", "y=f8e4m3:zeros:3", "scale=1"]
RESULT = "y: f8e4m3[3] = [1, 2.25, 448]\n"


@pytest.fixture
def write(tmp_path):
    def write(source, name="k.kc"):
        (tmp_path / name).write_bytes(source if isinstance(source, bytes) else source.encode())
        return name

    return write


@pytest.mark.parametrize(
    ("target", "mark"),
    [
        ("ptx", b".entry"),
        ("opencl", b"kernel "),
        ("spirv", b"\x03\x02\x23\x07"),
        ("glsl", b"#version 450"),
        ("wgsl", b"@compute"),
        ("wasm", b"\0asm"),
        ("cpu", b"\x7fELF"),
    ],
)
def test_one_target_is_printed_or_written(cli, tmp_path, target, mark):
    printed = cli("compile", QUANTIZE, "--target", target, errors=None).stdout
    cli("compile", QUANTIZE, "--target", target, "-o", "out")
    assert mark in printed
    assert (tmp_path / "out").read_bytes() == printed


def test_stages_and_architectures(cli):
    assert ".target sm_90" in cli("compile", QUANTIZE, "--target=ptx", "--arch=sm_90").stdout
    assert "define " in cli("compile", QUANTIZE, "--target=cpu", "--emit=llvm").stdout
    assert "OpEntryPoint" in cli("compile", QUANTIZE, "--target=spirv", "--emit=asm").stdout


def test_printed_ir_runs_and_compiles(cli):
    cli("compile", QUANTIZE, "-D", "D=f8e4m3", "--emit", "ir", "-o", "q.mlir")
    assert cli("run", "q.mlir", "--device=cpu", *ARGUMENTS).stdout == RESULT
    assert "@compute" in cli("compile", "q.mlir", "--target", "wgsl").stdout


@pytest.mark.parametrize("tool", ["kernelc", "kernelc-run"])
def test_bundles(cli, tmp_path, tool):
    instances = ["--instance", "quantize<f32,bf16>", "--instance", "quantize<f32,f8e4m3>"]
    cli("compile", QUANTIZE, "--target", "cpu,wgsl", *instances, "-o", "q.kcb")
    assert cli("run", "q.kcb", *ARGUMENTS, tool=tool).stdout == RESULT

    missing = cli("run", "q.kcb", "x=f16:1", "y=f16:0", "scale=1", tool=tool, status=1).stderr
    assert "quantize<f32,bf16>" in missing
    assert "quantize<f32,f8e4m3>" in missing
    cli("run", "q.kcb", "--device", "opencl", *ARGUMENTS, tool=tool, status=3)
    (tmp_path / "cut.kcb").write_bytes((tmp_path / "q.kcb").read_bytes()[:-20])
    assert "cut.kcb" in cli("run", "cut.kcb", *ARGUMENTS, tool=tool, status=1).stderr


def test_the_runtime_tool_says_that_it_cannot_compile(cli):
    assert "compiler" in cli("run", QUANTIZE, *ARGUMENTS, tool="kernelc-run", status=3).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "Usage"),
        (["launch"], "no command 'launch'"),
        (["run"], "FILE"),
        (["run", QUANTIZE, "--fp", "sloppy", *ARGUMENTS], "sloppy"),
        (["run", QUANTIZE, "--frobnicate", *ARGUMENTS], "--frobnicate"),
        (["run", QUANTIZE, "--device", "abacus", *ARGUMENTS], "abacus"),
        (["run", QUANTIZE, "--device", "cpu,ref", *ARGUMENTS], "one device"),
        (["run", QUANTIZE, "--without", "wings", *ARGUMENTS], "wings"),
        (["run", QUANTIZE, "--check", "--device", "cpu", *ARGUMENTS], "interpreter"),
        (["run", QUANTIZE, "-D", "S", *ARGUMENTS], "-D NAME=VALUE"),
        (["run", QUANTIZE, "in.npy", *ARGUMENTS], "NAME=VALUE"),
        (["compile", QUANTIZE], "--target"),
        (["compile", QUANTIZE, "--target", "z80"], "z80"),
        (["compile", QUANTIZE, "--target", "ptx,wgsl"], "bundle"),
    ],
)
def test_bad_usage(cli, arguments, cause):
    assert cause in cli(*arguments, status=2).stderr


def test_absent_device(cli):
    assert "cuda:99" in cli("run", QUANTIZE, "--device", "cuda:99", *ARGUMENTS, status=3).stderr
    result = cli("verify", QUANTIZE, "--device", "cuda:99,cpu", *ARGUMENTS, status=3)
    assert re.search(r"^cpu +ok", result.stdout, re.MULTILINE)


def test_diagnostics_show_the_line_and_write_nothing(cli, write, tmp_path):
    name = write("kernel k(y: []mut u32) {\n  y[0] = a;\n  y[1] = b;\n}\n")
    write("old", "out.ptx")
    errors = cli("compile", name, "--target", "ptx", "-o", "out.ptx", status=1).stderr
    assert re.match(r"(?s)k\.kc:2:10: error: .*\n  y\[0\] = a;\n {9}\^.*k\.kc:3:10: error", errors)
    assert (tmp_path / "out.ptx").read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["k.kc", "out.ptx"]


def test_the_source_is_never_overwritten(cli, write):
    name = write(QUANTIZE.read_text())
    assert "input" in cli("compile", name, "--target", "ptx", "-o", f"./{name}", status=2).stderr


def test_sources_as_editors_save_them(cli, write):
    text = "\ufeff// größer → 量子化\n" + QUANTIZE.read_text().replace("  ", "\t")
    name = write(text.replace("\n", "\r\n"), "mein Kernel ü.kc")
    assert cli("run", name, "--device=cpu", *ARGUMENTS).stdout == RESULT


def test_several_kernels_need_a_choice(cli):
    message = cli("run", ROOT / "docs/examples/reduce.kc", status=1).stderr
    assert "--kernel: tree_sum, block_sum" in message


def test_check(cli, write):
    name = write("@grid(2) kernel k(y: []mut u32) { y[0] = global_id(0); }")
    assert "race" in cli("run", name, "--check", "y=0", "--save", "y=y.npy", status=1).stderr
    assert cli("run", QUANTIZE, "--check", *ARGUMENTS).stdout == RESULT


def test_remarks(cli, write):
    name = write("kernel k(y: []mut u8) { y[global_id(0) * 7 % 5] = 1; }")
    assert "atomic" in cli("compile", name, "--target", "wgsl", "--remarks").stderr
    assert cli("compile", name, "--target", "wgsl").stderr == ""


def test_verify_runs_on_every_device(cli):
    output = cli("verify", QUANTIZE, "x=f32:normal:999", "y=bf16:zeros:999", "scale=3").stdout
    agreeing = set(re.findall(r"^(\S+) +ok +equal bits", output, re.MULTILINE))
    assert agreeing >= {info.name for info in device_infos()} - {"ref"}


def test_verify_demands_only_what_the_mode_promises(cli, write):
    # Only the interpreter lacks SIMD, so this kernel errs by as much as it is told to.
    name = write("""kernel k(x: []f32, y: []mut f32, error: f32) {
      y[global_id(0)] = x[global_id(0)] * select(has(simd), 1.0 + error, 1.0);
    }""")

    def verify(fp, error, *more, status=0):
        arguments = ["--device=cpu", "--fp", fp, "x=1,2,3", "y=zeros:3", f"error={error}", *more]
        return cli("verify", name, *arguments, status=status).stdout

    assert "equal bits" in verify("exact", 0)
    assert "y[0] is 1.0000001, and the interpreter has 1" in verify("exact", 1e-7, status=1)
    assert "bits must be equal" in verify("precise", 1e-7, status=1)
    assert "3 floats differ within tolerance 0.001" in verify("fast", 1e-7)
    assert "FAILED" in verify("fast", 0.1, status=1)
    assert "tolerance 0.2" in verify("fast", 0.1, "--tolerance", 0.2)


def test_verify_allows_any_order_of_atomic_sums(cli, write):
    name = write(
        "@grid(len(x)) kernel k(x: []f32, y: []mut f32) { atomic_add(y[0], abs(x[global_id(0)])); }"
    )
    result = cli(
        "verify", name, "--device=cpu", "--fp=exact", "x=normal:300", "y=0", "--tolerance=1e-4"
    )
    assert re.search(r"^cpu +ok", result.stdout, re.MULTILINE)


@pytest.mark.parametrize("update", ["y[0] = exp(x[0]) * e;", "atomic_add(y[0], x[0] * e);"])
def test_verify_tolerates_math_functions_and_atomic_sums_in_mode_precise(cli, write, update):
    name = write(f"""kernel k(x: []f32, y: []mut f32) {{
      let e = select(has(simd), 1.000001, 1.0); {update}
    }}""")
    assert "within tolerance 1e-05" in cli("verify", name, "--device=cpu", "x=1", "y=0").stdout


OFF_BY_ONE = """
@fp(MODE) fn work(v: u32) -> u32 { return WORK; }
kernel part(y: []mut u32) {
  let i = global_id(0);
  y[i] = work(i) + u32(has(simd) && i == 7);
  if false { print("kc.math add (f32"); }
}
recipe inner(y: []mut u32) { part(y); }
recipe outer(y: []mut u32) { inner(y); }
"""


@pytest.mark.parametrize("kernel", ["part", "outer"])
@pytest.mark.parametrize(
    ("mode", "work", "status"),
    [
        ("precise", "v * 3", 1),
        ("exact", "u32(exp2(f32(v % 4)))", 1),
        ("precise", "u32(f32(v) * 3)", 1),
        ("precise", "u32(exp2(f32(v % 4)))", 0),
        ("fast", "u32(f32(v) * 3)", 0),
    ],
)
def test_verify_excuses_integers_only_where_floats_may_round_otherwise(
    cli, write, kernel, mode, work, status
):
    name = write(OFF_BY_ONE.replace("MODE", mode).replace("WORK", work))
    result = cli("verify", name, "--kernel", kernel, "--device=cpu", "y=zeros:999", status=status)
    assert ("bits must be equal" if status else "1 integers differ") in result.stdout


def test_verify_refuses_a_bundle(cli):
    cli("compile", QUANTIZE, "--target=cpu", "--instance=quantize<f32,f8e4m3>", "-o", "q.kcb")
    assert "has no ref code" in cli("verify", "q.kcb", *ARGUMENTS, status=3).stderr


def test_bench(cli):
    arguments = [QUANTIZE, "--device", "cpu", "x=f32:random:1000", "y=bf16:zeros:1000", "scale=1"]
    (row,) = json.loads(cli("bench", "--json", *arguments).stdout)
    assert (row["device"], row["bytes"]) == ("cpu", 6000)
    assert 0 < row["min_seconds"] <= row["median_seconds"] <= row["max_seconds"]


def test_devices(cli):
    listed = {row["name"]: row for row in json.loads(cli("devices", "--json").stdout)}
    for info in device_infos():
        assert listed[info.name]["description"] == info.description
        assert set(listed[info.name]["features"]) == info.features
    assert re.search(r"^ref +\S", cli("devices").stdout, re.MULTILINE)


def test_a_message_that_quotes_a_label_still_gets_its_own(cli):
    message = cli("compile", "a: error: b.kc", "--target", "wgsl", status=1).stderr
    assert message.startswith("kernelc: error: ")
    assert "a: error: b.kc" in message
