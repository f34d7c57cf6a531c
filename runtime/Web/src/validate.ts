// Checks everything in a bundle's index that a launch uses as an index or a divisor, or evaluates.

import type { Alias, Instance, Parameter, Plan, Variant, Word } from "./bundle.js";
import { isExpression, isInteger } from "./expression.js";
import type { Expression } from "./expression.js";

/** Stands in `bindings` for the buffer that collects messages. */
export const logBinding = 0xffffffff;

/** From the weakest to the strictest. */
export const modes = ["fast", "precise", "exact"];

function isBuffer(parameter: Parameter | undefined): boolean {
  return parameter?.kind === "buffer" || parameter?.kind === "mutablebuffer";
}

function isWord({ source, index, part }: Word, parameters: Parameter[]): boolean {
  const parameter = parameters[index];
  if (source === "value") return parameter?.kind === "value" && part * 32 < parameter.type.bits;
  if (source === "length" || source === "offset") return isBuffer(parameter);
  return ["grid", "groupbase"].includes(source) && [0, 1, 2].includes(index);
}

function canPass(value: Expression | undefined, slots: Parameter[], to: Parameter): boolean {
  if (!Array.isArray(value) || value[0] !== "param") {
    return isInteger(to) && isExpression(value, slots);
  }
  const from = slots[value[1] as number];
  const isSameKind = from?.kind === to.kind || (isBuffer(from) && to.kind === "buffer");
  return isSameKind && from?.type.name === to.type.name;
}

function isPlan({ scratch, steps }: Plan, parameters: Parameter[]): boolean {
  const slots = [...parameters];
  for (const { name, type, length } of scratch) {
    if (!isExpression(length, slots)) return false;
    slots.push({ name, type, kind: "mutablebuffer" });
  }
  return steps.every(
    ({ part, condition, arguments: values }) =>
      isExpression(condition, slots) &&
      values.length === part.parameters.length &&
      part.parameters.every((to, index) => canPass(values[index], slots, to)),
  );
}

/** Throws what is wrong. An instance's parts have been checked already. */
export function validate(instance: Instance): void {
  const { parameters, grid, impliedGrid } = instance;
  const expect = (condition: boolean, what: string): void => {
    if (!condition) throw new Error(`'${instance.instance}' has an invalid ${what}`);
  };
  const isValid = (expression: unknown): boolean => isExpression(expression, parameters);
  const isPair = ([read, written]: Alias): boolean =>
    parameters[read]?.kind === "buffer" && parameters[written]?.kind === "mutablebuffer";
  const checkVariant = ({
    aliases,
    bindings,
    words,
    threads,
    itemsPerGroup,
    plan,
  }: Variant): void => {
    expect(aliases.every(isPair), "pair of in-place parameters");
    expect(
      bindings.every((index) => index === logBinding || isBuffer(parameters[index])),
      "binding",
    );
    expect(
      words.every((word) => isWord(word, parameters)),
      "launch word",
    );
    expect(Math.min(threads, ...itemsPerGroup) >= 1, "group size");
    expect(!plan || isPlan(plan, parameters), "step");
  };

  expect(modes.includes(instance.mode), "mode");
  expect(
    parameters.every((each) => each.kind === "value" || isBuffer(each)),
    "parameter list",
  );
  expect(grid.length <= 3 && grid.every(isValid), "grid");
  if (impliedGrid) {
    expect(grid.length === 1 && Array.isArray(grid[0]) && grid[0][0] === "len", "grid");
    for (const { parameter = 0, limit = 0 } of impliedGrid.buffers ?? []) {
      expect(isBuffer(parameters[parameter]) && isValid(limit), "grid");
    }
  }
  expect(
    instance.requirements.every(({ condition }) => isValid(condition)),
    "requirement",
  );
  expect(instance.inPlace.every(isPair), "pair of in-place parameters");
  instance.variants.forEach(checkVariant);
}
