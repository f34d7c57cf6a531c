// Paints the source behind its text area: colours, and each diagnostic at its place.

import { make } from "./dom.js";

interface Diagnostic {
  column: number;
  severity: string;
  message: string;
}

const tokenKinds = {
  comment: /\/\/.*|\/\*[^]*?(?:\*\/|$)/,
  keyword:
    /@\w+|\b(?:kernel|fn|recipe|struct|enum|const|type|import|as|private|let|var|shared|mut|inout|if|else|match|while|for|in|step|break|continue|return)\b/,
  type: /\b(?:vec|(?:bool|bf16|[iuf]\d+(?:e\dm\d)?)(?:x\d+)?)\b/,
  number: /"[^"\n]*"|\b(?:true|false|inf|nan|\d\w*(?:\.\d\w*)?)/,
  plain: /\w+|[^]/,
};

const token = new RegExp(
  Object.entries(tokenKinds)
    .map(([kind, pattern]) => `(?<${kind}>${pattern.source})`)
    .join("|"),
  "g",
);

/** The first diagnostic of each line. */
function locate(diagnostics: string): Map<number, Diagnostic> {
  const found = new Map<number, Diagnostic>();
  const pattern = /^playground\.kc:(\d+):(\d+): (error|warning|remark|note): (.*)/gm;
  for (const [, line, column, severity = "", message = ""] of diagnostics.matchAll(pattern)) {
    if (!found.has(Number(line)))
      found.set(Number(line), { column: Number(column), severity, message });
  }
  return found;
}

export function paint(into: HTMLElement, source: string, diagnostics: string): void {
  const located = locate(diagnostics);
  const lines = source.split("\n").map(() => make("div", "line"));
  let [line, column] = [1, 1];
  for (const match of source.matchAll(token)) {
    const kind = Object.keys(tokenKinds).find((name) => match.groups?.[name]) ?? "plain";
    match[0].split("\n").forEach((text, index) => {
      if (index) [line, column] = [line + 1, 1];
      const mark = located.get(line)?.column ?? 0;
      const isMarked = column <= mark && mark < column + text.length;
      column += text.length;
      const isBare = kind === "plain" && !isMarked;
      lines[line - 1]?.append(
        isBare ? text : make("span", isMarked ? `${kind} marked` : kind, text),
      );
    });
  }
  for (const [number, { severity, message }] of located) {
    lines[number - 1]?.classList.add(severity);
    lines[number - 1]?.append(make("span", "message", message));
  }
  into.replaceChildren(...lines);
}
