// Shows what the devices computed: whether they agree, how long they took, and the output.

import { decodeFloat } from "../../runtime/Web/src/index.js";
import type { NarrowFloat } from "../../runtime/Web/src/index.js";
import { formatFloat } from "../../runtime/Web/src/messages.js";
import { asArray, parseType } from "../../runtime/Web/src/types.js";
import { make, makeTable } from "./dom.js";
import type { Contents, Outcome } from "./runner.js";

export interface DeviceResult {
  name: string;
  /** Or why there is none. */
  outcome: Outcome | string;
}

const shownRows = 256;
const shownLines = 200;

/** Reads a buffer lane by lane; a struct's lanes are its bytes. */
function lanesOf({ type, bytes }: Contents): {
  count: number;
  at: (lane: number) => number | bigint;
} {
  const element = parseType(type);
  const lane = parseType(element.lane ?? "u8");
  const array = asArray(lane, bytes.buffer);
  const at = (index: number): number | bigint => {
    const bits =
      lane.bits === 4
        ? ((bytes[index >> 1] ?? 0) >> (index % 2 ? 4 : 0)) & 15
        : (array[index] ?? 0);
    if (lane.name === "i4") return (Number(bits) << 28) >> 28;
    const isNarrow = lane.name.includes("f") && lane.bits < 32;
    return isNarrow ? decodeFloat(lane.name as NarrowFloat, Number(bits)) : bits;
  };
  return { count: element.bits / lane.bits, at };
}

function formatElement(contents: Contents, index: number): string {
  if (index >= contents.length) return "";
  const { count, at } = lanesOf(contents);
  const isSingle = parseType(contents.type).lane === "f32";
  const lanes = Array.from({ length: Math.min(count, 16) }, (_, lane) => at(index * count + lane));
  const texts = lanes.map((lane) =>
    typeof lane === "number" ? formatFloat(lane, isSingle) : lane,
  );
  return texts.join(" ") + (count > 16 ? " …" : "");
}

function countDifferences(a: Contents, b: Contents): number {
  const { bits } = parseType(a.type);
  let [count, last] = [0, -1];
  a.bytes.forEach((byte, at) => {
    const changed = byte ^ (b.bytes[at] ?? 0);
    for (let half = 0; changed && half < 2; half++) {
      const element = Math.floor((at * 8 + half * 4) / bits);
      if ((changed >> (half * 4)) & 15 && element !== last) [count, last] = [count + 1, element];
    }
  });
  return count;
}

function describeAgreement(outcome: Outcome, reference: Outcome, referenceName: string): Node {
  if (outcome === reference) return make("span", "hint", "reference");
  let [differing, total] = [0, 0];
  outcome.buffers.forEach((contents, index) => {
    if (!contents.isOutput) return;
    differing += countDifferences(contents, reference.buffers[index] ?? contents);
    total += contents.length;
  });
  return differing
    ? make("span", "bad", `${differing} of ${total} differ`)
    : make("span", "good", `same bits as ${referenceName}`);
}

function formatSeconds(seconds: number): string {
  if (seconds >= 1) return `${seconds.toFixed(2)} s`;
  return seconds >= 1e-3 ? `${(seconds * 1e3).toFixed(1)} ms` : `${(seconds * 1e6).toFixed(0)} µs`;
}

/** u32 is RGBA. Other lanes run from black at 0 to white at 1, or at 255 if they are integers. */
function drawImage(contents: Contents, width: number): HTMLCanvasElement {
  const canvas = make("canvas", "");
  canvas.width = width;
  canvas.height = Math.min(Math.ceil(contents.length / width), 8192) || 1;
  const image = new ImageData(canvas.width, canvas.height);
  const { count, at } = lanesOf(contents.type === "u32" ? { ...contents, type: "u8x4" } : contents);
  const scale = parseType(contents.type).lane?.includes("f") ? 255 : 1;
  for (let pixel = 0; pixel < Math.min(contents.length, width * canvas.height); pixel++) {
    for (let channel = 0; channel < 4; channel++) {
      const value = Number(at(pixel * count + Math.min(channel, count - 1))) * scale;
      image.data[pixel * 4 + channel] = channel === 3 && count < 4 ? 255 : value;
    }
  }
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return canvas;
}

function showOutput(
  output: Contents,
  columns: [string, Contents][],
  width: number | undefined,
): Node {
  const toggle = make("button", "");
  const body = make("div", "values");
  const show = (asImage: boolean): void => {
    const rows = Array.from(
      { length: asImage ? 0 : Math.min(output.length, shownRows) },
      (_, row) => [String(row), ...columns.map(([, contents]) => formatElement(contents, row))],
    );
    const side =
      Math.min(
        width ?? output.shape.slice(1).at(-1) ?? Math.ceil(Math.sqrt(output.length)),
        8192,
      ) || 1;
    body.replaceChildren(
      asImage ? drawImage(output, side) : makeTable(["", ...columns.map(([title]) => title)], rows),
    );
    if (!asImage && output.length > shownRows)
      body.append(make("p", "hint", `and ${output.length - shownRows} more`));
    toggle.textContent = asImage ? "Show as table" : "Show as image";
    toggle.onclick = (): void => {
      show(!asImage);
    };
  };
  show(width !== undefined);
  return make(
    "div",
    "",
    make("h2", "", `${output.name}: [${output.shape.join(", ")}]${output.type}`, toggle),
    body,
  );
}

/** With a `width`, outputs start as images. */
export function showResults(
  into: HTMLElement,
  results: DeviceResult[],
  width: number | undefined,
): void {
  const finished = results.flatMap(({ name, outcome }) =>
    typeof outcome === "string" ? [] : [{ name, outcome }],
  );
  const [first] = finished;
  const devices = makeTable(
    ["Device", "", "One launch", "Agreement"],
    results.map(({ name, outcome }) =>
      typeof outcome === "string" || !first
        ? [name, make("span", "bad", outcome as string), "", ""]
        : [
            name,
            outcome.description,
            formatSeconds(outcome.seconds),
            describeAgreement(outcome, first.outcome, first.name),
          ],
    ),
  );
  devices.id = "devices";
  into.replaceChildren(devices);
  if (!first) return;

  const { buffers, printed } = first.outcome;
  if (printed.length)
    into.append(
      make("h2", "", "Printed"),
      make("pre", "", printed.slice(0, shownLines).join("\n")),
    );
  buffers.forEach((output, index) => {
    if (!output.isOutput) return;
    const inputs = buffers.filter(({ isOutput, length }) => !isOutput && length === output.length);
    const columns = [
      ...inputs.map((input): [string, Contents] => [input.name, input]),
      ...finished.map(({ name, outcome }): [string, Contents] => [
        name,
        outcome.buffers[index] ?? output,
      ]),
    ];
    into.append(showOutput(output, columns, width));
  });
}
