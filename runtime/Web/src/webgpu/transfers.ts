// WebGPU copies and clears only whole words, and never within one buffer. This turns any copy or
// fill into what it does allow, with three small shaders for the rest.

import { roundDown, roundUp } from "../backend.js";
import type { Binding, Code, Copy, Dispatch, Fill, Memory, Program } from "../backend.js";
import { countRuns, extentOf, inUnits, split } from "../copies.js";
import { maxRank } from "../geometry.js";

export interface GPUMemory extends Memory {
  id: number;
  buffer: GPUBuffer;
}

export type Step<P> = Dispatch<GPUMemory, P> | ((encoder: GPUCommandEncoder) => void);

export interface TransferContext<P> {
  load(code: Code): P;
  /** Memory that lasts as long as the steps do. */
  temporary(size: number): GPUMemory;
}

const threads = 64;
/** Keeps bindings and group counts inside WebGPU's default limits. */
const bitsPerPiece = 2 ** 26;
/** The same, for a strided copy: its threads, and the bits that it spans on either side. */
const unitsPerPiece = 2 ** 21;
const spanPerPiece = 2 ** 29;
const bindingAlignmentBits = 256 * 8;

function shader(name: string, value: string, writable: boolean[]): Code {
  const source = `struct Range { first: u32, count: u32, head: u32, tail: u32, a: u32, b: u32 }
@group(0) @binding(0) var<storage, read_write> to: array<u32>;
@group(0) @binding(${writable.length}) var<uniform> range: Range;
${value}
@compute @workgroup_size(${threads}) fn main(@builtin(global_invocation_id) id: vec3u) {
  let i = id.x;
  if i >= range.count { return; }
  let mask = select(~0u, range.head, i == 0) & select(~0u, range.tail, i + 1 == range.count);
  to[range.first + i] = (to[range.first + i] & ~mask) | (value(i) & mask);
}`;
  const bytes = new TextEncoder().encode(source);
  return { name, entry: "main", bytes, writable, wordCount: 6, sharedBytes: 0 };
}

const fillValue = "fn value(i: u32) -> u32 { return range.a; }";
// The first word may start before the source and the last end after it; the masks drop those bits.
const copyValue = `@group(0) @binding(1) var<storage> source: array<u32>;
fn word(i: u32) -> u32 { return source[min(i, arrayLength(&source) - 1)]; }
fn value(i: u32) -> u32 {
  return (word(range.a + i) >> range.b) | ((word(range.a + i + 1) << 1) << (31 - range.b));
}`;

/**
 * A thread copies one unit of up to 32 bits. Others may be writing the rest of its word. An axis is
 * a size and two strides, and a negative stride works because sums wrap.
 */
const stridedSource = `struct Walk { count: u32, unit: u32, start: vec2u, axes: array<vec4u, ${maxRank + 1}> }
@group(0) @binding(0) var<storage, read_write> to: array<atomic<u32>>;
@group(0) @binding(1) var<storage> source: array<u32>;
@group(0) @binding(2) var<uniform> walk: Walk;
@compute @workgroup_size(${threads}) fn main(@builtin(global_invocation_id) id: vec3u) {
  if id.x >= walk.count { return; }
  var bit = walk.start;
  var rest = id.x;
  for (var a = 0; rest != 0; a++) {
    bit += rest % walk.axes[a].x * walk.axes[a].yz;
    rest /= walk.axes[a].x;
  }
  let mask = ~0u >> (32 - walk.unit);
  let value = (source[bit.y / 32] >> (bit.y % 32)) & mask;
  if walk.unit == 32 {
    atomicStore(&to[bit.x / 32], value);
  } else {
    atomicAnd(&to[bit.x / 32], ~(mask << (bit.x % 32)));
    atomicOr(&to[bit.x / 32], value << (bit.x % 32));
  }
}`;
const stridedWords = 4 + 4 * (maxRank + 1);

/** The binding that covers some bits, and where in it they start. */
function cover(memory: GPUMemory, bit: number, bits: number): [Binding<GPUMemory>, number] {
  const start = roundDown(bit, bindingAlignmentBits);
  return [{ memory, offset: start / 8, size: (roundUp(bit + bits, 32) - start) / 8 }, bit - start];
}

function maskedWrite<P>(
  program: P,
  bindings: Binding<GPUMemory>[],
  bit: number,
  bits: number,
  operands: [number, number],
): Step<P> {
  const first = bit >> 5;
  const count = Math.ceil((bit + bits) / 32) - first;
  const words = Uint32Array.of(first, count, -1 << bit, -1 >>> -(bit + bits), ...operands);
  return { kind: "dispatch", program, bindings, words, groups: [Math.ceil(count / threads), 1, 1] };
}

export class Transfers<P extends Program> {
  private readonly context: TransferContext<P>;
  private copyProgram: P | undefined;
  private fillProgram: P | undefined;
  private stridedProgram: P | undefined;

  constructor(context: TransferContext<P>) {
    this.context = context;
  }

  copy(copy: Copy<GPUMemory>): Step<P>[] {
    const { from, fromBit, to, toBit, bits } = copy;
    if (copy.axes) return this.copyStrided(inUnits(copy));
    if (from.buffer === to.buffer) {
      const start = roundDown(fromBit, 32);
      const whole = roundUp(fromBit + bits, 32) - start;
      const aside = this.context.temporary(whole / 8);
      return [
        ...this.copy({ ...copy, fromBit: start, to: aside, toBit: 0, bits: whole }),
        ...this.copy({ ...copy, from: aside, fromBit: fromBit - start }),
      ];
    }
    const steps: Step<P>[] = [];
    const direct = fromBit % 32 || toBit % 32 ? 0 : roundDown(bits, 32);
    if (direct) {
      steps.push((encoder) => {
        encoder.copyBufferToBuffer(from.buffer, fromBit / 8, to.buffer, toBit / 8, direct / 8);
      });
    }
    for (let done = direct; done < bits; done += bitsPerPiece) {
      const piece = Math.min(bits - done, bitsPerPiece);
      const [target, targetBit] = cover(to, toBit + done, piece);
      const [source, sourceBit] = cover(from, fromBit + done, piece);
      const start = sourceBit - (targetBit & 31);
      this.copyProgram ??= this.context.load(shader("copy", copyValue, [true, false]));
      steps.push(
        maskedWrite(this.copyProgram, [target, source], targetBit, piece, [start >> 5, start & 31]),
      );
    }
    return steps;
  }

  fill({ memory, offset, size, pattern }: Fill<GPUMemory>): Step<P>[] {
    const steps: Step<P>[] = [];
    const direct = pattern || offset % 4 ? 0 : roundDown(size, 4);
    if (direct) {
      steps.push((encoder) => {
        encoder.clearBuffer(memory.buffer, offset, direct);
      });
    }
    for (let done = direct * 8; done < size * 8; done += bitsPerPiece) {
      const piece = Math.min(size * 8 - done, bitsPerPiece);
      const [target, bit] = cover(memory, offset * 8 + done, piece);
      this.fillProgram ??= this.context.load(shader("fill", fillValue, [true]));
      steps.push(maskedWrite(this.fillProgram, [target], bit, piece, [pattern, 0]));
    }
    return steps;
  }

  private copyStrided(copy: Required<Copy<GPUMemory>>): Step<P>[] {
    if (copy.from.buffer === copy.to.buffer) {
      let bits = copy.bits;
      const strides = copy.axes.map(({ size }) => (bits *= size) / size);
      const aside = this.context.temporary(roundUp(bits, 32) / 8);
      const out = copy.axes.map((axis, a) => ({ ...axis, toStride: strides[a] ?? 0 }));
      const back = copy.axes.map((axis, a) => ({ ...axis, fromStride: strides[a] ?? 0 }));
      return [
        ...this.copyStrided({ ...copy, to: aside, toBit: 0, axes: out }),
        ...this.copyStrided({ ...copy, from: aside, fromBit: 0, axes: back }),
      ];
    }
    const program = (this.stridedProgram ??= this.context.load({
      name: "strided copy",
      entry: "main",
      bytes: new TextEncoder().encode(stridedSource),
      writable: [true, false],
      wordCount: stridedWords,
      sharedBytes: 0,
    }));
    const fits = (piece: Copy): boolean =>
      countRuns(piece) <= unitsPerPiece &&
      Math.max(extentOf(piece, "to")[1], extentOf(piece, "from")[1]) <= spanPerPiece;
    return split(copy, fits).map((piece) => {
      const [target] = cover(piece.to, ...extentOf(piece, "to"));
      const [source] = cover(piece.from, ...extentOf(piece, "from"));
      const count = countRuns(piece);
      const words = new Uint32Array(stridedWords);
      words.set([
        ...[count, piece.bits, piece.toBit - target.offset * 8, piece.fromBit - source.offset * 8],
        ...piece.axes.flatMap(({ size, toStride, fromStride }) => [size, toStride, fromStride, 0]),
      ]);
      const groups = Math.ceil(count / threads);
      return {
        kind: "dispatch",
        program,
        bindings: [target, source],
        words,
        groups: [groups, 1, 1],
      };
    });
  }
}
