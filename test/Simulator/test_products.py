"""Runs the standard products on the simulator, which gives them the tiles of a real GPU."""

import pytest

from harness.rerun import assert_tests_pass

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("simulator")]


def assert_pass_on(arch, chosen, *options, file="test_gemm.py"):
    chosen = f"cuda and {chosen}"
    options = "--device=cuda", f"--arch={arch}", *options
    assert_tests_pass(file, chosen, *options)


def test_each_form():
    assert_pass_on("sm_90", "not exact")


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_each_shape_of_tile(arch):
    assert_pass_on(arch, "shape_of_tile", "--matrix=full")


@pytest.mark.full
@pytest.mark.parametrize("arch", ["sm_90", "sm_80"])
def test_the_reproducible_product(arch):
    chosen = "not (real_sizes or -no- or bare)"
    assert_pass_on(arch, chosen, "--matrix=full", file="test_gemm_reproducible.py")
