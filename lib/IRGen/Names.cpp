// Looks names up, and evaluates types, constants and top-level declarations.

#include "Builtins.h"
#include "Parser.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

/// "; did you mean 'x'?", or nothing.
static std::string suggestion(const Generator &g, StringRef name) {
  std::vector<StringRef> candidates = builtinNames();
  for (const ScalarInfo &info : allScalars())
    candidates.emplace_back(info.name);
  for (const FileSyntax &file : g.unit.syntax)
    for (const Decl *decl : file.declarations)
      if (!g.unit.lookup(decl->name, g.frame->file).empty())
        candidates.push_back(decl->name);
  for (unsigned index = g.frame->firstVariable; index < g.variables.size(); ++index)
    candidates.push_back(g.variables[index].name);

  StringRef best;
  unsigned allowed = name.size() < 3 || name.size() > 40 ? 0 : name.size() < 5 ? 1 : 2;
  for (StringRef candidate : candidates) {
    if (allowed == 0)
      break;
    if (unsigned distance = name.edit_distance(candidate, true, allowed); distance <= allowed) {
      best = candidate;
      allowed = std::max(distance, 1U);
    }
  }
  return best.empty() ? "" : "; did you mean '" + best.str() + "'?";
}

Operand Generator::emitName(const Expr &expr) {
  // No variable takes generic arguments, so one named `bits` does not hide `bits<T>`.
  if (std::optional<unsigned> index = variables.find(expr.name, frame->firstVariable);
      index && expr.operands.empty()) {
    const Variable &variable = variables[*index];
    if (variable.kind == Variable::Kind::Failed)
      throw Failure();

    if (frame->wantsConstant && variable.kind != Variable::Kind::Constant)
      fail(expr.position, "'" + expr.name + "' is not a constant");
    return variable.operand;
  }

  Operands generics;
  for (const Expr *argument : expr.operands)
    generics.push_back(argument->text == "_" ? Operand() : evaluateConstant(*argument));
  SmallVector<const Decl *, 1> found = unit.lookup(expr.name, frame->file);
  if (found.empty())
    return emitBuiltinName(expr, generics);
  const Decl &decl = *found.front();
  if (found.size() > 1)
    fail(expr.position, "'" + expr.name + "' is declared in both '" +
                            unit.files[decl.position.file].name + "' and '" +
                            unit.files[found[1]->position.file].name + "'");
  if (decl.kind == Decl::Kind::Kernel)
    fail(expr.position, "'" + expr.name + "' is a kernel, which only the host can launch");
  if (generics.size() > decl.generics.size())
    fail(expr.position,
         "'" + expr.name + "' takes " + countOf(decl.generics.size(), "generic argument"));
  if (decl.kind == Decl::Kind::Function)
    return function({.name = decl.name, .decl = &decl, .generics = generics});
  here = expr.position;
  return resolve(decl);
}

Operand Generator::emitBuiltinName(const Expr &expr, ArrayRef<Operand> generics) {
  StringRef name = expr.name;
  auto requireGenerics = [&](size_t count) {
    if (generics.size() != count)
      fail(expr.position, "'" + name + "' takes " + countOf(count, "generic argument"));
  };
  if (Type type = types.named(name)) {
    requireGenerics(0);
    return Operand::ofType(type);
  }
  if (name == "vec") {
    requireGenerics(2);
    Type lane = requireDataType(generics[0]);
    if (!lane->isScalar())
      fail(generics[0].position, "a vector's lanes must be scalars, not " + quoted(lane));
    std::int64_t count = requireInteger(generics[1], "a lane count", INT64_MIN, INT64_MAX);
    if (!isLaneCount(count))
      fail(generics[1].position, "a vector has 2, 4, 8 or 16 lanes, not " + Twine(count));
    return Operand::ofType(types.number(lane->scalar, count));
  }
  // These are common names for variables, so without arguments they are simply unknown.
  if ((name == "tile" || name == "accumulator") && !generics.empty()) {
    requireGenerics(3);
    auto kind = name == "tile" ? TypeInfo::Kind::Tile : TypeInfo::Kind::Accumulator;
    return Operand::ofType(matrixType(kind, generics, expr.position));
  }
  if (name == "compute" || name == "bits") {
    requireGenerics(1);
    Type type = requireDataType(generics[0]);
    if (name == "compute")
      return Operand::ofType(types.compute(type));
    if (!type->isNumber())
      fail(generics[0].position, "'bits' needs a scalar or vector type, not " + quoted(type));
    return Operand::ofType(types.integer(type->laneBits(), /*isSigned=*/false, type->count));
  }
  if (name == "inf" || name == "nan") {
    requireGenerics(0);
    return name == "inf" ? floatLiteral(HUGE_VALF, HUGE_VAL) : floatLiteral(NAN, NAN);
  }
  const Builtin *builtin = findBuiltin(name);
  if (!builtin && unit.isLibrary)
    builtin = findLibraryBuiltin(name);
  if (!builtin && variables.find(name, frame->firstVariable))
    fail(expr.position, "'" + name + "' takes no generic arguments");
  if (!builtin) {
    bool isNew = !reported.contains(expr.position);
    fail(expr.position, "unknown name '" + name + "'" + (isNew ? suggestion(*this, name) : ""));
  }
  return function({.name = name, .builtin = builtin, .generics = Operands(generics)});
}

Operand Generator::emitTypeExpression(const Expr &expr) {
  if (expr.kind == Expr::Kind::FunctionType)
    fail(expr.position, "only a generic parameter can be a function, as in 'fn f<Op: fn(T) -> T>'");
  Type element = evaluateDataType(*expr.operands.back());
  if (expr.kind != Expr::Kind::ArrayType)
    return Operand::ofType(types.buffer(element, expr.kind == Expr::Kind::MutableBufferType));
  std::int64_t count = requireInteger(evaluateConstant(expr[0]), "an array's length", 1, INT32_MAX);
  return Operand::ofType(checkedSize(types.array(element, count), expr.position));
}

Type Generator::checkedSize(Type type, Position position) {
  if (type->bits > kMaxTypeBytes * 8)
    fail(position, "this type is larger than the limit of " + Twine(kMaxTypeBytes >> 20) + " MiB");
  if (type->depth > kMaxTypeNesting)
    fail(position, "this type is nested deeper than the limit of " + Twine(kMaxTypeNesting));
  if (type->nestedFields > kMaxTypeFields)
    fail(position, "this type has more fields than the limit of " + Twine(kMaxTypeFields));
  return type;
}

Operand Generator::inConstantContext(llvm::function_ref<Operand()> evaluate) {
  Redirection redirection(*this, Routine::Kind::Constant, scratch);
  llvm::SaveAndRestore wantsConstant(frame->wantsConstant, true);
  llvm::SaveAndRestore mode(frame->mode, kc::Mode::exact);
  llvm::SaveAndRestore inlines(isOnlyChecking, false);
  Operand result = evaluate();
  if (!result.isConstant())
    fail(result.position, "this is not a constant: it cannot be computed while compiling");
  return result;
}

Operand Generator::evaluateConstant(const Expr &expr) {
  // `is_fast()` and the like still answer for the code around the expression.
  llvm::SaveAndRestore mode(modeAroundConstant, routine.kind == Routine::Kind::Constant
                                                    ? modeAroundConstant
                                                    : frame->mode);
  return inConstantContext([&] { return emitValue(expr); });
}

Operand Generator::evaluateConstantDeclaration(const Expr *type, const Expr &value) {
  Type declared = type ? evaluateDataType(*type) : nullptr;
  Operand operand = evaluateConstant(value);
  if (operand.is(Kind::Type) || operand.is(Kind::Function))
    fail(operand.position, "a constant needs a value, not " + operand.describe() +
                               (operand.is(Kind::Type) ? "; name a type with 'type'" : ""));
  return inConstantContext([&] {
    if (declared)
      return coerce(operand, declared, "the constant");
    return operand.is(Kind::List) ? settle(operand) : operand;
  });
}

Type Generator::evaluateType(const Expr &expr) {
  Operand operand = evaluateConstant(expr);
  if (!operand.is(Kind::Type))
    fail(expr.position, "expected a type, but '" + expr.text + "' is not one");
  return operand.type;
}

Type Generator::evaluateDataType(const Expr &expr) {
  Operand operand = Operand::ofType(evaluateType(expr));
  operand.position = expr.position;
  return requireDataType(operand);
}

Type Generator::requireDataType(const Operand &operand) {
  Position position = operand.is(Kind::Nothing) ? here : operand.position;
  if (!operand.is(Kind::Type))
    fail(position, "expected a type, found " +
                       (operand.is(Kind::Nothing) ? std::string("'_'") : operand.describe()));
  if (operand.type->isBuffer())
    fail(position, "a buffer type such as " + quoted(operand.type) +
                       " is only for a parameter, a result or a 'let'");
  if (operand.type->isMatrix())
    fail(position, quoted(operand.type) + " is only for a '" +
                       (operand.type->isTile() ? "shared" : "var") + "' or a function's parameter");
  return operand.type;
}

std::int64_t Generator::requireInteger(const Operand &operand, const Twine &what,
                                       std::int64_t lowest, std::int64_t highest) {
  std::optional<__int128> value = settleInteger(operand, what).integer();
  // Where calls are not inlined, a parameter or a call may stand for a constant.
  if (!value && isOnlyChecking)
    return lowest;
  if (!value)
    fail(operand.position, what + " must be a constant");
  if (*value < lowest || *value > highest)
    fail(operand.position, what + " must be from " + Twine(lowest) + " to " + Twine(highest) +
                               ", not " + toString(*value));
  return std::int64_t(*value);
}

Operand Generator::resolve(const Decl &decl) {
  auto [entry, isNew] = globals.try_emplace(&decl);
  Global &global = entry->second;
  if (global.state == Global::State::Done)
    return global.operand;
  if (global.state == Global::State::Failed)
    throw Failure();
  if (!isNew)
    fail(here, "'" + decl.name + "' is defined in terms of itself");

  auto nested = nest();
  llvm::scope_exit onFailure([&] { global.state = Global::State::Failed; });
  Activation activation(*this, decl.position.file);
  llvm::SaveAndRestore mode(modeAroundConstant, std::optional<kc::Mode>());
  Redirection redirection(*this, Routine::Kind::Constant, scratch);
  if (decl.kind == Decl::Kind::Struct) {
    std::vector<Member> members;
    for (const Binding &field : decl.parameters)
      members.push_back({field.name.str(), evaluateDataType(*field.type)});
    Type type = types.structure(decl.name, std::move(members));
    global.operand = Operand::ofType(checkedSize(type, decl.position));
  } else if (decl.kind == Decl::Kind::Alias) {
    std::optional<Operand> given = definitionOf(decl);
    global.operand = Operand::ofType(given ? requireDataType(*given) : evaluateType(*decl.type));
  } else {
    global.operand = evaluateConstantDeclaration(decl.type, *decl.value);
    if (std::optional<Operand> given = definitionOf(decl))
      global.operand = inConstantContext([&] { return redefine(global.operand, *given); });
  }
  onFailure.release();
  global.state = Global::State::Done;
  return global.operand;
}

Operand Generator::redefine(const Operand &original, const Operand &given) {
  if (original.hasType())
    return coerce(given, original.type, "the constant, which has a definition");
  if (!given.is(Kind::Literal) && !(given.is(Kind::Number) && given.type->isScalar()))
    fail(given.position, "the definition must be a number, not " + given.describe());
  // With `-D SCALE=2` for `const SCALE = 1.0;`, `1 / SCALE` is still a half.
  if (!given.is(Kind::Literal) || !original.literal->isFloat)
    return given;
  return derivedLiteral(given, /*isFloat=*/true, /*isConstant=*/true,
                        [this, given](Type type) { return ssa(materialize(given, type)); });
}

std::optional<Operand> Generator::definitionOf(const Decl &decl) {
  if (!definitions.contains(decl.name.str()) ||
      (requested && llvm::any_of(requested->generics, [&](const Binding &generic) {
         return generic.name == decl.name;
       })))
    return std::nullopt;
  SmallVector<const Decl *, 1> meant = unit.lookup(decl.name, /*file=*/0);
  if (!llvm::is_contained(meant, &decl))
    return std::nullopt;
  if (meant.size() > 1)
    fail(decl.position, "cannot define '" + decl.name + "', which is declared in both '" +
                            unit.files[meant[0]->position.file].name + "' and '" +
                            unit.files[meant[1]->position.file].name + "'");
  return definitionOf(decl.name, decl.position);
}

std::optional<Operand> Generator::definitionOf(StringRef name, Position user) {
  auto found = definitions.find(name.str());
  if (found == definitions.end() || found->second == "_")
    return std::nullopt;
  StringRef text = found->second;
  llvm::SaveAndRestore origin(definitionText, (name + "=" + text).str());
  llvm::SaveAndRestore place(definitionUser, user);
  Activation activation(*this, /*file=*/0);
  Operand operand;
  // A struct that only the host knows comes with its fields.
  if (std::optional<DataType> type = text.contains('{') ? DataType::parse(text) : std::nullopt) {
    operand = Operand::ofType(checkedSize(types.from(*type), {}));
  } else {
    std::vector<SyntaxError> errors;
    const Expr *expr = Parser(text, Position::kNoFile, definitionSyntax, errors).parseArgument();
    if (!errors.empty())
      fail({}, errors.front().message);
    operand = evaluateConstant(*expr);
  }
  operand.position = user;
  return operand;
}

} // namespace kernelc::frontend
