"""The commands in docs/debugging.md print what it says they do."""

import re

import pytest

from harness import ROOT

pytestmark = pytest.mark.compiler


def test_examples(cli, tmp_path):
    guide = (ROOT / "docs/debugging.md").read_text()
    for source, name in re.findall(r"```kc\n(// (\S+)\n.*?)```", guide, re.DOTALL):
        (tmp_path / name).write_text(source)
    commands = re.findall(r"```console\n\$ kernelc (.*?)\n(.*?)```", guide, re.DOTALL)
    assert len(commands) == 2
    for command, output in commands:
        result = cli(*command.split(), status=1)
        assert result.stdout + result.stderr == output
