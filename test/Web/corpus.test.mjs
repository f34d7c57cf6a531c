// Holds the JavaScript runtime to the launches of test/Launches, which docs/internals/testing.md
// describes. test/Unit/Corpus.cpp does the same for the native one.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { seeded } from "./cases.mjs";
import { importSources, root, withChecksum } from "./support.mjs";

// The package offers no way to open a device on a backend of one's own.
const { Device, forEachRun, loadBundle } = await importSources(
  'export * from "./device.js"; export * from "./copies.js"; export * from "./kernel.js";',
);

const folder = join(root, "test/Launches");
const read = (name) => JSON.parse(readFileSync(join(folder, name), "utf8"));
const devices = read("devices.json");

/** Runs nothing, and writes down each command. */
class RecordingBackend {
  commands = [];
  temporaries = 0;

  constructor(description) {
    this.info = { name: "recorder", ...description };
  }

  allocate = (size) => ({ size, free() {} });
  load = ({ entry }) => ({ entry, free() {} });
  read = async (memory, offset, size) => new Uint8Array(size);

  range(memory, offset, size) {
    memory.name ??= `temp${this.temporaries++}`;
    return `${memory.name} ${offset}..${offset + size}`;
  }

  submit(command) {
    this.commands.push(...[this[command.kind](command)].flat());
  }

  /** A line for each run. */
  copy(copy) {
    const [{ from, to, bits }, lines] = [copy, []];
    forEachRun(copy, 8, (target, source) => {
      lines.push(
        `copy ${this.range(from, source, bits / 8)} to ${this.range(to, target, bits / 8)}`,
      );
    });
    return lines;
  }

  fill({ memory, offset, size, pattern }) {
    return `fill ${this.range(memory, offset, size)} with ${pattern}`;
  }

  dispatch({ program, groups, bindings, words }) {
    const ranges = bindings.map(({ memory, offset, size }) => this.range(memory, offset, size));
    return `${program.entry} ${groups.join("x")} (${ranges.join(", ")}) [${words.join(", ")}]`;
  }
}

function edited(original, edits = {}) {
  const kernel = structuredClone(original);
  for (const [pointer, value] of Object.entries(edits)) {
    const keys = pointer.split("/").slice(1);
    const last = keys.pop();
    keys.reduce((object, key) => (object[key] ??= {}), kernel)[last] = value;
  }
  return kernel;
}

/** One with no code. */
function bundleOf(kernel) {
  const index = Buffer.from(JSON.stringify({ kernels: [kernel] }));
  const header = Buffer.alloc(32);
  header.write("\x89KCB\r\n\x1a\n\x02", "latin1");
  header.writeBigUInt64LE(BigInt(32 + index.length), 16);
  header.writeBigUInt64LE(BigInt(index.length), 24);
  return withChecksum(Buffer.concat([header, index]));
}

function argumentsOf(device, { arguments: given = [], memoryBytes = 1 << 20 }) {
  const memories = {};
  return given.map((value) => {
    if (value === null) return undefined;
    if (typeof value === "string") return BigInt(value);
    if (value.bytes) return Uint8Array.from(value.bytes).buffer;
    if (!Array.isArray(value)) return value;
    const [name, type, begin, endOrShape, strides] = value;
    memories[name] ??= device.allocate("u8", [16, memoryBytes / 16]).reshape([memoryBytes]);
    memories[name].span.allocation.value.name = name;
    const whole = memories[name].view(type);
    if (!Array.isArray(endOrShape)) return whole.slice(begin, endOrShape);
    const dense = endOrShape.map((_, d) => endOrShape.slice(d + 1).reduce((a, b) => a * b, 1));
    return whole.strided(begin, endOrShape, strides ?? dense);
  });
}

async function check(kernel, launch) {
  const backend = new RecordingBackend(devices[launch.device ?? "gpu"]);
  const device = new Device(backend, [], assert.fail);
  const bundle = bundleOf(edited(kernel, launch.edit));
  const values = argumentsOf(device, launch);
  const { generics, mode, grid } = launch;
  let kernels, refusal;
  try {
    kernels = await loadBundle(device, bundle);
    kernels[kernel.name].with({ generics, mode, grid })(...values);
  } catch (error) {
    if (!launch.error || error.name !== "KernelcError") throw error;
    refusal = error.kind === "input" ? (kernels ? "argument" : "bundle") : error.kind;
    for (const part of launch.mentions ?? [])
      assert.ok(error.message.includes(part), error.message);
  }
  assert.equal(refusal, launch.error);
  assert.deepEqual(backend.commands, launch.commands ?? []);
}

const files = readdirSync(folder).filter((name) => name !== "devices.json");

for (const file of files) {
  describe(file, () => {
    for (const { kernel, cases } of read(file)) {
      for (const launch of cases) test(launch.name, () => check(kernel, launch));
    }
  });
}

/** The pointer to everything within a value. */
function pointersInto(value, pointer = "") {
  if (typeof value !== "object" || !value) return [];
  return Object.entries(value).flatMap(([key, member]) => [
    `${pointer}/${key}`,
    ...pointersInto(member, `${pointer}/${key}`),
  ]);
}

/** Gives the kind of the refusal, if there is one. Any other failure is thrown. */
async function attempt(kernel, launch) {
  const device = new Device(new RecordingBackend(devices[launch.device ?? "gpu"]), [], () => {});
  try {
    const kernels = Object.values(await loadBundle(device, bundleOf(kernel)));
    for (const each of kernels) each(...argumentsOf(device, launch));
  } catch (error) {
    if (error.name === "KernelcError") return error.kind;
    throw new Error(JSON.stringify(kernel), { cause: error });
  }
}

test("a damaged index is refused or launched, and never crashes", async () => {
  const random = seeded(7);
  const pick = (list) => list[random(list.length)];
  const junk = [null, true, -1, 0, 1, 2, 7, 0.5, "", "length", "f32", [], {}, [[]], [null], [0, 1]];
  junk.push(["param", 0], ["counter", 0], ["size", 0, 1], ["fneg", 0], ["transpose", ["param", 0]]);
  const launches = files
    .flatMap(read)
    .flatMap(({ kernel, cases }) => cases.map((launch) => [kernel, launch]))
    .filter(([, { commands, name }]) => commands?.length && !name.includes("as many steps"));
  const outcomes = new Set();
  for (let round = 0; round < 3000; round++) {
    const [original, launch] = pick(launches);
    const kernel = edited(original, launch.edit);
    outcomes.add(
      await attempt(edited(kernel, { [pick(pointersInto(kernel))]: pick(junk) }), launch),
    );
  }
  assert.deepEqual(outcomes, new Set([undefined, "input", "unsupported"]));
});

test("what nests too deep is refused, and recipes that fan out end", async () => {
  const signature = { name: "k", grid: [1] };
  const recipeOf = (part) => ({
    signature,
    variants: [{ target: "wgsl", plan: { steps: Array(20).fill({ part: "k", condition: 0 }) } }],
    parts: [part],
  });
  const nest = (depth, inner, wrap) => (depth ? nest(depth - 1, wrap(inner), wrap) : inner);
  const leaf = { signature, variants: [{ target: "wgsl" }] };
  const outcomeOf = (instance) => attempt({ name: "k", instances: [instance] }, {});
  const withGrid = (size) => ({ ...leaf, signature: { ...signature, grid: [size] } });
  const complement = (inner) => ["~", inner];
  assert.equal(await outcomeOf(nest(16, leaf, recipeOf)), undefined);
  assert.equal(await outcomeOf(nest(30, leaf, recipeOf)), "input");
  assert.equal(await outcomeOf(withGrid(nest(512, 1, complement))), undefined);
  assert.equal(await outcomeOf(withGrid(nest(514, 1, complement))), "input");
});
