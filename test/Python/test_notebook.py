"""The %%kernelc cell, in IPython itself."""

import re
import subprocess
import sys

import pytest

from harness import ROOT, required_module

pytestmark = pytest.mark.compiler

#: A shell replaces the process's hooks and its __main__, so it gets a process of its own.
SHELL = """
import sys
from IPython import InteractiveShell
shell = InteractiveShell.instance(colors="nocolor")
for cell in sys.argv[1:]:
    print("success:", shell.run_cell(cell, store_history=True).success)
"""


@pytest.fixture
def run_cells(tmp_path, monkeypatch):
    required_module("IPython")
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))

    def run(*cells):
        command = [sys.executable, "-c", SHELL, *cells]
        output = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True, cwd=tmp_path)
        return output, re.findall(r"^success: (\w+)", output, re.M)

    return run


def test_cells_define_modules_and_errors_show_their_lines(run_cells, tmp_path):
    (tmp_path / "seven.kc").write_text("const SEVEN = 7;")
    (example,) = re.findall(
        r"^```ipython\n(.*?)^```", (ROOT / "docs/python.md").read_text(), re.M | re.S
    )
    output, successes = run_cells(
        "import kernelc, numpy as np",
        example,
        "assert maths.square(np.float32([3])).tolist() == [9]",
        '%%kernelc\nimport "seven.kc";\nkernel k(y: [1]mut u32) { y[0] = SEVEN; }',
        "assert kernels.k().tolist() == [7]",
        "\n%%kernelc\nkernel k(y: [1]mut u32) {\n  y[0] = eight;\n}",
        "%%kernelc 1st\nkernel k() {}",
        "assert kernels.k().tolist() == [7]",
    )
    assert successes == ["True"] * 5 + ["False"] * 2 + ["True"], output
    assert re.search(r"^In\[6\]:4:10: error: .*'eight'.*\n.*y\[0\] = eight;", output, re.M), output
    assert "Traceback" not in output
    assert "'1st' cannot be the name of a variable" in output


@pytest.mark.full
def test_it_loads_as_an_extension(run_cells):
    cells = ["%load_ext kernelc", "%%kernelc\nkernel k() {}", "assert list(kernels) == ['k']"]
    output, successes = run_cells(*cells)
    assert successes == ["True"] * 3, output
