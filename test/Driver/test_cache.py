"""The disk cache never gives a wrong kernel, whatever happens to its folder."""

import os
import resource
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD

pytestmark = pytest.mark.compiler

SOURCE = """
import "factor.kc";
const OFFSET = 0;
kernel scale<T = f32>(x: []T, y: []mut T) {
  let i = global_id(0);
  y[i] = T(f32(x[i]) * FACTOR + OFFSET);
}
kernel negate(x: []f32, y: []mut f32) { y[global_id(0)] = -x[global_id(0)]; }
"""


class Project:
    def __init__(self, folder):
        self.folder = folder
        self.cache = folder / "cache" / "v1"
        (folder / "main.kc").write_text(SOURCE)
        (folder / "factor.kc").write_text("const FACTOR = 2.0;")

    def run(self, *arguments, before=None, **variables):
        environment = {k: v for k, v in os.environ.items() if not k.startswith("KERNELC_CACHE")}
        environment |= {"KERNELC_CACHE_DIR": str(self.cache.parent)} | variables
        return subprocess.run(
            [BUILD / "bin/kernelc", *arguments],
            cwd=self.folder,
            env=environment,
            capture_output=True,
            text=True,
            preexec_fn=before,
            check=False,
        )

    def compile(self, *flags, kernel="scale", target="ptx", **settings):
        result = self.run(
            "compile", "main.kc", "--kernel", kernel, "--target", target, *flags, **settings
        )
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def entries(self):
        """A rewritten entry is a new file."""
        return {path.name: path.stat().st_ino for path in self.cache.glob("*.entry")}

    def size(self):
        return sum(path.stat().st_size for path in self.cache.glob("*.entry"))


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


def test_second_compile_is_a_hit(project):
    code = project.compile()
    entries = project.entries()
    for name in entries:
        os.utime(project.cache / name, (0, 0))
    assert project.compile() == code
    assert len(entries) == 3
    assert project.entries() == entries
    assert all((project.cache / name).stat().st_mtime > 0 for name in entries)


def test_everything_that_affects_the_code_is_in_the_key(project):
    seen = {project.compile()}

    def check(*flags, **choice):
        code = project.compile(*flags, **choice)
        assert code == project.compile(*flags, **choice, KERNELC_CACHE="0")
        assert code not in seen
        seen.add(code)

    check(kernel="negate")
    check(target="wgsl")
    check("--emit", "llvm")
    check("--fp", "fast")
    check("-D", "OFFSET=1")
    check("-D", "T=bf16")
    check("-D", "T=bf16", "--arch", "sm_90")
    check("-D", "T=bf16", "--arch", "sm_90", "--without", "native-convert")
    (project.folder / "factor.kc").write_text("const FACTOR = 3.0;")
    check()
    (project.folder / "main.kc").write_text(SOURCE.replace("+ OFFSET", "+ 7"))
    check()


def test_argument_types_are_in_the_key(project):
    def scaled(kind, values):
        arguments = [f"x={kind}:{values}", f"y={kind}:zeros:2"]
        return project.run("run", "main.kc", "--kernel", "scale", "--device", "cpu", *arguments)

    for _ in range(2):
        assert "2.5" in scaled("f32", "1.25,3").stdout
        assert "200" in scaled("u8", "100,3").stdout


def flip_last_byte(paths):
    for path in paths:
        data = path.read_bytes()
        path.write_bytes(data[:-1] + bytes([data[-1] ^ 1]))


def truncate(paths):
    for index, path in enumerate(paths):
        os.truncate(path, path.stat().st_size * index // len(paths))


def rotate(paths):
    contents = [path.read_bytes() for path in paths]
    for path, data in zip(paths, contents[1:] + contents[:1], strict=True):
        path.write_bytes(data)


@pytest.mark.parametrize("damage", [flip_last_byte, truncate, rotate])
def test_damaged_entries_are_replaced(project, damage):
    code = project.compile()
    good = {path: path.read_bytes() for path in project.cache.glob("*.entry")}
    damage(list(good))
    assert project.compile() == code
    assert {path: path.read_bytes() for path in good} == good


def test_unusable_folder_means_a_recompile(project):
    code = project.compile(KERNELC_CACHE="0")
    # Permissions do not stop root, but nobody can make a folder inside a file.
    assert project.compile(KERNELC_CACHE_DIR=str(project.folder / "main.kc/cache")) == code
    project.cache.mkdir(parents=True, mode=0o500)
    assert project.compile() == code


def test_full_disk_leaves_no_partial_entry(project):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert project.compile(before=limit_file_size) == project.compile(KERNELC_CACHE="0")
    assert list(project.cache.iterdir()) == []


def test_folder_that_anyone_can_write_is_not_used(project):
    project.cache.mkdir(parents=True)
    project.cache.chmod(0o777)
    project.compile()
    assert project.entries() == {}


def test_processes_share_a_folder(project):
    expected = [project.compile("-D", f"OFFSET={n}", KERNELC_CACHE="0") for n in range(2)]
    with ThreadPoolExecutor(8) as pool:
        codes = list(pool.map(lambda n: project.compile("-D", f"OFFSET={n % 2}"), range(8)))
    assert codes == expected * 4
    assert not list(project.cache.glob("partial*"))


def test_oldest_entries_go_when_the_folder_is_full(project):
    project.cache.mkdir(parents=True)
    for age in range(20):
        path = project.cache / f"{age:064}.entry"
        path.write_bytes(bytes(64 << 10))
        os.utime(path, (1000 - age, 1000 - age))
    project.compile(KERNELC_CACHE_MIB="1")
    assert project.size() <= 1 << 20
    assert f"{0:064}.entry" in project.entries()
    assert f"{19:064}.entry" not in project.entries()

    # Now the running count has to notice.
    kernels = "".join(f"kernel k{n}(y: []mut u32) {{ y[0] = {n}; }}\n" for n in range(40))
    (project.folder / "many.kc").write_text(kernels)
    result = project.run(
        "compile", "many.kc", "--target", "wgsl", "-o", "many.kcb", KERNELC_CACHE_MIB="1"
    )
    assert result.returncode == 0
    assert f"{9:064}.entry" not in project.entries()


@pytest.mark.parametrize("setting", ["0", "memory"])
def test_switch_keeps_the_disk_clean(project, setting):
    project.compile(KERNELC_CACHE=setting)
    assert not project.cache.parent.exists()


@pytest.mark.parametrize("variable", ["KERNELC_CACHE", "KERNELC_CACHE_MIB"])
def test_bad_setting_is_named(project, variable):
    result = project.run("compile", "main.kc", "--target", "ptx", **{variable: "lots"})
    assert result.returncode == 2
    assert f"{variable} is 'lots'" in result.stderr


def test_default_folder_follows_xdg(project):
    home = project.folder / "home"
    project.compile(KERNELC_CACHE_DIR="", XDG_CACHE_HOME=str(home / "xdg"), HOME=str(home))
    project.compile(KERNELC_CACHE_DIR="", XDG_CACHE_HOME="relative", HOME=str(home))
    folders = {path.parent.relative_to(home) for path in home.rglob("*.entry")}
    assert folders == {Path("xdg/kernelc/v1"), Path(".cache/kernelc/v1")}
