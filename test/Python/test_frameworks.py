"""PyTorch, CuPy and JAX themselves. test_streams.py needs neither them nor a GPU."""

import gc
import threading

import numpy as np
import pytest

import kernelc
from harness import assert_bits, device_infos, module_of

pytestmark = pytest.mark.compiler

#: Cycles for torch.cuda._sleep, about a tenth of a second.
DELAY = 200_000_000


def convert(*arguments, **options):
    module_of("convert.kc").convert(*arguments, **options)


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def cupy(cuda):
    return pytest.importorskip("cupy")


@pytest.fixture(params=["cpu", "cuda"])
def place(request):
    if request.param == "cuda":
        request.getfixturevalue("cuda")
    return request.param


@pytest.fixture
def cuda(request):
    if "cuda" not in [info.name for info in device_infos(request.config.option.device)]:
        pytest.skip("there is no cuda device")


def test_torch_tensors(torch, place):
    x = torch.nn.Parameter(torch.randn(3, 333, device=place))
    for dtype in (torch.bfloat16, torch.float8_e4m3fn, torch.float8_e5m2, torch.float16):
        y = torch.zeros(1000, dtype=dtype, device=place)[1:]
        convert(x, y)
        assert torch.equal(y.float(), x.detach().flatten().to(dtype).float())
    with pytest.raises(kernelc.ArgumentError, match=r"'y'.*f16.*f32"):
        module_of("memory.kc").reverse(x, y)
    if place == "cuda":
        with pytest.raises(kernelc.ArgumentError, match=r"'y'.*host.*cuda:0"):
            convert(x, y.cpu())


#: Each gives an input and an output of one shape, which are parts of an 8 by 8 array.
STRIDED_PAIRS = [
    lambda x: (x[1:5, 2:8:2].T, x[5:8, 4:8]),
    lambda x: (x[:, :3], x[:, 5:]),
    lambda x: (x[::2].T, x[::2].T),
]
STRIDED = """
kernel add_one<T>(x: [m, n]T, y: [m, n]mut T) {
  let (r, c) = position();
  y[r, c] = x[r, c] + 1.0;
}
kernel add_one_flat<T>(x: []T, y: []mut T) { y[global_id(0)] = x[global_id(0)] + 1.0; }
kernel add_one_wide(x: [n]f32x4, y: [n]mut f32x4) { y[global_id(0)] = x[global_id(0)] + 1.0; }
"""


def check_strides(to_library, to_numpy, pairs):
    module = module_of(STRIDED)
    start = np.arange(64, dtype=np.float32).reshape(8, 8) % 13
    cases = [(kernel, pair) for kernel in (module.add_one, module.add_one_flat) for pair in pairs]
    # These vectors are misaligned, and these have gaps between their lanes.
    cases.append((module.add_one_wide, lambda x: (x[:4, 1:5], x[4:, ::2])))
    for kernel, pair in cases:
        memory, expected = to_library(start.copy()), start.copy()
        x, y = pair(expected)
        y[...] = x + 1
        kernel(*pair(memory))
        assert_bits(to_numpy(memory), expected)
    for kernel in (module.add_one, module.add_one_flat):
        with pytest.raises(kernelc.ArgumentError, match="overlaps"):
            kernel(memory[:, :4], memory[:, 3:7])


def test_strides_of_torch(torch, place):
    check_strides(lambda x: torch.from_numpy(x).to(place), lambda x: x.cpu().numpy(), STRIDED_PAIRS)
    module = module_of(STRIDED)
    row = torch.arange(4, device=place).to(torch.float8_e4m3fn)
    for kernel in (module.add_one, module.add_one_flat):
        y = torch.zeros(4, 3, device=place).to(row.dtype).T
        version = y._version
        kernel(row.expand(3, 4), y)
        assert y.float().tolist() == [[1, 2, 3, 4]] * 3
        assert y._version > version
        with pytest.raises(kernelc.ArgumentError, match=r"'y'.*overlap itself"):
            kernel(y, row.expand(3, 4))
    x = torch.arange(12.0, device=place).reshape(3, 4)
    borrowed = kernelc.Device(place).borrow(x.T[1:])
    assert (borrowed.shape, borrowed.strides) == ((3, 3), (1, 4))
    assert borrowed.download().tolist() == x.T[1:].tolist()


def test_strides_in_a_cuda_graph(cuda, torch):
    module, x, y = module_of(STRIDED), *torch.zeros(2, 64, 64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        module.add_one_flat(x.T[:32], y[:, :32].T)
        module.add_one(x[:, 32:], y[:, 32:])
    x.normal_()
    graph.replay()
    assert torch.equal(y, x + 1)


def test_strides_of_cupy(cupy):
    pairs = [*STRIDED_PAIRS, lambda x: (x[3::-1], x[4:, ::-1])]
    with cupy.cuda.Stream(non_blocking=True):
        check_strides(cupy.asarray, lambda x: x.get(), pairs)


def test_strides_of_any_library_on_the_gpu(cupy):
    class Foreign:
        def __init__(self, array):
            self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__

        __dlpack__ = None

    module, x = module_of(STRIDED), cupy.arange(12, dtype=cupy.float32).reshape(3, 4)
    for kernel in (module.add_one, module.add_one_flat):
        y = cupy.zeros((4, 6), cupy.float32)
        kernel(Foreign(x.T), Foreign(y[:, ::2]))
        assert_bits(y.get()[:, ::2], x.get().T + 1)
        assert not y.get()[:, 1::2].any()


def test_strides_beside_jax_and_numpy(cupy, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jnp = pytest.importorskip("jax.numpy")
    x = np.arange(12, dtype=np.float32).reshape(3, 4)
    for given, device in [(jnp.asarray(x), None), (x, "cuda")]:
        y = cupy.zeros((4, 3), cupy.float32)
        module_of(STRIDED).add_one(given, y.T, device=device)
        assert_bits(y.get().T, x + 1)


def test_torch_streams_and_graphs(cuda, torch):
    x, y = (torch.zeros(1 << 20, dtype=t, device="cuda") for t in (torch.int32, torch.float32))
    convert(x, y)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        # On any other stream, the launch would overtake the fill.
        torch.cuda._sleep(DELAY)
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


def test_negated_and_conjugated_views(torch, place):
    z = torch.tensor([1 + 2j], device=place)
    negated, y = z.conj().imag, torch.zeros(1, device=place)
    assert negated.is_neg()
    device = kernelc.Device(place)
    for misuse in (
        lambda: convert(negated, y),
        lambda: convert(y, negated),
        lambda: device.borrow(negated),
        lambda: convert(kernelc.view(z.conj(), "f32"), y.repeat(2)),
    ):
        with pytest.raises(kernelc.ArgumentError, match=r"resolve_(neg|conj)"):
            misuse()
    assert_bits(device.upload(negated).download(), [-2])


def test_tensors_without_storage(torch, place):
    from torch._subclasses import FakeTensorMode

    def with_storage_of(size):
        whole = torch.ones(4096, device=place)
        part = whole[1024:1032]
        whole.untyped_storage().resize_(size)
        return part

    with FakeTensorMode():
        fake = torch.ones(16)[8:]
    y, device = torch.zeros(8, device=place), kernelc.Device(place)
    sparse = y.to_sparse()
    for x in (with_storage_of(0), with_storage_of(4100), y.to("meta")[1:], fake, sparse):
        for misuse in (lambda x: convert(x, y), device.upload, device.borrow):
            with pytest.raises(kernelc.ArgumentError, match=r"storage|not (dense|contiguous)"):
                misuse(x)
    for transform in (torch.vmap, torch.func.functionalize):
        with pytest.raises(kernelc.ArgumentError, match="storage"):
            transform(lambda x: convert(x[1:], y) or x)(torch.ones(9, 9, device=place))


def test_a_borrowed_tensor_keeps_its_memory_or_is_refused(torch, place):
    x = torch.arange(1 << 16, device=place)
    buffer = kernelc.Device(place).borrow(x)
    x.data = torch.zeros_like(x)
    torch.full_like(x, 7)
    assert_bits(buffer.download(), range(1 << 16))
    buffer = buffer.device.borrow(x)
    x.untyped_storage().resize_(0)
    with pytest.raises(kernelc.ArgumentError, match="resized"):
        buffer[8:].fill(1)


def test_autograd_notices_every_write(torch, place):
    device, x = kernelc.Device(place), torch.ones(4, device=place)

    def replayed(saved):
        with device.record() as graph:
            convert(device.borrow(x), device.borrow(saved))
        return graph.launch

    def gradient_after(prepare):
        weight = torch.ones(4, device=place, requires_grad=True)
        saved = torch.full((4,), 3.0, device=place)
        action = prepare(saved)
        loss = (weight * saved).sum()
        action()
        loss.backward()
        return weight.grad.tolist()

    for write in (
        lambda saved: lambda: convert(x, saved),
        lambda saved: lambda: convert(x[2:], kernelc.view(saved[2:], "u32")),
        lambda saved: lambda: convert(x, device.borrow(saved)),
        lambda saved: lambda: device.borrow(saved)[1:].fill(0),
        lambda saved: lambda: device.borrow(saved).write([1, 2, 3, 4]),
        lambda saved: lambda: device.borrow(saved).write(device.borrow(x)),
        replayed,
    ):
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            gradient_after(write)
    for read in (
        lambda saved: lambda: convert(saved, x),
        lambda saved: lambda: module_of("convert.kc").convert.prepare(x, saved),
        lambda saved: lambda: device.borrow(saved).download(),
    ):
        assert gradient_after(read) == [3] * 4
    with torch.inference_mode():
        y = torch.zeros(4, device=place)
        convert(x, y)
    assert y.tolist() == [3] * 4


@pytest.mark.filterwarnings("ignore:.*torch.jit.trace")
def test_tracing_is_refused_except_through_a_custom_op(torch):
    from torch.fx.experimental.proxy_tensor import make_fx

    def direct(x):
        y = torch.zeros_like(x)
        convert(x, y)
        return y

    class Direct(torch.nn.Module):
        def forward(self, x):
            return direct(x)

    x = torch.ones(3)
    tracers = [
        lambda function: make_fx(function)(x),
        lambda function: make_fx(function, pre_dispatch=True)(x),
        lambda function: make_fx(function, tracing_mode="fake")(x),
        lambda function: torch.jit.trace(function, x),
    ]
    for trace in [*tracers, lambda _: torch.export.export(Direct(), (x,), strict=False)]:
        with pytest.raises(kernelc.ArgumentError, match=r"tracing|Tensor has no storage"):
            trace(direct)

    operator = torch.library.custom_op(
        "kernelc_test::copy", direct, mutates_args=(), schema="(Tensor x) -> Tensor"
    )
    operator.register_fake(torch.empty_like)
    for trace in tracers:
        assert trace(lambda x: operator(x))(x * 5).tolist() == [5] * 3  # noqa: PLW0108
    with torch.device("cpu"):
        assert direct(x).tolist() == [1] * 3


def test_upload_takes_tensors_of_every_type(torch, place):
    device = kernelc.Device("cpu")
    x = torch.tensor([[1, 2, 3], [4, 6, 8]], device=place)
    for dtype, name in [(torch.bfloat16, "bf16"), (torch.float8_e4m3fn, "f8e4m3")]:
        buffer = device.upload(x.to(dtype).t())
        assert (buffer.type, buffer.download().tolist()) == (name, [[1, 4], [2, 6], [3, 8]])
        buffer.write(x.to(dtype))
        assert buffer.download().tolist() == [[1, 2], [3, 4], [6, 8]]
    assert_bits(device.upload(torch.nn.Parameter(x.float())[0, 1]).download(), [2])
    y = torch.zeros(6, device=place)
    convert(x, y, device=y.device)
    assert y.tolist() == [1, 2, 3, 4, 6, 8]


def test_recipes_in_a_cuda_graph(cuda, torch):
    def scan_in_graph(length):
        x = torch.zeros(length, dtype=torch.int32, device="cuda")
        y, graph = torch.zeros_like(x), torch.cuda.CUDAGraph()
        # With no warm-up, and from a module that does not outlive the capture.
        scan = kernelc.compile('import "std/scan.kc";').inclusive_scan
        with torch.cuda.graph(graph):
            scan(x, y)
            scan(y, x)
        return graph, x, y

    graphs = [scan_in_graph(length) for length in (100_000, 30_000_000)]
    gc.collect()
    # These would outgrow, free and overwrite any scratch that the graphs shared with them.
    with torch.cuda.stream(torch.cuda.graph.default_capture_stream):
        keys = torch.randint(1 << 30, (40_000_000,), dtype=torch.int32, device="cuda")
        kernelc.std.sort(keys)
    for graph, x, _ in 2 * graphs:
        expected = x.random_(3).cumsum(0).cumsum(0).int()
        graph.replay()
        assert torch.equal(x, expected)
    assert torch.equal(keys, keys.sort().values)


def test_a_destroyed_graph_gives_its_scratch_back(cuda, torch):
    keys = torch.zeros(1 << 27, dtype=torch.int32, device="cuda")
    free = []
    for _ in range(6):
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            kernelc.std.sort(keys)
        graph.replay()
        torch.cuda.synchronize()
        free.append(torch.cuda.mem_get_info()[0])
    assert free[1] - free[-1] < 2 * keys.nbytes


def test_a_capture_survives_what_cannot_be_in_it(cuda, torch):
    device, other = kernelc.Device("cuda"), kernelc.Device("cuda")
    x, graph = torch.ones(8, device="cuda"), torch.cuda.CUDAGraph()
    y, large = torch.zeros_like(x), [where.allocate("u8", 1 << 24) for where in (device, other)]
    printing = kernelc.compile('@grid(1) kernel k(x: []f32) { print("{}", x[0]); }').k
    with torch.cuda.graph(graph):
        middle = device.allocate("f32", 8)
        convert(x, middle)
        for misuse in (middle.download, device.finish, lambda: printing(x)):
            with pytest.raises(kernelc.ArgumentError, match="being captured"):
                misuse()
        large.clear()
        convert(middle, device.borrow(y))
    del middle, misuse, device
    x.fill_(4)
    graph.replay()
    assert y.tolist() == [4] * 8


def test_a_call_is_ordered_with_both_libraries(cupy, torch):
    x, y = torch.zeros(1 << 20, device="cuda"), cupy.zeros(1 << 20, cupy.float32)
    convert(x, y)
    float(y.max())
    theirs = cupy.cuda.Stream(non_blocking=True)
    with torch.cuda.stream(torch.cuda.Stream()), theirs:
        torch.cuda._sleep(DELAY)
        x.fill_(3)
        convert(x, y)
        assert float(y.min()) == 3
        kernel = kernelc.compile(
            "kernel k(y: []mut f32, x: []f32) { y[global_id(0)] = x[global_id(0)]; }"
        ).k
        kernel.prepare(x, y)
        with torch.cuda.stream(torch.cuda.ExternalStream(theirs.ptr)):
            torch.cuda._sleep(DELAY)
        y.fill(5)
        kernel(x, y)
        assert x.min().item() == 5


def test_threads_on_cupys_per_thread_stream(cupy):
    wrong = []

    def scan(value):
        with cupy.cuda.Stream.ptds:
            x = cupy.full(1 << 22, value, cupy.int32)
            outputs = [cupy.empty_like(x) for _ in range(40)]
            for y in outputs:
                kernelc.std.inclusive_scan(x, y)
            expected = cupy.cumsum(x, dtype=cupy.int32)
            wrong.append(sum(not bool((y == expected).all()) for y in outputs))

    threads = [threading.Thread(target=scan, args=[value]) for value in range(1, 5)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert wrong == [0] * 4


def test_a_device_outlives_cupys_streams(cupy):
    device = kernelc.Device("cuda")
    y = device.allocate("f32", 5)
    for value in range(20):
        with cupy.cuda.Stream(non_blocking=True):
            x = cupy.full(5, value, cupy.int16)
            convert(x, y)
            convert(x, cupy.zeros(5))
            assert_bits(device.upload(x).download(), [value] * 5)
        gc.collect()
        assert_bits(y.download(), [value] * 5)


def test_recipes_in_cupys_graph(cupy):
    x, y = cupy.zeros((2, 1 << 20), cupy.int32)
    with cupy.cuda.Stream() as stream:
        stream.begin_capture()
        kernelc.std.inclusive_scan(x, y)
        graph = stream.end_capture()
        x.fill(1)
        graph.launch()
        assert_bits(y.get(), np.arange(1, x.size + 1, dtype=np.int32))
