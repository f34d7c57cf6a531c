// Holds the JavaScript runtime to the launches of test/Launches, which docs/internals/testing.md
// describes. test/Unit/Corpus.cpp does the same for the native one.

import assert from "node:assert/strict";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, test } from "node:test";

import { buildSync } from "esbuild";

import { root, scratch, withChecksum } from "./support.mjs";

// The package offers no way to open a device on a backend of one's own.
const outfile = join(scratch, "runtime.mjs");
buildSync({
  stdin: {
    contents: 'export { Device } from "./device.js"; export { loadBundle } from "./kernel.js";',
    resolveDir: join(root, "runtime/Web/src"),
  },
  bundle: true,
  format: "esm",
  outfile,
});
const { Device, loadBundle } = await import(outfile);

const folder = join(root, "test/Launches");
const read = (name) => JSON.parse(readFileSync(join(folder, name), "utf8"));
const devices = read("devices.json");
const memoryBytes = 1 << 20;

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
    this.commands.push(this[command.kind](command));
  }

  copy({ from, fromBit, to, toBit, bits }) {
    return `copy ${this.range(from, fromBit / 8, bits / 8)} to ${this.range(to, toBit / 8, bits / 8)}`;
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
  header.write("\x89KCB\r\n\x1a\n\x01", "latin1");
  header.writeBigUInt64LE(BigInt(32 + index.length), 16);
  header.writeBigUInt64LE(BigInt(index.length), 24);
  return withChecksum(Buffer.concat([header, index]));
}

function argumentsOf(device, given = []) {
  const memories = {};
  return given.map((value) => {
    if (typeof value === "string") return BigInt(value);
    if (value.bytes) return Uint8Array.from(value.bytes).buffer;
    if (!Array.isArray(value)) return value;
    const [name, type, begin, end] = value;
    memories[name] ??= device.allocate("u8", memoryBytes);
    memories[name].span.allocation.value.name = name;
    return memories[name].view(type).slice(begin, end);
  });
}

async function check(kernel, launch) {
  const backend = new RecordingBackend(devices[launch.device ?? "gpu"]);
  const device = new Device(backend, [], assert.fail);
  const bundle = bundleOf(edited(kernel, launch.edit));
  const values = argumentsOf(device, launch.arguments);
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

for (const file of readdirSync(folder).filter((name) => name !== "devices.json")) {
  describe(file, () => {
    for (const { kernel, cases } of read(file)) {
      for (const launch of cases) test(launch.name, () => check(kernel, launch));
    }
  });
}
