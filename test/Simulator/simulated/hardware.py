"""The operations of Hardware.td do what they say, from the IR through the driver to the result.

These pass on the simulator, and are meant to be run on an sm_90 GPU too.
"""

import subprocess

import ml_dtypes
import numpy as np
import pytest

from harness import BUILD
from Simulator.simulated.programs import launch

TYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f8E4M3FN": ml_dtypes.float8_e4m3fn,
    "i8": np.int8,
}
SHARED = "!kc.memory<shared>"
CHUNK = "vector<4xi32>"


def run(body, x, y, threads=128, tensors=()):
    """`body` is lowered IR, in which %t is the thread and %s has 44 KiB of shared memory."""
    maps = ", ".join(
        "{" + ", ".join(f"{key} = {str(value).lower()}" for key, value in each.items()) + "}"
        for each in tensors
    )
    source = f"""
      kc.kernel @k(%x: !kc.memory<input>, %y: !kc.memory<global>) attributes {{
          signature = {{name = "k", group = [{threads}, 1, 1], parameters = [
              {{name = "x", kind = "buffer", type = "u8"}},
              {{name = "y", kind = "mutablebuffer", type = "u8"}}]}},
          layout = {{bindings = [0, 1], threads = {threads}, tensors = [{maps}]}}}} {{
        %t = kc.id hw_thread 0
        %s = kc.alloc 45056 {{kc.align = 1024 : i32}} : {SHARED}
        {body}
      }}"""
    command = [BUILD / "bin/kernelc-opt", "--print-code", "--target=ptx", "--arch=sm_90"]
    ptx = subprocess.check_output([*command, "-o", "/dev/null"], input=source, text=True)
    return launch(ptx, x, y, threads, tensors)


def fill_shared(size, threads):
    """Copies the first bytes of x to shared memory."""
    return "".join(
        f"""%v{at} = kc.load %x[%t * 128 + {8 * at}] align 128 : !kc.memory<input>, {CHUNK}
            kc.store %v{at}, %s[%t * 128 + {8 * at}] align 128 : {SHARED}, {CHUNK}
        """
        for at in range(0, size, 16 * threads)
    )


def swizzled(matrix, row_bytes):
    """The bytes of a tile: panels, in which chunk c of each 128 bytes n is at c xor n."""
    rows = np.ascontiguousarray(matrix).view(np.uint8)
    chunks = rows.reshape(len(rows), -1, row_bytes).transpose(1, 0, 2).reshape(-1, 16)
    index = np.arange(len(chunks))
    return chunks[index ^ (index // 8 % (row_bytes // 16))].reshape(-1)


def operand(matrix, row_bytes, is_transposed, rng):
    """Hides `matrix`, whose rows run along K, inside a larger tile. Returns that tile's bytes, the
    offset of the operand in them, and the distance between its panels."""
    lines, depth = matrix.shape
    per_row = row_bytes // matrix.itemsize
    if is_transposed:
        # After 16 other rows, and in the second panel or at the end of the first.
        left = per_row if lines >= per_row else per_row - lines
        tile = rng.integers(-3, 4, (48, left + lines)).astype(matrix.dtype)
        tile[16:32, left:] = matrix.T
        offset = left // per_row * 48 * row_bytes + 16 * row_bytes + left % per_row * 2
        return swizzled(tile, row_bytes), offset, 48 * row_bytes
    tile = rng.integers(-3, 4, (8 + lines, per_row)).astype(matrix.dtype)
    tile[8:, -depth:] = matrix
    return swizzled(tile, row_bytes), 8 * row_bytes + row_bytes - 32, 0


@pytest.mark.parametrize(
    ("type", "columns", "left", "right"),
    [
        ("f16", 24, "rows 32", "rows 128"),
        ("f16", 48, "rows 128", "columns 32"),
        ("bf16", 96, "columns 32", "columns 64"),
        ("f16", 256, "columns 64", "columns 128"),
        ("f16", 64, "columns 128", "rows 64"),
        ("bf16", 32, "rows 64", "columns 128"),
        ("f16", 8, "registers 0", "columns 64"),
        ("bf16", 128, "registers 0", "columns 128"),
        ("f16", 40, "registers 0", "rows 64"),
        ("f8E4M3FN", 16, "registers 0", "rows 128"),
        ("i8", 48, "registers 0", "rows 32"),
    ],
)
def test_a_warpgroup_product(rng, type, columns, left, right):
    """Each operand has K along its tile's rows or columns, and rows of so many bytes."""
    dtype = np.dtype(TYPES[type])
    a, b = (rng.integers(-3, 4, (lines, 32 // dtype.itemsize)) for lines in (64, columns))
    (left, left_row), (right, right_row) = left.split(), right.split()
    x = np.zeros(45056, np.uint8)
    tile, right_at, right_panel = operand(b.astype(dtype), int(right_row), right == "columns", rng)
    x[: len(tile)] = tile
    sum = "i32" if type == "i8" else "f32"
    sums = ", ".join([sum] * (columns // 2))

    if left == "registers":
        # Register r of lane l has word l % 4 of chunk r / 2, in row l / 4 + 8 * (r % 2).
        words = a.astype(dtype).view(np.uint32).reshape(4, 2, 8, 2, 4)
        tile, left_panel = words.transpose(3, 1, 0, 2, 4).copy().view(np.uint8).reshape(-1), 0
        prepare = "".join(
            f"%w{r} = kc.load %x[%t * 32 + {8 * (32768 + 512 * r)}] : !kc.memory<input>, i32\n"
            for r in range(4)
        )
        prepare += """%a:4 = kc.warpgroup_fence (%w0, %w1, %w2, %w3)
                          : (i32, i32, i32, i32) -> (i32, i32, i32, i32)"""
        first = "registers (%a#0, %a#1, %a#2, %a#3)"
    else:
        tile, left_at, left_panel = operand(a.astype(dtype), int(left_row), left == "columns", rng)
        prepare = f"""%a = kc.address %s[{8 * (32768 + left_at)}] : {SHARED}, {CHUNK}
                      kc.warpgroup_fence () : () -> ()"""
        first = "%a"
    x[32768 : 32768 + len(tile)] = tile

    def listed(name):
        return ", ".join(f"%{name}#{index}" for index in range(columns // 2))

    product = f"""kc.warpgroup_mma columns {columns} row_bytes {left_row}, {right_row}
                  panel_bytes {left_panel}, {right_panel} {first}, %b"""
    body = f"""{fill_shared(len(x), 128)}
      kc.proxy_fence
      kc.barrier
      %b = kc.address %s[{8 * right_at}] : {SHARED}, {CHUNK}
      {prepare}
      %once:{columns // 2} = {product} () of {type} : () -> ({sums})
      %twice:{columns // 2} = {product} ({listed("once")}) of {type} : ({sums}) -> ({sums})
      kc.warpgroup_commit
      %done:{columns // 2} = kc.warpgroup_wait 0 ({listed("twice")}) : ({sums}) -> ({sums})
    """
    for index in range(columns // 2):
        body += (
            f"kc.store %done#{index}, %y[%t * 32 + {4096 * index}] : !kc.memory<global>, {sum}\n"
        )
    # By 8 columns, 8 rows, column, warp, row, and 2 columns.
    y = run(body, x, np.zeros((columns // 8, 2, 2, 4, 8, 4), "i4" if type == "i8" else "f4"))
    np.testing.assert_array_equal(y.transpose(3, 1, 4, 0, 5, 2).reshape(64, -1), 2 * a @ b.T)


@pytest.mark.parametrize("transposed", ["", "transposed"])
def test_loading_matrices(transposed):
    x = np.arange(256, dtype=np.uint16).reshape(4, 8, 8)
    body = f"""{fill_shared(x.nbytes, 32)}
      kc.barrier
      %row = kc.address %s[%t * 128] : {SHARED}, {CHUNK}
      %m:4 = kc.load_matrices {transposed} %row : i32, i32, i32, i32
    """
    for index in range(4):
        body += f"kc.store %m#{index}, %y[%t * 32 + {1024 * index}] : !kc.memory<global>, i32\n"
    y = run(body, x, np.zeros_like(x), threads=32)
    np.testing.assert_array_equal(y, x.transpose(0, 2, 1) if transposed else x)


def copy_box(x, tensor, row, column, shift):
    """Returns the bytes of 16 rows of 128 bytes, as TMA leaves them in shared memory."""
    body = f"""
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %row = arith.constant {row} : i32
      %column = arith.constant {column} : i32
      %shift = arith.constant {shift} : i32
      %to = kc.address %s[0] : {SHARED}, {CHUNK}
      %landed = kc.address %s[16384] : {SHARED}, {CHUNK}
      %first = arith.cmpi eq, %t, %zero : i32
      scf.if %first {{ kc.mbarrier_init %landed, %one }}
      kc.proxy_fence
      kc.barrier
      %warp = kc.id hw_subgroup 0
      %copies = arith.cmpi eq, %warp, %zero : i32
      scf.if %copies {{
        kc.mbarrier_expect %landed, 2048
        kc.tma_copy %to, %landed from 0 [%row, %column] shift %shift
      }}
      kc.mbarrier_wait %landed, %zero
      %v = kc.load %s[%t * 128] align 128 : {SHARED}, {CHUNK}
      kc.store %v, %y[%t * 128] align 128 : !kc.memory<global>, {CHUNK}
    """
    size = x.itemsize
    tensor = {"elementBytes": size, "box": [16, 128 // size], "isMovable": True, **tensor}
    return run(body, x, np.zeros(2048, np.uint8), tensors=[tensor])


@pytest.mark.parametrize(
    ("dtype", "start", "row", "shift"),
    [
        (np.uint8, 0, 0, 0),
        (np.uint16, 48, -2, 5),
        (np.uint32, -160, 3, 11),
        (np.uint16, -(2**34), 0, 2**30 + 1),
        # A matrix of any height, which ends with the tensor's last row.
        (np.uint16, -160 * (2**30 - 11), 2**30 - 11, 7),
    ],
)
def test_a_movable_tensor_map(rng, dtype, start, row, shift):
    size = np.dtype(dtype).itemsize
    x = rng.integers(1, 256, 4096 // size).astype(dtype)
    rows, columns, stride, column = max(row, 0) + 11, 101 // size, 160 // size, 32 // size
    expected = np.zeros((16, 128 // size), dtype)
    for down, across in np.ndindex(expected.shape):
        if 0 <= row + down < rows and column + across < columns:
            at = (start + 16 * shift) // size + (row + down) * stride + column + across
            expected[down, across] = x[at]
    tensor = {"start": 8 * start, "rows": rows, "columns": columns, "stride": stride}
    np.testing.assert_array_equal(copy_box(x, tensor, row, column, shift), swizzled(expected, 128))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.uint32])
@pytest.mark.parametrize("shift", [None, 3])
def test_a_store_stops_at_the_edges(rng, dtype, shift):
    size = np.dtype(dtype).itemsize
    box = rng.integers(1, 256, (16, 128 // size)).astype(dtype)
    rows, columns, stride, row, column = 13, 112 // size, 160 // size, 2, 32 // size
    body = f"""
      %row = arith.constant {row} : i32
      %column = arith.constant {column} : i32
      %shift = arith.constant {shift or 0} : i32
      %from = kc.address %s[0] : {SHARED}, {CHUNK}
      {fill_shared(2048, 32)}
      kc.proxy_fence
      kc.tma_store %from to 0 [%row, %column] {"shift %shift" if shift else ""}
      kc.tma_store_wait 0
    """
    tensor = {"parameter": 1, "elementBytes": size, "box": [16, 128 // size], "start": 0}
    tensor |= {"rows": rows, "columns": columns, "stride": stride, "isMovable": bool(shift)}
    y = np.zeros(4096 // size, dtype)
    expected = y.copy()
    matrix = expected[16 * (shift or 0) // size :][: rows * stride].reshape(rows, stride)
    matrix[row:, column:columns] = box[: rows - row, : columns - column]
    np.testing.assert_array_equal(run(body, swizzled(box, 128), y, 32, [tensor]), expected)


def test_a_warp_that_only_arrives_does_not_wait():
    """Each warp arrives at the barrier at which the other waits, and only then waits itself."""
    body = f"""
      %zero = arith.constant 0 : i32
      %size = arith.constant 32 : i32
      kc.store %t, %s[%t * 32] : {SHARED}, i32
      %warp = kc.id hw_subgroup 0
      %first = arith.cmpi eq, %warp, %zero : i32
      scf.if %first {{
        kc.partial_barrier only_arrives 1 among 64
        kc.partial_barrier 2 among 64
      }} else {{
        kc.partial_barrier only_arrives 2 among 64
        kc.partial_barrier 1 among 64
      }}
      %other = arith.xori %t, %size : i32
      %v = kc.load %s[%other * 32] : {SHARED}, i32
      kc.store %v, %y[%t * 32] : !kc.memory<global>, i32
    """
    y = np.zeros(64, np.uint32)
    np.testing.assert_array_equal(run(body, y, y, threads=64), np.arange(64) ^ 32)
