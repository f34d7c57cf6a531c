import type { Triple } from "./backend.js";
import { DeviceBuffer } from "./buffer.js";
import { readBundle } from "./bundle.js";
import type { FloatMode, HostData, Instance, KernelEntry, Parameter } from "./bundle.js";
import { chooseInstance } from "./choose.js";
import type { Device } from "./device.js";
import { fail } from "./errors.js";
import { launch } from "./launch.js";
import { readOperand } from "./operands.js";
import type { Queue } from "./queue.js";
import { describeValue } from "./types.js";
import type { Value } from "./types.js";
import { modes } from "./validate.js";

export type Argument = DeviceBuffer | Value;

export interface KernelOptions {
  /** Picks among instances that the buffers' types do not tell apart, such as `{ N: 256 }`. */
  generics?: Readonly<Record<string, string | number | bigint | boolean>>;
  /** Work-items for a free kernel, and groups for a group kernel. */
  grid?: number | readonly number[];
  /** The weakest mode that will do. */
  mode?: FloatMode;
}

export interface KernelInstance {
  /** Such as "quantize<f32,bf16>". */
  readonly name: string;
  readonly mode: FloatMode;
  readonly parameters: readonly {
    readonly name: string;
    readonly kind: "value" | "buffer" | "mutablebuffer";
    readonly type: string;
    /** The name or fixed size of each dimension of a tensor. Empty for anything else. */
    readonly shape: readonly (string | number)[];
    /** Whether a call may leave it out. */
    readonly hasDefault: boolean;
  }[];
}

/**
 * Calling it queues a launch. Bad arguments throw; a later failure rejects the next promise. A value
 * that is left out or `undefined` has its default.
 */
export interface Kernel<Arguments extends readonly unknown[] = (Argument | undefined)[]> {
  (...values: Arguments): void;
  /** The same kernel with these options added. */
  with(options: KernelOptions): Kernel<Arguments>;
  /** What the bundle holds of it. */
  readonly instances: readonly KernelInstance[];
}

function readGrid(grid: number | readonly number[]): Triple {
  const sizes = [grid].flat();
  const isSize = (size: number): boolean => Number.isInteger(size) && size >= 0 && size < 2 ** 32;
  if (!sizes.length || sizes.length > 3 || !sizes.every(isSize)) {
    fail("input", `a grid is one to three sizes from 0 to 2^32 - 1, not [${sizes.join(", ")}]`);
  }
  const [x = 1, y = 1, z = 1] = sizes;
  return [x, y, z];
}

function literalTypeOf(value: unknown): string {
  if (typeof value === "number") return Number.isInteger(value) ? "i32" : "f32";
  if (typeof value === "bigint") return "i64";
  return typeof value === "boolean" ? "bool" : "";
}

function checkCount(entry: KernelEntry, parameters: Parameter[], count: number): void {
  const most = parameters.length;
  let fewest = most;
  while (parameters[fewest - 1]?.defaultValue) fewest--;
  if (count >= fewest && count <= most) return;
  const names = parameters.map(({ name, defaultValue }, index) =>
    defaultValue ? `${name} = ${entry.parameters[index]?.defaultValue ?? ""}` : name,
  );
  const range = fewest < most ? `${fewest} to ${most}` : `${most}`;
  fail(
    "input",
    `'${entry.name}' takes ${range} argument${range === "1" ? "" : "s"} (${names.join(", ")}), ` +
      `but was given ${count}`,
  );
}

/** Checks each argument's kind, and gives the types that choose an instance. */
function typesOf(queue: Queue, entry: KernelEntry, values: readonly unknown[]): string[] {
  const parameters = entry.instances[0]?.parameters ?? [];
  if (values.length !== parameters.length) checkCount(entry, parameters, values.length);
  return parameters.map(({ name, kind }, index) => {
    const value = values[index];
    const refuse = (problem: string): never => fail("input", `${entry.name}: '${name}' ${problem}`);
    if (!(value instanceof DeviceBuffer)) {
      if (kind === "value") return literalTypeOf(value);
      return refuse(
        `takes a buffer from device.upload or device.allocate, not ${describeValue(value)}`,
      );
    }
    if (kind === "value") refuse("takes a value, not a buffer");
    if (value.queue !== queue) refuse("is on another device");
    if (value.span.allocation.freed) refuse("has been freed");
    return value.element.name;
  });
}

function makeKernel(queue: Queue, entry: KernelEntry, options: KernelOptions): Kernel {
  const { generics = {}, mode } = options;
  const grid = options.grid === undefined ? undefined : readGrid(options.grid);
  for (const name of Object.keys(generics)) {
    if (!entry.generics.some((generic) => generic.name === name)) {
      fail("input", `${entry.name} has no generic parameter '${name}'`);
    }
  }
  if (mode && !modes.includes(mode)) {
    fail("input", `a mode is fast, precise or exact, not '${mode}'`);
  }
  const chosen = new Map<string, Instance>();
  const call = (...values: unknown[]): void => {
    const types = typesOf(queue, entry, values);
    const key = types.join(" ");
    const instance = chosen.get(key) ?? chooseInstance(entry, types, generics, mode);
    chosen.set(key, instance);
    const operands = instance.parameters.map((parameter, index) =>
      readOperand(instance, parameter, values[index]),
    );
    queue.run((work, temporary) => {
      const batch = { queue, work, temporary, staging: [], stepsTaken: 0, scratchInUse: 0 };
      launch(batch, instance, operands, grid);
    });
  };
  return Object.assign(call, {
    with: (more: KernelOptions) =>
      makeKernel(queue, entry, {
        ...options,
        ...more,
        generics: { ...generics, ...more.generics },
      }),
    instances: entry.instances.map(({ instance, mode, parameters }) => ({
      name: instance,
      mode,
      parameters: parameters.map(({ name, kind, type, shape, defaultValue }) => ({
        name,
        kind,
        type: type.name,
        shape: [...shape],
        hasDefault: !!defaultValue,
      })),
    })),
  });
}

/**
 * Gives a bundle's kernels by name. Each is compiled for the device when it is first launched.
 * `Kernels` may be the interface that `kernelc compile --dts` writes.
 *
 * A bundle is code: trust it as you would a script.
 */
// eslint-disable-next-line @typescript-eslint/require-await -- A bad bundle rejects.
export async function loadBundle<Kernels = Record<string, Kernel>>(
  device: Device,
  bundle: HostData,
): Promise<Kernels> {
  const kernels = Object.create(null) as Record<string, Kernel>;
  for (const entry of readBundle(bundle)) {
    // A promise would call a member named `then`.
    kernels[entry.name === "then" ? "then_" : entry.name] = makeKernel(device.queue, entry, {});
  }
  return kernels as Kernels;
}
