// Which subgroup matrices the webgpu device reports, for adapters that no test machine has.

import assert from "node:assert/strict";
import { test } from "node:test";

import { importSources } from "./support.mjs";

const { checkFeature, matrixFeatures } = await importSources(
  'export * from "./features.js"; export * from "./webgpu/matrices.js";',
);

const extension = "chromium-experimental-subgroup-matrix";
const products = [
  ["f16", "f16", 16, 16, 16],
  ["f16", "f32", 16, 8, 16],
  ["u8", "u32", 16, 16, 32],
  ["i8", "i32", 16, 8, 32],
].map(([componentType, resultComponentType, M, N, K]) => ({
  componentType,
  resultComponentType,
  M,
  N,
  K,
}));

function reported({ features = [extension, "shader-f16"], error = null, ...info } = {}) {
  const device = {
    features: new Set(features),
    pushErrorScope() {},
    createShaderModule() {},
    popErrorScope: async () => error,
  };
  const usual = { subgroupMinSize: 32, subgroupMaxSize: 32, subgroupMatrixConfigs: products };
  return matrixFeatures(device, { ...usual, ...info });
}

test("products with sums of 32 bits have the names that Vulkan's have", async () => {
  const [halves, bytes] = ["f16.16x8x16.32", "i8.16x8x32.32"].map((s) => `matrix.cooperative.${s}`);
  assert.deepEqual(await reported(), ["matrix", halves, bytes]);
  assert.deepEqual(await reported({ features: [extension] }), ["matrix", bytes]);
  assert.equal(checkFeature(halves), halves);
  assert.throws(() => checkFeature("matrix.cooperative.f16.16x8.32"), /unknown feature/);
});

for (const [reason, options] of Object.entries({
  "the device lacks the extension": { features: ["shader-f16"] },
  "the size of a subgroup varies": { subgroupMaxSize: 64 },
  "that size is unknown": { subgroupMinSize: undefined, subgroupMaxSize: undefined },
  "all sums are f16": { subgroupMatrixConfigs: products.slice(0, 1) },
  "the built-ins are another draft's": { error: { message: "no matching call" } },
})) {
  test(`there are none if ${reason}`, async () => assert.deepEqual(await reported(options), []));
}
