"""The examples in the README and in the manuals of the tool and the Python package work."""

import os
import re
import subprocess

import pytest

from harness import BUILD, ROOT

pytestmark = pytest.mark.compiler


def blocks(page, language):
    found = re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)
    assert found
    return found


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    (tmp_path / "docs").symlink_to(ROOT / "docs")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(BUILD / "bin"), prepend=os.pathsep)


@pytest.mark.parametrize("page", ["README.md", "docs/cli.md"])
def test_commands_print_what_the_page_shows(page):
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, shown = step.split("\n", 1)
        assert subprocess.check_output(command, shell=True, text=True) == shown, command


def test_the_walkthrough_shows_what_each_stage_gives(tmp_path, monkeypatch):
    page = "docs/internals/walkthrough.md"
    (tmp_path / "scale.kc").write_text(blocks(page, "kc")[0])
    monkeypatch.setenv("KERNELC_CACHE", "0")
    for step in re.split(r"^\$ ", "".join(blocks(page, "console")), flags=re.M)[1:]:
        command, shown = step.split("\n", 1)
        output = subprocess.check_output(command, shell=True, text=True)
        lines = [
            r"(?:.*\n)*?" if line == "..." else re.escape(line).replace(r"\.\.\.", ".*") + r"\n"
            for line in shown.splitlines()
        ]
        assert re.fullmatch("".join(lines), output), f"$ {command}\n{output}"


@pytest.mark.parametrize(
    "page", ["README.md", "docs/python.md", "docs/matmul.md", "docs/attention.md", "docs/tuning.md"]
)
def test_python_examples_pass_their_assertions(page):
    program = "".join(blocks(page, "python"))
    assert "assert " in program
    exec(compile(program, page, "exec"), {})


def test_the_standard_matmul_can_be_tuned(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    (command,) = blocks("docs/matmul.md", "console")
    output = subprocess.check_output(command.removeprefix("$ "), shell=True, text=True)
    assert len(re.findall(r"^ROWS=\d+ DEPTH=\d+ +[\d.]+ [mu]?s", output, re.M)) == 4
    assert "winner: " in output


def test_the_readmes_kernel_is_the_example():
    (kernel,) = blocks("README.md", "kc")
    assert kernel == re.sub(r" = \w+(?=[,>])", "", (ROOT / "docs/examples/quantize.kc").read_text())


def test_every_flag_is_in_the_manual(cli):
    manual = (ROOT / "docs/cli.md").read_text()
    for command in ("compile", "run", "verify", "bench", "tune", "devices", "playground"):
        flags = re.findall(r"^  (-[-\w]+)", cli(command, "--help").stdout, re.M)
        assert [flag for flag in flags if flag != "-h" and flag not in manual] == []


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    broken = [
        f"{page.name}: {target}"
        for page in pages
        for target in re.findall(r"\]\(([\w./-]+\.\w+)[#)]", page.read_text())
        if not (page.parent / target).exists()
    ]
    assert broken == []


@pytest.mark.skipif(not (ROOT / "runtime").exists(), reason="a package lacks the sources")
def test_the_paths_that_pages_name_exist():
    pages = [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]
    # lib/kernelc and the like are in an installed prefix. A class goes by its files' stem.
    tops = "lib/[A-Z]|include/kernelc/|codegen/|runtime/|tools/|utils/|test/|docs/"
    named = rf"`((?:{tops})[\w./-]*)[`: ]"
    stale = [
        f"{page.name}: {path}"
        for page in pages
        for path in re.findall(named, page.read_text())
        if not (ROOT / path).exists() and not (ROOT / f"{path}.h").exists()
    ]
    assert stale == []
