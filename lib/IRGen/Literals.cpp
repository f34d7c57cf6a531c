// Numbers that have no type until their context supplies one.

#include "Pitfalls.h"

#include "llvm/ADT/bit.h"
#include "llvm/Support/Error.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;
using llvm::APFloat;

Operand Generator::emitNumberLiteral(const Expr &expr) {
  constexpr size_t kMaxDigits = 1100; // Enough to write any f64 exactly.
  if (expr.name.size() > kMaxDigits)
    fail(expr.position, "this number has more digits than the limit of " + Twine(kMaxDigits));
  StringRef digits = expr.name;
  if (expr.kind == Expr::Kind::Integer) {
    unsigned radix = digits.consume_front_insensitive("0x")   ? 16
                     : digits.consume_front_insensitive("0b") ? 2
                                                              : 10;
    std::uint64_t value = 0;
    if (digits.getAsInteger(radix, value))
      fail(expr.position, "this integer does not fit in 64 bits");
    return integerLiteral(value);
  }

  // Each type rounds once, from the digits.
  APFloat asF32(APFloat::IEEEsingle());
  APFloat asF64(APFloat::IEEEdouble());
  for (APFloat *result : {&asF32, &asF64})
    if (llvm::errorToBool(
            result->convertFromString(digits, APFloat::rmNearestTiesToEven).takeError()))
      fail(expr.position, "malformed number");
  if (asF64.isInfinity())
    fail(expr.position, "this number is too large for 'f64'; for infinity, write 'inf'");
  return floatLiteral(asF32.convertToFloat(), asF64.convertToDouble());
}

Operand Generator::integerLiteral(__int128 value) {
  Literal &literal =
      literals.emplace_back(Literal{.isPlain = true, .lowest = value, .highest = value});
  return {.kind = Kind::Literal, .position = here, .literal = &literal};
}

Operand Generator::floatLiteral(float asF32, double asF64) {
  Literal &literal =
      literals.emplace_back(Literal{.isFloat = true,
                                    .isPlain = true,
                                    .needsF64 = std::isinf(asF32) != std::isinf(asF64),
                                    .asF32 = asF32,
                                    .asF64 = asF64});
  return {.kind = Kind::Literal, .position = here, .literal = &literal};
}

Operand Generator::derivedLiteral(ArrayRef<Operand> parts, bool isFloat, bool isConstant,
                                  std::function<Value(Type)> evaluate) {
  Literal literal{.isFloat = isFloat, .isConstant = isConstant, .evaluate = std::move(evaluate)};
  for (const Operand &part : parts) {
    literal.isFloat |= part.literal->isFloat;
    literal.isConstant &= part.literal->isConstant;
    literal.needsF64 |= part.literal->needsF64;
    if (!literal.isFloat && !literal.truncation)
      literal.truncation = part.literal->truncation;
    literal.lowest = std::min(literal.lowest, part.literal->lowest);
    literal.highest = std::max(literal.highest, part.literal->highest);
  }
  return {.kind = Kind::Literal,
          .position = here,
          .literal = &literals.emplace_back(std::move(literal))};
}

bool Generator::fits(const Literal &literal, Type scalar) const {
  if (scalar->isFloat())
    return !literal.needsF64 || scalar->scalar == Scalar::F64;
  if (literal.isFloat || !scalar->isInteger())
    return false;
  __int128 span = __int128(1) << scalar->laneBits();
  __int128 lowest = scalar->isSigned() ? -span / 2 : 0;
  return literal.lowest >= lowest && literal.highest < lowest + span;
}

Type Generator::roomyType(const Literal &literal) {
  if (literal.isFloat)
    return types.number(literal.needsF64 ? Scalar::F64 : Scalar::F32);
  // What does not fold should not cost 64-bit arithmetic.
  for (Scalar scalar : {Scalar::I32, Scalar::U32})
    if ((literal.isPlain || !literal.isConstant) && fits(literal, types.number(scalar)))
      return types.number(scalar);
  return types.number(literal.highest > INT64_MAX ? Scalar::U64 : Scalar::I64);
}

Operand Generator::materialize(const Operand &operand, Type type) {
  auto nested = nest();
  Literal &literal = *operand.literal;
  Type scalar = types.number(type->scalar);
  if (type->isFloat() && (!literal.isFloat || type->isNarrow())) {
    warnOfTruncation(*this, operand);
    Type first = literal.isFloat ? types.compute(scalar) : roomyType(literal);
    return convert(materialize(operand, first), type);
  }
  if (scalar->isBool() || (literal.isFloat && !scalar->isFloat()))
    fail(operand.position, operand.describe() + " cannot become " + quoted(type) + " by itself; " +
                               (scalar->isBool() ? "write 'true' or 'false'" : "write a cast"));
  if (!fits(literal, scalar)) {
    Literal highest{.lowest = literal.highest, .highest = literal.highest};
    std::string value = toString(fits(highest, scalar) ? literal.lowest : literal.highest);
    fail(operand.position,
         (literal.isFloat ? "this number" : value) + " does not fit in " + quoted(scalar));
  }

  Operand result;
  if (literal.isPlain && !literal.isFloat) {
    result = constant(scalar, std::uint64_t(literal.lowest));
  } else if (literal.isPlain) {
    result =
        constant(scalar, scalar->laneBits() == 32 ? llvm::bit_cast<std::uint32_t>(literal.asF32)
                                                  : llvm::bit_cast<std::uint64_t>(literal.asF64));
  } else if (mlir::TypedAttr known = literal.results[scalar]) {
    result = {.kind = Kind::Number, .type = scalar, .constant = known};
  } else {
    result = number(scalar, literal.evaluate(scalar));
    literal.results[scalar] = result.constant;
  }
  result.position = operand.position;
  return convert(result, type);
}

} // namespace kernelc::frontend
