"""Every kernel of the examples and the run tests, for other people's tools to check."""

import re

from . import ROOT, kernelc

FOLDERS = [ROOT / "docs/examples", ROOT / "test/Run/kernels"]


def kernels():
    """Each with a name for its file. A recipe is no single piece of code, so it is left out."""
    for path in sorted(path for folder in FOLDERS for path in folder.glob("*.kc")):
        module, recipes = kernelc.load(path), re.findall(r"\brecipe (\w+)", path.read_text())
        yield from ((f"{path.stem}.{name}", module[name]) for name in module if name not in recipes)
