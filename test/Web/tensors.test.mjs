// Strided views, tensors and recipes with loops: in Node, and for WebGL in Chromium.

import assert from "node:assert/strict";
import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { format } from "node:util";

import * as support from "./support.mjs";
import { tensorCases } from "./tensor-cases.mjs";

const folder = support.buildPackage();
symlinkSync(join(support.root, "node_modules"), join(folder, "node_modules"));
writeFileSync(join(folder, "package.json"), '{"type": "module"}');
const { loadBundle, openDevice } = await import(join(folder, "node.js"));
const source = join(import.meta.dirname, "tensors.kc");

for (const name of ["wasm", "webgpu"]) {
  test(name, { skip: name === "webgpu" && support.needsChromium }, async (context) => {
    const bundle = support.compileBundle(source, [], { wasm: "wasm", webgpu: "wgsl" }[name]);
    const device = await openDevice({ device: name, bundle });
    context.after(() => device.close());
    const kernels = await loadBundle(device, bundle);
    for (const [title, body] of Object.entries(tensorCases)) {
      await context.test(title, () => body({ device, kernels }));
    }
  });
}

test("webgl", { skip: support.needsChromium }, async (context) => {
  const files = {
    "/": "<!doctype html><title>kernelc</title>",
    "/kernelc.js": readFileSync(join(folder, "kernelc.js")),
    "/cases.mjs": readFileSync(join(import.meta.dirname, "cases.mjs")),
    "/tensor-cases.mjs": readFileSync(join(import.meta.dirname, "tensor-cases.mjs")),
    "/tensors.kcb": support.compileBundle(source, [], "webgl"),
  };
  const server = await support.serve((path) => files[path], false);
  const browser = await support.launchBrowser();
  context.after(() => browser.close().then(server.close));
  const page = await browser.newPage();
  await page.goto(server.url);
  await page.evaluate(async () => {
    const kernelc = await import("/kernelc.js");
    const bundle = await (await fetch("/tensors.kcb")).arrayBuffer();
    const device = await kernelc.openDevice({ device: "webgl", bundle });
    window.given = { device, kernels: await kernelc.loadBundle(device, bundle) };
    window.suite = await import("/tensor-cases.mjs");
  });
  for (const title of Object.keys(tensorCases)) {
    await context.test(title, () =>
      page.evaluate((title) => window.suite.tensorCases[title](window.given), title),
    );
  }
});

test("the manual's example prints what it says", async (context) => {
  const path = join(support.scratch, "bias.kc");
  writeFileSync(path, support.manualBlock("kc", "kernel add_bias"));
  const device = await openDevice("wasm");
  context.after(() => device.close());
  const program = support.manualBlock("js", "add_bias");
  const names = ["loadBundle", "device", "bundle", "console"];
  const example = new Function(...names, `return (async () => {${program}})();`);
  let printed;
  const log = (...values) => (printed = format(...values));
  await example(loadBundle, device, support.compileBundle(path, [], "wasm"), { log });
  assert.equal(printed, /\/\/ (.*)/.exec(program)[1]);
});
