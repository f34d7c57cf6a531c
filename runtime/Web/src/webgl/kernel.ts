// Runs a kernel's vertex shader: one point for each write, and then a merge into each buffer.

import { roundUp } from "../backend.js";
import type { Binding, Code, Dispatch, Program, Triple } from "../backend.js";
import { fail } from "../errors.js";
import type { Context, Linked, Texture } from "./context.js";
import { captured, HostSums } from "./host-sums.js";
import { modes, pointShader } from "./shaders.js";

interface BindingUse {
  sampler: string;
  kind: "store" | "add" | "add_float" | "add_exact";
  unitBits: number;
  writes: number;
}

/** Blending sums bytes as floats, which is exact below 2^24. */
const pointsInSum = 2 ** 16;
/** Short draws keep clear of the browser's watchdog. */
const verticesInDraw = 2 ** 20;

/** A rectangle of groups: the first of them, its width and its rows. */
type Block = [Triple, number, number];

/** Covers a dispatch with blocks of at most `most` groups. */
function* blocksOf([sizeX, sizeY, sizeZ]: Triple, most: number): Generator<Block> {
  const rows = Math.max(Math.floor(most / sizeX), 1);
  for (let z = 0; z < sizeZ; z++) {
    for (let y = 0; y < sizeY; y += rows) {
      for (let x = 0; x < sizeX; x += most)
        yield [[x, y, z], Math.min(sizeX - x, most), Math.min(sizeY - y, rows)];
    }
  }
}

export class RasterKernel implements Program {
  private readonly context: Context;
  private readonly program: Linked;
  private readonly uses: BindingUse[];
  private readonly threads: number;
  private readonly words: WebGLBuffer;

  constructor(context: Context, { name, bytes, writable }: Code) {
    const source = new TextDecoder().decode(bytes);
    const pragmas = source.matchAll(
      /^#pragma kernelc_binding\((\w+), (store|add|add_float|add_exact), (\d+), (\d+)\)/gm,
    );
    this.uses = [...pragmas].map(([, sampler = "", kind, unitBits, writes]) => ({
      sampler,
      kind: kind as BindingUse["kind"],
      unitBits: Number(unitBits),
      writes: Number(writes),
    }));
    this.threads = Number(/^#pragma kernelc_threads\((\d+)\)/m.exec(source)?.[1]);
    if (!this.threads || this.uses.length !== writable.length) {
      fail("unsupported", `the code of '${name}' does not say how to draw it`);
    }
    this.context = context;
    const outputs = this.uses.some(({ kind }) => kind === "add_exact") ? captured : [];
    this.program = context.link(source, pointShader, `the code of '${name}'`, outputs);
    this.words = context.gl.createBuffer();
  }

  free(): void {
    this.context.gl.deleteProgram(this.program.handle);
    this.context.gl.deleteBuffer(this.words);
  }

  run(dispatch: Dispatch<Texture>): void {
    const { gl } = this.context;
    const words = new Uint32Array(roundUp(dispatch.words.length || 1, 4));
    words.set(dispatch.words);
    gl.bindBufferBase(gl.UNIFORM_BUFFER, 0, this.words);
    gl.bufferData(gl.UNIFORM_BUFFER, words, gl.STREAM_DRAW);

    // Every draw must see the buffers as they were, so stores are merged last.
    const merges = dispatch.bindings.flatMap((binding, index) => {
      const use = this.uses[index];
      if (!use?.writes || !binding.size) return [];
      if (use.kind === "store") return this.store(dispatch, index, binding, use);
      if (use.kind === "add_exact") this.addOnHost(dispatch, index, binding, use.writes);
      else this.add(dispatch, index, binding, use.kind, use.writes);
      return [];
    });
    for (const merge of merges) merge();
  }

  private store(
    dispatch: Dispatch<Texture>,
    index: number,
    { memory, offset, size }: Binding<Texture>,
    { unitBits, writes }: BindingUse,
  ): () => void {
    const { context } = this;
    const units = context.texture(context.gl.RG32UI, (size * 8) / unitBits);
    this.prepare(dispatch, index, units);
    for (const block of blocksOf(dispatch.groups, Math.floor(verticesInDraw / this.threads)))
      this.draw(block, 0, writes);
    return () => {
      context.merge(memory, offset * 2, (offset + size) * 2, modes.store, unitBits, units);
      units.free();
    };
  }

  /** Nothing reads a buffer that is added to, so it can take each batch at once. */
  private add(
    dispatch: Dispatch<Texture>,
    index: number,
    { memory, offset, size }: Binding<Texture>,
    kind: "add" | "add_float",
    writes: number,
  ): void {
    const { context } = this;
    const { gl } = context;
    for (const batch of this.batchesOf(dispatch, writes)) {
      const sums = context.texture(gl.RGBA32F, size / 4);
      if (kind === "add_float") context.seed(sums, memory, offset / 4);
      this.prepare(dispatch, index, sums);
      gl.enable(gl.BLEND);
      this.draw(...batch);
      gl.disable(gl.BLEND);
      context.merge(memory, offset * 2, (offset + size) * 2, modes[kind], 0, memory, sums);
      sums.free();
    }
  }

  private addOnHost(
    dispatch: Dispatch<Texture>,
    index: number,
    binding: Binding<Texture>,
    writes: number,
  ): void {
    const { context } = this;
    const { gl } = context;
    const sums = new HostSums(context, binding);
    // A draw needs a target even if it leaves nothing there.
    const unused = context.texture(gl.RGBA32F, 1);
    this.prepare(dispatch, index, unused);
    const side = 2 ** context.rowBits;
    gl.uniform2f(this.program.uniform("_target_size"), side, side);
    for (const batch of this.batchesOf(dispatch, writes)) {
      const [[, width, rows], , together] = batch;
      sums.add(width * rows * this.threads * together, () => {
        this.draw(...batch);
      });
    }
    sums.store();
    unused.free();
  }

  /** Draws of at most `pointsInSum` points: each one's groups, first write and number of writes. */
  private *batchesOf(
    { groups }: Dispatch<Texture>,
    writes: number,
  ): Generator<[Block, number, number]> {
    const mostGroups = Math.floor(pointsInSum / this.threads);
    const together = Math.min(writes, mostGroups);
    for (const block of blocksOf(groups, Math.floor(mostGroups / together))) {
      for (let write = 0; write < writes; write += together) yield [block, write, together];
    }
  }

  private prepare({ bindings }: Dispatch<Texture>, index: number, target: Texture): void {
    const { context, program, uses } = this;
    const { gl } = context;
    const kind = uses[index]?.kind;
    context.attach(target, kind === "store" ? 0 : 1);
    gl.useProgram(program.handle);
    bindings.forEach(({ memory }, unit) => {
      context.sample(program, uses[unit]?.sampler ?? "", unit, memory);
    });
    gl.uniform1uiv(
      program.uniform("_starts"),
      bindings.map(({ offset }) => offset / 4),
    );
    gl.uniform1ui(program.uniform("_row_bits"), context.rowBits);
    gl.uniform1ui(program.uniform("_target"), index);
    gl.uniform2f(program.uniform("_target_size"), target.width, target.height);
    gl.uniform1i(program.uniform("_is_float"), Number(kind === "add_float"));
  }

  private draw([first, width, rows]: Block, firstWrite: number, writes: number): void {
    const { program } = this;
    const { gl } = this.context;
    gl.uniform3ui(program.uniform("_first_group"), ...first);
    gl.uniform1ui(program.uniform("_groups_in_row"), width);
    gl.uniform1i(program.uniform("_first_write"), firstWrite);
    gl.drawArraysInstanced(gl.POINTS, 0, width * rows * this.threads, writes);
  }
}
