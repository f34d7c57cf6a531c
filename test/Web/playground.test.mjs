// `kernelc playground`: its server, and its page in headless Chromium. With SCREENSHOT=PATH, this
// also takes the picture that the README shows.

import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { request } from "node:http";
import { join } from "node:path";
import { after, test } from "node:test";

import * as support from "./support.mjs";

const server = spawn(support.tool, ["playground"], {
  cwd: support.scratch,
});
after(() => server.kill());
const [greeting] = await Promise.race([once(server.stdout, "data"), once(server, "exit")]);
const [url, port] = /http:\/\/127\.0\.0\.1:(\d+)\//.exec(greeting);

async function ask(path, { body, ...headers } = {}) {
  const method = body === undefined ? "GET" : "POST";
  const sent = request({ host: "127.0.0.1", port, path, method, headers }).end(body);
  const [response] = await once(sent, "response");
  return { status: response.statusCode, text: Buffer.concat(await response.toArray()).toString() };
}

const kernel = "kernel k(x: []mut u32) { x[global_id(0)] = 7; }";

test("it answers only its own page", async () => {
  const statusWith = async (headers) =>
    (await ask("/code?target=wgsl", { body: kernel, ...headers })).status;
  assert.equal(await statusWith({ origin: `http://127.0.0.1:${port}` }), 200);
  assert.equal(
    await statusWith({ host: `localhost:${port}`, origin: `http://localhost:${port}` }),
    200,
  );
  assert.equal(await statusWith({ origin: "https://other.example" }), 403);
  assert.equal(await statusWith({ origin: "null" }), 403);
  assert.equal(await statusWith({ host: `other.example:${port}` }), 403);
  assert.equal((await ask("/", { host: `other.example:${port}` })).status, 403);
});

test("it serves and imports no other file", async () => {
  const file = join(support.scratch, "private.kc");
  writeFileSync(file, "const SECRET = 12345;");
  for (const path of ["/private.kc", file, "/../host.mjs", "/%2e%2e/host.mjs"]) {
    assert.equal((await ask(path)).status, 404, path);
  }
  const importing = (path) => ask("/bundle?target=wgsl", { body: `import "${path}";\n${kernel}` });
  for (const path of ["private.kc", file, "std/../private.kc"]) {
    const { status, text } = await importing(path);
    assert.equal(status, 422, path);
    assert.match(text, /playground.kc:1:\d+: error/);
  }
  assert.equal((await importing("std/random.kc")).status, 200);
});

test("a taken port is an error", () => {
  assert.throws(
    () => support.run(support.tool, ["playground", "--port", port]),
    /cannot listen on port.*in use/,
  );
});

test("the page edits and runs kernels", { skip: support.needsChromium }, async (context) => {
  const browser = await support.launchBrowser();
  context.after(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1360, height: 760 } });
  page.setDefaultTimeout(120000);
  const errors = [];
  page.on("pageerror", (error) => errors.push(error.message));
  const devices = page.locator("#devices");
  const finished = () => page.getByRole("button", { name: "Run" }).waitFor();
  await page.goto(url);
  await devices.waitFor();

  await context.test("every example runs on every device", async () => {
    for (let index = 0; index < (await page.locator("#example option").count()); index++) {
      if (index) await page.selectOption("#example", { index });
      await finished();
      const results = await page.innerText("#results");
      assert.match(results, /wasm.*threads.*reference[^]*webgpu.*(same bits|differ)/);
      if (/^@fp\(exact\)/m.test(await page.inputValue("#source")))
        assert.match(results, /same bits/);
      if (index === 0 && process.env.SCREENSHOT)
        await page.screenshot({ path: process.env.SCREENSHOT });
    }
  });

  await context.test("an error shows at its place, and as text", async () => {
    await page.fill(
      "#source",
      'kernel k(y: []mut u32) {\n  y[0] = missing; // <img id="injected">\n}',
    );
    const line = page.locator(".line.error");
    assert.equal(await line.locator(".marked").innerText(), "missing");
    assert.match(await line.locator(".message").innerText(), /missing/);
    assert.match(await page.innerText("#diagnostics"), /<img id="injected">/);
    assert.equal(await page.locator("#injected").count(), 0);
  });

  await context.test("an edited kernel runs", async () => {
    await page.fill(
      "#source",
      "kernel k(x: []u32, y: []mut u32, a: u32) {\n  y[global_id(0)] = a * x[global_id(0)];\n}",
    );
    await page.fill("#arguments", "x=1,2,3 y=zeros:3 a=7");
    await page.click("#run");
    await finished();
    assert.match(
      await devices.innerText(),
      /webgpu.*same bits as wasm[^]*webgl.*same bits as wasm/,
    );
    const cells = await page.locator(".values td").allInnerTexts();
    assert.equal(cells.join(" "), "0 1 7 7 7 1 2 14 14 14 2 3 21 21 21");
  });

  await context.test("a kernel with tensors and a default runs", async () => {
    await page.fill(
      "#source",
      "kernel k(x: [n]u32, y: [m, n]mut u32, a: u32 = 10) {\n" +
        "  let (r, c) = position();\n  y[r, c] = a * r + x[c];\n}",
    );
    await page.fill("#arguments", "x=1,2,3 y=zeros:2x3");
    await page.click("#run");
    await finished();
    assert.match(await devices.innerText(), /webgpu.*same bits[^]*webgl.*same bits/);
    assert.match(await page.innerText("#results"), /y: \[2, 3\]u32/);
    const cells = await page.locator(".values td:nth-child(2)").allInnerTexts();
    assert.equal(cells.join(" "), "1 2 3 11 12 13");
  });

  await context.test("each tab has its target's code", async () => {
    const marks = {
      wgsl: "@compute",
      ptx: ".entry",
      spirv: "OpEntryPoint",
      opencl: "kernel void",
      ir: "kc.kernel",
    };
    for (const [name, hasText] of Object.entries(marks)) {
      await page.getByRole("tab", { name, exact: true }).click();
      await page.locator("#code", { hasText }).waitFor();
    }
  });

  await context.test("a kernel that never ends can be stopped", async () => {
    await page.fill("#source", "kernel k(y: []mut u32) { while atomic_load(y[0]) == 0 {} }");
    await page.fill("#arguments", "y=zeros:1");
    await Promise.all([page.waitForEvent("worker"), page.click("#run")]);
    await page.getByRole("button", { name: "Stop" }).click();
    assert.equal(await page.innerText("#results"), "Stopped.");
  });
  assert.deepEqual(errors, []);
});
