// Turns a call of a kernel instance into commands, by the steps of docs/internals/abi.md.

import { roundDown, roundUp } from "./backend.js";
import type { BackendInfo, Binding, Command, Program, Triple } from "./backend.js";
import { copyCommand, overlap } from "./buffer.js";
import type { DeviceBuffer, Span } from "./buffer.js";
import { logBinding } from "./bundle.js";
import type { Alias, Instance, Variant } from "./bundle.js";
import { chooseVariant } from "./choose.js";
import { fail } from "./errors.js";
import { evaluate } from "./expression.js";
import type { Facts } from "./expression.js";
import { logBytes, logHeaderBytes } from "./messages.js";
import { Shared } from "./queue.js";
import type { Allocation, Queue, Work } from "./queue.js";
import { encodeValue, parseType } from "./types.js";

/** A checked argument. A value has no span. */
interface Operand {
  name: string;
  isWritten: boolean;
  span?: Span;
  length: number;
  bytes?: DataView;
}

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

let slab = new ArrayBuffer(0);
let slabUsed = 0;

/** An ArrayBuffer for each scalar would cost more than all the rest of a launch. */
function zeroedBytes(size: number): DataView {
  if (slabUsed + size > slab.byteLength) [slab, slabUsed] = [new ArrayBuffer(size + 8192), 0];
  slabUsed += size;
  return new DataView(slab, slabUsed - size, size);
}

function readOperands({ instance, parameters }: Instance, values: readonly unknown[]): Operand[] {
  return parameters.map(({ name, kind, type }, index) => {
    if (kind !== "value") {
      const { span, length } = values[index] as DeviceBuffer;
      return { name, isWritten: kind === "mutablebuffer", span, length };
    }
    const bytes = zeroedBytes(roundUp(type.bits, 64) / 8);
    encodeValue(type, values[index], bytes, 0, `${instance}: '${name}'`);
    return { name, isWritten: false, length: 0, bytes };
  });
}

function resolveGrid(instance: Instance, operands: Operand[], given: Triple | undefined): Triple {
  const facts: Facts = {
    valueOf: (index) => {
      const { bytes, length = 0 } = operands[index] ?? {};
      if (!bytes) return BigInt(length);
      const { name, bits } = instance.parameters[index]?.type ?? parseType("u32");
      const value = bytes.getBigUint64(0, true);
      return name.startsWith("i") ? BigInt.asIntN(bits, value) : value;
    },
    startBitOf: (index) => operands[index]?.span?.bit ?? 0,
  };
  for (const { condition, text } of instance.requirements) {
    if (!evaluate(condition, facts)) fail("input", `${instance.instance} requires ${text}`);
  }
  if (given) return given;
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
  return grid;
}

function findAliases(instance: Instance, operands: Operand[]): Alias[] {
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
      // An empty view has nothing to bind, and a page's GPUBuffer may lack the padding.
      !span.bits ||
      roundUp(span.bit + span.bits, 128) > span.allocation.value.size * 8;
    if (!mustMove) continue;
    operand.span = {
      allocation: temporary(roundUp(span.bits || 1, 128) / 8),
      bit: 0,
      bits: span.bits,
    };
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

/** The buffers among `values` are already known to suit the instance. */
export function launch(
  queue: Queue,
  instance: Instance,
  values: readonly unknown[],
  givenGrid: Triple | undefined,
): void {
  const device = queue.backend.info;
  const operands = readOperands(instance, values);
  const grid = resolveGrid(instance, operands, givenGrid);
  const aliases = findAliases(instance, operands);
  const aligned = operands.every(({ span }) => !span || span.bit % 128 === 0);
  const variant = chooseVariant(instance, device, aligned, aliases);
  if (typeof variant === "string") fail("unsupported", variant);
  if (grid.includes(0)) return;

  queue.run((work, temporary) => {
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
            groups: [
              Math.min(sizeX - x, step),
              Math.min(sizeY - y, step),
              Math.min(sizeZ - z, step),
            ],
          });
        }
      }
    }
    work.commands.push(...after);
  });
}
