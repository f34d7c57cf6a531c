// The package as users get it: from `npm pack` and from a git URL, in a fresh project. The program
// is the first example of docs/javascript.md, run in Node and built by Vite for Chromium.

import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { appendFileSync, cpSync, existsSync, mkdirSync, readFileSync } from "node:fs";
import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { launchBrowser, manualBlock as block, needsChromium } from "./support.mjs";
import { root, run, scratch, serve, tool } from "./support.mjs";

const npm = (cwd, ...words) => run("npm", [...words, "--prefer-offline", "--no-audit"], { cwd });

/** The files of the package, as a repository of their own, so that uncommitted work is tested. */
function copySources(name) {
  const folder = join(scratch, name);
  for (const path of [
    "package.json",
    "package-lock.json",
    "tsconfig.json",
    ".gitignore",
    "runtime/Web",
  ]) {
    cpSync(join(root, path), join(folder, path), {
      recursive: true,
      filter: (file) => !file.endsWith("/dist"),
    });
  }
  return folder;
}

const sources = {
  // As in a fresh clone, nothing is installed there yet.
  "npm pack"() {
    const folder = copySources("packed");
    return join(folder, npm(folder, "pack", "--silent").trim().split("\n").at(-1));
  },

  "a git URL"() {
    const cwd = copySources("cloned");
    const git = (...words) =>
      run("git", ["-c", "user.name=test", "-c", "user.email=test@example.invalid", ...words], {
        cwd,
      });
    git("init");
    git("add", ".");
    git("commit", "--no-gpg-sign", "-m", "The package");
    return `git+file://${cwd}`;
  },
};

test("a bundled package brings its notice, and the build fails without one", () => {
  const cwd = copySources("noticed");
  const library = join(cwd, "node_modules/@scope/padding");
  mkdirSync(library, { recursive: true });
  symlinkSync(join(root, "node_modules/esbuild"), join(cwd, "node_modules/esbuild"));
  writeFileSync(join(library, "package.json"), '{"name": "@scope/padding", "version": "1.2.3"}');
  writeFileSync(join(library, "index.js"), "export const width = 4;");
  appendFileSync(join(cwd, "runtime/Web/src/index.ts"), 'export * from "@scope/padding";');
  const build = () =>
    spawnSync(process.execPath, ["runtime/Web/build.mjs", "package", "dist"], { cwd });

  const refused = build();
  assert.equal(refused.status, 1);
  assert.match(String(refused.stderr), /@scope\/padding is bundled, and has no licence file/);

  writeFileSync(join(library, "LICENSE.md"), "Keep this line.");
  assert.equal(build().status, 0);
  const notices = readFileSync(join(cwd, "dist/SCRIPT-NOTICES.txt"), "utf8");
  assert.match(notices, /@scope\/padding 1\.2\.3\n=+\n\nKeep this line\./);
});

const skips = {
  "a git URL":
    !process.env.KERNELC_TEST_FULL && "it installs the build tools again; set KERNELC_TEST_FULL=1",
};

for (const [name, makeSource] of Object.entries(sources)) {
  test(`from ${name}`, { skip: skips[name] }, async (context) => {
    const project = join(scratch, name.replaceAll(" ", "-"));
    const write = (path, text) => writeFileSync(join(project, path), text);
    mkdirSync(join(project, "public"), { recursive: true });
    write("package.json", '{"type": "module", "private": true}');
    write("quantize.kc", block("kc", "kernel quantize"));
    npm(project, "install", makeSource(), "vite@8");
    const env = { ...process.env, PATH: `${join(tool, "..")}:${process.env.PATH}` };
    run("sh", ["-ec", block("sh", "kernelc compile")], { cwd: project, env });
    const program = block("ts", "loadBundle<Kernels>");

    await context.test("it says what it bundles", () => {
      const path = join(project, "node_modules/kernelc/runtime/Web/dist/SCRIPT-NOTICES.txt");
      assert.match(readFileSync(path, "utf8"), /^kernelc's scripts hold/);
    });

    await context.test("its declarations check a call", () => {
      write("main.ts", program);
      write(
        "wrong.ts",
        `${program}\n// @ts-expect-error\nquantize(y, y, 0.5);\nconst sure: Uint16Array = bits;`,
      );
      const flags = "--strict --noEmit --target es2022 --module esnext --moduleResolution bundler";
      run(join(root, "node_modules/.bin/tsc"), [...flags.split(" "), "wrong.ts"], { cwd: project });
    });

    await context.test("in Node", () => {
      write("main.mjs", block("js", "readFile"));
      assert.match(
        run(process.execPath, ["main.mjs"], { cwd: project }),
        /^wasm .*\[ 16128, 16256, 16320 \]/,
      );
    });

    await context.test("in a page that Vite built", { skip: needsChromium }, async (inner) => {
      write("index.html", '<!doctype html><script type="module" src="/main.ts"></script>');
      run(join(project, "node_modules/.bin/vite"), ["build"], { cwd: project });
      const find = (path) => {
        const file = join(project, "dist", path === "/" ? "index.html" : path);
        return existsSync(file) ? readFileSync(file) : undefined;
      };
      const [server, browser] = [await serve(find, true), await launchBrowser()];
      inner.after(() => browser.close().then(server.close));
      const page = await browser.newPage();
      const isResult = (message) => message.type() === "log";
      const [message] = await Promise.all([
        page.waitForEvent("console", isResult),
        page.goto(server.url),
      ]);
      assert.equal(message.text(), "wasm 0.5,1,1.5");
      // The workers' code has survived being bundled again.
      assert.equal(
        page.workers().length > 0,
        await page.evaluate(() => navigator.hardwareConcurrency > 1),
      );
    });
  });
}
