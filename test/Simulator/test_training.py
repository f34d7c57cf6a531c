"""The PTX of a training step."""

import pytest

from harness import ROOT
from harness.rerun import assert_tests_pass

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("simulator")]


def test_a_step_agrees_with_cpu():
    file = ROOT / "test/Python/test_training_kernels.py"
    assert_tests_pass(file, "cuda", "--device=cuda", "--arch=sm_90")
