// Moves bytes between the host and a texture, and strided views between textures.

import type { Copy } from "../backend.js";
import { countRuns, extentOf, inUnits, split } from "../copies.js";
import type { Context, Texture } from "./context.js";
import { modes } from "./shaders.js";

export function upload(context: Context, memory: Texture, offset: number, bytes: Uint8Array): void {
  const { gl } = context;
  const source = context.memory(bytes.length);
  const { width, height } = source;
  const words = new Uint32Array(width * height);
  new Uint8Array(words.buffer).set(bytes);
  gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, width, height, gl.RED_INTEGER, gl.UNSIGNED_INT, words);
  context.merge(memory, offset * 2, (offset + bytes.length) * 2, modes.copy, 0, source);
  source.free();
}

/** A draw takes about as long as merging this many bits. */
const bitsPerDraw = 2 ** 23;

/** A merge passes over the gaps of its target too, so very wide ones are left between draws. */
export function copyStrided(context: Context, copy: Copy<Texture>): void {
  const fits = (piece: Required<Copy>): boolean =>
    extentOf(piece, "to")[1] <= 2 * countRuns(piece) * piece.bits ||
    piece.axes.every(({ size, toStride }) => size === 1 || toStride <= bitsPerDraw);
  for (const piece of split(inUnits(copy), fits)) {
    const { to, from, fromBit, axes } = piece;
    const [bit, bits] = extentOf(piece, "to");
    context.merge(to, bit / 4, (bit + bits) / 4, modes.strided, fromBit / 4, from, undefined, axes);
  }
}

/** A read that is under way, of the memory as it was when the read began. */
export class Download {
  private readonly gl: WebGL2RenderingContext;
  private readonly staging: WebGLBuffer;
  private readonly words: number;
  private readonly range: [number, number];

  constructor(context: Context, memory: Texture, offset: number, size: number) {
    const gl = (this.gl = context.gl);
    const [firstRow, rows] = context.rowsOf(offset * 2, (offset + size) * 2);
    const start = offset - firstRow * memory.width * 4;
    this.range = [start, start + size];
    this.words = memory.width * rows;
    this.staging = gl.createBuffer();
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, this.staging);
    // Four channels are the one format that every implementation can read.
    gl.bufferData(gl.PIXEL_PACK_BUFFER, this.words * 16, gl.STREAM_READ);
    context.attach(memory);
    gl.readPixels(0, firstRow, memory.width, rows, gl.RGBA_INTEGER, gl.UNSIGNED_INT, 0);
  }

  /** Blocks if the device has not finished. */
  take(): Uint8Array<ArrayBuffer> {
    const { gl } = this;
    const texels = new Uint32Array(this.words * 4);
    gl.bindBuffer(gl.PIXEL_PACK_BUFFER, this.staging);
    gl.getBufferSubData(gl.PIXEL_PACK_BUFFER, 0, texels);
    for (let word = 1; word < this.words; word++) texels[word] = texels[word * 4] ?? 0;
    return new Uint8Array(texels.buffer.slice(...this.range));
  }

  free(): void {
    this.gl.deleteBuffer(this.staging);
  }
}
