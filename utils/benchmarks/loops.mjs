// Times one function of loops.c on a block of inputs repeated to `length` elements. Prints the
// median seconds, and replaces the file of y with the first call's result.

import { readFileSync, writeFileSync } from "node:fs";

const [modulePath, name, xPath, yPath, block, length] = process.argv.slice(2);
const { exports } = (await WebAssembly.instantiate(readFileSync(modulePath))).instance;

function place(path) {
  const bytes = readFileSync(path);
  const size = (bytes.length * length) / block;
  const start = exports.memory.grow(Math.ceil(size / 65536)) * 65536;
  const memory = new Uint8Array(exports.memory.buffer);
  for (let at = 0; at < size; at += bytes.length) memory.set(bytes, start + at);
  return { start, blockBytes: bytes.length };
}

function time() {
  const start = performance.now();
  exports[name](x.start, y.start, Number(length), 1.5);
  return (performance.now() - start) / 1e3;
}

const x = place(xPath);
const y = place(yPath);
time();
writeFileSync(yPath, new Uint8Array(exports.memory.buffer, y.start, y.blockBytes));
// V8 swaps in its optimised code between calls.
for (let i = 0; i < 5; i++) time();
console.log(Array.from({ length: 9 }, time).sort((a, b) => a - b)[4]);
