// Runs a recipe: a kernel whose variant is a plan of launches, with scratch buffers between them.

import { roundUp } from "./backend.js";
import { checkLength } from "./buffer.js";
import type { Instance, Plan } from "./bundle.js";
import { evaluate } from "./expression.js";
import { factsOf, readOperand } from "./operands.js";
import type { Operand } from "./operands.js";
import type { Queue } from "./queue.js";

/** Calls `launch` for each step whose condition holds. */
export function expandRecipe(
  queue: Queue,
  plan: Plan,
  given: Operand[],
  firstSlot: number,
  launch: (part: Instance, operands: Operand[]) => void,
): void {
  // Scratch buffers are numbered on from the parameters.
  const operands = [...given];
  const facts = factsOf(operands);
  plan.scratch.forEach(({ name, type, length: expression }, slot) => {
    const length = checkLength(Number(evaluate(expression, facts)));
    const bits = length * type.bits;
    const allocation = queue.scratch(firstSlot + slot, roundUp(bits || 1, 128) / 8);
    operands.push({ name, type, isWritten: true, length, span: { allocation, bit: 0, bits } });
  });

  for (const { part, condition, arguments: values } of plan.steps) {
    if (!evaluate(condition, facts)) continue;
    const passed = part.parameters.map((parameter, index) => {
      const value = values[index] ?? 0;
      const whole = Array.isArray(value) && value[0] === "param" && operands[value[1] as number];
      if (!whole) return readOperand(part, parameter, evaluate(value, facts));
      return { ...whole, name: parameter.name, isWritten: parameter.kind === "mutablebuffer" };
    });
    launch(part, passed);
  }
}
