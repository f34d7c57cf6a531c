// Checks everything in a bundle's index that a launch uses as an index or a divisor. Expressions and
// plans are checked as they are read.

import type { Alias, Instance, Parameter, Variant, Word } from "./bundle.js";
import { maxRank } from "./geometry.js";
import { shapeWordCount } from "./tensors.js";

/** Stands in `bindings` for the buffer that collects messages. */
export const logBinding = 0xffffffff;

/** From the weakest to the strictest. */
export const modes = ["fast", "precise", "exact"] as const;

function isBuffer(parameter: Parameter | undefined): boolean {
  return !!parameter && parameter.kind !== "value";
}

function isWord({ source, index, part }: Word, parameters: Parameter[]): boolean {
  const parameter = parameters[index];
  if (source === "value") return parameter?.kind === "value" && part * 32 < parameter.type.bits;
  if (source === "length" || source === "offset") return isBuffer(parameter);
  if (source === "shape") return !!parameter?.shape.length && part < shapeWordCount;
  return index < 3;
}

/** Throws what is wrong. An instance's parts have been checked already. */
export function validate(instance: Instance): void {
  const { parameters, grid, impliedGrid } = instance;
  const expect = (condition: boolean, what: string): void => {
    if (!condition) throw new Error(`'${instance.instance}' has an invalid ${what}`);
  };
  const tensors = parameters.filter(({ shape }) => shape.length).length;
  const isPair = ([read, written]: Alias): boolean =>
    parameters[read]?.kind === "buffer" && parameters[written]?.kind === "mutablebuffer";
  const checkVariant = (variant: Variant): void => {
    const { aliases, forms, bindings, words, threads, itemsPerGroup } = variant;
    expect(aliases.every(isPair), "pair of in-place parameters");
    expect(!forms.length || forms.length === tensors, "list of forms");
    expect(
      bindings.every((index) => index === logBinding || isBuffer(parameters[index])),
      "binding",
    );
    expect(
      words.every((word) => isWord(word, parameters)),
      "launch word",
    );
    expect(Math.min(threads, ...itemsPerGroup) >= 1, "group size");
  };

  for (const parameter of parameters) {
    expect(parameter.shape.length <= (isBuffer(parameter) ? maxRank : 0), "shape");
  }
  expect(grid.length <= 3 && !(instance.isGridFixed && !grid.length), "grid");
  if (impliedGrid) {
    expect(grid.length === 1 && isBuffer(parameters[impliedGrid.output]), "grid");
    for (const { parameter } of impliedGrid.buffers)
      expect(isBuffer(parameters[parameter]), "grid");
  }
  expect(instance.inPlace.every(isPair), "pair of in-place parameters");
  instance.variants.forEach(checkVariant);
}
