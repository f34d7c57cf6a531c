// Reads the .kcb format, which docs/bundles.md describes.

import type { Triple } from "./backend.js";
import { fail, messageOf } from "./errors.js";
import type { Expression } from "./expression.js";
import { parseType } from "./types.js";
import type { DataType, Scalar } from "./types.js";
import { validate } from "./validate.js";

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
  group: Triple | undefined;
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
  /** One has a `type` unless that depends on a generic parameter. */
  parameters: { kind?: Parameter["kind"]; type?: string }[];
  instances: Instance[];
}

const magic = [0x89, 0x4b, 0x43, 0x42, 0x0d, 0x0a, 0x1a, 0x0a];
const version = 2;
const headerBytes = 32;

// The index as it is stored, where a key with its default value may be left out.
interface StoredPlan {
  scratch?: { name: string; type: string; length: Expression }[];
  steps?: { part: string; condition: Expression; arguments?: Expression[] }[];
}

interface StoredVariant extends Partial<Pick<Variant, "target" | "entry">> {
  plan?: StoredPlan;
  features?: string[];
  specialization?: Partial<Variant>;
  layout?: Partial<Omit<Variant, "words" | "messages">> & {
    words?: Partial<Word>[];
    messages?: Partial<Message>[];
  };
  code?: { offset?: number; size?: number };
}

interface StoredInstance {
  signature: Partial<Omit<Instance, "parameters">> & {
    name?: string;
    parameters?: { name: string; kind?: Parameter["kind"]; type: string }[];
  };
  inPlace?: Alias[];
  variants?: StoredVariant[];
  parts?: StoredInstance[];
}

interface StoredKernel extends Partial<Pick<KernelEntry, "generics" | "parameters">> {
  name: string;
  instances?: StoredInstance[];
}

interface StoredIndex {
  kernels?: StoredKernel[];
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
    steps: steps.map(({ part: name, condition, arguments: values = [] }) => {
      const part = parts.find(({ instance }) => instance === name);
      if (!part) throw new Error(`there is no part for the step '${name}'`);
      return { part, condition, arguments: values };
    }),
  };
}

function readVariant(stored: StoredVariant, parts: Instance[], area: Uint8Array): Variant {
  const { target = "", entry = "", features = [], specialization, layout = {} } = stored;
  const { offset = 0, size = 0 } = stored.code ?? {};
  if (offset + size > area.length) throw new Error(`the code of '${entry}' is not within the file`);
  return {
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
    code: area.subarray(offset, offset + size),
  };
}

function readInstance(stored: StoredInstance, area: Uint8Array): Instance {
  const { signature, inPlace = [], variants = [] } = stored;
  const {
    name = "",
    mode = "precise",
    grid = [],
    requirements = [],
    group,
    impliedGrid,
  } = signature;
  const parameters = (signature.parameters ?? []).map(({ name, kind = "value", type }) => ({
    name,
    kind,
    type: parseType(type),
  }));
  const parts = (stored.parts ?? []).map((part) => readInstance(part, area));
  const instance: Instance = {
    instance: signature.instance ?? name,
    mode,
    parameters,
    group,
    grid,
    impliedGrid,
    requirements,
    inPlace,
    variants: variants.map((variant) => readVariant(variant, parts, area)),
  };
  validate(instance);
  return instance;
}

function readKernel(stored: StoredKernel, area: Uint8Array): KernelEntry {
  const { name, generics = [], parameters = [] } = stored;
  const instances = (stored.instances ?? []).map((instance) => readInstance(instance, area));
  const kindsOf = (list: KernelEntry["parameters"] | Parameter[]): string =>
    list.map(({ kind = "value" }) => kind).join();
  const odd = instances.find((instance) => kindsOf(instance.parameters) !== kindsOf(parameters));
  if (odd) throw new Error(`'${odd.instance}' has an invalid parameter list`);
  return { name, generics, parameters, instances };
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
    bytes.length === size &&
    indexEnd <= size &&
    crc32(bytes.subarray(16)) === header.getUint32(12, true);
  if (!found || !isIntact) refuse("corrupt: its checksum does not match");
  try {
    const text = new TextDecoder().decode(bytes.subarray(headerBytes, indexEnd));
    const area = bytes.subarray(indexEnd);
    // A key whose value is null counts as left out.
    const index = JSON.parse(text, (_, value: unknown) => value ?? undefined) as StoredIndex;
    return (index.kernels ?? []).map((kernel) => readKernel(kernel, area));
  } catch (error) {
    return refuse(`corrupt: ${messageOf(error)}`);
  }
}
