// The built-ins about types, views and capabilities.

#include "Builtins.h"

#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Literals.h"
#include "Operators.h"
#include "Places.h"
#include "Tensors.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::sema {
namespace {

using Id = BuiltinId;
using Passing = Builtin::Passing;

Type numberType(Context &c, const BuiltinCall &call) {
  Type type = requireDataType(c, call.generics.front());
  if (!type->isNumber())
    c.fail(call.range, call.user() + " needs a scalar or vector type, not " + quoted(type));
  return type;
}

Operand checkLen(Context &c, const BuiltinCall &call) {
  // An array's length is a constant, even if its contents are not.
  const Expr &syntax = (*call.syntax)[1];
  const Local *local = c.localOf(syntax);
  bool isKnown = local && local->kind != Local::Kind::Failed && local->operand.type;
  Operand operand = isKnown ? local->operand.at(syntax.range) : check(c, syntax);
  Type type = defaultType(c, operand);
  if (!type || !type->element)
    c.fail(operand.range, "'len' needs a buffer, an array or a vector, not " + operand.describe());
  if (operand.isTensor() && type->sizes.size() > 1)
    c.fail(call.range,
           operand.describe() + " has no one length; its sizes are 'shape(x, 0)' and so on");
  if (operand.isTensor())
    return sizeOf(c, operand, 0);
  if (!operand.isView())
    return c.constant(c.types.u32(), type->count);
  if (c.frame->wantsConstant && local)
    c.fail(call.range, "the length of a buffer is not a constant");
  return c.add({Node::Kind::Length, c.types.u32(), operand.node});
}

Operand checkView(Context &c, const BuiltinCall &call) {
  return reinterpret(c, call[0], requireDataType(c, call.generics.front()));
}

Operand checkAligned(Context &c, const BuiltinCall &call) {
  c.fail(call.range, "'aligned' is only for @require");
}

Operand checkSelect(Context &c, const BuiltinCall &call) {
  return applySelect(c, call[0], call[1], call[2]);
}

Operand checkSaturate(Context &c, const BuiltinCall &call) {
  Type type = numberType(c, call);
  if (type->isBool())
    c.fail(call.range, "'saturate' needs an integer or float type");
  if (type->isScalar() && call[0].hasType() && call[0].type->isVector())
    type = c.types.withLane(call[0].type, type->scalar);
  return convert(c, call[0], type, /*saturates=*/true);
}

Operand checkBitcast(Context &c, const BuiltinCall &call) {
  Type type = numberType(c, call);
  Operand source = call[0];
  // A literal takes the size that it needs to have.
  if (source.isLiteral() && type->bits <= 64 && !type->isTriple()) {
    const Literal &literal = *source.literal;
    source =
        materialize(c, source,
                    literal.isFloat ? c.types.number(type->bits == 64 ? Scalar::F64 : Scalar::F32)
                                    : c.types.integer(type->bits, literal.lowest < 0));
  }
  source = settleNumber(c, source, "'bitcast'");
  if (source.type->isBool() || type->isBool())
    c.fail(call.range, "'bitcast' does not apply to bools; convert instead");
  if (source.type->bits != type->bits)
    c.fail(call.range, "'bitcast' needs equal sizes, but " + quoted(source.type) + " has " +
                           Twine(source.type->bits) + " bits and " + quoted(type) + " has " +
                           Twine(type->bits));
  return c.add({Node::Kind::Bitcast, type, source.node});
}

Operand checkTrait(Context &c, const BuiltinCall &call) {
  Type type = requireDataType(c, call.generics.front());
  FloatFormat format = type->isNumber() ? infoOf(type->scalar).format : FloatFormat();
  switch (call.id) {
  case Id::SizeOf:
    return integerLiteral(c, llvm::divideCeil(type->bits, 8));
  case Id::BitWidth:
    return integerLiteral(c, type->bits);
  case Id::ExponentBits:
    return integerLiteral(c, format.exponentBits);
  case Id::FractionBits:
    return integerLiteral(c, format.fractionBits);
  case Id::IsFloat:
    return c.boolean(type->isFloat());
  case Id::IsSigned:
    return c.boolean(type->isSigned());
  case Id::HasInfinity:
    return c.boolean(format.hasInfinity);
  default:
    return c.boolean(format.hasNaN);
  }
}

Operand checkExtreme(Context &c, const BuiltinCall &call) {
  using llvm::APInt;
  Type type = numberType(c, call);
  bool isHighest = call.id == Id::MaxOf;
  unsigned width = type->laneBits();
  APInt bits = isHighest ? APInt::getMaxValue(width) : APInt::getZero(width);
  if (type->isFloat() && (isHighest || type->isSigned()))
    bits = llvm::APFloat::getLargest(semanticsOf(type->scalar), !isHighest).bitcastToAPInt();
  else if (type->isSigned())
    bits = isHighest ? APInt::getSignedMaxValue(width) : APInt::getSignedMinValue(width);
  return c.constant(type, bits.getZExtValue());
}

Operand checkIsMode(Context &c, const BuiltinCall &call) {
  if (!c.setting.askedMode)
    c.fail(call.range, call.user() + " has no answer outside a kernel or function");
  return c.boolean(c.setting.askedMode ==
                   (call.id == Id::IsFast ? FloatMode::Fast : FloatMode::Exact));
}

/// A name such as `native-convert` or `atomic.i64` has been parsed as arithmetic.
bool isFeatureName(const Expr &expr) {
  return llvm::all_of(expr.text,
                      [](char c) { return llvm::isAlnum(c) || StringRef("-._").contains(c); });
}

[[noreturn]] void refuseCapability(Context &c, const Expr &syntax, const std::string &name) {
  Diagnostic error{.range = syntax.range,
                   .message = "unknown capability '" + name + "'",
                   .suggestion = std::string(suggestFeature(name, FeatureUse::Has))};
  if (syntax.kind == Expr::Kind::String) {
    ++error.range.begin;
    --error.range.end;
  }
  if (error.suggestion.empty()) {
    std::vector<std::string_view> known = featureNames(FeatureUse::Has);
    error.message +=
        "; there are " + llvm::join(SmallVector<StringRef>(known.begin(), known.end()), ", ");
  }
  c.reporter.fail(std::move(error));
}

Operand checkHas(Context &c, const BuiltinCall &call) {
  const Expr &syntax = (*call.syntax)[1];
  bool isQuoted = syntax.kind == Expr::Kind::String;
  if (!isQuoted && !isFeatureName(syntax))
    c.fail(syntax.range, "'has' needs a capability's name, as in 'has(subgroups)'");
  if (!call.generics.empty() && !c.source.isLibrary())
    c.fail(call.range, "'has' takes no generic arguments");
  std::vector<Scalar> types;
  for (const Operand &type : call.generics)
    types.push_back(requireDataType(c, type)->scalar);
  std::string name = (isQuoted ? syntax.name : syntax.text).str();
  std::optional<Capability> capability = findCapability(name, types);
  if (!capability)
    refuseCapability(c, syntax, name);
  if (!c.setting.capabilities)
    c.fail(call.range,
           "'has' cannot decide a kernel's signature, which is the same on every device");
  bool isPresent = c.setting.capabilities->has(*capability);
  if (isPresent)
    c.featuresUsed.insert(*capability);
  return c.boolean(isPresent);
}

} // namespace

ArrayRef<Builtin> coreBuiltins() {
  static constexpr Builtin table[] = {
      {"len", Id::Len, checkLen, 1, 0, Passing::Syntax},
      {"view", Id::View, checkView, 1, 1, Passing::Views},
      {"aligned", Id::Aligned, checkAligned, 2},
      {"select", Id::Select, checkSelect, 3},
      {"saturate", Id::Saturate, checkSaturate, 1, 1},
      {"bitcast", Id::Bitcast, checkBitcast, 1, 1},
      {"size_of", Id::SizeOf, checkTrait, 0, 1},
      {"bit_width", Id::BitWidth, checkTrait, 0, 1},
      {"exponent_bits", Id::ExponentBits, checkTrait, 0, 1},
      {"fraction_bits", Id::FractionBits, checkTrait, 0, 1},
      {"is_float", Id::IsFloat, checkTrait, 0, 1},
      {"is_signed", Id::IsSigned, checkTrait, 0, 1},
      {"has_infinity", Id::HasInfinity, checkTrait, 0, 1},
      {"has_nan", Id::HasNaN, checkTrait, 0, 1},
      {"max_of", Id::MaxOf, checkExtreme, 0, 1},
      {"min_of", Id::MinOf, checkExtreme, 0, 1},
      {"is_fast", Id::IsFast, checkIsMode, 0},
      {"is_exact", Id::IsExact, checkIsMode, 0},
      {"has", Id::Has, checkHas, 1, {0, 2}, Passing::Syntax},
  };
  return table;
}

std::vector<const Builtin *> allBuiltins() {
  std::vector<const Builtin *> all;
  for (ArrayRef<Builtin> table :
       {coreBuiltins(), reportBuiltins(), mathBuiltins(), vectorBuiltins(), formulaBuiltins(),
        groupBuiltins(), tensorBuiltins(), tileBuiltins()})
    llvm::append_range(all, llvm::make_pointer_range(table));
  return all;
}

} // namespace kernelc::sema
