"""What a launch accepts: default grids, views of one buffer, and large local arrays."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc

pytestmark = pytest.mark.plain


def kernel(body, attributes=""):
    return f"""
    struct Pair {{ a: u32, b: u32 }}
    {attributes} kernel k(y: []mut u32, x: []u32, n: u32) {{ let i = global_id(0); {body} }}"""


@pytest.mark.parametrize(
    ("body", "outputs", "inputs", "n"),
    [
        ("atomic_add(y[0], x[i]);", 1, 6, 0),
        ("y[i] = x[i];", 4, 6, 0),
        ("y[i] = x[i];", 6, 4, 0),
        ("if i < len(y) { y[i] = x[i]; }", 6, 4, 0),
        ("y[i] = u32(f32(x[i]) / f32(len(x)));", 6, 4, 0),
        ("if i < n { y[i] = x[i]; }", 6, 4, 5),
        ("if i >= n { return; } atomic_add(y[0], x[i]);", 1, 6, 6),
        ("if i < len(x) { atomic_add(y[x[i]], 1); }", 2, 6, 0),
        ("if i <= n { y[i] = x[i]; }", 6, 4, 4),
        ("if i < n - 1 { y[i] = x[i]; }", 6, 4, 0),
        ("if i < n { y[i] = x[i]; } y[i] += x[i];", 6, 4, 2),
    ],
)
def test_a_default_grid_that_misses_a_buffer_is_refused(runner, body, outputs, inputs, n):
    complaint = rf"'y', which has {outputs}; but 'x' .* has {inputs}\. Add @grid\(len\(x\)\)"
    with pytest.raises(kernelc.ArgumentError, match=complaint):
        runner.run(kernel(body), "k", Out("u32", outputs), np.ones(inputs, np.uint32), n)


@pytest.mark.parametrize(
    ("attributes", "body", "grid", "expected"),
    [
        ("", "if i < len(x) { y[i] = x[i]; }", None, [1, 2, 3, 9]),
        ("", "if i >= n { return; } y[i] = x[i];", None, [1, 2, 9, 9]),
        ("", "if n > i && x[i] > 1 { y[i] = x[i]; }", None, [9, 2, 9, 9]),
        ("", "if i <= n { y[i] = x[i]; }", None, [1, 2, 3, 9]),
        ("", "if i < n * n - 1 { y[i] = x[i]; }", None, [1, 2, 3, 9]),
        ("", "if i < 3 { y[i] = x[i]; }", None, [1, 2, 3, 9]),
        ("", "if i < len(x) { atomic_add(y[x[i]], 1); }", None, [9, 10, 10, 10]),
        ("", "y[i] = x[i / 2];", None, [1, 1, 2, 2]),
        ("", "y[i] = x[i] + x[0];", None, [2, 3, 4, 1]),
        ("", "y[i] = x[i];", 4, [1, 2, 3, 0]),
        ("@grid(len(x))", "y[i] = x[i];", None, [1, 2, 3, 9]),
        ("@require(len(x) <= len(y))", "y[i] = x[i];", None, [1, 2, 3, 0]),
    ],
)
def test_unequal_lengths_that_are_meant_still_run(runner, attributes, body, grid, expected):
    y, x = np.full(4, 9, np.uint32), np.uint32([1, 2, 3])
    assert_bits(runner.run(kernel(body, attributes), "k", y, x, 2, grid=grid), expected)


def test_a_buffer_that_a_flag_turns_off_may_be_empty(runner):
    source = """kernel k(y: []mut u32, bias: []u32, has_bias: bool) {
      y[global_id(0)] = 5;
      if has_bias { y[global_id(0)] += bias[global_id(0)]; }
    }"""
    assert_bits(runner.run(source, "k", Out("u32", 2), np.uint32([]), False), [5, 5])
    with pytest.raises(kernelc.ArgumentError, match=r"'bias' .* has 0"):
        runner.run(source, "k", Out("u32", 2), np.uint32([]), True)


def test_parts_of_an_element_follow_the_grid_too(runner):
    source = """kernel k(y: []mut u32, x: [][3]u32, n: u32) {
      for j in 0..n { y[global_id(0)] += x[global_id(0)][j]; }
    }"""
    with pytest.raises(kernelc.ArgumentError, match=r"'x' .* has 5"):
        runner.run(source, "k", Out("u32", 4), Out("[3]u32", 5), 3)


def test_a_second_dimension_needs_a_grid(runner):
    source = kernel("y[global_id(1) * n + i] = global_id(1);")
    arguments = Out("u32", 4), np.uint32([]), 2
    with pytest.raises(kernelc.ArgumentError, match=r"reads global_id\(1\)\. Add @grid\(X, Y\)"):
        runner.run(source, "k", *arguments)
    assert_bits(runner.run(source, "k", *arguments, grid=(2, 2)), [0, 0, 1, 1])


@pytest.mark.parametrize(
    "body",
    [
        "y[i][0] = x[i][0] + 5; y[i][1] = x[i][0];",
        "let v = x[i]; y[i][1] = v[0]; y[i][0] = v[0] + 5;",
        "let v = x[i]; y[i][0] = v[0] + 5; y[i][1] = v[0];",
    ],
)
def test_in_place_gives_what_a_copy_would(runner, body):
    source = f"kernel k(x: [][2]u32, y: []mut [2]u32) {{ let i = global_id(0); {body} }}"
    start = np.arange(200, dtype=np.uint32)
    words = runner.buffer(start)
    pairs = words.view("[2]u32")
    runner.launch(source, "k", pairs, pairs)
    assert_bits(words.download(), np.stack([start[::2] + 5, start[::2]], axis=1).reshape(-1))


@pytest.mark.parametrize("cut", [3, 64, 1024])
def test_neighbouring_views_of_one_buffer(runner, cut):
    source = """kernel k(y: []mut u32, z: []mut u32, x: []u32) {
      let i = global_id(0);
      y[i] = x[i] + 1;
      z[i] += x[i];
    }"""
    start = np.arange(3 * cut, dtype=np.uint32)
    whole = runner.buffer(start)
    runner.launch(source, "k", whole[cut : 2 * cut], whole[2 * cut :], whole[:cut])
    x, _, z = np.split(start, 3)
    assert_bits(whole.download(), np.concatenate([x, x + 1, z + x]))


def local_array(elements, attributes=""):
    body = f"var a: [{elements}]u32; a[(i * 7 + n) % {elements}] = i + 1; y[i] = a[i * 7 + 3];"
    return kernel(body, attributes)


def test_a_large_local_array(runner):
    try:
        out = runner.run(local_array(10_000), "k", Out("u32", 300), np.uint32([]), 3)
    except (kernelc.UnsupportedError, kernelc.DeviceError) as error:
        refusal = {"vulkan": "local arrays", "webgpu": "CreateComputePipelines"}.get(runner.name)
        if refusal and runner.device.info.is_gpu and refusal in str(error):
            pytest.skip("this GPU's Vulkan driver has a lower limit, and refuses the kernel")
        raise
    assert_bits(out, np.arange(1, 301, dtype=np.uint32))


def test_local_arrays_past_the_limit_of_a_device_are_refused(runner):
    if runner.name != "cuda" and runner.device.info.is_gpu:
        pytest.skip("only the driver knows this GPU's limit")
    source = local_array(300_000, "@group(64) @grid(1)")
    arguments = Out("u32", 64), np.uint32([]), 3
    if runner.name in ("cpu", "wasm", "ref"):
        assert_bits(runner.run(source, "k", *arguments), np.arange(1, 65, dtype=np.uint32))
        return
    with pytest.raises(kernelc.UnsupportedError, match=r"local arrays|this array is past"):
        runner.run(source, "k", *arguments)
