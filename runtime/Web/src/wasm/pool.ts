// Spreads a launch over workers that share the memory. They sleep on a control block and claim
// chunks from a counter, so a launch costs no message but, at most, the one that ends it.

import { KernelcError } from "../errors.js";
import { instantiate, slots, takePart, workerMain } from "./thread.js";
import type { Job, Mail, Placement, Runner } from "./thread.js";

export interface WorkerHandle {
  post(mail: Mail): void;
  /** Whether the worker keeps the process alive, where that is a question. */
  keepAlive(wanted: boolean): void;
  terminate(): void;
}

/** Starts a worker that calls the function whose text is `source` with its `Port`. */
export type SpawnWorker = (
  source: string,
  onMessage: (message: number) => void,
  onError: (message: string) => void,
) => WorkerHandle;

/** Chunks per thread: enough to even out divergent kernels, few enough to keep streams long. */
const chunksPerThread = 16;
const spinsBeforeSleep = 20000;

export class Pool {
  private readonly control = new Int32Array(new SharedArrayBuffer(slots.job * 4 + 10 * 8));
  private readonly job = new Float64Array(this.control.buffer, slots.job * 4);
  private readonly workers: WorkerHandle[] = [];
  private unanswered = 0;
  private waiter: { resolve(): void; reject(error: Error): void } | undefined;
  private broken: Error | undefined;

  /** The workers are threads 1 to `count`; the main thread is thread 0. */
  static async start(spawn: SpawnWorker, count: number, memory: WebAssembly.Memory): Promise<Pool> {
    const pool = new Pool();
    const parts = [JSON.stringify(slots), instantiate.toString(), takePart.toString()];
    const source = `port => (${workerMain.toString()})(port, ${parts.join()})`;
    const onMessage = (message: number): void => {
      if (message === 0 || --pool.unanswered === 0) pool.waiter?.resolve();
    };
    const onError = (message: string): void => {
      pool.broken = new KernelcError("device", `a wasm worker failed: ${message}`);
      pool.waiter?.reject(pool.broken);
    };
    try {
      while (pool.workers.length < count) pool.workers.push(spawn(source, onMessage, onError));
      await pool.send((thread) => ({ start: { memory, control: pool.control, thread } }));
    } catch (error) {
      pool.close();
      throw error;
    }
    return pool;
  }

  load(placementOf: (thread: number) => Placement): Promise<void> {
    return this.send((thread) => ({ load: placementOf(thread) }));
  }

  unload(id: number): Promise<void> {
    return this.send(() => ({ unload: id }));
  }

  /**
   * Runs the rest of a job, and gives the milliseconds that all threads worked. A caller that gives
   * its `runners` has nothing else to do: it takes part, and may sleep until the end.
   */
  run(job: Job, runners: Map<number, Runner> | undefined): number | Promise<number> {
    const { control } = this;
    if (this.broken) throw this.broken;
    job[6] = Math.ceil((job[5] - job[9]) / ((this.workers.length + 1) * chunksPerThread));
    this.job.set(job);
    control[slots.nextChunk] = control[slots.busyMicroseconds] = control[slots.trapped] = 0;
    Atomics.store(control, slots.state, slots.open);
    this.wake(job[5]);
    if (runners) {
      takePart(control, slots, 0, runners);
      // The others are in their last chunks, which often end sooner than a sleeper would wake.
      for (let spins = 0, state; (state = Atomics.load(control, slots.state)); spins++) {
        if (spins > spinsBeforeSleep) Atomics.wait(control, slots.state, state);
      }
    }
    if (Atomics.or(control, slots.state, slots.awaited) === 0) return this.outcome();
    return this.wait().then(() => this.outcome());
  }

  close(): void {
    for (const worker of this.workers) worker.terminate();
    this.broken ??= new KernelcError("device", "the device was closed");
    this.waiter?.reject(this.broken);
  }

  private outcome(): number {
    if (Atomics.load(this.control, slots.trapped)) throw new Error("it trapped in a worker");
    return Atomics.load(this.control, slots.busyMicroseconds) / 1e3;
  }

  private send(mailFor: (thread: number) => Mail): Promise<void> {
    if (this.broken) return Promise.reject(this.broken);
    this.unanswered = this.workers.length;
    Atomics.add(this.control, slots.mail, 1);
    this.workers.forEach((worker, index) => {
      worker.post(mailFor(index + 1));
    });
    this.wake(Infinity);
    return this.wait();
  }

  private wake(count: number): void {
    Atomics.add(this.control, slots.generation, 1);
    Atomics.notify(this.control, slots.generation, count);
  }

  private async wait(): Promise<void> {
    for (const worker of this.workers) worker.keepAlive(true);
    try {
      await new Promise<void>((resolve, reject) => (this.waiter = { resolve, reject }));
    } finally {
      this.waiter = undefined;
      for (const worker of this.workers) worker.keepAlive(false);
    }
  }
}
