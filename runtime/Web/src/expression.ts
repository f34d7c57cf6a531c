// The expressions of @grid, @require and recipes, checked once and then quick to evaluate. Nothing
// wraps: a step whose value is no signed 128-bit integer is an error. A float is the bits of the f64
// that has its value, as a signed number.

import type { Parameter } from "./bundle.js";
import { fail } from "./errors.js";
import { narrowBits, packFloat, roundToOdd, unpackFloat, widenBits } from "./floats.js";
import type { Float } from "./floats.js";
import { formatFloat } from "./messages.js";
import type { Operand } from "./operands.js";
import { findMember, isFloat, readScalar, scalarNames } from "./types.js";

/** What an expression can ask about. */
export interface Scope {
  /** The arguments, and in a plan then its scratch buffers. */
  operands: Operand[];
  /** Of the loops that are running, from the outermost. */
  counters: bigint[];
}

export type Expression = (scope: Scope) => bigint;

/** What is known of a scope when a bundle is read. */
export interface Context {
  parameters: readonly Parameter[];
  loops: number;
}

export const maxDepth = 512;
const limit = 1n << 127n;
const signBit = -1n << 63n;

/** Any count past 128 has the effect of 128. */
function shiftCount(count: bigint): bigint {
  if (count < 0n) fail("input", `a shift in @grid or @require is by ${count}`);
  return count > 128n ? 128n : count;
}

/** Each takes as many operands as its function does. */
type Operators<Argument, Result> = Map<string, (a: Argument, b: Argument) => Result>;

function tableOf<Argument, Result>(
  operators: Record<string, (a: Argument, b: Argument) => Result>,
): Operators<Argument, Result> {
  return new Map(Object.entries(operators));
}

const arithmetic = tableOf<bigint, bigint | boolean>({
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
});

const floatArithmetic = tableOf<number, number>({
  fsqrt: (a) => Math.sqrt(a),
  ffloor: (a) => Math.floor(a),
  fceil: (a) => Math.ceil(a),
  fadd: (a, b) => a + b,
  fsub: (a, b) => a - b,
  fmul: (a, b) => a * b,
  fdiv: (a, b) => a / b,
  fmin: (a, b) => Math.min(Number.isNaN(a) ? b : a, Number.isNaN(b) ? a : b),
  fmax: (a, b) => Math.max(Number.isNaN(a) ? b : a, Number.isNaN(b) ? a : b),
});

/** These work on bits, since a number cannot keep the sign of a NaN. */
const signOperators = tableOf<bigint, bigint>({
  fneg: (a) => a ^ signBit,
  fabs: (a) => a & ~signBit,
});

const floatsToIntegers = tableOf<number, bigint | boolean>({
  tointeger: (a) =>
    a >= 2 ** 64 ? (1n << 64n) - 1n : BigInt(Math.trunc(Math.max(a, -(2 ** 64))) || 0),
  feq: (a, b) => a === b,
  flt: (a, b) => a < b,
  fle: (a, b) => a <= b,
});

/** The operators whose first item is the number of a parameter. */
const reads = ["param", "member", "len", "size", "rowlength", "aligned"];

function refuse(problem: string): never {
  throw new Error(`a launch expression ${problem}`);
}

/** An integer up to 2^53, or the digits of an i64. */
export function constantOf(source: unknown): bigint {
  if (typeof source === "number" && Number.isInteger(source) && Math.abs(source) <= 2 ** 53) {
    return BigInt(source);
  }
  if (typeof source === "string" && /^-?\d+$/.test(source)) {
    const value = BigInt(source);
    if (BigInt.asIntN(64, value) === value) return value;
  }
  return refuse("has something else where it needs an integer constant");
}

function compileRead(
  [name, index, ...operands]: unknown[],
  { parameters }: Context,
  wantsFloat: boolean,
  compile: (source: unknown) => Expression,
): Expression {
  const parameter = typeof index === "number" ? parameters[index] : undefined;
  const expect: (condition: unknown) => asserts condition = (condition) => {
    if (!condition) refuse(`applies '${String(name)}' to parameter ${JSON.stringify(index)}`);
  };
  const hasOperand = name === "member" || name === "size" || name === "aligned";
  expect(parameter && operands.length === Number(hasOperand));
  const at = (scope: Scope): Operand =>
    scope.operands[index as number] ?? fail("input", `'${parameter.name}' has no argument`);

  if (name === "param" || name === "member") {
    const bit = hasOperand ? Number(constantOf(operands[0])) : 0;
    const member = findMember(parameter.type, bit);
    expect(parameter.kind === "value" && member && (hasOperand || !member.path));
    const { type } = member;
    expect(isFloat(type) === wantsFloat);
    return (scope) => {
      const { bytes } = at(scope);
      return bytes ? readScalar(type, bytes, bit) : 0n;
    };
  }

  expect(parameter.kind !== "value" && !wantsFloat);
  if (name === "aligned") {
    const bytes = compile(operands[0]);
    return (scope) => {
      const bits = bytes(scope) * 8n;
      return BigInt(bits > 0n && BigInt(at(scope).span?.bit ?? 0) % bits === 0n);
    };
  }
  const dimension = hasOperand ? Number(constantOf(operands[0])) : -1;
  expect(!hasOperand || (dimension >= 0 && dimension < (parameter.shape.length || 1)));
  // A flat parameter has one dimension, whatever shape it was given with.
  if (name === "len" || (hasOperand && !parameter.shape.length)) {
    return (scope) => BigInt(at(scope).view?.geometry.length ?? 0);
  }
  return (scope) => BigInt(at(scope).view?.geometry.shape.at(dimension) ?? 0);
}

/** Throws unless `source` is an expression in that context, which gives a float or an integer. */
export function compileExpression(
  source: unknown,
  context: Context,
  wantsFloat = false,
  depth = 0,
): Expression {
  if (!Array.isArray(source)) {
    const value = constantOf(source);
    return () => value;
  }
  const [name, ...operands] = source as unknown[];
  if (typeof name !== "string" || depth >= maxDepth) refuse("has no operator, or nests too deep");
  const compile = (operand: unknown, asFloat = false): Expression =>
    compileExpression(operand, context, asFloat, depth + 1);
  if (reads.includes(name)) return compileRead(source as unknown[], context, wantsFloat, compile);

  const expect = (count: number, givesFloat: boolean): void => {
    if (operands.length !== count) refuse(`has '${name}' with ${operands.length} operands`);
    if (givesFloat !== wantsFloat) {
      refuse(`has '${name}' where it needs ${wantsFloat ? "a float" : "an integer"}`);
    }
  };
  const take = (
    count: number,
    asFloats: boolean,
    givesFloat: boolean,
  ): [Expression, Expression] => {
    expect(count, givesFloat);
    return [compile(operands[0], asFloats), compile(count > 1 ? operands[1] : 0, asFloats)];
  };

  switch (name) {
    case "counter": {
      expect(1, false);
      const [loop] = operands;
      if (typeof loop !== "number" || loop !== loop >>> 0 || loop >= context.loops) {
        refuse(`reads counter ${JSON.stringify(loop)} outside its loop`);
      }
      return (scope) => scope.counters[loop] ?? 0n;
    }
    case "select": {
      expect(3, wantsFloat);
      const condition = compile(operands[0]);
      const [a, b] = [compile(operands[1], wantsFloat), compile(operands[2], wantsFloat)];
      return (scope) => (condition(scope) ? a(scope) : b(scope));
    }
    case "&&":
    case "||": {
      const [a, b] = take(2, false, false);
      if (name === "&&") return (scope) => BigInt(!!a(scope) && !!b(scope));
      return (scope) => BigInt(!!a(scope) || !!b(scope));
    }
    case "tofloat":
    case "round": {
      expect(2, true);
      const a = compile(operands[0], name === "round");
      const type = scalarNames[Number(constantOf(operands[1]))] as Float | undefined;
      if (!type?.includes("f")) refuse("rounds to a type that is no float");
      const round = (bits: bigint): bigint => widenBits(type, narrowBits(type, bits));
      if (name === "round") return (scope) => round(a(scope));
      return (scope) => round(packFloat((type === "f64" ? Number : roundToOdd)(a(scope))));
    }
  }

  const onIntegers = arithmetic.get(name);
  if (onIntegers) {
    const [a, b] = take(onIntegers.length, false, false);
    return (scope) => {
      const value = BigInt(onIntegers(a(scope), b(scope)));
      if (value >= -limit && value < limit) return value;
      return fail("input", "a value in @grid or @require is too large to evaluate");
    };
  }
  const onSign = signOperators.get(name);
  if (onSign) {
    const [a] = take(1, true, true);
    return (scope) => onSign(a(scope), 0n);
  }
  const onFloats =
    floatArithmetic.get(name) ??
    floatsToIntegers.get(name) ??
    refuse(`has '${name}' as an operator`);
  const [a, b] = take(onFloats.length, true, floatArithmetic.has(name));
  return (scope) => {
    const value = onFloats(unpackFloat(a(scope)), unpackFloat(b(scope)));
    return typeof value === "number" ? packFloat(value) : BigInt(value);
  };
}

type Read = [name: string, parameter: number, operand?: number | string];

function readsOf(source: unknown): Read[] {
  if (!Array.isArray(source)) return [];
  const isRead = reads.includes(source[0] as string) && source[0] !== "aligned";
  return isRead ? [source as Read] : source.slice(1).flatMap(readsOf);
}

/** Says what a valid expression reads, as the source spells it: "n is 3", "len(x) is 6". */
export function describeReads(source: unknown, parameters: Parameter[], scope: Scope): string[] {
  const describe = (read: Read): string => {
    const [operator, index, operand = 0] = read;
    const { name = "", kind, type, shape = [] } = parameters[index] ?? {};
    const member = type && kind === "value" ? findMember(type, Number(operand)) : undefined;
    const readsFloat = !!member && isFloat(member.type);
    const value = compileExpression(read, { parameters, loops: 0 }, readsFloat)(scope);
    if (member) {
      const text = readsFloat
        ? formatFloat(unpackFloat(value), member.type.bits < 64).replace(/^-?\d+$/, "$&.0")
        : value;
      return `${name}${member.path} is ${text}`;
    }
    const dimension = operator === "size" ? shape[Number(operand)] : undefined;
    if (typeof dimension === "string") return `${dimension} is ${value}`;
    if (dimension !== undefined) return `shape(${name}, ${operand}) is ${value}`;
    return `${operator === "rowlength" ? "row_length" : "len"}(${name}) is ${value}`;
  };
  const sorted = readsOf(source).sort((a, b) => a[1] - b[1]);
  return [...new Set(sorted.map(describe))];
}
