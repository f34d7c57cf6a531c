"""utils/release/notices.py finds whose code is in a folder, and fails when a notice is missing."""

import json
import shutil
import subprocess
import sys

import pytest

from harness import ROOT
from harness.installing import packages_in, run

SCRIPT = ROOT / "utils/release/notices.py"
ELF = b"\x7fELF"

pytestmark = pytest.mark.skipif(not SCRIPT.exists(), reason="this is a package, not a checkout")


def write(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return path


def gather(folder, *options):
    command = [sys.executable, SCRIPT, folder / "shipped", "-o", folder / "notices", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def npm_package(folder):
    """Each of these gives the package's library, and where its licence belongs."""
    package = folder / "node_modules/sample"
    write(package / "package.json", '{"name": "sample", "version": "1.2"}')
    return package / "dist/libsample.so", package / "LICENSE.md"


def python_package(folder):
    site, metadata = folder / "site-packages", "sample-1.2.dist-info"
    write(site / metadata / "METADATA", "Name: sample\nVersion: 1.2\n")
    write(site / metadata / "RECORD", f"sample/libsample.so,,\n{metadata}/licenses/LICENSE,,\n")
    return site / "sample/libsample.so", site / metadata / "licenses/LICENSE"


def conda_package(folder):
    record = {"name": "sample", "version": "1.2", "files": ["lib/libsample.so"]}
    record["extracted_package_dir"] = str(folder / "cache")
    write(folder / "prefix/conda-meta/sample.json", json.dumps(record))
    return folder / "prefix/lib/libsample.so", folder / "cache/info/licenses/COPYING"


@pytest.mark.parametrize("install", [npm_package, python_package, conda_package])
def test_a_copy_needs_the_notice_of_its_package(tmp_path, install):
    library, licence = install(tmp_path)
    write(library, ELF)
    write(tmp_path / "shipped/lib/libsample.so", ELF)
    refused = gather(tmp_path, "--copy", library)
    assert refused.returncode == 1
    assert "sample has no licence file" in refused.stderr
    assert not (tmp_path / "notices").exists()

    write(licence, "Keep this line.")
    assert gather(tmp_path, "--copy", library).returncode == 0
    assert packages_in(tmp_path / "notices") == {"sample"}
    assert "Keep this line." in (tmp_path / "notices").read_text()


def test_a_binary_of_unknown_origin_is_refused(tmp_path):
    write(tmp_path / "shipped/lib/stray.node", ELF)
    refused = gather(tmp_path)
    assert refused.returncode == 1
    assert "lib/stray.node is from no --build and no --copy" in refused.stderr
    warned = gather(tmp_path, "--warn")
    assert warned.returncode == 0
    assert "warning: no notice: lib/stray.node" in warned.stderr


def test_headers_and_archives_are_traced_through_the_build(tmp_path):
    write(tmp_path / "loose/width.h", "#define WIDTH 4\n")
    write(tmp_path / "source/main.c", "#include <width.h>\nint main() { return WIDTH; }\n")
    project = f"""
        cmake_minimum_required(VERSION 3.25)
        project(app C)
        find_library(ZSTD libzstd.a REQUIRED)
        add_executable(app main.c)
        target_include_directories(app SYSTEM PRIVATE {tmp_path}/loose)
        target_link_libraries(app ${{ZSTD}})"""
    write(tmp_path / "source/CMakeLists.txt", project)
    build = tmp_path / "source"
    run("cmake", "-S", build, "-B", build, "-GNinja")
    run("cmake", "--build", build)
    (tmp_path / "shipped").mkdir()
    shutil.copy(build / "app", tmp_path / "shipped")

    refused = gather(tmp_path, "--build", build)
    assert refused.returncode == 1
    assert "loose/width.h belongs to no package" in refused.stderr
    gather(tmp_path, "--build", build, "--warn")
    assert "libzstd-dev" in packages_in(tmp_path / "notices")
    # Debian's notice only points to this text.
    assert "GNU GENERAL PUBLIC LICENSE" in (tmp_path / "notices").read_text()
