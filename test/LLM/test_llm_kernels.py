"""The kernels of std/ for language models, against the gguf package and numpy."""

import numpy as np
import pytest

from harness import Out, Runner, kernelc
from harness import models as reference
from harness.models import BLOCKS, gguf, random_tensor
from precompiled import Kernels

pytestmark = pytest.mark.plain

QUANTS, MATVEC, NN, ATTENTION = (
    f'import "std/{name}.kc";' for name in ("quants", "matvec", "nn", "attention")
)
GATHERED = {
    "Q8_0x8": "Q8_0x8{q:[16]u32x4,d:[8]f16}",
    "Q4_0x8": "Q4_0x8{q:[8]u32x4,d:[8]f16}",
    "IQ4_NLx8": "IQ4_NLx8{q:[8]u32x4,d:[8]f16}",
    "Q4_Kx8": "Q4_Kx8{q:[64]u32x4,heads:[8]u32x4}",
    "Q5_Kx8": "Q5_Kx8{q:[64]u32x4,high:[64]u32,heads:[8]u32x4}",
    "Q6_Kx8": "Q6_Kx8{q:[64]u32x4,high:[64]u32x2,scales:[64]i8x2,d:[8]f16}",
}
FLOATS = ("f32", "f16", "bf16", "f8e4m3")
ACTIVATIONS = {
    "ActI8": "ActI8{q:[2]u32x4,scale:f32,squares:f32,sums:f32x2}",
    "ActI16": "ActI16{q:[2]i16x16,scale:f32,squares:f32,sums:f32x2}",
}


@pytest.fixture
def is_thorough(runner, request):
    """Software drivers compile slowly, so a quick run gives them a sample of the instances."""
    return runner.device.info.is_gpu or request.config.option.matrix == "full"


def fields_of_q4_k(blocks, has_high):
    low = blocks[..., -128:].reshape(-1, 1, 32) >> np.uint8([[0], [4]]) & 15
    high = np.unpackbits(blocks[..., 16:48].reshape(-1, 1, 32), 1, bitorder="little")
    rest = [np.packbits(high.reshape(-1, 8, 4), 1, bitorder="little")] if has_high else []
    return np.uint8([1, 16]) @ low.reshape(-1, 2, 16), *rest, blocks[..., :16]


def fields_of_q6_k(blocks):
    low = blocks[..., :128].reshape(-1, 2, 1, 64) >> np.uint8([[0], [4]]) & 15
    high = blocks[..., 128:192].reshape(-1, 2, 1, 32) >> np.uint8([[0], [2], [4], [6]]) & 3
    nibbles = np.uint8([1, 16]) @ low.reshape(-1, 2, 16)
    rest = np.uint8([1, 4, 16, 64]) @ high.reshape(-1, 4, 8)
    return nibbles, rest, blocks[..., 192:208], blocks[..., 208:]


def gather(stored, format):
    size = gguf.GGML_QUANT_SIZES[gguf.GGMLQuantizationType[format]][1]
    blocks = np.pad(stored.ravel(), (0, -stored.size % (8 * size))).reshape(-1, 8, size)
    if format == "Q6_K":
        fields = fields_of_q6_k(blocks)
    elif format in ("Q4_K", "Q5_K"):
        fields = fields_of_q4_k(blocks, format == "Q5_K")
    else:
        fields = blocks[..., 2:].reshape(len(blocks), 8, -1, 16).swapaxes(1, 2), blocks[..., :2]
    return np.hstack([field.reshape(len(blocks), -1) for field in fields])


def matrix(runner, rng, format, rows, columns):
    if format in FLOATS:
        values = rng.normal(0, columns**-0.5, (rows, columns)).astype(kernelc.dtype(format))
        return runner.device.upload(values), values.astype(np.float32)
    stored, values = random_tensor(rng, format.removesuffix("x8"), rows, columns)
    if format in GATHERED:
        stored = gather(stored, format.removesuffix("x8"))
    return runner.device.upload(stored.tobytes(), (BLOCKS | GATHERED)[format]), values


def assert_close(actual, expected, tolerance, what=""):
    expected = np.reshape(expected, -1)
    bound = tolerance * np.abs(expected).max()
    np.testing.assert_allclose(actual.astype(float), expected, 0, bound, err_msg=what)


@pytest.mark.parametrize(
    ("count", "statement"),
    [
        (32, "store_values(y, 32, {first} + i, 0, unit_values({w}, 32, i, 0));"),
        (8, "view<f32x8>(y)[{first} + i] = dequantize_run({w}, i);"),
    ],
    ids=["units", "runs"],
)
def test_every_block_format_unpacks_as_gguf_does(runner, rng, is_thorough, count, statement):
    if count == 8 and not is_thorough and runner.name not in ("ref", "cpu", "wasm"):
        pytest.skip("software drivers compile slowly; --matrix full runs this everywhere")
    everything, room, length = [*BLOCKS, *GATHERED, "f16"], 4096, 2048
    items = length // count
    # Software drivers compile a few formats to a kernel sooner than one or all.
    for formats in (everything[first::4] for first in range(4)):
        cases = "".join(
            statement.format(first=i * items, w=f"view<{format}>(bytes[{i * room}..])")
            for i, format in enumerate(formats)
        )
        source = f"""{QUANTS} import "std/units.kc"; @grid({items}) @unchecked
            kernel unpack(bytes: []u8, y: []mut f32) {{ let i = global_id(0); {cases} }}"""
        data, expected = np.zeros((len(formats), room), np.uint8), []
        for row, format in zip(data, formats, strict=True):
            buffer, values = matrix(runner, rng, format, 1, length)
            row[: buffer.nbytes] = buffer.view("u8").download().ravel()
            expected.append(values.ravel())
        actual = runner.run(source, "unpack", data, Out("f32", length * len(formats)))
        for format, row, values in zip(formats, actual.reshape(-1, length), expected, strict=True):
            np.testing.assert_array_equal(row, values, format)


def test_every_block_format_decodes_value_by_value(runner, rng, is_thorough):
    if not is_thorough and runner.name not in ("ref", "cpu"):
        pytest.skip("software drivers compile slowly; --matrix full runs this everywhere")
    source = """import "std/units.kc";
        kernel decode<W>(w: []W, y: []mut f32) {
          y[global_id(0)] = unit_value(w, global_id(0) / 32, global_id(0) % 32);
        }"""
    for format in [*BLOCKS, *GATHERED]:
        w, values = matrix(runner, rng, format, 9, 256)
        actual = runner.run(source, "decode", w, Out("f32", values.size))
        # Two roundings of 2^15 scales, if mul_add is not fused, beside values of up to 127 scales.
        assert_close(actual, values.ravel(), 2**-8 / 127, format)


def test_mxfp4_at_every_scale(runner, rng):
    blocks = rng.integers(0, 256, (256, 17), np.uint8)
    blocks[:, 0] = np.arange(256)
    with np.errstate(over="ignore"):
        expected = gguf.dequantize(blocks, gguf.GGMLQuantizationType.MXFP4).reshape(-1)
    w = runner.device.upload(blocks.tobytes(), BLOCKS["MXFP4"])
    actual = runner.run(QUANTS, "dequantize", w, Out("f32", 32 * 256), fp="exact")
    np.testing.assert_array_equal(actual, expected)


def test_embedding_rows_of_any_length(runner, rng):
    table, values = matrix(runner, rng, "f16", 9, 45)
    ids = np.array([8, 0, 8, 3], np.uint32)
    actual = runner.run(QUANTS, "embed", table, ids, Out("f32", 4 * 45), 45)
    np.testing.assert_array_equal(actual, values[ids].reshape(-1))


def test_embedding_rows_of_blocks(runner, rng, is_thorough):
    ids = np.array([4, 0, 4, 3], np.uint32)
    for format in BLOCKS if is_thorough or runner.name == "ref" else ["IQ4_XS"]:
        table, values = matrix(runner, rng, format, 5, 512)
        actual = runner.run(QUANTS, "embed", table, ids, Out("f32", 4 * 512), 512)
        np.testing.assert_array_equal(actual, values[ids].reshape(-1), format)


def test_matvec(runner, rng, is_thorough):
    formats = [*BLOCKS, *GATHERED, *FLOATS]
    for format in formats if is_thorough or runner.name == "ref" else ["f8e4m3"]:
        columns = 172 if format in FLOATS else 1280
        w, values = matrix(runner, rng, format, 35, columns)
        x = rng.standard_normal(columns, np.float32)
        actual = runner.run(MATVEC, "matvec", w, x, Out("f32", 35), columns)
        assert_close(actual, values.astype(float) @ x, 1e-5, format)


@pytest.mark.parametrize(("type", "tolerance"), [("ActI8", 2e-2), ("ActI16", 1e-4)])
def test_matmul_in_integers(runner, rng, is_thorough, type, tolerance):
    if type == "ActI16" and not is_thorough and runner.name not in ("ref", "cpu", "wasm"):
        pytest.skip("ActI16 is for processors; --matrix full runs it everywhere")
    x = rng.standard_normal((3, 256), np.float32)
    x[1, 32:64] = 0
    activations = runner.device.allocate(ACTIVATIONS[type], 3 * 8)
    runner.launch(MATVEC, "quantize_activations", runner.buffer(x), activations, 256)
    shape = {"LANES": 4, "TOKENS": 2} if type == "ActI8" else {"LANES": 1, "TOKENS": 2}
    formats = [*BLOCKS, *GATHERED, "bf16"]
    sample = ["Q2_K", "Q6_K", "IQ4_XS"] if runner.name in ("cpu", "wasm") else ["Q6_K"]
    for format in formats if is_thorough or runner.name == "ref" else sample:
        w, values = matrix(runner, rng, format, 35, 256)
        actual = runner.run(MATVEC, "matmul", w, activations, Out("f32", 3 * 35), 256, 3, **shape)
        assert_close(actual, x @ values.astype(float).T, tolerance, format)


def test_row_kernels(runner, rng):
    # One run of 8 values for each work-item is held in registers, and 13 values are left over.
    columns, shape = 269, {"COLUMNS": 269, "GROUP": 32}
    x, gain = (rng.normal(0, 3, (rows, columns)).astype(np.float32) for rows in (3, 1))
    actual = runner.run(NN, "rms_norm", x, gain, Out("f32", x.size), reference.EPSILON, **shape)
    assert_close(actual, reference.rms_norm(x.astype(float), gain), 1e-5)

    x[0] += 1000
    x[1, 5:] = -np.inf
    actual = runner.run(NN, "softmax", x, Out("f32", x.size), **shape)
    assert_close(actual, reference.softmax(x.astype(float)), 1e-3)

    x[0, [200, 268]], x[0, 7], x[2] = 2000, np.nan, -np.inf
    actual = runner.run(NN, "argmax", x, Out("u32", 3), GROUP=32)
    assert list(actual) == [200, x[1].argmax(), 0]


def test_elementwise_kernels(runner, rng):
    a, b = rng.normal(0, 4, (2, 101)).astype(kernelc.dtype("bf16"))
    x, y = a.astype(float), b.astype(float)
    for name, inputs, expected in [
        ("silu", [a], reference.silu(x)),
        ("gated_silu", [a, b], reference.silu(x) * y),
        ("add", [a, b], x + y),
        ("mul", [a, b], x * y),
    ]:
        actual = runner.run(NN, name, *inputs, Out("bf16", 101))
        np.testing.assert_allclose(actual.astype(float), expected, 2**-7, err_msg=name)


@pytest.mark.parametrize("neox", [False, True])
def test_rope(runner, rng, neox):
    x, angles = rng.standard_normal((3, 2, 12), np.float32), rng.uniform(0, 7, (3, 6))
    turns = np.stack([np.cos(angles), np.sin(angles)], -1).astype(np.float32)
    actual = runner.run(NN, "rope", x, runner.buffer(turns).view("f32x2"), 2, 12, NEOX=neox)
    assert_close(actual, reference.rope(x, angles, neox), 1e-6)


def test_f64_is_never_narrowed(runner, rng, is_thorough):
    if not is_thorough and runner.name not in ("ref", "cpu"):
        pytest.skip("software drivers compile f64 slowly; --matrix full runs it everywhere")

    def check(expected, source, name, *arguments, **options):
        assert_close(runner.run(source, name, *arguments, **options), expected, 1e-13, name)

    w, x, gain = rng.standard_normal((3, 5, 45))
    out, rows = Out("f64", x.size), {"COLUMNS": 45, "GROUP": 32}
    check(reference.silu(x), NN, "silu", x, out)
    check(reference.silu(x) * w, NN, "gated_silu", x, w, out)
    check(reference.softmax(x), NN, "softmax", x, out, **rows)
    check(
        reference.rms_norm(x, gain[0]), NN, "rms_norm", x, gain[0], out, reference.EPSILON, **rows
    )
    check(x[::-1], QUANTS, "embed", x, np.arange(5, dtype=np.uint32)[::-1].copy(), out, 45)
    check(x.ravel()[:64], QUANTS, "dequantize", x.ravel()[:64], Out("f64", 64))
    check(w @ x[0], MATVEC, "matvec", w, x[0], Out("f64", 5), 45)
    check(x @ w.T, 'import "std/matmul.kc";', "matmul", x, w, Out("f64", 25), 5, 5, 45)
    blocks, values = matrix(runner, rng, "Q4_0", 3, 64)
    x = rng.standard_normal((2, 64))
    check(x @ values.T, MATVEC, "matmul", blocks, x, Out("f64", 6), 64, 2, TOKENS=2)

    q, k, v = rng.standard_normal((3, 20, 1, 16))
    angles = rng.uniform(0, 7, (20, 8))
    turns = runner.buffer(np.stack([np.cos(angles), np.sin(angles)], -1)).view("f64x2")
    check(reference.rope(q, angles, False), NN, "rope", q, turns, 1, 16)
    arguments = (q[18:], k, v, Out("f64", 32), 1, 1, 18)
    check(reference.attention(q[18:], k, v), ATTENTION, "attention", *arguments, SIZE=16, LANES=2)
    for close in (1 + np.arange(3) * 1e-12, -(2**40) + np.arange(3)):
        assert runner.run(NN, "argmax", close, Out("u32", 1), GROUP=32)[0] == 2


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("source", "name", "generics"),
    [
        (MATVEC, "quantize_activations", {"T": "f64"}),
        (NN, "rms_norm", {"T": "f32", "G": "f64"}),
        (ATTENTION, "attention", {"T": "f32", "C": "f64"}),
    ],
    ids=["activations", "gain", "caches"],
)
def test_f64_that_would_be_narrowed_is_refused(source, name, generics):
    with pytest.raises(kernelc.Error, match=r"static assertion failed: .*f64"):
        kernelc.bundle([kernelc.compile(source)[name].specialize(**generics)], "cpu")


@pytest.mark.compiler
def test_attention_with_large_heads_in_16_kib(runner, rng, is_thorough):
    if not is_thorough and runner.name not in ("ref", "cpu", "vulkan"):
        pytest.skip("software drivers compile slowly; --matrix full runs this everywhere")
    small = Runner(kernelc.Device(runner.device.info.name, without="shared-32k"), (), Kernels())
    q, k, v = rng.standard_normal((3, 20, 1, 256), np.float32)
    actual = small.run(ATTENTION, "attention", q[19:], k, v, Out("f32", 256), 1, 1, 19, SIZE=256)
    assert_close(actual, reference.attention(q[19:], k, v), 1e-5)


def test_attention(runner, rng):
    k, v = rng.standard_normal((2, 21, 2, 48)).astype(np.float16)
    for first in (0, 18):
        q = rng.normal(0, 3, (3, 4, 48)).astype(np.float32)
        actual = runner.run(
            ATTENTION, "attention", q, k, v, Out("f32", q.size), 4, 2, first, SIZE=48, LANES=2
        )
        assert_close(actual, reference.attention(q, k[: first + 3], v[: first + 3]), 1e-5)


@pytest.mark.compiler
@pytest.mark.parametrize(
    ("source", "name", "shapes", "values", "generics", "wrong"),
    [
        (MATVEC, "matvec", [(4, 8), 8, 4], [8], {}, (0, (8, 4))),
        (MATVEC, "matmul", [(4, 8), (3, 8), (3, 4)], [8, 3], {}, (1, (8, 3))),
        (MATVEC, "matmul", [(4, 8), (3, 8), (3, 4)], [8, 3], {}, (2, (4, 3))),
        (NN, "softmax", [(3, 8), (3, 8)], [], {"COLUMNS": 8, "GROUP": 32}, (0, (8, 3))),
        (NN, "rms_norm", [(3, 8), 8, (3, 8)], [1e-5], {"COLUMNS": 8, "GROUP": 32}, (0, (4, 6))),
        (ATTENTION, "attention", [(3, 16)] * 4, [1, 1, 0], {"SIZE": 16, "LANES": 2}, (1, (16, 3))),
    ],
)
def test_a_shape_that_contradicts_the_arguments(source, name, shapes, values, generics, wrong):
    runner = Runner(kernelc.Device("ref"), (), Kernels())
    arrays = [np.ones(shape, np.float32) for shape in shapes]
    assert np.isfinite(runner.run(source, name, *arrays, *values, **generics)).all()
    place, shape = wrong
    arrays[place] = arrays[place].reshape(shape)
    with pytest.raises(kernelc.Error, match="rows_of"):
        runner.run(source, name, *arrays, *values, **generics)
