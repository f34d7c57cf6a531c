"""What `-o`, `--dts` and `--save` may replace, what they keep, and the memory that a run takes."""

import json
import os
import struct
import subprocess
import sys

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from harness import BUILD, assert_bits

pytestmark = pytest.mark.compiler

FILES = {
    "k.kc": 'import "lib.kc"; kernel k(x: []f32, y: []mut f32) { y[global_id(0)] = f(x[0]); }',
    "lib.kc": 'import "factor.bin"; fn f(x: f32) -> f32 { return x * FACTOR; }',
    "include/factor.bin": "const FACTOR = 2;",
    "other.kc": "// Nothing imports this.",
}
KERNEL = ["k.kc", "-I", "include"]
RUN = ["run", *KERNEL, "--device=ref"]


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "include").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("source", FILES)
def test_no_output_replaces_a_source(cli, tmp_path, source):
    commands = [["compile", *KERNEL, "--target=wgsl", "-o", f"include/../{source}"]]
    if source != "other.kc":
        os.symlink(source, "soft.bin")
        os.link(source, "hard.bin")
        for link in ("soft.bin", "hard.bin"):
            commands.append(["compile", *KERNEL, "--target=wgsl", "-o", link])
            commands.append(["compile", *KERNEL, "--target=wgsl", "-o", "k.kcb", "--dts", link])
            commands.append([*RUN, "x=1", "y=0", "--save", f"y={link}"])
    before = snapshot(tmp_path)
    for command in commands:
        assert "would replace" in cli(*command, status=2).stderr
    assert snapshot(tmp_path) == before


def test_two_outputs_never_share_a_place_through_a_link_to_nothing(cli):
    os.symlink("k.kcb", "link.bin")
    flags = ["--target=wgsl", "-o", "k.kcb", "--dts", "link.bin"]
    assert "would replace" in cli("compile", *KERNEL, *flags, status=2).stderr
    os.symlink("y.safetensors", "link.npy")
    saves = ["--save=x=link.npy", "--save=y=y.safetensors"]
    assert "same place" in cli(*RUN, "x=1", "y=0", *saves, status=2).stderr


def test_a_buffer_replaces_its_own_input_and_no_other(cli, tmp_path):
    np.save("x.npy", np.float32([3]))
    np.save("y.npy", np.float32([0]))
    safetensors.numpy.save_file({"w": np.float32([3])}, "m.safetensors")
    os.symlink("x.npy", "soft.npy")
    os.link("x.npy", "hard.npy")
    os.symlink("m.safetensors", "m.npy")
    before = snapshot(tmp_path)
    for source, destination in [
        *(("x.npy", name) for name in ("x.npy", "soft.npy", "hard.npy")),
        *(("m.safetensors", name) for name in ("m.safetensors:w", "m.npy")),
    ]:
        result = cli(*RUN, f"x={source}", "y=y.npy", f"--save=y={destination}", status=2)
        assert "would replace the input of 'x'" in result.stderr
    assert snapshot(tmp_path) == before
    cli(*RUN, "x=x.npy", "y=y.npy", "--save=y=y.npy")
    assert np.load("y.npy") == [6]


def test_standard_output_that_is_appended_to_keeps_its_start(cli, tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    flags = ["compile", *KERNEL, "--target=wgsl"]
    with open("log", "a") as log:
        cli(*flags, "-o", "/dev/stdout", capture_output=False, stdout=log)
    assert (tmp_path / "log").read_text() == "earlier\n" + cli(*flags).stdout


def test_saving_a_tensor_keeps_the_others_and_the_metadata(cli, tmp_path):
    tensors = {
        "w": np.float32([3]),
        "w2": np.uint8([1, 2, 3, 4, 5]),
        "bytes": np.uint8([[7, 8, 9]]),
        "empty": np.zeros((0, 2), np.int16),
        "no kernel's type": np.complex64([1j, 2]),
        "größe": np.float64([0.1]),
    }
    metadata = {"format": "pt", "note": 'a "quoted" → word'}
    safetensors.numpy.save_file(tensors, "m.safetensors", metadata)
    os.symlink("m.safetensors", "link.safetensors")
    saves = ["--save=y=m.safetensors:w2", "--save=x=link.safetensors:copy"]
    cli(*RUN, "x=m.safetensors:w", "y=zeros:1", *saves)

    tensors |= {"w2": np.float32([6]), "copy": np.float32([3])}
    data = (tmp_path / "m.safetensors").read_bytes()
    (size,) = struct.unpack("<Q", data[:8])
    header = json.loads(data[8 : 8 + size])
    with safetensors.safe_open("m.safetensors", "numpy") as file:
        assert file.metadata() == metadata
        assert set(file.keys()) == set(tensors)
        for name, tensor in tensors.items():
            np.testing.assert_array_equal(file.get_tensor(name), tensor, strict=True)
            assert (8 + size + header[name]["data_offsets"][0]) % tensor.itemsize == 0


def test_runs_that_save_into_one_file_at_once_all_land():
    command = [BUILD / "bin/kernelc", *RUN, "x=1", "y=zeros:1"]
    safetensors.numpy.save_file({"large": np.zeros(1 << 23, np.uint8)}, "m.safetensors")
    runs = [subprocess.Popen([*command, f"--save=y=m.safetensors:{name}"]) for name in "abcd"]
    assert [run.wait() for run in runs] == [0] * 4
    assert set(safetensors.numpy.load_file("m.safetensors")) == {"large", *"abcd"}


def test_a_file_whose_tensors_cannot_be_kept_is_left_alone(cli, tmp_path):
    whole = safetensors.numpy.save({"w": np.float32([1, 2])})
    deep = b'{"w":' + b"[" * 100_000 + b"]" * 100_000 + b"}"
    for contents in (whole[:-1], b"notes", struct.pack("<Q", len(deep)) + deep):
        (tmp_path / "m.safetensors").write_bytes(contents)
        assert "cannot keep" in cli(*RUN, "x=1", "y=0", "--save=y=m.safetensors", status=1).stderr
        assert (tmp_path / "m.safetensors").read_bytes() == contents
    result = cli(*RUN, "x=1", "y=0", "--save=y=new.safetensors:__metadata__", status=1)
    assert "no tensor can be named" in result.stderr


# A child's peak starts at the size of its parent, so a small one stands between it and pytest.
MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


@pytest.mark.parametrize(
    ("source", "destination"),
    [
        ("in.npy", "out.npy"),
        ("in.bin", "out.bin"),
        ("in.safetensors", "in.safetensors:second"),
        ("swapped.npy", "out.npy"),
        ("/dev/stdin", "out.bin"),
        ("in.npy", None),
    ],
)
def test_a_run_holds_one_copy_of_an_array(tmp_path, source, destination):
    (tmp_path / "k.kc").write_text("kernel k(x: []mut u64) { x[global_id(0)] += 1; }")
    x = np.arange(8 << 20, dtype=np.uint64)
    {
        "in.npy": lambda: np.save(source, x),
        "in.bin": lambda: x.tofile(source),
        "in.safetensors": lambda: safetensors.numpy.save_file({"x": x}, source),
        "swapped.npy": lambda: np.save(source, x.astype(">u8")),
        "/dev/stdin": lambda: None,
    }[source]()

    def peak(*arguments, **options):
        command = [BUILD / "bin/kernelc", "run", "k.kc", "--device=cpu", *arguments]
        return int(subprocess.check_output([sys.executable, "-c", MEASURE, *command], **options))

    peak("x=1")  # Compiling takes memory too.
    saves = [f"--save=x={destination}"] if destination else []
    piped = x.tobytes() if source == "/dev/stdin" else b""
    assert peak(f"x={source}", *saves, input=piped) - peak("x=1") < 1.5 * x.nbytes

    if destination == "out.npy":
        assert_bits(np.load(destination), x + 1)
    elif destination == "out.bin":
        assert_bits(np.fromfile(destination, np.uint64), x + 1)
    elif destination:
        saved = safetensors.numpy.load_file(source)
        assert_bits(saved["x"], x)
        assert_bits(saved["second"], x + 1)
    for path in tmp_path.glob("*.*"):
        path.unlink()
