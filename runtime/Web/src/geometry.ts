// Where the elements of a strided view lie. This is arithmetic alone, with no device in it.

export const maxRank = 6;

/** What is known of a tensor's strides, as bundles name it. */
export const forms = ["any", "columns", "rows", "dense"] as const;
export type Form = (typeof forms)[number];

export function listText(items: readonly (number | string)[]): string {
  return `[${items.join(", ")}]`;
}

/** Row-major, with no gaps. */
function denseStrides(shape: readonly number[]): number[] {
  const strides = [...shape];
  for (let d = shape.length - 1, stride = 1; d >= 0; d--) {
    strides[d] = stride;
    stride *= Math.max(shape[d] ?? 1, 1);
  }
  return strides;
}

/** Sizes, and strides in elements. Whoever makes one keeps its length and span exact in a double. */
export class Geometry {
  readonly shape: readonly number[];
  readonly strides: readonly number[];
  readonly length: number;
  /** The elements from the lowest to the highest, gaps included; 0 if there are none. */
  readonly span: number;
  /** How far into the span the first element lies, whose indices are all 0. */
  readonly origin: number;
  readonly isDense: boolean;

  constructor(shape: readonly number[], strides: readonly number[] = denseStrides(shape)) {
    let [length, span, origin, isPacked] = [1, 1, 0, true];
    for (let d = shape.length - 1; d >= 0; d--) {
      const size = shape[d] ?? 1;
      const stride = strides[d] ?? 0;
      isPacked &&= size === 1 || stride === length;
      length *= size;
      span += (size - 1) * Math.abs(stride);
      if (stride < 0) origin -= (size - 1) * stride;
    }
    this.shape = shape;
    this.strides = strides;
    this.length = length;
    this.span = length && span;
    this.origin = length && origin;
    this.isDense = isPacked || !length;
  }

  /** 0 if it moves to no element, so that equal views have equal strides. */
  stride(dimension: number): number {
    return this.length && this.shape[dimension] !== 1 ? (this.strides[dimension] ?? 0) : 0;
  }

  equals(other: Geometry): boolean {
    return this.hasShapeOf(other) && this.shape.every((_, d) => this.stride(d) === other.stride(d));
  }

  hasShapeOf({ shape }: Geometry): boolean {
    return shape.length === this.shape.length && shape.every((size, d) => size === this.shape[d]);
  }

  form(): Form {
    if (this.isDense) return "dense";
    if (this.origin) return "any";
    const hasUnitStride = (fromEnd: number): boolean =>
      this.shape.at(-fromEnd) === 1 || this.strides.at(-fromEnd) === 1;
    if (hasUnitStride(1)) return "rows";
    return hasUnitStride(2) ? "columns" : "any";
  }

  /** False only if each stride, by magnitude, clears the span of the smaller ones. */
  mayOverlapItself(): boolean {
    if (this.isDense) return false;
    let span = 1;
    for (const { step, most } of termsOf(this, 1).sort((a, b) => a.step - b.step)) {
      if (step < span) return true;
      span += step * most;
    }
    return false;
  }

  text(): string {
    return `shape ${listText(this.shape)} and strides ${listText(this.strides)}`;
  }
}

/** A step that is taken from 0 times up to `most`. */
interface Term {
  step: number;
  most: number;
}

function termsOf({ shape, strides }: Geometry, unit: number): Term[] {
  return shape
    .map((size, d) => ({ step: Math.abs(strides[d] ?? 0) * unit, most: size - 1 }))
    .filter(({ most }) => most > 0);
}

export function gcd(a: number, b: number): number {
  return b ? gcd(b, a % b) : Math.abs(a);
}

function holdsMultiple(low: number, high: number, divisor: number): boolean {
  return high >= 0 && high - (high % divisor) >= low;
}

/**
 * Whether a sum of steps can land in a range. That is a knapsack problem, but strides are few and
 * mostly divide one another. A search that runs long says yes.
 */
function canReach(given: Term[], low: number, high: number): boolean {
  const merged = new Map<number, number>();
  for (const { step, most } of given) if (step) merged.set(step, (merged.get(step) ?? 0) + most);
  // `smaller` is the largest sum of the smaller terms. `divisor` divides their sums with this one.
  let [reach, divisor] = [0, 0];
  const terms = [...merged]
    .sort(([a], [b]) => a - b)
    .map(([step, most]) => {
      const smaller = reach;
      reach += step * most;
      return { step, most, smaller, divisor: (divisor = gcd(divisor, step)) };
    })
    .reverse();

  // The large steps make multiples of their common divisor, which the small ones must bridge. This
  // parts the columns of one matrix at once, however differently their rows are picked.
  let common = 0;
  for (const { step, smaller } of terms) {
    common = gcd(common, step);
    if (!holdsMultiple(low - smaller, high, common)) return false;
  }

  let stepsLeft = 10000;
  const search = (index: number, from: number, to: number): boolean => {
    const term = terms[index];
    if (--stepsLeft < 0) return true;
    if (!term) return from <= 0 && to >= 0;
    if (!holdsMultiple(from, to, term.divisor)) return false;
    const { step } = term;
    const most = Math.min(term.most, Math.floor(to / step));
    for (let times = Math.ceil(Math.max(from - term.smaller, 0) / step); times <= most; times++) {
      if (search(index + 1, from - times * step, to - times * step)) return true;
    }
    return false;
  };
  return search(0, low, high);
}

/** The elements of a view, among all the bits of one memory. */
export interface Footprint {
  /** Where the span starts. */
  bit: number;
  elementBits: number;
  geometry: Geometry;
}

/** Whether some bit is in an element of both. It is exact unless it takes a long search. */
export function shareBits(first: Footprint, second: Footprint): boolean {
  const endOf = ({ bit, elementBits, geometry }: Footprint): number =>
    bit + geometry.span * elementBits;
  if (Math.min(endOf(first), endOf(second)) <= Math.max(first.bit, second.bit)) return false;
  // Go up from the lowest bit of one and down from the highest bit of the other. They meet if their
  // steps cover the distance, less some bits within either element.
  const terms = [first, second].flatMap((each) => termsOf(each.geometry, each.elementBits));
  const distance = endOf(second) - 1 - first.bit;
  return canReach(terms, distance - (first.elementBits + second.elementBits - 2), distance);
}
