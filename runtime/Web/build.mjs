// Bundles the TypeScript. tsc checks the types and writes the declarations.
//
//   node build.mjs package FOLDER    the npm package's two entry points
//   node build.mjs share FOLDER      the bridge's host, Dawn and the playground's page

import { constants, copyFileSync, existsSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import process from "node:process";
import { fileURLToPath } from "node:url";

import { buildSync } from "esbuild";

import { notices } from "./notices.mjs";

const root = fileURLToPath(new URL("../..", import.meta.url));
const [what, folder] = process.argv.slice(2);

/** Files are replaced, never rewritten, since a running host may have them open. */
function produce(name, write) {
  const path = join(folder, name);
  write(`${path}.new`);
  renameSync(`${path}.new`, path);
}

/** Every file that went into a script. */
const inputs = [];

function bundle(source, name, options) {
  const common = { bundle: true, format: "esm", target: "es2022", absWorkingDir: root };
  produce(name, (path) => {
    const files = { entryPoints: [source], outfile: resolve(path), metafile: true };
    inputs.push(...Object.keys(buildSync({ ...common, ...files, ...options }).metafile.inputs));
  });
}

if (what === "package") {
  rmSync(folder, { recursive: true, force: true });
  bundle("runtime/Web/src/index.ts", "kernelc.js", { minify: true });
  bundle("runtime/Web/src/node.ts", "node.js", { platform: "node", external: ["webgpu"] });
} else {
  const page = "tools/playground";
  bundle(`${page}/main.ts`, "playground/playground.js", { loader: { ".kc": "text" } });
  for (const name of ["index.html", "playground.css"]) {
    produce(`playground/${name}`, (path) => copyFileSync(join(root, page, name), path));
  }
  const build = `${process.platform}-${process.platform === "darwin" ? "universal" : process.arch}`;
  const dawn = join(root, "node_modules/webgpu/dist", build, "dawn.node");
  if (existsSync(dawn)) {
    produce("dawn.node", (path) => copyFileSync(dawn, path, constants.COPYFILE_FICLONE));
  }
  bundle("runtime/Drivers/Bridge/page.ts", "page.js");
  // Last, since the build takes this file to mean that all are there.
  bundle("runtime/Drivers/Bridge/host.ts", "host.mjs", { platform: "node" });
}
produce("SCRIPT-NOTICES.txt", (path) => writeFileSync(path, notices(root, inputs)));
