// Has Tint, inside Dawn, compile each WGSL file named. Prints what it says; exits 1 on an error.

import { readFileSync } from "node:fs";
import process from "node:process";
import { create } from "webgpu";

// The null backend needs no driver, and has every feature.
const gpu = create(["backend=null"]);
const adapter = await gpu.requestAdapter();
const device = await adapter.requestDevice({ requiredFeatures: ["subgroups"] });

let status = 0;
for (const file of process.argv.slice(2)) {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code: readFileSync(file, "utf8") });
  for (const { lineNum, type, message } of (await module.getCompilationInfo()).messages)
    process.stdout.write(`${file}:${lineNum}: ${type}: ${message}\n`);
  if (await device.popErrorScope()) status = 1;
}
process.exit(status);
