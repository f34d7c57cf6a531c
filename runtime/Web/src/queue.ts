// What a device's buffers, kernels and graphs share: its backend, the lifetime of its memory, and
// the recording in progress.

import type { Backend, Command, Memory, Program } from "./backend.js";
import type { Message } from "./bundle.js";
import { asError, fail } from "./errors.js";
import type { KernelcError } from "./errors.js";
import { logBytes, reportMessages } from "./messages.js";

const collector = new FinalizationRegistry<{ free(): void }>((resource) => {
  resource.free();
});

/** Something of the backend's, freed when its last holder lets go or it is collected. */
export class Shared<T extends { free(): void }> {
  readonly value: T;
  /** Its owner has freed it, though graphs may still hold it. */
  freed = false;
  private holders = 1;

  constructor(value: T) {
    this.value = value;
    collector.register(this, value, this);
  }

  retain(): void {
    this.holders++;
  }

  release(): void {
    if (--this.holders) return;
    collector.unregister(this);
    this.value.free();
  }

  free(): void {
    if (this.freed) return;
    this.freed = true;
    this.release();
  }
}

export type Allocation = Shared<Memory>;
export type Resource = Shared<Memory | Program>;

export interface Log {
  memory: Memory;
  messages: Message[];
}

/** Commands, with what they use and the logs to read after them. */
export interface Work {
  commands: Command[];
  resources: Resource[];
  logs: Log[];
}

export class Queue {
  readonly backend: Backend;
  recording: Work | undefined;
  private closed = false;
  private readonly print: (line: string) => void;
  /** Settles once every log so far has been reported. */
  private reports: Promise<unknown> | undefined;
  private error: KernelcError | undefined;
  /** Freed once the work being built is queued. */
  private readonly temporaries: Allocation[] = [];
  private readonly scratchSlots: Allocation[] = [];

  constructor(backend: Backend, print: (line: string) => void) {
    this.backend = backend;
    this.print = print;
  }

  close(): void {
    if (this.closed) return;
    this.closed = true;
    for (const allocation of this.scratchSlots) allocation.free();
    this.backend.close();
  }

  checkOpen(): void {
    if (this.closed) fail("input", "the device is closed");
  }

  /** For the calls that cannot be part of a graph. */
  checkImmediate(action: string): void {
    this.checkOpen();
    if (this.recording) fail("input", `cannot ${action} while a graph is being recorded`);
  }

  allocate(bytes: number): Allocation {
    this.checkOpen();
    return new Shared(this.backend.allocate(bytes));
  }

  /** Memory with unspecified contents. The queue is in order, so all recipes share it. */
  scratch(slot: number, bytes: number): Allocation {
    const old = this.scratchSlots[slot];
    if (old && old.value.size >= bytes) return old;
    const larger = this.allocate(bytes);
    // The work being built may still use it.
    if (old) this.temporaries.push(old);
    return (this.scratchSlots[slot] = larger);
  }

  /** Builds work, which may ask for memory that lasts as long as it does, and runs or records it. */
  run(build: (work: Work, temporary: (bytes: number) => Allocation) => void): void {
    this.checkOpen();
    const work: Work = { commands: [], resources: [], logs: [] };
    try {
      build(work, (bytes) => {
        const allocation = this.allocate(bytes);
        this.temporaries.push(allocation);
        work.resources.push(allocation);
        return allocation;
      });
      if (this.recording) {
        // A recipe's loop may make more of these than one call can take as arguments.
        for (const resource of work.resources) {
          resource.retain();
          this.recording.resources.push(resource);
        }
        for (const command of work.commands) this.recording.commands.push(command);
        for (const log of work.logs) this.recording.logs.push(log);
      } else {
        for (const command of work.commands) this.backend.submit(command);
        this.readLogs(work.logs);
      }
    } finally {
      while (this.temporaries.length) this.temporaries.pop()?.free();
    }
  }

  readLogs(logs: Log[]): void {
    for (const { memory, messages } of logs) {
      this.reports = Promise.all([this.backend.read(memory, 0, logBytes), this.reports])
        .then(([log]) => {
          reportMessages(messages, new DataView(log.buffer), this.print);
        })
        .catch((error: unknown) => (this.error ??= asError(error)));
    }
  }

  /** The backend's answer, unless a kernel ahead of it failed an assertion. */
  async wait<T>(answer: Promise<T>): Promise<T> {
    const [result] = await Promise.all([answer, this.reports]);
    const { error } = this;
    this.error = undefined;
    if (error) throw error;
    return result;
  }
}
