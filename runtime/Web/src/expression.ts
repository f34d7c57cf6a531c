// Checks and evaluates the expressions of @grid, @require and recipes. Nothing wraps: a step whose
// value is no signed 128-bit integer is an error.

import type { Parameter } from "./bundle.js";
import { fail } from "./errors.js";

/** An integer, its digits, or an operator and its operands. */
export type Expression = number | string | [string, ...Expression[]];

export interface Facts {
  /** An integer parameter's value, or a buffer's length. */
  valueOf(parameter: number): bigint;
  startBitOf(parameter: number): number;
}

const limit = 1n << 127n;

/** Any count past 128 has the effect of 128. */
function shiftCount(count: bigint): bigint {
  if (count < 0n) fail("input", `a shift in @grid or @require is by ${count}`);
  return count > 128n ? 128n : count;
}

const operators: Record<string, ((a: bigint, b: bigint) => bigint | boolean) | undefined> = {
  neg: (a) => -a,
  "!": (a) => !a,
  "~": (a) => ~a,
  min: (a, b) => (a < b ? a : b),
  max: (a, b) => (a > b ? a : b),
  "+": (a, b) => a + b,
  "-": (a, b) => a - b,
  "*": (a, b) => a * b,
  "/": (a, b) => (b ? a / b : a),
  "%": (a, b) => (b ? a % b : 0n),
  "<<": (a, b) => a << shiftCount(b),
  ">>": (a, b) => a >> shiftCount(b),
  "&": (a, b) => a & b,
  "|": (a, b) => a | b,
  "^": (a, b) => a ^ b,
  "==": (a, b) => a === b,
  "!=": (a, b) => a !== b,
  "<": (a, b) => a < b,
  "<=": (a, b) => a <= b,
  ">": (a, b) => a > b,
  ">=": (a, b) => a >= b,
};

export function evaluate(expression: Expression, facts: Facts): bigint {
  if (!Array.isArray(expression)) return BigInt(expression);
  const operand = (index: number): bigint => evaluate(expression[index] ?? 0, facts);
  const [name, first] = expression;
  switch (name) {
    case "param":
    case "len":
      return facts.valueOf(first as number);
    case "aligned": {
      const bits = operand(2) * 8n;
      return BigInt(bits > 0n && BigInt(facts.startBitOf(first as number)) % bits === 0n);
    }
    case "select":
      return operand(operand(1) ? 2 : 3);
    case "&&":
      return BigInt(!!operand(1) && !!operand(2));
    case "||":
      return BigInt(!!operand(1) || !!operand(2));
  }
  const value = BigInt(operators[name]?.(operand(1), operand(2)) ?? 0);
  if (value < -limit || value >= limit) {
    fail("input", "a value in @grid or @require is too large to evaluate");
  }
  return value;
}

/** Whether it is a bool or an integer, the only values that an expression can use or give. */
export function isInteger({ kind, type }: Parameter): boolean {
  return kind === "value" && /^(bool|[iu]\d+)$/.test(type.name);
}

/** Whether this is an expression over `parameters`, as `evaluate` takes for granted. */
export function isExpression(given: unknown, parameters: Parameter[]): boolean {
  if (typeof given === "number") return Number.isInteger(given) && Math.abs(given) <= 2 ** 53;
  if (typeof given === "string") {
    return /^-?\d+$/.test(given) && BigInt.asIntN(64, BigInt(given)) === BigInt(given);
  }
  if (!Array.isArray(given)) return false;
  const [name, ...operands] = given as [string, ...unknown[]];
  let count = Object.hasOwn(operators, name) ? operators[name]?.length : undefined;
  if (name === "select") count = 3;
  else if (name === "&&" || name === "||") count = 2;
  else if (name === "param" || name === "len" || name === "aligned") {
    const index = operands.shift();
    const parameter = typeof index === "number" && parameters[index];
    if (!parameter || !(name === "param" ? isInteger(parameter) : parameter.kind !== "value")) {
      return false;
    }
    count = Number(name === "aligned");
  }
  return operands.length === count && operands.every((each) => isExpression(each, parameters));
}
