import { roundUp } from "./backend.js";
import { bytesOf } from "./bundle.js";
import type { HostData } from "./bundle.js";
import { copyElements } from "./copies.js";
import { fail } from "./errors.js";
import { Geometry, listText } from "./geometry.js";
import type { Allocation, Queue } from "./queue.js";
import { asArray, encodeValue, parseType, scalarOfArray } from "./types.js";
import type { ArrayOf, DataType, Scalar, Value } from "./types.js";
import * as views from "./views.js";
import type { Span, View } from "./views.js";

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

/**
 * A typed view of device memory, with a size and a stride for each of its dimensions. Everything
 * done to it is ordered with launches. Host data is always dense and row-major.
 */
export class DeviceBuffer<T extends string = string> {
  /** The element type. */
  readonly type: T;
  /** The number of elements, which is the product of the sizes. */
  readonly length: number;
  /** Of the elements without any gaps, rounded up to whole bytes. */
  readonly byteLength: number;
  /** @internal */
  readonly queue: Queue;
  /** @internal */
  readonly element: DataType;
  /** @internal */
  readonly geometry: Geometry;
  /** @internal */
  readonly span: Span;

  /** @internal */
  constructor(queue: Queue, { element, geometry, span }: View) {
    this.type = element.name as T;
    this.length = geometry.length;
    this.byteLength = Math.ceil((geometry.length * element.bits) / 8);
    this.queue = queue;
    this.element = element;
    this.geometry = geometry;
    this.span = span;
  }

  /** From one to six sizes. */
  get shape(): number[] {
    return [...this.geometry.shape];
  }

  /** In elements. They may be negative or 0. */
  get strides(): number[] {
    return [...this.geometry.strides];
  }

  /** Whether it is row-major with no gaps. */
  get isDense(): boolean {
    return this.geometry.isDense;
  }

  /** Elements from `begin` up to `end`, of a buffer that is dense or has one dimension. */
  slice(begin: number, end: number = this.length): DeviceBuffer<T> {
    return new DeviceBuffer(this.queue, views.slice(this, begin, end));
  }

  /**
   * The same bytes as elements of another type. The last dimension changes its size, and is dropped
   * if that leaves one vector, array or struct.
   */
  view<const U extends Scalar | (string & {})>(type: U): DeviceBuffer<U> {
    return new DeviceBuffer(this.queue, views.reinterpret(this, parseType(type)));
  }

  /** The elements of a dense buffer, with other sizes. */
  reshape(shape: readonly number[]): DeviceBuffer<T> {
    return new DeviceBuffer(this.queue, views.reshape(this, shape));
  }

  /**
   * Every `step`th index from `begin` up to `end` in one dimension. A negative step goes down from
   * `end` - 1.
   */
  narrow(dimension: number, begin: number, end?: number, step = 1): DeviceBuffer<T> {
    end ??= views.sizeOf(this, dimension);
    return new DeviceBuffer(this.queue, views.narrow(this, dimension, begin, end, step));
  }

  /** The elements that have `index` in one dimension, which is dropped. */
  select(dimension: number, index: number): DeviceBuffer<T> {
    return new DeviceBuffer(this.queue, views.select(this, dimension, index));
  }

  /** The same elements, with two dimensions exchanged. */
  transpose(first: number, second: number): DeviceBuffer<T> {
    return new DeviceBuffer(this.queue, views.transpose(this, first, second));
  }

  /**
   * Any view that stays between this one's lowest element and its highest. Its first element lies
   * `offset` elements past this one's first.
   */
  strided(offset: number, shape: readonly number[], strides: readonly number[]): DeviceBuffer<T> {
    return new DeviceBuffer(this.queue, views.strided(this, offset, shape, strides));
  }

  /** Replaces the whole view. It has copied `data` when it returns. */
  write(data: HostData): void {
    const { queue, span, byteLength } = this.writable();
    const bytes = bytesFor(this.element, data);
    queue.checkImmediate("write to a buffer");
    if (bytes.length !== byteLength) {
      fail("input", `cannot write ${bytes.length} bytes to a view of ${byteLength}`);
    }
    if (this.isRangeOfBytes()) {
      queue.backend.write(span.allocation.value, span.bit / 8, bytes);
      return;
    }
    queue.run((work, temporary) => {
      const aside = this.denseIn(temporary);
      queue.backend.write(aside.span.allocation.value, 0, bytes);
      work.commands.push(copyElements(this, aside));
    });
  }

  /** The elements in row-major order. Rejects if any work queued before it has failed. */
  async download<U extends string>(this: DeviceBuffer<U>): Promise<ArrayOf<U>> {
    const { queue, byteLength } = this.live();
    queue.checkImmediate("download");
    const aside = this.isRangeOfBytes() ? undefined : this.denseIn((size) => queue.allocate(size));
    if (aside) queue.backend.submit(copyElements(aside, this));
    const { allocation, bit } = (aside ?? this).span;
    const reading = queue.backend.read(allocation.value, bit / 8, byteLength);
    if (aside) allocation.free();
    return asArray(this.element, (await queue.wait(reading)).buffer) as ArrayOf<U>;
  }

  /**
   * The two must have the same device, type and shape, or if both are dense the same length. They
   * may overlap.
   */
  copyFrom(source: DeviceBuffer): void {
    const [to, from] = [this.writable().span, source.live().span];
    if (source.queue !== this.queue) fail("input", "cannot copy between devices");
    if (!(this.isDense && source.isDense) && !this.geometry.hasShapeOf(source.geometry)) {
      const shapes = `shape ${listText(source.shape)} to shape ${listText(this.shape)}`;
      fail("input", `cannot copy ${shapes}, unless both are dense`);
    }
    if (source.type !== this.type || source.length !== this.length) {
      fail("input", `cannot copy ${source.length} ${source.type} to ${this.length} ${this.type}`);
    }
    this.queue.run((work, temporary) => {
      work.resources.push(to.allocation, from.allocation);
      if (!views.overlap(to, from)) {
        work.commands.push(copyElements(this, source));
        return;
      }
      const aside = this.denseIn(temporary);
      work.commands.push(copyElements(aside, source), copyElements(this, aside));
    });
  }

  /** Sets every element to `value`, which is given as for a kernel's parameter. */
  fill(value: Value): void {
    const bytes = new DataView(new ArrayBuffer(roundUp(this.element.bits, 64) / 8));
    encodeValue(this.element, value, bytes, 0, "an element");
    this.writable().broadcast(bytesOf(bytes));
  }

  /** Sets the view to zero bits. */
  clear(): void {
    const { span, byteLength: size } = this.writable();
    if (!this.isRangeOfBytes()) {
      this.broadcast();
      return;
    }
    this.queue.run((work) => {
      const memory = span.allocation.value;
      work.resources.push(span.allocation);
      work.commands.push({ kind: "fill", memory, offset: span.bit / 8, size, pattern: 0 });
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

  private writable(): this {
    if (this.geometry.mayOverlapItself()) {
      fail(
        "input",
        `cannot write to a buffer of ${this.geometry.text()}, which may overlap itself`,
      );
    }
    return this.live();
  }

  private isRangeOfBytes(): boolean {
    return this.geometry.isDense && this.span.bit % 8 === 0 && this.span.bits % 8 === 0;
  }

  /** A dense view of this shape, in new memory. */
  private denseIn(allocate: (bytes: number) => Allocation): View {
    return views.denseView(this.element, new Geometry(this.geometry.shape), allocate);
  }

  /** Copies one element, by default of zero bits, to every place. */
  private broadcast(bytes?: Uint8Array): void {
    this.queue.run((work, temporary) => {
      const { shape } = this.geometry;
      const one = views.denseView(this.element, new Geometry([1]), temporary);
      // Even while recording: no recorded work can have used the new memory.
      if (bytes) this.queue.backend.write(one.span.allocation.value, 0, bytes);
      const zeros = shape.map(() => 0);
      work.resources.push(this.span.allocation);
      work.commands.push(copyElements(this, views.strided(one, 0, shape, zeros)));
    });
  }
}
