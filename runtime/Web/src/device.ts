import type { Backend, Recording } from "./backend.js";
import { bytesFor, DeviceBuffer, scalarOf } from "./buffer.js";
import { readBundle } from "./bundle.js";
import type { HostData } from "./bundle.js";
import { whyUnsuited } from "./choose.js";
import { fail, messageOf } from "./errors.js";
import { checkFeature } from "./features.js";
import type { Feature } from "./features.js";
import { listText } from "./geometry.js";
import { backends } from "./platform.js";
import { Queue, Shared } from "./queue.js";
import type { Allocation, Work } from "./queue.js";
import { describeValue, parseType } from "./types.js";
import type { Scalar, ScalarOf } from "./types.js";
import { denseGeometry, denseView, lengthOf, maxCount } from "./views.js";
import { WebGPUBackend } from "./webgpu/backend.js";

export type DeviceName = "webgpu" | "wasm" | "webgl";

// The page's own WebGPU objects, described so that users need no WebGPU declarations.
export interface ExternalGPUDevice {
  createComputePipeline: unknown;
}
export interface ExternalGPUBuffer {
  readonly size: number;
  readonly usage: number;
}

export interface DeviceOptions {
  /** One device, or several in order of preference. By default, the fastest. */
  device?: DeviceName | "auto" | readonly DeviceName[];
  /** Passes over devices that cannot run every kernel of this bundle. */
  bundle?: HostData;
  /** The page's own GPUDevice, for `webgpu` to use. Closing leaves it open. */
  gpuDevice?: ExternalGPUDevice;
  /** Threads for `wasm`, where there can be several. By default, one for each core. */
  threads?: number;
  /** Receives each line that a kernel prints, in place of the console. */
  onPrint?: (line: string) => void;
}

export interface PassedOver {
  readonly name: DeviceName;
  readonly reason: string;
}

/** Launches, copies and fills with fixed scalars, grids and views. It reads buffers afresh. */
export class Graph {
  private readonly queue: Queue;
  private readonly work: Work;
  private readonly recording: Shared<Recording>;

  /** @internal */
  constructor(queue: Queue, work: Work) {
    this.queue = queue;
    this.work = work;
    this.recording = new Shared(queue.backend.record(work.commands));
  }

  /** Queues one replay. */
  launch(): void {
    this.queue.checkImmediate("launch a graph");
    if (this.recording.freed) fail("input", "the graph has been freed");
    this.recording.value.replay();
    this.queue.readLogs(this.work.logs);
  }

  /** Lets go of its buffers now, and not when it is collected. */
  free(): void {
    this.recording.free();
    for (const resource of this.work.resources.splice(0)) resource.release();
  }
}

/** Memory and one in-order queue. */
export class Device {
  readonly name: DeviceName;
  /** A GPU interface that is implemented on the processor. */
  readonly software: boolean;
  /** What kernels may use here, in the compiler's terms, such as "subgroups". */
  readonly features: readonly Feature[];
  /** The preferred devices that `openDevice` did not choose, and why. */
  readonly passedOver: readonly PassedOver[];
  /** @internal */
  readonly queue: Queue;
  private readonly wrapped = new WeakMap<ExternalGPUBuffer, Allocation>();

  /** @internal */
  constructor(backend: Backend, passedOver: PassedOver[], print: (line: string) => void) {
    this.name = backend.info.name as DeviceName;
    this.software = backend.info.software;
    this.features = [...backend.info.features];
    this.passedOver = passedOver;
    this.queue = new Queue(backend, print);
  }

  get description(): string {
    return this.queue.backend.info.description;
  }

  /** Whether `features` has this one. A misspelt name is an error. */
  has(feature: Feature): boolean {
    return this.features.includes(checkFeature(feature));
  }

  /** Elements of zero bits: so many in one dimension, or row-major with these sizes. */
  allocate<const T extends Scalar | (string & {})>(
    type: T,
    shape: number | readonly number[],
  ): DeviceBuffer<T> {
    const { queue } = this;
    const element = parseType(type);
    const geometry = denseGeometry(element, sizesOf(shape), "memory");
    return new DeviceBuffer(
      queue,
      denseView(element, geometry, (bytes) => queue.allocate(bytes)),
    );
  }

  /** A new buffer with a copy of a typed array, by default in one dimension. */
  upload<A extends ArrayBufferView>(data: A, shape?: readonly number[]): DeviceBuffer<ScalarOf<A>>;
  /** A new buffer with a copy of any bytes, as elements of `type`. Nothing is converted. */
  upload<const T extends Scalar | (string & {})>(
    data: HostData,
    type: T,
    shape?: readonly number[],
  ): DeviceBuffer<T>;
  upload(
    data: HostData,
    second?: string | readonly number[],
    third?: readonly number[],
  ): DeviceBuffer {
    const [type = scalarOf(data), shape] = Array.isArray(second)
      ? [undefined, second as number[]]
      : [second as string | undefined, third];
    const element = parseType(
      type ?? fail("input", "upload takes a TypedArray, or bytes and a type"),
    );
    const bytes = bytesFor(element, data);
    if (shape !== undefined) {
      const needed = Math.ceil((denseGeometry(element, shape).length * element.bits) / 8);
      if (bytes.length !== needed) {
        fail(
          "input",
          `cannot upload ${bytes.length} bytes as ${listText(shape)} of ${element.name}, which ` +
            `takes ${needed}`,
        );
      }
    }
    const buffer = this.allocate(element.name, shape ?? lengthOf(element, bytes.length * 8));
    // Even while recording: no recorded work can have used the new memory.
    this.queue.backend.write(buffer.span.allocation.value, 0, bytes);
    return buffer;
  }

  /** A view of the page's own GPUBuffer, with no copy. It needs the `gpuDevice` that made it. */
  wrap<const T extends Scalar | (string & {})>(
    buffer: ExternalGPUBuffer,
    type: T,
  ): DeviceBuffer<T> {
    const { backend } = this.queue;
    if (!(backend instanceof WebGPUBackend)) fail("input", `${this.name} cannot use a GPUBuffer`);
    const element = parseType(type);
    let allocation = this.wrapped.get(buffer);
    if (!allocation || allocation.freed) allocation = new Shared(backend.wrap(buffer as GPUBuffer));
    this.wrapped.set(buffer, allocation);
    const geometry = denseGeometry(element, [Math.floor((buffer.size * 8) / element.bits)]);
    return new DeviceBuffer(
      this.queue,
      denseView(element, geometry, () => allocation),
    );
  }

  /** Records the launches, copies and fills that `steps` makes, and runs none of them. */
  record(steps: () => void): Graph {
    const { queue } = this;
    queue.checkImmediate("record");
    const work: Work = (queue.recording = { commands: [], resources: [], logs: [] });
    try {
      runSynchronously(steps);
      return new Graph(queue, work);
    } catch (error) {
      for (const resource of work.resources) resource.release();
      throw error;
    } finally {
      queue.recording = undefined;
    }
  }

  /** The seconds that the device spends on the work that `steps` queues. */
  async time(steps: () => void): Promise<number> {
    const { queue } = this;
    queue.checkImmediate("time work");
    queue.backend.startTimer();
    runSynchronously(steps);
    return queue.wait(queue.backend.stopTimer());
  }

  /** Waits for everything queued so far, and rejects if any of it failed. */
  async finish(): Promise<void> {
    this.queue.checkImmediate("finish");
    await this.queue.wait(this.queue.backend.finish());
  }

  /** Stops the device's workers and abandons unfinished work. */
  close(): void {
    this.queue.close();
  }
}

function runSynchronously(steps: () => unknown): void {
  if (steps() instanceof Promise) fail("input", "the steps to record or time must not be async");
}

function sizesOf(shape: number | readonly number[]): number[] {
  return [shape].flat().map((size) => {
    if (Number.isInteger(size) && size >= 0 && size <= maxCount) return size;
    const what = typeof shape === "object" ? "each size" : "a buffer's length";
    return fail("input", `${what} must be from 0 to 2^32 - 1, not ${describeValue(size)}`);
  });
}

/** Opens the fastest device that there is, or the first that works of those asked for. */
export async function openDevice(
  choice: DeviceName | "auto" | DeviceOptions = {},
): Promise<Device> {
  const options = typeof choice === "string" ? { device: choice } : choice;
  const { device = "auto", bundle, threads, onPrint = console.log } = options;
  const gpuDevice = options.gpuDevice as GPUDevice | undefined;
  const known = Object.keys(backends) as DeviceName[];
  const names = device === "auto" ? known : [device].flat();
  const unknown = names.find((name) => !known.includes(name));
  if (unknown) fail("input", `there is no device '${unknown}', only ${known.join(", ")}`);
  if (threads !== undefined && !(Number.isInteger(threads) && threads >= 1 && threads <= 256)) {
    fail("input", `threads must be from 1 to 256, not ${threads}`);
  }
  const instances = bundle ? readBundle(bundle).flatMap((kernel) => kernel.instances) : [];

  const passedOver: PassedOver[] = [];
  let lastResort: Backend | undefined;
  for (const name of names) {
    let reason: string | undefined;
    try {
      const backend = await backends[name]({ gpuDevice, threads });
      reason = whyUnsuited(instances, backend.info);
      if (reason) {
        backend.close();
      } else if (backend.info.software && device === "auto" && !gpuDevice) {
        if (lastResort) backend.close();
        lastResort ??= backend;
        reason = `${backend.info.description} is a software driver, slower than wasm`;
      } else {
        lastResort?.close();
        return new Device(backend, passedOver, onPrint);
      }
    } catch (error) {
      reason = messageOf(error);
    }
    passedOver.push({ name, reason });
  }
  if (lastResort) {
    const chosen = lastResort.info.name;
    return new Device(
      lastResort,
      passedOver.filter(({ name }) => name !== chosen),
      onPrint,
    );
  }
  const reasons = passedOver.map(({ name, reason }) => `\n  ${name}: ${reason}`);
  return fail("unsupported", `no device will do:${reasons.join("")}`);
}
