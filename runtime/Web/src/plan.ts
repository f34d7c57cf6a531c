// Reads a recipe's plan from a bundle, checks it, and makes it quick to follow.

import type { Instance, Parameter } from "./bundle.js";
import { fail } from "./errors.js";
import { compileExpression, constantOf, maxDepth } from "./expression.js";
import type { Context, Expression, Scope } from "./expression.js";
import { narrowBits } from "./floats.js";
import type { Float } from "./floats.js";
import { listText, maxRank } from "./geometry.js";
import { readOperand } from "./operands.js";
import type { Operand } from "./operands.js";
import type { Stored } from "./stored.js";
import { isFloat, parseType } from "./types.js";
import { narrow, select, sizeOf, slice, transpose } from "./views.js";
import type { View } from "./views.js";

export interface Scratch {
  /** How the plan's expressions see it. */
  slot: Parameter;
  /** A flat buffer has its length here. */
  sizes: Expression[];
}

export interface Launch {
  condition: Expression;
  part: Instance;
  arguments: ((scope: Scope) => Operand)[];
}

export interface Loop {
  condition: Expression;
  begin: Expression;
  end: Expression;
  step: Expression;
  body: Step[];
}

export type Step = Launch | Loop;

/** The launches that stand in for a recipe's code. */
export interface Plan {
  scratch: Scratch[];
  steps: Step[];
  /** All that its steps may launch. */
  parts: Set<Instance>;
}

const maxLoops = 64;

function clamp(value: bigint, highest: number): number {
  return Math.max(Math.min(Number(value), highest), 0);
}

/** Reads the arguments that one step gives its part. */
class ArgumentReader {
  private readonly recipe: string;
  private readonly part: Instance;
  private readonly context: Context;

  constructor(recipe: string, part: Instance, context: Context) {
    this.recipe = recipe;
    this.part = part;
    this.context = context;
  }

  /** `source` is undefined if the step leaves the argument out. */
  read(source: unknown, to: Parameter): (scope: Scope) => Operand {
    const { part, recipe } = this;
    if (source === undefined) {
      expect(to.defaultValue, recipe);
      return () => readOperand(part, to, undefined);
    }
    if (to.kind === "value") return this.value(source, to);
    const { from, rank, view } = this.view(source, to.shape.length > 0, 0);
    expect(
      from.type.name === to.type.name && (from.kind === to.kind || to.kind === "buffer"),
      recipe,
    );
    expect(!to.shape.length || to.shape.length === rank, recipe);
    return (scope) => readOperand(part, to, view(scope));
  }

  /** The slot that a bare `param` names. */
  private slotOf(source: unknown): [number, Parameter] | undefined {
    if (!Array.isArray(source) || source[0] !== "param") return undefined;
    const index: unknown = source[1];
    const slot = typeof index === "number" && this.context.parameters[index];
    expect(slot && source.length === 2, this.recipe);
    return [index, slot];
  }

  private value(source: unknown, to: Parameter): (scope: Scope) => Operand {
    const { part, recipe } = this;
    const { name, type } = to;
    const [index = 0, from] = this.slotOf(source) ?? [];
    if (from) {
      expect(from.kind === "value" && from.type.name === type.name, recipe);
      return ({ operands }) => ({ name, isWritten: false, bytes: operands[index]?.bytes });
    }
    expect(!type.element && !type.fields, recipe);
    const number = compileExpression(source, this.context, isFloat(type));
    if (!isFloat(type)) return (scope) => readOperand(part, to, number(scope));
    return (scope) => {
      const bytes = new DataView(new ArrayBuffer(8));
      bytes.setBigUint64(0, narrowBits(type.name as Float, number(scope)), true);
      return { name, isWritten: false, bytes };
    };
  }

  /** Where its rank matters, a flat slot has one dimension, whatever shape it came with. */
  private view(
    source: unknown,
    rankMatters: boolean,
    depth: number,
  ): { from: Parameter; rank: number; view: (scope: Scope) => View } {
    const { part, recipe } = this;
    expect(Array.isArray(source) && depth < maxDepth, recipe);
    const [index = 0, slot] = this.slotOf(source) ?? [];
    if (slot) {
      expect(slot.kind !== "value", recipe);
      const view = ({ operands }: Scope): View => {
        const whole = operands[index]?.view ?? fail("input", `'${slot.name}' has no argument`);
        return rankMatters && !slot.shape.length ? slice(whole, 0, whole.geometry.length) : whole;
      };
      return { from: slot, rank: slot.shape.length || 1, view };
    }

    const [name, inner, ...operands] = source as unknown[];
    const { from, rank, view: whole } = this.view(inner, true, depth + 1);
    const count = name === "slice" ? 3 : name === "at" ? 2 : name === "transpose" ? 0 : undefined;
    expect(operands.length === count && (name === "slice" || rank > 1), recipe);
    if (!count) return { from, rank, view: (scope) => transpose(whole(scope), rank - 2, rank - 1) };

    const dimension = Number(constantOf(operands[0]));
    expect(dimension >= 0 && dimension < rank, recipe);
    const first = compileExpression(operands[1], this.context, false, depth + 1);
    if (name === "slice") {
      const last = compileExpression(operands[2], this.context, false, depth + 1);
      const view = (scope: Scope): View => {
        const all = whole(scope);
        const [begin, end] = [first(scope), clamp(last(scope), sizeOf(all, dimension))];
        return narrow(all, dimension, clamp(begin, end), end);
      };
      return { from, rank, view };
    }
    const view = (scope: Scope): View => {
      const [all, at] = [whole(scope), first(scope)];
      if (at < 0 || at >= sizeOf(all, dimension)) {
        fail(
          "input",
          `'${recipe}' would pass '${part.instance}' a view at index ${at}, which is not within ` +
            `dimension ${dimension} of ${listText(all.geometry.shape)}`,
        );
      }
      return select(all, dimension, Number(at));
    };
    return { from, rank: rank - 1, view };
  }
}

function expect(condition: unknown, recipe: string, what = "step"): asserts condition {
  if (!condition) throw new Error(`'${recipe}' has an invalid ${what}`);
}

/** Adds it to `slots`. Its sizes may depend only on those before it. */
function readScratch(stored: Stored, recipe: string, slots: Parameter[]): Scratch {
  const compile = ({ json }: Stored): Expression =>
    compileExpression(json, { parameters: slots, loops: 0 });
  const [length, sizes] = [compile(stored.at("length")), stored.at("shape").list(compile)];
  expect(sizes.length <= maxRank, recipe, "scratch buffer");
  const name = stored.at("name").text();
  const slot: Parameter = {
    name,
    kind: "mutablebuffer",
    type: parseType(stored.at("type").text()),
    shape: sizes.map((_, d) => `shape(${name}, ${d})`),
    defaultValue: undefined,
  };
  slots.push(slot);
  return { slot, sizes: sizes.length ? sizes : [length] };
}

/** Throws unless it is a plan for a recipe with these parameters and parts. */
export function readPlan(
  stored: Stored,
  recipe: string,
  parameters: Parameter[],
  allParts: Instance[],
): Plan {
  const slots = [...parameters];
  const scratch = stored.at("scratch").list((each) => readScratch(each, recipe, slots));
  const parts = new Set<Instance>();
  const entries = stored.at("steps").list((entry) => entry);

  // A loop's body is stored as the entries that follow it.
  const readSteps = (rest: Stored[], loops: number): Step[] => {
    const context = { parameters: slots, loops };
    const compile = ({ json }: Stored): Expression => compileExpression(json, context);
    const steps: Step[] = [];
    for (let next = 0, entry; (entry = rest[next++]);) {
      const [condition, name] = [compile(entry.at("condition")), entry.at("part").text()];
      const [given, loop] = [entry.at("arguments").list(({ json }) => json), entry.at("loop")];
      if (loop.json === undefined) {
        const part = allParts.find(({ instance }) => instance === name);
        expect(part && given.length <= part.parameters.length, recipe);
        parts.add(part);
        const reader = new ArgumentReader(recipe, part, context);
        const passed = part.parameters.map((to, index) => reader.read(given[index], to));
        steps.push({ condition, part, arguments: passed });
        continue;
      }
      const count = loop.at("steps").count();
      expect(!name && !given.length && loops < maxLoops && next + count <= rest.length, recipe);
      steps.push({
        condition,
        begin: compile(loop.at("begin")),
        end: compile(loop.at("end")),
        step: compile(loop.at("step")),
        body: readSteps(rest.slice(next, (next += count)), loops + 1),
      });
    }
    return steps;
  };
  return { scratch, steps: readSteps(entries, 0), parts };
}
