// The cost of launching from JavaScript: a wasm launch against the size of its buffer, and a WebGPU
// graph against the same dispatches written by hand.
//
//   node utils/benchmarks/web.mjs [--json] [--bundle web.kcb]
//
// Run `npm run prepare` first. Without --bundle, the tool that KERNELC names compiles web.kc.

import { execFileSync } from "node:child_process";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";

import { loadBundle, openDevice } from "kernelc";

const rounds = 31;
const launches = 1000;

function compile() {
  const tool = process.env.KERNELC ?? join(import.meta.dirname, "../../build/bin/kernelc");
  const folder = mkdtempSync(join(tmpdir(), "kernelc-"));
  const [source, output] = [join(import.meta.dirname, "web.kc"), join(folder, "web.kcb")];
  try {
    execFileSync(tool, ["compile", source, "--target", "wasm,wgsl", "-o", output]);
    return readFileSync(output);
  } finally {
    rmSync(folder, { recursive: true });
  }
}

/** The median microseconds of each contender. They take turns, so that drift touches all alike. */
async function race(contenders) {
  const samples = contenders.map(() => []);
  for (let round = -5; round < rounds; round++) {
    for (const [index, contender] of contenders.entries()) {
      const start = performance.now();
      await contender();
      if (round >= 0) samples[index].push((performance.now() - start) * 1e3);
    }
  }
  return samples.map((times) => times.sort((a, b) => a - b)[rounds >> 1]);
}

async function wasmLaunch(bundle) {
  const device = await openDevice("wasm");
  const advance = (await loadBundle(device, bundle)).advance.with({ grid: 1 });
  const sizes = [2 ** 10, 2 ** 20, 2 ** 30];
  const times = await race(
    sizes.map((bytes) => {
      const x = device.allocate("u32", bytes / 4);
      return () => {
        for (let launch = 0; launch < launches; launch++) advance(x, launch);
        return device.finish();
      };
    }),
  );
  device.close();
  return sizes.map((bytes, index) => ({
    work: `wasm, one launch on ${bytes} bytes`,
    device: device.description,
    microseconds: times[index] / launches,
    ratio: times[index] / times[0],
  }));
}

/** One pipeline and one pass, with a bind group made beforehand for each launch's scalar. */
function recordByHand(gpuDevice, buffer) {
  const code = `@group(0) @binding(0) var<storage, read_write> x: array<u32>;
    @group(0) @binding(1) var<uniform> amount: u32;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      if id.x < arrayLength(&x) { x[id.x] += amount; }
    }`;
  const module = gpuDevice.createShaderModule({ code });
  const pipeline = gpuDevice.createComputePipeline({ layout: "auto", compute: { module } });
  const usage = GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST;
  const amounts = gpuDevice.createBuffer({ size: launches * 256, usage });
  const groups = Array.from({ length: launches }, (_, launch) => {
    gpuDevice.queue.writeBuffer(amounts, launch * 256, Uint32Array.of(launch));
    const resources = [{ buffer }, { buffer: amounts, offset: launch * 256, size: 4 }];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    return gpuDevice.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  });
  return () => {
    const encoder = gpuDevice.createCommandEncoder();
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    for (const group of groups) {
      pass.setBindGroup(0, group);
      pass.dispatchWorkgroups(buffer.size / 4 / 64);
    }
    pass.end();
    gpuDevice.queue.submit([encoder.finish()]);
    return gpuDevice.queue.onSubmittedWorkDone();
  };
}

async function webgpuGraph(bundle) {
  const { create, globals } = await import("webgpu");
  Object.assign(globalThis, globals, { navigator: { gpu: create([]) } });
  const adapter = await navigator.gpu.requestAdapter({ powerPreference: "high-performance" });
  if (!adapter) throw new Error("Dawn found no adapter; VK_ICD_FILENAMES can name a driver");
  const gpuDevice = await adapter.requestDevice();
  const device = await openDevice({ gpuDevice });
  const { advance } = await loadBundle(device, bundle);

  const usage = GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_SRC | GPUBufferUsage.COPY_DST;
  const theirs = gpuDevice.createBuffer({ size: 256, usage });
  const ours = device.allocate("u32", 64);
  const graph = device.record(() => {
    for (let launch = 0; launch < launches; launch++) advance(ours, launch);
  });
  const replay = () => {
    graph.launch();
    return device.finish();
  };
  const times = await race([recordByHand(gpuDevice, theirs), replay]);
  const results = [await ours.download(), await device.wrap(theirs, "u32").download()];
  if (!results[0][0] || results[0].join() !== results[1].join())
    throw new Error("the results differ");
  return ["by hand", "as a graph"].map((way, index) => ({
    work: `webgpu, ${launches} launches ${way}`,
    device: device.description,
    microseconds: times[index],
    ratio: times[index] / times[0],
  }));
}

const { values: flags } = parseArgs({
  options: { json: { type: "boolean" }, bundle: { type: "string" } },
});
const bundle = flags.bundle ? readFileSync(flags.bundle) : compile();
const rows = [...(await wasmLaunch(bundle)), ...(await webgpuGraph(bundle))];
if (flags.json) {
  console.log(JSON.stringify(rows, null, 2));
} else {
  console.log("| Work | Device | Median, µs | Ratio |\n|---|---|---|---|");
  for (const { work, device, microseconds, ratio } of rows) {
    console.log(`| ${work} | ${device} | ${microseconds.toFixed(2)} | ${ratio.toFixed(2)} |`);
  }
}
