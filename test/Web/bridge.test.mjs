// The Node host behind the native wasm and webgpu devices, as seen from the command line.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import * as support from "./support.mjs";

const source = join(support.scratch, "kernels.kc");
writeFileSync(
  source,
  `kernel endless(x: []mut u32) { while atomic_load(x[0]) == 0 {} }
   kernel set(x: []mut u32) { x[global_id(0)] = 7; }`,
);

/** A living process's parent, and the hundredths of a second that it has computed for. */
function inspect(pid) {
  try {
    const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
    return fields[0] === "Z" ? undefined : { parent: Number(fields[1]), ticks: Number(fields[11]) };
  } catch {
    return undefined;
  }
}

async function until(find) {
  for (let tries = 0; tries < 1200; tries++, await sleep(50)) {
    const found = find();
    if (found) return found;
  }
  assert.fail(`gave up waiting for ${find}`);
}

/** Starts the tool, and waits until its host is inside the kernel. */
async function startEndless(context) {
  const tool = spawn(support.tool, [
    "run",
    source,
    "--kernel",
    "endless",
    "--device",
    "wasm",
    "x=zeros:1",
  ]);
  context.after(() => tool.kill("SIGKILL"));
  const isHost = (pid) => inspect(pid)?.parent === tool.pid && inspect(pid)?.ticks > 40;
  const host = Number(await until(() => readdirSync("/proc").find(isHost)));
  context.after(() => inspect(host) && process.kill(host, "SIGKILL"));
  return { tool, host };
}

test("a killed host is a clear error", async (context) => {
  const { tool, host } = await startEndless(context);
  const [exit, errors] = [once(tool, "exit"), tool.stderr.toArray()];
  process.kill(host, "SIGKILL");
  assert.equal((await exit)[0], 3);
  assert.match((await errors).join(""), /Node host was killed by signal 9/);
});

test("a killed application leaves no host", async (context) => {
  const { tool, host } = await startEndless(context);
  tool.kill("SIGKILL");
  await until(() => !inspect(host));
});

test("a killed application leaves no browser, even one that is stuck", async (context) => {
  const [stuck, report] = ["stuck-browser", "report"].map((name) => join(support.scratch, name));
  const script = `#!/bin/sh
    for word; do profile=\${word#--user-data-dir=}; done
    echo "$$ $profile" >"$REPORT.part" && mv "$REPORT.part" "$REPORT"
    trap '' TERM HUP
    exec sleep 600`;
  writeFileSync(stuck, script, { mode: 0o755 });
  const words = ["run", source, "--kernel", "set", "--device", "wasm", "x=zeros:1"];
  const env = { ...process.env, KERNELC_BROWSER: stuck, REPORT: report };
  const tool = spawn(support.tool, words, { env, stdio: "ignore" });
  context.after(() => tool.kill("SIGKILL"));
  await until(() => existsSync(report));
  const [, browser, profile] = /(\d+) (.*)/.exec(readFileSync(report, "utf8"));
  context.after(() => inspect(browser) && process.kill(Number(browser), "SIGKILL"));
  assert.ok(inspect(browser) && existsSync(profile));

  tool.kill("SIGKILL");
  await until(() => !inspect(browser) && !existsSync(profile));
});

test("what is missing is named", () => {
  const missing = join(support.scratch, "missing");
  for (const [variable, device, pattern] of [
    ["KERNELC_NODE", "wasm", /cannot run '.*missing'/],
    ["KERNELC_BRIDGE", "wasm", /no host.mjs in .*missing/],
    ["KERNELC_BROWSER", "wasm", /'.*missing' exited with status 127/],
    ["KERNELC_DAWN", "webgpu", /Dawn is not at .*missing/],
  ]) {
    const words = ["run", source, "--kernel", "set", "--device", device, "x=zeros:1"];
    const env = { ...process.env, [variable]: missing };
    assert.throws(() => support.run(support.tool, words, { env }), { status: 3, stderr: pattern });
  }
});

test("code that a device rejects is an error, not zeros", { skip: support.needsChromium }, () => {
  const broken = join(support.scratch, "broken.kcb");
  writeFileSync(broken, support.breakCode(support.compileBundle(source, ["set"])));
  for (const device of ["wasm", "webgpu"]) {
    const words = ["run", broken, "--device", device, "x=zeros:1"];
    assert.throws(() => support.run(support.tool, words), {
      status: 3,
      stderr: /rejected the code of 'set'/,
    });
  }
});

test("both devices also run in a browser", { skip: support.needsChromium }, () => {
  for (const [device, isolated] of [
    ["wasm", "1"],
    ["webgpu", "0"],
  ]) {
    const words = ["run", source, "--kernel", "set", "--device", device, "x=zeros:3"];
    const env = {
      ...process.env,
      KERNELC_BROWSER: support.chromium,
      KERNELC_BROWSER_ISOLATED: isolated,
    };
    assert.match(support.run(support.tool, words, { env }), /\[7, 7, 7\]/);
  }
});
