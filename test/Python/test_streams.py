"""Runs simulated/streams.py in a process where the simulator stands in for the CUDA driver."""

import pytest

from harness import ROOT
from harness.rerun import assert_tests_pass

pytestmark = [pytest.mark.compiler, pytest.mark.usefixtures("simulator")]


def test_streams_on_the_simulator():
    assert_tests_pass(ROOT / "test/Python/simulated/streams.py", "")
