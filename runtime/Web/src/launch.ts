// Turns a call of a kernel instance into commands, by the steps of docs/internals/abi.md.

import { roundDown, roundUp } from "./backend.js";
import type { BackendInfo, Binding, Command, Program, Triple } from "./backend.js";
import { copyCommand } from "./buffer.js";
import type { Alias, Instance, Variant } from "./bundle.js";
import { chooseVariant } from "./choose.js";
import { fail } from "./errors.js";
import { logBytes, logHeaderBytes } from "./messages.js";
import {
  checkRequirements,
  checkWorkItems,
  defaultGrid,
  factsOf,
  findAliases,
} from "./operands.js";
import type { Operand } from "./operands.js";
import { Shared } from "./queue.js";
import type { Allocation, Queue, Work } from "./queue.js";
import { expandRecipe } from "./recipe.js";
import { logBinding } from "./validate.js";

const programs = new WeakMap<Variant, Shared<Program>>();

function programFor(queue: Queue, instance: Instance, variant: Variant): Shared<Program> {
  let program = programs.get(variant);
  if (!program) {
    const code = {
      name: instance.instance,
      entry: variant.entry,
      bytes: variant.code,
      writable: variant.bindings.map((index) => instance.parameters[index]?.kind !== "buffer"),
      wordCount: variant.words.length,
      sharedBytes: variant.sharedBytes,
    };
    program = new Shared(queue.backend.load(code));
    programs.set(variant, program);
  }
  return program;
}

/**
 * Moves the views that cannot be bound where they are into memory of their own, and returns the
 * commands that bring written ones back.
 */
function stage(
  variant: Variant,
  operands: Operand[],
  aliases: Alias[],
  device: BackendInfo,
  work: Work,
  temporary: (bytes: number) => Allocation,
): Command[] {
  const after: Command[] = [];
  const bound = variant.bindings.map((index) => operands[index]).filter((each) => !!each);
  for (const operand of bound) {
    const { span } = operand;
    if (!span) continue;
    // Of the views that share written memory, the first written one stays.
    const writer = bound.find(
      (other) => other.isWritten && other.span?.allocation === span.allocation,
    );
    const mustMove =
      (device.exclusiveWrites && writer && writer !== operand) ||
      (!variant.aliases.length && aliases.some(([index]) => operands[index] === operand)) ||
      // A page's GPUBuffer may lack the padding.
      roundUp(span.bit + span.bits || 1, 128) > span.allocation.value.size * 8;
    if (!mustMove) continue;
    operand.span = {
      allocation: temporary(roundUp(span.bits || 1, 128) / 8),
      bit: 0,
      bits: span.bits,
    };
    if (!span.bits) continue;
    work.commands.push(copyCommand(operand.span, span));
    if (operand.isWritten) after.push(copyCommand(span, operand.span));
  }
  // A parameter without a binding of its own lies wherever its twin now does.
  for (const [index, mutable] of variant.aliases)
    Object.assign(operands[index] ?? {}, { span: operands[mutable]?.span });
  return after;
}

function bind({ name, span }: Operand, instance: Instance, device: BackendInfo): Binding {
  const { allocation, bit, bits } = span ?? fail("input", `'${name}' is not a buffer`);
  const offset = roundDown(bit, device.limits.bindingAlignment * 8) / 8;
  const size = roundUp(bit + bits || 1, 128) / 8 - offset;
  if (size > device.limits.bindingBytes) {
    fail(
      "unsupported",
      `${instance.instance}: '${name}' spans ${size} bytes, and ${device.name} binds at most ` +
        `${device.limits.bindingBytes}`,
    );
  }
  return { memory: allocation.value, offset, size };
}

function fillWords(
  variant: Variant,
  operands: Operand[],
  grid: Triple,
  base: Triple,
  device: BackendInfo,
): Uint32Array {
  const words = new Uint32Array(variant.words.length);
  variant.words.forEach(({ source, index, part }, slot) => {
    const operand = operands[index];
    let word: number | undefined;
    if (source === "value") word = operand?.bytes?.getUint32(part * 4, true);
    else if (source === "length") word = operand?.length;
    else if (source === "offset")
      word = (operand?.span?.bit ?? 0) % (device.limits.bindingAlignment * 8);
    else word = (source === "grid" ? grid : base)[index];
    words[slot] = word ?? 0;
  });
  return words;
}

/** Adds a launch to `work`. The recipes that it is a step of hold the first `scratchInUse` slots. */
export function launch(
  queue: Queue,
  instance: Instance,
  operands: Operand[],
  givenGrid: Triple | undefined,
  work: Work,
  temporary: (bytes: number) => Allocation,
  scratchInUse = 0,
): void {
  const device = queue.backend.info;
  const facts = factsOf(operands);
  checkRequirements(instance, facts);
  const grid = givenGrid ?? defaultGrid(instance, facts);
  checkWorkItems(instance, grid);
  const aliases = findAliases(instance, operands);
  const aligned = operands.every(({ span }) => !span || span.bit % 128 === 0);
  const variant = chooseVariant(instance, device, aligned, aliases);
  if (typeof variant === "string") fail("unsupported", variant);
  if (variant.plan) {
    if (givenGrid) fail("input", `${instance.instance} runs in several passes, and takes no grid`);
    const nowInUse = scratchInUse + variant.plan.scratch.length;
    expandRecipe(queue, variant.plan, operands, scratchInUse, (part, passed) => {
      launch(queue, part, passed, undefined, work, temporary, nowInUse);
    });
    return;
  }
  if (grid.includes(0)) return;

  const program = programFor(queue, instance, variant);
  work.resources.push(program);
  for (const { span } of operands) if (span) work.resources.push(span.allocation);
  const after = stage(variant, operands, aliases, device, work, temporary);
  const bindings = variant.bindings.map((index): Binding => {
    const operand = operands[index];
    if (index !== logBinding && operand) return bind(operand, instance, device);
    const memory = temporary(logBytes).value;
    work.commands.push({ kind: "fill", memory, offset: 0, size: logHeaderBytes, pattern: 0 });
    work.logs.push({ memory, messages: variant.messages });
    return { memory, offset: 0, size: logBytes };
  });

  const step = device.limits.groupsPerDimension;
  const [sizeX, sizeY, sizeZ] = grid.map((size, axis) =>
    Math.ceil(size / (variant.itemsPerGroup[axis] ?? 1)),
  ) as Triple;
  for (let z = 0; z < sizeZ; z += step) {
    for (let y = 0; y < sizeY; y += step) {
      for (let x = 0; x < sizeX; x += step) {
        work.commands.push({
          kind: "dispatch",
          program: program.value,
          bindings,
          words: fillWords(variant, operands, grid, [x, y, z], device),
          groups: [Math.min(sizeX - x, step), Math.min(sizeY - y, step), Math.min(sizeZ - z, step)],
        });
      }
    }
  }
  work.commands.push(...after);
}
