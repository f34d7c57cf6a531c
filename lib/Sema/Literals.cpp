#include "Literals.h"

#include "Conversions.h"
#include "Pitfalls.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/Error.h"

#include <cmath>

namespace kernelc::sema {

using llvm::APFloat;

static Operand keep(Context &c, Literal literal) {
  return {.kind = Operand::Kind::Literal,
          .range = c.here,
          .literal = &c.literals.emplace_back(std::move(literal))};
}

Operand checkNumberLiteral(Context &c, const Expr &expr) {
  constexpr size_t kMaxDigits = 1100; // Enough to write any f64 exactly.
  if (expr.name.size() > kMaxDigits)
    c.fail(expr.range, "this number has more digits than the limit of " + Twine(kMaxDigits));
  StringRef digits = expr.name;
  if (expr.kind == Expr::Kind::Integer) {
    unsigned radix = digits.consume_front_insensitive("0x")   ? 16
                     : digits.consume_front_insensitive("0b") ? 2
                                                              : 10;
    std::uint64_t value = 0;
    if (digits.getAsInteger(radix, value))
      c.fail(expr.range, "this integer does not fit in 64 bits");
    return integerLiteral(c, value);
  }

  // Each type rounds once, from the digits.
  APFloat asF32(APFloat::IEEEsingle());
  APFloat asF64(APFloat::IEEEdouble());
  for (APFloat *result : {&asF32, &asF64})
    if (llvm::errorToBool(
            result->convertFromString(digits, APFloat::rmNearestTiesToEven).takeError()))
      c.fail(expr.range, "malformed number");
  if (asF64.isInfinity())
    c.fail(expr.range, "this number is too large for 'f64'; for infinity, write 'inf'");
  return floatLiteral(c, {.asF32 = asF32.convertToFloat(), .asF64 = asF64.convertToDouble()});
}

Operand integerLiteral(Context &c, __int128 value) {
  return keep(c, {.isPlain = true, .lowest = value, .highest = value});
}

Operand floatLiteral(Context &c, Literal literal) {
  literal.isFloat = literal.isPlain = true;
  literal.needsF64 = std::isinf(literal.asF32) != std::isinf(literal.asF64);
  return keep(c, std::move(literal));
}

Operand derivedLiteral(Context &c, ArrayRef<Operand> parts, Literal literal) {
  for (const Operand &part : parts) {
    literal.isFloat |= part.literal->isFloat;
    c.step(part.literal->unknowns.size() / 16);
    literal.unknowns.append(part.literal->unknowns);
    literal.needsF64 |= part.literal->needsF64;
    if (!literal.isFloat && !literal.truncation)
      literal.truncation = part.literal->truncation;
    literal.lowest = std::min(literal.lowest, part.literal->lowest);
    literal.highest = std::max(literal.highest, part.literal->highest);
  }
  return keep(c, std::move(literal));
}

bool fits(const Literal &literal, Type scalar) {
  if (scalar->isFloat())
    return !literal.needsF64 || scalar->scalar == Scalar::F64;
  if (literal.isFloat || !scalar->isInteger())
    return false;
  __int128 span = __int128(1) << scalar->laneBits();
  __int128 lowest = scalar->isSigned() ? -span / 2 : 0;
  return literal.lowest >= lowest && literal.highest < lowest + span;
}

Type roomyType(Context &c, const Literal &literal) {
  if (literal.isFloat)
    return c.types.number(literal.needsF64 ? Scalar::F64 : Scalar::F32);
  // What does not fold should not cost 64-bit arithmetic.
  for (Scalar scalar : {Scalar::I32, Scalar::U32})
    if ((literal.isPlain || !literal.isConstant()) && fits(literal, c.types.number(scalar)))
      return c.types.number(scalar);
  return c.types.number(literal.highest > INT64_MAX ? Scalar::U64 : Scalar::I64);
}

Operand inRoomyType(Context &c, const Literal &literal, llvm::function_ref<Operand(Type)> use) {
  Type narrow = roomyType(c, literal);
  Type wide = roomyType(c, {.isFloat = literal.isFloat,
                            .needsF64 = literal.needsF64,
                            .lowest = literal.lowest,
                            .highest = literal.highest});
  if (literal.isConstant() || wide == narrow || c.frame->wantsConstant)
    return use(narrow);
  SmallVector<const Node *> operands;
  Code code = c.collect([&] { operands.push_back(use(wide).node); });
  Code otherwise = c.collect([&] { operands.push_back(use(narrow).node); });
  operands.append(literal.unknowns);
  return c.add({.kind = Node::Kind::IfConstant,
                .type = operands.front()->type,
                .operands = operands,
                .code = code,
                .otherwise = otherwise});
}

static Operand evaluate(Context &c, Literal &literal, Type scalar) {
  if (literal.isPlain && !literal.isFloat)
    return c.constant(scalar, std::uint64_t(literal.lowest));
  if (literal.isPlain)
    return c.constant(scalar, scalar->laneBits() == 32
                                  ? llvm::bit_cast<std::uint32_t>(literal.asF32)
                                  : llvm::bit_cast<std::uint64_t>(literal.asF64));
  if (const Node *known = literal.results[scalar])
    return c.valueOf(known);
  Operand result = c.valueOf(literal.evaluate(scalar).node);
  if (result.isConstant())
    literal.results[scalar] = result.node;
  return result;
}

Operand materialize(Context &c, const Operand &operand, Type type) {
  auto nested = c.nest();
  Literal &literal = *operand.literal;
  Type scalar = c.types.number(type->scalar);
  if (type->isFloat() && (!literal.isFloat || type->isNarrow())) {
    warnOfTruncation(c, operand);
    auto through = [&](Type first) { return convert(c, materialize(c, operand, first), type); };
    return literal.isFloat ? through(c.types.compute(scalar))
                           : inRoomyType(c, literal, through).at(operand.range);
  }
  if (scalar->isBool() || (literal.isFloat && !scalar->isFloat()))
    c.fail(operand.range, operand.describe() + " cannot become " + quoted(type) + " by itself; " +
                              (scalar->isBool() ? "write 'true' or 'false'" : "write a cast"));
  if (!fits(literal, scalar)) {
    Literal highest{.lowest = literal.highest, .highest = literal.highest};
    std::string value = toString(fits(highest, scalar) ? literal.lowest : literal.highest);
    c.fail(operand.range,
           (literal.isFloat ? "this number" : value) + " does not fit in " + quoted(scalar));
  }
  return convert(c, evaluate(c, literal, scalar).at(operand.range), type);
}

} // namespace kernelc::sema
