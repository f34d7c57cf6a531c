// The wasm device. Buffers live in the modules' memory, so a launch copies only its arguments.
// Work runs at once when nothing is ahead of it, and otherwise waits in a queue: the calling
// thread never sleeps.

import { roundUp } from "../backend.js";
import type { Backend, BackendInfo, Code, Command, Copy, Dispatch, Fill } from "../backend.js";
import type { Memory, Program, Recording } from "../backend.js";
import { forEachRun, unitOf } from "../copies.js";
import { asError, fail, KernelcError, messageOf } from "../errors.js";
import { Heap } from "./heap.js";
import { fitModule } from "./module.js";
import { Pool } from "./pool.js";
import type { SpawnWorker } from "./pool.js";
import { instantiate } from "./thread.js";
import type { Job, Placement, Runner } from "./thread.js";

export interface WasmOptions {
  threads: number;
  /** Absent where memory cannot be shared. */
  spawn?: SpawnWorker | undefined;
  /** The calling thread has nothing else to do, so it is one of the threads and never yields. */
  dedicated?: boolean;
  /** Resolves once the event loop has had a turn. */
  yieldTurn: () => Promise<void>;
}

interface WasmMemory extends Memory {
  address: number;
}

interface WasmProgram extends Program {
  id: number;
  code: Code;
  /** Absent until it is compiled, and if that failed. */
  compiled?: { module: WebAssembly.Module; threadSafe: boolean; data: Block; dataStride: number };
  error?: KernelcError;
  inWorkers: boolean;
  /** As measured by its last launch. */
  millisecondsPerGroup: number;
}

interface Block {
  address: number;
  size: number;
}

type Step = Promise<unknown> | undefined;

const stackBytes = 1 << 20;
/** A launch this short would be over before a worker had woken. */
const inlineMilliseconds = 0.04;
/** How long the calling thread may work before the event loop gets a turn. */
const turnMilliseconds = 8;
/** Up to here, a loop copies a run sooner than a call does. */
const shortRunBits = 256;

export class WasmBackend implements Backend<WasmMemory, WasmProgram> {
  readonly info: BackendInfo;
  private readonly options: WasmOptions;
  private readonly heap: Heap;
  private readonly workerCount: number;
  private readonly stacks: number;
  private readonly runners = new Map<number, Runner>();
  private readonly argumentBlock: Block = { address: 0, size: 0 };
  private readonly scratchBlock: Block = { address: 0, size: 0 };
  private pool: Pool | "unstarted" | "none";
  private queue: (() => Step)[] = [];
  private busy = false;
  private closed = false;
  private error: KernelcError | undefined;
  private nextId = 0;
  private timerStart = 0;
  private workedThisTurn = 0;

  constructor(options: WasmOptions) {
    const threads = options.spawn ? options.threads : 1;
    this.options = options;
    this.workerCount = threads > 1 ? threads - (options.dedicated ? 1 : 0) : 0;
    this.pool = this.workerCount ? "unstarted" : "none";
    this.heap = new Heap(this.workerCount > 0);
    this.stacks = this.heap.allocate((this.workerCount + 1) * stackBytes);
    this.info = {
      name: "wasm",
      target: "wasm",
      description: `WebAssembly SIMD128, ${threads} thread${threads > 1 ? "s" : ""}`,
      software: false,
      // `threads` holds even on one: see fitModule.
      features: [
        "int8",
        "int16",
        "int64",
        "f64",
        "simd",
        "ieee",
        "threads",
        "atomic.i64",
        "shared-atomic.i64",
      ],
      limits: {
        groupSize: 1024,
        sharedBytes: 1 << 20,
        buffers: 256,
        bindingAlignment: 16,
        simdBytes: 16,
        groupsPerDimension: 2 ** 32 - 1,
        bindingBytes: 2 ** 32,
      },
      exclusiveWrites: false,
    };
  }

  allocate(size: number): WasmMemory {
    const address = this.heap.allocate(size);
    const free = (): void => {
      this.enqueue((): undefined => {
        this.heap.free(address, size);
      });
    };
    return { address, size, free };
  }

  load(code: Code): WasmProgram {
    const program: WasmProgram = {
      id: this.nextId++,
      code,
      inWorkers: false,
      millisecondsPerGroup: Infinity,
      free: () => {
        this.enqueue(() => this.unload(program));
      },
    };
    this.enqueue(() => this.compile(program));
    return program;
  }

  write(memory: WasmMemory, offset: number, bytes: Uint8Array): void {
    const source = this.busy ? new Uint8Array(bytes) : bytes;
    this.enqueue((): undefined => {
      this.heap.bytes.set(source, memory.address + offset);
    });
  }

  read(memory: WasmMemory, offset: number, size: number): Promise<Uint8Array<ArrayBuffer>> {
    const start = memory.address + offset;
    return this.answer(() => this.heap.bytes.slice(start, start + size));
  }

  submit(command: Command<WasmMemory, WasmProgram>): void {
    this.enqueue(() => {
      if (command.kind === "dispatch") return this.dispatch(command);
      if (command.kind === "copy") this.copy(command);
      else this.fill(command);
      return undefined;
    });
  }

  record(commands: Command<WasmMemory, WasmProgram>[]): Recording {
    const replay = (): void => {
      for (const command of commands) this.submit(command);
    };
    return { replay, free: () => undefined };
  }

  startTimer(): void {
    this.enqueue(() => void (this.timerStart = performance.now()));
  }

  stopTimer(): Promise<number> {
    return this.answer(() => (performance.now() - this.timerStart) / 1e3);
  }

  finish(): Promise<void> {
    return this.answer(() => undefined);
  }

  close(): void {
    this.closed = true;
    if (typeof this.pool === "object") this.pool.close();
    this.pool = "none";
  }

  private enqueue(task: () => Step): void {
    if (this.busy) {
      this.queue.push(task);
      return;
    }
    const step = this.attempt(task);
    if (step) void this.drain(step);
  }

  private attempt(task: () => Step): Step {
    const keep = (error: unknown): undefined => void (this.error ??= asError(error));
    try {
      return task()?.catch(keep);
    } catch (error) {
      keep(error);
      return undefined;
    }
  }

  private async drain(first: Step): Promise<void> {
    this.busy = true;
    await first;
    while (this.queue.length) {
      const tasks = this.queue;
      this.queue = [];
      for (const task of tasks) {
        const step = this.attempt(task);
        if (step) await step;
      }
    }
    this.busy = false;
  }

  private answer<T>(produce: () => T): Promise<T> {
    return new Promise((resolve, reject) => {
      this.enqueue(() => {
        const { error } = this;
        this.error = undefined;
        try {
          if (this.closed) fail("device", "the device was closed");
          if (error) throw error;
          resolve(produce());
        } catch (thrown) {
          reject(asError(thrown));
        }
        return undefined;
      });
    });
  }

  private async compile(program: WasmProgram): Promise<void> {
    try {
      const { bytes, dataBytes, threadSafe } = fitModule(program.code.bytes, this.heap.shared);
      const module = await WebAssembly.compile(bytes);
      // Each thread has its own constants, so that none writes them while another runs.
      const dataStride = roundUp(dataBytes, 64);
      const size = dataStride * (this.workerCount + 1);
      const data = { address: this.heap.allocate(size), size };
      program.compiled = { module, threadSafe, data, dataStride };
      this.runners.set(program.id, instantiate(this.heap.memory, this.place(program, 0)));
    } catch (error) {
      const kind = error instanceof KernelcError ? error.kind : "device";
      const message = `wasm rejected the code of '${program.code.name}': ${messageOf(error)}`;
      throw (program.error = new KernelcError(kind, message));
    }
  }

  private place({ id, code, compiled }: WasmProgram, thread: number): Placement {
    const { module, data, dataStride } = compiled ?? fail("device", "the module is not compiled");
    const stackTop = this.stacks + (thread + 1) * stackBytes;
    const dataAddress = data.address + thread * dataStride;
    return { id, module, entry: code.entry, dataAddress, stackTop };
  }

  private async unload({ id, compiled, inWorkers }: WasmProgram): Promise<void> {
    this.runners.delete(id);
    if (inWorkers && typeof this.pool === "object") await this.pool.unload(id);
    if (compiled) this.heap.free(compiled.data.address, compiled.data.size);
  }

  private ensure(block: Block, size: number): number {
    if (block.size < size) {
      const address = this.heap.allocate(size);
      if (block.size) this.heap.free(block.address, block.size);
      Object.assign(block, { address, size });
    }
    return block.address;
  }

  private dispatch({ program, bindings, words, groups }: Dispatch<WasmMemory, WasmProgram>): Step {
    const count = groups[0] * groups[1] * groups[2];
    if (program.error) throw program.error;
    if (!count || this.closed) return undefined;
    const stride = roundUp(program.code.sharedBytes, 64);
    const scratch = this.ensure(this.scratchBlock, stride * (this.workerCount + 1));
    const table = this.ensure(this.argumentBlock, 4 * (bindings.length + words.length));
    const heapWords = this.heap.words;
    let slot = table / 4;
    for (const { memory, offset } of bindings) heapWords[slot++] = memory.address + offset;
    heapWords.set(words, slot);
    const job: Job = [
      program.id,
      table,
      slot * 4,
      groups[0],
      groups[1],
      count,
      0,
      scratch,
      stride,
      0,
    ];

    const explain = (error: unknown): never => {
      if (error instanceof KernelcError) throw error;
      fail("device", `kernel '${program.code.name}' failed on wasm: ${messageOf(error)}`);
    };
    try {
      return this.run(program, job)?.catch(explain);
    } catch (error) {
      return explain(error);
    }
  }

  /**
   * Runs on the calling thread, in slices that leave a page responsive, unless or until the rest
   * looks long enough for the pool. The estimate may be from a launch with other data, so the first
   * slices are small.
   */
  private run(program: WasmProgram, job: Job): Step {
    const runner = this.runners.get(program.id) ?? fail("device", "the kernel was unloaded");
    const { dedicated, yieldTurn } = this.options;
    const canSpread = this.pool !== "none" && program.compiled?.threadSafe;
    for (let limit = 1; job[9] < job[5] && !this.closed; limit *= 8) {
      const remaining = job[5] - job[9];
      const isLong = program.millisecondsPerGroup * remaining > inlineMilliseconds;
      if (canSpread && isLong && (remaining > 1 || !dedicated)) return this.runInPool(program, job);
      if (this.workedThisTurn > turnMilliseconds) {
        this.workedThisTurn = 0;
        return yieldTurn().then(() => this.run(program, job));
      }
      const affordable = Math.ceil(turnMilliseconds / 2 / program.millisecondsPerGroup) || 1;
      const slice = Math.min(remaining, affordable, limit);
      const start = performance.now();
      runner(job, 0, job[9], (job[9] += slice));
      const elapsed = performance.now() - start;
      program.millisecondsPerGroup = elapsed / slice;
      if (!dedicated) this.workedThisTurn += elapsed;
    }
    return undefined;
  }

  private runInPool(program: WasmProgram, job: Job): Step {
    const { pool } = this;
    if (pool === "none") return this.run(program, job);
    if (pool === "unstarted") return this.startPool().then(() => this.runInPool(program, job));
    if (!program.inWorkers) {
      program.inWorkers = true;
      return pool
        .load((thread) => this.place(program, thread))
        .then(() => this.runInPool(program, job));
    }
    const note = (worked: number): undefined =>
      void (program.millisecondsPerGroup = worked / (job[5] - job[9]));
    const worked = pool.run(job, this.options.dedicated ? this.runners : undefined);
    if (typeof worked !== "number") return worked.then(note);
    note(worked);
    return undefined;
  }

  private async startPool(): Promise<void> {
    const { spawn } = this.options;
    this.pool = "none";
    // A content security policy may forbid the workers, and one thread gives the same results.
    const pool =
      spawn && (await Pool.start(spawn, this.workerCount, this.heap.memory).catch(() => undefined));
    if (this.closed) pool?.close();
    else if (pool) this.pool = pool;
    else this.info.description = "WebAssembly SIMD128, 1 thread (workers failed to start)";
  }

  private copy(copy: Copy<WasmMemory>): void {
    const { to, from, bits } = copy;
    const unit = copy.axes && bits <= shortRunBits ? unitOf(copy) : 4;
    if (unit === 4) {
      forEachRun(copy, 4, (target, source) => {
        this.copyNibbles(to.address * 2 + target, from.address * 2 + source, bits);
      });
      return;
    }
    const [cells, size] = unit === 32 ? [this.heap.words, 4] : [this.heap.bytes, 1];
    const [toCell, fromCell, count] = [to.address / size, from.address / size, bits / 8 / size];
    forEachRun(copy, size * 8, (target, source) => {
      for (let i = 0; i < count; i++)
        cells[toCell + target + i] = cells[fromCell + source + i] ?? 0;
    });
  }

  private copyNibbles(target: number, source: number, bits: number): void {
    const { bytes } = this.heap;
    let nibble = 0;
    if (source % 2 === 0 && target % 2 === 0) {
      nibble = Math.floor(bits / 8) * 2;
      bytes.copyWithin(target / 2, source / 2, (source + nibble) / 2);
    }
    for (; nibble < bits / 4; nibble++) {
      const [read, written] = [source + nibble, target + nibble];
      const value = ((bytes[Math.floor(read / 2)] ?? 0) >> ((read % 2) * 4)) & 15;
      const [index, shift] = [Math.floor(written / 2), (written % 2) * 4];
      bytes[index] = ((bytes[index] ?? 0) & ~(15 << shift)) | (value << shift);
    }
  }

  private fill({ memory, offset, size, pattern }: Fill<WasmMemory>): void {
    const { bytes, words } = this.heap;
    let [start, end] = [memory.address + offset, memory.address + offset + size];
    for (; start < end && start % 4; start++) bytes[start] = pattern >>> ((start % 4) * 8);
    while (start < end && end % 4) bytes[--end] = pattern >>> ((end % 4) * 8);
    if (start < end) words.fill(pattern, start / 4, end / 4);
  }
}
