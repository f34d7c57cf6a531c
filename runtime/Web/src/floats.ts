// The language's casts between numbers and the narrow floats, on the host.

export type NarrowFloat = "f4e2m1" | "f8e8m0" | "f8e4m3" | "f8e5m2" | "f16" | "bf16";

type Format = [
  exponentBits: number,
  fractionBits: number,
  largest: number,
  overflow: number,
  nan: number,
];

/** The last three are codes: the largest finite one, and those that overflow and NaN give. */
const formats: Record<NarrowFloat, Format> = {
  f4e2m1: [2, 1, 0x7, 0x7, 0x8],
  f8e8m0: [8, 0, 0xfe, 0xff, 0xff],
  f8e4m3: [4, 3, 0x7e, 0x7f, 0x7f],
  f8e5m2: [5, 2, 0x7b, 0x7c, 0x7e],
  f16: [5, 10, 0x7bff, 0x7c00, 0x7e00],
  bf16: [8, 7, 0x7f7f, 0x7f80, 0x7fc0],
};

const scratch = new DataView(new ArrayBuffer(8));

/** The bits of `value` rounded once to a narrow float, as a cast in a kernel gives them. */
export function encodeFloat(type: NarrowFloat, value: number): number {
  const [exponentBits, fractionBits, largest, overflow, nan] = formats[type];
  if (Number.isNaN(value)) return nan;
  scratch.setFloat64(0, value);
  const high = scratch.getUint16(0);
  const bias = 2 ** (exponentBits - 1) - 1;
  const trueExponent = ((high >> 4) & 0x7ff) - 1023;
  if (!fractionBits) {
    // No sign and no zero, and ties go up.
    if (value <= 0) return nan;
    return Math.max(Math.min(trueExponent + bias + ((high >> 3) & 1), overflow), 0);
  }
  const exponent = Math.max(trueExponent, 1 - bias);
  const scaled = Math.abs(value) / 2 ** (exponent - fractionBits);
  const rounded =
    scaled % 2 === 0.5 ? scaled - 0.5 : Math.floor(scaled) + Number(scaled % 1 >= 0.5);
  const code = (exponent + bias - 1) * 2 ** fractionBits + rounded;
  return ((high >> 15) << (exponentBits + fractionBits)) | (code > largest ? overflow : code);
}

/** The number that the bits of a narrow float stand for. */
export function decodeFloat(type: NarrowFloat, bits: number): number {
  const [exponentBits, fractionBits, largest, overflow, nan] = formats[type];
  const bias = 2 ** (exponentBits - 1) - 1;
  const signBit = 1 << (exponentBits + fractionBits);
  const code = bits & (signBit - 1);
  const sign = bits & signBit ? -1 : 1;
  if (code > largest) return code === overflow && code !== nan ? sign * Infinity : NaN;
  if (!fractionBits) return 2 ** (code - bias);
  const exponent = Math.max(code >> fractionBits, 1);
  return sign * (code - ((exponent - 1) << fractionBits)) * 2 ** (exponent - bias - fractionBits);
}

/** @internal */
export type Float = NarrowFloat | "f32" | "f64";

const quietNaN = 0x7ff8n << 48n;

/** The bits of an f64, as a signed number. A NaN is the quiet one. @internal */
export function packFloat(value: number): bigint {
  if (Number.isNaN(value)) return quietNaN;
  scratch.setFloat64(0, value);
  return scratch.getBigInt64(0);
}

/** @internal */
export function unpackFloat(bits: bigint): number {
  scratch.setBigInt64(0, bits);
  return scratch.getFloat64(0);
}

function signBitOf(type: NarrowFloat | "f32"): bigint {
  if (type === "f32") return 1n << 31n;
  const [exponentBits, fractionBits] = formats[type];
  return fractionBits ? 1n << BigInt(exponentBits + fractionBits) : 0n;
}

/** Casts the bits of an f64 to those of `type`. Unlike a number, they keep a NaN's sign. @internal */
export function narrowBits(type: Float, bits: bigint): bigint {
  if (type === "f64") return BigInt.asUintN(64, bits);
  const value = unpackFloat(bits);
  if (Number.isNaN(value)) {
    const nan = type === "f32" ? 0x7fc00000 : encodeFloat(type, value);
    return BigInt(nan) ^ (bits < 0n ? signBitOf(type) : 0n);
  }
  if (type !== "f32") return BigInt(encodeFloat(type, value));
  scratch.setFloat32(0, value);
  return BigInt(scratch.getUint32(0));
}

/** The other way, which is exact. @internal */
export function widenBits(type: Float, code: bigint): bigint {
  if (type === "f64") return BigInt.asIntN(64, code);
  scratch.setUint32(0, Number(code));
  const value = type === "f32" ? scratch.getFloat32(0) : decodeFloat(type, Number(code));
  return packFloat(value) | (code & signBitOf(type) ? -1n << 63n : 0n);
}

/**
 * The integer, or if a double cannot hold it the neighbour with an odd last bit, from which a
 * narrower format rounds as it would from the integer itself.
 * @internal
 */
export function roundToOdd(integer: bigint): number {
  let [magnitude, scale] = integer < 0n ? [-integer, -1] : [integer, 1];
  for (; magnitude >> 53n; scale *= 2) magnitude = (magnitude >> 1n) | (magnitude & 1n);
  return Number(magnitude) * scale;
}
