"""For tests that use kernelc as it is shipped, away from the checkout."""

import os
import re
import shutil
import subprocess

from harness import ROOT


def run(*command, cwd="/", **environment):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    result = subprocess.run(
        command, cwd=cwd, env=inherited | environment, capture_output=True, text=True, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def readme_example(folder):
    """Writes the README's Python program into `folder`, with the kernels that it loads."""
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "README.md").read_text(), re.M | re.S)
    assert "assert " in blocks[0]
    shutil.copytree(ROOT / "docs/examples", folder / "docs/examples")
    (folder / "example.py").write_text(blocks[0])
    return folder / "example.py"


def packages_in(notices):
    """The names above the texts of a file of notices."""
    headings = re.findall(r"^={80}\n((?:.+\n)+?)={80}$", notices.read_text(), re.M)
    return {line.split()[0] for heading in headings for line in heading.splitlines()}
