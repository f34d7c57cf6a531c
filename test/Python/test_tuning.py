"""kernelc.tune, bench and verify. test/CLI has the rules of the search and of stored results."""

import json
import os
import re
import subprocess
import sys

import numpy as np
import pytest

import kernelc
from harness import BUILD, device_infos

pytestmark = pytest.mark.compiler

SOURCE = """
// WASTE costs time and changes no result, and SKIP leaves out elements.
kernel add<WASTE: u32 = 3000, SKIP: u32 = 0>(x: [m, n]u32, y: [m, n]mut u32, more: u32 = 0) {
  static_assert(SKIP != 3, "three is unlucky");
  let (r, c) = position();
  var noise = c + 1;
  for j in 0..WASTE { noise = (noise ^ (noise >> 7)) * 0x9e3779b1; }
  if r + c == 0 { print("{}", WASTE); }
  if c >= SKIP && noise != 0 { y[r, c] += x[r, c] + more; }
}

// A second launch on the same data would fail.
kernel once<N: u32 = 0>(x: [n]u32, y: [n]mut u32) {
  let i = global_id(0);
  let old = x[i];
  assert(old == 7);
  y[i] = old + 1;
}

kernel flat(y: []mut u32) { y[global_id(0)] += 1; }

// Only the interpreter lacks SIMD, so this errs by as much as it is told to.
kernel rough(x: [m, n]f32, y: [m, n]mut f32, tolerance: f32 = 0) {
  let (r, c) = position();
  y[r, c] = exp(x[r, c]) * select(has(simd) && r == 1, 1.0 + tolerance, 1.0);
}
"""


@pytest.fixture
def tuned(tmp_path, monkeypatch):
    """The folder of results."""
    monkeypatch.delenv("KERNELC_CACHE", raising=False)
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache/tuned"


@pytest.fixture
def module(tuned):
    return kernelc.compile(SOURCE)


def ramp(rows, columns):
    return np.arange(1, rows * columns + 1, dtype=np.uint32).reshape(rows, columns)


def measure_in_every_way(kernel, *arguments, **keywords):
    assert kernelc.bench(kernel, *arguments, **keywords).samples >= 5
    assert list(kernelc.verify(kernel, *arguments, **keywords).values()) == ["equal bits"]
    tuning = kernelc.tune(kernel, {"N": 1}, *arguments, **keywords)
    assert [candidate.status for candidate in tuning.candidates] == ["ok", "ok"]


def test_each_shape_keeps_its_winner_for_python_and_the_tool(module, tuned, cli, capfd):
    small, large = ramp(2, 8), ramp(8, 16)
    other_device = kernelc.Device("cpu")

    def used(x, **keywords):
        assert (module.add(x, more=1, **keywords) == x + 1).all()
        return capfd.readouterr().out.strip()

    assert [used(small), used(small, device=other_device)] == ["3000"] * 2
    tuning = kernelc.tune(module.add, {"WASTE": [0], "SKIP": range(4)}, small, more=1)
    assert capfd.readouterr().out == ""
    assert [(c.constants.get("SKIP"), c.status) for c in tuning.candidates] == [
        (None, "ok"),
        (0, "ok"),
        (1, "wrong"),
        (2, "wrong"),
        (3, "skipped"),
    ]
    assert tuning.candidates[2].reason.startswith("2 of 16 values differ; y[0, 0] is 0, and the")
    assert "three is unlucky" in str(tuning)
    assert (tuning.winner.constants, tuning.is_stored) == ({"WASTE": 0, "SKIP": 0}, True)

    space = [{"WASTE": 10}, {"WASTE": [10, 20], "SKIP": 1}]
    assert len(kernelc.tune(module.add, space, x=large, more=1).candidates) == 4
    assert [used(small), used(large), used(small, device=other_device)] == ["0", "10", "0"]
    assert kernelc.bench(module.add, large).kernel == "add<10,0>"
    stored = sorted(json.loads(path.read_text())["sizes"] for path in tuned.iterdir())
    assert stored == [[2, 8, 2, 8], [8, 16, 8, 16]]

    (tuned.parent / "add.kc").write_text(SOURCE)
    for shape, waste in [("2x8", "0"), ("8x16", "10")]:
        arguments = [f"x=random:{shape}", f"y=zeros:{shape}"]
        output = cli("run", tuned.parent / "add.kc", "--kernel=add", "--device=cpu", *arguments)
        assert output.stdout.splitlines()[0] == waste

    again = kernelc.tune(module.add, {"WASTE": [5, 10]}, large, more=1, reuse=True)
    assert (again.winner.constants, again.candidates) == ({"WASTE": 10}, ())
    kernelc.forget_tuning(module.add, small)
    assert [used(small), used(large)] == ["3000"] * 2
    assert list(tuned.iterdir()) == []


def test_a_reused_winner_from_another_space_has_python_values(tuned):
    slow = kernelc.compile("""
    kernel slow<N: u32 = 100000, B: bool = false, V: f32 = 1.0, T = u64>(y: [n]mut u32) {
      var noise = position() + 1;
      for j in 0..N { noise = (noise ^ (noise >> 7)) * 0x9e3779b1; }
      y[position()] = u32(T(noise != 0 || B && V < 0.0));
    }""").slow
    y, constants = np.zeros(64, np.uint32), {"N": 1, "B": True, "V": 0.5, "T": "u16"}
    kernelc.tune(slow, constants, y)
    reused = kernelc.tune(slow, {"N": 5}, y, reuse=True).winner.constants
    assert {k: repr(v) for k, v in reused.items()} == {k: repr(v) for k, v in constants.items()}


def test_every_launch_starts_from_the_arguments_and_none_changes_them(module):
    whole = np.full(12, 7, np.uint32)
    measure_in_every_way(module.once, whole[1::2], whole[1::2])
    # These go through a copy, which a launch would write back.
    swapped = whole.astype(">u4")
    measure_in_every_way(module.once, swapped, y=swapped)
    kernelc.bench(module.flat, whole[::2], grid=3)
    assert whole.tolist() == swapped.tolist() == [7] * 12


@pytest.mark.plain
def test_buffers_of_each_device(module, runner, request):
    if runner.name not in ("cpu", "cuda", "vulkan") and request.config.option.matrix != "full":
        pytest.skip("its driver is slow to compile; --matrix full runs it")
    y = runner.device.upload(np.full(9, 7, np.uint32))
    measure_in_every_way(module.once, y[3:], y[3:])
    assert y.download().tolist() == [7] * 9


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torch_tensors(module, place, request):
    torch = pytest.importorskip("torch")
    if place not in [info.name for info in device_infos(request.config.option.device)]:
        pytest.skip(f"there is no {place} device")
    y = torch.full((6,), 7, dtype=torch.int32, device=place).view(torch.uint32)
    version = y._version
    measure_in_every_way(module.once, y, y)
    assert kernelc.bench(module.once, y).device == place
    assert (y.view(torch.int32).tolist(), y._version) == ([7] * 6, version)


def test_cupy_arrays_on_their_own_stream(module, request):
    if "cuda" not in [info.name for info in device_infos(request.config.option.device)]:
        pytest.skip("there is no cuda device")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.full(1 << 12, 7, cupy.uint32)
        measure_in_every_way(module.once, y, y)
        assert (y.get() == 7).all()


def test_verify_names_the_fault_and_a_tolerance_that_would_pass(module):
    x = np.zeros((3, 2), np.float32).T
    assert kernelc.verify(module.rough, x, devices=["cpu", "ref"]).keys() == {"cpu", "ref"}
    # The error is 0.01 of a value of 1, plus as much again for the median.
    fault = r"on cpu .*3 of 6 values differ; y\[1, 0\] is 1.01, .*tolerance=0.005 would pass"
    with pytest.raises(kernelc.CheckError, match=fault):
        kernelc.verify(module.rough, x, None, 0.01)
    assert kernelc.verify(module.rough, x, None, 0.01, tolerance=0.005) == {
        "cpu": "3 floats differ within tolerance 0.005"
    }
    with pytest.raises(kernelc.ArgumentError, match="give the parameter by position"):
        kernelc.verify(module.rough, x, tolerance=0.01)


@pytest.mark.full
def test_verify_on_all_devices(module):
    outcomes = kernelc.verify(module.flat, np.arange(99, dtype=np.uint32), devices="all")
    assert outcomes == {info.name: "equal bits" for info in kernelc.devices() if info.name != "ref"}


@pytest.mark.parametrize(
    ("space", "keywords", "error", "message"),
    [
        ({}, {}, kernelc.ArgumentError, "names no constant"),
        (["WASTE"], {}, kernelc.ArgumentError, "a dict, or a list of dicts, not str"),
        ({"WASTE": []}, {}, kernelc.ArgumentError, "'WASTE' has no values"),
        ({"WAIST": 1}, {}, kernelc.ArgumentError, "'WAIST' is neither a generic parameter"),
        ({"WASTE": 1}, {"WASTE": 5}, kernelc.ArgumentError, "'WASTE' is already given, as 5"),
        ({"WASTE": range(5000)}, {}, kernelc.ArgumentError, "make 5000 candidates"),
        ({"WASTE": 1}, {"grid": 4}, kernelc.ArgumentError, "own grid is never tuned"),
        ({"WASTE": 1}, {"tolerance": -1}, kernelc.ArgumentError, "0 or more"),
        ({"WASTE": 1}, {"y": ramp(1, 2)}, kernelc.ArgumentError, r"'y'.*given \[1, 2\]"),
        ({"SKIP": [1, 3]}, {}, kernelc.CheckError, "(?s)no candidate.*SKIP=1: wrong.*unlucky"),
    ],
)
def test_a_search_that_fails_stores_nothing(module, tuned, space, keywords, error, message):
    with pytest.raises(error, match=message):
        kernelc.tune(module.add, space, ramp(1, 4), **keywords)
    assert not tuned.exists()


def test_defaults_that_fail_end_the_search(module):
    with pytest.raises(kernelc.CheckError, match="assertion failed"):
        kernelc.tune(module.once, {"N": 1}, np.zeros(3, np.uint32))


def test_a_winner_that_cannot_be_stored_is_still_given(module, tuned):
    with pytest.warns(RuntimeWarning, match=r"mode exact.*call specialize\(WASTE=0\)"):
        tuning = kernelc.tune(module.add.with_mode("exact"), {"WASTE": 0}, ramp(1, 16))
    assert (tuning.winner.constants, tuning.is_stored) == ({"WASTE": 0}, False)
    assert not tuned.exists()


def test_nothing_is_measured_while_a_graph_is_recorded(module):
    device = kernelc.Device("cpu")
    y = device.allocate("u32", 2)
    with device.record() as graph:
        with pytest.raises(kernelc.ArgumentError, match="while a graph is being recorded"):
            kernelc.bench(module.flat, y)
        module.flat(y)
    graph.launch()
    assert y.download().tolist() == [1, 1]


def test_only_a_long_search_shows_its_progress(module, capsys, monkeypatch):
    def shown(quiet_seconds, *call, **keywords):
        monkeypatch.setattr("kernelc._tuning._QUIET_SECONDS", quiet_seconds)
        kernelc.tune(*call, **keywords)
        return capsys.readouterr().err

    short = module.once, {"N": 1}, np.full(1, 7, np.uint32)
    assert shown(1000, *short) == shown(0, *short, progress=False) == ""
    # The defaults, one candidate and five final rounds.
    assert re.search(r"tuning add: .* \d/7 ", shown(0.01, module.add, {"WASTE": 0}, ramp(8, 16)))


def python(script, **environment):
    command = [sys.executable, "-c", "import kernelc, numpy as np\n" + script]
    return subprocess.check_output(command, text=True, timeout=60, env=os.environ | environment)


def test_ctrl_c_stops_a_candidate_that_never_ends(tuned):
    output = python('''
import os, signal, threading, tqdm
signal.signal(signal.SIGINT, signal.default_int_handler)
spin = kernelc.compile("""
kernel spin<UNTIL: u32 = 0>(y: []mut u32) {
  while atomic_load(y[0]) < UNTIL {}
  atomic_add(y[0], 1);
}""").spin
y = np.uint32([5])
spin.prepare(y, UNTIL=9)

# The second step is the one that hangs.
def after_step(*_):
    threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
tqdm.tqdm.update = after_step
try:
    kernelc.tune(spin, {"UNTIL": [9, 1]}, y)
except KeyboardInterrupt:
    print(y)
spin(y)
print(y)
''')
    assert output.split() == ["[5]", "[6]"]
    assert not tuned.exists()


def test_the_runtime_alone_times_a_bundle(module, tmp_path):
    (tmp_path / "flat.kcb").write_bytes(kernelc.bundle([module.flat], "cpu"))
    script = f"""
flat, y = kernelc.load({str(tmp_path / "flat.kcb")!r}).flat, np.zeros(4, np.uint32)
print(kernelc.has_compiler, kernelc.bench(flat, y).bytes, y.sum())
for call in (lambda: kernelc.tune(flat, dict(N=1), y), lambda: kernelc.verify(flat, y)):
    try:
        call()
    except kernelc.Error as error:
        print(error)
"""
    lines = python(script, KERNELC_LIBRARY=str(BUILD / "lib/libkernelc-runtime.so")).splitlines()
    assert lines[0] == "False 16 0"
    assert "is not source" in lines[1]
    assert "compiler" in lines[2]
