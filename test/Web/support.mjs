// What the JavaScript tests share: the tool, the built package, bundles and a browser.

import { execFileSync } from "node:child_process";
import { existsSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { extname, join, resolve } from "node:path";
import { crc32 } from "node:zlib";

import { buildSync } from "esbuild";

export const root = resolve(import.meta.dirname, "../..");
export const tool = resolve(process.env.KERNELC ?? join(root, "build/bin/kernelc"));
export const scratch = mkdtempSync(join(tmpdir(), "kernelc-web-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

export const chromium = process.env.KERNELC_CHROMIUM ?? "/usr/bin/chromium";

/** The `skip` of a test that needs Chromium or its SwiftShader. Under CI, its absence fails. */
export const needsChromium = !existsSync(chromium) && !process.env.CI && `there is no ${chromium}`;

export function run(program, words, options = {}) {
  return execFileSync(program, words, { encoding: "utf8", stdio: "pipe", ...options });
}

/** The first block of docs/javascript.md in a language that has `marker` in it. */
export function manualBlock(language, marker) {
  const manual = readFileSync(join(root, "docs/javascript.md"), "utf8");
  return [...manual.matchAll(/```(\w*)\n([^]*?)```/g)].find(
    ([, tag, text]) => tag === language && text.includes(marker),
  )[2];
}

/** Builds the package's JavaScript, and returns its folder. */
export function buildPackage() {
  const folder = join(scratch, "package");
  run(process.execPath, [join(root, "runtime/Web/build.mjs"), "package", folder]);
  return folder;
}

/** Imports `contents`, a module that may export what the package keeps to itself. */
export function importSources(contents) {
  const outfile = join(scratch, "sources.mjs");
  const stdin = { contents, resolveDir: join(root, "runtime/Web/src") };
  buildSync({ stdin, bundle: true, format: "esm", outfile });
  return import(outfile);
}

export function compileBundle(source, instances, targets = "wasm,wgsl") {
  const output = join(scratch, "kernels.kcb");
  const picks = instances.flatMap((instance) => ["--instance", instance]);
  run(tool, ["compile", source, "--target", targets, "-o", output, ...picks]);
  return readFileSync(output);
}

export function compileTestKernels() {
  const narrowFloats = ["f16", "bf16", "f8e4m3", "f8e5m2", "f8e8m0", "f4e2m1"];
  return compileBundle(join(import.meta.dirname, "kernels.kc"), [
    ...narrowFloats.map((type) => `narrow<${type}>`),
    ..."quantize<f32,bf16> add<u8> add<u32> increase<1> increase<10> reverse split".split(" "),
    ..."unpack positions count_groups churn talk nine report_turns".split(" "),
  ]);
}

export function withChecksum(bundle) {
  bundle.writeUInt32LE(crc32(bundle.subarray(16)), 12);
  return bundle;
}

/** A valid bundle in which no code is. */
export function breakCode(bundle) {
  return withChecksum(Buffer.from(bundle).fill("?", 32 + Number(bundle.readBigUInt64LE(24))));
}

export async function launchBrowser() {
  const { chromium: launcher } = await import("playwright-core");
  return launcher.launch({
    executablePath: chromium,
    args: [
      "--enable-unsafe-webgpu",
      "--use-webgpu-adapter=swiftshader",
      "--use-angle=swiftshader",
      "--enable-unsafe-swiftshader",
    ],
  });
}

/** Serves `find(path)` on loopback, with or without cross-origin isolation. */
export async function serve(find, isolated) {
  const types = { ".js": "text/javascript", ".mjs": "text/javascript", "": "text/html" };
  const server = createServer((request, response) => {
    const body = find(request.url);
    response.writeHead(body === undefined ? 404 : 200, {
      "Content-Type": types[extname(request.url)] ?? "application/octet-stream",
      ...(isolated && {
        "Cross-Origin-Opener-Policy": "same-origin",
        "Cross-Origin-Embedder-Policy": "require-corp",
      }),
    });
    response.end(body);
  });
  await new Promise((listening) => server.listen(0, "127.0.0.1", listening));
  return {
    url: `http://127.0.0.1:${server.address().port}/`,
    close: () => server.close().closeAllConnections(),
  };
}
