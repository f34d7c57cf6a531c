"""`kernelc compile --pyi`."""

import ast
import inspect
import re
import subprocess
import sys

import pytest

import kernelc
from harness import required_module

pytestmark = pytest.mark.compiler

SOURCE = r'''
kernel norm<T = f32, BLOCK: u32 = 8>(x: [m, n]T, y: [m, n]mut T, sums: [m]mut f32, eps: f32,
                                     on: bool = true /* """ \ */ && true) {}
kernel odd(grid: []mut u32, lambda: u32, lambda_: f32x2, self: u32) {}
kernel int(y: [2]mut u32) {}
kernel pass(y: []mut u32) {}
'''
#: mypy must refuse exactly the lines that are marked.
PROGRAM = """
from typing import TYPE_CHECKING, cast
import kernelc, numpy as np
if TYPE_CHECKING:
    from k import Kernels
kernels = cast("Kernels", kernelc.load("k.kcb"))
x = np.zeros((2, 2), np.float32)
y, sums = kernels.norm(x, eps=1e-5, BLOCK=8)
kernels.norm(x, y, sums, 0.5, False, device="cpu")
kernels.norm(x, sums=sums, eps=1)
kernels.norm(x, None, sums, 1)
kernels.norm.with_mode("precise")
kernels.odd(kernels.int(), lambda__=1, lambda_=(1, 2), self=3)
kernels.norm(x)  # wrong
kernels.norm(x, epsilon=1)  # wrong
kernels.norm([1.0], eps=1)  # wrong
kernels.odd(x, 1.5, (1, 2), 3)  # wrong
kernels.absent  # wrong
"""


@pytest.fixture
def stub(cli, tmp_path):
    (tmp_path / "k.kc").write_text(SOURCE)
    cli("compile", "k.kc", "--target=cpu", "-o", "k.kcb", "--pyi", "k.pyi")
    return (tmp_path / "k.pyi").read_text()


def test_the_stub_has_the_keywords_of_the_kernels(stub, tmp_path):
    module = kernelc.load(tmp_path / "k.kcb")
    classes = {node.name: node for node in ast.parse(stub).body if isinstance(node, ast.ClassDef)}
    for name in ("norm", "odd", "int"):
        given = classes[f"_Kernel_{name}"].body[1].args
        keywords = [argument.arg for argument in (*given.args[1:], *given.kwonlyargs)]
        assert keywords == list(inspect.signature(module[name]).parameters)
    assert "y: [m, n]mut T" in ast.get_docstring(classes["_Kernel_norm"])


@pytest.mark.full
def test_mypy_checks_calls_against_the_stub(stub, tmp_path, monkeypatch):
    required_module("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    command = [sys.executable, "-m", "mypy", "--strict", "program.py"]
    output = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, check=False
    ).stdout
    lines = PROGRAM.splitlines()
    wrong = {f"program.py:{n}" for n, line in enumerate(lines, 1) if line.endswith("wrong")}
    assert set(re.findall(r"^(\S+:\d+): error", output, re.M)) == wrong, output
    monkeypatch.chdir(tmp_path)
    exec("\n".join(line for line in lines if not line.endswith("wrong")), {})


def test_the_stub_replaces_nothing_else(cli, stub):
    for flags, message in [
        (["--pyi", "k.pyi"], "--pyi describes a bundle"),
        (["-o", "k.kcb", "--pyi", "k.kcb"], "--pyi would replace"),
        (["-o", "k.kcb", "--pyi", "both", "--dts", "both"], "--pyi would replace"),
    ]:
        assert message in cli("compile", "k.kc", "--target=cpu", *flags, status=2).stderr
