"""Recipes: their steps, scratch memory, graphs, bundles and errors, and the manual's examples."""

import re
import shlex

import numpy as np
import pytest

from harness import ROOT, Out, assert_bits, kernelc

SOURCE = """
@internal kernel add<T>(x: []T, y: []mut T, n: i32) { y[global_id(0)] = x[global_id(0)] + T(n); }
@internal @require(len(y) < 100) kernel twice<T>(y: []mut T) { y[global_id(0)] *= 2; }

@internal
recipe add_twice<T>(x: []T, y: []mut T, n: i32) {
  let between = scratch<T>(len(x));
  add(x, between, n);
  add(between, y, -len(between));
}

@require(len(y) == len(x))
recipe steps<T = i32>(x: []T, y: []mut T, doublings: u8) {
  let first = scratch<T>(len(x));
  add(x, first, doublings);
  add_twice(first, y, 100);
  for round in 0..3 {
    if round < doublings { twice(y); } else { add(y, y, 1); }
  }
}
"""


def expected(x, doublings):
    return (x + doublings + 100 - len(x)) * 2**doublings + (3 - doublings)


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)[1]


@pytest.mark.plain
def test_steps_and_reused_scratch(runner):
    for length, doublings in ((5, 0), (90, 2), (0, 1), (7, 3)):
        x = np.arange(length, dtype=np.int32)
        y = runner.run(SOURCE, "steps", x, Out("i32", length), doublings)
        assert_bits(y, expected(x, doublings))


@pytest.mark.plain
def test_a_graph_keeps_its_own_scratch(runner):
    x, y = runner.device.allocate("i32", 9), runner.device.allocate("i32", 9)
    kernel = runner.kernel(SOURCE, "steps", [x, y, 1])
    with runner.device.record() as graph:
        kernel(x, y, 1)
    for start in (10, 20):
        runner.run(SOURCE, "steps", np.ones(start, np.int32), Out("i32", start), 0)
        values = np.arange(start, start + 9, dtype=np.int32)
        x.write(values)
        graph.launch()
        assert_bits(y.download(), expected(values, 1))


@pytest.mark.compiler
def test_a_refused_step_changes_nothing():
    steps = kernelc.compile(SOURCE).steps
    x, y = np.ones(100, np.int32), np.zeros(100, np.int32)
    with pytest.raises(kernelc.ArgumentError, match=r"'twice<i32>' requires len\(y\) < 100"):
        steps(x, y, 1)
    with pytest.raises(kernelc.ArgumentError, match="takes no grid"):
        steps(x, y, 0, grid=4)
    with pytest.raises(kernelc.ArgumentError, match="cannot work in place"):
        steps(y, y, 0)
    assert not y.any()


@pytest.mark.compiler
def test_a_bundle_carries_the_parts():
    source = kernelc.compile(SOURCE)
    module = kernelc.compile(kernelc.bundle([source.steps], "cpu"))
    assert list(module) == list(source) == ["steps"]
    x, y = np.arange(6, dtype=np.int32), np.zeros(6, np.int32)
    module.steps(x, y, 2)
    assert_bits(y, expected(x, 2))
    with pytest.raises(kernelc.ArgumentError, match="only a bundle can hold"):
        source.steps.compile("ptx")


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y[0] = 1.0;", "can only launch kernels"),
        ("k(x, 1.0);", r"parameter 'y' of 'k' takes '\[\]mut f32', not '\[\]f32'"),
        ("k(y, 1.0);", "must be a parameter or scratch buffer"),
        ("k(y);", "takes 2 arguments"),
        ("sqrt(y);", "not a kernel or a recipe"),
        ("let s = scratch(4);", "takes a type and a length"),
        ("let n = len(x); for i in 0..n {}", "'n' is not a constant"),
        ("if len(x) {}", "expected a bool"),
        ("r(x, y);", "deeper than the limit of 16"),
    ],
)
def test_errors(body, message):
    source = f"kernel k(y: []mut f32, a: f32) {{}}\nrecipe r(x: []f32, y: []mut f32) {{ {body} }}"
    with pytest.raises(kernelc.CompileError, match=message):
        kernelc.compile(source).r(np.zeros(1, np.float32), np.zeros(1, np.float32))


@pytest.mark.compiler
def test_the_manual(cli, tmp_path):
    x, kept = np.array([3, 1, 4, 1, 5], np.float32), np.zeros(5, np.float32)
    kernelc.compile(example("recipes.md", "kc")).keep_above(x, kept, 2.0)
    assert kept.tolist() == [3, 4, 5, 0, 0]
    assert list(kernelc.compile(example("standard-kernels.md", "kc"))) == ["far_first"]
    exec(example("standard-kernels.md", "python"), {})
    cli(*shlex.split(example("standard-kernels.md", "sh").replace("\\\n", ""))[1:])
    assert list(kernelc.load(tmp_path / "standard.kcb")) == ["sort", "reduce_sum"]
