"""Modules, kernels, buffers and errors, as the Python package presents them."""

import copy
import os
import pickle
import subprocess
import sys
import threading

import numpy as np
import pytest

import kernelc
from harness import BUILD, ROOT, assert_bits, module_of, required_module

pytestmark = pytest.mark.compiler

FILL = "kernel fill<T, N: u32 = 1>(y: []mut T) { y[global_id(0)] = T(N); }"


def python(*arguments, **environment):
    environment = os.environ | environment
    return subprocess.check_output([sys.executable, *arguments], env=environment, text=True)


def test_modules_list_and_specialise_their_kernels():
    module = kernelc.compile(FILL)
    assert list(module) == ["fill"]
    assert module.fill.parameters == [("y", "T", True, True, (), None)]
    assert module.fill.specialize(N=7).specialize(np.float16).name == "fill<f16,7>"
    y = np.zeros(2, np.int8)
    module["fill<i8,3>"](y)
    assert_bits(y, [3, 3])
    with pytest.raises(AttributeError, match="fill"):
        _ = module.absent


def test_grids():
    fill, y = kernelc.compile(FILL).fill, np.zeros(4, np.uint8)
    fill(y, grid=np.int64(1))
    fill.specialize(N=2)(y[2:], grid=[1, 1])
    assert_bits(y, [1, 0, 2, 0])
    for grid in (-1, (), (1, 1, 1, 1), (2**32,), (1.5,)):
        with pytest.raises(kernelc.ArgumentError, match="grid"):
            fill(y, grid=grid)


def test_each_failure_has_its_exception():
    with pytest.raises(kernelc.CompileError, match=r"my\.kc:1:\d+: error"):
        kernelc.compile("kernel k(y: []mut u32) { y[0] = z; }", name="my.kc").k(np.zeros(1, "u4"))
    with pytest.raises(kernelc.BundleError):
        kernelc.compile(kernelc.bundle([module_of("axpy.kc").axpy], "wgsl")[:-9])
    with pytest.raises(kernelc.ArgumentError, match="abacus"):
        kernelc.Device("abacus")
    with pytest.raises(kernelc.NoDeviceError):
        kernelc.Device("cuda:99")
    with pytest.raises(kernelc.CheckError):
        kernelc.compile(FILL).fill(np.zeros(1, "u4"), grid=2, device=kernelc.Device(check=True))
    with pytest.raises(FileNotFoundError):
        kernelc.load("absent.kc")


MISUSES = """
    kernelc.compile(3)
    kernelc.compile(None)
    kernelc.compile("\\ud800")
    kernelc.compile(FILL, name=3)
    kernelc.compile(FILL, include=3)
    kernelc.compile(FILL, fp="quick")
    kernelc.compile(FILL, remarks="yes")
    kernelc.compile(FILL, colour=1)
    kernelc.compile()
    kernelc.load(None)
    kernelc.load("absent.kc")
    kernelc.load("/")
    kernelc.load("a\\0b")
    kernelc.bundle(fill, "cpu")
    kernelc.bundle([3], "cpu")
    kernelc.bundle([fill], 3)
    kernelc.dtype(3)
    kernelc.dtype(None)
    kernelc.dtype("f33")
    kernelc.dtype("f32\\0x")
    kernelc.dtype(object)
    kernelc.view(y, 3)
    kernelc.devices(True)
    kernelc.std.absent
    kernelc.Device(3)
    kernelc.Device("cpu\\0x")
    kernelc.Device("cpu", threads="many")
    kernelc.Device("cpu", threads=-1)
    kernelc.Device("cpu", without=3)
    kernelc.Device("cpu", stream="main")
    kernelc.Device("cpu", stream=-1)
    kernelc.Graph().launch()
    module.absent
    module[3]
    module[[]]
    fill(y, y=y)
    fill(y, grid="x")
    fill(y, grid=1.5)
    fill(y, grid=object())
    fill(y, grid=np.ones((1, 1)))
    fill(y, device=3)
    fill(y, device="abacus")
    fill(None)
    fill(kernelc.view([1], "u8"))
    fill(kernelc.view(np.array([None]), "u8"))
    fill(np.array(["a"]))
    fill(np.zeros(1, "M8[s]"))
    fill.prepare(y, colour=1)
    fill.specialize(3)
    fill.specialize(T=[])
    fill.specialize(T=None)(y)
    fill.with_mode([])
    fill.compile(None)
    fill.compile("wgsl", emit=[])
    device.allocate("f32", 1.5)
    device.allocate("f32", "3")
    device.allocate(None, 3)
    device.allocate("f32", 1 << 63)
    device.upload(None, "f32")
    device.upload(["1"], "f32")
    device.upload([None], "f32")
    device.upload([1.5], "i32")
    device.upload([1j], "f32")
    device.upload([10**400], "f32")
    device.upload([1], "P{a:u8,b:u8}")
    device.upload([{1: 2}], "P{a:u8}")
    device.upload(memoryview(bytes(8))[::2], "u8")
    device.borrow(None)
    device.borrow(buffer)
    device.time(3)
    buffer[0]
    buffer["a":]
    buffer[1.5:]
    buffer.__setitem__(slice(1), 0)
    buffer.view(3)
    buffer.fill("1")
    buffer.fill(None)
    buffer.write(3)
    pickle.dumps(buffer)
    copy.deepcopy(device)
"""


def test_every_misuse_raises_our_error():
    module, device = kernelc.compile(FILL), kernelc.Device("cpu")
    names = {"module": module, "fill": module.fill, "device": device, "copy": copy}
    names |= {"buffer": device.allocate("f32", 4), "y": np.zeros(4, np.float32)}
    outcomes = {}
    for line in MISUSES.strip().splitlines():
        try:
            outcomes[line.strip()] = eval(line, globals() | names)
        except kernelc.Error:
            pass
        except Exception as error:
            outcomes[line.strip()] = error
    assert outcomes == {}


def test_errors_of_timed_work_are_its_own():
    with pytest.raises(ValueError, match="invalid literal") as caught:
        kernelc.Device("cpu").time(lambda: int("x"))
    assert not isinstance(caught.value, kernelc.Error)


def test_prints_go_to_pythons_stdout(capsys):
    kernelc.compile('@grid(1) kernel k(a: i32) { print("a is {}", a); }').k(-5)
    assert "a is -5" in capsys.readouterr().out


def test_buffers_take_arrays_lists_and_bytes():
    device = kernelc.Device("cpu")
    assert_bits(
        device.upload(np.arange(6, dtype=">i2").reshape(2, 3).T).download(),
        [[0, 3], [1, 4], [2, 5]],
    )
    assert_bits(device.upload([1, -8, 7], "i4").view("u4").download(), [1, 8, 7])
    assert_bits(np.asarray(device.upload(b"\x80\x3f", "bf16")), [1])
    # One rounding; through f32 it would be 1.
    assert_bits(device.upload([1 + 2**-8 + 2**-40], "bf16").download(), [1 + 2**-7])
    for values, type in [([1.0], None), ([300], "u8"), (np.zeros(1), "f32"), (b"abc", "u16")]:
        with pytest.raises(kernelc.ArgumentError):
            device.upload(values, type)
    with pytest.raises(kernelc.ArgumentError, match=r"2 elements.* 3 "):
        device.allocate("u8", 2).write([1, 2, 3])


def test_bundles_run_with_the_runtime_alone(tmp_path):
    fill = kernelc.compile(FILL).fill
    kernels = [fill.specialize(T=type, N=9) for type in ("u8", "f16")]
    (tmp_path / "fill.kcb").write_bytes(kernelc.bundle(kernels, ["cpu", "spirv"]))
    script = f"""
import kernelc, numpy
y = numpy.zeros(2, "f2")
kernelc.load({str(tmp_path / "fill.kcb")!r}).fill(y)
print(y, kernelc.has_compiler)
"""
    library = str(BUILD / "lib/libkernelc-runtime.so.0")
    assert python("-c", script, KERNELC_LIBRARY=library) == "[9. 9.] False\n"


def test_modules_and_kernels_pickle():
    module = kernelc.compile(FILL, fp="exact")
    kernel = pickle.loads(pickle.dumps(module.fill.specialize(N=4)))
    y = np.zeros(2, np.float32)
    kernel(y)
    assert_bits(y, [4, 4])
    assert pickle.loads(pickle.dumps(module)) is pickle.loads(pickle.dumps(module))


def test_dask_example():
    required_module("distributed")
    assert "in worker processes: True" in python(ROOT / "docs/examples/dask_quantize.py")


def test_other_threads_run_during_a_launch():
    """The kernel ends only once another Python thread has seen it start and has answered."""
    wait = kernelc.compile("""@grid(1) kernel wait(flags: []mut u32) {
      atomic_store(flags[0], 1);
      var tries: u32 = 0xffffffff;
      while atomic_load(flags[1]) == 0 && tries > 0 { tries -= 1; }
      atomic_store(flags[2], atomic_load(flags[1]));
    }""").wait
    flags = np.zeros(3, np.uint32)
    launcher = threading.Thread(target=wait, args=[flags])
    launcher.start()
    while launcher.is_alive() and not flags[0]:
        launcher.join(0.001)
    flags[1] = 7
    launcher.join()
    assert flags[2] == 7


def test_launches_leak_no_references():
    x, y = np.ones(3, np.float32), np.zeros(3, np.float16)
    convert = module_of("convert.kc").convert
    convert(x, y)
    before = [sys.getrefcount(value) for value in (x, y, x.dtype)]
    for _ in range(100):
        convert(x, y)
    assert [sys.getrefcount(value) for value in (x, y, x.dtype)] == before


def test_timing():
    device = kernelc.Device("cpu")
    y = device.allocate("u32", 1 << 16)
    assert device.time(lambda: y.fill(3)) > 0
    assert_bits(y[-2:].download(), [3, 3])
