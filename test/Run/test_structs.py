"""Structs with C's layout, and views of the same bytes as another type."""

import numpy as np
import pytest

from harness import Out, assert_bits, kernelc
from harness import formats as f

Q8 = "Q8Block{scale:f16,q:[32]i8}"
Q4 = "Q4Block{scale:f16,q:[32]u4}"
PARTICLE = "Particle{alive:bool,position:f32x4,id:u16,mass:f64,tag:[3]u8}"
Q8_LAYOUT = np.dtype([("scale", "f2"), ("q", "i1", 32)])
PARTICLE_LAYOUT = np.dtype(
    {
        "names": ["alive", "position", "id", "mass", "tag"],
        "formats": ["?", "4f4", "u2", "f8", "3u1"],
        "offsets": [0, 16, 32, 40, 48],
        "itemsize": 64,
    }
)


def test_34_byte_structs_in_odd_slices(runner, rng):
    x, y = f.random_codes(rng, "u8", (2, 34 * 41)).view(Q8_LAYOUT)
    source, target = runner.device.upload(x, Q8), runner.device.upload(y, Q8)
    runner.launch("structs.kc", "reverse_blocks", source[3:40], target[1:38])
    y[1:38] = x[3:40][::-1]
    y["q"][np.arange(1, 38), np.arange(37) % 32] = -1
    assert_bits(target.download(), y)


def test_fields_are_written_alone(runner, rng):
    y = f.random_codes(rng, "u8", 34 * 9).view(Q8_LAYOUT)
    out = runner.run("structs.kc", "write_fields", runner.device.upload(y, Q8))
    i = np.arange(32 * 9).reshape(9, 32)
    y["q"] = np.where(i % 3 != 0, i.astype(np.int8), y["q"])
    y["scale"][::2] = i[::2, 0]
    assert_bits(out, y)


def test_18_byte_structs_of_4_bit_values(runner, rng):
    x = f.random_codes(rng, "u8", 18 * 7).view([("scale", "f2"), ("q", "u1", 16)])
    x["scale"] = rng.uniform(0.1, 2, 7)
    y = runner.run("structs.kc", "dequantize_q4", runner.device.upload(x, Q4), Out("f32", 32 * 7))
    q = np.stack([x["q"] & 15, x["q"] >> 4], axis=2).reshape(7, 32).astype(np.float32)
    assert_bits(y, (x["scale"][:, None] * (q - 8)).reshape(-1))


def test_padding_and_alignment(runner, rng):
    x = np.zeros(19, PARTICLE_LAYOUT)
    for field in x.dtype.names:
        x[field] = rng.integers(0, 2 if field == "alive" else 200, x[field].shape)
    y = runner.run("structs.kc", "advance", runner.device.upload(x, PARTICLE), (1, 2, 3, 0.5))
    assert_bits(y["alive"], ~x["alive"])
    assert_bits(y["position"], x["position"] + np.float32([1, 2, 3, 0.5]))
    assert_bits(y["id"], x["id"] + 1)
    assert_bits(y["mass"], x["mass"])
    assert_bits(y["tag"], x["tag"][:, ::-1])


def test_struct_as_a_scalar_parameter(runner):
    affine = {"scale": 0.5, "shift": -300, "weights": [1, 20, 255]}
    y = runner.run("structs.kc", "apply", Out("f32", 10), affine)
    assert_bits(y, [i * 0.5 - 300 + affine["weights"][i % 3] for i in range(10)])


def test_kernels_read_views_at_any_offset(runner, rng):
    x = f.random_codes(rng, "u8", 203)
    for start in (0, 1, 2, 7, 16, 300):
        outputs = Out("u32", 52), Out("u16x4", 52), Out("f16", 52), Out("u32", 6)
        words, quads, scales, lengths = runner.run("structs.kc", "read_views", x, start, *outputs)
        rest = x[start:]
        for actual, size in [(words, 4), (quads, 8), (scales, 18)]:
            expected = np.zeros((52, size), np.uint8)
            count = len(rest) // size
            expected[:count] = rest[: count * size].reshape(count, size)
            actual_bytes = actual.reshape(52, -1).view(np.uint8)
            assert_bits(actual_bytes, expected[:, : actual_bytes.shape[1]], what=f"from {start}")
        n = len(rest)
        assert_bits(lengths, [n, n // 4, n // 18, 2 * n, n, 0])


def test_kernels_write_views_at_any_offset(runner, rng):
    x, y = f.random_codes(rng, "u32", 40), f.random_codes(rng, "u8", 150)
    for start, end in [(0, 150), (1, 100), (6, 9), (7, 999)]:
        expected = y.copy()
        size = (min(end, 150) - start) // 4 * 4
        expected[start : start + size] = x.view(np.uint8)[:size]
        assert_bits(runner.run("structs.kc", "write_views", x, start, end, y), expected)


@pytest.mark.plain
def test_host_views_share_their_bytes(runner):
    raw = runner.device.allocate("u8", 1024)
    floats = raw.view("f32")
    assert (len(floats), len(floats.view("f32x4")), len(raw.view("u4"))) == (256, 64, 2048)
    x = np.arange(255, dtype=np.float32)
    runner.run("memory.kc", "add", x, x, floats[1:])
    assert_bits(raw.download(), np.append(np.float32(0), 2 * x).view(np.uint8))
    assert_bits(floats.view("f32x4")[1:2].download(), [[6, 8, 10, 12]])


@pytest.mark.plain
def test_bad_host_views_give_both_numbers(runner):
    raw = runner.device.allocate("u8", 1024)
    with pytest.raises(kernelc.ArgumentError, match=r"(?=.*\b1022\b).*\b4\b"):
        raw[:1022].view("f32")
    with pytest.raises(kernelc.ArgumentError, match=r"(?=.*\b6\b).*\b4\b"):
        raw[6:22].view("f32")
