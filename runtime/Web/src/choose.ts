// Picks a kernel's instance from a launch's types, and its variant from a device's capabilities.

import type { BackendInfo } from "./backend.js";
import type { FloatMode, Instance, KernelEntry, Specialization, Variant } from "./bundle.js";
import { fail } from "./errors.js";
import { parseType } from "./types.js";
import { modes } from "./validate.js";

export type Generics = Readonly<Record<string, string | number | bigint | boolean>>;

/** "f<a,vec<b,4>>" gives "a" and "vec<b,4>". */
function genericArgumentsOf(instance: string): string[] {
  const found = [""];
  let depth = 0;
  for (const letter of instance.slice(instance.indexOf("<") + 1, -1)) {
    if ("<{(".includes(letter)) depth++;
    else if (">})".includes(letter)) depth--;
    found.push(letter === "," && !depth ? "" : `${found.pop() ?? ""}${letter}`);
  }
  return found;
}

function isSameArgument(a: string | undefined, b: string | undefined): boolean {
  try {
    return a === b || (!!a && !!b && parseType(a).name === parseType(b).name);
  } catch {
    return false;
  }
}

/**
 * `types` has the element type of each buffer argument. For a value it has the type that it would
 * have as a literal, or "", and that only breaks ties.
 */
export function chooseInstance(
  kernel: KernelEntry,
  types: string[],
  generics: Generics,
  mode: FloatMode | undefined,
): Instance {
  const score = (instance: Instance): number => {
    let points = instance.mode === (mode ?? "precise") ? kernel.generics.length + 2 : 1;
    // A stricter mode keeps every promise of a weaker one.
    if (mode && modes.indexOf(instance.mode) < modes.indexOf(mode)) return 0;
    for (const [index, { kind, type }] of instance.parameters.entries()) {
      if (kind !== "value" && type.name !== types[index]) return 0;
    }
    const actual = genericArgumentsOf(instance.instance);
    for (const [index, { name, defaultValue }] of kernel.generics.entries()) {
      if (Object.hasOwn(generics, name) && !isSameArgument(String(generics[name]), actual[index])) {
        return 0;
      }
      if (isSameArgument(defaultValue, actual[index])) points++;
    }
    return points;
  };
  const winnerOf = (instances: Instance[]): Instance | undefined => {
    const highest = Math.max(...instances.map(score));
    const [best, ...tied] = instances.filter((instance) => score(instance) === highest);
    return tied.every(({ instance }) => instance === best?.instance) ? best : undefined;
  };

  let fitting = kernel.instances.filter(score);
  let winner = winnerOf(fitting);
  for (const [index, { kind, type }] of kernel.parameters.entries()) {
    if (winner || kind !== "value" || type) continue;
    const alike = fitting.filter(({ parameters }) => parameters[index]?.type.name === types[index]);
    if (alike.length) winner = winnerOf((fitting = alike));
  }
  if (winner) return winner;

  const request = [
    ...Object.entries(generics).map(([name, value]) => `${name} = ${value}`),
    ...(kernel.instances[0]?.parameters ?? []).flatMap(({ name, kind }, index) =>
      kind === "value" ? [] : [`${name}: ${types[index] ?? ""}`],
    ),
    ...(mode ? [`mode ${mode}`] : []),
  ];
  const present = kernel.instances.map((each) => `${each.instance} (${each.mode})`);
  return fail(
    "input",
    `the bundle has ${fitting.length ? "more than one" : "no"} instance of '${kernel.name}'` +
      `${request.length ? " with " : ""}${request.join(", ")}; it holds: ${present.join(", ")}`,
  );
}

function findProblem(variant: Variant, device: BackendInfo): string | undefined {
  const { features, limits } = device;
  // A later release's bundle may name a feature that this one does not know.
  const missing = variant.features.find((name) => !features.some((feature) => feature === name));
  if (missing) return `it needs '${missing}', which the device lacks`;
  if (variant.bindings.length > limits.buffers) {
    return `it binds ${variant.bindings.length} buffers, and the limit is ${limits.buffers}`;
  }
  if (variant.threads > limits.groupSize) {
    return `its groups have ${variant.threads} work-items, and the limit is ${limits.groupSize}`;
  }
  // On wasm, sharedBytes counts ordinary memory.
  if (device.target !== "wasm" && variant.sharedBytes > limits.sharedBytes) {
    return `it needs ${variant.sharedBytes} bytes of shared memory, and the limit is ${limits.sharedBytes}`;
  }
  return variant.plan && whyUnsuited([...variant.plan.parts], device);
}

/** Launches and nested recipes ask about the same variants over and over. */
const problems = new WeakMap<Variant, { device: BackendInfo; problem: string | undefined }>();

function whyNot(variant: Variant, device: BackendInfo): string | undefined {
  let known = problems.get(variant);
  if (known?.device !== device) {
    known = { device, problem: findProblem(variant, device) };
    problems.set(variant, known);
  }
  return known.problem;
}

/** Why a device cannot run one of these with tensors of any strides, if it cannot. */
export function whyUnsuited(instances: Instance[], device: BackendInfo): string | undefined {
  const launch = { aligned: false, aliases: [], forms: [], isSmall: true };
  const outcomes = instances.map((instance) => chooseVariant(instance, device, launch));
  return outcomes.find((outcome) => typeof outcome === "string");
}

function suitsForms({ forms }: Specialization, launch: Specialization): boolean {
  return forms.every((form, index) => {
    const given = launch.forms[index];
    return form === "any" || form === given || (form === "rows" && given === "dense");
  });
}

/** A variant with exactly the launch's aliases, else one with none. Failing both, the reason. */
export function chooseVariant(
  { instance, variants }: Instance,
  device: BackendInfo,
  launch: Specialization,
): Variant | string {
  const { aligned, aliases, isSmall } = launch;
  let fallback: Variant | undefined;
  let reason: string | undefined;
  for (const variant of variants) {
    if (variant.target !== device.target || (variant.aligned && !aligned)) continue;
    if (!suitsForms(variant, launch)) continue;
    const problem =
      variant.isSmall && !isSmall
        ? "a tensor spans 2^32 elements or more, and it is for smaller ones"
        : whyNot(variant, device);
    const matches =
      variant.aliases.length === aliases.length &&
      variant.aliases.every(([a, b]) => aliases.some(([c, d]) => a === c && b === d));
    if (problem) reason = problem;
    else if (matches) return variant;
    else if (!variant.aliases.length) fallback ??= variant;
  }
  if (fallback) return fallback;
  const targets = [...new Set(variants.map(({ target }) => target))];
  reason ??= targets.includes(device.target)
    ? "it needs other arguments"
    : `the bundle has no ${device.target} code for it, only ${targets.join(", ")}`;
  return `${device.name} cannot run '${instance}': ${reason}`;
}
