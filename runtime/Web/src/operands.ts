// A launch's arguments, and the checks that every launch passes whatever its variant.

import { roundUp } from "./backend.js";
import type { Triple } from "./backend.js";
import { overlap } from "./buffer.js";
import type { DeviceBuffer, Span } from "./buffer.js";
import type { Alias, Instance, Parameter } from "./bundle.js";
import { fail } from "./errors.js";
import { evaluate } from "./expression.js";
import type { Facts } from "./expression.js";
import { encodeValue } from "./types.js";
import type { DataType } from "./types.js";

/** A checked argument: a buffer's span, or a value's bytes. */
export interface Operand {
  name: string;
  type: DataType;
  isWritten: boolean;
  span?: Span;
  length: number;
  bytes?: DataView;
}

let slab = new ArrayBuffer(0);
let slabUsed = 0;

/** An ArrayBuffer for each scalar would cost more than all the rest of a launch. */
function zeroedBytes(size: number): DataView {
  if (slabUsed + size > slab.byteLength) [slab, slabUsed] = [new ArrayBuffer(size + 8192), 0];
  slabUsed += size;
  return new DataView(slab, slabUsed - size, size);
}

/** A buffer is already known to suit its parameter. */
export function readOperand(
  instance: Instance,
  { name, kind, type }: Parameter,
  value: unknown,
): Operand {
  if (kind !== "value") {
    const { span, length } = value as DeviceBuffer;
    // An empty view may start at the very end, where nothing is left to bind.
    const bound = length ? span : { ...span, bit: 0 };
    return { name, type, isWritten: kind === "mutablebuffer", span: bound, length };
  }
  const bytes = zeroedBytes(roundUp(type.bits, 64) / 8);
  encodeValue(type, value, bytes, 0, `${instance.instance}: '${name}'`);
  return { name, type, isWritten: false, length: 0, bytes };
}

export function factsOf(operands: Operand[]): Facts {
  const at = (index: number): Operand =>
    operands[index] ?? fail("input", `the bundle is corrupt: there is no parameter ${index}`);
  return {
    valueOf: (index) => {
      const { type, bytes, length } = at(index);
      if (!bytes) return BigInt(length);
      const value = bytes.getBigUint64(0, true);
      return type.name.startsWith("i") ? BigInt.asIntN(type.bits, value) : value;
    },
    startBitOf: (index) => at(index).span?.bit ?? 0,
  };
}

export function checkRequirements(instance: Instance, facts: Facts): void {
  for (const { condition, text } of instance.requirements) {
    if (!evaluate(condition, facts)) fail("input", `${instance.instance} requires ${text}`);
  }
}

function checkImpliedGrid(instance: Instance, facts: Facts, size: number): void {
  const { buffers = [], highestDimension = 0 } = instance.impliedGrid ?? {};
  const refuse = (problem: string, grid: string): never => {
    const output = instance.parameters[(instance.grid[0] as ["len", number])[1]]?.name;
    return fail(
      "input",
      `${instance.instance} has no @grid, so it would run once for each element of ` +
        `'${output ?? ""}', which has ${size}; but ${problem}. Add ${grid} to the kernel, or ` +
        "give a grid with .with({ grid })",
    );
  };
  if (highestDimension) {
    const grid = highestDimension === 1 ? "@grid(X, Y)" : "@grid(X, Y, Z)";
    refuse(`it reads global_id(${highestDimension})`, grid);
  }
  for (const { parameter = 0, limit } of buffers) {
    const length = Number(facts.valueOf(parameter));
    if (length === size) continue;
    if (limit !== undefined && evaluate(limit, facts) <= Math.min(length, size)) continue;
    const name = instance.parameters[parameter]?.name ?? "";
    refuse(`'${name}' is accessed at global_id(0), and has ${length}`, `@grid(len(${name}))`);
  }
}

export function defaultGrid(instance: Instance, facts: Facts): Triple {
  if (!instance.grid.length) {
    fail("input", `${instance.instance} has no default grid: give one with .with({ grid })`);
  }
  const grid: Triple = [1, 1, 1];
  instance.grid.forEach((expression, axis) => {
    const size = Number(evaluate(expression, facts));
    if (size < 0 || size >= 2 ** 32) {
      fail("input", `${instance.instance}: its grid of ${size} is not from 0 to 2^32 - 1`);
    }
    grid[axis] = size;
  });
  checkImpliedGrid(instance, facts, grid[0]);
  return grid;
}

/** A group kernel's `global_id` must fit a u32, as a free kernel's does. */
export function checkWorkItems({ instance, group }: Instance, grid: Triple): void {
  group?.forEach((size, axis) => {
    const groups = grid[axis] ?? 1;
    if (groups * size >= 2 ** 32) {
      fail(
        "input",
        `${instance}: ${groups} groups of ${size} are more work-items than a u32 can count`,
      );
    }
  });
}

/** Refuses any other overlap with a written view. */
export function findAliases(instance: Instance, operands: Operand[]): Alias[] {
  const aliases: Alias[] = [];
  operands.forEach((written, mutable) => {
    if (!written.isWritten) return;
    operands.forEach(({ span, name }, index) => {
      if (index === mutable || !span || !written.span || !overlap(span, written.span)) return;
      const isSame = span.bit === written.span.bit && span.bits === written.span.bits;
      if (!isSame || !instance.inPlace.some(([a, b]) => a === index && b === mutable)) {
        const problem = isSame ? "cannot run in place" : "needs views that do not overlap";
        fail("input", `${instance.instance} ${problem}: '${name}' overlaps '${written.name}'`);
      }
      aliases.push([index, mutable]);
    });
  });
  return aliases;
}
