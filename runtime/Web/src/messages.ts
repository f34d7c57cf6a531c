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

function sizeOf(type: Scalar): number {
  return type.endsWith("64") ? 8 : 4;
}

/** A record starts with the message's number and three words of `global_id`. */
function recordBytes({ values }: Message): number {
  return values.reduce((sum, type) => sum + sizeOf(type), 16);
}

function formatRecord({ format, values }: Message, log: DataView, start: number): string {
  const remaining = [...values];
  let at = start + 16;
  return format.replace(/\{\{|\}\}|\{\}/g, (mark) => {
    const type = mark === "{}" ? remaining.shift() : undefined;
    if (!type) return mark.slice(1);
    at += sizeOf(type);
    return formatValue(type, log, at - sizeOf(type));
  });
}

/** Prints the records in the order of their work-items, and throws if an assertion failed. */
export function reportMessages(
  messages: Message[],
  log: DataView,
  print: (line: string) => void,
): void {
  const word = (at: number): number => log.getUint32(at, true);
  const claimed = logHeaderBytes + word(0) * 4;
  // Where a record was dropped, the end of the log holds stale words.
  const end = claimed > logBytes ? logBytes - Math.max(...messages.map(recordBytes)) : claimed;
  const records: { message: Message; at: number }[] = [];
  for (let at = logHeaderBytes; at < end;) {
    const message = messages[word(at)];
    if (!message) break;
    records.push({ message, at });
    at += recordBytes(message);
  }
  records.sort(
    ({ at: a }, { at: b }) =>
      word(a + 12) - word(b + 12) || word(a + 8) - word(b + 8) || word(a + 4) - word(b + 4),
  );

  let failure: string | undefined;
  for (const { message, at } of records) {
    const text = formatRecord(message, log, at);
    const item = [4, 8, 12].map((field) => word(at + field)).join(", ");
    if (!message.isAssertion) print(text);
    else
      failure ??= `${message.location}: assertion failed in work-item (${item})${text && ": "}${text}`;
  }
  if (claimed > logBytes)
    print("a launch printed more than its log of 1 MiB holds; the rest is lost");
  if (word(4))
    fail("assertion", failure ?? `${messages[word(4) - 1]?.location ?? "?"}: assertion failed`);
}
