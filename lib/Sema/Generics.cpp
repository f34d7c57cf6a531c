#include "Generics.h"

#include "Constants.h"
#include "Conversions.h"
#include "Enums.h"
#include "Literals.h"

#include <charconv>

namespace kernelc::sema {
namespace {

using Kind = Operand::Kind;

/// Whether it has a type, or is a list with a part that has one.
bool hasTypedPart(const Operand &operand) {
  return operand.is(Kind::List) ? llvm::any_of(operand.list->parts, hasTypedPart)
                                : operand.hasType();
}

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

  Deduction(Context &c, const Decl &decl, Operands &generics)
      : c(c), decl(decl), generics(generics), sources(generics.size()) {
    for (const Operand &given : generics)
      evidence.push_back(given.is(Kind::Nothing) ? Evidence::None : Evidence::Given);
  }

  void match(const Binding &parameter, const Operand &argument) {
    current = &parameter;
    bool isTyped = decl.kind == Decl::Kind::Struct ? hasTypedPart(argument) : argument.hasType();
    Evidence strength = isTyped ? Evidence::Value : Evidence::Literal;
    if (argument.isMatrix())
      matchMatrix(*parameter.type, argument.type);
    else if (Type type = defaultType(c, argument))
      match(*parameter.type, type, parameter.isInOut ? Evidence::Memory : strength);
  }

private:
  bool names(const Expr &pattern, Meaning::Kind kind, size_t arguments) const {
    return c.meaningOf(pattern).kind == kind && pattern.operands.size() == arguments;
  }

  void matchMatrix(const Expr &pattern, Type type) {
    if (!names(pattern, type->isTile() ? Meaning::Kind::Tile : Meaning::Kind::Accumulator, 3))
      return;
    bind(pattern[0], Operand::ofType(type->element), Evidence::Memory);
    bind(pattern[1], integerLiteral(c, type->count), Evidence::Memory);
    bind(pattern[2], integerLiteral(c, type->columns), Evidence::Memory);
  }

  /// A launch describes a `mat` as an array of columns, or may give just its scalars.
  void matchMat(const Expr &pattern, Type type, Evidence strength) {
    Type column = type->isArray() ? type->element : type;
    if (type->isArray() && column->isVector()) {
      bind(pattern[1], integerLiteral(c, column->count), Evidence::Memory);
      bind(pattern[2], integerLiteral(c, type->count), Evidence::Memory);
    }
    if (column->isNumber())
      match(pattern[0], c.types.number(column->scalar), strength);
  }

  void matchStruct(const Expr &pattern, const Decl &declared, Type type, Evidence strength) {
    auto [origin, given] = c.globals.originOf(type);
    // A struct that the host describes has only its fields to tell.
    if (origin != &declared) {
      Operands fields;
      for (const Member &member : type->members)
        fields.push_back({.kind = Kind::Place, .type = member.type});
      given.clear();
      deduce(c, declared, fields, given);
    }
    for (auto [part, argument] : llvm::zip(pattern.operands, given)) {
      if (argument.is(Kind::Type))
        match(*part, argument.type, strength);
      else if (std::optional<__int128> integer = argument.integer())
        bind(*part, integerLiteral(c, *integer), Evidence::Memory);
      else if (!argument.is(Kind::Nothing))
        bind(*part, argument, Evidence::Memory);
    }
  }

  void match(const Expr &pattern, Type type, Evidence strength) {
    c.step();
    const Decl *named = c.meaningOf(pattern).decl;
    Evidence inner = strength == Evidence::Literal ? strength : Evidence::Memory;
    bool isBuffer =
        pattern.kind == Expr::Kind::BufferType || pattern.kind == Expr::Kind::MutableBufferType;
    if (c.isTensorType(pattern) && (type->isView() || type->isArray())) {
      for (auto [size, given] :
           llvm::zip(pattern.operands.drop_back(),
                     type->isArray() ? ArrayRef(type->count) : ArrayRef(type->sizes)))
        if (given != 0)
          bind(*size, integerLiteral(c, given), Evidence::Memory);
      match(*pattern.operands.back(), type->element, inner);
    } else if (isBuffer && (type->isView() || type->isArray())) {
      match(pattern[0], type->element, inner);
    } else if (pattern.kind == Expr::Kind::Tuple && type->isTuple) {
      for (auto [part, member] : llvm::zip(pattern.operands, type->members))
        match(*part, member.type, strength);
    } else if (pattern.kind == Expr::Kind::ArrayType && type->isArray()) {
      bind(pattern[0], integerLiteral(c, type->count), Evidence::Memory);
      match(pattern[1], type->element, inner);
    } else if (pattern.kind == Expr::Kind::ArrayType && decl.kind == Decl::Kind::Kernel) {
      match(pattern[1], type, inner);
    } else if (names(pattern, Meaning::Kind::Vec, 2) && type->isNumber()) {
      // A scalar is copied to each lane, and a file of scalars can fill a buffer of vectors.
      if (type->isVector())
        bind(pattern[1], integerLiteral(c, type->count), Evidence::Memory);
      match(pattern[0], c.types.number(type->scalar), strength);
    } else if (names(pattern, Meaning::Kind::Mat, 3)) {
      matchMat(pattern, type, strength);
    } else if (named && named->kind == Decl::Kind::Struct && !named->isBroken && type->isStruct()) {
      matchStruct(pattern, *named, type, inner);
    } else if (!type->isView()) {
      bind(pattern, Operand::ofType(type), strength);
    }
  }

  /// A parameter's type sees no locals but the generic parameters.
  void bind(const Expr &pattern, const Operand &operand, Evidence strength) {
    if (!names(pattern, Meaning::Kind::Local, 0))
      return;
    size_t index = c.meaningOf(pattern).slot;
    Operand &known = generics[index];
    if (strength == evidence[index] && operand.is(Kind::Type) && known.is(Kind::Type) &&
        operand.type != known.type) {
      // A call reports a mismatch when it passes the argument, but a launch has no call.
      if (strength == Evidence::Memory && decl.kind == Decl::Kind::Kernel)
        c.fail(current->range, "'" + pattern.name + "' is " + quoted(known.type) + " for '" +
                                   sources[index]->name + "' but " + quoted(operand.type) +
                                   " for '" + current->name + "'");
      if (strength != Evidence::Memory && isWider(operand.type, known.type, strength))
        known = operand.at(c.here);
    } else if (strength > evidence[index]) {
      known = operand.at(c.here);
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

  Context &c;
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

std::string spell(Context &c, const Operand &argument);

/// How the main file would write `type`, if it can.
std::optional<std::string> spellType(Context &c, Type type) {
  if (type->isArray() && !type->isMat) {
    std::optional<std::string> element = spellType(c, type->element);
    return element ? std::optional("[" + std::to_string(type->count) + "]" + *element)
                   : std::nullopt;
  }
  if (type->isTuple || (!type->isStruct() && !type->isEnum()))
    return type->str();
  SmallVector<const Decl *, 1> found = c.source.declarations().lookup(type->name, /*file=*/0);
  if (found.size() == 1 && found.front()->kind == Decl::Kind::Struct &&
      found.front()->generics.empty() && c.globals.valueOf(*found.front()).type == type)
    return type->name;

  auto [decl, generics] = c.globals.originOf(type);
  std::string text = decl ? c.source.declarations().nameInMainFile(*decl) : "";
  if (text.empty())
    return std::nullopt;
  for (const Operand &generic : generics) {
    std::optional<std::string> part =
        generic.is(Kind::Type) ? spellType(c, generic.type) : spell(c, generic);
    if (!part)
      return std::nullopt;
    text += (&generic == generics.begin() ? "<" : ",") + *part;
  }
  return generics.empty() ? text : text + ">";
}

std::string spellFunction(Context &c, const Function *target) {
  while (target->wrapped)
    target = target->wrapped;
  // A default that the main file hides or cannot see is left for the kernel to supply again.
  const Declarations &declarations = c.source.declarations();
  std::string text = target->decl ? declarations.nameInMainFile(*target->decl) : "";
  bool isHidden =
      target->decl ? text.empty() : !declarations.lookup(target->name, /*file=*/0).empty();
  if (isHidden && c.frame->decl == c.globals.requested)
    return "_";
  if (text.empty())
    text = target->name;
  for (const Operand &generic : target->generics)
    text += (&generic == target->generics.begin() ? "<" : ",") + spell(c, generic);
  return target->generics.empty() ? text : text + ">";
}

std::string spell(Context &c, const Operand &argument) {
  c.step();
  if (argument.is(Kind::Type)) {
    std::optional<std::string> known = spellType(c, argument.type);
    return known ? *known : argument.type->toDataType().str();
  }
  if (argument.hasType() && argument.type->isEnum())
    return spellCase(spellType(c, argument.type).value_or(argument.type->name), argument.type,
                     argument.node->lanes.front());
  if (argument.is(Kind::Function))
    return spellFunction(c, argument.function);
  Operand value = argument;
  if (argument.isLiteral())
    value = asConstant(c, [&] {
      const Literal &literal = *argument.literal;
      return materialize(c, argument,
                         literal.isFloat ? c.types.number(Scalar::F64) : roomyType(c, literal));
    });
  if (std::optional<bool> truth = value.truth())
    return *truth ? "true" : "false";
  if (std::optional<__int128> integer = value.integer())
    return toString(*integer);
  if (std::optional<llvm::APFloat> real = floatOf(value.node))
    return spellFloat(*real);
  return "_";
}

std::string identifyType(Context &c, Type type) {
  if (!type || type->isMatrix() || type->isNumber() || type->isMat)
    return type ? type->str() : "";
  if (type->isTensor())
    return type->str() + identifyType(c, type->element);
  if (type->isBuffer())
    return (type->isMutable ? "[]mut " : "[]") + identifyType(c, type->element);
  if (type->isArray())
    return "[" + std::to_string(type->count) + "]" + identifyType(c, type->element);
  c.step((type->members.size() + type->cases.size() + type->name.size()) / 16);
  std::vector<std::string> parts = type->cases;
  for (const Member &member : type->members)
    parts.push_back(member.name + ":" + identifyType(c, member.type));
  return type->name + "{" + llvm::join(parts, ",") + "}";
}

std::string identifyFunction(Context &c, const Function &function) {
  std::string text;
  std::string outer;
  const Function *target = &function;
  // Each signature on the way converts the arguments and the result, but a repeat changes nothing.
  for (; target->wrapped; target = target->wrapped) {
    std::string signature = "fn(";
    for (Type type : target->parameters)
      signature += identifyType(c, type) + ",";
    signature += ")" + identifyType(c, target->result) + ":";
    if (std::exchange(outer, signature) != signature)
      text += signature;
  }
  text += target->name;
  if (target->decl)
    text += "@" + std::to_string(target->decl->range.file);
  return text + "<" + identify(c, target->generics) + ">";
}

/// It has no type yet, and what `1 << 40` comes to depends on the one that it gets.
std::string identifyLiteral(Context &c, const Operand &literal) {
  Operands values;
  for (Scalar scalar :
       {Scalar::I32, Scalar::U32, Scalar::I64, Scalar::U64, Scalar::F32, Scalar::F64})
    if (Type type = c.types.number(scalar); fits(*literal.literal, type))
      values.push_back(asConstant(c, [&] { return materialize(c, literal, type); }));
  return "{" + identify(c, values) + "}";
}

} // namespace

void deduce(Context &c, const Decl &decl, ArrayRef<Operand> arguments, Operands &generics) {
  generics.resize(decl.generics.size());
  if (generics.empty())
    return;
  Deduction deduction(c, decl, generics);
  for (auto [parameter, argument] : llvm::zip(decl.parameters, arguments))
    deduction.match(parameter, argument);
}

void bindGeneric(Context &c, size_t index, Operand argument) {
  const Decl &decl = *c.frame->decl;
  const Binding &parameter = decl.generics[index];
  std::string what = "generic parameter '" + parameter.name.str() + "'";
  if (argument.is(Kind::Nothing)) {
    if (!parameter.defaultValue)
      c.fail(parameter.range,
             "nothing says what " + what + " of '" + decl.name + "' is; give it " +
                 (decl.kind == Decl::Kind::Kernel
                      ? "with -D " + parameter.name + "=..., or as in '" + decl.name + "<...>'"
                      : "as in '" + decl.name +
                            (decl.kind == Decl::Kind::Struct ? "<...>'" : "<...>(...)'")));
    argument = evaluateConstant(c, *parameter.defaultValue);
  }
  // The argument's own place is in the caller, which the error's notes lead to.
  argument.range = parameter.range;

  if (!parameter.type) {
    if (!argument.is(Kind::Type))
      c.fail(parameter.range, what + " needs a type, not " + argument.describe());
    requireDataType(c, argument);
  } else if (parameter.type->kind == Expr::Kind::FunctionType) {
    if (!argument.is(Kind::Function))
      c.fail(parameter.range, what + " needs a function, not " + argument.describe());
    if (const Decl *function = argument.function->decl;
        function && llvm::any_of(function->parameters, std::mem_fn(&Binding::isInOut)))
      c.fail(parameter.range,
             what + " cannot be '" + function->name + "', which takes an 'inout' parameter");
    Function wrapper{.name = parameter.name, .wrapped = argument.function};
    for (const Expr *type : parameter.type->operands.drop_front())
      wrapper.parameters.push_back(evaluateType(c, *type));
    if (const Expr *result = parameter.type->operands.front())
      wrapper.result = evaluateType(c, *result);
    argument = c.function(std::move(wrapper));
  } else {
    Type type = evaluateType(c, *parameter.type);
    if (!type->isScalar() && !type->isEnum())
      c.fail(parameter.type->range,
             "a generic constant must be a scalar or an enum, not " + quoted(type));
    argument = asConstant(c, [&] { return coerce(c, argument, type, what); });
  }
  (*c.frame)[index] = {Local::Kind::Constant, argument};
  c.frame->generics.push_back(argument);
}

void bindGenerics(Context &c, ArrayRef<Operand> arguments) {
  for (size_t index = 0; index < c.frame->decl->generics.size(); ++index)
    bindGeneric(c, index, index < arguments.size() ? arguments[index] : Operand());
  c.frame->identity = identify(c, c.frame->generics);
}

std::string spellGenerics(Context &c) {
  std::string text;
  for (const Operand &argument : c.frame->generics)
    text += (text.empty() ? "" : ",") + spell(c, argument);
  return text;
}

std::string instanceName(Context &c) {
  return c.frame->generics.empty() ? "" : c.frame->decl->name.str() + "<" + spellGenerics(c) + ">";
}

std::string structName(Context &c, const Decl &decl) {
  std::string text = decl.name.str();
  for (const Operand &argument : c.frame->generics) {
    text += &argument == c.frame->generics.begin() ? "<" : ",";
    text += argument.is(Kind::Type) ? argument.type->str()
            : argument.type->isEnum()
                ? spellCase(argument.type->name, argument.type, argument.node->lanes.front())
                : spell(c, argument);
  }
  c.step(text.size() / 16);
  std::erase(text, ' ');
  return c.frame->generics.empty() ? text : text + ">";
}

std::string identify(Context &c, ArrayRef<Operand> generics) {
  auto nested = c.nest();
  std::string text;
  for (const Operand &argument : generics) {
    c.step();
    text += &argument == generics.begin() ? "" : ",";
    if (argument.is(Kind::Type))
      text += identifyType(c, argument.type);
    else if (argument.is(Kind::Function))
      text += identifyFunction(c, *argument.function);
    else if (argument.isLiteral())
      text += identifyLiteral(c, argument);
    else if (std::optional<llvm::APFloat> real = floatOf(argument.node); real && real->isNaN())
      text += "nan" + std::to_string(argument.node->lanes.front());
    else
      text += spell(c, argument);
  }
  return text;
}

} // namespace kernelc::sema
