#include "Pitfalls.h"

#include "Literals.h"

namespace kernelc::sema {

using Kind = Operand::Kind;

/// A `let` may fold too, but it is often guarded by a test of the same value.
static bool namesOnlyConstants(Context &c, const Expr &expr) {
  SmallVector<const Expr *> pending{&expr};
  while (!pending.empty()) {
    const Expr *next = pending.pop_back_val();
    if (!next)
      continue;
    if (const Local *local = c.localOf(*next); local && local->kind != Local::Kind::Constant)
      return false;
    llvm::append_range(pending, next->operands);
  }
  return true;
}

static std::optional<__int128> integerOf(Context &c, const Operand &operand) {
  if (!operand.isLiteral() || operand.literal->isFloat || !operand.isConstant())
    return operand.integer();
  if (operand.literal->isPlain)
    return operand.literal->lowest;
  Type type = roomyType(c, *operand.literal);
  return fits(*operand.literal, type) ? materialize(c, operand, type).integer() : std::nullopt;
}

/// The value of a constant expression that is below `least`, in code that can run.
static std::optional<__int128> constantBelow(Context &c, const Expr &syntax, const Operand &operand,
                                             int least) {
  if (c.setting.isDead || c.setting.isInEmptyLoop)
    return std::nullopt;
  std::optional<__int128> value = integerOf(c, operand);
  return value && *value < least && namesOnlyConstants(c, syntax) ? value : std::nullopt;
}

void refuseNegativeIndex(Context &c, const Expr &syntax, const Operand &index) {
  if (std::optional<__int128> value = constantBelow(c, syntax, index, 0))
    c.failIfReached(syntax.range,
                    "an index cannot be " + toString(*value) +
                        "; to count from the end, subtract from the size, as in 'x[len(x) - " +
                        toString(-*value) + "]'");
}

void refuseStepBelowOne(Context &c, const Expr &syntax, const Operand &step) {
  if (std::optional<__int128> value = constantBelow(c, syntax, step, 1))
    c.failIfReached(syntax.range, "a step must be at least 1, not " + toString(*value) +
                                      "; to count down, subtract the counter from the last value");
}

/// Generic code may be written for signed types too.
static bool mayBeGeneric(Context &c, Type type) {
  return llvm::any_of(c.frame->generics, [&](const Operand &generic) {
    Type given = generic.is(Kind::Type) ? generic.type : nullptr;
    while (given && given->isArray())
      given = given->element;
    return given && (given->isStruct() || given->scalar == type->scalar);
  });
}

void warnOfUnsignedComparison(Context &c, const Expr &comparison, ArrayRef<Operand> sides) {
  Operator op = comparison.op;
  bool isZeroRight = op == Operator::Ge || op == Operator::Lt;
  if (!isZeroRight && op != Operator::Le && op != Operator::Gt)
    return;
  size_t zero = isZeroRight ? 1 : 0;
  const Operand &value = sides[1 - zero];
  if (comparison[zero].kind != Expr::Kind::Integer || integerOf(c, sides[zero]) != 0 ||
      !value.isNumber() || !value.type->isInteger() || value.type->isSigned() ||
      mayBeGeneric(c, value.type))
    return;
  c.warnIfReached(comparison.range,
                  Twine("this is always ") +
                      (op == Operator::Ge || op == Operator::Le ? "true" : "false") +
                      ", because a " + quoted(value.type) + " wraps round and is never negative");
}

void noteTruncation(Context &c, ArrayRef<Operand> sides, const Operand &quotient) {
  if (!quotient.isLiteral() || quotient.literal->isFloat)
    return;
  std::optional<__int128> dividend = integerOf(c, sides[0]);
  std::optional<__int128> divisor = integerOf(c, sides[1]);
  if (dividend && divisor && *divisor != 0 && *dividend % *divisor != 0)
    quotient.literal->truncation = c.here;
}

void warnOfTruncation(Context &c, const Operand &literal) {
  if (std::optional<Range> division = literal.literal->truncation;
      division && !literal.literal->isFloat)
    c.warnIfReached(*division, "this division of integers drops its remainder, and then becomes a "
                               "float; divide a float, as in '1.0 / 2', or say so with 'f32(...)'");
}

bool losesDigits(Context &c, const Operand &untyped, const Node &settled) {
  if (c.source.isLibrary() || !untyped.isConstant() || !settled.isConstant)
    return false;
  if (untyped.is(Kind::List))
    return llvm::any_of(llvm::zip(untyped.list->parts, settled.operands), [&](auto parts) {
      return losesDigits(c, std::get<0>(parts), *std::get<1>(parts));
    });
  std::optional<llvm::APFloat> narrow = floatOf(&settled);
  if (!untyped.isLiteral() || !narrow || settled.type->scalar != Scalar::F32)
    return false;
  std::optional<llvm::APFloat> wide =
      floatOf(materialize(c, untyped, c.types.number(Scalar::F64)).node);
  return wide && !wide->isNaN() && wide->convertToDouble() != narrow->convertToDouble();
}

} // namespace kernelc::sema
