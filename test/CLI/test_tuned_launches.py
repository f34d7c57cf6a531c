"""A launch uses a tuned winner only at sizes where a trial has checked it against the defaults."""

import numpy as np
import pytest

from harness import kernelc
from harness.tuning import digest, store

pytestmark = pytest.mark.compiler

# Each kernel leaves out the last elements unless N divides their count, and prints its N.
ADD = """
@grid(n / N) kernel k<N: u32 = 1>(x: []u32, y: []mut u32, n: u32, factor: f32) {
  if global_id(0) == 0 { print("{}", N); }
  @unroll for j in 0..N {
    let i = global_id(0) * N + j;
    BODY
  }
}
"""
PLAIN = "y[i] += x[i] * u32(factor);"
# With made-up data these would never end, or would leave their buffers.
SENTINEL = "var end = i; while x[end] != 0 || end >= len(x) { end += 1; } " + PLAIN
UNCHECKED = "y[i] += far(x, i) * u32(factor);"
FAR = "@unchecked fn far(x: []u32, i: u32) -> u32 { return x[i + (x[len(x) - 1] << 22)]; }"


@pytest.fixture
def tuned(tmp_path, monkeypatch, capfd):
    """Gives a device, a kernel whose winner is N=4, and a way to see which N has run since."""
    monkeypatch.delenv("KERNELC_CACHE", raising=False)
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(tmp_path))

    def load(body=PLAIN, device="cpu", source=ADD, element="u32", results=({},)):
        device = kernelc.Device(device)
        source = FAR + source.replace("BODY", body)
        for result in results:
            store(
                tmp_path / "tuned",
                source=digest([source]),
                kernel="k",
                parameters=[element, element, "u32", "f32"],
                arguments={},
                **{key: getattr(device.info, key) for key in ("target", "description", "arch")},
                **{"constants": {"N": "4"}} | result,
            )
        return device, kernelc.compile(source).k, lambda: "".join(capfd.readouterr().out.split())

    return load


def add(device, kernel, x, n, factor=1):
    """Launches once, and checks the result."""
    y = device.upload(np.zeros_like(x))
    kernel(device.upload(x), y, n, float(factor))
    assert y.download().tolist() == [*(x[:n] * factor), *[0] * (len(x) - n)]


def ramp(length):
    """Ends in a zero."""
    return np.arange(length, dtype=np.uint32)[::-1].copy()


@pytest.mark.plain
def test_each_size_gets_its_own_verdict(tuned, runner):
    device, kernel, ran = tuned(device=runner.name)
    for n in (8, 10, 8, 10, 12):
        add(device, kernel, ramp(16), n)
    assert ran() == "41414"


@pytest.mark.parametrize("body", [PLAIN, SENTINEL, UNCHECKED])
def test_a_warm_up_on_zeros_proves_nothing(tuned, body):
    device, kernel, ran = tuned(body)
    add(device, kernel, np.zeros(16, np.uint32), 10)
    add(device, kernel, ramp(16), 10, factor=0)
    add(device, kernel, ramp(16), 10)
    add(device, kernel, ramp(16), 8)
    assert ran() == "1114"


def test_a_tail_of_zeros_hides_nothing(tuned):
    device, kernel, ran = tuned()
    add(device, kernel, np.uint32([1] * 8 + [0] * 2), 10)
    add(device, kernel, np.uint32([1] * 10), 10)
    assert ran() == "11"


@pytest.mark.parametrize("small", [1e-5, 1e-6, 1e-7])
@pytest.mark.parametrize("steering", ["", "var end = i; while x[end] < 0 { end += 1; } "])
def test_a_small_factor_hides_nothing(tuned, small, steering):
    source = ADD.replace("x: []u32, y: []mut u32", "x: []f32, y: []mut f32")
    device, kernel, ran = tuned(steering + "y[i] += x[i] * factor;", source=source, element="f32")
    x = device.upload(np.ones(10, np.float32))
    for factor in (small, 1.0):
        kernel(x, device.upload(np.ones(10, np.float32)), 10, factor)
    assert ran() == "11"


def test_lengths_count_as_sizes(tuned):
    device, kernel, ran = tuned(source=ADD.replace("n / N", "len(y) / N"))
    for length in (8, 10):
        y = device.upload(np.ones(length, np.uint32))
        kernel(device.upload(ramp(length)), y, 0, 1.0)
        assert (y.download() == ramp(length) + 1).all()
    assert ran() == "41"


def test_a_trial_leaves_views_that_are_in_place_as_they_were(tuned):
    device, kernel, ran = tuned()
    whole = device.upload(ramp(10))
    kernel(whole[1:9], whole[1:9], 8, 1.0)
    assert whole.download().tolist() == [9, *(2 * ramp(10)[1:9]), 0]
    assert ran() == "4"


@pytest.mark.parametrize(("body", "expected"), [(PLAIN, "41" * 2), (SENTINEL, "11" * 2)])
def test_a_graph_records_only_checked_winners_and_no_trial(tuned, body, expected):
    device, kernel, ran = tuned(body)
    x, y = device.upload(ramp(16)), device.upload(np.zeros(16, np.uint32))
    with device.record() as graph:
        kernel(x, y, 8, 1.0)
        kernel(x, y, 10, 1.0)
    assert ran() == ""
    graph.launch()
    graph.launch()
    assert (y.download() == ramp(16) * np.repeat([4, 2, 0], [8, 2, 6])).all()
    assert ran() == expected


def test_sizes_that_keep_changing_are_not_all_tried(tuned):
    device, kernel, ran = tuned()
    x, y = device.upload(ramp(64)), device.upload(ramp(64))
    for n in range(4, 44, 4):
        kernel(x, y, n, 1.0)
    assert ran() == "4" * 8 + "11"
    # A float is no size, and a size that keeps coming back has its turn.
    for factor in range(1, 1001):
        kernel(x, y, 40, float(factor))
    assert ran() == "1" * 997 + "444"


def for_shape(length, n, **constants):
    return {"sizes": [length] * 2, "details": [length, length, n], "constants": constants}


def test_a_launch_takes_the_result_of_the_nearest_shape(tuned):
    results = [for_shape(16, 16, N="2"), for_shape(16, 8, N="4"), for_shape(64, 64)]
    device, kernel, ran = tuned(results=[*results, for_shape(1024, 1024, N="8")])
    # 320 is nearer to 1024 than to 64 by their ratios, though not by their differences.
    for length, n in [(16, 16), (16, 8), (64, 64), (1024, 1024), (24, 24), (128, 128), (320, 320)]:
        add(device, kernel, ramp(length), n)
    assert ran() == "2418218"


def test_only_equal_sizes_come_before_a_result_without_a_shape(tuned):
    device, kernel, ran = tuned(results=[{}, for_shape(16, 16, N="2")])
    for length, n in [(16, 16), (16, 8), (24, 24)]:
        add(device, kernel, ramp(length), n)
    assert ran() == "224"


def test_other_shapes_leave_the_tuned_one_its_trial(tuned):
    device, kernel, ran = tuned(results=[for_shape(64, 64, N="4")])
    for n in (*range(4, 44, 4), 64):
        add(device, kernel, ramp(64), n)
    assert ran() == "4" * 8 + "114"
