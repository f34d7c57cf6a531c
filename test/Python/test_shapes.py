"""Arrays and Buffers with shapes and strides, as tensors and through copies."""

import enum
import math
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided, sliding_window_view

import kernelc
from harness import assert_bits, device_infos, missing, module_of

pytestmark = pytest.mark.compiler

SOURCE = """
kernel add_one<T>(x: [m, n]T, y: [m, n]mut T) {
  let (r, c) = position();
  y[r, c] = x[r, c] + 1;
}
kernel add_one_flat<T>(x: []T, y: []mut T) { y[global_id(0)] = x[global_id(0)] + 1; }
kernel mixed(x: []i32, y: [n]mut i32) { y[global_id(0)] = x[n - 1 - global_id(0)]; }
kernel both(a: []mut i32, b: [m, n]mut i32) { a[global_id(0)] = 1; b[0, 0] = 2; }
kernel column_sums(x: [m, n]i32, y: [n]mut i32) {
  for r in 0..m { y[global_id(0)] += x[r, global_id(0)]; }
}
kernel green(image: [h, w]u8x4, y: [h, w]mut u8) {
  let (r, c) = position();
  y[r, c] = image[r, c][1];
}
kernel widen<T>(x: [m, n]T, y: [m, n]mut f32) {
  let (r, c) = position();
  y[r, c] = f32(x[r, c]);
}
kernel scale(y: [n]mut f32, a: f32 = 2.0, b: f32 = 1e-1) { y[global_id(0)] = a * 10.0 + b; }
"""


@pytest.fixture
def module():
    return module_of(SOURCE)


@pytest.fixture(scope="module", params=["cpu", "copying"])
def device(request):
    """One device that uses host arrays as they are, and one that cannot."""
    if request.param == "cpu":
        return kernelc.Device("cpu")
    names = [info.name for info in device_infos() if info.name in ("vulkan", "wasm", "opencl")]
    return kernelc.Device(names[0]) if names else missing("no device has memory of its own")


def counting(*shape, dtype=np.int32):
    return np.arange(math.prod(shape)).astype(dtype).reshape(shape)


def random_view(rng, shape):
    """The shape of an array, and a function that picks `shape` of its elements, or a Buffer's."""
    order = rng.permutation(len(shape))
    whole, index = [], []
    for size in np.array(shape)[order].tolist():
        step, before, after = int(rng.choice([1, 1, -1, 2, -3])), *rng.integers(0, 2, 2).tolist()
        span = (size - 1) * abs(step) + 1
        whole.append(before + span + after)
        ends = (before, before + span) if step > 0 else (-after - 1, -after - span - 1)
        index.append(slice(*ends, step))

    def pick(array):
        array, axes = array[tuple(index)], order.tolist()
        for axis in range(len(axes)):
            other = axes.index(axis)
            axes[axis], axes[other] = axes[other], axes[axis]
            is_buffer = isinstance(array, kernelc.Buffer)
            array = array.transpose(axis, other) if is_buffer else array.swapaxes(axis, other)
        return array

    return whole, pick


@pytest.mark.parametrize("rank", range(1, 7))
def test_random_strides(rng, module, device, rank):
    sizes, indices = (", ".join(f"{letter}{d}" for d in range(rank)) for letter in "ni")
    position = f"let ({indices}) = position();" if rank > 1 else "let i0 = global_id(0);"
    tensor = module_of(
        f"kernel k(x: [{sizes}]i32, y: [{sizes}]mut i32) "
        f"{{ {position} y[{indices}] = x[{indices}] + 1; }}"
    ).k
    for turn in range(12):
        shape = rng.integers(1, 7 - rank // 2, rank).tolist()
        (x_shape, pick_x), (y_shape, pick_y) = random_view(rng, shape), random_view(rng, shape)
        x, y = rng.integers(0, 1 << 20, x_shape, np.int32), -counting(*y_shape)
        kernel = module.add_one_flat if turn % 2 else tensor
        expected = y.copy()
        pick_y(expected)[...] = pick_x(x) + 1
        on_device = device.upload(y)
        kernel(pick_x(device.upload(x)), pick_y(on_device))
        assert_bits(on_device.download(), expected)

        given = pick_x(x)
        if turn % 3 == 0:
            axis = rng.integers(rank)
            given = np.broadcast_to(given[(*[slice(None)] * axis, slice(1))], shape)
        if turn % 4 == 3:
            given = given.astype(">i4")
        pick_y(expected)[...] = given + 1
        kernel(given, pick_y(y), device=device)
        assert_bits(y, expected)


def host_bytes_taken_by(work):
    """NumPy reports its memory to tracemalloc. The first call pays for imports."""
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_tensors_need_no_copy_on_the_host(module):
    x, y = counting(512, 512), np.zeros((512, 512), np.int32)
    assert host_bytes_taken_by(lambda: module.add_one(x.T[::2], y[::-2])) < 1 << 16
    assert host_bytes_taken_by(lambda: module.add_one_flat(x.T[::2], y[::-2])) > 1 << 18


def test_a_copy_holds_no_more_than_its_own_elements(module, device):
    # No device has room for all that lies between these elements, nor is it mapped.
    first, second = counting(3), np.zeros(1 << 24, np.int32)
    second[:3] = 10
    x = as_strided(first, (2, 3), (second.ctypes.data - first.ctypes.data, 4))
    y = np.zeros(6, np.int32)
    module.add_one_flat(x, y, device=device)
    assert_bits(y, [1, 2, 3, 11, 11, 11])

    rows, y = np.broadcast_to(counting(6)[::2], (1 << 15, 3)), np.zeros(3, np.int32)
    assert host_bytes_taken_by(lambda: module.column_sums(rows, y, device=device)) < 1 << 16
    assert_bits(y, [0, 2 << 16, 4 << 16])
    y[:] = 0
    module.column_sums(sliding_window_view(counting(5)[::-1], 3), y, device=device)
    assert_bits(y, [9, 6, 3])


@pytest.mark.parametrize("is_buffer", [False, True])
@pytest.mark.parametrize("name", ["add_one", "add_one_flat"])
def test_overlaps_follow_one_rule(module, device, name, is_buffer):
    expected = counting(6, 8)
    a = device.upload(expected) if is_buffer else expected.copy()
    for pair in [
        lambda a: (a[:, :4], a[:, 4:]),
        lambda a: (a[:, ::2], a[:, 1::2]),
        lambda a: (a[1:, ::-3].T, a[1:, ::-3].T),
        lambda a: (a[:1, :6], a[:, 7:].T),
    ]:
        module[name](*pair(a), device=device)
        x, y = pair(expected)
        y[...] = x + 1
    for x, y in [(a[:, :4], a[:, 3:7]), (a[:, :6], a[:, :6].T), (a[:, ::-1], a)]:
        with pytest.raises(kernelc.ArgumentError, match=r"'x'.*overlaps 'y'"):
            module[name](x, y, device=device)
    assert_bits(np.asarray(a), expected)


def test_a_copied_argument_beside_one_that_is_not(module, device):
    a = counting(4, 4)
    module.mixed(a[:, 3], a[:, 1], device=device)
    assert_bits(a[:, :3], [[0, 15, 2], [4, 11, 6], [8, 7, 10], [12, 3, 14]])
    with pytest.raises(kernelc.ArgumentError, match="overlaps"):
        module.mixed(a[:, 1], a[1], device=device)
    with pytest.raises(kernelc.ArgumentError, match="overlaps"):
        module.both(a[:, :2], a[:, :2], device=device)
    with pytest.raises(kernelc.ArgumentError, match="cannot work in place"):
        module.mixed(a[:, 0], a[:, 0], device=device)


@pytest.mark.parametrize("name", ["add_one", "add_one_flat"])
def test_what_cannot_be_written_is_refused(module, device, name):
    x, row = counting(2, 3), counting(3)
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*read-only"):
        module[name](x, np.broadcast_to(row, (2, 3)), device=device)
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*overlap itself"):
        module[name](x, as_strided(row, (2, 3), (0, 4)), device=device)


@pytest.mark.parametrize("name", ["add_one", "add_one_flat"])
def test_fields_misalignment_and_byte_order(module, device, name):
    records = np.zeros((3, 5), [("flag", "u1"), ("x", "i4"), ("y", ">i4")])
    records["flag"], records["x"] = 7, counting(3, 5)
    module[name](records["x"], records["y"], device=device)
    module[name](records["y"], records["y"], device=device)
    assert records["y"].tolist() == (counting(3, 5) + 2).tolist()
    assert (records["flag"] == 7).all()
    misaligned = np.zeros(61, np.uint8)[1:].view(np.int32).reshape(5, 3).T
    module[name](records["x"], misaligned, device=device)
    assert_bits(misaligned, counting(3, 5) + 1)


def test_a_byte_for_each_four_bits(module, device):
    x, y = counting(3, 5, dtype=ml_dtypes.uint4), np.zeros((3, 3), np.float32)
    module.add_one_flat(x[:, ::2], x[:, ::2], device=device)
    module.widen(x[:, 2:], y, device=device)
    assert_bits(y, [[3, 3, 5], [8, 8, 10], [13, 13, 15]])
    module.widen(kernelc.view(np.uint8([[0x21, 0], [0x43, 0]])[:, :1], "u4"), y[:2, :2])
    assert_bits(y[:2, :2], [[1, 2], [3, 4]])


def test_empty_arrays_and_prepare_move_nothing(module, device):
    y = counting(4, 6)
    module.add_one(np.zeros((0, 3), np.int32), y[:0, ::2], device=device)
    module.add_one_flat.prepare(y[:, :2], y[:, 2:4], device=device)
    assert_bits(y, counting(4, 6))
    with pytest.raises(kernelc.ArgumentError, match=r"\[0, 2\].*\[0, 3\]"):
        module.add_one(np.zeros((0, 3), np.int32), y[:0, :2], device=device)


def test_a_graph_repeats_the_copies_of_a_buffer(module, device):
    a = device.upload(counting(2, 3))
    with device.record() as graph:
        module.add_one_flat(a[:, ::2], a[:, ::2])
    graph.launch()
    graph.launch()
    assert_bits(a.download(), [[2, 1, 4], [5, 4, 7]])


def test_last_axes_fold_into_the_element(module, device):
    image = counting(3, 5, 4, dtype=np.uint8)
    for pick in (lambda a: a, lambda a: a[::-1, 1:].swapaxes(0, 1), lambda a: a[..., ::-1]):
        y = np.zeros(pick(image).shape[:2], np.uint8)
        module.green(pick(image), y, device=device)
        assert_bits(y, pick(image)[..., 1])
    words = image.view(np.uint32)[..., 0]
    module.green(kernelc.view(words.T, "u8x4"), y.T, device=device)
    assert_bits(y, image[..., 1])


@pytest.mark.parametrize("declared", ["[n]f32x3", "[]f32x3", "[n]vec<T, 3>", "[]vec<T, 3>"])
def test_three_vectors(device, declared):
    generics, shape, element = "<T>" * ("T" in declared), *declared.partition("]")[::2]
    rotate = module_of(
        f"kernel k{generics}(x: {declared}, y: {shape}]mut {element}) "
        "{ y[global_id(0)] = x[global_id(0)].yzx; }"
    ).k
    wide = counting(6, 4, dtype=np.float32)
    for x in (wide.reshape(8, 3), wide.reshape(8, 3)[::-2], wide[:, :3], wide[:3].T):
        y = np.zeros((len(x), 4), np.float32)
        rotate(x, y[:, 1:], device=device)
        assert_bits(y, np.pad(np.roll(x, -1, 1), [(0, 0), (1, 0)]))


def test_matrices_generic_structs_and_enums():
    module = kernelc.compile("""
    struct Pair<T> { a: T, b: T }
    enum Kind { First, Second }
    kernel apply<T>(m: [n]mat<T, 2, 3>, v: [n]vec<T, 3>, y: [n]mut vec<T, 2>) {
      y[global_id(0)] = m[global_id(0)] * v[global_id(0)];
    }
    kernel pick<T>(pairs: [n]Pair<T>, y: [n]mut T, kind: Kind = Kind.First) {
      let pair = pairs[global_id(0)];
      y[global_id(0)] = if kind == Kind.First { pair.a } else { pair.b };
    }""")
    m, v = counting(4, 2, 3, dtype=np.float32), counting(4, 3, dtype=np.float32)
    y = np.zeros((4, 2), np.float32)
    module.apply(m.swapaxes(1, 2), v, y)
    assert_bits(y, np.einsum("nrc,nc->nr", m, v))

    pairs = np.array([(1, 2), (3, 4)], kernelc.dtype("Pair<f32>{a:f32,b:f32}"))
    module.pick(pairs, y[0])
    module.pick(pairs, y[1], enum.IntEnum("Kind", ["First", "Second"], start=0).Second)
    assert_bits(y[:2], [[1, 3], [2, 4]])


@pytest.mark.parametrize(
    ("name", "shapes", "message"),
    [
        ("add_one", [(6,), (2, 3)], r"'x'.* is \[m, n\] and was given \[6\]"),
        ("add_one", [(), (2, 3)], r"'x'.* is \[m, n\] and was given \[\]"),
        ("add_one", [(2, 3), (3, 2)], r"'y'.*given \[3, 2\], but 'x'.*given \[2, 3\]"),
        ("green", [(2, 3, 3), (2, 3)], r"\[h, w\]u8x4 and was given \[2, 3, 3\].*\[h, w, 4\]"),
        ("green", [(2, 4), (2, 1)], r"\[h, w\]u8x4 and was given \[2, 4\]"),
        ("green", [(2, 3, 4), (2, 5)], r"given \[2, 5\].*'image' has shape \[2, 3, 4\]"),
    ],
)
def test_a_wrong_shape_is_refused_as_it_was_given(module, device, name, shapes, message):
    with pytest.raises(kernelc.ArgumentError, match=message):
        module[name](*(np.zeros(shape, np.uint8) for shape in shapes), device=device)


def test_a_flat_parameter_learns_the_length_of_rows(device):
    kernel = module_of("@require(row_length(x) == 3) kernel k(x: []mut i32) { x[0] = 1; }").k
    for fitting in (counting(2, 3), counting(3, 2).T, counting(1, 1, 1, 1, 1, 2, 2, 3)):
        kernel(fitting, device=device)
        assert fitting.flat[0] == 1
    for unfitting in (counting(3, 2), counting(2, 3).T, device.upload(counting(2, 3)).T):
        with pytest.raises(kernelc.ArgumentError, match=r"row_length\(x\) is 2"):
            kernel(unfitting, device=device)


def test_one_address_with_other_shapes_and_types(module):
    a = np.zeros(12, np.int32)
    for view in (a.reshape(3, 4), a[:4].reshape(2, 2), a[:2].reshape(2, 1), a.view("u1")[None, :1]):
        module.add_one(view, view)
    assert_bits(a, [4, 3, 2, 2, *[1] * 8])


def test_the_checker_names_an_element_by_its_coordinates():
    kernel = module_of(
        "@grid(2) kernel k(y: [a, b, c]mut i32) { y[1, 0, 2] = i32(global_id(0)); }"
    ).k
    checker = kernelc.Device("ref", check=True)
    for y in (counting(2, 1, 3), counting(9, 4, 5)[::-2, 1:].T):
        with pytest.raises(kernelc.CheckError, match=r"writes element \[1, 0, 2\] of 'y'"):
            kernel(y, device=checker)


def test_a_buffer_is_no_value():
    kernel = kernelc.compile("kernel k(y: []mut f32, bias: [3]f32) { y[0] = bias[0]; }").k
    buffer = kernelc.Device("cpu").allocate("f32", 3)
    with pytest.raises(kernelc.ArgumentError, match=r"\[3\]f32 is passed by value"):
        kernel(buffer, buffer)


def test_default_values(module):
    y = np.zeros(1, np.float32)
    for arguments, expected in [((), 20.1), ((3,), 30.1), ((3, 4), 34)]:
        module.scale(y, *arguments)
        assert_bits(y, [expected])
    with pytest.raises(kernelc.ArgumentError, match="at most 3 arguments, not 4"):
        module.scale(y, 1, 2, 3)
    described = [(p.shape, p.default) for p in module.scale.parameters]
    assert described == [(("n",), None), ((), "2.0"), ((), "1e-1")]
    assert "scale(y: [n]mut f32, a: f32 = 2.0, b: f32 = 1e-1)" in repr(module.scale)


@pytest.mark.parametrize("dtype", [np.int16, ml_dtypes.uint4])
def test_views_of_a_buffer_are_those_of_numpy(device, dtype):
    at = np.s_
    for index in (at[:, 1:3], at[2, ::-1], at[..., 0], at[-1, 1, 1::2], at[None, ..., 9:], at[...]):
        expected = (counting(3, 4, 5) % 13).astype(dtype)
        whole = device.upload(expected)
        part, values = whole[index], expected[index]
        assert (part.shape, part.ndim, len(part)) == (values.shape, values.ndim, values.size)
        assert values.size == 0 or part.strides == tuple(
            s // values.itemsize for s in values.strides
        )
        assert_bits(part.T.download(), values.T)
        part.write(values[::-1])
        values[...] = values[::-1].copy()
        assert_bits(whole.download(), expected)
        part.fill(14)
        values[...] = 14
        assert_bits(whole.download(), expected)


def test_shapes_of_a_buffer(device):
    b, expected = device.upload(counting(2, 3, 4)), counting(2, 3, 4)
    assert_bits(b[5:9].download(), [5, 6, 7, 8])
    assert_bits(b[5:9][::-2].download(), [8, 6])
    assert_bits(b.transpose().download(), expected.swapaxes(1, 2))
    assert_bits(b.reshape(-1, 6).download(), expected.reshape(4, 6))
    assert b.reshape([24]).shape == (24,)
    assert b.view("i32x4").shape == device.upload(expected, "i32x4").shape == (2, 3)
    assert_bits(b.view("i32x4").T.download(), expected.swapaxes(0, 1))
    assert_bits(device.allocate("f32x2", (3, 1)).download(), np.zeros((3, 1, 2), np.float32))
    assert_bits(device.upload([[1, 2], [3, 4]], "u8").download(), [[1, 2], [3, 4]])
    for misuse, message in [
        (lambda: b[1], r"buffer\[i, \.\.\.\]"),
        (lambda: b[::2], "no step"),
        (lambda: b.T[:2], "dense"),
        (lambda: b[0, 0, 0], "one dimension"),
        (lambda: b[0, 0, 0, :], "too many"),
        (lambda: b[:, 3], r"index 3 .* dimension 1 of shape \(2, 3, 4\)"),
        (lambda: b[:, np.array([0])], "integers, slices"),
        (lambda: b.reshape(5, -1), "cannot reshape 24"),
        (lambda: b.T.reshape(-1), "not dense"),
        (lambda: b.transpose(0, 3), "no dimension 3"),
        (lambda: b.T.write(expected), r"shape \(4, 3, 2\), but \(2, 3, 4\)"),
        (lambda: device.allocate("u8", (-2, -3)), "cannot have"),
        (lambda: device.allocate("u8", (1,) * 7), "dimensions"),
        (lambda: device.upload([[1, 2], [3]], "u8"), "one length"),
    ]:
        with pytest.raises(kernelc.ArgumentError, match=message):
            misuse()


def test_borrow_keeps_shape_and_strides():
    device, a = kernelc.Device("cpu"), counting(3, 4)
    borrowed = device.borrow(a.T[::-2])
    assert (borrowed.shape, borrowed.strides) == ((2, 3), (-2, 4))
    borrowed[0, 1:].fill(-1)
    assert_bits(a[:, 3], [3, -1, -1])
    for array in (np.zeros(2, "i4,u1")["f0"], a.astype(">i4"), a.astype(ml_dtypes.int4)):
        with pytest.raises(kernelc.ArgumentError, match="upload"):
            device.borrow(array)
