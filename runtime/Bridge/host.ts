// The Node side of the bridge: serves one device of runtime/Web to the process that started it.
// Protocol.h describes the messages.
//
//   node host.mjs DEVICE THREADS      with the socket as descriptor 3

import { existsSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import type { Backend, BackendInfo, Binding, Command } from "../Web/src/backend.js";
import type { Memory, Program, Recording } from "../Web/src/backend.js";
import { asError, fail, KernelcError, messageOf } from "../Web/src/errors.js";
import { nodePlatform } from "../Web/src/node-platform.js";
import type { Dawn } from "../Web/src/node-platform.js";
import { backends, platform } from "../Web/src/platform.js";

const protocolVersion = 1;
const headerBytes = 8;

enum Request {
  Allocate,
  Free,
  Write,
  Read,
  Load,
  Submit,
  Record,
  Replay,
  StartTimer,
  StopTimer,
  Finish,
}

enum CommandKind {
  Dispatch,
  Copy,
  Fill,
}

const statuses = { input: 101, assertion: 104, unsupported: 301, memory: 302, device: 303 };
const noDevice = 300;

class Reader {
  private readonly data: Buffer;
  private at = 0;

  constructor(data: Buffer) {
    this.data = data;
  }

  u32(): number {
    this.at += 4;
    return this.data.readUInt32LE(this.at - 4);
  }

  u64(): number {
    return this.u32() + this.u32() * 2 ** 32;
  }

  /** Valid only until the request has been handled. */
  bytes(): Buffer {
    const length = this.u32();
    return this.data.subarray(this.at, (this.at += length));
  }

  list<T>(read: () => T): T[] {
    const items: T[] = [];
    for (let count = this.u32(); count > 0; count--) items.push(read());
    return items;
  }
}

class Server {
  private readonly backend: Backend;
  private readonly objects = new Map<number, Memory | Program | Recording>();
  /** The failure of a request that has no reply of its own. */
  private error: KernelcError | undefined;

  constructor(backend: Backend) {
    this.backend = backend;
  }

  /** Returns the reply, for the requests that have one. */
  handle(request: Request, input: Reader): Promise<Uint8Array> | undefined {
    const { backend } = this;
    switch (request) {
      case Request.Read:
        return this.answer(() => backend.read(this.memory(input), input.u64(), input.u64()));
      case Request.StopTimer:
        return this.answer(
          async () => new Uint8Array(Float64Array.of(await backend.stopTimer()).buffer),
        );
      case Request.Finish:
        return this.answer(() => backend.finish().then(() => new Uint8Array()));
      default:
        try {
          this.perform(request, input);
        } catch (error) {
          this.error ??= asError(error);
        }
        return undefined;
    }
  }

  private async answer(produce: () => Promise<Uint8Array>): Promise<Uint8Array> {
    const { error } = this;
    this.error = undefined;
    if (error) throw error;
    return produce();
  }

  private perform(request: Request, input: Reader): void {
    const { backend, objects } = this;
    switch (request) {
      case Request.Allocate:
        objects.set(input.u64(), backend.allocate(input.u64()));
        break;
      case Request.Free: {
        const id = input.u64();
        objects.get(id)?.free();
        objects.delete(id);
        break;
      }
      case Request.Write:
        backend.write(this.memory(input), input.u64(), input.bytes());
        break;
      case Request.Load:
        objects.set(
          input.u64(),
          backend.load({
            name: input.bytes().toString(),
            entry: input.bytes().toString(),
            bytes: new Uint8Array(input.bytes()),
            writable: input.list(() => input.u32() !== 0),
            wordCount: input.u32(),
            sharedBytes: input.u32(),
          }),
        );
        break;
      case Request.Submit:
        backend.submit(this.command(input));
        break;
      case Request.Record:
        objects.set(input.u64(), backend.record(input.list(() => this.command(input))));
        break;
      case Request.Replay:
        (this.object(input) as Recording).replay();
        break;
      case Request.StartTimer:
        backend.startTimer();
        break;
      default:
        fail("device", `the Node host got the unknown request ${request}`);
    }
  }

  private object(input: Reader): Memory | Program | Recording {
    return this.objects.get(input.u64()) ?? fail("memory", "an earlier allocation failed");
  }

  private memory(input: Reader): Memory {
    return this.object(input) as Memory;
  }

  private command(input: Reader): Command {
    const kind: CommandKind = input.u32();
    const binding = (): Binding => ({
      memory: this.memory(input),
      offset: input.u64(),
      size: input.u64(),
    });
    switch (kind) {
      case CommandKind.Dispatch:
        return {
          kind: "dispatch",
          program: this.object(input),
          bindings: input.list(binding),
          words: new Uint32Array(input.list(() => input.u32())),
          groups: [input.u32(), input.u32(), input.u32()],
        };
      case CommandKind.Copy:
        return {
          kind: "copy",
          to: this.memory(input),
          toBit: input.u64() * 8,
          from: this.memory(input),
          fromBit: input.u64() * 8,
          bits: input.u64() * 8,
        };
      case CommandKind.Fill:
        return { kind: "fill", ...binding(), pattern: input.u32() };
    }
  }
}

function loadDawn(): Promise<Dawn> {
  const path = process.env.KERNELC_DAWN || fileURLToPath(new URL("dawn.node", import.meta.url));
  if (!existsSync(path)) {
    fail(
      "unsupported",
      `Dawn is not at ${path}; set KERNELC_DAWN to npm package webgpu's dawn.node`,
    );
  }
  const addon = { exports: {} };
  process.dlopen(addon, resolve(path));
  return Promise.resolve(addon.exports as Dawn);
}

/** Calls `onRequest` for each message. They are read in place, into a buffer that grows to fit. */
function connect(onRequest: (request: Request, input: Reader) => void): Socket {
  let buffer = Buffer.allocUnsafe(4 << 20);
  let filled = 0;
  const callback = (received: number): boolean => {
    filled += received;
    let start = 0;
    while (filled - start >= headerBytes) {
      const end = start + headerBytes + buffer.readUInt32LE(start + 4);
      if (end > filled) break;
      onRequest(buffer.readUInt32LE(start), new Reader(buffer.subarray(start + headerBytes, end)));
      start = end;
    }
    if (start) buffer.copyWithin(0, start, filled);
    filled -= start;
    if (filled === buffer.length) buffer = Buffer.concat([buffer], filled * 2);
    return true;
  };
  const options = { fd: 3, onread: { buffer: () => buffer.subarray(filled), callback } };
  return new Socket(options).on("close", () => process.exit(0)).on("error", () => process.exit(1));
}

function greeting({ description, target, features, limits, ...info }: BackendInfo): Buffer {
  const numbers = [
    protocolVersion,
    Number(info.software),
    Number(info.exclusiveWrites),
    limits.groupSize,
    limits.sharedBytes,
    limits.buffers,
    limits.bindingAlignment,
    limits.simdBytes,
    limits.groupsPerDimension,
    limits.bindingBytes,
  ];
  return Buffer.from(
    [...numbers, target, description.replace(/\s+/g, " "), ...features].join("\n"),
  );
}

let server: Server | undefined;
const socket = connect((request, input) => {
  server?.handle(request, input)?.then(
    (result) => {
      reply(0, result);
    },
    (error: unknown) => {
      reply(statuses[asError(error).kind], Buffer.from(messageOf(error)));
    },
  );
});

function reply(status: number, payload: Uint8Array): void {
  socket.cork();
  socket.write(new Uint8Array(Uint32Array.of(status, payload.length).buffer));
  socket.write(payload);
  socket.uncork();
}

try {
  Object.assign(platform, nodePlatform(loadDawn));
  const [name, threads] = process.argv.slice(2) as [keyof typeof backends, string];
  const backend = await backends[name]({ threads: Number(threads), dedicated: true });
  server = new Server(backend);
  reply(0, greeting(backend.info));
} catch (error) {
  reply(noDevice, Buffer.from(messageOf(error)));
}
