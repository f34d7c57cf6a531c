// The built-ins about types, views, capabilities and debugging, and the lookup of all of them.

#include "Builtins.h"

#include "llvm/ADT/StringExtras.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;
using Passing = Builtin::Passing;

Type numberType(Generator &g, const BuiltinCall &call) {
  Type type = g.requireDataType(call.generics.front());
  if (!type->isNumber())
    g.fail(call.position, call.user() + " needs a scalar or vector type, not " + quoted(type));
  return type;
}

Operand emitLen(Generator &g, const BuiltinCall &call) {
  // An array's length is a constant, even if its contents are not.
  const Expr &syntax = (*call.syntax)[1];
  bool wantsConstant = g.frame->wantsConstant;
  llvm::SaveAndRestore anyName(g.frame->wantsConstant, wantsConstant && !syntax.isPlainName());
  Operand operand = g.emit(syntax);
  Type type = g.defaultType(operand);
  if (!type || !type->element)
    g.fail(operand.position,
           "'len' needs a buffer, an array or a vector, not " + operand.describe());
  if (!operand.is(Kind::View))
    return g.constant(g.types.u32(), type->count);
  if (wantsConstant && syntax.isPlainName())
    g.fail(call.position, "the length of a buffer is not a constant");
  return g.number(g.types.u32(), operand.value);
}

Operand emitView(Generator &g, const BuiltinCall &call) {
  return g.reinterpret(call[0], g.requireDataType(call.generics.front()));
}

Operand emitAligned(Generator &g, const BuiltinCall &call) {
  g.fail(call.position, "'aligned' is only for @require");
}

Operand emitSelect(Generator &g, const BuiltinCall &call) {
  return g.emitSelect(call[0], call[1], call[2]);
}

Operand emitSaturate(Generator &g, const BuiltinCall &call) {
  Type type = numberType(g, call);
  if (type->isBool())
    g.fail(call.position, "'saturate' needs an integer or float type");
  if (type->isScalar() && call[0].hasType() && call[0].type->isVector())
    type = g.types.withLane(call[0].type, type->scalar);
  return g.convert(call[0], type, /*saturates=*/true);
}

Operand emitBitcast(Generator &g, const BuiltinCall &call) {
  Type type = numberType(g, call);
  Operand source = call[0];
  // A literal takes the size that it needs to have.
  if (source.is(Kind::Literal) && type->bits <= 64) {
    const Literal &literal = *source.literal;
    source = g.materialize(
        source, literal.isFloat ? g.types.number(type->bits == 64 ? Scalar::F64 : Scalar::F32)
                                : g.types.integer(type->bits, literal.lowest < 0));
  }
  source = g.settleNumber(source, "'bitcast'");
  if (source.type->isBool() || type->isBool())
    g.fail(call.position, "'bitcast' does not apply to bools; convert instead");
  if (source.type->bits != type->bits)
    g.fail(call.position, "'bitcast' needs equal sizes, but " + quoted(source.type) + " has " +
                              Twine(source.type->bits) + " bits and " + quoted(type) + " has " +
                              Twine(type->bits));
  return g.number(type, g.builder.bitcast(g.ssa(source), type->ir));
}

enum class Trait : std::uint8_t { Size, Width, Exponent, Fraction, Float, Signed, Infinity, NaN };

Operand emitTrait(Generator &g, const BuiltinCall &call) {
  Type type = g.requireDataType(call.generics.front());
  FloatFormat format = type->isNumber() ? infoOf(type->scalar).format : FloatFormat();
  switch (call.variant<Trait>()) {
  case Trait::Size:
    return g.integerLiteral(llvm::divideCeil(type->bits, 8));
  case Trait::Width:
    return g.integerLiteral(type->bits);
  case Trait::Exponent:
    return g.integerLiteral(format.exponentBits);
  case Trait::Fraction:
    return g.integerLiteral(format.fractionBits);
  case Trait::Float:
    return g.boolean(type->isFloat());
  case Trait::Signed:
    return g.boolean(type->isSigned());
  case Trait::Infinity:
    return g.boolean(format.hasInfinity);
  case Trait::NaN:
    break;
  }
  return g.boolean(format.hasNaN);
}

Operand emitExtreme(Generator &g, const BuiltinCall &call) {
  using llvm::APFloat;
  using llvm::APInt;
  Type type = numberType(g, call);
  bool isHighest = call.variant<bool>();
  unsigned width = laneBits(type->ir);
  APInt bits = isHighest ? APInt::getMaxValue(width) : APInt::getZero(width);
  if (auto real = llvm::dyn_cast<mlir::FloatType>(mlir::getElementTypeOrSelf(type->ir))) {
    if (isHighest || type->isSigned())
      bits = APFloat::getLargest(real.getFloatSemantics(), !isHighest).bitcastToAPInt();
  } else if (type->isSigned()) {
    bits = isHighest ? APInt::getSignedMaxValue(width) : APInt::getSignedMinValue(width);
  }
  return g.constant(type, bits.getZExtValue());
}

Operand emitIsMode(Generator &g, const BuiltinCall &call) {
  std::optional<kc::Mode> mode = g.frame->mode;
  if (g.routine.kind == Routine::Kind::Constant)
    mode = g.modeAroundConstant;
  if (!mode)
    g.fail(call.position, call.user() + " has no answer outside a kernel or function");
  return g.boolean(mode == call.variant<kc::Mode>());
}

/// A name such as `native-convert` or `atomic.i64` has been parsed as arithmetic.
bool isFeatureName(const Expr &expr) {
  return llvm::all_of(expr.text,
                      [](char c) { return llvm::isAlnum(c) || StringRef("-._").contains(c); });
}

Operand emitHas(Generator &g, const BuiltinCall &call) {
  const Expr &syntax = (*call.syntax)[1];
  bool isQuoted = syntax.kind == Expr::Kind::String;
  if (!isQuoted && !isFeatureName(syntax))
    g.fail(syntax.position, "'has' needs a capability's name, as in 'has(subgroups)'");
  if (!call.generics.empty() && !g.unit.isLibrary)
    g.fail(call.position, "'has' takes no generic arguments");
  std::vector<Scalar> types;
  for (const Operand &type : call.generics)
    types.push_back(g.requireDataType(type)->scalar);
  std::string name = (isQuoted ? syntax.name : syntax.text).str();
  std::optional<Capability> found = findCapability(name, types);
  if (!found) {
    std::string closest(suggestFeature(name, FeatureUse::Has));
    std::vector<std::string_view> known = featureNames(FeatureUse::Has);
    g.fail(syntax.position,
           "unknown capability '" + name + "'; " +
               (closest.empty()
                    ? "there are " +
                          llvm::join(SmallVector<StringRef>(known.begin(), known.end()), ", ")
                    : "did you mean '" + closest + "'?"));
  }
  const Capability feature = *found;
  if (!g.capabilities)
    g.fail(call.position,
           "'has' cannot decide a kernel's signature, which is the same on every device");
  if (g.capabilities->has(feature))
    g.recipe.features.insert(feature);
  return g.boolean(g.capabilities->has(feature));
}

StringRef requireString(Generator &g, const Expr &expr) {
  if (expr.kind != Expr::Kind::String)
    g.fail(expr.position, "expected a string in double quotes");
  return expr.name;
}

Operand emitStaticAssert(Generator &g, const BuiltinCall &call) {
  const Expr &syntax = *call.syntax;
  StringRef text = call.arguments.size() > 1 ? requireString(g, syntax[2]) : syntax[1].text;
  Operand condition = g.coerce(g.evaluateConstant(syntax[1]), g.types.boolean(), "a condition");
  // Code that is not being compiled may well assert what this device lacks.
  if (condition.truth() == false && !g.isOnlyChecking)
    g.fail(call.position, "static assertion failed: " + text);
  return {};
}

/// The text and values of a `print` or an `assert`.
class Report {
public:
  explicit Report(Generator &g) : g(g) {}

  void addText(StringRef text) {
    for (char c : text)
      format.append(c == '{' || c == '}' ? 2 : 1, c);
  }

  /// A string with "{}" for each value; or else values, which get spaces between them.
  void addArguments(ArrayRef<const Expr *> arguments) {
    const Expr *string = nullptr;
    if (!arguments.empty() && arguments.front()->kind == Expr::Kind::String)
      string = arguments.consume_front();
    bool hasPlaceholder = false;
    for (StringRef rest = string ? string->name : ""; !rest.empty();) {
      if (!rest.consume_front("{}")) {
        addText(rest.take_front());
        rest = rest.drop_front(rest.starts_with("{{") || rest.starts_with("}}") ? 2 : 1);
        continue;
      }
      hasPlaceholder = true;
      if (arguments.empty())
        g.fail(string->position, "this string has more '{}' than there are values");
      addArgument(*arguments.consume_front());
    }
    if (hasPlaceholder && !arguments.empty())
      g.fail(arguments.front()->position, "the string has no '{}' for this value");
    for (const Expr *argument : arguments) {
      format += format.empty() || format.back() == ' ' ? "" : " ";
      addArgument(*argument);
    }
  }

  void emit(Position position, bool isFailure) {
    g.moveTo(position);
    g.builder.make<kc::ReportOp>(format, values, signedValues, isFailure);
  }

private:
  void addArgument(const Expr &expr) {
    if (expr.kind == Expr::Kind::String)
      return addText(expr.name);
    Operand operand = g.settle(g.emit(expr));
    if (operand.is(Kind::View))
      g.fail(expr.position, "a whole buffer cannot be printed; print its elements");
    position = expr.position;
    addValue(operand);
  }

  void addValue(const Operand &operand) {
    Type type = operand.type;
    if (type->isScalar()) {
      if (values.size() == kMaxPrintedValues)
        g.fail(position, "this prints more numbers than the limit of " + Twine(kMaxPrintedValues));
      Operand wide = g.convert(operand, g.types.compute(type));
      signedValues |= std::uint64_t(wide.type->isInteger() && wide.type->isSigned())
                      << values.size();
      values.push_back(g.ssa(wide));
      format += "{}";
      return;
    }
    addText(type->isStruct() ? type->name + " { " : "[");
    for (size_t index = 0; index < type->partCount(); ++index) {
      addText((index == 0 ? "" : ", ") +
              (type->isStruct() ? type->members[index].name + ": " : ""));
      addValue(type->isVector() ? g.emitIndex(g.read(operand), g.integerLiteral(index))
                                : g.part(operand, index));
    }
    addText(type->isStruct() ? " }" : "]");
  }

  Generator &g;
  std::string format;
  Values values;
  std::uint64_t signedValues = 0;
  Position position;
};

Operand emitPrint(Generator &g, const BuiltinCall &call) {
  g.requireKernel(call.position, call.user());
  Report report(g);
  report.addArguments(call.syntax->operands.drop_front());
  report.emit(call.position, /*isFailure=*/false);
  return {};
}

Operand emitAssert(Generator &g, const BuiltinCall &call) {
  g.requireKernel(call.position, call.user());
  const Expr &syntax = *call.syntax;
  Operand condition = g.emitCondition(syntax[1]);
  auto emitReport = [&] {
    Report report(g);
    if (call.arguments.size() == 1)
      report.addText(oneLine(syntax[1]));
    report.addArguments(syntax.operands.drop_front(2));
    report.emit(call.position, /*isFailure=*/true);
  };
  g.moveTo(call.position);
  if (condition.truth() == true)
    g.discard(emitReport);
  else
    g.builder.ifThen(g.negation(g.ssa(condition)), emitReport);
  return {};
}

const llvm::StringMap<const Builtin *> &builtinsByName() {
  static const llvm::StringMap<const Builtin *> map = [] {
    llvm::StringMap<const Builtin *> result;
    for (ArrayRef<Builtin> table :
         {coreBuiltins(), mathBuiltins(), vectorBuiltins(), groupBuiltins(), tileBuiltins()})
      for (const Builtin &builtin : table)
        result[builtin.name] = &builtin;
    return result;
  }();
  return map;
}

} // namespace

ArrayRef<Builtin> coreBuiltins() {
  static const Builtin table[] = {
      {"len", emitLen, 1, {}, 0, Passing::Syntax},
      {"view", emitView, 1, {}, 1, Passing::Views},
      {"aligned", emitAligned, 2},
      {"select", emitSelect, 3},
      {"saturate", emitSaturate, 1, {}, 1},
      {"bitcast", emitBitcast, 1, {}, 1},
      {"size_of", emitTrait, 0, Trait::Size, 1},
      {"bit_width", emitTrait, 0, Trait::Width, 1},
      {"exponent_bits", emitTrait, 0, Trait::Exponent, 1},
      {"fraction_bits", emitTrait, 0, Trait::Fraction, 1},
      {"is_float", emitTrait, 0, Trait::Float, 1},
      {"is_signed", emitTrait, 0, Trait::Signed, 1},
      {"has_infinity", emitTrait, 0, Trait::Infinity, 1},
      {"has_nan", emitTrait, 0, Trait::NaN, 1},
      {"max_of", emitExtreme, 0, true, 1},
      {"min_of", emitExtreme, 0, false, 1},
      {"is_fast", emitIsMode, 0, kc::Mode::fast},
      {"is_exact", emitIsMode, 0, kc::Mode::exact},
      {"has", emitHas, 1, {}, {0, 2}, Passing::Syntax},
      {"static_assert", emitStaticAssert, {1, 2}, {}, 0, Passing::Syntax},
      {"print", emitPrint, {0, UINT_MAX}, {}, 0, Passing::Syntax},
      {"assert", emitAssert, {1, UINT_MAX}, {}, 0, Passing::Syntax},
  };
  return table;
}

const Builtin *findBuiltin(StringRef name) { return builtinsByName().lookup(name); }

std::vector<StringRef> builtinNames() {
  std::vector<StringRef> names(builtinsByName().keys().begin(), builtinsByName().keys().end());
  llvm::sort(names);
  return names;
}

} // namespace kernelc::frontend
