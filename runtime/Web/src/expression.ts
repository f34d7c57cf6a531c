// Evaluates @grid and @require, on unbounded integers.

import { fail } from "./errors.js";

/** An integer, its digits, or an operator and its operands. */
export type Expression = number | string | [string, ...Expression[]];

export interface Facts {
  /** An integer parameter's value, or a buffer's length. */
  valueOf(parameter: number): bigint;
  startBitOf(parameter: number): number;
}

function shiftCount(count: bigint, limit: bigint): bigint {
  if (count < 0n || count > limit) fail("input", `a shift in @grid or @require is by ${count}`);
  return count;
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
  "<<": (a, b) => a && a << shiftCount(b, 126n),
  ">>": (a, b) => a >> shiftCount(b, b),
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
  const apply =
    operators[name] ?? fail("input", `the bundle is corrupt: it has the operator ${name}`);
  return BigInt(apply(operand(1), operand(2)));
}
