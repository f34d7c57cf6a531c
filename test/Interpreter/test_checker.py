"""The checker finds each planted fault, once, and is silent on correct kernels."""

import re
from pathlib import Path

import numpy as np
import pytest

from harness import kernelc

pytestmark = pytest.mark.compiler

HERE = Path(__file__).parent
X = np.arange(256, dtype=np.uint32)


def planted_faults():
    """Each kernel of faulty.kc, with its kind of fault and the lines to be named."""
    kind, lines, name = None, [], None
    for number, line in enumerate((HERE / "kernels/faulty.kc").read_text().splitlines(), 1):
        if match := re.match(r"kernel (\w+)", line):
            name = match[1]
        if match := re.search(r"// fault: ([\w ]+)", line):
            kind = match[1]
            lines.append(number)
        if line.endswith(" other") and "; " in line:
            lines.append(number)
        if line == "}" and name:
            yield pytest.param(name, kind, lines, id=name)
            kind, lines, name = None, [], None


@pytest.fixture(scope="module")
def checker():
    return kernelc.Device("ref", check=True)


@pytest.fixture(scope="module")
def faulty():
    return kernelc.load(HERE / "kernels/faulty.kc")


@pytest.fixture(scope="module")
def correct():
    return kernelc.load(HERE / "kernels/correct.kc")


def findings(kernel, *arguments, **options):
    with pytest.raises(kernelc.CheckError) as caught:
        kernel(*arguments, **options)
    return str(caught.value)


@pytest.mark.parametrize(("name", "kind", "lines"), list(planted_faults()))
def test_planted_fault(checker, faulty, name, kind, lines):
    text = findings(faulty[name], checker.upload(X), checker.allocate("u32", 256))
    assert re.findall(r": error: ([\w ]+):", text) == [kind], text
    assert sorted(map(int, re.findall(r"faulty\.kc:(\d+):\d+: ", text))) == lines, text


def test_faults_pass_without_checking(faulty):
    device = kernelc.Device("ref")
    y = device.allocate("u32", 256)
    faulty.load_past_the_end(device.upload(X), y)
    assert y.download().tolist() == [*range(1, 256), 0]


def test_race_names_both_work_items_and_quotes_both_lines(checker):
    source = """@group(4, 2) @grid(3) kernel k(y: []mut f32) {
  if group_id(0) == 1 && local_id(0) == 3 && local_id(1) == 1 {
\ty[5] = 1.0;
  }
  if global_id(0) == 10 && local_id(1) == 0 {
    atomic_add(y[5], 1.0);
  }
}"""
    text = findings(kernelc.compile(source, name="k.kc").k, checker.allocate("f32", 8))
    error, line, caret, note, other_line, other_caret = text.split("\n")
    assert re.fullmatch(
        r"k\.kc:6:\d+: error: data race: "
        r"work-item \(2, 0\) of group 2 atomically writes element 5 of 'y'",
        error,
    )
    assert re.match(r"k\.kc:3:\d+: note: work-item \(3, 1\) of group 1 writes it here", note)
    assert (line, other_line) == ("    atomic_add(y[5], 1.0);", "\ty[5] = 1.0;")
    assert re.fullmatch(r" +\^", caret)
    assert re.fullmatch(r"\t *\^", other_caret)


def test_out_of_range_gives_index_and_length(checker, faulty):
    text = findings(faulty.negative_index, checker.upload(X), checker.allocate("u32", 256))
    assert "work-item 0 uses index -1 in 'y', where the length is 256" in text


CORRECT = {
    "tree_sum": X.reshape(4, 64).sum(axis=1),
    "transpose": X.reshape(16, 16).T.ravel(),
    "histogram": np.bincount(X % 3),
    "neighbouring_nibbles": [0x76543210] * 32,
    "exchange_through_a_buffer": X ^ 63,
    "look_back_scan": np.cumsum(X) - X,
    "last_group_gathers": [X.sum(), 8],
    "chain": X + 1000,
    "lock": [X.sum(), 0],
    "waits_for_a_later_subgroup": [63],
    "uneven_subgroups": X[:128].reshape(4, 32).sum(axis=1) * [1, 0, 3, 4],
    "guarded_by_a_condition": X % 2,
}


def test_every_correct_kernel_has_an_expected_result(correct):
    assert set(correct) == set(CORRECT)


@pytest.mark.parametrize("name", CORRECT)
def test_correct_kernel(checker, correct, name):
    y = checker.allocate("u32", 512)
    correct[name](checker.upload(X), y)
    np.testing.assert_array_equal(y.download()[: len(CORRECT[name])], CORRECT[name])


def test_launch_in_place(checker):
    source = """kernel add(a: []u32, b: []u32, y: []mut u32) {
      let i = global_id(0);
      y[i] = a[i] + b[i];
    }"""
    x = checker.upload(X)
    kernelc.compile(source).add(x, x, x)
    np.testing.assert_array_equal(x.download(), 2 * X)


def test_launches_are_ordered_with_each_other(checker):
    source = "kernel bump(y: []mut u32, k: u32) { y[(global_id(0) + k) % len(y)] += 1; }"
    bump, y = kernelc.compile(source).bump, checker.allocate("u32", 5)
    for k in range(3):
        bump(y, k)
    assert y.download().tolist() == [3] * 5
