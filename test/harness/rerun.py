"""Runs tests again in a process of their own, where the environment can pick another driver."""

import os
import subprocess
import sys
import tempfile

from precompiled import ROOT


def assert_tests_pass(file, chosen, *options, **variables):
    """None of the tests that `chosen` selects from that file of test/Run may fail or be skipped."""
    command = [sys.executable, "-m", "pytest", "-qrs", "-pno:cacheprovider", "--matrix=plain"]
    command += [ROOT / "test/Run" / file, "-k", chosen, *options]
    environment = os.environ | variables
    # Runs that share pytest's own folder race to clear it.
    with tempfile.TemporaryDirectory() as folder:
        command.append(f"--basetemp={folder}")
        result = subprocess.run(
            command, env=environment, capture_output=True, text=True, check=False
        )
    assert result.returncode == 0, result.stdout
    assert "skipped" not in result.stdout
