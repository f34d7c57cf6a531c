"""The `%%kernelc` cell of IPython and Jupyter. It is imported only inside those."""

from __future__ import annotations

import keyword
import shlex
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic_arguments import MagicArgumentParser

from kernelc._errors import CompileError
from kernelc._module import compile


def _place_of(shell: Any, text: str) -> tuple[str, int]:
    """The name of the running cell, and the number of its lines that come before `text`."""
    history = shell.history_manager.input_hist_raw
    blanks, found, rest = history[-1].partition("%%kernelc")
    if found and not blanks.strip() and rest.split()[-len(text.split()) :] == text.split():
        return f"In[{len(history) - 1}]", blanks.count("\n") + 1
    return "<cell>", 1


def register(shell: Any) -> None:
    parser = MagicArgumentParser(
        prog="%%kernelc", description="Compiles the cell, and assigns the module to a variable."
    )
    add = parser.add_argument
    add("name", nargs="?", default="kernels", help="the module's variable (default: kernels)")
    add("--fp", choices=["fast", "precise", "exact"], help="the floating-point mode")
    add("-I", "--include", action="append", default=[], help="a folder to look for imports in")
    add("--remarks", action="store_true", help="say where a slow path is taken")

    def kernelc(line: str, cell: str) -> None:
        given = parser.parse_args(shlex.split(line, comments=True))
        if not given.name.isidentifier() or keyword.iskeyword(given.name):
            raise UsageError(f"{given.name!r} cannot be the name of a variable")
        name, skipped = _place_of(shell, cell)
        source = "\n" * skipped + cell
        try:
            module = compile(
                source, name=name, include=given.include, fp=given.fp, remarks=given.remarks
            )
        except CompileError as error:
            # IPython shows these lines in place of a traceback through its own code and ours.
            lines = str(error).splitlines()
            vars(error)["_render_traceback_"] = lambda: lines
            raise
        shell.user_ns[given.name] = module

    kernelc.__doc__ = parser.format_help()
    shell.register_magic_function(kernelc, "cell")
