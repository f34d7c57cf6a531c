"""Runs simulated/streams.py in a process where the simulator stands in for the CUDA driver."""

import os

import pytest

from harness import BUILD, ROOT
from harness.rerun import assert_tests_pass

pytestmark = pytest.mark.compiler


def test_streams_on_the_simulator():
    folder = BUILD / "simulator"
    if not folder.is_dir():
        pytest.skip("the simulator is built with the tests, and is not in packages")
    paths = os.pathsep.join([str(folder), *filter(None, [os.environ.get("LD_LIBRARY_PATH")])])
    assert_tests_pass(ROOT / "test/Python/simulated/streams.py", "", LD_LIBRARY_PATH=paths)
