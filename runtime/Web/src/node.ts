// The package's entry point in Node.

import { fail, messageOf } from "./errors.js";
import { nodePlatform } from "./node-platform.js";
import { platform } from "./platform.js";

export * from "./index.js";

Object.assign(
  platform,
  nodePlatform(() =>
    import("webgpu").catch((error: unknown) =>
      fail("unsupported", `WebGPU in Node needs the npm package 'webgpu': ${messageOf(error)}`),
    ),
  ),
);
