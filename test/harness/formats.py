"""The language's scalar types and casts, from NumPy and ml_dtypes alone."""

import ml_dtypes
import numpy as np

INTEGERS = {
    "i4": ml_dtypes.int4,
    "u4": ml_dtypes.uint4,
    "i8": np.int8,
    "u8": np.uint8,
    "i16": np.int16,
    "u16": np.uint16,
    "i32": np.int32,
    "u32": np.uint32,
    "i64": np.int64,
    "u64": np.uint64,
}
NARROW_FLOATS = {
    "f4e2m1": ml_dtypes.float4_e2m1fn,
    "f8e8m0": ml_dtypes.float8_e8m0fnu,
    "f8e4m3": ml_dtypes.float8_e4m3fn,
    "f8e5m2": ml_dtypes.float8_e5m2,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
}
FLOATS = NARROW_FLOATS | {"f32": np.float32, "f64": np.float64}
TYPES = INTEGERS | FLOATS
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}

# A conversion keeps a NaN's sign and drops its payload.
QUIET_NAN = {"f16": 0x7E00, "bf16": 0x7FC0, "f32": 0x7FC00000, "f64": 0x7FF8 << 48, "f8e5m2": 0x7E}


def width(name):
    return 4 if name in ("i4", "u4", "f4e2m1") else 8 * np.dtype(TYPES[name]).itemsize


def unsigned(name):
    return np.dtype(f"u{np.dtype(TYPES[name]).itemsize}")


def compute_type(name):
    return name if width(name) >= 32 else "f32" if name in FLOATS else "i32"


def limits(name):
    """The lowest and highest value of an integer type."""
    lowest = -(1 << width(name) - 1) if name.startswith("i") else 0
    return lowest, lowest + (1 << width(name)) - 1


def from_codes(codes, name):
    return np.asarray(codes).astype(unsigned(name)).view(TYPES[name])


def wrap(integers, name):
    """An array of Python integers, wrapped to the type."""
    codes = np.array(integers, object) % (1 << width(name))
    return from_codes(codes.astype(np.uint64), name)


def to_integers(array):
    """Python integers, on which arithmetic is exact."""
    return array.astype(np.uint64 if array.dtype == np.uint64 else np.int64).astype(object)


def all_codes(name):
    return from_codes(np.arange(1 << width(name)), name)


def random_codes(rng, name, shape):
    return from_codes(rng.integers(0, 1 << width(name), shape, np.uint64), name)


def widen(array):
    """As long doubles, which hold every value of every type."""
    if NAMES[array.dtype] in INTEGERS:
        return array.astype(np.uint64 if array.dtype == np.uint64 else np.int64).astype("g")
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64).astype("g")


def _round_to_odd(exact):
    """An f32 that rounds to any narrower type as `exact` would. ml_dtypes itself rounds twice."""
    nearest = exact.astype(np.float32)
    codes = nearest.view(np.uint32)
    is_inexact = (nearest != exact) & ~np.isnan(exact)
    return ((codes - (np.abs(nearest) > np.abs(exact))) | is_inexact).view(np.float32)


def from_f32(x, name):
    """A narrow float from f32, as ml_dtypes and NumPy give it, but for two known departures."""
    with np.errstate(all="ignore"):
        result = x.astype(TYPES[name])
    codes, bits = result.view(unsigned(name)), x.view(np.uint32)
    if name == "f16":  # NumPy keeps a NaN's payload, and the language does not.
        codes[np.isnan(x)] = (bits[np.isnan(x)] >> 16) & 0x8000 | QUIET_NAN[name]
    if name == "f8e8m0":  # Older ml_dtypes round these up to 2^-126, though 2^-127 is nearer.
        codes[(bits > 0x400000) & (bits < 0x600000)] = 0
    return result


def _to_integer(array, name, saturate):
    lowest, highest = limits(name)
    if NAMES[array.dtype] in INTEGERS:
        exact = to_integers(array)
        return wrap(np.clip(exact, lowest, highest) if saturate else exact, name)
    exact = np.trunc(np.nan_to_num(widen(array), nan=0))
    clamped = np.clip(exact, np.longdouble(lowest), np.uint64(highest).astype("g"))
    return wrap(clamped.astype(np.uint64 if name == "u64" else np.int64).astype(object), name)


def cast(array, name, saturate=False):
    """`T(x)`, or `saturate<T>(x)`."""
    source = NAMES[array.dtype]
    if source == name:
        return array.copy()
    if name in INTEGERS:
        return _to_integer(array, name, saturate)
    if (source, name) == ("bf16", "f32"):
        return (array.view(np.uint16).astype(np.uint32) << 16).view(np.float32)
    with np.errstate(all="ignore"):
        exact = widen(array)
        if saturate:
            highest = np.longdouble(float(ml_dtypes.finfo(TYPES[name]).max))
            exact = np.where(np.isfinite(exact), np.clip(exact, -highest, highest), exact)
        is_narrow = name in NARROW_FLOATS
        result = from_f32(_round_to_odd(exact), name) if is_narrow else exact.astype(TYPES[name])
    if name in QUIET_NAN:
        sign = np.signbit(exact).astype(np.uint64) << np.uint64(width(name) - 1)
        quiet = (sign | np.uint64(QUIET_NAN[name])).astype(unsigned(name))
        result = np.where(np.isnan(exact), quiet, result.view(unsigned(name))).view(TYPES[name])
    return result


def boundaries(name):
    """As long doubles: each finite value of a narrow float, and where rounding changes."""
    values = widen(all_codes(name))
    values = np.unique(np.abs(values[np.isfinite(values)]))
    beyond = 2 * values[-1] if name == "f8e8m0" else 2 * values[-1] - values[-2]
    values = np.unique(np.append(values, [0, beyond]))
    points = np.concatenate([values, (values[1:] + values[:-1]) / 2])
    return np.concatenate([points, -points])


def around(points, name):
    """The values of a type that are nearest to `points`, and their neighbours on both sides."""
    with np.errstate(all="ignore"):
        nearest = cast(points.astype(np.float64), name).view(unsigned(name))
    codes = np.concatenate([nearest - 1, nearest, nearest + 1]).astype(np.uint64)
    return from_codes(np.unique(codes & np.uint64((1 << width(name)) - 1)), name)


def specials(name):
    """Zeros, extremes, and for floats subnormals, infinities and NaNs of both signs."""
    bits = width(name)
    codes = [0, 1, 2, (1 << bits - 1) - 1, (1 << bits - 1) - 2]
    if name in QUIET_NAN:
        fraction = int(ml_dtypes.finfo(TYPES[name]).nmant)
        infinity = (1 << bits - 1) - (1 << fraction)
        codes += [infinity - 1, infinity, infinity + 1, QUIET_NAN[name]]
        codes += [(1 << fraction) - 1, 1 << fraction, 1 << fraction - 1]
    return from_codes(np.array(codes + [code | 1 << bits - 1 for code in codes], np.uint64), name)
