"""Kernels on other libraries' arrays, with no copy."""

import collections
import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import kernelc
from harness import assert_bits, module_of
from harness import formats as f

pytestmark = pytest.mark.compiler


def convert(*arguments, **options):
    module_of("convert.kc").convert(*arguments, **options)


class Foreign:
    """An array of a library that kernelc knows only by DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

    __dlpack__ = None


@pytest.mark.parametrize("name", ["f32", "bf16", "f8e4m3", "f8e5m2", "i16"])
def test_numpy_arrays_are_written_in_place(rng, name):
    x = rng.normal(0, 9, (7, 33))
    whole = np.zeros(x.size + 2, f.TYPES[name])
    convert(x, whole[1:-1])
    assert_bits(whole, np.pad(f.cast(x, name).ravel(), 1))


def test_any_dlpack_producer():
    x, y = np.arange(6, dtype=np.int16).reshape(2, 3), np.zeros(6, np.float32)
    convert(Foreign(x), Foreign(y))
    assert_bits(kernelc.Device("cpu").upload(Foreign(x)).download(), x)
    assert_bits(y, range(6))
    convert(Foreign(x.T), Foreign(y[::-1]))
    assert_bits(y, [5, 2, 4, 1, 3, 0])
    y.flags.writeable = False
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*read-only"):
        convert(x, Foreign(y))


def test_read_only_and_empty_arrays():
    y = np.zeros(2, np.float32)
    convert(np.frombuffer(b"\x01\x02", np.uint8), y)
    convert(np.zeros(0, np.uint8), y[:0])
    assert_bits(y, [1, 2])


def test_misaligned_arrays():
    x, y = np.zeros(33, np.uint8)[1:].view(np.float32), np.zeros(65, np.uint8)[1:].view("f8")
    x[:] = range(8)
    convert(x, y)
    assert_bits(y, range(8))


def test_misaligned_arrays_overlap_by_the_same_rule_as_others():
    module = kernelc.compile("""
    kernel both(a: []mut u32, b: []mut u32) { a[global_id(0)] += 1; b[global_id(0)] += 10; }
    kernel mixed(a: []mut u32, b: []mut u8) { a[0] = 1; b[0] = 2; }
    kernel double(x: []u32, y: []mut u32) { y[global_id(0)] = 2 * x[global_id(0)]; }""")
    memory = np.zeros(33, np.uint8)
    words = memory[1:].view(np.uint32)
    words[:] = range(8)
    for kernel, *arguments in [
        (module.both, words, words),
        (module.both, words[:4], words[3:7]),
        (module.mixed, words, memory),
        (module.mixed, words, kernelc.Device("cpu").borrow(memory)),
        (module.double, words[:4], words[1:5]),
    ]:
        with pytest.raises(kernelc.ArgumentError, match="overlaps"):
            kernel(*arguments)
    with pytest.raises(kernelc.ArgumentError, match="in place"):
        module_of("memory.kc").reverse(words.view("f4"), words.view("f4"))
    assert_bits(words, range(8))
    module.double(words, words)
    module.both(words[:4], words[4:])
    assert_bits(words, [1, 3, 5, 7, 18, 20, 22, 24])


def test_masked_elements_are_refused():
    device, y = kernelc.Device("cpu"), np.zeros(3, np.float32)
    masked = np.ma.array(np.float32([1, 2, 3]), mask=[0, 1, 0])
    records = np.ma.array(np.zeros(2, "f4,f4"), mask=[(0, 0), (0, 1)])
    scale = kernelc.compile("kernel k(y: []mut f32, a: f32) { y[global_id(0)] = a; }").k
    for misuse in [
        lambda: convert(masked, y),
        lambda: convert(y, masked),
        lambda: convert(kernelc.view(masked, "u32"), y),
        lambda: scale(y, masked[1]),
        lambda: device.upload(masked),
        lambda: device.upload(records),
        lambda: device.upload(list(masked), "f32"),
        lambda: device.borrow(masked),
        lambda: device.allocate("f32", 3).write(masked),
        lambda: device.allocate("f32", 3).fill(masked[1]),
    ]:
        with pytest.raises(kernelc.ArgumentError, match="masked"):
            misuse()
    convert(np.ma.array([4, 5, 6], mask=False), y)
    assert_bits(y, [4, 5, 6])


PAIRS = """struct Pair { a: u32, b: u32 }
@grid(1) kernel by_value(y: []mut u32, p: Pair) { y[0] = p.a; y[1] = p.b; }
@grid(1) kernel by_buffer(y: []mut u32, p: []Pair) { y[0] = p[0].a; y[1] = p[0].b; }"""


def test_the_fields_of_a_value_go_by_name():
    module, y = kernelc.compile(PAIRS), np.zeros(2, np.uint32)
    swapped = np.array([(2, 1)], [("b", "u4"), ("a", "u4")])
    for value in (
        swapped[0],
        swapped.reshape(()),
        swapped.view(np.recarray)[0],
        swapped.astype([("b", ">u8"), ("a", "u1")])[0],
        collections.namedtuple("Swapped", "b a")(2, 1),
    ):
        y[:] = 0
        module.by_value(y, value)
        assert_bits(y, [1, 2])
        buffer = kernelc.Device("cpu").upload([value], "Pair{a:u32,b:u32}")
        assert buffer.download().tolist() == [(1, 2)]
    for value in (np.zeros(1, [("a", "u4"), ("c", "u4")])[0], {1, 2}):
        with pytest.raises(kernelc.ArgumentError, match=r"'p'.*(no field 'c'|no order)"):
            module.by_value(y, value)


@pytest.mark.parametrize(
    "layout",
    [
        [("b", "u4"), ("a", "u4")],
        [("a", "u4"), ("b", "f4")],
        {"names": ["a", "b"], "formats": ["u4", "u4"], "offsets": [4, 0]},
        {"names": ["b", "a"], "formats": ["u4", "u4"], "offsets": [0, 4]},
        {"names": ["a", "b"], "formats": ["u4", "u4"], "itemsize": 16},
    ],
)
def test_records_of_another_layout_are_refused(layout):
    module, y = kernelc.compile(PAIRS), np.zeros(2, np.uint32)
    # What is remembered of the right layout must not let the wrong one pass.
    module.by_buffer(y, np.array([(1, 2)], [("a", "u4"), ("b", "u4")]))
    assert_bits(y, [1, 2])
    with pytest.raises(kernelc.ArgumentError, match=r"'p'.*holds"):
        module.by_buffer(y, np.zeros(1, layout))


@pytest.mark.parametrize(
    ("type", "fitting", "unfitting"),
    [
        (
            "f32x4",
            [(24,), (6, 4), (3, 8), (6, 2, 2), (24, 1), (2, 3, 4)],
            [(8, 3), (4, 6), (12, 2)],
        ),
        ("[2][3]f32", [(24,), (4, 2, 3), (4, 6), (8, 3)], [(4, 3, 2), (6, 4), (3, 8)]),
    ],
)
def test_an_element_never_spans_rows(type, fitting, unfitting):
    source = f"kernel k(x: []{type}, y: []mut {type}) {{ y[global_id(0)] = x[global_id(0)]; }}"
    copy, x = kernelc.compile(source).k, np.arange(24, dtype=np.float32)
    for shape in fitting:
        y = np.zeros_like(x)
        copy(x.reshape(shape), y)
        assert_bits(y, x)
    for shape in unfitting:
        for array in (x.reshape(shape), Foreign(x.reshape(shape))):
            with pytest.raises(kernelc.ArgumentError, match=r"'x'.*shape \(\d+, \d"):
                copy(array, y)
        with pytest.raises(kernelc.ArgumentError, match="shape"):
            kernelc.Device("cpu").upload(x.reshape(shape), type)


def test_arrays_for_generic_vectors_arrays_and_structs():
    module = kernelc.compile("""const W = 8;
    struct Pair { a: i16, b: i16 }
    kernel eight<T>(x: []vec<T, 8>, y: []mut T) { y[global_id(0)] = x[global_id(0)][7]; }
    kernel named<T>(x: []vec<T, W>, y: []mut T) { y[global_id(0)] = x[global_id(0)][W - 1]; }
    kernel any<T, N: u32>(x: []vec<T, N>, y: []mut T) { y[global_id(0)] = x[global_id(0)][N - 1]; }
    kernel rows<T, N: u32>(x: [][N]T, y: []mut T) { y[global_id(0)] = x[global_id(0)][N - 1]; }
    kernel whole<V>(x: []V, y: []mut i16) { y[global_id(0)] = x[global_id(0)][7]; }
    kernel pairs<P>(x: []P, y: []mut i16) { y[global_id(0)] = x[global_id(0)].b; }""")
    flat = np.arange(16, dtype=np.int16)
    for kernel, x in [
        (module.eight, flat),
        (module.eight, flat.reshape(2, 8)),
        (module.eight, flat.astype(np.float32)),
        (module.named, flat),
        (module.any, flat.reshape(2, 8)),
        (module.any.specialize(N=8), flat),
        (module.rows, flat.reshape(2, 8)),
        (module.whole.specialize(V="i16x8"), flat),
        (module["whole<i16x8>"], flat.reshape(2, 8)),
    ]:
        y = np.zeros(2, x.dtype)
        kernel(x, y)
        assert_bits(y, [7, 15])
    pairs = module.pairs.specialize(P="Pair")
    pairs(flat[:4].view([("a", "i2"), ("b", "i2")]), y)
    assert_bits(y, [1, 3])
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*holds"):
        pairs(flat[:4].view([("b", "i2"), ("a", "i2")]), y)
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*size of vec<T, ?N>"):
        module.any(flat, y)
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*shape \(4, 4\)"):
        module.eight(flat.reshape(4, 4), y)


def test_a_device_can_be_given_by_name():
    x = np.arange(3, dtype=np.int8)
    for name in ("cpu", "cpu:0", "ref", "auto"):
        y = np.zeros(3, np.float32)
        convert(x, y, device=name)
        assert_bits(y, [0, 1, 2])
    buffer = kernelc.Device("cpu").allocate("f32", 3)
    convert(x, buffer, device="cpu")
    assert_bits(buffer.download(), [0, 1, 2])
    with pytest.raises(kernelc.ArgumentError, match=r"'ref'.*buffers are on 'cpu'"):
        convert(x, buffer, device="ref")


X = np.zeros(8, np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X.astype(np.float64), X.copy()), "'x' of 'reverse'.*f64.*f32"),
        ((X.astype(np.complex64), X.copy()), "'x'.*complex64"),
        ((X, np.frombuffer(bytes(32), np.float32)), "'y'.*read-only"),
        (([1.0], X.copy()), "'x'.*not list"),
        ((X.astype(ml_dtypes.int4), X.copy()), "'x'.*i4.*f32"),
        ((X,), "no argument for 'y'"),
        ((X, X), "in place"),
    ],
)
def test_errors_name_the_parameter(arguments, message):
    with pytest.raises(kernelc.ArgumentError, match=message):
        module_of("memory.kc").reverse(*arguments)


def test_views_records_and_vectors(rng):
    y = np.zeros(4, np.float32)
    convert(kernelc.view(np.uint8([0x21, 0xF8]), "i4"), y)
    assert_bits(y, [1, 2, -8, -1])

    x = f.random_codes(rng, "u8", 68).view([("scale", "f2"), ("q", "i1", 32)])
    blocks = np.zeros_like(x)
    module_of("structs.kc").reverse_blocks(x, blocks)
    assert_bits(blocks["scale"], x["scale"][::-1])
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*scale"):
        module_of("structs.kc").reverse_blocks(x.view([("d", "f2"), ("q", "i1", 32)]), blocks)

    module = kernelc.compile("kernel k(y: []mut f32x2, v: f32x2) { y[global_id(0)] += v; }")
    module.k(y, (10, 20))
    assert_bits(y, [11, 22, 2, 19])


def test_scalars_of_any_python_type():
    module = kernelc.compile("kernel k(y: []mut f64, a: u8, b: f32) { y[0] = f64(a) + f64(b); }")
    y = np.zeros(1)
    for a, b in [(3, 4), (np.int64(3), np.float64(4)), (np.array(3), ml_dtypes.bfloat16(4))]:
        y[0] = 0
        module.k(y, a, b)
        assert y[0] == 7
    for a in (256, -1, 1.5, 2**70, "3", None):
        with pytest.raises(kernelc.ArgumentError, match="'a'"):
            module.k(y, a, 0)


def test_borrowed_arrays_live_as_long_as_their_graph():
    device = kernelc.Device("cpu")
    x, y = np.arange(5, dtype=np.int32), device.allocate("f32", 5)
    with device.record() as graph:
        convert(device.borrow(x), y)
        with pytest.raises(kernelc.ArgumentError, match="borrow"):
            convert(x, y)
    x += 1
    alive = weakref.ref(x)
    del x
    graph.launch()
    assert_bits(y.download(), [1, 2, 3, 4, 5])
    assert alive() is not None
    del graph
    gc.collect()
    device.finish()
    assert alive() is None


@pytest.mark.plain
def test_host_arrays_go_only_to_a_device_that_is_named(runner):
    y = runner.device.allocate("f32", 8)
    if runner.name in ("cpu", "ref"):
        convert(X + 2, y)
        assert_bits(y.download(), X + 2)
    else:
        with pytest.raises(kernelc.ArgumentError, match=rf"'x'.*{runner.name}.*upload"):
            convert(X, y)
    convert(X + 3, y, device=runner.device)
    assert_bits(y.download(), X + 3)
