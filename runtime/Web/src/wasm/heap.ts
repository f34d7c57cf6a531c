// The one WebAssembly memory that holds a device's buffers, constants and stacks.

import { roundUp } from "../backend.js";
import { fail } from "../errors.js";

const pageBytes = 65536;
const alignment = 64;

interface Gap {
  start: number;
  end: number;
}

function createMemory(shared: boolean): WebAssembly.Memory {
  // A shared memory reserves its whole maximum, which phones and 32-bit browsers may refuse.
  for (let maximum = 65536; ; maximum /= 2) {
    try {
      return new WebAssembly.Memory({ initial: 1, maximum, shared });
    } catch (error) {
      if (maximum <= 1024) throw error;
    }
  }
}

/** A first-fit allocator. Blocks are zeroed and start on a cache line. */
export class Heap {
  readonly shared: boolean;
  readonly memory: WebAssembly.Memory;
  /** Free ranges below `top`, in order and never adjacent. */
  private readonly gaps: Gap[] = [];
  private top = alignment;
  /** Nothing from here up has been handed out, so it needs no zeroing and costs no pages. */
  private untouched = alignment;
  private byteView: Uint8Array;
  private wordView: Uint32Array;

  constructor(shared: boolean) {
    this.shared = shared;
    this.memory = createMemory(shared);
    this.byteView = new Uint8Array(this.memory.buffer);
    this.wordView = new Uint32Array(this.memory.buffer);
  }

  /** Valid until the next allocation, which may grow the memory. */
  get bytes(): Uint8Array {
    return this.byteView;
  }

  get words(): Uint32Array {
    return this.wordView;
  }

  allocate(size: number): number {
    const length = roundUp(size || 1, alignment);
    const index = this.gaps.findIndex((gap) => gap.end - gap.start >= length);
    const gap = this.gaps[index];
    const start = gap ? gap.start : this.top;
    const end = start + length;
    if (!gap) {
      this.reserve(end, size);
      this.top = end;
    } else if (end === gap.end) {
      this.gaps.splice(index, 1);
    } else {
      gap.start = end;
    }
    this.byteView.fill(0, start, Math.min(end, this.untouched));
    this.untouched = Math.max(end, this.untouched);
    return start;
  }

  free(address: number, size: number): void {
    const freed = { start: address, end: address + roundUp(size || 1, alignment) };
    let index = this.gaps.findIndex((gap) => gap.start > address);
    if (index < 0) index = this.gaps.length;
    const [before, after] = [this.gaps[index - 1], this.gaps[index]];
    if (after?.start === freed.end) {
      freed.end = after.end;
      this.gaps.splice(index, 1);
    }
    if (before?.end === freed.start) {
      freed.start = before.start;
      this.gaps.splice(--index, 1);
    }
    if (freed.end === this.top) this.top = freed.start;
    else this.gaps.splice(index, 0, freed);
  }

  private reserve(end: number, wanted: number): void {
    const missing = end - this.byteView.length;
    if (missing <= 0) return;
    try {
      this.memory.grow(Math.ceil(missing / pageBytes));
    } catch {
      fail(
        "memory",
        `wasm is out of memory: cannot allocate ${wanted} bytes above the ${this.top} in use ` +
          "(WebAssembly addresses at most 4 GiB)",
      );
    }
    this.byteView = new Uint8Array(this.memory.buffer);
    this.wordView = new Uint32Array(this.memory.buffer);
  }
}
