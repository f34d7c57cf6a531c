// Turns a call of a kernel instance into commands, by the steps of docs/internals/abi.md.

import { roundDown, roundUp } from "./backend.js";
import type { BackendInfo, Binding, Command, Program, Triple } from "./backend.js";
import type { Alias, Instance, Specialization, Variant } from "./bundle.js";
import { chooseVariant } from "./choose.js";
import { copyElements, copySpan } from "./copies.js";
import { fail } from "./errors.js";
import { logBytes, logHeaderBytes } from "./messages.js";
import {
  checkRequirements,
  checkWorkItems,
  defaultGrid,
  findAliases,
  refuseGivenGrid,
} from "./operands.js";
import type { Operand } from "./operands.js";
import { Shared } from "./queue.js";
import type { Allocation, Queue, Work } from "./queue.js";
import { expandRecipe } from "./recipe.js";
import type { Recipes } from "./recipe.js";
import { checkTensors, shapeWord } from "./tensors.js";
import { logBinding } from "./validate.js";
import { maxCount } from "./views.js";
import type { Span } from "./views.js";

/** What one call builds, with all the steps of a recipe. */
export interface Batch extends Recipes {
  work: Work;
  temporary: (bytes: number) => Allocation;
  /** Where views are moved aside to. The queue is in order, so all the steps share this memory. */
  staging: Allocation[];
}

/** Past this many logs in one call, the launches of a variant share one. */
const mostLogs = 64;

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

/** Room for a copy of `span`. It grows by doubling, since a loop may ask for a little more each turn. */
function stagingFor({ staging, temporary }: Batch, slot: number, span: Span): Span {
  const bytes = roundUp(span.bits || 1, 128) / 8;
  let allocation = staging[slot];
  if (!allocation || allocation.value.size < bytes) {
    const doubled = Math.min(2 * (allocation?.value.size ?? 0), span.allocation.value.size);
    allocation = staging[slot] = temporary(Math.max(bytes, roundDown(doubled, 16)));
  }
  return { allocation, bit: 0, bits: span.bits };
}

/**
 * Moves the views that cannot be bound where they are into memory of their own, and returns the
 * commands that bring written ones back.
 */
function stage(batch: Batch, variant: Variant, operands: Operand[], aliases: Alias[]): Command[] {
  const device = batch.queue.backend.info;
  const after: Command[] = [];
  const bound = variant.bindings.map((index) => operands[index]).filter((each) => !!each);
  let slots = 0;
  for (const operand of bound) {
    const { span, view } = operand;
    if (!span || !view) continue;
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
    operand.span = stagingFor(batch, slots++, span);
    if (!span.bits) continue;
    batch.work.commands.push(copySpan(operand.span, span));
    // Only the elements come back, since the kernel may have written another view in their gaps.
    const { element, geometry } = view;
    if (operand.isWritten)
      after.push(copyElements(view, { element, geometry, span: operand.span }));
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

function bindLog({ work, temporary }: Batch, { messages }: Variant): Binding {
  const isShared = work.logs.length >= mostLogs;
  let log = isShared ? work.logs.findLast((each) => each.messages === messages) : undefined;
  if (!log) {
    const memory = temporary(logBytes).value;
    work.commands.push({ kind: "fill", memory, offset: 0, size: logHeaderBytes, pattern: 0 });
    work.logs.push((log = { memory, messages }));
  }
  return { memory: log.memory, offset: 0, size: logBytes };
}

function flattened({ instance }: Instance, grid: Triple): Triple {
  const count = grid[0] * grid[1] * grid[2];
  if (count <= maxCount) return [count, 1, 1];
  const exact = grid.reduce((product, size) => product * BigInt(size), 1n);
  return fail(
    "input",
    `the grid of '${instance}' has ${exact} work-items, which is more than a u32 can count`,
  );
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
    else if (source === "length") word = Math.min(operand?.view?.geometry.span ?? 0, maxCount);
    else if (source === "shape") word = operand?.tensor && shapeWord(operand.tensor, part);
    else if (source === "offset")
      word = (operand?.span?.bit ?? 0) % (device.limits.bindingAlignment * 8);
    else word = (source === "grid" ? grid : base)[index];
    words[slot] = word ?? 0;
  });
  return words;
}

/** Adds a launch to the batch's work. */
export function launch(
  batch: Batch,
  instance: Instance,
  operands: Operand[],
  givenGrid?: Triple,
): void {
  const { queue, work } = batch;
  const device = queue.backend.info;
  if (givenGrid && instance.isGridFixed) refuseGivenGrid(instance);
  const aligned = operands.every(({ span }) => !span || span.bit % 128 === 0);
  const given: Specialization = { aligned, aliases: [], forms: [], isSmall: false };
  if (instance.hasTensors) checkTensors(instance, operands, given);
  const scope = { operands, counters: [] };
  checkRequirements(instance, scope);
  let grid = givenGrid ?? defaultGrid(instance, scope);
  checkWorkItems(instance, grid);
  given.aliases = findAliases(instance, operands);
  const variant = chooseVariant(instance, device, given);
  if (typeof variant === "string") fail("unsupported", variant);
  if (variant.plan) {
    if (givenGrid) fail("input", `${instance.instance} runs in several passes, and takes no grid`);
    expandRecipe(batch, instance.instance, variant.plan, operands, (part, passed) => {
      launch(batch, part, passed);
    });
    return;
  }
  if (grid.includes(0)) return;
  if (variant.isFlat) grid = flattened(instance, grid);

  const program = programFor(queue, instance, variant);
  work.resources.push(program);
  for (const { span } of operands) if (span) work.resources.push(span.allocation);
  const after = stage(batch, variant, operands, given.aliases);
  const bindings = variant.bindings.map((index): Binding => {
    const operand = index === logBinding ? undefined : operands[index];
    return operand ? bind(operand, instance, device) : bindLog(batch, variant);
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
