// Runs a recipe: a kernel whose variant is a plan of launches, with scratch buffers between them.

import type { Instance } from "./bundle.js";
import { fail } from "./errors.js";
import type { Scope } from "./expression.js";
import type { Operand } from "./operands.js";
import type { Plan, Step } from "./plan.js";
import type { Queue } from "./queue.js";
import { denseGeometry, denseView, maxCount } from "./views.js";

/** Of steps and turns of loops in one launch, with the recipes that it launches. */
const maxSteps = 2 ** 20;

/** What the recipes of one launch share. */
export interface Recipes {
  queue: Queue;
  stepsTaken: number;
  /** How many of the queue's scratch slots belong to those that are under way. */
  scratchInUse: number;
}

function addScratch(shared: Recipes, recipe: string, plan: Plan, scope: Scope): void {
  for (const { slot, sizes } of plan.scratch) {
    const shape = sizes.map((expression, d) => {
      const size = expression(scope);
      if (size >= 0 && size <= maxCount) return Number(size);
      const where = sizes.length > 1 ? ` in dimension ${d}` : "";
      return fail(
        "input",
        `'${recipe}' needs a scratch buffer of ${size} elements${where}, not from 0 to ${maxCount}`,
      );
    });
    const view = denseView(slot.type, denseGeometry(slot.type, shape, "memory"), (bytes) =>
      shared.queue.scratch(shared.scratchInUse++, bytes),
    );
    scope.operands.push({ name: slot.name, isWritten: true, view, span: view.span });
  }
}

/** Calls `launch` for each step whose condition holds, in each turn of the loops around it. */
export function expandRecipe(
  shared: Recipes,
  recipe: string,
  plan: Plan,
  given: Operand[],
  launch: (part: Instance, operands: Operand[]) => void,
): void {
  const scope: Scope = { operands: [...given], counters: [] };
  const spend = (steps: number): void => {
    if ((shared.stepsTaken += steps) <= maxSteps) return;
    fail(
      "input",
      `at '${recipe}', this launch would take more steps and turns of loops than the limit of ` +
        `${maxSteps}`,
    );
  };
  const follow = (steps: Step[], loops: number): void => {
    for (const entry of steps) {
      if (!entry.condition(scope)) continue;
      if ("part" in entry) {
        spend(1);
        const operands = entry.arguments.map((argument) => argument(scope));
        launch(entry.part, operands);
        continue;
      }
      const [begin, end, step] = [entry.begin(scope), entry.end(scope), entry.step(scope)];
      if (step < 1 || begin >= end) continue;
      spend(Number((end - begin - 1n) / step) + 1);
      for (let counter = begin; counter < end; counter += step) {
        scope.counters[loops] = counter;
        follow(entry.body, loops + 1);
      }
    }
  };
  addScratch(shared, recipe, plan, scope);
  follow(plan.steps, 0);
  shared.scratchInUse -= plan.scratch.length;
}
