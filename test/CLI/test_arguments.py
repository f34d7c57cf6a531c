"""Literals, generated data, and what a wrong argument is told."""

import numpy as np
import pytest

from harness import assert_bits
from harness import formats as f

pytestmark = pytest.mark.compiler

SOURCE = """
struct Mixed { on: bool, scale: f16, q: [2]i8, total: f64 }
kernel keep<T>(x: []mut T) {}
kernel set<T>(y: []mut T, value: T) { y[global_id(0)] = value; }
kernel mixed(y: []mut Mixed, value: Mixed) { y[0] = value; }
kernel widen<T>(y: []mut f64, value: T) { y[0] = f64(value); }
kernel several(a: u8, b: []f32, c: []mut i32, d: f32) {}
kernel ids(y: []mut u32) { y[global_id(1) * global_size(0) + global_id(0)] = global_id(1) + 1; }
"""


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "k.kc").write_text(SOURCE)
    return lambda kernel, *arguments, **options: cli(
        "run", "k.kc", "--device", "ref", "--kernel", kernel, *arguments, **options
    )


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        # Each is a hair from a tie, too little for a double to hold.
        ("bf16:1.00390625,1.00390625000000000000001", "bf16[2] = [1, 1.0078125]"),
        ("f32:1.0000000596046447753906251,16777217", "f32[2] = [1.0000001, 16777216]"),
        ("f8e4m3:463.99999999999999999,-0", "f8e4m3[2] = [448, -0]"),
        ("f64:0.1,0x1p-1074,-inf,nan", "f64[4] = [0.1, 5e-324, -inf, nan]"),
        ("u64:18446744073709551615,0xff", "u64[2] = [18446744073709551615, 255]"),
        ("i64:[ -9223372036854775808, +1, ]", "i64[2] = [-9223372036854775808, 1]"),
        ("bool:true,0", "bool[2] = [true, false]"),
        ("i8x2:1,2,[3,4]", "i8x2[2] = [[1, 2], [3, 4]]"),
        ("u8:[]", "u8[0] = []"),
        ("u8:zeros:2x2^5", "u8[2x32] = [0, 0, 0, 0, 0, 0, 0, 0, ..., 0, 0, 0, 0, 0, 0, 0, 0]"),
    ],
)
def test_lists(run, given, shown):
    assert run("keep", f"x={given}").stdout == f"x: {shown}\n"


@pytest.mark.parametrize(
    "value", ["true,0.5,-1,2,3", "{true, 0.5, [-1, 2], 3}", "{total:3,q:[-1,2],on:1,scale:.5}"]
)
def test_struct_scalars(run, value):
    shown = "y: Mixed[1] = [{on: true, scale: 0.5, q: [-1, 2], total: 3}]\n"
    assert run("mixed", "y=zeros:1", f"value={value}").stdout == shown


def test_generic_scalars(run):
    assert run("set", "y=u16x2:zeros:1", "value=7,8").stdout == "y: u16x2[1] = [[7, 8]]\n"
    assert run("set", "y=zeros:1", "value=f16:0.1").stdout == "y: f16[1] = [0.099975586]\n"
    assert run("widen", "y=0", "value=0.1").stdout == "y: f64[1] = [0.10000000149011612]\n"
    assert run("widen", "y=0", "value=-7").stdout == "y: f64[1] = [-7]\n"


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("u8:256", "256 does not fit in u8, which holds 0 to 255"),
        ("i4:-9", "holds -8 to 7"),
        ("u32:-1", "does not fit"),
        ("u64:18446744073709551616", "does not fit"),
        ("i32:1.5", "'1.5' is not an integer"),
        ("f16:1e5", "1e5 does not fit in f16"),
        ("f64:1e999", "does not fit"),
        ("f4e2m1:nan", "does not fit"),
        ("f32:1,,2", "expected a value of type f32 at ',2'"),
        ("f32:1 2", "expected ','"),
        ("f32:1,2x", "'2x' is not a number"),
        ("f32x4:1,2,3", "has 4 members"),
        ("f33:1", "'f33' is not a type"),
        ("f32:zeros", "needs a length"),
        ("f32:zeros:-1", "expected a length"),
        ("f32:zeros:2^32", "too many"),
        ("f32:random:4:x", "seed"),
        ("i32:normal:4", "signed floats"),
        ("f32:absent.npy", "absent.npy: No such file"),
        ("f32:/", "Is a directory"),
        ("1,2", "write it first"),
    ],
)
def test_bad_values(run, given, cause):
    message = run("keep", f"x={given}", status=1).stderr
    assert "argument 'x': " in message
    assert cause in message


def test_every_bad_argument_is_reported(run):
    lines = run("several", "a=300", "b=no.npy", "e=1", "d=1", "d=2", status=1).stderr.splitlines()
    causes = ["no.npy", "no parameter 'e'", "'d' is given twice", "'c' is missing", "300 does not"]
    assert len(lines) == len(causes)
    assert all(map(str.__contains__, lines, causes))


def test_grids(run):
    assert run("ids", "--grid", "2,2", "y=zeros:5").stdout == "y: u32[5] = [1, 1, 2, 2, 0]\n"
    for grid in ("-1", "1,2,3,4", "x", "4294967296"):
        assert "--grid" in run("ids", f"--grid={grid}", "y=zeros:5", status=2).stderr


def philox(counter, key):
    words, keys = [counter, 0, 0, 0], [key & 0xFFFFFFFF, key >> 32]
    for _ in range(10):
        (hi0, lo0), (hi1, lo1) = (
            divmod(0xD2511F53 * words[0], 2**32),
            divmod(0xCD9E8D57 * words[2], 2**32),
        )
        words = [hi1 ^ words[1] ^ keys[0], lo1, hi0 ^ words[3] ^ keys[1], lo0]
        keys = [(keys[0] + 0x9E3779B9) % 2**32, (keys[1] + 0xBB67AE85) % 2**32]
    return words


@pytest.mark.parametrize(
    ("given", "mask"),
    [
        ("f16:random:24:5", "fffb"),
        ("f32x4:random:3:5", "ffff7fff"),
        ("bool:random:48:5", "01"),
        ("P{on:bool,h:f16,n:u32}:random:6:5", "0100fffbffffffff"),
    ],
)
def test_random_is_masked_philox(run, given, mask):
    run("keep", f"x={given}", "--save", "x=out.bin")
    stream = np.array([philox(counter, 5) for counter in range(3)], np.uint32).view(np.uint8)
    expected = stream.ravel() & np.resize(np.frombuffer(bytes.fromhex(mask), np.uint8), 48)
    assert_bits(np.fromfile("out.bin", np.uint8), expected)


def test_normal(run):
    run("keep", "x=bf16:normal:20001:3", "--save", "x=out.bin")
    x = np.fromfile("out.bin", f.TYPES["bf16"]).astype(np.float64)
    assert len(x) == 20001
    assert abs(x.mean()) < 0.03
    assert abs(x.std() - 1) < 0.03
