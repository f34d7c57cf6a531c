// Serves one device of runtime/Web to a bridge driver, from Node or from a page. Protocol.h
// describes the messages.

import type { Backend, BackendInfo, Binding, Command } from "../../Web/src/backend.js";
import type { Memory, Program, Recording } from "../../Web/src/backend.js";
import { asError, fail, messageOf } from "../../Web/src/errors.js";
import type { KernelcError } from "../../Web/src/errors.js";

const protocolVersion = 1;
const headerBytes = 8;

const requests = [
  "allocate",
  "free",
  "write",
  "read",
  "load",
  "submit",
  "record",
  "replay",
  "startTimer",
  "stopTimer",
  "finish",
] as const;
type Request = (typeof requests)[number] | undefined;

const commandKinds = ["dispatch", "copy", "fill"] as const;

const statuses = { input: 101, assertion: 104, unsupported: 301, memory: 302, device: 303 };
const noDevice = 300;

class Reader {
  private readonly data: Uint8Array;
  private readonly view: DataView;
  at = 0;

  constructor(data: Uint8Array) {
    this.data = data;
    this.view = new DataView(data.buffer, data.byteOffset, data.length);
  }

  u32(): number {
    this.at += 4;
    return this.view.getUint32(this.at - 4, true);
  }

  u64(): number {
    return this.u32() + this.u32() * 2 ** 32;
  }

  /** Valid only until the request has been handled. */
  bytes(): Uint8Array {
    const length = this.u32();
    return this.data.subarray(this.at, (this.at += length));
  }

  text(): string {
    return new TextDecoder().decode(this.bytes());
  }

  list<T>(read: () => T): T[] {
    const items: T[] = [];
    for (let count = this.u32(); count > 0; count--) items.push(read());
    return items;
  }
}

function greeting({ description, target, features, limits, ...info }: BackendInfo): string {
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
  return [...numbers, target, description.replace(/\s+/g, " "), ...features].join("\n");
}

/** Sends one message, as its header and its payload. */
export type Send = (header: Uint8Array<ArrayBuffer>, payload: Uint8Array<ArrayBuffer>) => void;

function reply(send: Send, status: number, payload: Uint8Array<ArrayBuffer> | string): void {
  const bytes = typeof payload === "string" ? new TextEncoder().encode(payload) : payload;
  send(new Uint8Array(Uint32Array.of(status, bytes.length).buffer), bytes);
}

/** In place of the greeting. */
export function refuse(send: Send, error: unknown): void {
  reply(send, noDevice, messageOf(error));
}

export class Server {
  private readonly backend: Backend;
  private readonly send: Send;
  private readonly objects = new Map<number, Memory | Program | Recording>();
  /** The failure of a request that has no reply of its own. */
  private error: KernelcError | undefined;

  constructor(backend: Backend, send: Send) {
    this.backend = backend;
    this.send = send;
    reply(send, 0, greeting(backend.info));
  }

  /** Handles the whole requests at the start of `data`, and returns how many bytes they took. */
  receive(data: Uint8Array): number {
    const input = new Reader(data);
    let start = 0;
    while (data.length - start >= headerBytes) {
      input.at = start;
      const request = requests[input.u32()];
      const end = start + headerBytes + input.u32();
      if (end > data.length) break;
      this.handle(request, input)?.then(
        (result) => {
          reply(this.send, 0, result);
        },
        (error: unknown) => {
          reply(this.send, statuses[asError(error).kind], messageOf(error));
        },
      );
      start = end;
    }
    return start;
  }

  /** Returns the reply, for the requests that have one. */
  private handle(request: Request, input: Reader): Promise<Uint8Array<ArrayBuffer>> | undefined {
    const { backend } = this;
    switch (request) {
      case "read":
        return this.answer(() => backend.read(this.memory(input), input.u64(), input.u64()));
      case "stopTimer":
        return this.answer(
          async () => new Uint8Array(Float64Array.of(await backend.stopTimer()).buffer),
        );
      case "finish":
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

  private async answer(
    produce: () => Promise<Uint8Array<ArrayBuffer>>,
  ): Promise<Uint8Array<ArrayBuffer>> {
    const { error } = this;
    this.error = undefined;
    if (error) throw error;
    return produce();
  }

  private perform(request: Request, input: Reader): void {
    const { backend, objects } = this;
    switch (request) {
      case "allocate":
        objects.set(input.u64(), backend.allocate(input.u64()));
        break;
      case "free": {
        const id = input.u64();
        objects.get(id)?.free();
        objects.delete(id);
        break;
      }
      case "write":
        backend.write(this.memory(input), input.u64(), input.bytes());
        break;
      case "load":
        objects.set(
          input.u64(),
          backend.load({
            name: input.text(),
            entry: input.text(),
            bytes: new Uint8Array(input.bytes()),
            writable: input.list(() => input.u32() !== 0),
            wordCount: input.u32(),
            sharedBytes: input.u32(),
          }),
        );
        break;
      case "submit":
        backend.submit(this.command(input));
        break;
      case "record":
        objects.set(input.u64(), backend.record(input.list(() => this.command(input))));
        break;
      case "replay":
        (this.object(input) as Recording).replay();
        break;
      case "startTimer":
        backend.startTimer();
        break;
      default:
        fail("device", "the host got an unknown request");
    }
  }

  private object(input: Reader): Memory | Program | Recording {
    return this.objects.get(input.u64()) ?? fail("memory", "an earlier allocation failed");
  }

  private memory(input: Reader): Memory {
    return this.object(input) as Memory;
  }

  private command(input: Reader): Command {
    const kind = commandKinds[input.u32()] ?? fail("device", "the host got an unknown command");
    const binding = (): Binding => ({
      memory: this.memory(input),
      offset: input.u64(),
      size: input.u64(),
    });
    switch (kind) {
      case "dispatch":
        return {
          kind: "dispatch",
          program: this.object(input),
          bindings: input.list(binding),
          words: new Uint32Array(input.list(() => input.u32())),
          groups: [input.u32(), input.u32(), input.u32()],
        };
      case "copy":
        return {
          kind: "copy",
          to: this.memory(input),
          toBit: input.u64() * 8,
          from: this.memory(input),
          fromBit: input.u64() * 8,
          bits: input.u64() * 8,
        };
      case "fill":
        return { kind: "fill", ...binding(), pattern: input.u32() };
    }
  }
}
