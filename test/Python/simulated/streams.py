"""CUDA streams and capture. The simulator faults where two streams use memory in no order."""

import ctypes
import gc
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import kernelc
from harness.tuning import digest, store
from Python.simulated.libraries import (
    CuPyArray,
    ExternalStream,
    Graph,
    Stream,
    Tensor,
    cuda,
    driver,
)

SOURCE = """
kernel add(x: []u32, y: []mut u32) { y[global_id(0)] = x[global_id(0)] + 1; }
recipe add_twice(x: []u32, y: []mut u32) {
  let middle = scratch<u32>(len(x));
  add(x, middle);
  add(middle, y);
}
@grid(1) kernel checks(x: []u32) { assert(x[0] < 9); }
"""
module = kernelc.compile(SOURCE)
on_cupy, on_torch = CuPyArray.current, Tensor.current
#: PyTorch never destroys a stream.
torch_streams = [Stream() for _ in range(2)]


@pytest.fixture(autouse=True)
def no_faults():
    yield
    gc.collect()
    assert driver.simulatorTakeFaultCount() == 0


def synchronize(*streams):
    for stream in streams:
        cuda("cuStreamSynchronize", stream.ptr)


def in_thread(action):
    results = []
    thread = threading.Thread(target=lambda: results.append(action()))
    thread.start()
    thread.join()
    return results[0]


def test_the_simulator_notices_misuse():
    stream, x = Stream(), CuPyArray([1])
    with on_cupy(stream), pytest.raises(RuntimeError, match="in no order"):
        x.set([2])
    with Graph().capture(stream), pytest.raises(RuntimeError, match="not permitted"):
        CuPyArray([1])
    handle = stream.ptr
    del stream
    with pytest.raises(RuntimeError, match="destroyed"):
        synchronize(ExternalStream(handle))
    assert driver.simulatorTakeFaultCount() == 3


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_captured_recipe_has_scratch_and_code_of_its_own(is_warm):
    stream, elsewhere, graph = *torch_streams, Graph()
    with on_torch(stream):
        x, y, large, larger = (Tensor(range(size)) for size in (64, 64, 640, 640))
        add_twice = kernelc.compile(SOURCE).add_twice
        if is_warm:
            add_twice(x, y)
        before = driver.simulatorAllocationCount()
        with graph.capture(stream):
            add_twice(x, y)
            add_twice(y, x)
        assert driver.simulatorAllocationCount() == before + 1
        del add_twice
        gc.collect()
        synchronize(stream)
        # These are in no order with the replays, and the larger replaces the device's scratch.
        for pair in [(Tensor(range(64)), Tensor(range(64))), (large, larger)]:
            module.add_twice(*pair)
            graph.replay(elsewhere)
    with on_torch(elsewhere):
        assert x.tolist() == list(range(8, 72))
    device = kernelc.Device("cuda")
    before = driver.simulatorAllocationCount()
    graph.destroy()
    device.finish()
    assert driver.simulatorAllocationCount() == before - 1


def test_a_graph_outlives_the_buffers_and_device_that_it_uses():
    stream, graph, device = Stream(), Graph(), kernelc.Device("cuda")
    with on_cupy(stream):
        x, y = CuPyArray([1, 2]), CuPyArray([0, 0])
        middle = device.allocate("u32", 2)
        with device.record() as ours:
            module.add(middle, device.borrow(y))
        with graph.capture(stream):
            module.add(x, middle)
            ours.launch()
        assert y.tolist() == [0, 0]
        address = middle.address
        del middle, ours
        assert device.allocate("u32", 2).address != address
        del device
        graph.replay(stream)
        assert y.tolist() == [3, 4]


def test_a_capture_survives_what_cannot_be_in_it():
    stream, graph = Stream(), Graph()
    device, other = kernelc.Device("cuda"), kernelc.Device("cuda")
    large = [where.allocate("u8", 1 << 21) for where in (device, other)]
    with on_cupy(stream):
        x, y = CuPyArray([1]), device.allocate("u32", 1)
        with graph.capture(stream):
            module.add(x, y)
            for misuse in (
                y.download,
                lambda: y.write([1]),
                device.finish,
                lambda: device.time(int),
                lambda: module.checks(x),
            ):
                with pytest.raises(kernelc.ArgumentError, match="being captured"):
                    misuse()
            large.clear()
        graph.replay(stream)
    assert y.download().tolist() == [2]


@pytest.mark.parametrize("is_shared", [False, True])
def test_threads_on_the_per_thread_stream(is_shared):
    device = kernelc.Device("cuda") if is_shared else None
    everyone = threading.Barrier(3)

    def work(wait):
        with on_cupy(Stream(2)):
            x, y = CuPyArray([1, 2]), CuPyArray([0, 0])
            module.add_twice(x, y, device=device)
            wait()
            return y.tolist()

    # Threads that live at once, and then threads that may each get the id of the last.
    results = []
    threads = [
        threading.Thread(target=lambda: results.append(work(lambda: everyone.wait(30))))
        for _ in range(3)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    results += [in_thread(lambda: work(int)) for _ in range(3)]
    assert results == [[3, 4]] * 6


@pytest.mark.parametrize("kinds", [(Tensor, CuPyArray), (CuPyArray, Tensor)])
@pytest.mark.parametrize("is_borrowed", [False, True])
def test_a_call_is_ordered_with_both_libraries(kinds, is_borrowed):
    device = kernelc.Device("cuda")
    with on_torch(torch_streams[0]), on_cupy(Stream()):
        x, y = kinds[0]([1, 2]), kinds[1]([0, 0])
        arguments = [device.borrow(array) if is_borrowed else array for array in (x, y)]
        for values in ([3, 4], [5, 6]):
            x.set(values)
            y.set([0, 0])
            module.add(*arguments)
            assert y.tolist() == [value + 1 for value in values]


@pytest.mark.parametrize("kind", [CuPyArray, Tensor])
def test_verify_reads_in_the_order_of_the_stream_and_stays_out_of_a_capture(kind):
    stream, graph = torch_streams[0], Graph()
    with kind.current(stream):
        x, y = kind([1, 2]), kind([0, 0])
        module.add(x, y)
        assert kernelc.verify(module.add_twice, y, x) == {"cuda": "equal bits"}
        with graph.capture(stream):
            module.add(y, x)
            with pytest.raises(kernelc.ArgumentError, match="being captured"):
                kernelc.bench(module.add, x, y)
        assert x.tolist() == [1, 2]
        graph.replay(stream)
        assert x.tolist() == [3, 4]


def test_a_mixed_call_goes_into_the_capture():
    graph, stream = Graph(), torch_streams[0]
    with on_torch(stream):
        x, y = CuPyArray([1]), Tensor([0])
        with graph.capture(stream):
            module.add(x, y)
        assert y.tolist() == [0]
        graph.replay(stream)
        assert y.tolist() == [2]


@pytest.mark.parametrize(
    ("kind", "is_lent"), [(CuPyArray, False), (CuPyArray, True), (Tensor, True)]
)
def test_a_device_never_uses_a_destroyed_stream(kind, is_lent):
    device = kernelc.Device("cuda")
    y = device.allocate("u32", 1)
    for value in range(3):
        stream = Stream()
        with kind.current(ExternalStream(stream.ptr) if is_lent else stream):
            x = kind([value])
            module.add(x, y)
            borrowed = device.borrow(x)
        del stream
        assert y.download().tolist() == [value + 1]
        assert borrowed.download().tolist() == [value]


def test_a_graph_keeps_the_stream_of_its_device():
    device = kernelc.Device("cuda", stream=Stream())
    x, y = device.upload([1], "u32"), device.allocate("u32", 1)
    with device.record() as graph:
        module.add(x, y)
    address = y.address
    del device, x, y
    graph.launch()
    assert ctypes.c_uint32.from_address(address).value == 2


def test_short_lived_streams_do_not_pile_up_devices():
    counts = []
    for _ in range(6):
        with on_cupy(Stream()):
            x, y = CuPyArray([1]), CuPyArray([0])
            before = driver.simulatorAllocationCount()
            module.add_twice(x, y)
            counts.append(driver.simulatorAllocationCount() - before)
            assert y.tolist() == [3]
    assert sum(counts[3:]) == 0


def test_a_strided_array_of_another_library_is_copied_on_the_device():
    class EveryOther:
        def __init__(self, array, start):
            words = (ctypes.c_uint32 * array.shape[0]).from_address(array.address)
            self.values = np.ctypeslib.as_array(words)[start::2]
            self.__dlpack_device__ = array.__dlpack_device__

        def __dlpack__(self, **_):
            return self.values.__dlpack__()

    memory = CuPyArray([1, 0, 3, 0, 5, 0])
    module.add(EveryOther(memory, 0), EveryOther(memory, 1))
    assert memory.tolist() == [1, 2, 3, 4, 5, 6]


def test_writes_bump_a_tensors_version():
    device, x, y = kernelc.Device("cuda"), Tensor([1]), Tensor([0])
    with device.record() as graph:
        module.add(device.borrow(x), device.borrow(y))
    module.add.prepare(x, y)
    assert (x.version, y.version) == (0, 0)
    module.add(x, y, device=device)
    graph.launch()
    device.borrow(y)[:1].fill(0)
    assert (x.version, y.version) == (0, 3)


def test_a_capture_runs_no_trial_of_a_tuned_kernel(tmp_path, monkeypatch):
    monkeypatch.delenv("KERNELC_CACHE", raising=False)
    monkeypatch.setenv("KERNELC_CACHE_DIR", str(tmp_path))
    # The two differ only for a 0, which neither the made-up data nor the first launch has.
    source = """kernel k<N: u32 = 1>(x: []u32, y: []mut u32) {
      y[global_id(0)] = select(x[global_id(0)] == 0, N, 9);
    }"""
    info = kernelc.Device("cuda").info
    device = {key: getattr(info, key) for key in ("target", "description", "arch")}
    result = {"kernel": "k", "arguments": {}, "constants": {"N": "4"}}
    store(tmp_path / "tuned", source=digest([source]), **result, **device)
    kernel, stream, graph = kernelc.compile(source).k, torch_streams[0], Graph()
    with on_torch(stream):
        ones, zero, zeros, checked, new = map(Tensor, ([1], [0], [0, 0], [0], [0, 0]))
        kernel(ones, checked)
        with graph.capture(stream):
            kernel(zero, checked)
            kernel(zeros, new)
        graph.replay(stream)
        assert (checked.tolist(), new.tolist()) == ([4], [1, 1])
    graph.destroy()


def test_an_output_for_a_library_that_is_known_only_by_dlpack():
    class Foreign:
        def __init__(self, buffer):
            self.buffer, self.dtype = buffer, buffer.type

        def __dlpack__(self, **options):
            return self.buffer.__dlpack__(**options)

        def __dlpack_device__(self):
            return self.buffer.__dlpack_device__()

        def __array_namespace__(self):
            return SimpleNamespace(from_dlpack=Foreign)

    source = "kernel k(x: [n]u32, y: [n]mut u32) { y[position()] += 2 * x[position()]; }"
    y = kernelc.compile(source).k(Foreign(kernelc.Device("cuda").upload([1, 2], "u32")))
    assert y.__dlpack_device__() == (2, 0)
    assert y.buffer.download().tolist() == [2, 4]
