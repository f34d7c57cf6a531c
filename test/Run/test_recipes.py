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


@pytest.mark.plain
def test_the_recipes_of_a_graph_share_their_scratch(runner):
    """The second recipe finds there what the first one left."""
    source = """
    @internal kernel copy(x: []i32, y: []mut i32) { y[global_id(0)] = x[global_id(0)]; }
    recipe pass_on(x: []i32, y: []mut i32, writes: bool) {
      let held = scratch<i32>(len(x));
      if writes { copy(x, held); } else { copy(held, y); }
    }"""
    values = np.arange(1, 10, dtype=np.int32)
    x, y = runner.device.upload(values), runner.device.allocate("i32", 9)
    kernel = runner.kernel(source, "pass_on", [x, y, True])
    with runner.device.record() as graph:
        kernel(x, y, True)
        kernel(x, y, False)
    graph.launch()
    assert_bits(y.download(), values)


@pytest.fixture(params=["source", "bundle", "graph"])
def launch(request, runner):
    """Runs a recipe of kernels/recipes.kc in one of three ways, and gives its `mut` buffers."""
    way, target = request.param, runner.device.info.target
    if way == "bundle" and (not kernelc.has_compiler or runner.name == "ref"):
        pytest.skip("this needs the compiler, and a device that runs bundles")
    kernels = {}

    def run(name, *arguments):
        arguments = [runner.buffer(argument) for argument in arguments]
        if name not in kernels:
            kernels[name] = runner.kernel("recipes.kc", name, arguments)
            if way == "bundle":
                kernels[name] = kernelc.compile(kernelc.bundle([kernels[name]], target))[name]
        kernel = kernels[name]
        if way == "graph":
            with runner.device.record() as graph:
                kernel(*arguments, device=runner.device)
            graph.launch()
        else:
            kernel(*arguments, device=runner.device)
        pairs = zip(arguments, kernel.parameters, strict=False)
        outputs = [buffer.download() for buffer, parameter in pairs if parameter.is_mutable]
        return outputs[0] if len(outputs) == 1 else outputs

    return run


@pytest.mark.plain
def test_iterations_counted_at_launch(launch, rng):
    start = rng.integers(0, 1000, 37).astype(np.uint32)
    for count in (0, 1, 4, 7):
        x = start
        for turn in range(count):
            x = np.roll(x, 1) + np.roll(x, -1) * 3 + np.uint32(turn)
        assert_bits(launch("iterate", start, count), x)


@pytest.mark.plain
def test_nested_loops_over_slices(launch):
    for length, first, width in ((20, 0, 6), (20, -3, 4), (5, 0, 9), (5, 0, 0), (0, 0, 1)):
        y = np.zeros(length, np.int32)
        for begin in range(first, length, width) if width else ():
            piece = y[max(begin, 0) : max(begin + width, 0)]
            piece += 1000 * len(piece)
            for skipped in range(1, len(piece)):
                piece[skipped:] += 1 if skipped % 2 else begin
        assert_bits(launch("staircases", np.zeros(length, np.int32), first, width), y)


@pytest.mark.plain
def test_floats_members_and_defaults(launch):
    x = np.arange(8, dtype=np.float32)
    for last, weights in ((1, (3, 5, 7)), (4, (0.25, 2, -1))):
        y = x * 0.5 / len(x) * 2 * np.prod(weights[: last + 1]) * (last < len(weights))
        y[2:] *= 4
        settings = {"skip": 2, "gain": (0, 16), "weights": weights}
        assert_bits(launch("rescale", x, settings, last), y.astype(np.float32))


@pytest.mark.plain
def test_enums_and_named_lanes(launch):
    for size, order, y in (
        ((5, 2, 3), 0, [9, 100, 101, 102, 0]),
        ((4, 1, 2), 1, [4, 0, -1, 0, 0]),
        # Nothing wraps at launch: 3 - 9 is -6, and a quarter of that rounds up to -1.
        ((3, 1, 4), 2, [0, -1, 0, 1, 2]),
    ):
        box = {"size": size, "order": order}
        assert_bits(launch("describe_box", np.zeros(5, np.int32), box), y)


@pytest.mark.plain
def test_a_compaction_gives_the_next_grid(launch, rng):
    for length in (1, 700):
        x = rng.integers(0, 100, length).astype(np.uint32)
        kept = x[x > 40]
        y, count = launch("square_kept", x, np.zeros(length, np.uint32), np.ones(1, np.uint32))
        assert_bits(y, np.pad(kept * kept + 1, (0, length - len(kept))))
        assert_bits(count, [len(kept)])


@pytest.mark.plain
def test_a_loop_over_the_rows_of_a_tensor(launch, rng):
    for shape in ((5, 7), (1, 3), (0, 4)):
        x = rng.integers(-99, 99, shape).astype(np.int32)
        assert_bits(launch("running_rows", x, np.zeros_like(x)), x.cumsum(0, np.int32))


@pytest.mark.plain
def test_views_of_scratch_tensors(launch, rng):
    x = rng.integers(-99, 99, (2, 4, 6)).astype(np.int32)
    for cut in (0, 2, 9):
        summed = x.sum(0, np.int32)
        y = np.hstack([summed[:, cut:], summed[:, :cut]]).T
        assert_bits(launch("fold_and_turn", x, np.zeros((6, 4), np.int32), cut), y)


@pytest.mark.compiler
def test_what_only_a_launch_can_refuse():
    module = kernelc.compile("""
    @internal kernel clear(y: []mut i32) { y[global_id(0)] = 0; }
    recipe row(y: [m, n]mut i32, r: i32) { clear(y[0, ..]); clear(y[r, ..]); }
    recipe column(y: [m, n]mut i32) { clear(y[0, ..]); clear(y[.., 0]); }
    recipe forever(y: []mut i32, n: u32) { for i in 0..n { clear(y); } }
    @require(eps > 0) @require(row_length(y) == 3) recipe positive(y: []mut i32, eps: f32) {}
    """)
    device = kernelc.Device("cpu")
    y = device.upload(np.ones((2, 3), np.int32))
    module.positive(y, 1e-45)
    for message, name, *arguments in (
        ("index 2", "row", y, 2),
        ("index -1", "row", y, -1),
        ("parameter 'y' of 'clear'", "column", y),
        ("limit of 1048576", "forever", y, 2**32 - 1),
        ("requires eps > 0", "positive", y, 0.0),
        ("requires eps > 0", "positive", y, np.nan),
        (r"requires row_length\(y\) == 3", "positive", device.allocate("i32", 6), 1.0),
    ):
        with pytest.raises(kernelc.ArgumentError, match=message):
            module[name](*arguments)
    assert y.download().all()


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
        ("k(y, y);", "expected 'f32' for parameter 'a' of 'k'"),
        ("k(y[..-1], 1.0);", "an index cannot be -1"),
        ("k(y);", "takes 2 arguments"),
        ("sqrt(y);", "not a kernel or a recipe"),
        ("let s = scratch(4);", "takes a type and a length"),
        ("let n = len(x); const N = n;", "'n' is not a constant"),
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


@pytest.mark.compiler
def test_the_loops_of_the_manual(rng):
    text = (ROOT / "docs/recipes.md").read_text()
    diffuse = kernelc.compile(re.findall(r"```kc\n(.*?)```", text, re.DOTALL)[1]).diffuse
    heat = rng.random((2, 5, 4), np.float32)
    x = heat.astype(np.float64)
    for _ in range(6):
        edged = np.pad(x, ((0, 0), (1, 1), (1, 1)))
        around = edged[:, :-2, 1:-1] + edged[:, 2:, 1:-1] + edged[:, 1:-1, :-2] + edged[:, 1:-1, 2:]
        x += 0.9 / 6 * (around - 4 * x)
    diffuse(heat, 0.9, 3)
    np.testing.assert_allclose(heat, x, rtol=1e-5)
