"""The options and fixtures of every Python test. docs/internals/testing.md is the guide."""

import functools
import os
import re
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

pytest.register_assert_rewrite("harness")

from precompiled import BUILD, ROOT, Kernels  # noqa: E402

# isort: split
import kernelc  # noqa: E402
from harness import Runner, device_infos, missing, webgl  # noqa: E402

HIDEABLE = ("subgroups", "int8", "int16", "int64", "f16", "f64", "native-convert", "matrix", "simd")


def pytest_addoption(parser):
    add = parser.getgroup("kernelc").addoption
    add("--device", default="", help="devices, separated by commas (default: all present)")
    add(
        "--matrix",
        choices=["plain", "quick", "full"],
        default="quick",
        help="plain: each device as it is; quick: also cpu, vulkan and GPUs with every capability "
        "hidden; full: every device with each one hidden and with all, and the larger tests",
    )
    add("--without", help="hide just these capabilities, instead of following --matrix")
    add("--arch", help="make the devices stand for this architecture, such as sm_80")
    add("--sweep", action="store_true", help="also convert all 2^32 values of f32")
    add("--record", type=Path, help="write a bundle for each kernel launched into this folder")
    add("--record-targets", default="wgsl", help="the targets of those bundles")
    add("--replay", type=Path, help="launch the bundles of this folder instead of compiling")


def pytest_configure(config):
    # The user's own cache neither helps the tests nor suffers from them.
    cache = tempfile.TemporaryDirectory(prefix="kernelc-test-")
    os.environ["XDG_CACHE_HOME"] = cache.name
    config.add_cleanup(cache.cleanup)
    # The scripts that tests start import this build's package too.
    inherited = filter(None, [os.environ.get("PYTHONPATH")])
    os.environ["PYTHONPATH"] = os.pathsep.join([str(BUILD / "lib"), *inherited])
    if not kernelc.has_compiler and not config.option.replay:
        config.option.replay = ROOT / "recorded"


def hidden_sets(info, option):
    """What to hide on a device, by the suffix that it gives a test's name."""
    if option.without is not None:
        hidden = tuple(filter(None, option.without.split(",")))
        return {"".join(f"-no-{feature}" for feature in hidden): hidden}
    hideable = tuple(feature for feature in HIDEABLE if feature in info.features)
    sets = {"": ()}
    if option.matrix == "plain" or info.name == "ref" or not hideable:
        return sets
    if option.matrix == "full":
        sets |= {f"-no-{feature}": (feature,) for feature in hideable}
    if option.matrix == "full" or info.is_gpu or info.name in ("cpu", "vulkan"):
        sets["-bare"] = hideable
    return sets


def pytest_generate_tests(metafunc):
    if "runner" not in metafunc.fixturenames:
        return
    option = metafunc.config.option
    is_plain = metafunc.definition.get_closest_marker("plain")
    setups = [
        pytest.param((info.name, hidden), id=info.name + suffix)
        for info in device_infos(option.device)
        for suffix, hidden in ({"": ()} if is_plain else hidden_sets(info, option)).items()
    ]
    metafunc.parametrize("runner", setups, indirect=True)


def pytest_collection_modifyitems(config, items):
    wanted = {"full": config.option.matrix == "full", "sweep": config.option.sweep}
    unwanted = [marker for marker, is_wanted in wanted.items() if not is_wanted]
    items[:] = [item for item in items if not any(map(item.get_closest_marker, unwanted))]
    for item in items:
        if item.get_closest_marker("compiler") and not kernelc.has_compiler:
            item.add_marker(pytest.mark.skip(reason="only the runtime library is installed"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    """WebGL must refuse exactly the tests that harness/webgl.py lists, naming other devices."""
    runner = item.funcargs.get("runner")
    if not runner or runner.name != "webgl":
        return (yield)
    words = webgl.expected_refusal(item)
    try:
        result = yield
    except kernelc.UnsupportedError as error:
        if words and re.search(f"{words}.*; use cuda", str(error)):
            pytest.skip(f"WebGL refuses it, as expected: {words}")
        raise AssertionError("test/harness/webgl.py does not list this refusal") from error
    assert not words, f"test/harness/webgl.py expects a refusal that did not come: {words}"
    return result


@functools.cache
def open_device(name, hidden, arch):
    return kernelc.Device(name, without=hidden, arch=arch)


@pytest.fixture
def runner(request):
    """Runs the test once for each device and set of hidden capabilities."""
    option = request.config.option
    kernels = Kernels(option.record, option.replay, option.record_targets.split(","))
    return Runner(open_device(*request.param, option.arch), request.param[1], kernels)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


@pytest.fixture
def cli(tmp_path):
    """Runs a tool of the build in a scratch folder, and checks its exit status."""

    def run(*arguments, status=0, tool="kernelc", **options):
        options = {"cwd": tmp_path, "capture_output": True, "errors": "replace"} | options
        command = [BUILD / "bin" / tool, *map(str, arguments)]
        result = subprocess.run(command, check=False, timeout=300, **options)
        assert result.returncode == status, f"{result.stdout}{result.stderr}"
        return result

    return run


@pytest.fixture
def llm(cli):
    return functools.partial(cli, tool="kernelc-llm")


@pytest.fixture
def simulator(monkeypatch):
    """Child processes find the simulator in the place of the CUDA driver."""
    folder = BUILD / "simulator"
    if not folder.is_dir():
        missing("the simulator is built with the tests, and is not in packages")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)


@pytest.fixture
def test_data():
    """The folder of public test data."""
    folder = Path(os.environ.get("KERNELC_TEST_DATA", ROOT.parent / "shared/data"))
    if not folder.is_dir():
        missing(f"there is no test data in {folder}; set KERNELC_TEST_DATA")
    return folder
