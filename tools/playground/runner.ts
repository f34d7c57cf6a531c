// Runs a kernel on one of this browser's devices, with arguments written as on the command line.

import { encodeFloat, loadBundle, openDevice } from "../../runtime/Web/src/index.js";
import type { Argument, Device, DeviceBuffer, DeviceName } from "../../runtime/Web/src/index.js";
import type { Kernel, NarrowFloat, Value } from "../../runtime/Web/src/index.js";
import { asArray, parseType } from "../../runtime/Web/src/types.js";
import { compileBundle } from "./compiler.js";
import type { Source } from "./compiler.js";

export const targets: Record<DeviceName, string> = { wasm: "wasm", webgpu: "wgsl", webgl: "webgl" };

export interface Launch {
  source: Source;
  /** NAME=VALUE for each parameter. */
  values: Map<string, string>;
  grid: number[];
}

export interface Contents {
  name: string;
  type: string;
  length: number;
  shape: number[];
  isOutput: boolean;
  bytes: Uint8Array<ArrayBuffer>;
}

export interface Outcome {
  description: string;
  seconds: number;
  buffers: Contents[];
  printed: string[];
}

/** Timing stops at whichever comes first. */
const timedLaunches = 9;
const timedMilliseconds = 300;

async function loadKernel(device: Device, source: Source): Promise<Kernel> {
  const bundle = await compileBundle(source, targets[device.name]);
  const [kernel] = Object.values(await loadBundle(device, bundle));
  if (!kernel) throw new Error("the source has no kernel");
  return kernel;
}

function parseScalar(text: string, type: string): number | bigint | boolean {
  if (text === "true" || text === "false") return text === "true";
  if (/^[iu]64/.test(type) && /^-?\d+$/.test(text)) return BigInt(text);
  const value = Number(text.replace("inf", "Infinity"));
  if (!text || (Number.isNaN(value) && text !== "nan"))
    throw new Error(`'${text}' is not a number`);
  return value;
}

function parseValue(text: string, type: string): Value {
  if (!parseType(type).element) return parseScalar(text, type);
  return text.split(",").map((item) => parseScalar(item, type));
}

function uploadList(device: Device, text: string, type: string): DeviceBuffer {
  const { lane } = parseType(type);
  if (!lane || parseType(lane).bits < 8) throw new Error(`a list cannot fill a buffer of ${type}`);
  const items = text.split(",").map((item) => parseScalar(item, lane));
  const array = asArray(
    parseType(lane),
    new ArrayBuffer((items.length * parseType(lane).bits) / 8),
  );
  const isNarrow = /^(f8|b?f16)/.test(lane);
  items.forEach((item, index) => {
    if (array instanceof BigInt64Array || array instanceof BigUint64Array)
      array[index] = BigInt(item);
    else array[index] = isNarrow ? encodeFloat(lane as NarrowFloat, Number(item)) : Number(item);
    if (
      !lane.includes("f") &&
      String(array[index]) !== String(typeof item === "boolean" ? +item : item)
    ) {
      throw new Error(`${lane} cannot hold ${item}`);
    }
  });
  return device.upload(array, type);
}

/** Fills a buffer by a kernel of std/random.kc. That gives the same bytes anywhere, so wasm runs it. */
async function fillRandomly(buffer: DeviceBuffer, name: string, seed: bigint): Promise<void> {
  const lane = parseType(buffer.type).lane ?? "u8";
  const device = await openDevice({ device: "wasm", threads: 1 });
  try {
    const text = 'import "std/random.kc";';
    const fill = await loadKernel(device, { text, kernel: `${name}<${lane}>`, fp: "" });
    const values = device.allocate(buffer.type, buffer.length).view(lane);
    fill(values, seed, 0);
    buffer.write(await values.download());
  } finally {
    device.close();
  }
}

async function makeBuffer(device: Device, text: string, type: string): Promise<DeviceBuffer> {
  const pattern = /^(zeros|random|normal):(\d+(?:x\d+)*)(?::(\d+))?$/;
  const [, kind, shape = "", seed = "0"] = pattern.exec(text) ?? [];
  if (!kind) return uploadList(device, text, type);
  const buffer = device.allocate(type, shape.split("x").map(Number));
  const kernel = kind === "random" ? "random_masked" : "random_normal";
  if (kind !== "zeros") await fillRandomly(buffer, kernel, BigInt(seed));
  return buffer;
}

async function measure(device: Device, launch: () => void): Promise<number> {
  const deadline = performance.now() + timedMilliseconds;
  const samples: number[] = [];
  do samples.push(await device.time(launch));
  while (samples.length < timedLaunches && performance.now() < deadline);
  return samples.sort((a, b) => a - b)[samples.length >> 1] ?? 0;
}

export async function runOn(
  name: DeviceName,
  launch: Launch,
  signal: AbortSignal,
): Promise<Outcome> {
  const lines: string[] = [];
  // With at least two threads a kernel runs in workers, and one that never ends can be stopped.
  const threads = Math.max(navigator.hardwareConcurrency, 2);
  const device = await openDevice({ device: name, threads, onPrint: (line) => lines.push(line) });
  const close = device.close.bind(device);
  signal.addEventListener("abort", close);
  try {
    signal.throwIfAborted();
    let kernel = await loadKernel(device, launch.source);
    if (launch.grid.length) kernel = kernel.with({ grid: launch.grid });
    const parameters = kernel.instances[0]?.parameters ?? [];
    const stray = [...launch.values.keys()].find((key) =>
      parameters.every(({ name }) => name !== key),
    );
    if (stray) throw new Error(`the kernel has no parameter '${stray}'`);

    const values: (Argument | undefined)[] = [];
    for (const { name, kind, type, shape, hasDefault } of parameters) {
      const text = launch.values.get(name);
      if (!text && !hasDefault) {
        const sizes = shape.map((size) => (typeof size === "number" ? size : 8)).join("x");
        const example = kind === "value" ? "1" : `zeros:${sizes || 64}`;
        throw new Error(`give '${name}' an argument, such as ${name}=${example}`);
      }
      if (!text) values.push(undefined);
      else if (kind === "value") values.push(parseValue(text, type));
      else values.push(await makeBuffer(device, text, type));
    }
    kernel(...values);
    const buffers: Contents[] = [];
    for (const [index, { name, kind, type }] of parameters.entries()) {
      if (kind === "value") continue;
      const buffer = values[index] as DeviceBuffer;
      const bytes = new Uint8Array((await buffer.download()).buffer);
      buffers.push({
        name,
        type,
        length: buffer.length,
        shape: buffer.shape,
        isOutput: kind === "mutablebuffer",
        bytes,
      });
    }
    await device.finish();
    const printed = [...lines];
    const seconds = await measure(device, () => {
      kernel(...values);
    });
    const description = device.description + (device.software ? " (software)" : "");
    return { description, seconds, buffers, printed };
  } finally {
    close();
  }
}
