"""Shapes and default values on the command line, and a recipe as plain code."""

import json
import re

import numpy as np
import pytest

from harness import ROOT, assert_bits

pytestmark = pytest.mark.compiler

BIAS_RELU = ROOT / "docs/examples/bias_relu.kc"
SOURCE = """
kernel keep<T>(x: [m, n]mut T) {}
kernel pixels(image: [h, w]u8x4, y: [h, w, 2]mut u8) {
  let (r, c, k) = position();
  y[r, c, k] = image[r, c][k];
}
@require(row_length(x) == 3) kernel rows(x: []mut u8) {}
kernel add<T, N: u32>(x: []T, y: []mut T) { y[global_id(0)] = x[global_id(0)] + N; }
recipe twice(x: []u32, y: []mut u32) {
  let middle = scratch<u32>(len(x));
  add<u32, 1>(x, middle);
  add<u32, 20>(middle, y);
}
"""


@pytest.fixture(autouse=True)
def source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.kc").write_text(SOURCE)


@pytest.fixture
def run(cli):
    def run(kernel, *arguments, **options):
        file = BIAS_RELU if kernel == "bias_relu" else "k.kc"
        return cli("run", file, "--device=ref", "--kernel", kernel, *arguments, **options)

    return run


def test_files_give_shapes_and_keep_them(run, rng):
    x, bias = rng.standard_normal((3, 5), np.float32), rng.standard_normal(5, np.float32)
    np.save("x.npy", np.asfortranarray(x))
    np.save("bias.npy", bias)
    run("bias_relu", "x=x.npy", "bias=bias.npy", "y=zeros", "--save", "y=y.safetensors")
    run("keep", "x=y.safetensors", "--save", "x=y.npy")
    assert_bits(np.load("y.npy"), np.maximum(x + bias, 0))

    image = rng.integers(0, 256, (3, 1, 4), np.uint8)
    np.save("image.npy", image)
    run("pixels", "image=image.npy", "y=zeros", "--save", "y=y.npy")
    assert_bits(np.load("y.npy"), image[..., :2])


@pytest.mark.parametrize(
    "given", ["u8:2x3:1,2,3,4,5,6", "u8:[[1,2,3],[4,5,6]]", "u8:2x3:raw.bin", "2x3:flat.npy"]
)
def test_ways_to_give_a_shape(run, given):
    np.arange(1, 7, dtype=np.uint8).tofile("raw.bin")
    np.save("flat.npy", np.arange(1, 7, dtype=np.uint8))
    for kernel in ("keep", "rows"):
        assert run(kernel, f"x={given}").stdout == "x: u8[2x3] = [1, 2, 3, 4, 5, 6]\n"


def test_a_nested_list_of_vectors(run):
    shown = run("pixels", "image=[[[1,2,3,4]],[[5,6,7,8]]]", "y=zeros").stdout
    assert shown == "y: u8[2x1x2] = [1, 2, 5, 6]\n"


def test_a_first_size_of_zero(run):
    assert run("keep", "x=u8:zeros:0x3").stdout == "x: u8[0x3] = []\n"


def test_a_generator_takes_its_shape_from_the_others(run):
    shown = [
        run("bias_relu", f"x={x}", "bias=1,2", f"y={y}").stdout
        for x, y in [("normal:3x2:7", "zeros"), ("normal::7", "zeros:3x2"), ("normal", "zeros:3x2")]
    ]
    assert shown[0] == shown[1] != shown[2]
    assert shown[0].startswith("y: f32[3x2] = ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("x=1,2 bias=1,2 y=zeros", r"'x': it is \[m, n\]f32 and was given \[2\].*4x4:"),
        ("x=zeros:1x2x3 bias=1,2 y=zeros", r"\[m, n\]f32 and was given \[1, 2, 3\]"),
        ("x=zeros:2x4 bias=1,2,3 y=zeros", r"'bias'.* given \[3\], but 'x' .* given \[2, 4\]"),
        ("x=zeros bias=1,2 y=zeros", "'x': no other argument gives its size 'm'"),
        ("x=2x2:1,2,3 bias=1,2 y=zeros", "2x2 has 4 elements, but 3"),
        ("x=2x2:zeros:2x2 bias=1,2 y=zeros", "given twice"),
        ("x=[[1,2],[3]] bias=1,2 y=zeros", "a row of 1 follows one of 2"),
        ("x=[[1,2],3] bias=1,2 y=zeros", "expected a row"),
        ("x=[[[[[[[1]]]]]]] bias=1 y=zeros", "at most 6 dimensions"),
        ("x=zeros:2^30x2^30 bias=1 y=zeros", r"more than 2\^48"),
        ("x=zeros:1x1 bias=1", r"'y' is missing; give y: \[m, n\]mut T as in y=zeros:4x4"),
        ("z=1", r"it takes \(x: \[m, n\]T, bias: \[n\]T, y: \[m, n\]mut T, lowest: f32 = 0.0\)"),
    ],
)
def test_wrong_shapes(run, arguments, message):
    assert re.search(message, run("bias_relu", *arguments.split(), status=1).stderr)


def test_a_flat_parameter_learns_the_length_of_rows(run):
    assert "row_length(x) is 2" in run("rows", "x=zeros:3x2", status=1).stderr
    run("rows", "x=zeros:1x1x1x1x1x2x2x3")


def test_every_command_takes_shapes_and_defaults(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    arguments = ["--device=cpu", "x=[[1,-2],[3,-4]]", "bias=1,1", "y=zeros"]
    cli("compile", BIAS_RELU, "--target=cpu", "-o", "k.kcb", "--dts", "k.d.ts")
    for extra, shown in [([], "[2, 0, 4, 0]"), (["lowest=-2"], "[2, -1, 4, -2]")]:
        printed = cli("run", "k.kcb", *arguments, *extra, tool="kernelc-run").stdout
        assert printed == f"y: f32[2x2] = {shown}\n"
    assert "equal bits" in cli("verify", BIAS_RELU, *arguments).stdout
    assert json.loads(cli("bench", "k.kcb", "--json", *arguments).stdout)[0]["bytes"] == 40
    (tmp_path / "tuned.kc").write_text("const UNUSED = 1;\n" + BIAS_RELU.read_text())
    assert "winner" in cli("tune", "tuned.kc", "--try", "UNUSED=2", *arguments).stdout

    declarations = (tmp_path / "k.d.ts").read_text()
    assert 'y: DeviceBuffer<"f32">, lowest?: number | undefined]' in declarations
    assert "y: [m, n]mut T, lowest: f32 = 0.0)" in declarations


def test_a_difference_is_named_by_its_coordinates(cli, tmp_path):
    (tmp_path / "k.kc").write_text("""const V = 0;
    kernel k(y: [m, n]mut u32) {
      let (r, c) = position();
      if r == 1 && c == 2 { y[r, c] = V; }
    }""")
    report = cli("tune", "k.kc", "--device=cpu", "--try=V=5", "y=zeros:3x4", status=1).stdout
    assert "y[1, 2] is 5" in report


def test_three_vectors_and_generic_structs(cli, tmp_path):
    (tmp_path / "k.kc").write_text("""struct Pair<T> { a: T, b: T }
    kernel k(p: [n]f32x3, y: [n]mut Pair<f32>, by: Pair<f32>, shift: f32x3 = f32x3(0, 0, 1)) {
      let q = p[global_id(0)] + shift;
      y[global_id(0)] = Pair<f32> { a: q.x * by.a, b: q.z * by.b };
    }""")
    np.save("p.npy", np.float32([[1, 2, 3], [4, 5, 6]]))
    shown = cli("run", "k.kc", "--device=ref", "p=p.npy", "y=Pair:zeros", "by={2,10}").stdout
    assert shown == "y: Pair<f32>[2] = [{a: 2, b: 40}, {a: 8, b: 70}]\n"
    cli("compile", "k.kc", "--target=wgsl", "-o", "k.kcb", "--dts", "k.d.ts")
    assert (
        '[p: DeviceBuffer<"f32x3">, y: DeviceBuffer<"Pair<f32>{a:f32,b:f32}">, '
        "by: { a: number; b: number }, shift?: ArrayLike<number> | undefined]"
    ) in (tmp_path / "k.d.ts").read_text()


def test_a_file_gives_the_type_of_a_generic_matrix(cli, tmp_path):
    (tmp_path / "k.kc").write_text("kernel k<T>(m: [n]mut mat<T, 2, 3>) {}")
    np.save("m.npy", np.arange(6, dtype=np.float32).reshape(1, 3, 2))
    shown = cli("run", "k.kc", "--device=ref", "m=m.npy").stdout
    assert shown == "m: [3]f32x2[1] = [[[0, 1], [2, 3], [4, 5]]]\n"


RECIPE = ["compile", "k.kc", "--kernel=twice"]


@pytest.mark.parametrize(("target", "extension"), [("wgsl", "wgsl"), ("spirv", "spv")])
def test_a_recipe_is_written_to_a_folder(cli, tmp_path, target, extension):
    cli(*RECIPE, "--target", target, "-o", "out")
    plan = (tmp_path / "out/plan.txt").read_text()
    files = dict(re.findall(r"^// (\S+) is in (\S+)$", plan, re.M))
    assert list(files.values()) == [f"add_u32_1.{extension}", f"add_u32_20.{extension}"]
    assert {file.name for file in (tmp_path / "out").iterdir()} == {"plan.txt", *files.values()}
    assert re.search(r"scratch<u32>\(len\(x\)\);\s+add<u32,1>\(x, middle\);\s+add<u32,20>\(", plan)
    for name, file in files.items():
        alone = cli("compile", "k.kc", "--kernel", name, "--target", target, errors=None).stdout
        assert (tmp_path / "out" / file).read_bytes() == alone


def test_a_recipe_is_printed(cli):
    printed = cli(*RECIPE, "--target=wgsl").stdout
    assert printed.startswith("recipe twice(x: []u32, y: []mut u32) {")
    assert re.findall(r"^// ==== (\S+)", printed, re.M) == ["add<u32,1>", "add<u32,20>"]
    assert printed.count("@compute") == 2
    assert cli(*RECIPE, "--target=spirv", "--emit=asm").stdout.count("OpEntryPoint") == 2
    assert "binary" in cli(*RECIPE, "--target=spirv", status=2).stderr
    assert "--target" in cli(*RECIPE, "--emit=ir", status=2).stderr


def test_a_recipes_folder_replaces_no_input(cli, tmp_path):
    assert "need a folder" in cli(*RECIPE, "--target=wgsl", "-o", "k.kc", status=2).stderr
    (tmp_path / "out").mkdir()
    (tmp_path / "out/plan.txt").symlink_to(tmp_path / "k.kc")
    assert "replace the input" in cli(*RECIPE, "--target=wgsl", "-o", "out", status=2).stderr
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["plan.txt"]
    assert (tmp_path / "k.kc").read_text() == SOURCE
