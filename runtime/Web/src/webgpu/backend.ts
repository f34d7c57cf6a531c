// The webgpu device. Commands gather in one encoder, which is submitted when the current task
// ends or something needs it to be. Every call into WebGPU that can fail runs inside error scopes,
// since an invalid object otherwise fails silently and leaves zeros.

import { roundDown, roundUp } from "../backend.js";
import type { Backend, BackendInfo, Code, Command, Dispatch } from "../backend.js";
import type { Program, Recording } from "../backend.js";
import { fail, KernelcError, messageOf } from "../errors.js";
import type { ErrorKind } from "../errors.js";
import { computeStage, mapModeRead, memoryUsage, usage } from "./constants.js";
import { Transfers } from "./transfers.js";
import type { GPUMemory, Step } from "./transfers.js";

interface Pipeline extends Program {
  pipeline: GPUComputePipeline;
  layout: GPUBindGroupLayout;
  wordBytes: number;
  /** Those that use the ring, by their bindings. */
  bindGroups: Map<string, GPUBindGroup>;
  error?: KernelcError;
}

type GPUDispatch = Dispatch<GPUMemory, Pipeline>;

/** Every device accepts uniforms at multiples of this. */
const wordAlignment = 256;
const ringBytes = 1024 * wordAlignment;
const readPieceBytes = 2 ** 26;
const cachedBindGroups = 1024;

export class WebGPUBackend implements Backend<GPUMemory, Pipeline> {
  readonly info: BackendInfo;
  private readonly device: GPUDevice;
  private readonly borrowed: boolean;
  /** Carries the words of the launches in the open encoder. */
  private readonly ring: GPUBuffer;
  private readonly ringWords = new Uint32Array(ringBytes / 4);
  private ringUsed = 0;
  private readonly transfers: Transfers<Pipeline>;
  private encoder: GPUCommandEncoder | undefined;
  private pass: GPUComputePassEncoder | undefined;
  private passPipeline: Pipeline | undefined;
  private flushPlanned = false;
  /** Freed, but perhaps used by the open encoder. */
  private garbage: GPUBuffer[] = [];
  private temporaries: GPUMemory[] = [];
  private readonly checks = new Set<Promise<void>>();
  private error: KernelcError | undefined;
  private lost: KernelcError | undefined;
  private timestamps: { querySet: GPUQuerySet; results: GPUMemory } | undefined;
  private timerStart: Promise<number> | undefined;
  private nextId = 0;

  /** A borrowed device is the page's: it is never destroyed, and work is submitted at once. */
  constructor(device: GPUDevice, info: BackendInfo, borrowed: boolean) {
    this.device = device;
    this.borrowed = borrowed;
    this.info = info;
    this.ring = this.create(ringBytes, usage.uniform | usage.copyTarget).buffer;
    this.transfers = new Transfers({
      load: (code) => this.load(code),
      temporary: (size) => {
        const memory = this.allocate(size);
        this.temporaries.push(memory);
        return memory;
      },
    });
    void device.lost.then(({ message }) => {
      this.lost ??= new KernelcError("device", `the WebGPU device was lost: ${message}`);
    });
  }

  allocate(size: number): GPUMemory {
    const limit = this.device.limits.maxBufferSize;
    if (size > limit) {
      fail("memory", `cannot allocate ${size} bytes: webgpu's maxBufferSize is ${limit}`);
    }
    return this.create(roundUp(size || 1, 16), memoryUsage);
  }

  /** The page's own buffer, which stays the page's to destroy. */
  wrap(buffer: GPUBuffer): GPUMemory {
    if ((buffer.usage & memoryUsage) !== memoryUsage || buffer.size % 4) {
      fail("input", "a GPUBuffer needs the usages STORAGE, COPY_SRC and COPY_DST, and whole words");
    }
    return { id: this.nextId++, buffer, size: buffer.size, free: () => undefined };
  }

  load({ name, entry, bytes, writable, wordCount }: Code): Pipeline {
    const { device } = this;
    const wordBytes = roundUp(wordCount * 4, 16);
    const buffers = writable.map((written): GPUBufferBindingLayout => ({
      type: written ? "storage" : "read-only-storage",
    }));
    if (wordBytes) buffers.push({ type: "uniform", hasDynamicOffset: true });
    const entries = buffers.map((buffer, binding) => ({
      binding,
      buffer,
      visibility: computeStage,
    }));
    const program: Pipeline = this.watch(
      "device",
      `webgpu rejected the code of '${name}'`,
      ["validation", "internal"],
      () => {
        const layout = device.createBindGroupLayout({ entries });
        const module = device.createShaderModule({ code: new TextDecoder().decode(bytes) });
        const pipeline = device.createComputePipeline({
          label: name,
          layout: device.createPipelineLayout({ bindGroupLayouts: [layout] }),
          compute: { module, entryPoint: entry },
        });
        return { pipeline, layout, wordBytes, bindGroups: new Map(), free: () => undefined };
      },
      (error) => (program.error ??= error),
    );
    return program;
  }

  write(memory: GPUMemory, offset: number, bytes: Uint8Array): void {
    const start = Math.min(roundUp(offset, 4) - offset, bytes.length);
    const end = start + roundDown(bytes.length - start, 4);
    if (end > start) this.writeWords(memory.buffer, offset + start, bytes.subarray(start, end));
    if (end - start === bytes.length) return;
    // The bytes at either end share their words with others, so they go in by a masked copy.
    const edges = new Uint8Array(8);
    edges.set(bytes.subarray(0, start));
    edges.set(bytes.subarray(end), 4);
    const from = this.allocate(edges.length);
    this.writeWords(from.buffer, 0, edges);
    const copy = { kind: "copy", from, to: memory } as const;
    this.submit({ ...copy, fromBit: 0, toBit: offset * 8, bits: start * 8 });
    this.submit({
      ...copy,
      fromBit: 32,
      toBit: (offset + end) * 8,
      bits: (bytes.length - end) * 8,
    });
    from.free();
  }

  async read(memory: GPUMemory, offset: number, size: number): Promise<Uint8Array<ArrayBuffer>> {
    const result = new Uint8Array(size);
    const pieces: { staging: GPUMemory; done: number; skip: number; length: number }[] = [];
    // All pieces are copied now, so that later launches cannot change them.
    for (let done = 0; done < size; done += readPieceBytes) {
      const [skip, length] = [(offset + done) % 4, Math.min(size - done, readPieceBytes)];
      const staging = this.create(roundUp(skip + length, 4), usage.mapRead | usage.copyTarget);
      const start = offset + done - skip;
      this.commands().copyBufferToBuffer(memory.buffer, start, staging.buffer, 0, staging.size);
      pieces.push({ staging, done, skip, length });
    }
    this.flush();
    const fetches = pieces.map(async ({ staging: { buffer }, done, skip, length }) => {
      try {
        await buffer.mapAsync(mapModeRead);
        result.set(new Uint8Array(buffer.getMappedRange(), skip, length), done);
      } finally {
        buffer.destroy();
      }
    });
    await this.settle(Promise.all(fetches));
    return result;
  }

  submit(command: Command<GPUMemory, Pipeline>): void {
    for (const step of this.lower(command)) {
      if (typeof step === "function") step(this.commands());
      else this.dispatchThroughRing(step);
    }
    while (this.temporaries.length) this.temporaries.pop()?.free();
    this.planFlush();
  }

  record(commands: Command<GPUMemory, Pipeline>[]): Recording {
    const steps = commands.flatMap((command) => this.lower(command));
    const slotBytes = (step: Step<Pipeline>): number =>
      typeof step === "function" ? 0 : roundUp(step.program.wordBytes, wordAlignment);
    const words = new Uint32Array(steps.reduce((sum, step) => sum + slotBytes(step), 4) / 4);
    const uniforms = this.create(words.byteLength, usage.uniform | usage.copyTarget);
    const owned = [uniforms, ...this.temporaries.splice(0)];
    const caches = new Map<Pipeline, Map<string, GPUBindGroup>>();
    let used = 0;
    const actions = steps.map((step) => {
      if (typeof step === "function") {
        return () => {
          step(this.commands());
        };
      }
      const cache = caches.get(step.program) ?? new Map<string, GPUBindGroup>();
      caches.set(step.program, cache);
      const bindGroup = this.bindGroupFor(step, uniforms.buffer, cache);
      const offsets = step.program.wordBytes ? [used] : [];
      words.set(step.words, used / 4);
      used += slotBytes(step);
      return () => {
        this.dispatch(step, bindGroup, offsets);
      };
    });
    this.writeWords(uniforms.buffer, 0, words);
    return {
      replay: () => {
        for (const action of actions) action();
        this.planFlush();
      },
      free: () => {
        for (const memory of owned) memory.free();
      },
    };
  }

  startTimer(): void {
    if (!this.device.features.has("timestamp-query")) {
      this.timerStart = this.whenIdle();
      return;
    }
    this.timestamps ??= {
      querySet: this.device.createQuerySet({ type: "timestamp", count: 2 }),
      results: this.create(16, usage.queryResolve | usage.copySource),
    };
    const { querySet } = this.timestamps;
    this.beginPass({ timestampWrites: { querySet, beginningOfPassWriteIndex: 0 } });
  }

  async stopTimer(): Promise<number> {
    if (!this.timestamps) {
      const [start, end] = await this.settle(Promise.all([this.timerStart, this.whenIdle()]));
      return Math.max(end - (start ?? end), 0) / 1e3;
    }
    const { querySet, results } = this.timestamps;
    this.beginPass({ timestampWrites: { querySet, endOfPassWriteIndex: 1 } });
    this.commands().resolveQuerySet(querySet, 0, 2, results.buffer, 0);
    const [start = 0n, end = 0n] = new BigInt64Array((await this.read(results, 0, 16)).buffer);
    return Math.max(Number(end - start), 0) / 1e9;
  }

  async finish(): Promise<void> {
    await this.settle(this.whenIdle());
  }

  close(): void {
    this.flush();
    this.lost ??= new KernelcError("device", "the device was closed");
    this.ring.destroy();
    this.timestamps?.querySet.destroy();
    this.timestamps?.results.free();
    if (!this.borrowed) this.device.destroy();
  }

  /** Runs `action`, and keeps the first error that WebGPU later reports for it. */
  private watch<T>(
    kind: ErrorKind,
    context: string,
    filters: GPUErrorFilter[],
    action: () => T,
    onError?: (error: KernelcError) => void,
  ): T {
    for (const filter of filters) this.device.pushErrorScope(filter);
    try {
      return action();
    } finally {
      const scopes = filters.map(() => this.device.popErrorScope().catch(() => null));
      const check = Promise.all(scopes).then((errors) => {
        this.checks.delete(check);
        const found = errors.find((error) => error);
        if (!found) return;
        const error = new KernelcError(kind, `${context}: ${found.message.trim()}`);
        this.error ??= error;
        onError?.(error);
      });
      this.checks.add(check);
    }
  }

  /** The result of `work`, unless it or anything queued before it has failed. */
  private async settle<T>(work: Promise<T>): Promise<T> {
    const [outcome] = await Promise.allSettled([work, ...this.checks]);
    const error = this.lost ?? this.error;
    this.error = undefined;
    if (error) throw error;
    if (outcome.status === "fulfilled") return outcome.value;
    return fail("device", `the WebGPU device failed or was lost: ${messageOf(outcome.reason)}`);
  }

  private whenIdle(): Promise<number> {
    this.flush();
    return this.device.queue.onSubmittedWorkDone().then(() => performance.now());
  }

  private create(size: number, usage: number): GPUMemory {
    const buffer = this.watch(
      "memory",
      `webgpu cannot allocate ${size} bytes`,
      ["validation", "out-of-memory"],
      () => this.device.createBuffer({ size, usage }),
    );
    const free = (): void => {
      if (this.encoder) this.garbage.push(buffer);
      else buffer.destroy();
    };
    return { id: this.nextId++, buffer, size, free };
  }

  private writeWords(buffer: GPUBuffer, offset: number, data: Uint8Array | Uint32Array): void {
    // The queue would put the write ahead of commands that are not yet submitted.
    this.flush();
    this.watch("device", "webgpu refused a write", ["validation", "out-of-memory"], () => {
      this.device.queue.writeBuffer(buffer, offset, data as Uint8Array<ArrayBuffer>);
    });
  }

  private lower(command: Command<GPUMemory, Pipeline>): Step<Pipeline>[] {
    if (command.kind === "dispatch") return [command];
    return command.kind === "copy" ? this.transfers.copy(command) : this.transfers.fill(command);
  }

  private bindGroupFor(
    { program, bindings }: GPUDispatch,
    uniforms: GPUBuffer,
    cache: Map<string, GPUBindGroup>,
  ): GPUBindGroup {
    let key = "";
    for (const { memory, offset, size } of bindings) key += `${memory.id} ${offset} ${size} `;
    let bindGroup = cache.get(key);
    if (bindGroup) return bindGroup;
    const resources = bindings.map(({ memory: { buffer }, offset, size }) => ({
      buffer,
      offset,
      size,
    }));
    if (program.wordBytes) resources.push({ buffer: uniforms, offset: 0, size: program.wordBytes });
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    bindGroup = this.watch("device", "webgpu refused a launch", ["validation"], () =>
      this.device.createBindGroup({ layout: program.layout, entries }),
    );
    if (cache.size >= cachedBindGroups) cache.clear();
    cache.set(key, bindGroup);
    return bindGroup;
  }

  private dispatchThroughRing(dispatch: GPUDispatch): void {
    const { program, words } = dispatch;
    if (this.ringUsed + program.wordBytes > ringBytes) this.flush();
    this.ringWords.set(words, this.ringUsed / 4);
    const bindGroup = this.bindGroupFor(dispatch, this.ring, program.bindGroups);
    this.dispatch(dispatch, bindGroup, program.wordBytes ? [this.ringUsed] : []);
    this.ringUsed += roundUp(program.wordBytes, wordAlignment);
  }

  private dispatch({ program, groups }: GPUDispatch, group: GPUBindGroup, offsets: number[]): void {
    const pass = this.pass ?? this.beginPass({});
    if (program.error) {
      this.error ??= program.error;
      return;
    }
    if (this.passPipeline !== program) pass.setPipeline((this.passPipeline = program).pipeline);
    pass.setBindGroup(0, group, offsets);
    pass.dispatchWorkgroups(groups[0], groups[1], groups[2]);
  }

  /** The open encoder, outside any pass. */
  private commands(): GPUCommandEncoder {
    this.pass?.end();
    this.pass = this.passPipeline = undefined;
    return (this.encoder ??= this.device.createCommandEncoder());
  }

  private beginPass(descriptor: GPUComputePassDescriptor): GPUComputePassEncoder {
    return (this.pass = this.commands().beginComputePass(descriptor));
  }

  private planFlush(): void {
    if (this.borrowed) {
      this.flush();
    } else if (!this.flushPlanned) {
      this.flushPlanned = true;
      queueMicrotask(() => {
        this.flushPlanned = false;
        this.flush();
      });
    }
  }

  private flush(): void {
    if (!this.encoder) return;
    const { queue } = this.device;
    this.watch("device", "webgpu refused a launch", ["validation"], () => {
      // Writes are ordered with submissions, so the ring can start again each time.
      if (this.ringUsed) queue.writeBuffer(this.ring, 0, this.ringWords, 0, this.ringUsed / 4);
      queue.submit([this.commands().finish()]);
    });
    this.encoder = undefined;
    this.ringUsed = 0;
    while (this.garbage.length) this.garbage.pop()?.destroy();
  }
}
