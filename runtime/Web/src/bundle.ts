// Reads the .kcb format, which docs/bundles.md describes.

import type { Triple } from "./backend.js";
import { fail, messageOf } from "./errors.js";
import { compileExpression } from "./expression.js";
import type { Expression } from "./expression.js";
import { forms } from "./geometry.js";
import type { Form } from "./geometry.js";
import { readPlan } from "./plan.js";
import type { Plan } from "./plan.js";
import { Stored } from "./stored.js";
import { parseType, scalarNames } from "./types.js";
import type { DataType, Scalar } from "./types.js";
import { modes, validate } from "./validate.js";

export type FloatMode = "fast" | "precise" | "exact";

/** Bytes on the host. */
export type HostData = ArrayBufferLike | ArrayBufferView;

const kinds = ["value", "buffer", "mutablebuffer"] as const;
const wordSources = ["value", "length", "offset", "grid", "groupbase", "shape"] as const;

/** @internal */
export interface Parameter {
  name: string;
  kind: (typeof kinds)[number];
  type: DataType;
  /** The name or fixed size of each dimension of a tensor. Empty for anything else. */
  shape: (string | number)[];
  /** The bytes of a value that a launch may leave out. */
  defaultValue: ArrayBuffer | undefined;
}

/** @internal */
export interface Word {
  source: (typeof wordSources)[number];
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

/** What a variant assumes of its arguments, or what those of a launch allow it to. @internal */
export interface Specialization {
  aligned: boolean;
  aliases: Alias[];
  /** One for each tensor, or none for "any". */
  forms: Form[];
  /** There are tensors, and each spans fewer than 2^32 elements. */
  isSmall: boolean;
}

/** @internal */
export interface Variant extends Specialization {
  plan: Plan | undefined;
  target: string;
  features: string[];
  bindings: number[];
  words: Word[];
  threads: number;
  itemsPerGroup: Triple;
  /** The grid is dispatched in one dimension, as the product of its sizes. */
  isFlat: boolean;
  sharedBytes: number;
  messages: Message[];
  entry: string;
  code: Uint8Array;
}

/** What must hold before a kernel with no `@grid` runs once per element of a buffer. @internal */
export interface ImpliedGrid {
  /** The parameter whose length the grid is. */
  output: number;
  buffers: { parameter: number; limit: Expression | undefined }[];
  highestDimension: number;
}

/** @internal */
export interface Instance {
  instance: string;
  mode: FloatMode;
  parameters: Parameter[];
  hasTensors: boolean;
  group: Triple | undefined;
  grid: Expression[];
  /** A launch may not give a grid. */
  isGridFixed: boolean;
  /** The tensor whose shape a fixed grid is. */
  gridTensor: number | undefined;
  impliedGrid: ImpliedGrid | undefined;
  /** `source` is the condition as it is stored. */
  requirements: { condition: Expression; source: unknown; text: string }[];
  inPlace: Alias[];
  variants: Variant[];
}

/** @internal */
export interface KernelEntry {
  name: string;
  generics: { name: string; defaultValue: string }[];
  /**
   * As the source has them. `type` is empty if it depends on a generic parameter, and `defaultValue`
   * if there is none.
   */
  parameters: { kind: Parameter["kind"]; type: string; rank: number; defaultValue: string }[];
  instances: Instance[];
}

const magic = [0x89, 0x4b, 0x43, 0x42, 0x0d, 0x0a, 0x1a, 0x0a];
const version = 2;
const headerBytes = 32;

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

function readPairs(stored: Stored): Alias[] {
  return stored.list((pair) => pair.counts(2) as Alias);
}

function readTriple(stored: Stored): Triple | undefined {
  return stored.optional((sizes) => sizes.counts(3) as Triple);
}

function readVariant(stored: Stored, area: Uint8Array, plan: Plan | undefined): Variant {
  const [assumed, layout] = [stored.at("specialization"), stored.at("layout")];
  const [entry, code] = [stored.at("entry").text(), stored.at("code")];
  const [offset, size] = [code.at("offset").count(), code.at("size").count()];
  if (offset + size > area.length) throw new Error(`the code of '${entry}' is not within the file`);
  return {
    plan,
    target: stored.at("target").text(),
    features: stored.at("features").list((name) => name.text()),
    aligned: assumed.at("aligned").flag(),
    aliases: readPairs(assumed.at("aliases")),
    forms: assumed.at("forms").list((form) => form.word(forms)),
    isSmall: assumed.at("isSmall").flag(),
    bindings: layout.at("bindings").counts(),
    words: layout.at("words").list((word) => ({
      source: word.at("source").word(wordSources),
      index: word.at("index").count(),
      part: word.at("part").count(),
    })),
    threads: layout.at("threads").count(1),
    itemsPerGroup: readTriple(layout.at("itemsPerGroup")) ?? [1, 1, 1],
    isFlat: layout.at("isFlat").flag(),
    sharedBytes: layout.at("sharedBytes").count(),
    messages: layout.at("messages").list((message) => ({
      isAssertion: message.at("isAssertion").flag(),
      location: message.at("location").text(),
      format: message.at("format").text(),
      values: message.at("values").list((type) => type.word(scalarNames)),
    })),
    entry,
    code: area.subarray(offset, offset + size),
  };
}

function readParameter(stored: Stored): Parameter {
  const [name, kind] = [stored.at("name").text(), stored.at("kind").word(kinds)];
  const type = parseType(stored.at("type").text());
  const shape = stored.at("shape").list((side) => {
    const size = side.at("size").count();
    return side.at("name").text() || size;
  });
  const words = Uint32Array.from(stored.at("defaultValue").counts());
  if (words.length && (kind !== "value" || words.length !== Math.ceil(type.bits / 32))) {
    throw new Error(`'${name}' has an invalid default value`);
  }
  const defaultValue = words.length ? words.buffer.slice(0, Math.ceil(type.bits / 8)) : undefined;
  return { name, kind, type, shape, defaultValue };
}

function readInstance(stored: Stored, area: Uint8Array): Instance {
  const signature = stored.at("signature");
  const name = signature.at("instance").text() || signature.at("name").text();
  const parameters = signature.at("parameters").list(readParameter);
  const compile = ({ json }: Stored): Expression =>
    compileExpression(json, { parameters, loops: 0 });
  const grid = signature.at("grid").list(compile);
  const isGridFixed = signature.at("isGridFixed").flag();
  const [firstSize] = signature.at("grid").list(({ json }) => json);
  const [operator, operand = -1] = Array.isArray(firstSize) ? (firstSize as [string, number]) : [];
  const isShape = isGridFixed && operator === "size" && parameters[operand]?.shape.length;
  const parts = stored.at("parts").list((part) => readInstance(part, area));
  const instance: Instance = {
    instance: name,
    mode: signature.at("mode").word(modes, "precise"),
    parameters,
    hasTensors: parameters.some(({ shape }) => shape.length),
    group: readTriple(signature.at("group")),
    grid,
    isGridFixed,
    gridTensor: isShape ? operand : undefined,
    impliedGrid: signature.at("impliedGrid").optional((implied) => ({
      output: operator === "len" ? operand : -1,
      buffers: implied.at("buffers").list((buffer) => ({
        parameter: buffer.at("parameter").count(),
        limit: buffer.at("limit").optional(compile),
      })),
      highestDimension: implied.at("highestDimension").count(),
    })),
    requirements: signature.at("requirements").list((requirement) => ({
      condition: compile(requirement.at("condition")),
      source: requirement.at("condition").json,
      text: requirement.at("text").text(),
    })),
    inPlace: readPairs(stored.at("inPlace")),
    variants: stored.at("variants").list((variant) => {
      const plan = variant.at("plan").optional((each) => readPlan(each, name, parameters, parts));
      return readVariant(variant, area, plan);
    }),
  };
  validate(instance);
  return instance;
}

function readKernel(stored: Stored, area: Uint8Array): KernelEntry {
  const generics = stored.at("generics").list((generic) => ({
    name: generic.at("name").text(),
    defaultValue: generic.at("defaultValue").text(),
  }));
  const parameters = stored.at("parameters").list((parameter) => ({
    kind: parameter.at("kind").word(kinds),
    type: parameter.at("type").text(),
    rank: parameter.at("shape").list((side) => side.text()).length,
    defaultValue: parameter.at("defaultValue").text(),
  }));
  const isDeclared = ({ kind, shape, defaultValue }: Parameter, index: number): boolean => {
    const declared = parameters[index];
    return (
      kind === declared?.kind &&
      shape.length === declared.rank &&
      !defaultValue === !declared.defaultValue
    );
  };
  const instances = stored.at("instances").list((instance) => readInstance(instance, area));
  for (const { instance, parameters: own } of instances) {
    if (own.length !== parameters.length || !own.every(isDeclared)) {
      throw new Error(`'${instance}' has an invalid parameter list`);
    }
  }
  return { name: stored.at("name").text(), generics, parameters, instances };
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
    return new Stored(JSON.parse(text)).at("kernels").list((kernel) => readKernel(kernel, area));
  } catch (error) {
    return refuse(`corrupt: ${messageOf(error)}`);
  }
}
