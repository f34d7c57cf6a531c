// Makes the command that copies one view to another, and helps backends to carry it out. However
// many runs a strided view has, its copy is one command.

import type { Axis, Copy } from "./backend.js";
import { gcd } from "./geometry.js";
import { firstBitOf } from "./views.js";
import type { Span, View } from "./views.js";

export function copySpan(to: Span, from: Span): Copy {
  return {
    kind: "copy",
    to: to.allocation.value,
    toBit: to.bit,
    from: from.allocation.value,
    fromBit: from.bit,
    bits: to.bits,
  };
}

/** The views have one shape, or both are dense. They share no bit, and `to` repeats none. */
export function copyElements(to: View, from: View): Copy {
  const copy = copySpan(to.span, from.span);
  if (to.geometry.isDense && from.geometry.isDense) return copy;
  const { bits } = to.element;
  copy.bits = bits;
  copy.fromBit = firstBitOf(from);
  const sorted = to.geometry.shape
    .map((size, d): Axis => {
      const [toStride, fromStride] = [to.geometry.stride(d) * bits, from.geometry.stride(d) * bits];
      if (toStride >= 0) return { size, toStride, fromStride };
      copy.fromBit += (size - 1) * fromStride;
      return { size, toStride: -toStride, fromStride: -fromStride };
    })
    .filter(({ size }) => size > 1)
    .sort((a, b) => a.toStride - b.toStride);

  // An axis that carries on where the one inside it ends, in both views, only makes that longer.
  const axes: Axis[] = [];
  for (const axis of sorted) {
    const inner = axes.at(-1);
    if (!inner && axis.toStride === copy.bits && axis.fromStride === copy.bits) {
      copy.bits *= axis.size;
    } else if (
      inner &&
      axis.toStride === inner.toStride * inner.size &&
      axis.fromStride === inner.fromStride * inner.size
    ) {
      inner.size *= axis.size;
    } else {
      axes.push(axis);
    }
  }
  return axes.length ? { ...copy, axes } : copy;
}

/** Calls `visit` with the start of each run, upward through the target, in units of `unit` bits. */
export function forEachRun(
  { toBit, fromBit, axes = [] }: Copy<unknown>,
  unit: number,
  visit: (to: number, from: number) => void,
): void {
  const descend = (level: number, to: number, from: number): void => {
    const { size = 1, toStride = 0, fromStride = 0 } = axes[level] ?? {};
    const [toStep, fromStep] = [toStride / unit, fromStride / unit];
    for (let i = 0; i < size; i++, to += toStep, from += fromStep) {
      if (level > 0) descend(level - 1, to, from);
      else visit(to, from);
    }
  };
  descend(axes.length - 1, toBit / unit, fromBit / unit);
}

/** The most bits, up to a word, that all of a copy's runs are made of and start at multiples of. */
export function unitOf({ toBit, fromBit, bits, axes = [] }: Copy<unknown>): number {
  const strides = axes.flatMap(({ toStride, fromStride }) => [toStride, fromStride]);
  return [toBit, fromBit, bits, ...strides].reduce(gcd, 32);
}

/** The same copy, with runs of one unit and an innermost axis over what each run was. */
export function inUnits<M>(copy: Copy<M>): Required<Copy<M>> {
  const bits = unitOf(copy);
  const run = { size: copy.bits / bits, toStride: bits, fromStride: bits };
  return { ...copy, bits, axes: [run, ...(copy.axes ?? [])] };
}

/** The lowest bit that a copy touches on one side, and how many lie from there to its highest. */
export function extentOf(copy: Copy<unknown>, side: "to" | "from"): [bit: number, bits: number] {
  let [bit, bits] = [copy[`${side}Bit`], copy.bits];
  for (const axis of copy.axes ?? []) {
    const reach = (axis.size - 1) * axis[`${side}Stride`];
    bit += Math.min(reach, 0);
    bits += Math.abs(reach);
  }
  return [bit, bits];
}

/** Halves a copy along its longest axis until each piece `fits`, as one of a single run must. */
export function split<M>(
  copy: Required<Copy<M>>,
  fits: (piece: Required<Copy<M>>) => boolean,
): Required<Copy<M>>[] {
  if (fits(copy)) return [copy];
  const reachOf = ({ size, toStride, fromStride }: Axis): number =>
    (size - 1) * Math.max(toStride, Math.abs(fromStride));
  const longest = copy.axes.reduce((a, b) => (reachOf(b) > reachOf(a) ? b : a));
  const part = (begin: number, end: number): Required<Copy<M>>[] => {
    const toBit = copy.toBit + begin * longest.toStride;
    const fromBit = copy.fromBit + begin * longest.fromStride;
    const axes = copy.axes.map((axis) =>
      axis === longest ? { ...axis, size: end - begin } : axis,
    );
    return split({ ...copy, toBit, fromBit, axes }, fits);
  };
  const half = Math.floor(longest.size / 2);
  return part(0, half).concat(part(half, longest.size));
}

export function countRuns({ axes = [] }: Copy<unknown>): number {
  return axes.reduce((count, { size }) => count * size, 1);
}
