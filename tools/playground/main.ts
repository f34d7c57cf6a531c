// The playground's page: compiles as the user types, and runs on request.

import { messageOf } from "../../runtime/Web/src/errors.js";
import type { DeviceName } from "../../runtime/Web/src/index.js";
import { compileCode, listTargets } from "./compiler.js";
import type { Source } from "./compiler.js";
import { byId, make } from "./dom.js";
import { paint } from "./editor.js";
import { examples } from "./examples.js";
import { showResults } from "./results.js";
import type { DeviceResult } from "./results.js";
import { runOn, targets } from "./runner.js";
import type { Launch } from "./runner.js";

const resultsTab = "Results";
const typingPauseMilliseconds = 300;
const draftKey = "kernelc-playground-1";

const source = byId("source", HTMLTextAreaElement);
const kernel = byId("kernel", HTMLInputElement);
const grid = byId("grid", HTMLInputElement);
const values = byId("arguments", HTMLInputElement);
const mode = byId("mode", HTMLSelectElement);
const example = byId("example", HTMLSelectElement);
const runButton = byId("run", HTMLButtonElement);
const painted = byId("painted", HTMLElement);
const diagnostics = byId("diagnostics", HTMLElement);
const tabs = byId("tabs", HTMLElement);
const results = byId("results", HTMLElement);
const code = byId("code", HTMLElement);
const fields = [source, kernel, grid, values, mode, example];

let tab = resultsTab;
let edits = 0;
let running: AbortController | undefined;

function currentSource(): Source {
  return { text: source.value, kernel: kernel.value.trim(), fp: mode.value };
}

/** Compiles for the open tab, and says whether that worked. */
async function compile(): Promise<boolean> {
  const [editsBefore, tabBefore] = [edits, tab];
  const compiled = await compileCode(currentSource(), tab === resultsTab ? "ir" : tab).catch(
    (error: unknown) => ({ code: "", diagnostics: messageOf(error) }),
  );
  if (edits === editsBefore && tab === tabBefore) {
    code.textContent = compiled.code;
    diagnostics.textContent = compiled.diagnostics.trimEnd();
    paint(painted, source.value, compiled.diagnostics);
  }
  return compiled.code !== "";
}

function onEdit(): void {
  const edit = ++edits;
  sessionStorage.setItem(draftKey, JSON.stringify(fields.map((field) => field.value)));
  paint(painted, source.value, "");
  setTimeout(() => edit === edits && void compile(), typingPauseMilliseconds);
}

function openTab(name: string): void {
  tab = name;
  for (const button of tabs.children) button.ariaSelected = String(button.textContent === name);
  results.hidden = name !== resultsTab;
  code.hidden = !results.hidden;
  code.textContent = "";
}

function readLaunch(): Launch {
  const pairs = (values.value.match(/\S+/g) ?? []).map((text): [string, string] => {
    const [, name, value] = /^(\w+)=(.+)$/.exec(text) ?? [];
    if (!name || !value) throw new Error(`an argument is NAME=VALUE, not '${text}'`);
    return [name, value];
  });
  const sizes = (grid.value.match(/[^\s,]+/g) ?? []).map(Number);
  return { source: currentSource(), values: new Map(pairs), grid: sizes };
}

async function runEverywhere(signal: AbortSignal): Promise<void> {
  if (!(await compile())) throw new Error("The kernel does not compile.");
  const launch = readLaunch();
  const width = Number(launch.values.get("width")) || (launch.grid[1] ? launch.grid[0] : undefined);
  const done: DeviceResult[] = [];
  for (const name of Object.keys(targets) as DeviceName[]) {
    const outcome = await runOn(name, launch, signal).catch(messageOf);
    if (signal.aborted) return;
    done.push({ name, outcome });
    showResults(results, done, width);
  }
}

function stop(): void {
  running?.abort();
  running = undefined;
  runButton.textContent = "Run";
  results.querySelector("#running")?.replaceChildren("Stopped.");
}

async function run(): Promise<void> {
  stop();
  const { signal } = (running = new AbortController());
  runButton.textContent = "Stop";
  openTab(resultsTab);
  results.replaceChildren(Object.assign(make("p", "hint", "Running…"), { id: "running" }));
  try {
    await runEverywhere(signal);
  } catch (error) {
    if (!signal.aborted) results.replaceChildren(make("p", "bad", messageOf(error)));
  }
  if (!signal.aborted) stop();
}

function loadExample(): void {
  const chosen = examples[example.selectedIndex];
  if (!chosen) return;
  [source.value, kernel.value, values.value, grid.value] = [
    chosen.text,
    chosen.kernel,
    chosen.values,
    "",
  ];
  onEdit();
  void run();
}

for (const name of [resultsTab, "ir", ...(await listTargets())]) {
  const button = tabs.appendChild(make("button", "", name));
  button.role = "tab";
  button.onclick = (): void => {
    openTab(name);
    void compile();
  };
}
example.append(...examples.map(({ title }) => make("option", "", title)));
example.onchange = loadExample;
for (const field of [source, kernel, grid, values, mode]) field.oninput = onEdit;
runButton.onclick = (): void => {
  if (running) stop();
  else void run();
};
document.onkeydown = (event): void => {
  const submits = event.ctrlKey || event.metaKey || event.target instanceof HTMLInputElement;
  if (event.key === "Enter" && submits) void run();
};

// A reload keeps the user's text, but does not run it: it may be why they reloaded.
const draft = JSON.parse(sessionStorage.getItem(draftKey) ?? "null") as string[] | null;
if (draft) {
  fields.forEach((field, index) => (field.value = draft[index] ?? ""));
  openTab(resultsTab);
  onEdit();
} else {
  loadExample();
}
