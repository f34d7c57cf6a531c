"""Operands that are hard for float arithmetic, and random formulas with the host's results."""

import ctypes
import ctypes.util
from typing import NamedTuple

import numpy as np

from harness import formats as f


def host_fma(a, b, c):
    real = ctypes.c_float if a.dtype == np.float32 else ctypes.c_double
    libm = ctypes.CDLL(ctypes.util.find_library("m"))
    function = libm.fmaf if real is ctypes.c_float else libm.fma
    function.argtypes, function.restype = [real] * 3, real
    return np.array(list(map(function, a.tolist(), b.tolist(), c.tolist())), a.dtype)


def random_floats(rng, name, count, exponents):
    """With these exponent fields. Half end in runs of zeros or ones, for ties and carries."""
    info, width = np.finfo(f.TYPES[name]), f.width(name)
    low = (np.uint64(1) << rng.integers(0, info.nmant + 1, count, np.uint64)) - np.uint64(1)
    codes = rng.integers(0, 1 << width, count, np.uint64)
    codes = np.choose(rng.integers(0, 4, count), [codes, codes, codes & ~low, codes | low])
    top = (1 << info.nexp) - 1
    fields = np.clip(exponents, 0, top).astype(np.uint64) << np.uint64(info.nmant)
    return f.from_codes(codes & ~np.uint64(top << info.nmant) | fields, name)


def larger(a, b):
    return np.where(np.isnan(b) | (a > b) | (a == b) & np.signbit(b), a, b)


#: Each as the language writes it and as NumPy computes it, with its share of the nodes.
OPERATIONS = [
    ("({} + {})", np.add, 5),
    ("({} - {})", np.subtract, 4),
    ("({} * {})", np.multiply, 7),
    ("({0} * {0})", np.square, 2),
    ("({} / {})", np.divide, 3),
    ("sqrt({})", np.sqrt, 1),
    ("sqrt(abs({}))", lambda a: np.sqrt(np.abs(a)), 1),
    ("rsqrt({})", lambda a: 1 / np.sqrt(a), 1),
    ("fma({}, {}, {})", host_fma, 2),
    ("mul_add({}, {}, {})", lambda a, b, c: a * b + c, 1),
    ("(-{})", np.negative, 1),
    ("max({}, {})", larger, 1),
    ("select({0} < {1}, {0}, {2})", lambda a, b, c: np.where(a < b, a, c), 1),
    ("f32(f16({}))", lambda a: a.astype(np.float16).astype(np.float32), 1),
]
CONSTANTS = [0.0, -0.0, 1.0, -1.0, 0.5, 3.0, 1e-5, 1e-20, 1e-30, 1e-37, 1e-40, 1e20, 2.0**127]
INPUTS = 4


class Formula(NamedTuple):
    text: str
    values: np.ndarray


def formula_inputs(rng, count):
    """Rows of four, near 1 or near where a check, or the type, has a limit. Many cancel."""
    limits = np.array([0, 0, 0, 6, 25, 40, 51, 63, 75, 102, 126, 140])
    centres = 127 + rng.choice(limits, (count, INPUTS)) * rng.choice([-1, -1, 1], (count, INPUTS))
    centres = np.where(rng.random((count, 1)) < 0.4, centres[:, :1], centres)
    centres = np.where(rng.random(centres.shape) < 0.3, 127, centres)
    fields = (centres + rng.integers(-2, 3, centres.shape)).reshape(-1)
    x = random_floats(rng, "f32", fields.size, fields).reshape(count, INPUTS)
    kind = rng.random(x.shape)
    codes = x[:, :1].view(np.int32) + rng.integers(-2, 3, x.shape, np.int32)
    x = np.where(kind < 0.15, np.copysign(codes.view(np.float32), x), x)
    x = np.where(kind > 0.85, np.copysign(np.float32(0), x), x)
    return np.where(abs(kind - 0.5) < 0.01, rng.choice(f.specials("f32"), x.shape), x)


def random_formula(rng, x, depth, is_root=True):
    if not is_root and (depth == 0 or rng.random() < 0.2):
        column, pick = rng.integers(INPUTS), rng.random()
        if pick < 0.15:
            value = np.float32(rng.choice(CONSTANTS))
            return Formula(f"bitcast<f32>(u32({value.view(np.uint32)}))", np.full(len(x), value))
        if pick < 0.2:
            whole = (x[:, column].view(np.int32) << 24 >> 24).astype(np.float32)
            return Formula(f"f32(i8(bitcast<i32>(v[{column}])))", whole)
        return Formula(f"v[{column}]", x[:, column])
    shares = np.array([share for *_, share in OPERATIONS])
    form, compute, _ = OPERATIONS[rng.choice(len(shares), p=shares / shares.sum())]
    arity = max(form.count("{}"), *(k + 1 for k in range(3) if f"{{{k}}}" in form), 1)
    parts = [random_formula(rng, x, depth - 1, False) for _ in range(arity)]
    return Formula(form.format(*(p.text for p in parts)), compute(*(p.values for p in parts)))


def random_formulas(rng, x, count):
    """A kernel `k(x, y)` that stores each formula before it starts the next, and its results."""
    with np.errstate(all="ignore"):
        formulas = [random_formula(rng, x, rng.integers(1, 4)) for _ in range(count)]
    lines = "".join(f"  y[i][{k}] = {each.text};\n" for k, each in enumerate(formulas))
    source = f"""@fp(exact) @grid(len(x))
kernel k(x: [][{INPUTS}]f32, y: []mut [{count}]f32) {{
  let i = global_id(0);
  let v = x[i];
{lines}}}"""
    return source, formulas
