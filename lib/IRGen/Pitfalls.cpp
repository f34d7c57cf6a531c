#include "Pitfalls.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

/// An inlined function's parameter may fold too, but that is a fact about one call.
static bool namesOnlyConstants(Generator &g, const Expr &expr) {
  SmallVector<const Expr *> pending{&expr};
  while (!pending.empty()) {
    const Expr *next = pending.pop_back_val();
    if (!next)
      continue;
    if (std::optional<unsigned> index = g.variables.find(next->name, g.frame->firstVariable);
        next->isPlainName() && index && g.variables[*index].kind != Variable::Kind::Constant)
      return false;
    llvm::append_range(pending, next->operands);
  }
  return true;
}

static std::optional<__int128> integerOf(Generator &g, const Operand &operand) {
  if (!operand.is(Kind::Literal) || operand.literal->isFloat || !operand.isConstant())
    return operand.integer();
  if (operand.literal->isPlain)
    return operand.literal->lowest;
  Type type = g.roomyType(*operand.literal);
  return g.fits(*operand.literal, type) ? g.materialize(operand, type).integer() : std::nullopt;
}

/// The value of a constant expression that is below `least`, in code that can run.
static std::optional<__int128> constantBelow(Generator &g, const Expr &syntax,
                                             const Operand &operand, int least) {
  std::optional<__int128> value =
      g.isOnlyChecking || g.isInEmptyLoop ? std::nullopt : integerOf(g, operand);
  return value && *value < least && namesOnlyConstants(g, syntax) ? value : std::nullopt;
}

void refuseNegativeIndex(Generator &g, const Expr &syntax, const Operand &index) {
  if (std::optional<__int128> value = constantBelow(g, syntax, index, 0))
    g.fail(syntax.position, "an index cannot be " + toString(*value) +
                                "; to count from the end, write 'x[len(x) - " + toString(-*value) +
                                "]'");
}

void refuseStepBelowOne(Generator &g, const Expr &syntax, const Operand &step) {
  if (std::optional<__int128> value = constantBelow(g, syntax, step, 1))
    g.fail(syntax.position, "a step must be at least 1, not " + toString(*value) +
                                "; to count down, subtract the counter from the last value");
}

/// Generic code may be written for signed types too.
static bool mayBeGeneric(Generator &g, Type type) {
  return llvm::any_of(g.frame->generics, [&](const Operand &generic) {
    Type given = generic.is(Kind::Type) ? generic.type : nullptr;
    while (given && given->isArray())
      given = given->element;
    return given && (given->isStruct() || given->scalar == type->scalar);
  });
}

void warnOfUnsignedComparison(Generator &g, const Expr &comparison, const Operand &left,
                              const Operand &right) {
  Operator op = comparison.op;
  bool isZeroRight = op == Operator::Ge || op == Operator::Lt;
  if (!isZeroRight && op != Operator::Le && op != Operator::Gt)
    return;
  const Operand &value = isZeroRight ? left : right;
  if (comparison[isZeroRight ? 1 : 0].kind != Expr::Kind::Integer ||
      integerOf(g, isZeroRight ? right : left) != 0 || !value.is(Kind::Number) ||
      !value.type->isInteger() || value.type->isSigned() || mayBeGeneric(g, value.type))
    return;
  g.warn(comparison.position,
         Twine("this is always ") + (op == Operator::Ge || op == Operator::Le ? "true" : "false") +
             ", because a " + quoted(value.type) + " wraps round and is never negative");
}

void noteTruncation(Generator &g, const Operand &left, const Operand &right,
                    const Operand &quotient) {
  if (!quotient.is(Kind::Literal) || quotient.literal->isFloat)
    return;
  std::optional<__int128> dividend = integerOf(g, left);
  std::optional<__int128> divisor = integerOf(g, right);
  if (dividend && divisor && *divisor != 0 && *dividend % *divisor != 0)
    quotient.literal->truncation = g.here;
}

void warnOfTruncation(Generator &g, const Operand &literal) {
  if (std::optional<Position> division = literal.literal->truncation;
      division && !literal.literal->isFloat)
    g.warn(*division, "this division of integers drops its remainder, and then becomes a float; "
                      "divide a float, as in '1.0 / 2', or say so with 'f32(...)'");
}

bool losesDigits(Generator &g, const Operand &untyped, const Operand &settled) {
  if (g.unit.isLibrary || !untyped.isConstant())
    return false;
  if (untyped.is(Kind::List))
    return llvm::any_of(llvm::zip(untyped.list->parts, settled.list->parts), [&](auto parts) {
      return losesDigits(g, std::get<0>(parts), std::get<1>(parts));
    });
  auto narrow = llvm::dyn_cast_if_present<mlir::FloatAttr>(settled.constant);
  if (!untyped.is(Kind::Literal) || !narrow || settled.type->scalar != Scalar::F32)
    return false;
  auto wide = llvm::dyn_cast_if_present<mlir::FloatAttr>(
      g.materialize(untyped, g.types.number(Scalar::F64)).constant);
  return wide && !wide.getValue().isNaN() && wide.getValueAsDouble() != narrow.getValueAsDouble();
}

} // namespace kernelc::frontend
