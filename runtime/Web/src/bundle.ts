// Reads the .kcb format, which docs/bundles.md describes.

import type { Triple } from "./backend.js";
import { fail, messageOf } from "./errors.js";
import type { Expression } from "./expression.js";
import { parseType } from "./types.js";
import type { DataType, Scalar } from "./types.js";

export type FloatMode = "fast" | "precise" | "exact";

/** Bytes on the host. */
export type HostData = ArrayBufferLike | ArrayBufferView;

/** @internal */
export interface Parameter {
  name: string;
  kind: "value" | "buffer" | "mutablebuffer";
  type: DataType;
}

/** @internal */
export interface Word {
  source: "value" | "length" | "offset" | "grid" | "groupbase";
  index: number;
  part: number;
}

/** @internal */
export interface Message {
  isAssertion: boolean;
  location: string;
  format: string;
  values: Scalar[];
}

/** A read-only parameter, and the mutable one that is the very same view. @internal */
export type Alias = [number, number];

/** The launches that stand in for a recipe's code. @internal */
export interface Plan {
  scratch: { name: string; type: DataType; length: Expression }[];
  steps: { part: Instance; condition: Expression; arguments: Expression[] }[];
}

/** @internal */
export interface Variant {
  plan: Plan | undefined;
  target: string;
  features: string[];
  aligned: boolean;
  aliases: Alias[];
  bindings: number[];
  words: Word[];
  threads: number;
  itemsPerGroup: Triple;
  sharedBytes: number;
  messages: Message[];
  entry: string;
  code: Uint8Array;
}

/** What must hold before a kernel with no `@grid` runs once per element of a buffer. @internal */
export interface ImpliedGrid {
  buffers?: { parameter?: number; limit?: Expression }[];
  highestDimension?: number;
}

/** @internal */
export interface Instance {
  instance: string;
  mode: FloatMode;
  parameters: Parameter[];
  grid: Expression[];
  impliedGrid: ImpliedGrid | undefined;
  requirements: { condition: Expression; text: string }[];
  inPlace: Alias[];
  variants: Variant[];
}

/** @internal */
export interface KernelEntry {
  name: string;
  generics: { name: string; defaultValue?: string }[];
  instances: Instance[];
}

/** Stands in `bindings` for the buffer that collects messages. @internal */
export const logBinding = 0xffffffff;

const magic = [0x89, 0x4b, 0x43, 0x42, 0x0d, 0x0a, 0x1a, 0x0a];
const version = 1;
const headerBytes = 32;

// The index as it is stored, where a key with its default value may be left out.
interface StoredPlan {
  scratch?: { name: string; type: string; length: Expression }[];
  steps?: { part: string; condition?: Expression; arguments?: Expression[] }[];
}

interface StoredVariant extends Pick<Variant, "target" | "entry"> {
  plan?: StoredPlan;
  features?: string[];
  specialization?: Partial<Variant>;
  layout: Partial<Omit<Variant, "words" | "messages">> & {
    words?: Partial<Word>[];
    messages?: Partial<Message>[];
  };
  code: { offset: number; size: number };
}

interface StoredInstance {
  signature: Partial<Omit<Instance, "parameters">> & {
    parameters?: { name: string; kind?: Parameter["kind"]; type: string }[];
  };
  inPlace?: Alias[];
  variants: StoredVariant[];
  parts?: StoredInstance[];
}

interface StoredIndex {
  kernels: { name: string; generics?: KernelEntry["generics"]; instances: StoredInstance[] }[];
}

/** @internal */
export function bytesOf(data: HostData): Uint8Array {
  if (ArrayBuffer.isView(data))
    return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
  if (Object.prototype.toString.call(data).endsWith("ArrayBuffer]")) return new Uint8Array(data);
  return fail("input", "expected a TypedArray, a DataView or an ArrayBuffer");
}

function crc32(bytes: Uint8Array): number {
  const table = new Int32Array(256).map((_, value) => {
    for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
    return value;
  });
  let crc = -1;
  for (const byte of bytes) crc = (crc >>> 8) ^ (table[(crc ^ byte) & 255] ?? 0);
  return ~crc >>> 0;
}

function readPlan({ scratch = [], steps = [] }: StoredPlan, parts: Instance[]): Plan {
  return {
    scratch: scratch.map((buffer) => ({ ...buffer, type: parseType(buffer.type) })),
    steps: steps.map(({ part: name, condition = 1, arguments: values = [] }) => {
      const part = parts.find(({ instance }) => instance === name);
      if (part?.parameters.length !== values.length)
        throw new Error(`no part fits the step '${name}'`);
      return { part, condition, arguments: values };
    }),
  };
}

function readVariant(
  stored: StoredVariant,
  parameters: Parameter[],
  parts: Instance[],
  area: Uint8Array,
): Variant {
  const { target, entry, features = [], specialization, layout, code } = stored;
  const variant: Variant = {
    plan: stored.plan && readPlan(stored.plan, parts),
    target,
    features,
    aligned: specialization?.aligned ?? false,
    aliases: specialization?.aliases ?? [],
    bindings: layout.bindings ?? [],
    words: (layout.words ?? []).map((word) => ({ source: "value", index: 0, part: 0, ...word })),
    threads: layout.threads ?? 1,
    itemsPerGroup: layout.itemsPerGroup ?? [1, 1, 1],
    sharedBytes: layout.sharedBytes ?? 0,
    messages: (layout.messages ?? []).map((message) => ({
      ...{ isAssertion: false, location: "", format: "", values: [] },
      ...message,
    })),
    entry,
    code: area.subarray(code.offset, code.offset + code.size),
  };
  const isBuffer = (index: number): boolean => (parameters[index]?.kind ?? "value") !== "value";
  const isValid = ({ source, index }: Word): boolean => {
    if (source === "value") return parameters[index]?.kind === "value";
    return source === "length" || source === "offset" ? isBuffer(index) : index < 3;
  };
  if (
    variant.code.length !== code.size ||
    !variant.bindings.every((index) => index === logBinding || isBuffer(index)) ||
    !variant.words.every(isValid) ||
    !variant.itemsPerGroup.every((items) => items >= 1)
  ) {
    throw new Error(`the layout of '${entry}' for ${target} is out of range`);
  }
  return variant;
}

function readInstance(name: string, stored: StoredInstance, area: Uint8Array): Instance {
  const { instance = name, mode = "precise", grid = [], requirements = [] } = stored.signature;
  const parameters = (stored.signature.parameters ?? []).map(({ name, kind = "value", type }) => ({
    name,
    kind,
    type: parseType(type),
  }));
  const parts = (stored.parts ?? []).map((part) => readInstance(name, part, area));
  const variants = stored.variants.map((variant) => readVariant(variant, parameters, parts, area));
  return {
    instance,
    mode,
    parameters,
    grid,
    impliedGrid: stored.signature.impliedGrid,
    requirements,
    inPlace: stored.inPlace ?? [],
    variants,
  };
}

/** The result does not refer to `data`. @internal */
export function readBundle(data: HostData): KernelEntry[] {
  const bytes = new Uint8Array(bytesOf(data));
  const refuse = (reason: string): never => fail("input", `the bundle is ${reason}`);
  if (!bytes.length || !magic.every((byte, at) => (bytes[at] ?? byte) === byte)) {
    const start = JSON.stringify(new TextDecoder().decode(bytes.subarray(0, 16)));
    fail("input", `this is not a kernelc bundle: it starts with ${start}`);
  }
  if (bytes.length < headerBytes) refuse("truncated");
  const header = new DataView(bytes.buffer);
  const found = header.getUint32(8, true);
  if (found > version) refuse(`of format ${found}, newer than this package's ${version}`);
  const size = Number(header.getBigUint64(16, true));
  const indexEnd = headerBytes + Number(header.getBigUint64(24, true));
  if (bytes.length < size) refuse(`truncated: it has ${bytes.length} of ${size} bytes`);
  const isIntact =
    bytes.length === size && crc32(bytes.subarray(16)) === header.getUint32(12, true);
  if (!found || !isIntact) refuse("corrupt: its checksum does not match");
  try {
    const text = new TextDecoder().decode(bytes.subarray(headerBytes, indexEnd));
    const area = bytes.subarray(indexEnd);
    return (JSON.parse(text) as StoredIndex).kernels.map(({ name, generics = [], instances }) => ({
      name,
      generics,
      instances: instances.map((instance) => readInstance(name, instance, area)),
    }));
  } catch (error) {
    return refuse(`corrupt: ${messageOf(error)}`);
  }
}
