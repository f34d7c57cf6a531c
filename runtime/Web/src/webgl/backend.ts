// The webgl device: memory is integer textures, and kernels are vertex shaders.

import type { Backend, BackendInfo, Code, Command, Program, Recording } from "../backend.js";
import { asError, fail, KernelcError } from "../errors.js";
import { Context } from "./context.js";
import type { Texture } from "./context.js";
import { RasterKernel } from "./kernel.js";
import { modes } from "./shaders.js";
import { copyStrided, Download, upload } from "./transfer.js";

/** Its code may have been rejected, in which case each launch reports that. */
interface Loaded extends Program {
  kernel: RasterKernel | KernelcError;
}

export class WebGLBackend implements Backend<Texture, Loaded> {
  readonly info: BackendInfo;
  private readonly context = new Context();
  private readonly yieldTurn: () => Promise<void>;
  private error: KernelcError | undefined;
  private timerStart: Promise<number> | undefined;

  constructor(yieldTurn: () => Promise<void>) {
    this.yieldTurn = yieldTurn;
    const { gl, mostTexels } = this.context;
    const names = gl.getExtension("WEBGL_debug_renderer_info");
    const description = String(gl.getParameter(names?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER));
    const blends = gl.getExtension("EXT_color_buffer_float") && gl.getExtension("EXT_float_blend");
    this.info = {
      name: "webgl",
      target: "webgl",
      description,
      software: /swiftshader|llvmpipe|software|basic render/i.test(description),
      features: blends ? ["raster", "float-blend"] : ["raster"],
      limits: {
        groupSize: 1024,
        sharedBytes: 0,
        buffers: 16,
        bindingAlignment: 16,
        simdBytes: 0,
        groupsPerDimension: 2 ** 31 - 1,
        // At worst, each nibble needs a texel.
        bindingBytes: mostTexels / 2,
      },
      exclusiveWrites: false,
    };
  }

  allocate(size: number): Texture {
    const { mostTexels } = this.context;
    if (size > mostTexels * 4) {
      fail(
        "memory",
        `cannot allocate ${size} bytes: webgl's largest texture holds ${mostTexels * 4}`,
      );
    }
    return this.context.memory(size);
  }

  load(code: Code): Loaded {
    try {
      const kernel = new RasterKernel(this.context, code);
      return { kernel, free: kernel.free.bind(kernel) };
    } catch (error) {
      this.error ??= asError(error);
      return { kernel: asError(error), free: () => undefined };
    }
  }

  write(memory: Texture, offset: number, bytes: Uint8Array): void {
    upload(this.context, memory, offset, bytes);
  }

  async read(memory: Texture, offset: number, size: number): Promise<Uint8Array<ArrayBuffer>> {
    const download = new Download(this.context, memory, offset, size);
    try {
      await this.finish();
      const bytes = download.take();
      this.throwAnyError();
      return bytes;
    } finally {
      download.free();
    }
  }

  submit(command: Command<Texture, Loaded>): void {
    const { context } = this;
    if (command.kind === "copy" && command.axes) {
      copyStrided(context, command);
    } else if (command.kind === "copy") {
      const { to, toBit, from, fromBit, bits } = command;
      context.merge(to, toBit / 4, (toBit + bits) / 4, modes.copy, fromBit / 4, from);
    } else if (command.kind === "fill") {
      const { memory, offset, size, pattern } = command;
      context.merge(memory, offset * 2, (offset + size) * 2, modes.fill, pattern);
    } else if (command.program.kernel instanceof KernelcError) {
      this.error ??= command.program.kernel;
    } else {
      command.program.kernel.run(command);
    }
  }

  record(commands: Command<Texture, Loaded>[]): Recording {
    const replay = (): void => {
      for (const command of commands) this.submit(command);
    };
    return { replay, free: () => undefined };
  }

  startTimer(): void {
    this.timerStart = this.whenIdle();
  }

  async stopTimer(): Promise<number> {
    const [start, end] = await Promise.all([this.timerStart, this.whenIdle()]);
    this.throwAnyError();
    return Math.max(end - (start ?? end), 0) / 1e3;
  }

  async finish(): Promise<void> {
    await this.whenIdle();
    this.throwAnyError();
  }

  close(): void {
    this.context.gl.getExtension("WEBGL_lose_context")?.loseContext();
  }

  /** Resolves to the time at which the work so far was seen to be done, or the context lost. */
  private async whenIdle(): Promise<number> {
    const { gl } = this.context;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    // WebGL can only be polled. Short work is caught at once, and long work does not cost a core.
    for (let turns = 0; fence && gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED; turns++) {
      await (turns < 16 ? this.yieldTurn() : new Promise((resolve) => setTimeout(resolve, 1)));
    }
    gl.deleteSync(fence);
    return performance.now();
  }

  private throwAnyError(): void {
    const { gl } = this.context;
    const { error } = this;
    this.error = undefined;
    if (gl.isContextLost()) fail("device", "the WebGL context was lost");
    const codes: number[] = [];
    for (let code; (code = gl.getError());) codes.push(code);
    if (error) throw error;
    if (codes.includes(gl.OUT_OF_MEMORY)) fail("memory", "webgl is out of memory");
    if (codes.length) fail("device", `WebGL reported error ${codes.join(" and ")}`);
  }
}
