// The Node process behind a bridge driver. It holds the device itself, or relays to a browser.
//
//   node host.mjs DEVICE THREADS      with the driver's socket as descriptor 3

import { existsSync } from "node:fs";
import { Socket } from "node:net";
import { resolve } from "node:path";
import { fileURLToPath } from "node:url";

import { fail } from "../../Web/src/errors.js";
import { nodePlatform, wantsMatrices } from "../../Web/src/node-platform.js";
import type { Dawn } from "../../Web/src/node-platform.js";
import { backends, platform } from "../../Web/src/platform.js";
import { BrowserRelay } from "./browser.js";
import { refuse, Server } from "./server.js";
import type { Send } from "./server.js";

function loadDawn(): Promise<Dawn> {
  const path = process.env.KERNELC_DAWN || fileURLToPath(new URL("dawn.node", import.meta.url));
  if (!existsSync(path)) {
    fail(
      "unsupported",
      `Dawn is not at ${path}; set KERNELC_DAWN to npm package webgpu's dawn.node`,
    );
  }
  const addon = { exports: {} };
  process.dlopen(addon, resolve(path));
  return Promise.resolve(addon.exports as Dawn);
}

/** `receive` says how many bytes it took. The rest wait in place, in a buffer that grows to fit. */
function connect(receive: (data: Uint8Array) => number): Socket {
  let buffer = Buffer.allocUnsafe(4 << 20);
  let filled = 0;
  const callback = (received: number): boolean => {
    filled += received;
    const taken = receive(buffer.subarray(0, filled));
    if (taken) buffer.copyWithin(0, taken, filled);
    filled -= taken;
    if (filled === buffer.length) buffer = Buffer.concat([buffer], filled * 2);
    return true;
  };
  const options = { fd: 3, onread: { buffer: () => buffer.subarray(filled), callback } };
  return new Socket(options).on("close", () => process.exit(0)).on("error", () => process.exit(1));
}

let receiver: Server | BrowserRelay | undefined;
const socket = connect((data) => receiver?.receive(data) ?? 0);

const send: Send = (header, payload) => {
  socket.cork();
  socket.write(header);
  socket.write(payload);
  socket.uncork();
};

try {
  const [device, threads] = process.argv.slice(2) as [keyof typeof backends, string];
  const browser = process.env.KERNELC_BROWSER || (device === "webgl" && "chromium");
  if (browser) {
    const isolated = process.env.KERNELC_BROWSER_ISOLATED !== "0";
    // This browser has its unsafe features on, whether or not the user wants them.
    const query = { device, threads, matrices: String(wantsMatrices()) };
    receiver = new BrowserRelay(browser, query, isolated, socket);
  } else {
    Object.assign(platform, nodePlatform(loadDawn));
    const backend = await backends[device]({ threads: Number(threads), dedicated: true });
    receiver = new Server(backend, send);
  }
} catch (error) {
  refuse(send, error);
}
