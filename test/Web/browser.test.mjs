// The package in headless Chromium, on pages with and without cross-origin isolation.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { after, before, describe, test } from "node:test";

import { borrowedCases, cases } from "./cases.mjs";
import * as support from "./support.mjs";

describe("in Chromium", { skip: support.needsChromium }, () => {
  let browser, files;
  before(async () => {
    const bundle = support.compileTestKernels();
    files = {
      "/": "<!doctype html><title>kernelc</title>",
      "/kernelc.js": readFileSync(join(support.buildPackage(), "kernelc.js")),
      "/cases.mjs": readFileSync(join(import.meta.dirname, "cases.mjs")),
      "/kernels.kcb": bundle,
      "/broken.kcb": support.breakCode(bundle),
    };
    browser = await support.launchBrowser();
  });
  after(() => browser?.close());

  async function openPage(context, isolated) {
    const server = await support.serve((path) => files[path], isolated);
    const page = await browser.newPage();
    context.after(() => page.close().then(server.close));
    await page.goto(server.url);
    await page.evaluate(async () => {
      const load = async (path) => (await fetch(path)).arrayBuffer();
      const [kernelc, suite] = [await import("/kernelc.js"), await import("/cases.mjs")];
      const bundles = [await load("/kernels.kcb"), await load("/broken.kcb")];
      window.suite = suite;
      window.prepare = (options) => suite.prepare(kernelc, options, ...bundles);
    });
    assert.equal(await page.evaluate(() => crossOriginIsolated), isolated);
    return page;
  }

  async function runCases(context, page, group, names) {
    for (const name of names) {
      await context.test(name, () =>
        page.evaluate(([group, name]) => window.suite[group][name](window.given), [group, name]),
      );
    }
  }

  for (const isolated of [false, true]) {
    for (const device of ["wasm", "webgpu"]) {
      test(`${device}, ${isolated ? "isolated" : "not isolated"}`, async (context) => {
        const page = await openPage(context, isolated);
        await page.evaluate(
          async (options) => {
            window.given = await window.prepare(options);
          },
          { device, threads: 2 },
        );
        await runCases(context, page, "cases", Object.keys(cases));
        assert.equal(page.workers().length, device === "wasm" && isolated ? 2 : 0);
      });
    }

    test(`a long wasm launch leaves ${isolated ? "an isolated" : "a"} page its turns`, async (context) => {
      const page = await openPage(context, isolated);
      const turns = await page.evaluate(async () => {
        const { device, kernels } = await window.prepare({ device: "wasm", threads: 2 });
        const x = device.allocate("u32", 1 << 18);
        kernels.churn(x, 1);
        await device.finish();
        let turns = 0;
        const timer = setInterval(() => turns++, 0);
        kernels.churn(x, 2000);
        await device.finish();
        clearInterval(timer);
        return turns;
      });
      assert.ok(turns > 0);
    });
  }

  test("webgpu on the page's device", async (context) => {
    const page = await openPage(context, false);
    await page.evaluate(async () => {
      const gpuDevice = await (await navigator.gpu.requestAdapter()).requestDevice();
      window.given = await window.prepare({ gpuDevice });
    });
    await runCases(context, page, "cases", Object.keys(cases));
    await runCases(context, page, "borrowedCases", Object.keys(borrowedCases));
  });

  test("the choice of a device has its reasons", async (context) => {
    const page = await openPage(context, false);
    const choose = () =>
      page.evaluate(async () => {
        const { device } = await window.prepare({});
        return `${device.name}, since ${device.passedOver.map(({ reason }) => reason).join()}`;
      });
    assert.match(await choose(), /^wasm, since .*swiftshader.* is a software driver/);
    await page.evaluate(() => delete Navigator.prototype.gpu);
    assert.match(await choose(), /^wasm, since .*has no WebGPU/);
  });
});
