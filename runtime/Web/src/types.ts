// The types of the kernel language that can cross a launch: their C layout, and their values.

import { roundUp } from "./backend.js";
import { fail } from "./errors.js";
import { encodeFloat, widenBits } from "./floats.js";
import type { Float, NarrowFloat } from "./floats.js";

interface Arrays {
  bool: Uint8Array<ArrayBuffer>;
  i4: Uint8Array<ArrayBuffer>;
  u4: Uint8Array<ArrayBuffer>;
  i8: Int8Array<ArrayBuffer>;
  u8: Uint8Array<ArrayBuffer>;
  i16: Int16Array<ArrayBuffer>;
  u16: Uint16Array<ArrayBuffer>;
  i32: Int32Array<ArrayBuffer>;
  u32: Uint32Array<ArrayBuffer>;
  i64: BigInt64Array<ArrayBuffer>;
  u64: BigUint64Array<ArrayBuffer>;
  f4e2m1: Uint8Array<ArrayBuffer>;
  f8e8m0: Uint8Array<ArrayBuffer>;
  f8e4m3: Uint8Array<ArrayBuffer>;
  f8e5m2: Uint8Array<ArrayBuffer>;
  f16: Uint16Array<ArrayBuffer>;
  bf16: Uint16Array<ArrayBuffer>;
  f32: Float32Array<ArrayBuffer>;
  f64: Float64Array<ArrayBuffer>;
}

export type Scalar = keyof Arrays;

/** What a buffer of `T` downloads as. Narrow floats come as their bits, and structs as bytes. */
export type ArrayOf<T extends string> = string extends T
  ? Arrays[Scalar]
  : T extends Scalar
    ? Arrays[T]
    : T extends `${infer Lane extends Scalar}x${2 | 3 | 4 | 8 | 16}`
      ? Arrays[Lane]
      : T extends `vec<${infer Lane extends Scalar},${string}>`
        ? Arrays[Lane]
        : T extends `[${number}]${infer Element}`
          ? ArrayOf<Element>
          : Uint8Array<ArrayBuffer>;

/** The element type that a typed array uploads as. */
export type ScalarOf<A> = A extends { [Symbol.toStringTag]: infer Name extends keyof ArrayNames }
  ? ArrayNames[Name]
  : string;

type ArrayNames = typeof scalarOfArray;

export const scalarOfArray = {
  Int8Array: "i8",
  Uint8Array: "u8",
  Uint8ClampedArray: "u8",
  Int16Array: "i16",
  Uint16Array: "u16",
  Int32Array: "i32",
  Uint32Array: "u32",
  BigInt64Array: "i64",
  BigUint64Array: "u64",
  Float16Array: "f16",
  Float32Array: "f32",
  Float64Array: "f64",
} as const;

/**
 * A value parameter: an array for a vector or an array, an object for a struct, or an ArrayBuffer
 * with the exact bytes of any of them.
 */
export type Value =
  | number
  | bigint
  | boolean
  | ArrayBuffer
  | ArrayLike<number | bigint>
  | readonly Value[]
  | { readonly [field: string]: Value };

/** @internal */
export interface DataType {
  /** The one canonical spelling. */
  name: string;
  bits: number;
  alignment: number;
  /** The scalar that it is made of, unless it holds a struct. */
  lane?: Scalar | undefined;
  element?: DataType;
  fields?: { name: string; type: DataType; bit: number }[];
}

const scalars: Record<Scalar, [bits: number, array: new (buffer: ArrayBuffer) => Arrays[Scalar]]> =
  {
    bool: [8, Uint8Array],
    i4: [4, Uint8Array],
    u4: [4, Uint8Array],
    i8: [8, Int8Array],
    u8: [8, Uint8Array],
    i16: [16, Int16Array],
    u16: [16, Uint16Array],
    i32: [32, Int32Array],
    u32: [32, Uint32Array],
    i64: [64, BigInt64Array],
    u64: [64, BigUint64Array],
    f4e2m1: [4, Uint8Array],
    f8e8m0: [8, Uint8Array],
    f8e4m3: [8, Uint8Array],
    f8e5m2: [8, Uint8Array],
    f16: [16, Uint16Array],
    bf16: [16, Uint16Array],
    f32: [32, Float32Array],
    f64: [64, Float64Array],
  };

/** In the order in which launch expressions number them. @internal */
export const scalarNames = Object.keys(scalars) as Scalar[];

// These keep hostile text from overflowing the stack, and sizes exact.
const maxDepth = 64;
const maxBits = 2 ** 35;

const parsed = new Map<string, DataType>();

/**
 * Reads "bf16", "f32x4", "vec<f32,4>", "[32]i8", "Q8Block{scale:f16,q:[32]i8}" or
 * "Pair<f32>{a:f32,b:f32}".
 * @internal
 */
export function parseType(text: string): DataType {
  if (typeof text !== "string") fail("input", `${describeValue(text)} is not the name of a type`);
  const known = parsed.get(text);
  if (known) return known;
  const tokens = (text.match(/[[\]{}<>,:]|[^\s[\]{}<>,:]+/g) ?? []).reverse();
  const refuse = (): never => fail("input", `'${text}' is not a type`);
  const next = (): string => tokens.pop() ?? refuse();
  const take = (token: string): boolean => tokens.at(-1) === token && !!tokens.pop();
  const after = <T>(token: string, read: () => T): T => (take(token) ? read() : refuse());
  const scalar = (name: string): DataType => {
    const [bits] = Object.hasOwn(scalars, name) ? scalars[name as Scalar] : refuse();
    return { name, bits, alignment: bits, lane: name as Scalar };
  };
  const vector = (lane: string, lanes: string): DataType => {
    const element = /^(2|3|4|8|16)$/.test(lanes) ? scalar(lane) : refuse();
    const bits = element.bits * Number(lanes);
    // Three lanes of 4 bits would not fill whole bytes.
    if (bits % 8) refuse();
    const alignment = lanes === "3" ? element.bits : Math.min(bits, 128);
    return { ...element, name: `${lane}x${lanes}`, bits, alignment, element };
  };
  const struct = (name: string): DataType => {
    const fields: NonNullable<DataType["fields"]> = [];
    let [end, alignment] = [0, 8];
    do {
      const [field, type] = [next(), after(":", any)];
      const bit = roundUp(end, type.alignment);
      fields.push({ name: field, type, bit });
      [end, alignment] = [bit + type.bits, Math.max(alignment, type.alignment)];
    } while (take(","));
    const list = after("}", () => fields.map((field) => `${field.name}:${field.type.name}`));
    return { name: `${name}{${list.join()}}`, bits: roundUp(end, alignment), alignment, fields };
  };
  // They only tell one struct's name from another's.
  const genericArguments = (): string => {
    let list = "<";
    for (let open = 1; open;) {
      const token = next();
      open += Number(token === "<") - Number(token === ">");
      list += token;
    }
    return list;
  };
  let depth = 0;
  const any = (): DataType => {
    const type = depth++ > maxDepth ? refuse() : unchecked();
    depth--;
    return type.bits > maxBits ? refuse() : type;
  };
  const unchecked = (): DataType => {
    const word = next();
    if (word === "[") {
      const count = next();
      const element = /^[1-9]\d*$/.test(count) ? after("]", any) : refuse();
      const { name, bits, alignment, lane } = element;
      return { name: `[${count}]${name}`, bits: bits * Number(count), alignment, lane, element };
    }
    if (word === "vec" && take("<")) {
      const type = vector(next(), after(",", next));
      return after(">", () => type);
    }
    if (take("<")) {
      const name = word + genericArguments();
      return after("{", () => struct(name));
    }
    if (take("{")) return struct(word);
    const [lane = "", lanes, rest] = word.split("x");
    return lanes === undefined || rest !== undefined ? scalar(word) : vector(lane, lanes);
  };
  const type = any();
  if (tokens.length) refuse();
  parsed.set(text, type);
  return type;
}

/** Whether it is a scalar float. @internal */
export function isFloat({ name, lane }: DataType): boolean {
  return name === lane && name.includes("f");
}

/**
 * The scalar that starts `bit` bits into a type, if one does, and its path, such as ".size[2]".
 * @internal
 */
export function findMember(
  type: DataType,
  bit: number,
): { type: DataType; path: string } | undefined {
  const within = (step: string, part: DataType, rest: number): ReturnType<typeof findMember> => {
    const member = findMember(part, rest);
    return member && { type: member.type, path: step + member.path };
  };
  const { element, fields } = type;
  if (bit < 0 || bit >= type.bits) return undefined;
  if (fields) {
    const field = fields.findLast((each) => each.bit <= bit);
    return field && within(`.${field.name}`, field.type, bit - field.bit);
  }
  if (!element) return bit ? undefined : { type, path: "" };
  const index = Math.floor(bit / element.bits);
  const isNamed = !type.name.startsWith("[") && type.bits <= 4 * element.bits;
  return within(isNamed ? `.${"xyzw".charAt(index)}` : `[${index}]`, element, bit % element.bits);
}

/**
 * A scalar as a launch expression gives it: an integer, or the bits of an f64.
 * @internal
 */
export function readScalar(type: DataType, from: DataView, bit: number): bigint {
  const { name, bits } = type;
  // Scalars are aligned, so none but those of 64 bits crosses a word.
  const code =
    bits === 64
      ? from.getBigUint64(bit / 8, true)
      : BigInt(((from.getUint32(Math.floor(bit / 32) * 4, true) >>> bit) << -bits) >>> -bits);
  if (isFloat(type)) return widenBits(name as Float, code);
  if (name === "bool") return BigInt(code !== 0n);
  return name.startsWith("i") ? BigInt.asIntN(bits, code) : code;
}

/** @internal */
export function asArray(type: DataType, buffer: ArrayBuffer): Arrays[Scalar] {
  return new scalars[type.lane ?? "u8"][1](buffer);
}

/** @internal */
export function describeValue(value: unknown): string {
  if (typeof value === "string") return JSON.stringify(value);
  if (typeof value !== "object" || !value)
    return typeof value === "function" ? "a function" : String(value);
  return `an object (${Object.prototype.toString.call(value).slice(8, -1)})`;
}

/**
 * A number as an integer of `type`, which it must fit.
 * @internal
 */
export function toInteger(type: DataType, value: unknown, what: string): bigint {
  if (type.name === "bool" && typeof value === "boolean") return BigInt(value);
  if (typeof value === "bigint" || Number.isSafeInteger(value)) {
    const integer = BigInt(value as number);
    const bits = type.name === "bool" ? 1 : type.bits;
    const wrapped = type.name.startsWith("i")
      ? BigInt.asIntN(bits, integer)
      : BigInt.asUintN(bits, integer);
    if (wrapped === integer) return integer;
  }
  return fail("input", `${what} is ${type.name}, which cannot hold ${describeValue(value)}`);
}

/**
 * Stores a value in zeroed memory.
 * @internal
 */
export function encodeValue(
  type: DataType,
  value: unknown,
  to: DataView,
  bit: number,
  what: string,
): void {
  const refuse = (wanted: string): never =>
    fail("input", `${what} is ${type.name} and takes ${wanted}, not ${describeValue(value)}`);
  const at = bit >> 3;
  const { element, fields, name } = type;
  if (value instanceof ArrayBuffer && bit % 8 === 0) {
    if (value.byteLength !== Math.ceil(type.bits / 8)) refuse(`${Math.ceil(type.bits / 8)} bytes`);
    new Uint8Array(to.buffer).set(new Uint8Array(value), to.byteOffset + at);
    if (name === "bool") to.setUint8(at, Number(to.getUint8(at) !== 0));
    const last = at + value.byteLength - 1;
    if (type.bits % 8) to.setUint8(last, to.getUint8(last) & 15);
  } else if (element) {
    const count = type.bits / element.bits;
    const items = value as ArrayLike<unknown> | null;
    if (typeof value !== "object" || items?.length !== count) refuse(`an array of ${count}`);
    for (let i = 0; i < count; i++) {
      encodeValue(element, items?.[i], to, bit + i * element.bits, `${what}[${i}]`);
    }
  } else if (fields) {
    if (typeof value !== "object" || !value) refuse("an object");
    for (const field of fields) {
      const member = (value as Record<string, unknown>)[field.name];
      encodeValue(field.type, member, to, bit + field.bit, `${what}.${field.name}`);
    }
  } else {
    if (isFloat(type) && typeof value !== "number") refuse("a number");
    if (name === "f32") to.setFloat32(at, value as number, true);
    else if (name === "f64") to.setFloat64(at, value as number, true);
    else if (type.bits === 64) to.setBigUint64(at, toInteger(type, value, what), true);
    else {
      const code = isFloat(type)
        ? encodeFloat(name as NarrowFloat, value as number)
        : Number(toInteger(type, value, what));
      // Scalars are aligned, so none crosses a word.
      const word = (bit >> 5) * 4;
      to.setInt32(word, to.getInt32(word, true) | ((code & (-1 >>> -type.bits)) << bit), true);
    }
  }
}
