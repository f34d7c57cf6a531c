"""The pages on the language have examples that compile, and mention every built-in."""

import re

import pytest

from harness import ROOT, kernelc

pytestmark = pytest.mark.compiler

PAGES = ["language.md", "values.md", "launching.md", "builtins.md", "groups.md", "tiles.md"]


@pytest.mark.parametrize("page", PAGES)
def test_examples_compile(page):
    examples = re.findall(r"```kc\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert examples
    for source in examples:
        module = kernelc.compile(source)
        assert list(module) == re.findall(
            r"^(?:private )?(?:kernel|recipe) (\w+)", source, re.MULTILINE
        )
        for name in module:
            if f"recipe {name}" not in source:
                assert b".entry" in module[name].compile("ptx")


def test_every_builtin_is_documented():
    tables = "".join(path.read_text() for path in (ROOT / "lib/Sema").glob("*.cpp"))
    names = re.findall(r'{"([a-z]\w*)", (?:Id::)?\w+, check', tables)
    assert len(names) > 100
    manual = "".join((ROOT / "docs" / page).read_text() for page in [*PAGES, "tensors.md"])
    assert [name for name in names if not re.search(rf"`{name}\b", manual)] == []


def test_the_page_on_tiles_shows_the_example_that_is_tested():
    example = (ROOT / "docs/examples/linear.kc").read_text()
    assert f"```kc\n{example}```" in (ROOT / "docs/tiles.md").read_text()
