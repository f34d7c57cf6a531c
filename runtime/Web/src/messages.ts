// Decodes what a kernel's print and assert left in its log; docs/internals/abi.md has the layout.

import type { Message } from "./bundle.js";
import { fail } from "./errors.js";
import type { Scalar } from "./types.js";

export const logBytes = 1 << 20;
export const logHeaderBytes = 8;

export function formatFloat(value: number, isSingle: boolean): string {
  if (!Number.isFinite(value)) return String(value).replace("Infinity", "inf").toLowerCase();
  if (Object.is(value, -0)) return "-0";
  // The fewest digits that read back as the same f32.
  for (let digits = 1; isSingle; digits++) {
    const short = Number(value.toPrecision(digits));
    if (Math.fround(short) === value) return String(short);
  }
  return String(value);
}

function formatValue(type: Scalar, log: DataView, at: number): string {
  if (type === "bool") return String(log.getUint32(at, true) !== 0);
  if (type === "f64") return formatFloat(log.getFloat64(at, true), false);
  if (type.includes("f")) return formatFloat(log.getFloat32(at, true), true);
  if (type === "i64") return String(log.getBigInt64(at, true));
  if (type === "u64") return String(log.getBigUint64(at, true));
  return String(type.startsWith("i") ? log.getInt32(at, true) : log.getUint32(at, true));
}

/** Prints each record, and throws if an assertion failed. */
export function reportMessages(
  messages: Message[],
  log: DataView,
  print: (line: string) => void,
): void {
  const word = (at: number): number => log.getUint32(at, true);
  const claimed = logHeaderBytes + word(0) * 4;
  const end = Math.min(claimed, logBytes);
  const sizeOf = (type: Scalar): number => (type.endsWith("64") ? 8 : 4);
  let failure: string | undefined;
  for (let at = logHeaderBytes; at < end;) {
    const message = messages[word(at)];
    if (!message || message.values.reduce((sum, type) => sum + sizeOf(type), at + 16) > end) break;
    const item = [4, 8, 12].map((field) => word(at + field)).join(", ");
    at += 16;
    const values = message.values.map((type) =>
      formatValue(type, log, (at += sizeOf(type)) - sizeOf(type)),
    );
    const text = message.format.replace(/\{\{|\}\}|\{\}/g, (mark) =>
      mark === "{}" ? (values.shift() ?? "") : mark.slice(1),
    );
    if (!message.isAssertion) print(text);
    else
      failure ??= `${message.location}: assertion failed in work-item (${item})${text && ": "}${text}`;
  }
  if (claimed > logBytes) print("kernelc: the log is full, and later messages were dropped");
  if (word(4))
    fail("assertion", failure ?? `${messages[word(4) - 1]?.location ?? "?"}: assertion failed`);
}
