// Textures as arrays of words, and the pass by which all of them are changed.

import { roundUp } from "../backend.js";
import type { Axis, Memory } from "../backend.js";
import { fail } from "../errors.js";
import { coverShader, mergeShader, seedShader } from "./shaders.js";

/** Texel n is at column n % 2^rowBits. */
export interface Texture extends Memory {
  readonly handle: WebGLTexture;
  readonly width: number;
  readonly height: number;
}

export interface Linked {
  readonly handle: WebGLProgram;
  uniform(name: string): WebGLUniformLocation | null;
}

export class Context {
  readonly gl: WebGL2RenderingContext;
  readonly rowBits: number;
  /** In one texture. */
  readonly mostTexels: number;
  private readonly merger: Linked;
  private seeder: Linked | undefined;
  /** A sampler needs a texture of its own kind even where it is not read. */
  private readonly noSums: Texture;

  constructor() {
    const gl =
      typeof OffscreenCanvas === "function" &&
      new OffscreenCanvas(1, 1).getContext("webgl2", {
        antialias: false,
        depth: false,
        powerPreference: "high-performance",
      });
    if (!gl) fail("unsupported", "there is no WebGL 2 here");
    this.gl = gl;
    const viewport = gl.getParameter(gl.MAX_VIEWPORT_DIMS) as Int32Array;
    const side = Math.min(gl.getParameter(gl.MAX_TEXTURE_SIZE) as number, ...viewport, 16384);
    this.rowBits = Math.floor(Math.log2(side));
    this.mostTexels = 4 ** this.rowBits;
    this.merger = this.link(coverShader, mergeShader, "its own code");
    this.noSums = this.texture(gl.RGBA8, 1);
    gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
    gl.disable(gl.DITHER);
    gl.blendFunc(gl.ONE, gl.ONE);
  }

  link(vertex: string, fragment: string, what: string, captured: string[] = []): Linked {
    const { gl } = this;
    const handle = gl.createProgram();
    const shaders = [vertex, fragment].map((source, stage) => {
      const shader =
        gl.createShader(stage ? gl.FRAGMENT_SHADER : gl.VERTEX_SHADER) ??
        fail("device", "the WebGL context was lost");
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(handle, shader);
      gl.deleteShader(shader);
      return shader;
    });
    gl.transformFeedbackVaryings(handle, captured, gl.INTERLEAVED_ATTRIBS);
    gl.linkProgram(handle);
    if (!gl.getProgramParameter(handle, gl.LINK_STATUS)) {
      const log = [
        ...shaders.map((each) => gl.getShaderInfoLog(each)),
        gl.getProgramInfoLog(handle),
      ];
      gl.deleteProgram(handle);
      fail("device", `webgl rejected ${what}: ${log.join("").trim()}`);
    }
    const places = new Map<string, WebGLUniformLocation | null>();
    return {
      handle,
      uniform: (name) => {
        if (!places.has(name)) places.set(name, gl.getUniformLocation(handle, name));
        return places.get(name) ?? null;
      },
    };
  }

  /** WebGL zeroes it. */
  texture(format: GLenum, texels: number): Texture {
    const { gl } = this;
    const width = Math.min(texels, 2 ** this.rowBits);
    const height = Math.ceil(texels / width);
    const handle = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, handle);
    gl.texStorage2D(gl.TEXTURE_2D, 1, format, width, height);
    for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER])
      gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
    const free = (): void => {
      gl.deleteTexture(handle);
    };
    return { handle, width, height, size: texels * 4, free };
  }

  /** The texture is left bound. */
  memory(bytes: number): Texture {
    return this.texture(this.gl.R32UI, roundUp(bytes || 1, 16) / 4);
  }

  sample(program: Linked, name: string, unit: number, { handle }: Texture): void {
    const { gl } = this;
    gl.activeTexture(gl.TEXTURE0 + unit);
    gl.bindTexture(gl.TEXTURE_2D, handle);
    gl.uniform1i(program.uniform(name), unit);
  }

  /** Makes `target` the only thing that is drawn to or read from, as the shader's output `slot`. */
  attach(target: Texture, slot = 0): void {
    const { gl } = this;
    const attachments = [0, 1].map((each) => {
      const attachment = gl.COLOR_ATTACHMENT0 + each;
      gl.framebufferTexture2D(
        gl.FRAMEBUFFER,
        attachment,
        gl.TEXTURE_2D,
        each === slot ? target.handle : null,
        0,
      );
      return each === slot ? attachment : gl.NONE;
    });
    gl.drawBuffers(attachments);
    gl.viewport(0, 0, target.width, target.height);
  }

  /** The first of the rows that hold the nibbles from `first` up to `end`, and their number. */
  rowsOf(first: number, end: number): [number, number] {
    const nibblesInRow = 8 * 2 ** this.rowBits;
    const firstRow = Math.floor(first / nibblesInRow);
    return [firstRow, Math.ceil(end / nibblesInRow) - firstRow];
  }

  /** Sets `sums` to the floats of `memory` from word `start` on. */
  seed(sums: Texture, memory: Texture, start: number): void {
    const { gl } = this;
    const seeder = (this.seeder ??= this.link(coverShader, seedShader, "its own code"));
    this.attach(sums, 1);
    gl.useProgram(seeder.handle);
    this.sample(seeder, "old", 0, memory);
    gl.uniform1ui(seeder.uniform("rowBits"), this.rowBits);
    gl.uniform1ui(seeder.uniform("start"), start);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  }

  /** Runs mergeShader over a range of nibbles. A draw cannot read its target, so it uses a copy. */
  merge(
    memory: Texture,
    first: number,
    end: number,
    mode: number,
    operand: number,
    source = memory,
    sums = this.noSums,
    axes: Axis[] = [],
  ): void {
    if (first === end) return;
    const { gl, merger, rowBits } = this;
    const [firstRow, rows] = this.rowsOf(first, end);
    const next = this.texture(gl.R32UI, memory.width * rows);
    this.attach(next);
    gl.useProgram(merger.handle);
    Object.entries({ old: memory, source, sums }).forEach(([name, texture], unit) => {
      this.sample(merger, name, unit, texture);
    });
    for (const [name, value] of Object.entries({ rowBits, firstRow, mode, first, end, operand }))
      gl.uniform1ui(merger.uniform(name), value);
    if (axes.length) {
      const words = axes.flatMap((axis) => [axis.size, axis.toStride / 4, axis.fromStride / 4]);
      gl.uniform1ui(merger.uniform("axisCount"), axes.length);
      gl.uniform3uiv(merger.uniform("axes"), Uint32Array.from(words));
    }
    gl.drawArrays(gl.TRIANGLES, 0, 3);
    gl.bindTexture(gl.TEXTURE_2D, memory.handle);
    gl.copyTexSubImage2D(gl.TEXTURE_2D, 0, 0, firstRow, 0, 0, memory.width, rows);
    next.free();
  }
}
