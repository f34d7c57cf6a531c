#include "Constants.h"

#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Mats.h"
#include "Tensors.h"
#include "Tiles.h"

#include <cmath>

namespace kernelc::sema {

using Kind = Operand::Kind;

Operand asConstant(Context &c, llvm::function_ref<Operand()> check) {
  llvm::SaveAndRestore wantsConstant(c.frame->wantsConstant, true);
  llvm::SaveAndRestore setting(
      c.setting, {.askedMode = c.setting.askedMode, .capabilities = c.setting.capabilities});
  llvm::SaveAndRestore here(c.here);
  Operand result = check();
  if (!result.isConstant())
    c.fail(result.range, kNotConstant);
  return result;
}

Operand evaluateConstant(Context &c, const Expr &expr) {
  return asConstant(c, [&] { return checkValue(c, expr); });
}

Operand evaluateConstantDeclaration(Context &c, const Expr *type, const Expr &value) {
  Type declared = type ? evaluateDataType(c, *type) : nullptr;
  Operand operand = evaluateConstant(c, value);
  if (operand.is(Kind::Type) || operand.is(Kind::Function))
    c.fail(operand.range, "a constant needs a value, not " + operand.describe() +
                              (operand.is(Kind::Type) ? "; name a type with 'type'" : ""));
  return asConstant(c, [&] {
    if (declared)
      return coerce(c, operand, declared, "the constant");
    return operand.is(Kind::List) ? settle(c, operand) : operand;
  });
}

bool evaluateCondition(Context &c, const Expr &expr) {
  return coerce(c, evaluateConstant(c, expr), c.types.boolean(), "a condition").truth() == true;
}

Operands evaluateGenericArguments(Context &c, const Expr &name) {
  Operands generics;
  for (const Expr *argument : name.operands)
    generics.push_back(argument->text == "_" ? Operand() : evaluateConstant(c, *argument));
  return generics;
}

std::int64_t requireInteger(Context &c, const Operand &operand, const Twine &what,
                            Interval allowed) {
  std::optional<__int128> value = settleInteger(c, operand, what).integer();
  if (!value)
    c.fail(operand.range, what + " must be a constant");
  if (*value < allowed.lowest || *value > allowed.highest)
    c.fail(operand.range, what + " must be from " + Twine(allowed.lowest) + " to " +
                              Twine(allowed.highest) + ", not " + toString(*value));
  return std::int64_t(*value);
}

const Node *requireConstantOnceInlined(Context &c, const Operand &operand, StringRef what,
                                       std::uint32_t highest) {
  Operand integer = settleInteger(c, operand, what);
  if (integer.isConstant())
    return c.nodes.constant(c.types.u32(),
                            requireInteger(c, integer.at(operand.range), what, {0, highest}));
  return c
      .add({.kind = Node::Kind::RequireConstant,
            .type = c.types.u32(),
            .operands = integer.node,
            .number = highest,
            .name = what,
            .range = operand.range})
      .node;
}

Type evaluateType(Context &c, const Expr &expr) {
  Operand operand = evaluateConstant(c, expr);
  if (!operand.is(Kind::Type))
    c.fail(expr.range, "expected a type, but '" + expr.text + "' is not one");
  return operand.type;
}

Type evaluateDataType(Context &c, const Expr &expr) {
  return requireDataType(c, Operand::ofType(evaluateType(c, expr), expr.range));
}

Type requireDataType(Context &c, const Operand &operand) {
  Range range = operand.is(Kind::Nothing) ? c.here : operand.range;
  if (!operand.is(Kind::Type))
    c.fail(range, "expected a type, found " +
                      (operand.is(Kind::Nothing) ? std::string("'_'") : operand.describe()));
  if (operand.type->isView())
    c.fail(range, Twine(operand.type->isTensor() ? "a tensor" : "a buffer") + " type such as " +
                      quoted(operand.type) + " is only for a parameter, a result or a 'let'");
  if (operand.type->isMatrix())
    c.fail(range, quoted(operand.type) + " is only for a '" +
                      (operand.type->isTile() ? "shared" : "var") + "' or a function's parameter");
  return operand.type;
}

Type checkedSize(Context &c, Type type, Range range) {
  if (type->bits > kMaxTypeBytes * 8)
    c.fail(range, "this type is larger than the limit of " + Twine(kMaxTypeBytes >> 20) + " MiB");
  if (type->depth > kMaxTypeNesting)
    c.fail(range, "this type is nested deeper than the limit of " + Twine(kMaxTypeNesting));
  if (type->nestedFields > kMaxTypeFields)
    c.fail(range, "this type has more fields than the limit of " + Twine(kMaxTypeFields));
  return type;
}

Operand checkTypeExpression(Context &c, const Expr &expr) {
  if (expr.kind == Expr::Kind::FunctionType)
    c.fail(expr.range, "only a generic parameter can be a function, as in 'fn f<Op: fn(T) -> T>'");
  Type element = evaluateDataType(c, *expr.operands.back());
  if (c.isTensorType(expr))
    return Operand::ofType(tensorType(c, expr, element));
  if (expr.kind != Expr::Kind::BufferType && expr.kind != Expr::Kind::MutableBufferType &&
      expr.kind != Expr::Kind::ArrayType)
    c.fail(expr.range, "a tensor type is only for a parameter, a result or a 'let'");
  if (expr.kind != Expr::Kind::ArrayType)
    return Operand::ofType(c.types.buffer(element, expr.kind == Expr::Kind::MutableBufferType));
  auto count = std::uint32_t(
      requireInteger(c, evaluateConstant(c, expr[0]), "an array's length", {1, INT32_MAX}));
  return Operand::ofType(checkedSize(c, c.types.array(element, count), expr.range));
}

static Type vectorType(Context &c, const Operand &laneType, const Operand &laneCount) {
  Type lane = requireDataType(c, laneType);
  if (!lane->isScalar())
    c.fail(laneType.range, "a vector's lanes must be scalars, not " + quoted(lane));
  std::int64_t count = requireInteger(c, laneCount, "a lane count", {INT64_MIN, INT64_MAX});
  if (!isLaneCount(count))
    c.fail(laneCount.range, "a vector has 2, 3, 4, 8 or 16 lanes, not " + Twine(count));
  Type type = c.types.number(lane->scalar, unsigned(count));
  c.requireWholeBytes(laneCount.range, type);
  return type;
}

Operand checkPredefinedName(Context &c, const Expr &expr, ArrayRef<Operand> generics) {
  auto requireGenerics = [&](size_t count) {
    if (generics.size() != count)
      c.fail(expr.range, "'" + expr.name + "' takes " + countOf(count, "generic argument"));
  };
  const Meaning &meaning = c.meaningOf(expr);
  switch (meaning.kind) {
  case Meaning::Kind::Number:
    requireGenerics(0);
    c.requireWholeBytes(expr.range, c.types.number(meaning.scalar, meaning.lanes));
    return Operand::ofType(c.types.number(meaning.scalar, meaning.lanes));
  case Meaning::Kind::Vec:
    requireGenerics(2);
    return Operand::ofType(vectorType(c, generics[0], generics[1]));
  case Meaning::Kind::Mat:
    requireGenerics(3);
    return Operand::ofType(matType(c, generics));
  case Meaning::Kind::Tile:
    requireGenerics(3);
    return Operand::ofType(matrixType(c, TypeInfo::Kind::Tile, generics, expr.range));
  case Meaning::Kind::Accumulator:
    requireGenerics(3);
    return Operand::ofType(matrixType(c, TypeInfo::Kind::Accumulator, generics, expr.range));
  case Meaning::Kind::Compute:
    requireGenerics(1);
    return Operand::ofType(c.types.compute(requireDataType(c, generics[0])));
  case Meaning::Kind::Bits: {
    requireGenerics(1);
    Type type = requireDataType(c, generics[0]);
    if (!type->isNumber())
      c.fail(generics[0].range, "'bits' needs a scalar or vector type, not " + quoted(type));
    return Operand::ofType(c.types.integer(type->laneBits(), /*isSigned=*/false, type->count));
  }
  case Meaning::Kind::Infinity:
    requireGenerics(0);
    return floatLiteral(c, {.asF32 = HUGE_VALF, .asF64 = HUGE_VAL});
  case Meaning::Kind::NaN:
    requireGenerics(0);
    return floatLiteral(c, {.asF32 = NAN, .asF64 = NAN});
  default:
    llvm_unreachable("not a predefined type or constant");
  }
}

} // namespace kernelc::sema
