// The code that runs kernels on one thread. Workers are made from the source text of these
// functions, so that the package is one file under any bundler or CDN. They must therefore refer
// to nothing outside themselves but globals and their parameters.

/** A module, and where one thread keeps that module's constants and its own stack. */
export interface Placement {
  id: number;
  module: WebAssembly.Module;
  entry: string;
  dataAddress: number;
  stackTop: number;
}

/** A launch, as numbers that fit in shared memory. */
export type Job = [
  programId: number,
  bindings: number,
  words: number,
  sizeX: number,
  sizeY: number,
  groups: number,
  groupsPerChunk: number,
  scratch: number,
  scratchStride: number,
  groupsDone: number,
];

/** Runs the groups from `begin` to `end`, counted x first, as thread number `thread`. */
export type Runner = (job: Job, thread: number, begin: number, end: number) => void;

export function instantiate(memory: WebAssembly.Memory, placement: Placement): Runner {
  const { exports } = new WebAssembly.Instance(placement.module, {
    env: {
      memory,
      __memory_base: placement.dataAddress | 0,
      __stack_pointer: new WebAssembly.Global({ value: "i32", mutable: true }, placement.stackTop),
      __table_base: 0,
      __indirect_function_table: new WebAssembly.Table({ element: "anyfunc", initial: 0 }),
    },
  });
  const functions = exports as Record<string, ((...values: number[]) => void) | undefined>;
  functions.__wasm_apply_data_relocs?.();
  functions.__wasm_call_ctors?.();
  const entry = functions[placement.entry];
  if (!entry) throw new Error(`the module exports no '${placement.entry}'`);
  return (job, thread, begin, end) => {
    const sizeX = job[3];
    const sizeY = job[4];
    const scratch = job[7] + thread * job[8];
    while (begin < end) {
      const x = begin % sizeX;
      const row = (begin - x) / sizeX;
      const count = Math.min(sizeX - x, end - begin);
      entry(job[1], job[2], x, x + count, row % sizeY, Math.floor(row / sizeY), scratch);
      begin += count;
    }
  };
}

/** Slots of the control block, a cache line apart where they are contended, and bits of `state`. */
export const slots = {
  /** Changes whenever the workers should look again. They sleep on it. */
  generation: 0,
  /** How many messages each worker has been sent. */
  mail: 1,
  /** The number of threads inside the job, with the two bits below. */
  state: 16,
  busyMicroseconds: 17,
  trapped: 18,
  nextChunk: 32,
  /** Where the job's numbers start. */
  job: 48,
  /** The job may have chunks left, so a thread may still join it. */
  open: 1 << 30,
  /** The main thread is waiting for a message from the last one out. */
  awaited: 1 << 29,
};

export type Slots = typeof slots;

/**
 * Joins the open job, if there is one, and runs chunks until none is left. The job is over when
 * it is closed and everyone has left, so the main thread never rewrites one that a late worker is
 * reading. Returns whether the caller must tell the main thread.
 */
export function takePart(
  control: Int32Array,
  at: Slots,
  thread: number,
  runners: Map<number, Runner>,
): boolean {
  for (;;) {
    const state = Atomics.load(control, at.state);
    if (!(state & at.open)) return false;
    if (Atomics.compareExchange(control, at.state, state, state + 1) === state) break;
  }
  const job = new Float64Array(control.buffer, at.job * 4) as unknown as Job;
  // A worker that has yet to receive the module leaves the job open, and comes back.
  const run = runners.get(job[0]);
  if (run) {
    const start = performance.now();
    try {
      for (;;) {
        const begin = job[9] + Atomics.add(control, at.nextChunk, 1) * job[6];
        if (begin >= job[5]) break;
        run(job, thread, begin, Math.min(begin + job[6], job[5]));
      }
    } catch {
      Atomics.store(control, at.trapped, 1);
    }
    Atomics.add(control, at.busyMicroseconds, Math.min((performance.now() - start) * 1e3, 1e6));
    Atomics.and(control, at.state, ~at.open);
  }
  const before = Atomics.sub(control, at.state, 1);
  if (before === 1) Atomics.notify(control, at.state);
  return before === at.awaited + 1;
}

export type Mail =
  | { start: { memory: WebAssembly.Memory; control: Int32Array; thread: number } }
  | { load: Placement }
  | { unload: number };

/** A worker's side of its channel, in a page or in Node. */
export interface Port {
  onmessage: ((event: { data: Mail }) => void) | null;
  postMessage(message: unknown): void;
}

export function workerMain(
  port: Port,
  at: Slots,
  load: typeof instantiate,
  join: typeof takePart,
): void {
  const runners = new Map<number, Runner>();
  let self: { memory: WebAssembly.Memory; control: Int32Array; thread: number };
  let received = 0;
  port.onmessage = ({ data }): void => {
    if ("start" in data) self = data.start;
    else if ("load" in data) runners.set(data.load.id, load(self.memory, data.load));
    else runners.delete(data.unload);
    // Answering lets the main thread know when an unloaded module's memory is free again.
    port.postMessage(++received);
    const { control, thread } = self;
    for (;;) {
      const generation = Atomics.load(control, at.generation);
      if (Atomics.load(control, at.mail) > received) return;
      if (join(control, at, thread, runners)) port.postMessage(0);
      // Launches come in runs, and spinning briefly spares the next one a wake-up.
      for (let spins = 4000; spins && Atomics.load(control, at.generation) === generation;) spins--;
      Atomics.wait(control, at.generation, generation);
    }
  };
}
