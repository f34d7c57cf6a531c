// The standard kernels, whose passes a bundle carries as data.

import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { test } from "node:test";

import { equal, fails } from "./cases.mjs";
import * as support from "./support.mjs";

const folder = support.buildPackage();
symlinkSync(join(support.root, "node_modules"), join(folder, "node_modules"));
writeFileSync(join(folder, "package.json"), '{"type": "module"}');
const { loadBundle, openDevice } = await import(join(folder, "node.js"));

const source = join(support.scratch, "standard.kc");
writeFileSync(source, 'import "std/all.kc";');
const bundle = support.compileBundle(source, [
  "sort_pairs<u16,u32>",
  "inclusive_scan<u32>",
  "reduce_sum<u32>",
]);

function scrambled(ArrayType, length) {
  return ArrayType.from({ length }, (_, index) => Math.imul(index * index + 1, 0x9e3779b1) >>> 16);
}

for (const name of ["wasm", "webgpu"]) {
  test(name, { skip: name === "webgpu" && support.needsChromium }, async (context) => {
    const device = await openDevice({ device: name, bundle });
    context.after(() => device.close());
    const { sort_pairs, inclusive_scan, reduce_sum } = await loadBundle(device, bundle);

    await context.test("sorts stably, as its scratch memory grows", async () => {
      for (const length of [0, 1, 300, 20001]) {
        const data = scrambled(Uint16Array, length);
        const order = Array.from(data.keys());
        const [keys, values] = [device.upload(data), device.upload(Uint32Array.from(order))];
        sort_pairs(keys, values);
        equal(
          await values.download(),
          order.sort((a, b) => data[a] - data[b]),
        );
        equal(await keys.download(), data.sort());
      }
    });

    await context.test("replays in a graph, after larger launches", async () => {
      const data = scrambled(Uint32Array, 9000);
      const [x, y, total] = [9000, 9000, 1].map((length) => device.allocate("u32", length));
      const graph = device.record(() => {
        inclusive_scan(x, y);
        reduce_sum(x, total);
      });
      inclusive_scan(device.allocate("u32", 1 << 20), device.allocate("u32", 1 << 20));
      x.write(data);
      graph.launch();
      let sum = 0;
      equal(
        await y.download(),
        data.map((value) => (sum += value)),
      );
      equal(await total.download(), [sum]);
      await fails(() => reduce_sum.with({ grid: 2 })(x, total), "input", /takes no grid/);
    });
  });
}
