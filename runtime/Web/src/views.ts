// Typed, strided views of an allocation, and the ways to make one from another with no copy. They
// count in bits, since an element can be half a byte.

import { roundUp } from "./backend.js";
import { fail } from "./errors.js";
import type { ErrorKind } from "./errors.js";
import { Geometry, listText, maxRank } from "./geometry.js";
import type { Allocation } from "./queue.js";
import { describeValue } from "./types.js";
import type { DataType } from "./types.js";

/** The most that a size, a flat buffer's length or a side of a grid can be. */
export const maxCount = 2 ** 32 - 1;

/** Far past any device, and near enough that sums of bits are exact in a double. */
const maxBits = 2 ** 52;

/** Bits of an allocation. */
export interface Span {
  allocation: Allocation;
  bit: number;
  bits: number;
}

export interface View {
  readonly element: DataType;
  readonly geometry: Geometry;
  /** From the lowest element to the highest. */
  readonly span: Span;
}

export function overlap(a: Span, b: Span): boolean {
  const shared = Math.min(a.bit + a.bits, b.bit + b.bits) - Math.max(a.bit, b.bit);
  return a.allocation === b.allocation && shared > 0;
}

/** Where the element starts whose indices are all 0. */
export function firstBitOf({ element, geometry, span }: View): number {
  return span.bit + geometry.origin * element.bits;
}

function viewAt(
  allocation: Allocation,
  first: number,
  element: DataType,
  geometry: Geometry,
): View {
  const bit = first - geometry.origin * element.bits;
  return { element, geometry, span: { allocation, bit, bits: geometry.span * element.bits } };
}

/** The view whose first element is `offset` elements past that of `view`. */
function derive(view: View, offset: number, geometry: Geometry): View {
  const first = firstBitOf(view) + (geometry.length ? offset * view.element.bits : 0);
  return viewAt(view.span.allocation, first, view.element, geometry);
}

function isIntegers(list: unknown): list is readonly number[] {
  // Array.from fills the holes that `every` would pass over.
  return Array.isArray(list) && Array.from(list).every(Number.isSafeInteger);
}

function describeList(list: unknown): string {
  return Array.isArray(list) ? listText(list.map(describeValue)) : describeValue(list);
}

/** Checks a shape, and gives it row-major strides. */
export function denseGeometry(
  element: DataType,
  shape: readonly number[],
  ifTooLarge: ErrorKind = "input",
): Geometry {
  if (!isIntegers(shape) || shape.some((size) => size < 0)) {
    fail("input", `a shape is an array of sizes, not ${describeList(shape)}`);
  }
  if (!shape.length || shape.length > maxRank) {
    fail("input", `a buffer has from 1 to ${maxRank} dimensions, not ${shape.length}`);
  }
  // A size of 0 counts as 1, since the strides of an empty view must be exact too.
  if (shape.reduce((bits, size) => bits * (size || 1), element.bits) > maxBits) {
    fail(ifTooLarge, `a shape of ${listText(shape)} is too large for elements of ${element.name}`);
  }
  return new Geometry([...shape]);
}

/** A dense view from the start of some memory, which is padded so that it can be bound. */
export function denseView(
  element: DataType,
  geometry: Geometry,
  allocate: (bytes: number) => Allocation,
): View {
  const bytes = roundUp(geometry.length * element.bits || 1, 128) / 8;
  return viewAt(allocate(bytes), 0, element, geometry);
}

function isRange(begin: number, end: number, size: number): boolean {
  return (
    Number.isInteger(begin) && Number.isInteger(end) && 0 <= begin && begin <= end && end <= size
  );
}

export function sizeOf({ geometry: { shape } }: View, dimension: number): number {
  return (
    (Number.isInteger(dimension) ? shape[dimension] : undefined) ??
    fail(
      "input",
      `a buffer of shape ${listText(shape)} has no dimension ${describeValue(dimension)}`,
    )
  );
}

function refuseOutside(what: string, { geometry }: View, dimension: number): never {
  const shape = listText(geometry.shape);
  fail("input", `${what} is not within dimension ${dimension} of a buffer of shape ${shape}`);
}

function without({ shape, strides }: Geometry, dimension: number): Geometry {
  const isKept = (_: number, d: number): boolean => d !== dimension;
  return new Geometry(shape.filter(isKept), strides.filter(isKept));
}

export function slice(view: View, begin: number, end: number): View {
  const { geometry } = view;
  if (!geometry.isDense && geometry.shape.length > 1) {
    fail(
      "input",
      `a buffer of ${geometry.text()} is not dense, so it has no flat slices; narrow one of its ` +
        "dimensions",
    );
  }
  if (!isRange(begin, end, geometry.length)) {
    fail("input", `cannot slice ${begin}..${end} from a buffer of length ${geometry.length}`);
  }
  if (!geometry.isDense) return narrow(view, 0, begin, end);
  const { element, span } = view;
  return viewAt(
    span.allocation,
    span.bit + begin * element.bits,
    element,
    new Geometry([end - begin]),
  );
}

export function reshape(view: View, shape: readonly number[]): View {
  const { geometry } = view;
  const result = denseGeometry(view.element, shape);
  if (!geometry.isDense) {
    fail(
      "input",
      `cannot reshape a buffer of ${geometry.text()}, which is not dense; copy it first`,
    );
  }
  if (result.length !== geometry.length) {
    fail(
      "input",
      `cannot reshape ${geometry.length} elements to ${listText(shape)}, which has ${result.length}`,
    );
  }
  return derive(view, 0, result);
}

export function narrow(view: View, dimension: number, begin: number, end: number, step = 1): View {
  if (!isRange(begin, end, sizeOf(view, dimension))) {
    refuseOutside(`${begin}..${end}`, view, dimension);
  }
  if (!step || !Number.isInteger(step)) {
    fail("input", `cannot narrow a buffer with a step of ${describeValue(step)}`);
  }
  const [shape, strides] = [[...view.geometry.shape], [...view.geometry.strides]];
  const stride = strides[dimension] ?? 0;
  const size = (shape[dimension] = Math.ceil((end - begin) / Math.abs(step)));
  // A step that is never taken may be of any size.
  if (size > 1 && stride) strides[dimension] = stride * step;
  return derive(view, (step < 0 ? end - 1 : begin) * stride, new Geometry(shape, strides));
}

export function select(view: View, dimension: number, index: number): View {
  const { geometry } = view;
  const size = sizeOf(view, dimension);
  if (geometry.shape.length === 1) {
    fail("input", "cannot select from a buffer's only dimension; take a slice");
  }
  if (!isRange(index, index, size - 1)) {
    refuseOutside(`index ${describeValue(index)}`, view, dimension);
  }
  return derive(view, index * geometry.stride(dimension), without(geometry, dimension));
}

export function transpose(view: View, first: number, second: number): View {
  for (const dimension of [first, second]) sizeOf(view, dimension);
  const exchange = (list: readonly number[]): number[] =>
    list.map((_, d) => list[d === first ? second : d === second ? first : d] ?? 0);
  const { shape, strides } = view.geometry;
  return derive(view, 0, new Geometry(exchange(shape), exchange(strides)));
}

export function strided(
  view: View,
  offset: number,
  shape: readonly number[],
  strides: readonly number[],
): View {
  const dense = denseGeometry(view.element, shape);
  if (!isIntegers(strides) || strides.length !== shape.length) {
    fail(
      "input",
      `a shape of ${listText(shape)} needs an integer stride for each size, not ${describeList(strides)}`,
    );
  }
  if (!Number.isSafeInteger(offset)) {
    fail("input", `an offset is an integer, not ${describeValue(offset)}`);
  }
  if (!dense.length) return derive(view, 0, dense);
  const result = new Geometry(dense.shape, [...strides]);
  const [lowest, begin] = [offset - result.origin, -view.geometry.origin];
  const [past, end] = [lowest + result.span, begin + view.geometry.span];
  if (lowest < begin || past > end) {
    fail(
      "input",
      `a view of ${result.text()} at offset ${offset} spans elements ${lowest}..${past}, and its ` +
        `buffer only ${begin}..${end}`,
    );
  }
  return derive(view, offset, result);
}

/** The geometry of the same bits as other elements, if the rows divide into those. */
function rescaled({ element, geometry }: View, as: DataType): Geometry | undefined {
  const last = geometry.shape.length - 1;
  const rowBits = (geometry.shape[last] ?? 0) * element.bits;
  if (rowBits % as.bits) return undefined;
  const shape = [...geometry.shape.slice(0, last), rowBits / as.bits];
  if (geometry.isDense) return new Geometry(shape);
  if (as.bits === element.bits) return geometry;
  if (geometry.shape[last] !== 1 && geometry.strides[last] !== 1) return undefined;
  const bits = shape.map((_, d) => (d === last ? as.bits : geometry.stride(d) * element.bits));
  if (bits.some((stride) => stride % as.bits)) return undefined;
  return new Geometry(
    shape,
    bits.map((stride) => stride / as.bits),
  );
}

/** How many elements some bits make. */
export function lengthOf(type: DataType, bits: number): number {
  if (bits % type.bits) {
    fail(
      "input",
      `${bits / 8} bytes are no whole number of ${type.name}, of ${type.bits / 8} each`,
    );
  }
  return bits / type.bits;
}

export function reinterpret(view: View, as: DataType): View {
  const { element, geometry, span } = view;
  if (as.name === element.name) return view;
  let result = rescaled(view, as);
  if (!result && !geometry.isDense) {
    fail(
      "input",
      `cannot view ${element.name} of ${geometry.text()} as ${as.name}: that needs a last stride ` +
        `of 1, and rows and strides that are multiples of its size of ${as.bits / 8} bytes`,
    );
  }
  const first = firstBitOf(view);
  if (first % as.alignment) {
    fail(
      "input",
      `a view at byte ${first / 8} is not aligned to the ${as.alignment / 8} of ${as.name}`,
    );
  }
  result ??= new Geometry([lengthOf(as, span.bits)]);
  const last = result.shape.length - 1;
  if (last && result.shape[last] === 1 && (as.element ?? as.fields)) result = without(result, last);
  return viewAt(span.allocation, first, as, result);
}
