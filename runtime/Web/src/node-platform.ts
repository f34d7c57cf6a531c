// Workers and WebGPU in Node, where the second is Dawn from the npm package `webgpu`.

import { existsSync } from "node:fs";
import { availableParallelism } from "node:os";
import { setImmediate } from "node:timers/promises";
import { Worker } from "node:worker_threads";

import { fail, messageOf } from "./errors.js";
import type { Platform } from "./platform.js";
import type { SpawnWorker } from "./wasm/pool.js";
import { requestAdapter } from "./webgpu/adapter.js";

export interface Dawn {
  create(flags: string[]): GPU;
}

/** Subgroup matrices are a draft that any release of Dawn may change, so the user must ask. */
export function wantsMatrices(): boolean {
  return process.env.KERNELC_SUBGROUP_MATRICES === "1";
}

function dawnFlags(): string[] {
  // Kernels check their own indices and write shared memory before they read it.
  const toggles = ["disable_robustness", "disable_workgroup_init"];
  // Without the second, Dawn hides f16 on NVIDIA's GPUs, and with it their matrices of floats.
  if (wantsMatrices()) toggles.push("allow_unsafe_apis", "vulkan_enable_f16_on_nvidia");
  return [
    `enable-dawn-features=${toggles.join(",")}`,
    // Otherwise timestamps are rounded, against timing attacks by web pages.
    "disable-dawn-features=timestamp_quantization",
    ...(process.platform === "linux" ? ["backend=vulkan"] : []),
  ];
}

const swiftShaderManifests = [
  "/usr/lib/chromium/vk_swiftshader_icd.json",
  "/usr/lib64/chromium-browser/vk_swiftshader_icd.json",
  "/opt/google/chrome/vk_swiftshader_icd.json",
];

export function mayHaveGPU(): boolean {
  return (
    process.platform !== "linux" || ["/dev/dri", "/dev/nvidiactl", "/dev/dxg"].some(existsSync)
  );
}

/** The Vulkan drivers to try, in order. `undefined` leaves the choice to the loader. */
function vulkanDrivers(): (string | undefined)[] {
  const software = swiftShaderManifests.find(existsSync);
  if (!software || process.env.VK_ICD_FILENAMES || process.env.VK_DRIVER_FILES) return [undefined];
  // Loading the system's drivers is slow, and in vain on a machine with no GPU.
  return mayHaveGPU() ? [undefined, software] : [software, undefined];
}

const spawnInNode: SpawnWorker = (source, onMessage, onError) => {
  const program = `(${source})(require("node:worker_threads").parentPort)`;
  // Flags such as --input-type would change how the text is read.
  const worker = new Worker(program, { eval: true, execArgv: [] });
  worker.on("message", onMessage).on("error", (error) => {
    onError(messageOf(error));
  });
  return {
    post: (mail) => {
      worker.postMessage(mail);
    },
    keepAlive: (wanted) => {
      if (wanted) worker.ref();
      else worker.unref();
    },
    terminate: () => void worker.terminate(),
  };
};

export function nodePlatform(loadDawn: () => Promise<Dawn>): Platform {
  // Dawn's objects must not outlive this one, so it is never let go.
  let instance: GPU | undefined;
  return {
    findAdapter: async () => {
      if (instance) return { gpu: instance, adapter: await requestAdapter(instance) };
      const dawn = await loadDawn();
      for (const driver of vulkanDrivers()) {
        // With one driver, Mesa's device-selection layer would only complain of the missing display.
        const settings = driver ? { VK_ICD_FILENAMES: driver, NODEVICE_SELECT: "1" } : {};
        const added = Object.entries(settings).filter(([name]) => !process.env[name]);
        Object.assign(process.env, Object.fromEntries(added));
        try {
          const gpu = dawn.create(dawnFlags());
          const adapter = await requestAdapter(gpu);
          if (adapter) return { gpu: (instance = gpu), adapter };
        } finally {
          for (const [name] of added) Reflect.deleteProperty(process.env, name);
        }
      }
      return fail(
        "unsupported",
        "Dawn found no driver that it accepts; without a GPU, install Chromium for its SwiftShader",
      );
    },
    cores: availableParallelism,
    workers: () => spawnInNode,
    yieldTurn: () => setImmediate(),
  };
}
