#include "Constants.h"
#include "Conversions.h"
#include "Generics.h"
#include "Literals.h"

#include "llvm/ADT/ScopeExit.h"

namespace kernelc::sema {

Operand Globals::valueOf(const Decl &decl) {
  auto [found, isNew] = values.try_emplace(&decl);
  Entry &entry = found->second;
  if (entry.state == Entry::State::Done)
    return entry.operand;
  if (entry.state == Entry::State::Failed)
    throw Failure();
  if (!isNew)
    c.fail(c.here, "'" + decl.name + "' is defined in terms of itself");

  auto nested = c.nest();
  llvm::scope_exit onFailure([&] { entry.state = Entry::State::Failed; });
  Frame topLevel{.caller = c.frame};
  Context::Entry inTopLevel(c, topLevel);
  c.setting = {.capabilities = c.setting.capabilities};
  entry.operand = evaluate(decl);
  onFailure.release();
  entry.state = Entry::State::Done;
  return entry.operand;
}

Type Globals::instanceOf(const Decl &decl, ArrayRef<Operand> generics) {
  auto depth = c.budget.call(c.here);
  Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, c.here}};
  Context::Entry inStruct(c, frame);
  c.setting = {.capabilities = c.setting.capabilities};
  bindGenerics(c, generics);
  auto [entry, isNew] = structs.try_emplace({&decl, frame.identity, c.setting.capabilities});
  if (!isNew && !entry->second)
    c.fail(frame.calls.call, "'" + decl.name + "' is defined in terms of itself");
  if (isNew) {
    llvm::scope_exit onFailure([&] { structs.erase(entry); });
    entry->second = evaluateStruct(decl);
    onFailure.release();
  }
  return entry->second;
}

Type Globals::evaluateStruct(const Decl &decl) {
  std::vector<Member> members;
  for (const Binding &field : decl.parameters)
    members.push_back({field.name.str(), evaluateDataType(c, *field.type)});
  Type type =
      checkedSize(c, c.types.structure(structName(c, decl), std::move(members)), decl.range);
  origins.try_emplace(type, Origin{&decl, c.frame->generics});
  return type;
}

Operand Globals::evaluate(const Decl &decl) {
  if (decl.isBroken)
    throw Failure();
  if (decl.kind == Decl::Kind::Struct)
    return Operand::ofType(evaluateStruct(decl));
  if (decl.kind == Decl::Kind::Enum) {
    std::vector<std::string> cases;
    for (const Binding &binding : decl.parameters)
      cases.push_back(binding.name.str());
    Type type = c.types.enumeration(decl.name, std::move(cases));
    origins.try_emplace(type, Origin{&decl});
    return Operand::ofType(type);
  }
  if (decl.kind == Decl::Kind::Alias) {
    std::optional<Operand> given = definitionOf(decl);
    return Operand::ofType(given ? requireDataType(c, *given) : evaluateType(c, *decl.type));
  }
  Operand value = evaluateConstantDeclaration(c, decl.type, *decl.value);
  if (std::optional<Operand> given = definitionOf(decl))
    return asConstant(c, [&] { return redefine(value, *given); });
  return value;
}

Operand Globals::redefine(const Operand &original, const Operand &given) {
  if (original.hasType())
    return coerce(c, given, original.type, "the constant, which has a definition");
  if (!given.isLiteral() && !(given.isNumber() && given.type->isScalar()))
    c.fail(given.range, "the definition must be a number, not " + given.describe());
  // With `-D SCALE=2` for `const SCALE = 1.0;`, `1 / SCALE` is still a half.
  if (!given.isLiteral() || !original.literal->isFloat)
    return given;
  return derivedLiteral(c, given, {.isFloat = true, .evaluate = [&c = c, given](Type type) {
                                     return materialize(c, given, type);
                                   }});
}

std::optional<Operand> Globals::definitionOf(const Decl &decl) {
  for (const std::string &name : llvm::make_first_range(definitions)) {
    // It is the declaration's name, perhaps after that of an import.
    if (!StringRef(name).ends_with(decl.name) ||
        (requested &&
         std::ranges::count(requested->generics, StringRef(name), &Binding::name) != 0))
      continue;
    SmallVector<const Decl *, 1> meant = c.source.declarations().lookup(name, /*file=*/0);
    if (!llvm::is_contained(meant, &decl))
      continue;
    if (meant.size() > 1)
      c.fail(decl.range, "cannot define '" + name + "', which is declared in both '" +
                             c.source.files()[meant[0]->range.file].name + "' and '" +
                             c.source.files()[meant[1]->range.file].name + "'");
    return definitionOf(name, decl.range);
  }
  return std::nullopt;
}

std::optional<Operand> Globals::definitionOf(StringRef name, Range user) {
  auto found = definitions.find(name.str());
  if (found == definitions.end() || found->second == "_")
    return std::nullopt;
  StringRef text = found->second;
  llvm::SaveAndRestore origin(c.reporter.definition, {(name + "=" + text).str(), user});
  Frame topLevel{.caller = c.frame};
  Context::Entry inTopLevel(c, topLevel);
  // A struct that only the host knows comes with its fields.
  if (std::optional<DataType> type = text.contains('{') ? DataType::parse(text) : std::nullopt)
    return Operand::ofType(checkedSize(c, c.types.from(*type), {}), user);

  std::vector<Diagnostic> errors;
  const Expr *expr = parseArgument(text, c.source.unit().syntax.front().imports, syntax, errors);
  if (!expr)
    c.reporter.fail(errors.front());
  resolveNames(c.source.declarations(), *expr, syntax, names);
  return evaluateConstant(c, *expr).at(user);
}

} // namespace kernelc::sema
