"""Reading and writing raw, .npy and .safetensors files, against NumPy and safetensors."""

import json
import os
import resource
import signal
import struct
import subprocess

import ml_dtypes
import numpy as np
import pytest

from harness import BUILD, assert_bits, required_module
from harness import formats as f

pytestmark = pytest.mark.compiler

SOURCE = """
struct Block { scale: f16, q: [3]i8, total: i32 }
kernel keep<T>(x: []mut T) {}
kernel halves(x: []mut bf16) {}
kernel quads(x: []mut f32x4) {}
kernel pairs<T>(x: []mut vec<T, 2>) {}
kernel blocks(x: []mut Block) {}
struct Point { x: f32, y: f32 }
struct Path { id: u8, points: [2]Point }
kernel points(x: []mut Point) {}
kernel paths(x: []mut Path) {}
kernel two(x: []mut u8, y: []mut f64) {}
@grid(1) kernel forever(x: []mut u32) { print("started"); while x[0] == 0 { x[1] += 1; } }
"""
BLOCK = np.dtype([("scale", "f2"), ("q", "i1", 3), ("total", "i4")], align=True)


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.kc").write_text(SOURCE)
    return lambda kernel, *arguments, **options: cli(
        "run", "k.kc", "--device", "ref", "--kernel", kernel, *arguments, **options
    )


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


@pytest.mark.parametrize("name", f.TYPES)
def test_npy_round_trips_every_type(run, rng, name):
    x = f.random_codes(rng, name, (3, 5))
    np.save("in.npy", x)
    is_numpys_own = x.dtype.type.__module__ == "numpy"
    run("keep", "x=in.npy" if is_numpys_own else f"x={name}:in.npy", "--save", "x=out.npy")
    y = np.load("out.npy")
    assert_bits(y if is_numpys_own else y.view(x.dtype), x)


@pytest.mark.parametrize(
    ("order", "dtype", "version"),
    [("F", "<f4", (1, 0)), ("C", ">f8", (2, 0)), ("F", ">i2", (3, 0)), ("F", "?", (1, 0))],
)
def test_npy_orders_and_versions(run, rng, order, dtype, version):
    x = rng.integers(0, 3, (2, 1, 3, 4)).astype(dtype, order=order)
    with open("in.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    run("keep", "x=in.npy", "--save", "x=out.npy")
    assert_bits(np.load("out.npy"), x.astype(x.dtype.newbyteorder("=")))


def test_npy_of_no_elements_and_of_no_dimensions(run):
    for x in (np.zeros((0, 3), np.int16), np.array(2.5)):
        np.save("in.npy", x)
        run("keep", "x=in.npy", "--save", "x=out.npy")
        assert_bits(np.load("out.npy"), x)


def test_untyped_npy_takes_the_kernels_type_or_asks(run):
    np.save("in.npy", np.array([1.5, -2], ml_dtypes.bfloat16))
    assert run("halves", "x=in.npy").stdout == "x: bf16[2] = [1.5, -2]\n"
    assert "x=bf16:" in run("keep", "x=in.npy", status=1).stderr
    assert "V2" in run("keep", "x=f32:in.npy", status=1).stderr


@pytest.mark.parametrize(
    ("written", "wanted"),
    [
        (ml_dtypes.float8_e5m2, "f8e4m3"),
        (ml_dtypes.float8_e5m2, "f4e2m1"),
        (ml_dtypes.float8_e5m2, "vec<f8e8m0,2>"),
        (ml_dtypes.float8_e4m3fn, "f8e5m2"),
        (ml_dtypes.float8_e4m3fn, "u8"),
        (ml_dtypes.int4, "i8"),
        (ml_dtypes.bfloat16, "f16"),
        (ml_dtypes.bfloat16, "u8x2"),
    ],
)
def test_a_narrow_npy_is_not_taken_for_a_type_that_numpy_writes_otherwise(run, written, wanted):
    np.save("in.npy", np.zeros(4, written))
    assert "in.npy: the file" in run("keep", "-D", f"T={wanted}", "x=in.npy", status=1).stderr


def test_only_f8e5m2_is_written_as_f1(run):
    np.save("in.npy", np.array([1.5, 57344], ml_dtypes.float8_e5m2))
    assert run("keep", "x=in.npy", "--save", "x=out.npy").stdout == ""
    assert run("keep", "x=f8e5m2:out.npy").stdout == "x: f8e5m2[2] = [1.5, 57344]\n"
    assert "holds f8e5m2" in run("keep", "x=f8e4m3:in.npy", status=1).stderr


def test_typed_files_are_never_reinterpreted(run):
    np.save("in.npy", np.zeros(4, np.float16))
    assert "holds f16, but the type must be bf16" in run("halves", "x=in.npy", status=1).stderr
    assert "holds f16" in run("keep", "x=u16:in.npy", status=1).stderr
    assert "holds f16" in run("blocks", "x=in.npy", status=1).stderr


def test_vectors_from_lanes_and_from_raw_bytes(run):
    x = np.arange(24, dtype=np.float32)
    np.save("in.npy", x.reshape(2, 12))
    x.tofile("in.bin")
    run("quads", "x=in.npy", "--save", "x=out.npy")
    assert_bits(np.load("out.npy"), x.reshape(2, 3, 4))
    assert run("pairs", "x=in.npy").stdout.startswith("x: f32x2[2x6] = [[0, 1], [2, 3], ...")
    assert run("keep", "-D", "T=f32x4", "x=in.npy").stdout.startswith("x: f32x4[2x3]")
    assert run("quads", "x=in.bin").stdout.startswith("x: f32x4[6] = [[0, 1, 2, 3], ")
    np.save("in.npy", x[:7])
    assert "7 values are no multiple of the 4" in run("quads", "x=in.npy", status=1).stderr


def test_structs_from_records_and_from_raw_bytes(run):
    x = np.array([(0.5, (1, -2, 3), 70000), (-1, (4, 5, 6), -1)], BLOCK)
    x.tofile("in.bin")
    np.save("in.npy", x.astype(BLOCK.newbyteorder(">")))
    for source in ("in.bin", "Block:in.npy"):
        run("blocks", f"x={source}", "--save", "x=out.npy")
        assert (np.load("out.npy") == x).all()
    x.view(np.uint8)[:20].tofile("in.bin")
    assert "20 bytes are no multiple of the 12" in run("blocks", "x=in.bin", status=1).stderr


@pytest.mark.parametrize(
    ("shape", "wanted", "shown"),
    [
        ((4, 3), "f32x4", None),
        ((8, 1), "f32x4", None),
        ((2, 2, 2), "f32x4", None),
        ((4, 3, 2), "[2][3]f32", None),
        ((4, 2, 3), "[2][3]f32", "[4]"),
        ((4, 6), "[2][3]f32", "[4]"),
        ((3, 4), "f32x4", "[3]"),
    ],
)
def test_an_element_never_straddles_two_rows(run, tmp_path, shape, wanted, shown):
    x = np.zeros(shape, np.float32)
    np.save("in.npy", x)
    (tmp_path / "in.safetensors").write_bytes(
        tensor_with(x.tobytes(), shape=shape, data_offsets=[0, x.nbytes])
    )
    for source in ("in.npy", "in.safetensors"):
        result = run("keep", "-D", f"T={wanted}", f"x={source}", status=0 if shown else 1)
        assert (f"{wanted}{shown} =" if shown else "rows of") in result.stdout + result.stderr


def test_the_fields_of_records_are_found_by_name(run):
    np.save("in.npy", np.array([(1, 2)], [("y", "f4"), ("x", "f4")]))
    assert run("points", "x=in.npy").stdout == "x: Point[1] = [{x: 2, y: 1}]\n"

    # Nested, big-endian, and with no padding.
    dtype = [("points", [("y", ">f4"), ("x", "f4")], 2), ("id", "u1")]
    x = np.array([([(1, 2), (3, 4)], 5), ([(6, 7), (8, 9)], 10)], dtype)
    np.save("in.npy", x)
    run("paths", "x=in.npy", "--save", "x=out.npy")
    y = np.load("out.npy")
    assert y["id"].tolist() == [5, 10]
    assert y["points"].tolist() == [[(2, 1), (4, 3)], [(7, 6), (9, 8)]]


def test_records_with_other_names_go_by_position_unless_a_name_objects(run):
    np.save("in.npy", np.array([(1, 2)], "f4,f4"))
    assert run("points", "x=in.npy").stdout == "x: Point[1] = [{x: 1, y: 2}]\n"
    for names in ("yz", "xyz", "x"):
        np.save("in.npy", np.zeros(2, [(name, "f4") for name in names]))
        message = run("points", "x=in.npy", status=1).stderr
        assert f"fields ({', '.join(names)}), and the struct has (x, y)" in message
    np.save("in.npy", np.zeros(2, [("y", "i4"), ("x", "f4")]))
    assert "the type must be Point" in run("points", "x=in.npy", status=1).stderr
    np.save("in.npy", np.zeros(2, [("id", "u1"), ("points", "f4,f4", 3)]))
    assert "field 'points' does not have the shape" in run("paths", "x=in.npy", status=1).stderr


@pytest.mark.parametrize("dtype", [ml_dtypes.uint4, BLOCK], ids=["u4", "Block"])
def test_large_arrays_of_awkward_sizes_cross_in_pieces(run, rng, dtype):
    count = 9_000_001 // np.dtype(dtype).itemsize
    x = rng.integers(0, 16, count * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    np.save("in.npy", x)
    kernel, source = ("blocks", "in.npy") if dtype is BLOCK else ("keep", "u4:in.npy")
    run(kernel, f"x={source}", "--grid=1", "--save", "x=out.npy")
    assert np.load("out.npy", mmap_mode="r").tobytes() == x.tobytes()


def test_raw_4_bit_values_are_packed(run, tmp_path):
    run("keep", "x=i4:1,-2,7", "--save", "x=out.bin")
    assert (tmp_path / "out.bin").read_bytes() == b"\xe1\x07"
    assert run("keep", "x=u4:out.bin").stdout == "x: u4[4] = [1, 14, 7, 0]\n"


def test_raw_data_from_a_pipe(run):
    assert run("keep", "x=u8:/dev/stdin", input="AB").stdout == "x: u8[2] = [65, 66]\n"


def test_safetensors(run, rng):
    library = required_module("safetensors.numpy")
    tensors = {"a.b:c": f.random_codes(rng, "u8", (3, 3)), "y": rng.random(5)}
    library.save_file(tensors, "in.safetensors", {"format": "np"})
    saves = ["--save", "x=out.safetensors:a.b:c", "--save", "y=./out.safetensors"]
    run("two", "x=in.safetensors:a.b:c", "y=in.safetensors", *saves)
    saved = library.load_file("out.safetensors")
    assert saved.keys() == tensors.keys()
    for name, tensor in tensors.items():
        assert_bits(saved[name], tensor)
    assert "the file has a.b:c, y" in run("keep", "x=in.safetensors:z", status=1).stderr


@pytest.mark.parametrize(
    ("code", "count", "shown"),
    [
        ("BF16", 1, "bf16[1] = [1]"),
        ("F8_E4M3", 2, "f8e4m3[2] = [-0, 1.875]"),
        ("F4", 4, "[0, -0, -6, 1.5]"),
    ],
)
def test_narrow_safetensors(run, tmp_path, code, count, shown):
    header = {"w": {"dtype": code, "shape": [count], "data_offsets": [0, 2]}}
    (tmp_path / "in.safetensors").write_bytes(safetensors_bytes(header, b"\x80\x3f"))
    assert shown in run("keep", "x=in.safetensors").stdout


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def npy_with(descr="'<f4'", shape="(2,)", data=bytes(8)):
    return npy_bytes(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}", data)


def tensor_with(data=bytes(8), **changes):
    entry = {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]} | changes
    return safetensors_bytes({"x": entry}, data)


BAD_FILES = [
    ("in.npy", b"", "signature"),
    ("in.npy", b"PK\3\4", "zip archive"),
    ("in.npy", npy_with()[:30], "ends inside its header"),
    ("in.npy", npy_with().replace(b"\x01", b"\x04", 1), "version 4"),
    ("in.npy", npy_with(data=bytes(7)), "2 items of 4 bytes, but 7 bytes"),
    ("in.npy", npy_with(descr="'<c8'"), "'<c8'"),
    ("in.npy", npy_with(descr="'|O'"), "'|O'"),
    ("in.npy", npy_with(shape="(-2,)"), "natural number"),
    ("in.npy", npy_with(shape=f"({2**63}, 2)"), "2^48"),
    ("in.npy", npy_with(descr="[('a'," * 99), "too deeply"),
    ("in.npy", npy_bytes("{'descr': '<f4'}"), "lacks"),
    ("in.safetensors", b"\xff" * 16, "ends inside its header"),
    ("in.safetensors", struct.pack("<Q", 2) + b"{]", "not a JSON object"),
    ("in.safetensors", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
    ("in.safetensors", tensor_with(data=bytes(5)), "cut short"),
    ("in.safetensors", tensor_with(shape=[3]), "do not span the 12 bytes"),
    ("in.safetensors", tensor_with(shape=[-2]), "natural numbers"),
    ("in.safetensors", tensor_with(dtype="C64"), "'C64'"),
    ("in.csv", b"1,2\n", "cannot read .csv"),
]


@pytest.mark.parametrize(("name", "contents", "cause"), BAD_FILES, ids=[b[2] for b in BAD_FILES])
def test_bad_files_name_the_place_and_the_cause(run, tmp_path, name, contents, cause):
    (tmp_path / name).write_bytes(contents)
    message = run("keep", f"x=f32:{name}", status=1).stderr
    assert message.startswith(f"kernelc: error: argument 'x': {name}: ")
    assert cause in message


def test_saving_keeps_links_and_permissions(run, tmp_path):
    (tmp_path / "real.bin").write_bytes(b"old")
    (tmp_path / "real.bin").chmod(0o640)
    (tmp_path / "link.bin").symlink_to("real.bin")
    run("keep", "x=u8:65", "--save", "x=link.bin")
    assert (tmp_path / "link.bin").is_symlink()
    assert (tmp_path / "real.bin").read_bytes() == b"A"
    assert (tmp_path / "real.bin").stat().st_mode & 0o777 == 0o640


def test_bad_saves_are_all_refused_before_the_launch(run):
    saves = ["x=absent/x.npy", "z=z.npy", "x=x.png", "x=x.bin", "x=./x.bin"]
    result = run("forever", "x=0,0", *(f"--save={save}" for save in saves), status=1)
    causes = ["No such file", "no buffer 'z'", "must end in", "same place"]
    assert all(map(str.__contains__, result.stderr.splitlines(), causes))
    assert len(result.stderr.splitlines()) == len(causes)


def test_a_failed_write_replaces_nothing(run, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    for name in ("x.bin", "y.bin"):
        (tmp_path / name).write_bytes(b"old")
    arguments = ["x=1", "y=zeros:9999", "--save", "x=x.bin", "--save", "y=y.bin"]
    result = run("two", *arguments, status=1, preexec_fn=limit_file_size)
    assert "cannot write 'y.bin'" in result.stderr
    assert sorted(os.listdir()) == ["k.kc", "x.bin", "y.bin"]
    assert (tmp_path / "x.bin").read_bytes() == (tmp_path / "y.bin").read_bytes() == b"old"


def test_a_full_standard_output_is_an_error(run):
    with open("/dev/full", "w") as full:
        options = {"capture_output": False, "stdout": full, "stderr": subprocess.PIPE}
        assert "No space left" in run("keep", "x=u8:1", status=1, **options).stderr


def test_an_interrupt_between_two_saves_leaves_nothing(run):
    # Writing to a pipe that nobody reads holds the tool once its first file is written.
    os.mkfifo("y.bin")
    command = [BUILD / "bin/kernelc", "run", "k.kc", "--kernel=two", "--device=ref", "x=1"]
    command += ["y=zeros:2^18", "--save=x=x.bin", "--save=y=y.bin"]
    with (
        subprocess.Popen(
            command,
            stderr=subprocess.PIPE,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # noqa: PLW1509
        ) as process,
        open("y.bin", "rb"),
    ):
        assert any(name.endswith(".tmp") for name in os.listdir())
        process.send_signal(signal.SIGINT)
        assert process.wait() == -signal.SIGINT
        assert b"interrupted" in process.stderr.read()
    assert sorted(os.listdir()) == ["k.kc", "y.bin"]
