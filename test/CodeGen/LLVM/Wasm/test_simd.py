"""Every SIMD128 instruction can be written, is emitted, and gives the results of the spec."""

import collections
import functools
import re
import shutil
import subprocess

import numpy as np
import pytest

from CodeGen.LLVM.Wasm.simd_table import PAGE, current_page, read_table
from harness import Out, kernelc, missing

TABLE = read_table()
# The spec's test suite has cases for the instructions that touch neither single lanes nor memory.
FLOAT_SECTIONS = ["Float arithmetic", "Conversions"]
SECTIONS = list(dict.fromkeys(row.section for row in TABLE))
WITH_CASES = [section for section in SECTIONS if section not in ("Memory", "Scalars")]


def test_table_has_every_instruction():
    names = [row.name for row in TABLE if row.section != "Scalars"]
    # The opcodes 0xfd 0x00 to 0xfd 0xff, less the 20 that the spec leaves unused.
    assert len(names) == len(set(names)) == 236


def test_reference_page_is_current():
    assert PAGE.read_text() == current_page(), "run test/CodeGen/LLVM/Wasm/simd_table.py"


def disassemble(source, folder):
    """The instructions of each kernel's aligned variant, according to WABT."""
    if not shutil.which("wasm2wat"):
        missing("WABT's wasm2wat is not installed")
    module = kernelc.compile(source, cache=False)
    for name in module:
        (folder / "kernel.wasm").write_bytes(module[name].compile("wasm"))
        text = subprocess.check_output(["wasm2wat", folder / "kernel.wasm"], text=True)
        yield re.findall(r"^ +([a-z]\w+\.\w+)", text, re.MULTILINE)


def single_use(row):
    """A kernel that evaluates the row once. Vectors come from buffers, and so does the result."""
    parameters, arguments = [], []
    for name, kind in row.operands:
        is_vector = "x" in kind and not kind.startswith("[]")
        parameters.append(f"{name}: []{kind}" if is_vector else f"{name}: {kind}")
        # An operand that is loaded would rightly turn a lane instruction into another load.
        if is_vector and "_lane" in row.name:
            arguments.append(f"bitcast<{kind}>(add_pairs(bitcast<u8x16>({name}[0])))")
        elif is_vector:
            arguments.append(f"{name}[0]")
        else:
            arguments.append(f"{name} * {name}" if name == "s" else name)
    return (
        f"{row.function()}@unchecked @group(1) @grid(1)\n"
        f"kernel use_{row.identifier}({', '.join(parameters)}, y: []mut {row.result}) "
        f"{{ y[0] = {row.identifier}({', '.join(arguments)}); }}\n"
    )


@pytest.mark.compiler
@pytest.mark.parametrize("section", SECTIONS)
def test_each_instruction_is_emitted(section, tmp_path):
    rows = [row for row in TABLE if row.section == section]
    listings = disassemble("".join(map(single_use, rows)), tmp_path)
    missing = {
        row.name: [name for name in found if not name.startswith("local.")]
        for row, found in zip(rows, listings, strict=True)
        if row.name not in found
    }
    assert not missing, "\n".join(f"{name}: {' '.join(found)}" for name, found in missing.items())


# Operand type, result type, expression, and the most SIMD instructions that it may take.
SEQUENCES = [
    ("u64x2", "i64x2", "-i64x2(a < b)", 4),
    ("u64x2", "i64x2", "-i64x2(a >= b)", 4),
    ("i64x2", "i64x2", "min(a, b)", 2),
    ("u64x2", "u64x2", "max(a, b)", 5),
    ("i8x16", "i8x16", "a * b", 8),
    ("u32x4", "u32x4", "swizzle(a, b)", 8),
    ("u32x4", "u32x4", "shuffle(a, a + 1, b)", 20),
    ("i32x4", "i32", "sum(a)", 5),
    ("u8x16", "i32", "i32(sum(a))", 13),
    ("f32x4", "f32", "sum(a)", 5),
    ("f32x4", "f32x4", "copysign(a, b)", 5),
    ("f32x4", "f32x4", "min(a, b)", 6),
    ("u32x4", "u32x4", "popcount(a)", 3),
    ("u32x4", "u32x4", "clz(a)", 14),
    ("u32x4", "u32x4", "ctz(a)", 6),
    ("u32x4", "u32x4", "a >> b", 21),
    ("i32x4", "i32x4", "a / b", 28),
    ("u32x4", "u32x4", "a % 7", 13),
    ("i8x16", "i32x4", "dot4(a, b)", 9),
]


@pytest.mark.compiler
def test_other_operations_are_short_sequences(tmp_path):
    source = "".join(
        f"@unchecked @group(1) @grid(1) kernel k{index}(x: []{kind}, y: []mut {result}) "
        f"{{ let a = x[0]; let b = x[1]; y[0] = {expression}; }}\n"
        for index, (kind, result, expression, _) in enumerate(SEQUENCES)
    )
    faults = []
    for (kind, result, expression, most), found in zip(
        SEQUENCES, disassemble(source, tmp_path), strict=True
    ):
        work = [n for n in found if re.match(r"(.\d+x\d+|v128)\.(?!load|store|const)", n)]
        scalar_lanes = sum(name.endswith(("_lane", "_lane_s", "_lane_u")) for name in found)
        if not 0 < len(work) <= most or scalar_lanes > (0 if "x" in result else 2):
            faults.append(f"{expression} on {kind}: {' '.join(work)}")
    assert not faults, "\n".join(faults)


def parse_value(text):
    """The 16 bytes of a value, and which of its lanes may be any NaN."""
    kind, lanes = text.split(":")
    size = int(kind[1:]) // 8
    lanes = lanes.split(",")
    data = b"".join(int(lane.replace("nan", "0"), 16).to_bytes(size, "little") for lane in lanes)
    return data.ljust(16, b"\0"), size, [i for i, lane in enumerate(lanes) if lane == "nan"]


@functools.cache
def read_cases(folder):
    cases = collections.defaultdict(list)
    for line in (folder / "wasm-simd.tsv").read_text().splitlines()[1:]:
        name, *values = line.split("\t")
        cases[name].append((line, [parse_value(value) for value in values]))
    return cases


def whole_register(kind):
    return kind if "x" in kind else f"{kind}x{128 // int(kind[1:])}"


def batch_kernel(rows):
    """Work-item i does case i of each row. Every value has a slot of 16 bytes."""
    lines = ["@grid(n) kernel cases(x: []u32x4, y: []mut u32x4, n: u32) {", "let i = global_id(0);"]
    for index, row in enumerate(rows):
        slot = f"{index} * n + i"
        arguments = [
            f"bitcast<{whole_register(kind)}>(x[3 * ({slot}) + {place}])"
            + "[0]" * ("x" not in kind)
            for place, (_, kind) in enumerate(row.operands)
        ]
        call = f"{row.identifier}({', '.join(arguments)})"
        result = f"bitcast<u32x4>({call})" if "x" in row.result else f"u32x4({call}, 0, 0, 0)"
        lines.append(f"y[{slot}] = {result};")
    return "".join(row.function() for row in rows) + "\n".join([*lines, "}"])


def matches(actual, expected, size, nan_lanes):
    actual = bytearray(actual)
    for lane in nan_lanes:
        if not np.isnan(np.frombuffer(actual, f"f{size}")[lane]):
            return False
        actual[lane * size : (lane + 1) * size] = bytes(size)
    return actual == expected


def test_table_covers_the_spec_cases(test_data):
    assert set(read_cases(test_data)) <= {row.name for row in TABLE if row.section in WITH_CASES}


@pytest.mark.plain
@pytest.mark.parametrize("section", WITH_CASES)
def test_spec_cases(runner, test_data, section):
    cases = read_cases(test_data)
    rows = [row for row in TABLE if row.section == section and row.name in cases]
    if runner.name not in ("wasm", "cpu", "ref"):
        if section in FLOAT_SECTIONS:
            pytest.skip("the spec's float results are promised on wasm, cpu and ref")
        rows = [row for row in rows if not row.name.startswith("f")]

    count = max(len(cases[row.name]) for row in rows)
    operands = np.zeros((len(rows), count, 3, 16), np.uint8)
    for row, slots in zip(rows, operands, strict=True):
        for (_, values), slot in zip(cases[row.name], slots, strict=False):
            slot[: len(values) - 1] = [np.frombuffer(data, np.uint8) for data, *_ in values[1:]]
    x = runner.device.upload(operands.tobytes(), "u32x4")
    y = runner.run(batch_kernel(rows), "cases", x, Out("u32x4", len(rows) * count), count)

    results = np.ascontiguousarray(y).view(np.uint8).reshape(len(rows), count, 16)
    wrong = [
        f"{line} gave {result.tobytes().hex()}"
        for row, slots in zip(rows, results, strict=True)
        for (line, values), result in zip(cases[row.name], slots, strict=False)
        if not matches(result.tobytes(), *values[0])
    ]
    assert not wrong, "\n".join([f"{len(wrong)} cases fail", *wrong[:10]])
