// Picks a kernel's instance from a launch's types, and its variant from a device's capabilities.

import type { BackendInfo } from "./backend.js";
import type { Alias, FloatMode, Instance, KernelEntry, Variant } from "./bundle.js";
import { fail } from "./errors.js";
import { parseType } from "./types.js";

export type Generics = Readonly<Record<string, string | number | bigint | boolean>>;

const modes = ["fast", "precise", "exact"];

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
 * `types` has the element type of each buffer argument, and for a value the type that it would
 * have as a literal, which only breaks ties.
 */
export function chooseInstance(
  kernel: KernelEntry,
  types: string[],
  generics: Generics,
  mode: FloatMode | undefined,
): Instance {
  const score = (instance: Instance): number => {
    let points = instance.mode === (mode ?? "precise") ? 2 ** 20 : 1;
    // A stricter mode keeps every promise of a weaker one.
    if (mode && modes.indexOf(instance.mode) < modes.indexOf(mode)) return 0;
    for (const [index, { kind, type }] of instance.parameters.entries()) {
      if (type.name === types[index]) points++;
      else if (kind !== "value") return 0;
    }
    const actual = genericArgumentsOf(instance.instance);
    for (const [index, { name, defaultValue }] of kernel.generics.entries()) {
      if (Object.hasOwn(generics, name) && !isSameArgument(String(generics[name]), actual[index])) {
        return 0;
      }
      if (isSameArgument(defaultValue, actual[index])) points += 2 ** 10;
    }
    return points;
  };
  const scores = kernel.instances.map(score);
  const highest = Math.max(1, ...scores);
  const [best, ...tied] = kernel.instances.filter((_, index) => scores[index] === highest);
  if (best && tied.every(({ instance }) => instance === best.instance)) return best;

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
    `the bundle has ${best ? "more than one" : "no"} instance of '${kernel.name}'` +
      `${request.length ? " with " : ""}${request.join(", ")}; it holds: ${present.join(", ")}`,
  );
}

function whyNot(variant: Variant, device: BackendInfo): string | undefined {
  const { features, limits } = device;
  const missing = variant.features.find((feature) => !features.includes(feature));
  if (missing) return `it needs '${missing}', which the device lacks`;
  if (variant.bindings.length > limits.buffers) {
    return `it binds ${variant.bindings.length} buffers, and the limit is ${limits.buffers}`;
  }
  if (variant.threads > limits.groupSize) {
    return `its groups have ${variant.threads} work-items, and the limit is ${limits.groupSize}`;
  }
  // With SIMD lanes for work-items, sharedBytes counts ordinary memory.
  if (!limits.simdBytes && variant.sharedBytes > limits.sharedBytes) {
    return `it needs ${variant.sharedBytes} bytes of shared memory, and the limit is ${limits.sharedBytes}`;
  }
  const parts = variant.plan?.steps.map(({ part }) => chooseVariant(part, device, false, []));
  return parts?.find((outcome) => typeof outcome === "string");
}

/** A variant with exactly these aliases, else one with none. Failing both, the reason. */
export function chooseVariant(
  { instance, variants }: Instance,
  device: BackendInfo,
  aligned: boolean,
  aliases: Alias[],
): Variant | string {
  let fallback: Variant | undefined;
  let reason: string | undefined;
  for (const variant of variants) {
    if (variant.target !== device.target || (variant.aligned && !aligned)) continue;
    const problem = whyNot(variant, device);
    const matches =
      variant.aliases.length === aliases.length &&
      variant.aliases.every(([a, b]) => aliases.some(([c, d]) => a === c && b === d));
    if (problem) reason = problem;
    else if (matches) return variant;
    else if (!variant.aliases.length) fallback ??= variant;
  }
  if (fallback) return fallback;
  const targets = [...new Set(variants.map(({ target }) => target))].join(", ");
  reason ??= `the bundle has no ${device.target} code for it, only ${targets}`;
  return `${device.name} cannot run '${instance}': ${reason}`;
}
