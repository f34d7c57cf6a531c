// What a launch checks and works out for the parameters that are tensors.

import type { Instance, Parameter, Specialization } from "./bundle.js";
import { fail } from "./errors.js";
import { listText, maxRank } from "./geometry.js";
import type { Geometry } from "./geometry.js";
import type { Operand } from "./operands.js";
import { maxCount } from "./views.js";

/** Six sizes, and then six strides and the origin in two words each. */
export const shapeWordCount = 3 * maxRank + 2;

/** A number that a Uint32Array truncates to that word. */
export function shapeWord(geometry: Geometry, part: number): number {
  if (part < maxRank) return geometry.shape[part] ?? 0;
  const value = part < 3 * maxRank ? geometry.stride((part - maxRank) >> 1) : geometry.origin;
  return part % 2 ? Math.floor(value / 2 ** 32) : value;
}

function describe({ shape }: Parameter, geometry: Geometry): string {
  return `is ${listText(shape)} and was given ${listText(geometry.shape)}`;
}

/** Checks the tensors' shapes, and adds what they allow a variant to assume to `launch`. */
export function checkTensors(
  instance: Instance,
  operands: Operand[],
  launch: Specialization,
): void {
  const firstUses = new Map<string, { parameter: Parameter; geometry: Geometry; size: number }>();
  launch.isSmall = true;
  instance.parameters.forEach((parameter, index) => {
    const geometry = operands[index]?.tensor;
    if (!geometry) return;
    const { name, kind, shape } = parameter;
    const refuse = (more = ""): never =>
      fail("input", `'${name}' of '${instance.instance}' ${describe(parameter, geometry)}${more}`);
    if (geometry.shape.length !== shape.length) refuse(", which has another number of dimensions");
    shape.forEach((declared, d) => {
      const size = geometry.shape[d] ?? 0;
      if (typeof declared === "number") {
        if (size !== declared) refuse();
        return;
      }
      if (size > maxCount) refuse(`, but the limit of a size is ${maxCount}`);
      const first = firstUses.get(declared);
      if (!first) firstUses.set(declared, { parameter, geometry, size });
      if (!first || first.size === size) return;
      if (first.parameter === parameter) refuse();
      refuse(`, but '${first.parameter.name}' ${describe(first.parameter, first.geometry)}`);
    });
    if (kind === "mutablebuffer" && geometry.mayOverlapItself()) {
      fail(
        "input",
        `parameter '${name}' of '${instance.instance}' is written, but was given a buffer of ` +
          `${geometry.text()}, which may overlap itself`,
      );
    }
    launch.forms.push(geometry.form());
    launch.isSmall &&=
      geometry.span <= maxCount && (index !== instance.gridTensor || geometry.length <= maxCount);
  });
}
