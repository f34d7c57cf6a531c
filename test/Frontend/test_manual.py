"""docs/language.md has examples that compile, and mentions every built-in."""

import re

import pytest

from harness import ROOT, kernelc

pytestmark = pytest.mark.compiler

MANUAL = ROOT / "docs/language.md"


def test_examples_compile():
    examples = re.findall(r"```kc\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert len(examples) >= 10
    for source in examples:
        module = kernelc.compile(source)
        assert list(module) == re.findall(r"^kernel (\w+)", source, re.MULTILINE)
        for name in module:
            assert b".entry" in module[name].compile("ptx")


def test_every_builtin_is_documented():
    tables = "".join(path.read_text() for path in (ROOT / "lib/Sema").glob("*.cpp"))
    names = re.findall(r'{"([a-z]\w*)", (?:Id::)?\w+, check', tables)
    assert len(names) > 100
    manual = MANUAL.read_text()
    assert [name for name in names if not re.search(rf"`{name}\b", manual)] == []


def test_the_page_on_tiles_shows_the_example_that_is_tested():
    example = (ROOT / "docs/examples/linear.kc").read_text()
    assert f"```kc\n{example}```" in (ROOT / "docs/tiles.md").read_text()
