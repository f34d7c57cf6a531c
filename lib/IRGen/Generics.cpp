// Deduces, binds and spells generic arguments.

#include "Generator.h"

#include <charconv>

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;

class Deduction {
public:
  /// How firmly an argument says what a parameter is.
  enum class Evidence : std::uint8_t {
    None,
    Literal, ///< Only the type that the literal would have by default.
    Value,   ///< A scalar or vector, which could be converted.
    Memory,  ///< An element type or a length.
    Given,
  };

  Deduction(Generator &g, const Decl &decl, Operands &generics)
      : g(g), decl(decl), generics(generics), sources(generics.size()) {
    for (const Operand &given : generics)
      evidence.push_back(given.is(Kind::Nothing) ? Evidence::None : Evidence::Given);
  }

  void match(const Binding &parameter, const Operand &argument) {
    current = &parameter;
    if (argument.is(Kind::Matrix))
      matchMatrix(*parameter.type, argument.type);
    else if (Type type = g.defaultType(argument))
      match(*parameter.type, type, argument.hasType() ? Evidence::Value : Evidence::Literal);
  }

private:
  void matchMatrix(const Expr &pattern, Type type) {
    if (pattern.name != type->matrixName() || pattern.operands.size() != 3)
      return;
    bind(pattern[0], Operand::ofType(type->element), Evidence::Memory);
    bind(pattern[1], g.integerLiteral(type->count), Evidence::Memory);
    bind(pattern[2], g.integerLiteral(type->columns), Evidence::Memory);
  }

  void match(const Expr &pattern, Type type, Evidence strength) {
    Evidence inner = strength == Evidence::Literal ? strength : Evidence::Memory;
    bool isBuffer =
        pattern.kind == Expr::Kind::BufferType || pattern.kind == Expr::Kind::MutableBufferType;
    if (isBuffer && (type->isBuffer() || type->isArray())) {
      match(pattern[0], type->element, inner);
    } else if (pattern.kind == Expr::Kind::ArrayType && type->isArray()) {
      bind(pattern[0], g.integerLiteral(type->count), Evidence::Memory);
      match(pattern[1], type->element, inner);
    } else if (pattern.kind == Expr::Kind::ArrayType && decl.kind == Decl::Kind::Kernel) {
      match(pattern[1], type, inner);
    } else if (pattern.name == "vec" && pattern.operands.size() == 2 && type->isNumber()) {
      // A scalar is copied to each lane, and a file of scalars can fill a buffer of vectors.
      if (type->isVector())
        bind(pattern[1], g.integerLiteral(type->count), Evidence::Memory);
      match(pattern[0], g.types.number(type->scalar), strength);
    } else if (!type->isBuffer()) {
      bind(pattern, Operand::ofType(type), strength);
    }
  }

  void bind(const Expr &pattern, Operand operand, Evidence strength) {
    g.step(decl.generics.size() / 16);
    const Binding *generic = llvm::find_if(
        decl.generics, [&](const Binding &binding) { return binding.name == pattern.name; });
    if (!pattern.isPlainName() || generic == decl.generics.end())
      return;
    size_t index = generic - decl.generics.begin();
    Operand &known = generics[index];
    operand.position = g.here;
    if (strength == evidence[index] && operand.is(Kind::Type) && known.is(Kind::Type) &&
        operand.type != known.type) {
      // A call reports a mismatch when it passes the argument, but a launch has no call.
      if (strength == Evidence::Memory && decl.kind == Decl::Kind::Kernel)
        g.fail(current->position, "'" + generic->name + "' is " + quoted(known.type) + " for '" +
                                      sources[index]->name + "' but " + quoted(operand.type) +
                                      " for '" + current->name + "'");
      if (strength != Evidence::Memory && isWider(operand.type, known.type, strength))
        known = operand;
    } else if (strength > evidence[index]) {
      known = operand;
      evidence[index] = strength;
      sources[index] = current;
    }
  }

  static bool isWider(Type type, Type other, Evidence strength) {
    if (strength == Evidence::Literal)
      return type->isFloat();
    return type->isNumber() && other->isNumber() && isLossless(other->scalar, type->scalar) &&
           type->count >= other->count;
  }

  Generator &g;
  const Decl &decl;
  Operands &generics;
  SmallVector<Evidence> evidence;
  SmallVector<const Binding *> sources;
  const Binding *current = nullptr;
};

/// The shortest text that reads back as the same float.
std::string spellFloat(const llvm::APFloat &value) {
  if (value.isNaN())
    return value.isNegative() ? "-nan" : "nan";
  std::array<char, 32> buffer{};
  bool isDouble = &value.getSemantics() == &llvm::APFloat::IEEEdouble();
  char *end = isDouble ? std::to_chars(buffer.begin(), buffer.end(), value.convertToDouble()).ptr
                       : std::to_chars(buffer.begin(), buffer.end(), value.convertToFloat()).ptr;
  std::string text(buffer.data(), end);
  return text.find_first_of(".ei") == std::string::npos ? text + ".0" : text;
}

} // namespace

void Generator::deduce(const Decl &decl, ArrayRef<Operand> arguments, Operands &generics) {
  generics.resize(decl.generics.size());
  if (generics.empty())
    return;
  Deduction deduction(*this, decl, generics);
  for (auto [parameter, argument] : llvm::zip(decl.parameters, arguments))
    deduction.match(parameter, argument);
}

void Generator::bindGeneric(const Binding &parameter, Operand argument) {
  std::string what = "generic parameter '" + parameter.name.str() + "'";
  if (argument.is(Kind::Nothing)) {
    if (!parameter.defaultValue)
      fail(parameter.position, "nothing says what " + what + " of '" + frame->decl->name +
                                   "' is; give it " +
                                   (frame->decl->kind == Decl::Kind::Kernel
                                        ? "with -D " + parameter.name + "=..."
                                        : "as in '" + frame->decl->name + "<...>(...)'"));
    argument = evaluateConstant(*parameter.defaultValue);
  }
  // The argument's own place is in the caller, which the error's notes lead to.
  argument.position = parameter.position;

  if (!parameter.type) {
    if (!argument.is(Kind::Type))
      fail(parameter.position, what + " needs a type, not " + argument.describe());
    requireDataType(argument);
  } else if (parameter.type->kind == Expr::Kind::FunctionType) {
    if (!argument.is(Kind::Function))
      fail(parameter.position, what + " needs a function, not " + argument.describe());
    Function wrapper{.name = parameter.name, .wrapped = argument.function};
    for (const Expr *type : parameter.type->operands.drop_front())
      wrapper.parameters.push_back(evaluateType(*type));
    if (const Expr *result = parameter.type->operands.front())
      wrapper.result = evaluateType(*result);
    argument = function(std::move(wrapper));
  } else {
    Type type = evaluateType(*parameter.type);
    if (!type->isScalar())
      fail(parameter.type->position, "a generic constant must be a scalar, not " + quoted(type));
    argument = inConstantContext([&] { return coerce(argument, type, what); });
  }
  variables.declare(parameter.name, Variable::Kind::Constant, argument);
  frame->generics.push_back(argument);
  frame->arguments += (frame->arguments.empty() ? "" : ",") + spell(argument);
}

/// Whether the main file knows `type` by the name that it has.
static bool hasSpelling(Generator &g, Type type) {
  if (!type->isStruct())
    return !type->element || hasSpelling(g, type->element);
  SmallVector<const Decl *, 1> found = g.unit.lookup(type->name, /*file=*/0);
  return found.size() == 1 && found.front()->kind == Decl::Kind::Struct &&
         g.resolve(*found.front()).type == type;
}

std::string Generator::spell(const Operand &argument) {
  step();
  if (argument.is(Kind::Type))
    return argument.type->isBuffer() || hasSpelling(*this, argument.type)
               ? argument.type->str()
               : argument.type->toDataType().str();
  if (argument.is(Kind::Function)) {
    const Function *target = argument.function;
    while (target->wrapped)
      target = target->wrapped;
    // A default that the main file hides or cannot see is left for the kernel to supply again.
    SmallVector<const Decl *, 1> found = unit.lookup(target->name, /*file=*/0);
    bool isHidden =
        target->decl ? found.size() != 1 || found.front() != target->decl : !found.empty();
    if (isHidden && frame->decl == requested)
      return "_";
    std::string text = target->name.str();
    for (const Operand &generic : target->generics)
      text += (&generic == target->generics.begin() ? "<" : ",") + spell(generic);
    return target->generics.empty() ? text : text + ">";
  }
  Operand value = argument.is(Kind::Literal) ? inConstantContext([&] {
    Type type =
        argument.literal->isFloat ? types.number(Scalar::F64) : roomyType(*argument.literal);
    return materialize(argument, type);
  })
                                             : argument;
  if (std::optional<bool> truth = value.truth())
    return *truth ? "true" : "false";
  if (std::optional<__int128> integer = value.integer())
    return toString(*integer);
  if (auto real = llvm::dyn_cast_if_present<mlir::FloatAttr>(value.constant))
    return spellFloat(real.getValue());
  return "_";
}

static std::string identifyType(Generator &g, Type type) {
  if (!type || type->isMatrix())
    return type ? type->str() : "";
  if (type->isBuffer())
    return (type->isMutable ? "[]mut " : "[]") + identifyType(g, type->element);
  g.step(type->nestedFields / 16);
  return type->toDataType().str();
}

static std::string identifyFunction(Generator &g, const Function &function) {
  std::string text;
  std::string outer;
  const Function *target = &function;
  // Each signature on the way converts the arguments and the result, but a repeat changes nothing.
  for (; target->wrapped; target = target->wrapped) {
    std::string signature = "fn(";
    for (Type type : target->parameters)
      signature += identifyType(g, type) + ",";
    signature += ")" + identifyType(g, target->result) + ":";
    if (std::exchange(outer, signature) != signature)
      text += signature;
  }
  text += target->name;
  if (target->decl)
    text += "@" + std::to_string(target->decl->position.file);
  return text + "<" + g.identify(target->generics) + ">";
}

std::string Generator::identify(ArrayRef<Operand> generics) {
  auto nested = nest();
  std::string text;
  for (const Operand &argument : generics) {
    step();
    text += &argument == generics.begin() ? "" : ",";
    if (argument.is(Kind::Type)) {
      text += identifyType(*this, argument.type);
    } else if (argument.is(Kind::Function)) {
      text += identifyFunction(*this, *argument.function);
    } else if (argument.is(Kind::Literal)) {
      // It has no type yet, and what `1 << 40` comes to depends on the one that it gets.
      Operands values;
      for (Scalar scalar :
           {Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64, Scalar::F32, Scalar::F64})
        if (Type type = types.number(scalar); fits(*argument.literal, type))
          values.push_back(inConstantContext([&] { return materialize(argument, type); }));
      text += "{" + identify(values) + "}";
    } else if (auto real = llvm::dyn_cast_if_present<mlir::FloatAttr>(argument.constant);
               real && real.getValue().isNaN()) {
      text += "nan" + std::to_string(real.getValue().bitcastToAPInt().getZExtValue());
    } else {
      text += spell(argument);
    }
  }
  return text;
}

} // namespace kernelc::frontend
