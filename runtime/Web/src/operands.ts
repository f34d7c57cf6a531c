// A launch's arguments, and the checks that every launch passes whatever its variant.

import { roundUp } from "./backend.js";
import type { Triple } from "./backend.js";
import type { Alias, Instance, Parameter } from "./bundle.js";
import { fail } from "./errors.js";
import { describeReads } from "./expression.js";
import type { Scope } from "./expression.js";
import { Geometry, shareBits } from "./geometry.js";
import type { Footprint } from "./geometry.js";
import { encodeValue } from "./types.js";
import { maxCount, overlap } from "./views.js";
import type { Span, View } from "./views.js";

/** A checked argument: a buffer's view, or a value's bytes. */
export interface Operand {
  name: string;
  isWritten: boolean;
  view?: View;
  /** What is bound: the view's span, until it is moved aside. */
  span?: Span | undefined;
  /** The view's geometry, if the parameter is a tensor. */
  tensor?: Geometry | undefined;
  bytes?: DataView | undefined;
}

let slab = new ArrayBuffer(0);
let slabUsed = 0;

/** An ArrayBuffer for each scalar would cost more than all the rest of a launch. */
function zeroedBytes(size: number): DataView {
  if (slabUsed + size > slab.byteLength) [slab, slabUsed] = [new ArrayBuffer(size + 8192), 0];
  slabUsed += size;
  return new DataView(slab, slabUsed - size, size);
}

function refuseArgument({ instance }: Instance, name: string, problem: string): never {
  fail("input", `parameter '${name}' of '${instance}' ${problem}`);
}

/** A buffer is already known to have its parameter's type. A tensor's shape is checked later. */
export function readOperand(instance: Instance, parameter: Parameter, value: unknown): Operand {
  const { name, kind, type } = parameter;
  if (kind === "value") {
    if (value === undefined) {
      value = parameter.defaultValue ?? refuseArgument(instance, name, "has no default value");
    }
    const bytes = zeroedBytes(roundUp(type.bits, 64) / 8);
    encodeValue(type, value, bytes, 0, `${instance.instance}: '${name}'`);
    return { name, isWritten: false, bytes };
  }
  const view = value as View;
  const { geometry } = view;
  const tensor = parameter.shape.length ? geometry : undefined;
  if (!tensor && !geometry.isDense) {
    refuseArgument(
      instance,
      name,
      `takes a dense buffer, but was given one of ${geometry.text()}. Pass a copy, or declare it ` +
        "as a tensor",
    );
  }
  if (!tensor && geometry.length > maxCount) {
    const problem = `was given ${geometry.length} elements, and the limit is ${maxCount}`;
    refuseArgument(instance, name, problem);
  }
  // An empty view may start at the very end, where nothing is left to bind.
  const span = geometry.length ? view.span : { ...view.span, bit: 0 };
  return { name, isWritten: kind === "mutablebuffer", view, span, tensor };
}

export function checkRequirements(instance: Instance, scope: Scope): void {
  for (const { condition, source, text } of instance.requirements) {
    if (condition(scope)) continue;
    const values = describeReads(source, instance.parameters, scope).join(", ");
    fail("input", `'${instance.instance}' requires ${text}${values && ", but "}${values}`);
  }
}

function checkImpliedGrid(instance: Instance, scope: Scope, size: number): void {
  if (!instance.impliedGrid) return;
  const { output: index, buffers, highestDimension } = instance.impliedGrid;
  const refuse = (problem: string, grid: string): never => {
    const output = instance.parameters[index]?.name;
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
  for (const { parameter, limit } of buffers) {
    const length = scope.operands[parameter]?.view?.geometry.length ?? 0;
    if (length === size) continue;
    if (limit && limit(scope) <= Math.min(length, size)) continue;
    const name = instance.parameters[parameter]?.name ?? "";
    refuse(`'${name}' is accessed at global_id(0), and has ${length}`, `@grid(len(${name}))`);
  }
}

export function defaultGrid(instance: Instance, scope: Scope): Triple {
  if (!instance.grid.length) {
    fail("input", `${instance.instance} has no default grid: give one with .with({ grid })`);
  }
  const grid: Triple = [1, 1, 1];
  instance.grid.forEach((expression, axis) => {
    const size = Number(expression(scope));
    if (size < 0 || size >= 2 ** 32) {
      fail("input", `${instance.instance}: its grid of ${size} is not from 0 to 2^32 - 1`);
    }
    grid[axis] = size;
  });
  checkImpliedGrid(instance, scope, grid[0]);
  return grid;
}

export function refuseGivenGrid({ instance, parameters, gridTensor = -1 }: Instance): never {
  const tensor = parameters[gridTensor];
  if (!tensor) fail("input", `'${instance}' reads its grid from a buffer, and takes no grid`);
  fail(
    "input",
    `'${instance}' runs once for each element of '${tensor.name}', and takes no grid; add @grid ` +
      "to the kernel if it should run over something else",
  );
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

function footprintOf({ element, geometry, span }: View, isTensor: boolean): Footprint {
  const own = isTensor ? geometry : new Geometry([geometry.length]);
  return { bit: span.bit, elementBits: element.bits, geometry: own };
}

/** Refuses any other overlap with a written view. */
export function findAliases(instance: Instance, operands: Operand[]): Alias[] {
  const aliases: Alias[] = [];
  operands.forEach((written, mutable) => {
    if (!written.isWritten) return;
    operands.forEach(({ view, tensor, name }, index) => {
      const other = written.view;
      if (index === mutable || !view || !other || !overlap(view.span, other.span)) return;
      let isSame = view.span.bit === other.span.bit && view.span.bits === other.span.bits;
      if (tensor ?? written.tensor) {
        const [a, b] = [footprintOf(other, !!written.tensor), footprintOf(view, !!tensor)];
        isSame &&= a.elementBits === b.elementBits && a.geometry.equals(b.geometry);
        if (!isSame && !shareBits(a, b)) return;
      }
      if (!isSame || !instance.inPlace.some(([a, b]) => a === index && b === mutable)) {
        const problem = isSame ? "cannot run in place" : "needs views that do not overlap";
        fail("input", `${instance.instance} ${problem}: '${name}' overlaps '${written.name}'`);
      }
      aliases.push([index, mutable]);
    });
  });
  return aliases;
}
