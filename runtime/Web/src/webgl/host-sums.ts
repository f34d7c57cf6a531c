// Blending may flush subnormals and round as it likes, so the float sums of mode `exact` are made
// here, from points that transform feedback captures.

import type { Binding } from "../backend.js";
import type { Context, Texture } from "./context.js";
import { Download, upload } from "./transfer.js";

/** The outputs that a kernel must be linked to capture: x, y, z, w and the addend. */
export const captured = ["gl_Position", "_value"];
const wordsInPoint = 5;
const quietNaN = 0x7fc00000;

export class HostSums {
  private readonly context: Context;
  private readonly binding: Binding<Texture>;
  private readonly sums: ArrayBuffer;

  constructor(context: Context, binding: Binding<Texture>) {
    this.context = context;
    this.binding = binding;
    const download = new Download(context, binding.memory, binding.offset, binding.size);
    this.sums = download.take().buffer;
    download.free();
  }

  /** Adds the points of `draw`, which must aim at a square target whose side is a whole row. */
  add(count: number, draw: () => void): void {
    const points = this.capture(count, draw);
    const [floats, bits] = [new Float32Array(this.sums), new Uint32Array(this.sums)];
    const side = 2 ** this.context.rowBits;
    const texelAt = (coordinate = 0): number => Math.floor(((coordinate + 1) / 2) * side);
    for (let at = 0; at < points.length; at += wordsInPoint) {
      // A point that adds nothing is put far outside the target, and so past the last sum.
      const index = texelAt(points[at + 1]) * side + texelAt(points[at]);
      const old = floats[index];
      if (old === undefined) continue;
      // A double is wide enough that rounding the sum twice does no harm.
      const sum = old + (points[at + 4] ?? 0);
      if (Number.isNaN(sum)) bits[index] = quietNaN;
      else floats[index] = sum;
    }
  }

  store(): void {
    upload(this.context, this.binding.memory, this.binding.offset, new Uint8Array(this.sums));
  }

  private capture(count: number, draw: () => void): Float32Array {
    const { gl } = this.context;
    const points = new Float32Array(count * wordsInPoint);
    const buffer = gl.createBuffer();
    gl.bindBufferBase(gl.TRANSFORM_FEEDBACK_BUFFER, 0, buffer);
    gl.bufferData(gl.TRANSFORM_FEEDBACK_BUFFER, points.byteLength, gl.STREAM_READ);
    gl.enable(gl.RASTERIZER_DISCARD);
    gl.beginTransformFeedback(gl.POINTS);
    draw();
    gl.endTransformFeedback();
    gl.disable(gl.RASTERIZER_DISCARD);
    gl.getBufferSubData(gl.TRANSFORM_FEEDBACK_BUFFER, 0, points);
    gl.deleteBuffer(buffer);
    return points;
  }
}
