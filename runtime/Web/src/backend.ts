// What a device has to implement: memory, programs and one in-order queue. Argument checks, view
// rules and variant choice live above it, in launch.ts for JavaScript callers and in runtime/Launch
// for those that come through the bridge.
//
// Only `allocate` may throw. Any other failure is kept, and rejects the next promise that the
// backend returns.

import type { Feature } from "./features.js";

export type Triple = [number, number, number];

export interface Limits {
  groupSize: number;
  sharedBytes: number;
  buffers: number;
  bindingAlignment: number;
  simdBytes: number;
  groupsPerDimension: number;
  bindingBytes: number;
}

export interface BackendInfo {
  name: string;
  /** The code generator whose variants this device runs. */
  target: string;
  description: string;
  /** A GPU interface that is implemented on the processor. */
  software: boolean;
  features: Feature[];
  limits: Limits;
  /** Memory that a dispatch writes may appear in none of its other bindings. */
  exclusiveWrites: boolean;
}

/** Zeroed device memory, padded to a multiple of 16 bytes. */
export interface Memory {
  readonly size: number;
  /** Takes effect after the work that is already queued. */
  free(): void;
}

export interface Code {
  /** For messages. */
  name: string;
  entry: string;
  bytes: Uint8Array;
  /** Whether the kernel writes each binding. */
  writable: boolean[];
  wordCount: number;
  sharedBytes: number;
}

export interface Program {
  free(): void;
}

export interface Binding<M = Memory> {
  memory: M;
  offset: number;
  size: number;
}

export interface Dispatch<M = Memory, P = Program> {
  kind: "dispatch";
  program: P;
  bindings: Binding<M>[];
  words: Uint32Array;
  groups: Triple;
}

/** Repeats a copy `size` times, so many bits apart. */
export interface Axis {
  size: number;
  toStride: number;
  fromStride: number;
}

/** Copies between bits that do not overlap. It counts bits, in multiples of 4. */
export interface Copy<M = Memory> {
  kind: "copy";
  from: M;
  fromBit: number;
  to: M;
  toBit: number;
  bits: number;
  /**
   * Up to six, from the innermost, which make this one run of many. Each `toStride` is positive,
   * and clears all that the axes inside it write.
   */
  axes?: Axis[];
}

/** The byte at offset n of the memory becomes byte n % 4 of `pattern`, low byte first. */
export interface Fill<M = Memory> {
  kind: "fill";
  memory: M;
  offset: number;
  size: number;
  pattern: number;
}

export type Command<M = Memory, P = Program> = Dispatch<M, P> | Copy<M> | Fill<M>;

export interface Recording {
  replay(): void;
  free(): void;
}

export interface Backend<M extends Memory = Memory, P extends Program = Program> {
  readonly info: BackendInfo;
  allocate(size: number): M;
  load(code: Code): P;
  /** Has copied `bytes` when it returns. */
  write(memory: M, offset: number, bytes: Uint8Array): void;
  read(memory: M, offset: number, size: number): Promise<Uint8Array<ArrayBuffer>>;
  submit(command: Command<M, P>): void;
  record(commands: Command<M, P>[]): Recording;
  startTimer(): void;
  /** Resolves to the seconds that the device spent since `startTimer`. */
  stopTimer(): Promise<number>;
  finish(): Promise<void>;
  close(): void;
}

export function roundUp(value: number, multiple: number): number {
  return Math.ceil(value / multiple) * multiple;
}

export function roundDown(value: number, multiple: number): number {
  return value - (value % multiple);
}
