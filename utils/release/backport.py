"""Lets shared libraries that were built on a newer system load on an older one.

A library names the version of each symbol that it imports, and the loader refuses a version that
the system lacks. This drops those versions. The symbol is then found in the system's libraries if
they have it under any version, and otherwise in the library built from Backports.cpp.
"""

import argparse
import subprocess
import sys
from pathlib import Path

import lief


def parse(path: Path) -> lief.ELF.Binary:
    return lief.ELF.parse(path) or sys.exit(f"{path} is not an ELF file")


def exports(path: Path) -> set[str]:
    """The names of a library's symbols and of their versions."""
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", str(path)]
    return set(subprocess.check_output(command, text=True).replace("@", " ").split())


def backport(path: Path, system: dict[str, set[str]], backports: Path) -> None:
    library = parse(path)
    newer = [
        (requirement, version.name)
        for requirement in library.symbols_version_requirement
        for version in requirement.get_auxiliary_symbols()
        if version.name not in system[requirement.name]
    ]
    versions = {version for _, version in newer}
    available = exports(backports).union(*system.values())
    for symbol in library.imported_symbols:
        version = symbol.symbol_version
        auxiliary = version and version.symbol_version_auxiliary
        if version and auxiliary and auxiliary.name in versions:
            if symbol.name not in available:
                sys.exit(f"{path} needs {symbol.name!s}, which Backports.cpp must define")
            version.as_global()
    for requirement, name in newer:
        requirement.remove_aux_requirement(str(name))
    library.add_library(backports.name)
    library.write(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("libraries", type=Path, nargs="+", help="changed in place")
    parser.add_argument("--system", type=Path, nargs="+", required=True, help="the old libraries")
    parser.add_argument("--backports", type=Path, required=True)
    options = parser.parse_args()
    system = {path.name: exports(path) for path in options.system}
    for path in options.libraries:
        backport(path, system, options.backports)


if __name__ == "__main__":
    main()
