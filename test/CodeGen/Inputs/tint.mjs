// Has Tint, inside Dawn, compile each WGSL file named. Prints what it says; exits 1 on an error.
// With --matrices first, it accepts subgroup matrices too.

import { readFileSync } from "node:fs";
import process from "node:process";
import { create } from "webgpu";

const matrices = process.argv[2] === "--matrices";
const flags = matrices ? ["enable-dawn-features=allow_unsafe_apis"] : [];
const features = matrices ? ["shader-f16", "chromium-experimental-subgroup-matrix"] : [];

// The null backend needs no driver, and has every feature.
const gpu = create(["backend=null", ...flags]);
const adapter = await gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups", ...features] });

let status = 0;
for (const file of process.argv.slice(matrices ? 3 : 2)) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: readFileSync(file, "utf8") });
  for (const { lineNum, type, message } of (await module.getCompilationInfo()).messages)
    process.stdout.write(`${file}:${lineNum}: ${type}: ${message}\n`);
  if (await device.popErrorScope()) status = 1;
}
process.exit(status);
