"""A seeded run of the fuzzer on each device, and the cases that it has found before."""

import contextlib
from dataclasses import replace
from pathlib import Path

import pytest

from harness import kernelc, missing
from kcfuzz import launch as launches
from kcfuzz.campaign import Campaign
from kcfuzz.composites import generate_values
from kcfuzz.generate import generate
from kcfuzz.loops import generate_loops
from kcfuzz.semantics import generate_semantics
from kcfuzz.shrink import shrink
from kcfuzz.tensors import generate_tensors
from kcfuzz.tiles import generate_tiles
from kcfuzz.worker import Request, Worker

pytestmark = pytest.mark.compiler

REGRESSIONS = sorted(Path(__file__).with_name("regressions").glob("*.json"))
# Drivers that compile slowly get fewer kernels. Each device starts at a seed of its own.
SEEDS = {
    "ref": range(100),
    "cpu": range(1000, 1060),
    "wasm": range(2000, 2040),
    "opencl": range(3000, 3006),
    "vulkan": range(4000, 4010),
    "webgpu": range(5000, 5006),
    "cuda": range(6000, 6040),
    "webgl": range(7000, 7020),
}
TILE_KERNELS = {"cpu": 6, "wasm": 4, "cuda": 40}
LOOP_KERNELS = {"ref": 50, "cpu": 15, "wasm": 10, "cuda": 60}
SEMANTICS_KERNELS = {"ref": 300, "cpu": 30, "wasm": 15, "cuda": 40}
# Every ten seeds in a row have each form of tensor kernel.
TENSOR_KERNELS = {"ref": 100, "cpu": 30, "wasm": 10, "cuda": 40}
# The seeds whose kernels need what WebGL lacks. No other device may refuse any.
WEBGL_REFUSES = {
    "fuzz": [7000, 7002, 7003, 7005, 7006, *range(7008, 7012), 7013, 7014, 7015, 7019],
    "semantics": [7000, 7002],
    "tensors": [7001],
    "values": [],
}


def description_of(runner):
    return "/".join([runner.device.info.name, *runner.without])


def assert_all_agree(runner, campaign, prefix, seeds):
    campaign.fuzz(seeds)
    (device,) = campaign.devices
    refused = WEBGL_REFUSES[prefix] if runner.name == "webgl" else []
    assert not campaign.failures
    assert campaign.skipped[device] == {f"{prefix}{seed}" for seed in refused}
    assert campaign.agreed[device] == len(seeds) - len(refused)


def test_generated_kernels_agree_with_the_interpreter(runner):
    seeds = SEEDS[runner.name]
    if runner.without and runner.name != "webgl":
        seeds = range(seeds.stop, seeds.stop + len(seeds) // 2)
    assert_all_agree(runner, Campaign([description_of(runner)], shrink_seconds=20), "fuzz", seeds)


@pytest.mark.plain
def test_generated_programs_agree_with_the_oracle(runner):
    first = SEEDS[runner.name].start
    seeds = range(first, first + SEMANTICS_KERNELS.get(runner.name, 5))
    device = description_of(runner)
    campaign = Campaign([device], shrink_seconds=10, generate=generate_semantics)
    assert_all_agree(runner, campaign, "semantics", seeds)
    if runner.name == "ref":
        # A compiler that refused every launch in place would agree too.
        assert campaign.ran_in_place[device] >= campaign.tried_in_place[device] // 4 > 0


@pytest.mark.plain
@pytest.mark.parametrize(
    ("prefix", "generator"), [("tensors", generate_tensors), ("values", generate_values)]
)
def test_tensors_and_values_agree_with_the_oracle(runner, prefix, generator):
    first = SEEDS[runner.name].start
    seeds = range(first, first + TENSOR_KERNELS.get(runner.name, 3))
    campaign = Campaign([description_of(runner)], shrink_seconds=10, generate=generator)
    assert_all_agree(runner, campaign, prefix, seeds)


def test_generated_tile_kernels_agree_with_the_interpreter(runner):
    if runner.name == "webgl":
        pytest.skip("WebGL has no tiles")
    first = SEEDS[runner.name].start + 100 * bool(runner.without)
    # The longest kernels take a software driver ten seconds to compile.
    count = TILE_KERNELS.get(runner.name, 1)
    candidates = range(first, first + count + 10)
    seeds = sorted(candidates, key=lambda seed: len(generate_tiles(seed).source))[:count]
    device = description_of(runner)
    campaign = Campaign([device], shrink_seconds=20, generate=generate_tiles)
    campaign.fuzz(seeds)
    assert campaign.agreed[device] == len(seeds)


@pytest.mark.plain
def test_generated_loops_agree_with_the_interpreter(runner):
    if runner.name == "webgl":
        pytest.skip("WebGL has neither the group operations nor the stores in loops that these use")
    # Every five seeds in a row have both kinds of kernel.
    first = SEEDS[runner.name].start + 2
    seeds = range(first, first + LOOP_KERNELS.get(runner.name, 2))
    device = description_of(runner)
    campaign = Campaign([device], shrink_seconds=20, generate=generate_loops)
    campaign.fuzz(seeds)
    cases = [generate_loops(seed) for seed in seeds]
    skipped = {case.name for case in cases if case.needs_ieee and "ieee" not in runner.features}
    assert not campaign.failures
    assert campaign.skipped[device] == skipped
    assert campaign.agreed[device] == len(seeds) - len(skipped)


@pytest.mark.parametrize("path", REGRESSIONS, ids=lambda path: path.stem)
def test_regression(runner, path):
    if runner.name == "webgl" and path.stem == "software_sin_copied_for_each_lane":
        pytest.skip("SwiftShader loses the WebGL context over sixteen software f64 sines")
    launch = launches.load(path)
    kernel = launches.compile_launch(launch)
    launch = launches.with_expected(kernel, launch)
    assert launches.difference(launch, launches.run(kernel, launch, runner.device)) is None
    if launch.in_place:
        with contextlib.suppress(kernelc.ArgumentError):
            assert launches.difference_in_place(kernel, launch, runner.device) is None


def test_bundles_avoid_the_barriers_that_pocl_gets_wrong(tmp_path):
    names = [info.name for info in kernelc.devices() if "straight-barriers" in info.features]
    if not names:
        missing("PoCL is not installed")
    with Worker(60) as worker:
        for path in REGRESSIONS:
            if "barrier" in path.stem:
                assert worker.ask(Request(launches.load(path), "bundle:opencl", tmp_path)) is None
    campaign = Campaign(names[:1])
    campaign.replay(tmp_path)
    assert campaign.agreed[names[0]] >= 3
    assert not campaign.failures


def test_a_seed_always_gives_the_same_case():
    assert launches.from_case(generate(7)) == launches.from_case(generate(7))
    assert generate(7).source != generate(8).source
    assert launches.from_case(generate_loops(7)) == launches.from_case(generate_loops(7))


def test_stored_cases_replay_and_a_wrong_result_is_caught(tmp_path):
    Campaign(["bundle:cpu"]).fuzz(range(2), tmp_path)
    launch = launches.load(tmp_path / "fuzz1.json")
    digests = launch.expected["digests"]
    wrong = f"{int(digests[0], 16) ^ 1:x}{digests[1:]}"
    replace(launch, expected=launch.expected | {"digests": wrong}).save(tmp_path)

    campaign = Campaign(["cpu"])
    campaign.replay(tmp_path)
    assert campaign.agreed["cpu"] == 1
    assert [failure.kind for failure in campaign.failures] == ["mismatch"]


def test_a_race_makes_a_case_invalid_and_a_hang_is_survived():
    y = launches.Argument("y", "u32", "00" * 8, (0, 2), is_mutable=True)

    def ask(worker, body):
        source = f"kernel k(y: []mut u32) {{ {body} }}"
        return worker.ask(Request(launches.Launch("k", source, [y]), "ref"))

    with Worker(timeout=0.5) as worker:
        assert ask(worker, "while y[1] == 0 {}").kind == "hang"
        worker.timeout = 120
        assert ask(worker, "y[0] = 1;").kind == "invalid"
        assert ask(worker, "y[global_id(0)] = 1;") is None


def test_shrinking_leaves_a_few_lines():
    """Stands for a compiler that gets `ctz` wrong."""

    def fails(case):
        try:
            return "ctz(" in case.source and bool(launches.compile_kernel(case.source, "k").name)
        except kernelc.CompileError:
            return False

    # An exchange through shared memory is one statement with several semicolons.
    free = (case for case in map(generate, range(1000)) if not case.attributes)
    case = next(case for case in free if fails(case) and case.source.count("\n") > 60)
    shrink(case, fails)
    assert fails(case)
    assert case.source.count(";") <= 4, case.source
