"""Forks, Ctrl-C and the interpreter's exit. Each test has a process of its own."""

import signal
import subprocess
import sys

import pytest

pytestmark = pytest.mark.compiler

PRELUDE = '''
import os, signal, sys, threading, time, kernelc, numpy as np
# A shell has its background jobs ignore Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)
module = kernelc.compile("""
kernel count(y: []mut u32) { y[global_id(0)] += 1; }

// Every work-item spins until flags[1] is set.
kernel spin(flags: []mut u32) {
  atomic_store(flags[0], 1);
  while atomic_load(flags[1]) == 0 {}
}

// Each loop is short, since some drivers end long ones.
kernel churn(y: []mut u32) {
  var x = global_id(0);
  for i in 0..60000 { x = (x ^ (x >> 7)) * 2654435761 + i; }
  y[global_id(0)] = x;
}""")

def when_started(flags, action):
    def wait():
        while not flags[0]:
            time.sleep(0.001)
        action()
    thread = threading.Thread(target=wait)
    thread.start()
    return thread

def counts(device):
    y = device.allocate("u32", 100_000)
    module.count(y)
    return bool((y.download() == 1).all())

def in_child(action):
    """The child leaves through the interpreter's own exit."""
    sys.stdout.flush()
    child = os.fork()
    if child == 0:
        signal.alarm(40)
        action()
        sys.exit()
    assert os.waitpid(child, 0)[1] == 0
'''


def run(script, status=0):
    result = subprocess.run(
        [sys.executable, "-Wignore", "-c", PRELUDE + script],
        capture_output=True,
        text=True,
        timeout=100,
        check=False,
    )
    assert result.returncode == status, result.stderr
    return result.stdout.splitlines()


@pytest.mark.plain
def test_a_forked_child_works_or_is_refused(runner):
    lines = run(f"""
device = kernelc.Device({runner.name!r})
y = device.allocate("u32", 100_000)
with device.record() as graph:
    module.count(y)
graph.launch()
def child():
    for attempt in (lambda: counts(device), lambda: counts(kernelc.Device({runner.name!r}))):
        try:
            print(attempt())
        except kernelc.DeviceError as error:
            print("fork" in str(error) and "refused")
    fresh = kernelc.compile("kernel k(y: []mut u8) {{ y[0] = 1; }}", cache=False)
    if device.info.name != "ref":
        fresh.k.compile(device.info.target)
    print(counts(kernelc.Device("auto")) if not device.info.is_gpu else True)
in_child(child)
print(counts(device), y.download().sum())
""")
    inherited = "True" if runner.name in ("cpu", "ref") else "refused"
    opened = "refused" if runner.name in ("cuda", "vulkan", "opencl") else "True"
    assert lines == [inherited, opened, "True", "True 100000"]


def test_a_fork_while_other_threads_launch_and_compile():
    lines = run("""
device, flags = kernelc.Device("cpu"), np.zeros(2, np.uint32)
def compile_until_stopped():
    while not flags[1]:
        module.count.compile("ptx")
        kernelc.compile("kernel k(y: []mut u8) { y[0] = 1; }", cache=False).k.compile("cpu")
threads = [
    threading.Thread(target=lambda: module.spin(flags, device=device)),
    threading.Thread(target=compile_until_stopped),
]
for thread in threads:
    thread.start()
when_started(flags, int).join()
def child():
    try:
        counts(device)
    except kernelc.DeviceError as error:
        print(error)
    y = np.zeros(3, np.uint32)
    module.count(y)
    print(y)
in_child(child)
flags[1] = 1
""")
    assert lines == ["another thread was using this device at a fork; open it again", "[1 1 1]"]


@pytest.mark.parametrize(
    "work",
    [
        "module.count(y)",
        "module.spin(y)",
        "module.spin(y, device='ref')",
        "module.count(np.ma.array(y))",
        "kernelc.compile('kernel k(y: []mut u32) { y[0] = 1; }', cache=False).k(y)",
    ],
    ids=["short", "endless", "endless-ref", "calling-python", "compiling"],
)
def test_exit_while_daemon_threads_launch(work):
    script = f"""
def forever(y):
    while True:
        {work}
arrays = np.zeros((2, 1000), np.uint32)
for y in arrays:
    threading.Thread(target=forever, args=[y], daemon=True).start()
while not arrays.any():
    time.sleep(0.001)
class Slow:
    def __del__(self, sleep=time.sleep):
        sleep(0.05)
# The threads ask for the GIL while the interpreter destroys this.
sys.modules["slow"] = Slow()
sys.exit(7)
"""
    run(script, status=7)


@pytest.mark.parametrize(
    ("name", "grid"), [("cpu", 1), ("cpu", 1 << 20), ("ref", 1)], ids=["alone", "pool", "ref"]
)
def test_ctrl_c_stops_an_endless_kernel(name, grid):
    lines = run(f"""
device = kernelc.Device({name!r}, threads=3)
for _ in range(2):
    flags = np.zeros(2, np.uint32)
    when_started(flags, lambda: os.kill(os.getpid(), signal.SIGINT))
    try:
        module.spin(flags, grid={grid}, device=device)
    except KeyboardInterrupt:
        print(counts(device))
    # As Jupyter does before each cell.
    signal.signal(signal.SIGINT, signal.default_int_handler)
""")
    assert lines == ["True", "True"]


def test_a_programs_own_handler_lets_the_launch_finish():
    lines = run("""
flags = np.zeros(2, np.uint32)
module.count(flags[:0])
signal.signal(signal.SIGINT, lambda *_: print("handled"))
def interrupt_then_release():
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(0.1)
    flags[1] = 1
when_started(flags, interrupt_then_release)
module.spin(flags)
print(flags)
""")
    assert lines == ["handled", "[1 1]"]


@pytest.mark.plain
def test_ctrl_c_ends_a_wait_and_then_the_program(runner):
    """The work takes seconds on a GPU, and would outlast the test's time limit elsewhere."""
    if runner.name in ("cpu", "ref"):
        pytest.skip("its launches have finished when they return")
    script = f"""
device = kernelc.Device({runner.name!r})
y = device.allocate("u32", 1 << 24)
module.churn(y[:1])
device.finish()
with device.record() as graph:
    for _ in range(20):
        module.churn(y)
for is_last in (False, True):
    threading.Timer(0.1, os.kill, [os.getpid(), signal.SIGINT]).start()
    try:
        if not is_last:
            graph.launch()
        y[:1].download()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
        if is_last:
            raise
"""
    assert run(script, status=-signal.SIGINT) == ["interrupted"] * 2


@pytest.mark.plain
def test_a_device_works_after_an_interrupted_wait(runner):
    lines = run(f"""
device = kernelc.Device({runner.name!r})
y = device.allocate("u32", 1 << 10)
module.churn(y[:1])
first = y[:1].download()
try:
    threading.Timer(0.005, os.kill, [os.getpid(), signal.SIGINT]).start()
    while True:
        module.churn(y)
        device.allocate("u8", 1).download()
except KeyboardInterrupt:
    print(counts(device), y[:1].download() == first)
""")
    assert lines == ["True [ True]"]
