// What differs between a page and Node.

import type { Backend } from "./backend.js";
import { fail } from "./errors.js";
import { WasmBackend } from "./wasm/backend.js";
import type { SpawnWorker } from "./wasm/pool.js";
import { WebGLBackend } from "./webgl/backend.js";
import { describe, requestAdapter, requestDevice } from "./webgpu/adapter.js";
import { WebGPUBackend } from "./webgpu/backend.js";
import { matrixFeatures } from "./webgpu/matrices.js";

export interface Platform {
  findAdapter: () => Promise<{ gpu: GPU; adapter: GPUAdapter | null }>;
  cores: () => number;
  /** Gives nothing where memory cannot be shared. */
  workers: () => SpawnWorker | undefined;
  yieldTurn: () => Promise<void>;
}

export interface BackendOptions {
  gpuDevice?: GPUDevice | undefined;
  threads?: number | undefined;
  dedicated?: boolean;
  /** Whether to use subgroup matrices where the adapter offers them. */
  matrices?: boolean;
}

const page = globalThis as { navigator?: Partial<Navigator>; crossOriginIsolated?: boolean };

const spawnInPage: SpawnWorker = (source, onMessage, onError) => {
  const url = URL.createObjectURL(new Blob([`(${source})(self)`], { type: "text/javascript" }));
  const worker = new Worker(url);
  worker.onmessage = ({ data }: MessageEvent<number>): void => {
    onMessage(data);
  };
  worker.onerror = (event): void => {
    onError(event.message);
  };
  return {
    post: (mail) => {
      worker.postMessage(mail);
    },
    keepAlive: () => undefined,
    terminate: () => {
      worker.terminate();
      URL.revokeObjectURL(url);
    },
  };
};

/** A page's, until node.ts replaces the members. */
export const platform: Platform = {
  findAdapter: async () => {
    const gpu =
      page.navigator?.gpu ?? fail("unsupported", "this browser or insecure page has no WebGPU");
    return { gpu, adapter: await requestAdapter(gpu) };
  },
  cores: () => page.navigator?.hardwareConcurrency ?? 1,
  workers: () => (page.crossOriginIsolated ? spawnInPage : undefined),
  // Unlike a timer, a message is neither clamped to 4 ms nor throttled in a hidden tab.
  yieldTurn: () =>
    new Promise((resolve) => {
      const { port1, port2 } = new MessageChannel();
      port1.onmessage = (): void => {
        port1.close();
        resolve();
      };
      port2.postMessage(0);
    }),
};

/** Every device, fastest first. */
export const backends = {
  async webgpu({ gpuDevice, matrices = true }: BackendOptions): Promise<Backend> {
    const { gpu, adapter } = gpuDevice
      ? { gpu: page.navigator?.gpu, adapter: null }
      : await platform.findAdapter();
    const device = gpuDevice ?? (await requestDevice(adapter, matrices));
    // In Node, only the adapter's own description lists its matrices.
    const shapes = await matrixFeatures(device, adapter?.info ?? device.adapterInfo);
    return new WebGPUBackend(device, describe(device, gpu, shapes), !!gpuDevice);
  },

  wasm({ threads, dedicated = false }: BackendOptions): Promise<Backend> {
    // A module with one function, whose result is a v128.
    const probe = Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, 1, 5, 1, 96, 0, 1, 123);
    if (typeof WebAssembly !== "object" || !WebAssembly.validate(probe)) {
      fail("unsupported", "this engine has no WebAssembly SIMD");
    }
    const { cores, workers, yieldTurn } = platform;
    const options = { threads: threads || cores(), spawn: workers(), dedicated, yieldTurn };
    return Promise.resolve(new WasmBackend(options));
  },

  webgl(): Promise<Backend> {
    return Promise.resolve(new WebGLBackend(platform.yieldTurn));
  },
};
