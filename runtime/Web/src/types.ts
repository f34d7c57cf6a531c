// The types of the kernel language that can cross a launch: their C layout, and their values.

import { roundUp } from "./backend.js";
import { fail } from "./errors.js";
import { encodeFloat } from "./floats.js";
import type { NarrowFloat } from "./floats.js";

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
    : T extends `${infer Lane extends Scalar}x${2 | 4 | 8 | 16}`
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

const parsed = new Map<string, DataType>();

/**
 * Reads "bf16", "f32x4", "vec<f32,4>", "[32]i8" or "Q8Block{scale:f16,q:[32]i8}".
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
    const element = /^(2|4|8|16)$/.test(lanes) ? scalar(lane) : refuse();
    const bits = element.bits * Number(lanes);
    return { ...element, name: `${lane}x${lanes}`, bits, alignment: Math.min(bits, 128), element };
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
  const any = (): DataType => {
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
    if (take("{")) return struct(word);
    const [lane = "", lanes, rest] = word.split("x");
    return lanes === undefined || rest !== undefined ? scalar(word) : vector(lane, lanes);
  };
  const type = any();
  if (tokens.length) refuse();
  parsed.set(text, type);
  return type;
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
    else if (type.bits === 4) to.setUint8(at, to.getUint8(at) & 15);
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
    const isFloat = name.includes("f");
    if (isFloat && typeof value !== "number") refuse("a number");
    if (name === "f32") to.setFloat32(at, value as number, true);
    else if (name === "f64") to.setFloat64(at, value as number, true);
    else if (type.bits === 64) to.setBigUint64(at, toInteger(type, value, what), true);
    else {
      const code = isFloat
        ? encodeFloat(name as NarrowFloat, value as number)
        : Number(toInteger(type, value, what));
      // Scalars are aligned, so none crosses a word.
      const word = (bit >> 5) * 4;
      to.setInt32(word, to.getInt32(word, true) | ((code & (-1 >>> -type.bits)) << bit), true);
    }
  }
}
