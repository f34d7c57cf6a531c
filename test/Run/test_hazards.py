"""Numeric faults that other compilers have shipped, on loaded operands and again on constants."""

import numpy as np
import pytest

from harness import Out, bits_of
from harness import formats as f

ITEMS = 39  # Whole SIMD vectors of any width, and a tail.
NAN, INFINITY = float("nan"), float("inf")
MIN = -(2**31)


class Code(int):
    """An operand or a result that is given by its bits."""


# The expression over a and b, its operands, and its result.
ROWS = [
    ("f8e5m2(a)", [("f32", 1.125)], ("f8e5m2", Code(0x3C))),
    ("f8e4m3(a)", [("f32", Code(0x3F880001))], ("f8e4m3", Code(0x39))),
    ("bf16(a)", [("f64", 1 + 2**-8 + 2**-40)], ("bf16", Code(0x3F81))),
    ("bf16(a)", [("i32", 16842753)], ("bf16", Code(0x4B81))),
    ("bf16(a)", [("i32", 259)], ("bf16", Code(0x4382))),
    ("f16(a)", [("f32", 1 + 3 / 4096)], ("f16", Code(0x3C01))),
    ("bf16(a)", [("f32", Code(0x7FFF8C22))], ("bf16", Code(0x7FC0))),
    ("f32(a)", [("f8e4m3", Code(0x7F))], ("f32", Code(0x7FC00000))),
    ("f32(a)", [("f8e4m3", Code(0x01))], ("f32", 2.0**-9)),
    ("f32(a)", [("f8e4m3", Code(0x80))], ("f32", -0.0)),
    ("f32(a)", [("f8e8m0", Code(0x00))], ("f32", 2.0**-127)),
    ("f32(a)", [("f4e2m1", Code(1))], ("f32", 0.5)),
    ("f8e4m3(a)", [("f32", 2.1e-22)], ("f8e4m3", Code(0))),
    ("f8e5m2(a)", [("f32", 1e5)], ("f8e5m2", Code(0x7C))),
    ("f8e4m3(a)", [("f32", 465.0)], ("f8e4m3", Code(0x7F))),
    ("f16(a)", [("f32", 65520.0)], ("f16", Code(0x7C00))),
    ("bf16(a)", [("f32", Code(0x00400000))], ("bf16", Code(0x0040))),
    ("f32(f16(a))", [("f32", -2.643845)], ("f32", -2.64453125)),
    ("tanh(a)", [("f32", 50.0)], ("f32", 1.0)),
    ("tanh(a)", [("f32", 1000.0)], ("f32", 1.0)),
    ("u32(a > b)", [("f32", 1e-40), ("f32", 0.0)], ("u32", 1)),
    ("u32(isnan(a))", [("f32", NAN)], ("u32", 1)),
    ("u32(a != a)", [("f32", NAN)], ("u32", 1)),
    ("max(a, b)", [("f32", NAN), ("f32", 1.0)], ("f32", 1.0)),
    ("max(a, b)", [("f32", 1.0), ("f32", NAN)], ("f32", 1.0)),
    ("min(a, b)", [("f32", 0.0), ("f32", -0.0)], ("f32", -0.0)),
    ("min(a, f32(b))", [("f32", NAN), ("i32", 3)], ("f32", 3.0)),
    ("max(f32(b), a)", [("f32", NAN), ("i32", 3)], ("f32", 3.0)),
    ("u32(isnan(minimum(f32(b), a)))", [("f32", Code(0x7FA00000)), ("i32", 3)], ("u32", 1)),
    ("a", [("f32", -INFINITY)], ("f32", Code(0xFF800000))),
    ("u32(a)", [("f32", 1e20)], ("u32", 4294967295)),
    ("i32(a)", [("f32", NAN)], ("i32", 0)),
    ("round(a)", [("f32", 2.5)], ("f32", 2.0)),
    ("ceil(a)", [("f32", -0.5)], ("f32", -0.0)),
    ("a % b", [("i32", -1), ("i32", 768)], ("i32", -1)),
    ("a % 768", [("i32", -1)], ("i32", -1)),
    ("a / b", [("i32", -7), ("i32", 2)], ("i32", -3)),
    ("a / b", [("i32", 7), ("i32", 0)], ("i32", 7)),
    ("a % b", [("u32", 7), ("u32", 0)], ("u32", 0)),
    ("a / b", [("i32", MIN), ("i32", -1)], ("i32", MIN)),
    ("a % b", [("i32", MIN), ("i32", -1)], ("i32", 0)),
    ("a << b", [("i32", 1), ("i32", 32)], ("i32", 1)),
    ("f32(a)", [("u8", 255)], ("f32", 255.0)),
    ("i32(i16(a))", [("u16", 65535)], ("i32", -1)),
    ("a / b", [("u64", 1), ("u64", 4294967297)], ("u64", 0)),
    ("a * b", [("f64", 1e300), ("f64", 1e-300)], ("f64", 1e300 * 1e-300)),
]
UNFUSED = ("(a / b) * b - a", [("f32", -0.25), ("f32", 0.75)], ("f32", 0.0))


def code_of(name, value):
    return value if isinstance(value, Code) else int(bits_of(np.array([value], f.TYPES[name]))[0])


def declare(variable, name, value, load):
    """Declares an operand as a literal, or if `load` names a word as that word's bits."""
    if not load and not isinstance(value, Code):
        return f"let {variable}: {name} = {value!r};"
    code = f"bits<{name}>({load})" if load else f"bits<{name}>({value:#x})"
    return f"let {variable} = bitcast<{name}>({code});"


def write_kernel(rows, is_loaded):
    functions, calls = [], []
    for row, (expression, operands, (result, _)) in enumerate(rows):
        lets = [
            declare("ab"[k], *operand, is_loaded and f"x[{(2 * row + k) * ITEMS} + global_id(0)]")
            for k, operand in enumerate(operands)
        ]
        functions.append(
            f"fn row{row}(x: []u64) -> {result} {{ {' '.join(lets)} return {expression}; }}"
        )
        calls.append(
            f"y[{row * ITEMS} + global_id(0)] = u64(bitcast<bits<{result}>>(row{row}(x)));"
        )
    return "\n".join([*functions, "kernel hazards(x: []u64, y: []mut u64) {", *calls, "}"])


@pytest.mark.parametrize("operands", ["loaded", "constant"])
@pytest.mark.parametrize("fp", ["precise", "exact"])
def test_numbers(runner, fp, operands):
    # Vulkan and the web may fuse unless the mode is exact.
    rows = ROWS + [UNFUSED] * (fp == "exact" or runner.name not in ("vulkan", "webgpu"))
    source = write_kernel([*ROWS, UNFUSED], operands == "loaded")
    x = np.zeros((len(ROWS) + 1, 2, ITEMS), np.uint64)
    for row, (_, given, _) in enumerate([*ROWS, UNFUSED]):
        for k, operand in enumerate(given):
            x[row, k] = code_of(*operand)
    y = runner.run(source, "hazards", x, Out("u64", x.size // 2), grid=ITEMS, fp=fp)

    wrong = [
        f"{expression} of {given} is {[hex(c) for c in set(codes)]}, not {code_of(*result):#x}"
        for (expression, given, result), codes in zip(rows, y.reshape(-1, ITEMS), strict=False)
        if any(codes != code_of(*result))
    ]
    assert not wrong, "\n".join(wrong)
