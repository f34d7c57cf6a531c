"""Gathers the licence notices of the third-party code in a folder that is about to be shipped.

Nobody keeps a list of that code. Each binary in the folder is either made by a Ninja build, which
knows the headers and archives that went into it, or is a copy of a given file. Each of those files
is traced to the Debian, conda, Python or npm package that supplied it, and the package gives the
notice. A binary of unknown origin, a file of no package and a package with no notice are errors.
"""

from __future__ import annotations

import argparse
import functools
import importlib.metadata
import json
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
LICENCE_NAME = re.compile(r"(LICEN[CS]E|COPYING|NOTICE)([-.].*)?", re.IGNORECASE)
PACKAGE_FOLDERS = {"node_modules", "site-packages"}
# The one binary that a build copies, and does not make.
DAWN = "node_modules/webgpu/dist/linux-x64/dawn.node"
COMMON_LICENCE = re.compile(r"/usr/share/common-licenses/[\w.+-]*\w")

# conda-forge splits this from the package that has its licence.
CONDA_PARENTS = {"libstdcxx-devel_linux-64": "libstdcxx"}
# A package may hold another project's code and not its licence file. These headers open with it.
VENDORED_HEADERS = {"robin_map.h": "tsl::robin_map"}


@dataclass(frozen=True, order=True)
class Package:
    name: str
    version: str
    notices: tuple[str, ...]


def output_of(*command: str | Path) -> list[str]:
    return subprocess.run(
        command, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()


def read_all(paths: Iterable[Path]) -> tuple[str, ...]:
    texts = (path.read_text("utf-8", "replace").strip() for path in paths if path.is_file())
    return tuple(filter(None, texts))


class Build:
    """A finished build of CMake and Ninja."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder.resolve()
        # Another version of Ninja might discard the build's log.
        cache = (self.folder / "CMakeCache.txt").read_text("utf-8")
        (self.ninja,) = re.findall(r"(?m)^CMAKE_MAKE_PROGRAM:\w+=(.*)", cache)
        sources = re.findall(r"(?m)^kernelc_SOURCE_DIR:\w+=(.*)", cache)
        self.checkout = Path(sources[0]).resolve() if sources else ROOT
        lines = self._tool("targets", "all")
        paths = (line.rpartition(": ")[0] for line in lines if not line.endswith(": phony"))
        self.targets = {Path(path).name: path for path in paths}

    def _tool(self, *words: str) -> list[str]:
        return output_of(self.ninja, "-n", "-C", self.folder, "-t", *words)

    def inputs(self, names: Iterable[str]) -> set[Path]:
        """The files of others that are compiled or linked into those binaries."""
        targets = [self.targets[name] for name in names]
        if not targets:
            return set()
        inputs = self._tool("inputs", *targets)
        objects = [name for name in inputs if name.endswith((".o", ".pch", ".gch"))]
        archives = {name for name in inputs if name.endswith(".a")}
        headers = {line.strip() for line in set(self._tool("deps", *objects)) if line[:1] == " "}
        files = {(self.folder / name).resolve() for name in archives | headers}
        return {file for file in files if not self._is_ours(file)}

    def _is_ours(self, file: Path) -> bool:
        """Packages are installed inside the checkout and the build too."""
        for top in (self.folder, self.checkout):
            if file.is_relative_to(top):
                prefix = conda_prefix(file.parent)
                in_conda = prefix is not None and prefix.is_relative_to(top)
                return not in_conda and PACKAGE_FOLDERS.isdisjoint(file.relative_to(top).parts)
        return False


@functools.cache
def conda_packages(prefix: Path) -> dict[Path, Package]:
    records = {}
    for path in prefix.glob("conda-meta/*.json"):
        record = json.loads(path.read_text("utf-8"))
        records[record["name"]] = record
    owners: dict[Path, Package] = {}
    for name, record in records.items():
        licensed = records.get(CONDA_PARENTS.get(name), record)
        paths = sorted(Path(licensed["extracted_package_dir"], "info/licenses").rglob("*"))
        paths += [prefix / file for file in licensed["files"] if file.startswith("share/licenses/")]
        package = Package(name, record["version"], read_all(paths))
        owners |= {prefix / file: package for file in record["files"]}
    return owners


@functools.cache
def python_packages(site: Path) -> dict[str, Package]:
    """By the top-level folders that they install."""
    owners: dict[str, Package] = {}
    for distribution in importlib.metadata.distributions(path=[str(site)]):
        files = [line.split(",")[0] for line in (distribution.read_text("RECORD") or "").split()]
        metadata = [site / file for file in files if ".dist-info/" in file]
        licences = (path for path in metadata if LICENCE_NAME.fullmatch(path.name))
        package = Package(distribution.name, distribution.version, read_all(licences))
        owners |= {file.partition("/")[0]: package for file in files}
    return owners


def licences_in(folder: Path) -> tuple[str, ...]:
    return read_all(path for path in sorted(folder.iterdir()) if LICENCE_NAME.fullmatch(path.name))


@functools.cache
def package_at(folder: Path) -> Package | None:
    """The package that owns all of `folder`, if there is one."""
    parent = folder.parent
    if parent.name in ("site-packages", "dist-packages"):
        return python_packages(parent).get(folder.name)
    if "node_modules" in folder.parts[-3:-1] and (folder / "package.json").is_file():
        manifest = json.loads((folder / "package.json").read_text("utf-8"))
        if "version" in manifest:
            return Package(manifest["name"], manifest["version"], licences_in(folder))
    if parent.name == "include" and folder.name.startswith("python3."):
        licence = parent.parent / "lib" / folder.name / "LICENSE.txt"
        return Package("Python", folder.name.removeprefix("python"), read_all([licence]))
    # Node's own archives, which nvm and its like unpack.
    if folder.name.startswith(("v", "node")) and (folder / "include/node/node.h").is_file():
        return Package("Node.js", folder.name, licences_in(folder))
    return None


@functools.cache
def conda_prefix(folder: Path) -> Path | None:
    return next((p for p in (folder, *folder.parents) if (p / "conda-meta").is_dir()), None)


@functools.cache
def debian_package(name: str) -> Package:
    version = output_of("dpkg-query", "--show", "--showformat=${Version}", name)[0]
    name = name.partition(":")[0]
    notices = read_all([Path("/usr/share/doc", name, "copyright")])
    # Debian's notices name the usual licences, and leave out their text.
    cited = sorted(set(COMMON_LICENCE.findall("".join(notices))))
    return Package(name, version, notices + read_all(map(Path, cited)))


def debian_owners(files: Collection[Path]) -> dict[Path, Package]:
    if not files or not shutil.which("dpkg-query"):
        return {}
    # It fails if any file has no package, and still reports the others.
    command = ["dpkg-query", "--search", *map(str, files)]
    lines = subprocess.run(command, capture_output=True, text=True, check=False).stdout.splitlines()
    found = (line.partition(": ") for line in lines if not line.startswith("diversion "))
    return {Path(path): debian_package(names.split(", ")[0]) for names, _, path in found}


def owners_of(files: Collection[Path]) -> dict[Path, Package]:
    owners = {}
    for file in files:
        prefix = conda_prefix(file.parent)
        package = conda_packages(prefix).get(file) if prefix else None
        if package := package or next(filter(None, map(package_at, file.parents)), None):
            owners[file] = package
    return owners | debian_owners([file for file in files if file not in owners])


def vendored_packages(files: Iterable[Path]) -> Iterator[Package]:
    for file in files:
        if file.name in VENDORED_HEADERS:
            comment = re.match(r"/\*+(.*?)\*/", file.read_text("utf-8"), re.DOTALL)
            notices = (re.sub(r"(?m)^ \* ?", "", comment[1]).strip(),) if comment else ()
            yield Package(VENDORED_HEADERS[file.name], "", notices)


def binaries_in(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not path.is_symlink():
            with path.open("rb") as file:
                if file.read(4) in (b"\x7fELF", b"\0asm", b"!<ar"):
                    yield path


def gather(folder: Path, builds: list[Build], copies: list[Path]) -> tuple[set[Package], list[str]]:
    """The packages whose code is in `folder`, and a message for each notice that is missing."""
    problems = []
    copies = [*(build.checkout / DAWN for build in builds), *copies]
    originals = {path.name: path.resolve() for path in copies if path.exists()}
    binaries = list(binaries_in(folder))
    names = {binary.name for binary in binaries}
    files = {originals[name] for name in names & originals.keys()}
    for build in builds:
        files |= build.inputs(names & build.targets.keys())
    for binary in binaries:
        if binary.name not in originals and all(binary.name not in b.targets for b in builds):
            problems.append(f"{binary.relative_to(folder)} is from no --build and no --copy")

    owners = owners_of(files)
    strays = {file.parent: file for file in sorted(files - owners.keys())}
    problems += [f"{file} belongs to no package" for file in strays.values()]
    packages = {*owners.values(), *vendored_packages(files)}
    problems += [f"{p.name} has no licence file" for p in sorted(packages) if not p.notices]
    return packages, problems


def document(packages: Iterable[Package]) -> str:
    """Each text appears once, under the names of all the packages that have it."""
    users: dict[str, list[str]] = {}
    for package in sorted(packages):
        for notice in dict.fromkeys(package.notices):
            users.setdefault(notice, []).append(f"{package.name} {package.version}".strip())
    rule = "=" * 80
    sections = ["\n".join([rule, *names, rule, "", notice]) for notice, names in users.items()]
    opening = (
        "kernelc's binaries hold code from the packages below, or were compiled with their\n"
        "headers. These are the notices that the packages supply. None is a licence for\n"
        "kernelc itself."
    )
    return "\n\n".join([opening, *sections]) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="what is to be shipped")
    parser.add_argument("-o", "--output", type=Path, required=True)
    many = functools.partial(parser.add_argument, type=Path, nargs="*", action="extend", default=[])
    many("--build", help="Ninja builds that made binaries of the folder")
    many("--copy", help="files that were copied into the folder, under the same name")
    parser.add_argument("--warn", action="store_true", help="only warn of a missing notice")
    options = parser.parse_args()

    builds = [Build(folder) for folder in dict.fromkeys(options.build)]
    packages, problems = gather(options.folder, builds, options.copy)
    for problem in problems:
        print(f"{'warning' if options.warn else 'error'}: no notice: {problem}", file=sys.stderr)
    if problems and not options.warn:
        sys.exit(1)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    options.output.write_text(document(packages), "utf-8")


if __name__ == "__main__":
    main()
