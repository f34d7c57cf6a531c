// The package in Node.

import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { gzipSync } from "node:zlib";

import { borrowedCases, cases, equal, fails, prepare } from "./cases.mjs";
import * as support from "./support.mjs";

const folder = support.buildPackage();
symlinkSync(join(support.root, "node_modules"), join(folder, "node_modules"));
writeFileSync(join(folder, "package.json"), '{"type": "module"}');
const kernelc = await import(join(folder, "node.js"));
const bundle = support.compileTestKernels();

async function runCases(context, options, chosen) {
  const given = await prepare(kernelc, options, bundle, support.breakCode(bundle));
  context.after(() => given.device.close());
  for (const [name, body] of Object.entries(chosen)) await context.test(name, () => body(given));
}

test("wasm on one thread", (context) => runCases(context, { device: "wasm", threads: 1 }, cases));
test("wasm on three threads", (context) =>
  runCases(context, { device: "wasm", threads: 3 }, cases));
test("webgpu", { skip: support.needsChromium }, (context) =>
  runCases(context, { device: "webgpu" }, cases),
);

let dawn;
test("webgpu on the caller's device", { skip: support.needsChromium }, async (context) => {
  process.env.VK_ICD_FILENAMES ??= "/usr/lib/chromium/vk_swiftshader_icd.json";
  dawn = (await import("webgpu")).create([]);
  const gpuDevice = await (await dawn.requestAdapter()).requestDevice();
  await runCases(context, { gpuDevice }, borrowedCases);
});

for (const [name, skip] of [
  ["wasm", false],
  ["webgpu", support.needsChromium],
]) {
  test(`a bundle of format 1 runs on ${name}`, { skip }, async (context) => {
    const stored = readFileSync(join(support.root, "test/Bundles/format1.kcb"));
    assert.equal(stored.readUInt32LE(8), 1);
    const device = await kernelc.openDevice(name);
    context.after(() => device.close());
    const kernels = await kernelc.loadBundle(device, stored);
    const y = device.allocate("u32", 3);
    kernels.scale_twice(device.upload(Uint32Array.of(9, 1, 2, 3)).slice(1, 4), y, 2);
    kernels.scale(y, y, 10);
    equal(await y.download(), [60, 120, 180]);
  });
}

test("a bad bundle is refused", async () => {
  const device = await kernelc.openDevice("wasm");
  const changed = (at, byte) => Buffer.from(bundle).fill(byte, at, at + 1);
  const refusals = [
    [Buffer.from("<!doctype html>"), /not a kernelc bundle.*doctype/],
    [new ArrayBuffer(0), /not a kernelc bundle/],
    [bundle.subarray(0, 5), /truncated/],
    [bundle.subarray(0, -1), /truncated/],
    [changed(8, 3), /format 3, newer/],
    [changed(bundle.length - 1, ~bundle.at(-1)), /checksum/],
    [support.withChecksum(changed(32, 0)), /corrupt/],
  ];
  for (const [bytes, pattern] of refusals) {
    await fails(() => kernelc.loadBundle(device, bytes), "input", pattern);
  }
  device.close();
  await fails(() => device.allocate("u8", 1), "input", /closed/);
  await fails(() => kernelc.openDevice("cuda"), "input", /no device 'cuda'/);
});

test("has() knows a device's features, and refuses a misspelt one", async (context) => {
  const device = await kernelc.openDevice("wasm");
  context.after(() => device.close());
  assert.equal(device.has("simd"), true);
  assert.equal(device.has("subgroups"), false);
  await fails(() => device.has("subgrups"), "input", /did you mean 'subgroups'/);
  await fails(() => device.has("wings"), "input", /the features are: int8, /);
});

test("closing ends a kernel that would not", async () => {
  const { device, kernels } = await prepare(kernelc, { device: "wasm", threads: 2 }, bundle);
  const x = device.allocate("u32", 4096);
  kernels.churn(x, 2 ** 32 - 1);
  const result = x.download();
  setTimeout(() => device.close(), 200);
  await fails(() => result, "device", /closed/);
});

test("every narrow float decodes to a number that encodes back", () => {
  const finite = { f16: 63488, bf16: 65280, f8e4m3: 254, f8e5m2: 248, f8e8m0: 255, f4e2m1: 16 };
  for (const [type, expected] of Object.entries(finite)) {
    let count = 0;
    for (let code = 0; code < 2 ** Number(/\d+/.exec(type)); code++) {
      const value = kernelc.decodeFloat(type, code);
      count += Number.isFinite(value);
      if (!Number.isNaN(value)) assert.equal(kernelc.encodeFloat(type, value), code);
    }
    assert.equal(count, expected, type);
  }
  // Through f32, this would round twice.
  assert.equal(kernelc.encodeFloat("bf16", 1 + 2 ** -8 + 2 ** -40), 0x3f81);
});

test("the browser's file imports nothing, and is under 36 kB gzipped", () => {
  const code = readFileSync(join(folder, "kernelc.js"));
  assert.doesNotMatch(code.toString(), /\bimport\b|\brequire\(/);
  assert.ok(gzipSync(code).length < 36000);
});
