"""Reads the table of Wasm instructions. Run this file to rewrite the table in docs/wasm-simd.md."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[4]
TABLE = ROOT / "codegen/LLVM/Wasm/Instructions.def"
PAGE = ROOT / "docs/wasm-simd.md"
MARKER = f"<!-- Made from {TABLE.relative_to(ROOT)} by test/CodeGen/LLVM/Wasm/simd_table.py. -->\n"


@dataclass(frozen=True)
class Instruction:
    section: str
    name: str
    result: str
    parameters: str
    expression: str

    @property
    def operands(self) -> list[tuple[str, str]]:
        return re.findall(r"(\w+): ([^,]+)", self.parameters)

    @property
    def identifier(self) -> str:
        return self.name.replace(".", "_") + "_"

    def function(self) -> str:
        """The row as a function of the kernel language."""
        *statements, value = self.expression.split("; ")
        parameters = self.parameters
        if statements:
            parameters = parameters.replace("a:", "given:")
            statements.insert(0, "var a = given")
        body = "; ".join([*statements, f"return {value};"])
        return f"fn {self.identifier}({parameters}) -> {self.result} {{ {body} }}\n"


def read_table() -> list[Instruction]:
    rows = []
    section = ""
    for macro, arguments in re.findall(r"^([A-Z]+)\((.*)\)$", TABLE.read_text(), re.MULTILINE):
        strings = re.findall(r'"([^"]*)"', arguments)
        if macro == "SECTION":
            section = strings[0]
        else:
            rows.append(Instruction(section, *strings))
    return rows


def current_page() -> str:
    lines = []
    section = None
    for row in read_table():
        if row.section != section:
            section = row.section
            lines += ["", f"### {section}", "", "| Instruction | Write | With | Giving |"]
            lines.append("|---|---|---|---|")
        cells = [row.name, row.expression.replace("|", "\\|"), row.parameters, row.result]
        lines.append("| " + " | ".join(f"`{cell}`" for cell in cells) + " |")
    return PAGE.read_text().partition(MARKER)[0] + MARKER + "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(current_page())
