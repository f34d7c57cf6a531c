import type { Copy } from "./backend.js";
import { bytesOf } from "./bundle.js";
import type { HostData } from "./bundle.js";
import { fail } from "./errors.js";
import type { Allocation, Queue } from "./queue.js";
import { asArray, describeValue, parseType, scalarOfArray } from "./types.js";
import type { ArrayOf, DataType, Scalar } from "./types.js";

/** Bits of an allocation. @internal */
export interface Span {
  allocation: Allocation;
  bit: number;
  bits: number;
}

/** @internal */
export function copyCommand(to: Span, from: Span): Copy {
  const [target, source] = [to.allocation.value, from.allocation.value];
  return {
    kind: "copy",
    to: target,
    toBit: to.bit,
    from: source,
    fromBit: from.bit,
    bits: to.bits,
  };
}

/** @internal */
export function overlap(a: Span, b: Span): boolean {
  const shared = Math.min(a.bit + a.bits, b.bit + b.bits) - Math.max(a.bit, b.bit);
  return a.allocation === b.allocation && shared > 0;
}

/** The element type of a typed array. @internal */
export function scalarOf(data: HostData): Scalar | undefined {
  const name = Object.prototype.toString.call(data).slice(8, -1);
  return (scalarOfArray as Record<string, Scalar | undefined>)[name];
}

/** Refuses floats as the bytes of another type: whoever passes them expects a conversion. @internal */
export function bytesFor(type: DataType, data: HostData): Uint8Array {
  const scalar = scalarOf(data);
  if (scalar?.startsWith("f") && type.lane && type.lane !== scalar) {
    fail(
      "input",
      `an array of ${scalar} is not converted to ${type.name}; pass its .buffer to use its bytes`,
    );
  }
  return bytesOf(data);
}

/** @internal */
export function checkLength(length: number): number {
  if (Number.isInteger(length) && length >= 0 && length < 2 ** 32) return length;
  return fail(
    "input",
    `a buffer's length must be from 0 to 2^32 - 1, not ${describeValue(length)}`,
  );
}

/** How many elements some bits make. @internal */
export function lengthOf(type: DataType, bits: number): number {
  if (bits % type.bits) {
    fail(
      "input",
      `${bits / 8} bytes are no whole number of ${type.name}, of ${type.bits / 8} each`,
    );
  }
  return checkLength(bits / type.bits);
}

/** A typed view of device memory. Everything done to it is ordered with launches. */
export class DeviceBuffer<T extends string = string> {
  /** The element type. */
  readonly type: T;
  readonly length: number;
  /** Rounded up to whole bytes. */
  readonly byteLength: number;
  /** @internal */
  readonly queue: Queue;
  /** @internal */
  readonly element: DataType;
  /** @internal */
  readonly span: Span;

  /** @internal */
  constructor(
    queue: Queue,
    element: DataType,
    allocation: Allocation,
    bit: number,
    length: number,
  ) {
    this.type = element.name as T;
    this.length = length;
    this.byteLength = Math.ceil((length * element.bits) / 8);
    this.queue = queue;
    this.element = element;
    this.span = { allocation, bit, bits: length * element.bits };
  }

  /** Elements from `begin` up to `end` of the same memory. */
  slice(begin: number, end: number = this.length): DeviceBuffer<T> {
    if (![begin, end].every(Number.isInteger) || begin < 0 || begin > end || end > this.length) {
      fail("input", `cannot slice ${begin}..${end} from a buffer of length ${this.length}`);
    }
    const { queue, element, span } = this;
    return new DeviceBuffer(
      queue,
      element,
      span.allocation,
      span.bit + begin * element.bits,
      end - begin,
    );
  }

  /** The same bytes as elements of another type. */
  view<const U extends Scalar | (string & {})>(type: U): DeviceBuffer<U> {
    const element = parseType(type);
    const { allocation, bit, bits } = this.span;
    if (bit % element.alignment) {
      fail(
        "input",
        `a view at byte ${bit / 8} is not aligned to the ${element.alignment / 8} of ${type}`,
      );
    }
    return new DeviceBuffer(this.queue, element, allocation, bit, lengthOf(element, bits));
  }

  /** Replaces the whole view. It has copied `data` when it returns. */
  write(data: HostData): void {
    const { queue, span, byteLength } = this.live();
    const bytes = bytesFor(this.element, data);
    queue.checkImmediate("write to a buffer");
    if (bytes.length !== byteLength) {
      fail("input", `cannot write ${bytes.length} bytes to a view of ${byteLength}`);
    }
    if (this.isWholeBytes()) {
      queue.backend.write(span.allocation.value, span.bit / 8, bytes);
      return;
    }
    queue.run((work, temporary) => {
      const allocation = temporary(byteLength);
      queue.backend.write(allocation.value, 0, bytes);
      work.commands.push(copyCommand(span, { ...span, allocation, bit: 0 }));
    });
  }

  /** Rejects if any work queued before it has failed. */
  async download<U extends string>(this: DeviceBuffer<U>): Promise<ArrayOf<U>> {
    const { queue, span, byteLength } = this.live();
    queue.checkImmediate("download");
    const aside = this.isWholeBytes() ? undefined : queue.allocate(byteLength);
    const source = aside ? { ...span, allocation: aside, bit: 0 } : span;
    if (aside) queue.backend.submit(copyCommand(source, span));
    const reading = queue.backend.read(source.allocation.value, source.bit / 8, byteLength);
    aside?.free();
    return asArray(this.element, (await queue.wait(reading)).buffer) as ArrayOf<U>;
  }

  /** The two must have the same device, type and length. They may overlap. */
  copyFrom(source: DeviceBuffer): void {
    const [to, from] = [this.live().span, source.live().span];
    if (source.queue !== this.queue) fail("input", "cannot copy between devices");
    if (source.type !== this.type || source.length !== this.length) {
      fail("input", `cannot copy ${source.length} ${source.type} to ${this.length} ${this.type}`);
    }
    this.queue.run((work, temporary) => {
      work.resources.push(to.allocation, from.allocation);
      if (!overlap(to, from)) {
        work.commands.push(copyCommand(to, from));
        return;
      }
      const aside = { ...to, allocation: temporary(this.byteLength), bit: 0 };
      work.commands.push(copyCommand(aside, from), copyCommand(to, aside));
    });
  }

  /** Sets the view to zero bits. */
  clear(): void {
    const { span, byteLength: size } = this.live();
    this.queue.run((work, temporary) => {
      work.resources.push(span.allocation);
      work.commands.push(
        this.isWholeBytes()
          ? { kind: "fill", memory: span.allocation.value, offset: span.bit / 8, size, pattern: 0 }
          : copyCommand(span, { ...span, allocation: temporary(size), bit: 0 }),
      );
    });
  }

  /**
   * Frees the memory behind this view and all others of it, once queued work and graphs are done
   * with it. Garbage collection does the same, in its own time.
   */
  free(): void {
    this.span.allocation.free();
  }

  private live(): this {
    return this.span.allocation.freed ? fail("input", "the buffer has been freed") : this;
  }

  private isWholeBytes(): boolean {
    return this.span.bit % 8 === 0 && this.span.bits % 8 === 0;
  }
}
