// The arithmetic of strided views and the layout of types, against brute force and C's rules.

import assert from "node:assert/strict";
import { test } from "node:test";

import { seeded } from "./cases.mjs";
import { importSources } from "./support.mjs";
import { offsetsOf } from "./tensor-cases.mjs";

const { Geometry, parseType, shareBits } = await importSources(
  'export * from "./geometry.js"; export * from "./types.js";',
);

function randomGeometry(random) {
  const shape = Array.from({ length: 1 + random(3) }, () => (random(30) ? 1 + random(4) : 0));
  const strides = shape.map(() => random(random(2) ? 4 : 24) * (random(4) ? 1 : -1) || 0);
  return new Geometry(shape, random(8) ? strides : undefined);
}

test("a geometry knows its span, and whether it is dense or repeats an element", () => {
  const random = seeded(3);
  const seen = new Set();
  for (let round = 0; round < 5000; round++) {
    const geometry = randomGeometry(random);
    const offsets = offsetsOf(geometry);
    const [lowest, highest] = offsets.length
      ? [Math.min(...offsets), Math.max(...offsets)]
      : [0, -1];
    const { length, span, origin, isDense } = geometry;
    assert.deepEqual(
      [length, span, origin, isDense],
      [offsets.length, highest - lowest + 1, Math.abs(lowest), offsets.every((at, i) => at === i)],
      geometry.text(),
    );
    if (new Set(offsets).size < length) assert.ok(geometry.mayOverlapItself(), geometry.text());
    seen.add(geometry.form()).add(geometry.mayOverlapItself());
  }
  assert.deepEqual(seen, new Set(["any", "columns", "rows", "dense", true, false]));
});

test("two views overlap exactly if they share a bit", () => {
  const random = seeded(4);
  const nibblesOf = ({ bit, elementBits, geometry }) =>
    offsetsOf(geometry).flatMap((offset) => {
      const start = (bit + (geometry.origin + offset) * elementBits) / 4;
      return Array.from({ length: elementBits / 4 }, (_, nibble) => start + nibble);
    });
  let [interleaved, overlapping] = [0, 0];
  for (let round = 0; round < 10000; round++) {
    const pair = [0, 1].map(() => ({
      bit: 4 * random(64),
      elementBits: [4, 8, 8, 16, 24, 32][random(6)],
      geometry: randomGeometry(random),
    }));
    const [first, second] = pair.map(nibblesOf);
    const taken = new Set(first);
    const expected = second.some((nibble) => taken.has(nibble));
    assert.equal(shareBits(...pair), expected, JSON.stringify(pair));
    const [begin, end] = [Math.min(...first), Math.max(...first)];
    overlapping += expected;
    interleaved += !expected && second.some((nibble) => begin < nibble && nibble < end);
  }
  assert.ok(interleaved > 500 && overlapping > 500, `${interleaved} and ${overlapping}`);
});

test("the columns of a huge matrix are told apart, whichever rows they take", () => {
  const columns = (first, count, rowStep) => ({
    bit: 32 * first,
    elementBits: 32,
    geometry: new Geometry([Math.floor(1e8 / rowStep), count], [1000 * rowStep, 1]),
  });
  assert.equal(shareBits(columns(0, 400, 3), columns(400, 600, 7)), false);
  assert.equal(shareBits(columns(0, 401, 3), columns(400, 600, 7)), true);
});

test("three lanes are packed, and a struct's name may have generic arguments", () => {
  const layoutOf = (text) => {
    const { name, bits, alignment } = parseType(text);
    return [name, bits / 8, alignment / 8];
  };
  assert.deepEqual(layoutOf("vec<f32, 3>"), ["f32x3", 12, 4]);
  assert.deepEqual(layoutOf("Ray{on:bool,at:f32x3,t:f32}"), ["Ray{on:bool,at:f32x3,t:f32}", 20, 4]);
  assert.deepEqual(layoutOf("Pair<f32> {a:f32, b:f32}"), ["Pair<f32>{a:f32,b:f32}", 8, 4]);
  const nested = "Box<Pair<u8>{a:u8,b:u8},3>{items:[3]Pair<u8>{a:u8,b:u8}}";
  assert.deepEqual(layoutOf(nested), [nested, 6, 1]);
  const deep = `${"[1]".repeat(1e5)}u8`;
  for (const text of ["f32x5", "u4x3", "Pair<f32>", "Pair<f32{a:f32}", "[65536][65537]u8", deep]) {
    assert.throws(() => parseType(text), /is not a type/);
  }
});
