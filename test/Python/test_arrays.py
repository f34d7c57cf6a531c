"""Kernels on other libraries' arrays, with no copy."""

import gc
import weakref

import ml_dtypes
import numpy as np
import pytest

import kernelc
from harness import assert_bits, device_infos, module_of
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
    assert_bits(y, range(6))
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*not contiguous"):
        convert(Foreign(x.T), y)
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


X = np.zeros(8, np.float32)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((X.astype(np.float64), X.copy()), "'x' of 'reverse'.*f64.*f32"),
        ((X.astype(">f4"), X.copy()), "'x'.*>f4"),
        ((X.astype(np.complex64), X.copy()), "'x'.*complex64"),
        ((X, X.copy()[::2]), "'y'.*not contiguous"),
        ((X.reshape(2, 4).T, X.copy()), "'x'.*not contiguous"),
        ((X, np.frombuffer(bytes(32), np.float32)), "'y'.*read-only"),
        (([1.0], X.copy()), "'x'.*not list"),
        ((X.astype(ml_dtypes.int4), X.copy()), "'x'.*whole byte"),
        ((X,), "takes 2 arguments, not 1"),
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
def test_host_arrays_need_a_host_device(runner):
    y = runner.device.allocate("f32", 8)
    if runner.name in ("cpu", "ref"):
        convert(X + 2, y)
        assert_bits(y.download(), X + 2)
    else:
        with pytest.raises(kernelc.ArgumentError, match=rf"'x'.*{runner.name}.*upload"):
            convert(X, y)


@pytest.fixture
def cuda(request):
    if "cuda" not in [info.name for info in device_infos(request.config.option.device)]:
        pytest.skip("there is no cuda device")


@pytest.mark.parametrize("place", ["cpu", "cuda"])
def test_torch_tensors(request, place):
    torch = pytest.importorskip("torch")
    if place == "cuda":
        request.getfixturevalue("cuda")
    x = torch.nn.Parameter(torch.randn(3, 333, device=place))
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.float16):
        y = torch.zeros(1000, dtype=dtype, device=place)[1:]
        convert(x, y)
        assert torch.equal(y.float(), x.detach().flatten().to(dtype).float())
    with pytest.raises(kernelc.ArgumentError, match=r"'x'.*not contiguous"):
        convert(x.t(), y)
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*f16.*f32"):
        module_of("memory.kc").reverse(x, y)
    if place == "cuda":
        with pytest.raises(kernelc.ArgumentError, match=r"'y'.*host.*cuda:0"):
            convert(x, y.cpu())


def test_torch_streams_and_graphs(cuda):
    torch = pytest.importorskip("torch")
    x, y = (torch.zeros(1 << 20, dtype=t, device="cuda") for t in (torch.int32, torch.float32))
    convert(x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, the launch would overtake the fill.
        torch.cuda._sleep(200_000_000)
        x.fill_(3)
        convert(x, y)
        assert y.sum().item() == 3 << 20

    graph = torch.cuda.CUDAGraph()
    stream = torch.cuda.Stream()
    with torch.cuda.stream(stream):
        convert(x, y)
    with torch.cuda.graph(graph, stream=stream):
        convert(x, y)
    x.fill_(5)
    graph.replay()
    assert y.sum().item() == 5 << 20


def test_cupy_and_jax_arrays(cuda, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    cupy, jnp = pytest.importorskip("cupy"), pytest.importorskip("jax.numpy")
    with cupy.cuda.Stream(non_blocking=True):
        y = cupy.zeros(9, cupy.float32)
        convert(cupy.arange(9, dtype=cupy.int16) * 2, y)
        assert_bits(y.get(), range(0, 18, 2))
        for dtype in (jnp.bfloat16, jnp.float8_e4m3fn):
            x = jnp.arange(9).astype(dtype)
            y.fill(-1)
            convert(x, y)
            assert_bits(y.get(), range(9))
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*read-only"):
        convert(y, x)
