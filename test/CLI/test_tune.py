"""`kernelc tune`: its search, the launches that use its result, and the stored format."""

import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

from harness import BUILD, ROOT, device_infos, kernelc
from harness.tuning import digest, key_of, store

pytestmark = pytest.mark.compiler

SAMPLE = ROOT / "test/CLI/tuned-v1"

# WASTE costs time and changes no result. The kernel prints its constants, to show which it has.
SOURCE = """
import "factor.kc";
const SKIP = 0;

@group(GROUP) @grid((len(y) + GROUP - 1) / GROUP) @require(len(y) % GROUP == 0)
kernel scale<T, WASTE: u32 = 20000, GROUP: u32 = 2>(x: []T, y: []mut T) {
  static_assert(GROUP != 3, "three is unlucky");
  let i = global_id(0);
  var noise = i + 1;
  for j in 0..WASTE { noise = (noise ^ (noise >> 7)) * 0x9e3779b1; }
  if i == 0 { print("{} {}", WASTE, GROUP); }
  assert(GROUP != 16);
  if i >= SKIP && noise != 0 { y[i] += x[i] * FACTOR; }
}

@require(len(y) % 2 == 0)
recipe twice<T, WASTE: u32 = 20000, GROUP: u32 = 2>(x: []T, y: []mut T) {
  scale<T, 0, 2>(x, y);
  scale<T, WASTE, GROUP>(x, y);
}

recipe once(x: []u32, y: []mut u32) { scale(x, y); }
"""
LARGE = ["x=u32:random:256", "y=u32:random:256:1"]
SMALL = ["x=u32:1,2,3,4", "y=u32:zeros:4"]
DEFAULTS = "20000 2"


class Project:
    def __init__(self, cli, folder):
        self.cli = cli
        self.folder = folder
        self.tuned = folder / "cache/tuned"
        (folder / "main.kc").write_text(SOURCE)
        (folder / "factor.kc").write_text("const FACTOR = 3;")

    def command(self, name, *flags, kernel="scale", device="cpu", file="main.kc", **options):
        return self.cli(name, file, "--kernel", kernel, "--device", device, *flags, **options)

    def tune(self, *flags, **options):
        """By default, finds WASTE=0 GROUP=4."""
        flags = flags or ("--try", "WASTE=0", "--try", "GROUP=4")
        return self.command("tune", *flags, *LARGE, **options)

    def used(self, *flags, arguments=SMALL, **options):
        """The constants of the last kernel that a launch runs."""
        return self.command("run", *flags, *arguments, **options).stdout.splitlines()[-2]

    def result(self):
        (path,) = self.tuned.iterdir()
        return path

    def edit(self, **members):
        self.result().write_text(json.dumps(json.loads(self.result().read_text()) | members))


@pytest.fixture
def project(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("KERNELC_CACHE", raising=False)
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(tmp_path / "cache"))
    return Project(cli, tmp_path)


def by_label(result):
    rows = json.loads(result.stdout)
    return {" ".join(map("=".join, row["constants"].items())): row for row in rows}


@pytest.mark.parametrize("kernel", ["scale", "twice"])
def test_the_fastest_right_candidate_wins_and_is_used(project, kernel):
    assert project.used(kernel=kernel) == DEFAULTS
    tries = ["--try", "WASTE=10000,100", "--try", "SKIP=0,1"]
    rows = by_label(project.tune(*tries, "--json", kernel=kernel))
    assert [(label, row["status"], row["is_winner"]) for label, row in rows.items()] == [
        ("", "ok", False),
        ("WASTE=10000 SKIP=0", "ok", False),
        ("WASTE=10000 SKIP=1", "wrong", False),
        ("WASTE=100 SKIP=0", "ok", True),
        ("WASTE=100 SKIP=1", "wrong", False),
    ]
    assert rows["WASTE=100 SKIP=1"]["reason"].startswith("1 of 256 values differ; y[0] is")
    run = project.command("run", *SMALL, "--remarks", kernel=kernel)
    values = [k * (3 if kernel == "scale" else 6) for k in (1, 2, 3, 4)]
    assert run.stdout.endswith(f"100 2\ny: u32[4] = {values}\n")
    assert f"'{kernel}<u32,20000,2>' is tuned for cpu: SKIP=0 WASTE=100" in run.stderr


@pytest.mark.parametrize(
    "device", [info.name for info in device_infos() if info.name not in ("cpu", "ref")]
)
def test_other_devices(project, device):
    # A GPU would be done in less time than it takes to fetch the printed line.
    is_gpu = any(info.name == device and info.is_gpu for info in device_infos())
    waste = "2000000" if is_gpu else "20000"
    (project.folder / "main.kc").write_text(SOURCE.replace("20000", waste))
    project.tune("--try", "WASTE=0", "-D", "GROUP=1", device=device)
    assert project.used("-D", "GROUP=1", device=device) == "0 1"
    assert project.used("-D", "GROUP=1") == f"{waste} 1"


@pytest.mark.parametrize("kernel", ["scale", "twice"])
def test_each_bad_candidate_gets_one_line(project, kernel):
    tries = ["--try", "WASTE=0", "--try", "GROUP=3,5,16,1<<20,vec<f32,4>,4"]
    lines = project.tune(*tries, kernel=kernel).stdout.splitlines()
    patterns = [
        rf"{kernel}<u32,20000,2>, mode precise, on cpu",
        r"defaults +[\d.]+ .s",
        r"WASTE=0 GROUP=3 +skipped: main.kc:7:\d+: .*three is unlucky",
        r"WASTE=0 GROUP=5 +skipped: .*requires len\(y\) % GROUP == 0",
        r"WASTE=0 GROUP=16 +wrong: main.kc:12:",
        r"WASTE=0 GROUP=1<<20 +skipped: ",
        r"WASTE=0 GROUP=vec<f32,4> +skipped: ",
        r"WASTE=0 GROUP=4 +[\d.]+ .s",
        r"winner: WASTE=0 GROUP=4, [\d.]+ .s, [\d.]+ times as fast as the defaults",
    ]
    for line, pattern in zip(lines, patterns, strict=True):
        assert re.match(pattern, line)


def test_a_new_search_starts_from_the_defaults(project):
    project.tune()
    project.tune("--try", "GROUP=3", status=1)
    assert project.used() == "0 4"
    project.tune("--try", "WASTE=2000")
    assert project.used() == "2000 2"
    assert "winner: defaults" in project.tune("--try", "WASTE=200000").stdout
    assert project.used() == DEFAULTS


def test_forgetting(project):
    project.tune("--forget")
    project.tune()
    project.tune("--forget", "--fp", "exact")
    assert project.used() == "0 4"
    project.tune("--forget")
    assert project.used() == DEFAULTS
    assert list(project.tuned.iterdir()) == []


SUM = """
@grid(1)
kernel total<BACKWARDS: bool = false, BIAS: f32 = 0>(x: []f32, y: []mut f32) {
  var sum = BIAS;
  for j in 0..len(x) { sum += x[select(BACKWARDS, len(x) - 1 - j, j)]; }
  y[0] = sum;
}
"""


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ([], ["ok", "wrong", "ok", "wrong"]),
        (["--tolerance", "0.1"], ["ok", "ok", "ok", "ok"]),
        (["--fp", "exact"], ["ok", "wrong", "wrong", "wrong"]),
    ],
)
def test_floats_may_be_reordered_unless_the_bits_are_promised(project, flags, expected):
    # 1 + 2^-24 rounds to 1, but two such halves of a step that come first make a whole one.
    (project.folder / "main.kc").write_text(SUM)
    arguments = [f"x=1,{2**-24},{2**-24}", "y=0", "--json"]
    tries = ["--try", "BACKWARDS=false,true", "--try", "BIAS=0,0.01"]
    rows = json.loads(project.command("tune", *tries, *flags, *arguments, kernel="total").stdout)
    assert [row["status"] for row in rows[1:]] == expected


def test_verify_allows_for_a_tuned_order_of_sums(project):
    (project.folder / "main.kc").write_text(SUM)
    arguments = [f"x=1,{2**-24},{2**-24}", "y=0"]
    description, arch = (getattr(kernelc.Device("cpu").info, k) for k in ("description", "arch"))
    store(
        project.tuned,
        source=digest([SUM]),
        kernel="total",
        parameters=["f32", "f32"],
        arguments={"BIAS": "0.0"},
        target="cpu",
        description=description,
        arch=arch,
        constants={"BACKWARDS": "true"},
    )
    output = project.command("verify", *arguments, kernel="total").stdout
    assert "1 floats differ within tolerance" in output


def test_parameter_types_never_change(project):
    (project.folder / "main.kc").write_text(
        "const N = 2; kernel first(x: [][N]f32, y: []mut f32) { y[global_id(0)] = x[0][0]; }"
    )
    flags = ["--try", "N=1,2", "x=zeros:4", "y=0", "--json"]
    rows = by_label(project.command("tune", *flags, kernel="first"))
    assert rows["N=1"]["reason"] == "parameter 'x' would change from [2]f32 to [1]f32"
    assert rows["N=2"]["status"] == "ok"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--json"], "needs --try"),
        (["--try", "WASTE"], "expected --try NAME=V1,V2"),
        (["--try", "WASTE=1,,2"], "a value is empty"),
        (["--try", "WASTE=1", "--try", "WASTE=2"], "names 'WASTE' twice"),
        (["--try", "WAIST=1"], "'WAIST' is neither a generic parameter of 'scale' nor"),
        (["--try", "WASTE=1", "-D", "WASTE=5"], "'WASTE' is already given, as 5"),
        (["--try", "WASTE=1", "--grid", "4"], "--grid"),
        (["--try", "WASTE=1", "--forget"], "excludes"),
        (["--try", "WASTE=1", "--tolerance=-1"], "a finite number that is 0 or more"),
        (["--try", "WASTE=1", "--tolerance=nan"], "a finite number that is 0 or more"),
        (["--try", "WASTE=1", "--device", "ref"], "one device"),
        ([f"--try={name}=1,2,3,4,5,6,7,8,9,10" for name in "ABCD"], "make 10000 candidates"),
    ],
)
def test_bad_usage(project, flags, message):
    result = project.tune(*flags, status=2)
    assert message in result.stderr
    assert result.stdout == ""


def test_launches_that_are_left_alone(project, monkeypatch):
    project.tune()
    assert project.used() == "0 4"
    assert project.used("--grid", "2") == DEFAULTS
    assert project.used("-D", "GROUP=2") == DEFAULTS
    assert project.used(kernel="scale<u32,7>") == "7 2"
    assert project.used("-D", "SKIP=1") == DEFAULTS
    assert project.used("--fp", "exact") == DEFAULTS
    assert project.used("--without", "int8") == DEFAULTS
    assert project.used(arguments=["x=i32:1,2,3,4", "y=i32:zeros:4"]) == DEFAULTS
    assert project.used(device="ref") == DEFAULTS
    assert project.used(kernel="once") == DEFAULTS

    project.cli("compile", "main.kc", "--instance=scale<u32>", "--target=cpu", "-o", "main.kcb")
    assert project.used(file="main.kcb") == DEFAULTS
    assert "is not source" in project.tune(file="main.kcb", status=2).stderr

    for setting in ("0", "memory"):
        monkeypatch.setenv("KERNELC_CACHE", setting)
        assert project.used() == DEFAULTS
    assert "not remembered: the cache on disk is off" in project.tune().stderr


@pytest.mark.parametrize("kernel", ["scale", "twice"])
def test_tuning_changes_no_launch_from_accepted_to_refused(project, kernel):
    project.tune(kernel=kernel)
    output = project.command("run", "x=u32:1,2", "y=u32:0,0", kernel=kernel).stdout
    values = [3, 6] if kernel == "scale" else [6, 12]
    assert output.endswith(f"{DEFAULTS}\ny: u32[2] = {values}\n")

    project.edit(constants={"GROUP": "1"})
    assert project.used(kernel=kernel) == "20000 1"
    assert (
        "requires" in project.command("run", "x=u32:1", "y=u32:0", kernel=kernel, status=1).stderr
    )


@pytest.mark.parametrize("kernel", ["scale", "twice"])
def test_a_winner_that_no_longer_compiles_falls_back(project, kernel):
    project.tune(kernel=kernel)
    for constants in ({"GROUP": "3"}, {"GONE": "1"}, {"T": "i32"}, {"WASTE": "(("}):
        project.edit(constants=constants)
        result = project.command("run", *SMALL, "--remarks", kernel=kernel)
        assert result.stdout.splitlines()[-2] == DEFAULTS
        assert "does not use its tuned result for cpu" in result.stderr


def test_a_winner_that_fails_an_assertion_gives_way(project):
    project.tune(kernel="twice")
    project.edit(constants={"GROUP": "16"})
    result = project.command("run", "x=u32:zeros:16", "y=u32:zeros:16", "--remarks", kernel="twice")
    assert result.stdout.splitlines()[:-1] == ["0 2", DEFAULTS]
    assert "it fails an assertion at these sizes" in result.stderr


@pytest.mark.parametrize(
    ("biases", "flags", "advice"),
    [("0,0.01", [], "0.005"), ("0,0.01", ["--fp=exact"], None), ("0,1", [], None)],
)
def test_a_candidate_that_is_wrong_by_a_rounding_names_a_tolerance(project, biases, flags, advice):
    # The error is 0.01 of a value of 1, plus as much again for the median.
    (project.folder / "main.kc").write_text(SUM)
    arguments = ["--try", f"BIAS={biases}", "x=1", "y=0", "--json", *flags]
    reason = json.loads(project.command("tune", *arguments, kernel="total").stdout)[2]["reason"]
    assert re.findall(r"--tolerance (\S+) would pass", reason) == ([advice] if advice else [])
    if advice:
        result = project.command("tune", *arguments, "--tolerance", advice, kernel="total")
        assert json.loads(result.stdout)[2]["status"] == "ok"


def test_launches_hold_a_winner_to_the_tolerance_that_it_was_tuned_with(project):
    (project.folder / "main.kc").write_text("""
        kernel rough<WASTE: u32 = 200000>(y: []mut f32) {
          var noise = bitcast<u32>(y[0]) | 1;
          for j in 0..WASTE { noise = (noise ^ (noise >> 7)) * 0x9e3779b1; }
          if noise != 0 { y[0] *= select(WASTE == 0, 4.0625, 4.0); }
        }""")
    project.command("tune", "--try", "WASTE=0", "--tolerance=0.02", "y=1", kernel="rough")
    assert project.command("run", "y=1", kernel="rough").stdout == "y: f32[1] = [4.0625]\n"
    project.edit(tolerance=0.001)
    assert project.command("run", "y=1", kernel="rough").stdout == "y: f32[1] = [4]\n"


EXACT_SUM = """
FUNCTION fn add(a: f32, b: f32) -> f32 { return a + b; }
KERNEL @grid(1) kernel total<WASTE: u32 = 200000>(x: []f32, y: []mut f32) {
  var noise = len(x);
  for j in 0..WASTE { noise = (noise ^ (noise >> 7)) * 0x9e3779b1; }
  for j in 0..len(x) {
    if noise != 0 { y[0] = add(y[0], x[select(WASTE == 0, len(x) - 1 - j, j)]); }
  }
}
"""


@pytest.mark.parametrize("place", ["KERNEL", "FUNCTION"])
def test_no_winner_changes_an_exact_result(project, place):
    source = re.sub("KERNEL|FUNCTION", "", EXACT_SUM.replace(place, "@fp(exact)"))
    (project.folder / "main.kc").write_text(source)
    options = {"kernel": "total", "device": "ref"}
    result = project.command("tune", "--try", "WASTE=0", "x=zeros:3", "y=0", **options)
    assert re.search("not remembered: .*exact.*; to use it, give -D WASTE=0", result.stderr)
    assert not project.tuned.exists()

    store(
        project.tuned,
        source=digest([source]),
        kernel="total",
        parameters=["f32", "f32"],
        arguments={},
        mode="exact" if place == "KERNEL" else "precise",
        constants={"WASTE": "0"},
    )
    arguments = [f"x=1,{2**-24},{2**-24}", "y=0", "--remarks"]
    result = project.command("run", *arguments, **options)
    assert result.stdout == "y: f32[1] = [1]\n"
    assert "computes in mode exact" in result.stderr
    assert "1.0000001" in project.command("run", *arguments, "-D", "WASTE=0", **options).stdout


def test_a_result_follows_the_text_of_the_source_and_not_its_place(project):
    project.tune()
    (project.folder / "moved").mkdir()
    shutil.copy(project.folder / "main.kc", project.folder / "moved/other.kc")
    shutil.copy(project.folder / "factor.kc", project.folder / "moved")
    assert project.used(file="moved/other.kc") == "0 4"
    (project.folder / "moved/factor.kc").write_text("const FACTOR = 4;")
    assert project.used(file="moved/other.kc") == DEFAULTS
    (project.folder / "main.kc").write_text(SOURCE + "\n")
    assert project.used() == DEFAULTS


def test_every_way_to_a_standard_kernel_shares_its_result(project):
    store(project.tuned, source="std", kernel="reduce_sum", constants={"REDUCE_ROWS": "8"})
    (project.folder / "one.kc").write_text('// Sums.\nimport "std/reduce.kc";\n')
    (project.folder / "more.kc").write_text('import "std/reduce.kc"; const MINE = 1;')
    flags = ["x=u32:1,2,3", "out=0", "--remarks"]
    for file in ("one.kc", "std/reduce.kc", "std/all.kc", "more.kc"):
        result = project.command("run", *flags, file=file, kernel="reduce_sum", device="ref")
        assert result.stdout == "out: u32[1] = [6]\n"
        assert ("is tuned for ref: REDUCE_ROWS=8" in result.stderr) == (file != "more.kc")


def test_python_launches_and_graphs_use_the_result(project, capfd):
    project.tune()
    device = kernelc.Device("cpu")
    x, y = device.upload(np.uint32([1, 2, 3, 4])), device.upload(np.uint32([0, 0, 0, 0]))
    scale = kernelc.load(project.folder / "main.kc").scale
    scale(x, y)
    scale(x[:2], y[:2])
    # It is looked up only once.
    project.result().unlink()
    with device.record() as graph:
        scale(x, y)
    graph.launch()
    project.tune()
    kernelc.load(project.folder / "main.kc", cache=False).scale(x, y)
    assert y.download().tolist() == [12, 24, 27, 36]
    assert capfd.readouterr().out.splitlines() == ["0 4", DEFAULTS, "0 4", DEFAULTS]


def test_results_are_never_evicted(project, monkeypatch):
    project.tune()
    os.utime(project.result(), (0, 0))
    filler = project.folder / "cache/v1/filler.entry"
    filler.write_bytes(bytes(2 << 20))
    (project.folder / "cache/v1/usage").unlink()
    monkeypatch.setenv("KERNELC_CACHE_MIB", "1")
    project.used("-D", "WASTE=1")
    assert not filler.exists()
    assert project.used() == "0 4"


def test_corrupt_results_are_ignored_and_replaced(project):
    project.tune()
    good = project.result().read_text()
    changes = [
        {"key": "0"},
        {"version": "1"},
        {"constants": ["WASTE"]},
        {"constants": {"WASTE": 0}},
        {"sizes": [256, 255]},
        {"details": None},
    ]
    edited = [json.dumps(json.loads(good) | change) for change in changes]
    for text in ["", good[:-20], "[1]", "[" * 200_000, "\0\xff", *edited]:
        project.result().write_text(text)
        result = project.command("run", *SMALL, "--remarks")
        assert result.stdout.startswith(DEFAULTS)
        assert "is corrupt" in result.stderr
    project.tune()
    assert project.result().read_text() == good


def test_a_newer_result_is_ignored_and_kept(project):
    project.tune()
    project.edit(version=2)
    newer = project.result().read_text()
    assert project.used() == DEFAULTS
    assert "newer release" in project.tune(status=1).stderr
    assert "newer release" in project.tune("--forget", status=1).stderr
    assert project.result().read_text() == newer


def test_a_folder_that_anyone_may_write_is_not_trusted(project):
    project.tune()
    project.tuned.chmod(0o777)
    assert project.used() == DEFAULTS
    assert "is not trusted" in project.tune(status=1).stderr


def test_what_is_written_is_what_the_manual_says(project):
    project.tune("--try", "WASTE=0", "-D", "SKIP=1", "--without", "int8,f64")
    result = json.loads(project.result().read_text())
    assert result["source"] == digest([SOURCE, "const FACTOR = 3;"])
    assert result["arguments"] == {"SKIP": "1", "T": "u32"}
    assert result["constants"] == {"WASTE": "0"}
    assert project.result().stem == result["key"] == key_of(result)
    (sample,) = SAMPLE.glob("*.json")
    assert (result["sizes"], result["details"]) == ([256, 256], [256, 256])
    assert list(result) == [*json.loads(sample.read_text()), "sizes", "details"]
    assert sample.read_text() in (ROOT / "docs/tuning.md").read_text()


def test_a_result_of_version_1_still_opens(project):
    """Users have files like this one. If this fails, mend kernelc, and never the sample."""
    project.tuned.mkdir(parents=True, mode=0o700)
    (sample,) = SAMPLE.glob("*.json")
    shutil.copy(sample, project.tuned)
    flags = ["-D", "OFFSET=5", "--without", "f64", "y=u16:zeros:4"]
    result = project.command("run", *flags, file=SAMPLE / "fill.kc", kernel="fill", device="ref")
    assert result.stdout == "group 4, unroll 2\ny: u16[4] = [5, 6, 7, 8]\n"


def test_a_search_keeps_a_result_that_has_no_shape(project):
    project.tuned.mkdir(parents=True, mode=0o700)
    (sample,) = SAMPLE.glob("*.json")
    shutil.copy(sample, project.tuned)
    options = {"file": SAMPLE / "fill.kc", "kernel": "fill", "device": "ref"}
    flags = ["-D", "OFFSET=5", "--without", "f64"]
    project.command("tune", *flags, "--try", "UNROLL=1", "y=u16:zeros:8", **options)
    assert (project.tuned / sample.name).read_text() == sample.read_text()
    assert project.used(*flags, arguments=["y=u16:zeros:4"], **options) == "group 4, unroll 2"
    assert project.used(*flags, arguments=["y=u16:zeros:8"], **options).endswith("unroll 1")
    project.command("tune", *flags, "--forget", "y=u16:0", **options)
    assert list(project.tuned.iterdir()) == []


@pytest.mark.parametrize("command", [["bench"], ["verify"], ["tune", "--try", "N=1"]])
def test_every_launch_starts_from_the_arguments(project, command):
    (project.folder / "main.kc").write_text("""
        kernel once<N: u32 = 0>(y: []mut u32) {
          assert(y[global_id(0)] == 7);
          y[global_id(0)] += 1;
        }""")
    output = project.command(*command, "y=7,7,7", kernel="once").stdout
    assert re.search(r"^(cpu +ok|cpu +[\d.]+ .s|N=1 +[\d.]+ .s)", output, re.M)


def test_the_example_in_the_manual(project, monkeypatch):
    def without_timing(text):
        lines = [
            re.sub(r" +[\d.]+ [mu]?s *$|\(.*threads?\)", "", line) for line in text.split("\n")
        ]
        return ["winner" if line.startswith("winner: ") else line for line in lines]

    (project.folder / "docs").symlink_to(ROOT / "docs")
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)
    (block,) = re.findall(r"```console\n(.*?)```", (ROOT / "docs/tuning.md").read_text(), re.S)
    for step in re.split(r"^\$ ", block.replace("\\\n", ""), flags=re.M)[1:]:
        command, shown = step.split("\n", 1)
        output = subprocess.check_output(command, shell=True, text=True, cwd=project.folder)
        assert without_timing(output) == without_timing(shown)
