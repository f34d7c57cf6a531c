#include "kernelc/Sema/Names.h"

#include "Builtins.h"
#include "UnknownNames.h"

#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/ADT/StringMap.h"

namespace kernelc::sema {
namespace {

using Kind = Meaning::Kind;

/// What a name means when nothing declares it.
const llvm::StringMap<Meaning> &predefined() {
  static const llvm::StringMap<Meaning> map = [] {
    llvm::StringMap<Meaning> names = {
        {"vec", {Kind::Vec}},         {"tile", {Kind::Tile}}, {"accumulator", {Kind::Accumulator}},
        {"compute", {Kind::Compute}}, {"bits", {Kind::Bits}}, {"inf", {Kind::Infinity}},
        {"nan", {Kind::NaN}},         {"mat", {Kind::Mat}}};
    for (const ScalarInfo &info : allScalars())
      for (std::uint8_t lanes : {1, 2, 3, 4, 8, 16})
        names[std::string(info.name) + (lanes == 1 ? "" : "x" + std::to_string(lanes))] = {
            Kind::Number, info.scalar, lanes};
    for (const Builtin *builtin : allBuiltins())
      names[builtin->name] = {.kind = Kind::Builtin, .builtin = builtin};
    return names;
  }();
  return map;
}

/// Resolves the names of one declaration.
class Resolver {
public:
  Resolver(const Declarations &declarations, Names &names, std::uint32_t file)
      : declarations(declarations), unit(declarations.unit), names(names), file(file) {}

  void resolve(const Decl &decl) {
    isGeneric = !decl.generics.empty();
    isRecipe = decl.isRecipe;
    for (const Binding &generic : decl.generics) {
      resolve({generic.type, generic.defaultValue});
      declare(generic.name);
    }
    firstDimension = slotCount + decl.parameters.size();
    if (decl.kind == Decl::Kind::Kernel || decl.kind == Decl::Kind::Function)
      findDimensions(decl);
    for (const Binding &parameter : decl.parameters)
      resolve({parameter.type, parameter.defaultValue});
    resolve({decl.type, decl.value});
    for (const Binding &parameter : decl.parameters)
      declare(parameter.name);
    for (StringRef dimension : dimensions)
      declare(dimension);
    resolve(decl.group);
    {
      llvm::SaveAndRestore inAttribute(isForLaunch, true);
      resolve(decl.grid);
      resolve(decl.requirements);
    }
    resolve(decl.body);
  }

  /// A long sum is a deep tree, so this does not recurse.
  void resolve(ArrayRef<const Expr *> roots) {
    SmallVector<const Expr *, 16> pending(llvm::reverse(roots));
    while (!pending.empty()) {
      const Expr *expr = pending.pop_back_val();
      if (!expr)
        continue;
      ArrayRef<const Expr *> operands = expr->operands;
      if (expr->kind == Expr::Kind::Name) {
        if (names.of(*expr).kind == Kind::None)
          bind(*expr, /*seesLocals=*/true);
        llvm::copy_if(llvm::reverse(operands), std::back_inserter(pending),
                      [](const Expr *argument) { return argument->text != "_"; });
        continue;
      }
      for (const Expr *size : sizesOf(*expr))
        bindDimension(*size);
      if (expr->kind == Expr::Kind::Call) {
        const Expr &callee = (*expr)[0];
        if (names.of(callee).kind == Kind::None)
          bind(callee, !((isForLaunch || isRecipe) && callee.name == "aligned"));
        if (const Builtin *builtin = names.of(callee).builtin;
            builtin && builtin->id == BuiltinId::Has)
          operands = operands.take_front();
        if (const Decl *decl = names.of(callee).decl)
          for (auto [parameter, argument] : llvm::zip(decl->parameters, operands.drop_front()))
            if (parameter.isInOut)
              noteAssignment(*argument);
      }
      llvm::append_range(pending, llvm::reverse(operands));
    }
  }

private:
  struct Local {
    StringRef name;
    std::uint32_t slot;
    const Stmt *declaration;
    /// The one that this hides, as an index of `scope`.
    std::optional<unsigned> hidden;
  };

  /// The slots that a loop assigns to, and the first that it declares.
  struct Loop {
    llvm::SmallSetVector<std::uint32_t, 8> assigned;
    std::uint32_t firstSlot;
  };

  static ArrayRef<const Expr *> sizesOf(const Expr &type) {
    bool hasSizes = type.kind == Expr::Kind::ArrayType || type.kind == Expr::Kind::TensorType ||
                    type.kind == Expr::Kind::MutableTensorType;
    return hasSizes ? type.operands.drop_back() : ArrayRef<const Expr *>();
  }

  /// In a parameter's type, a name that is no constant declares a dimension.
  void findDimensions(const Decl &decl) {
    auto isConstant = [](const Decl *found) { return found->kind == Decl::Kind::Const; };
    for (const Binding &parameter : decl.parameters)
      for (const Expr *size : sizesOf(*parameter.type)) {
        if (!size->isPlainName() || size->name.contains('.') || findLocal(size->name) ||
            llvm::any_of(declarations.lookup(size->name, file), isConstant))
          continue;
        if (size->name == "_")
          names.meanings[size->id] =
              unresolved(*size, "a size cannot be '_'; give each one a name, as in '[m, n]f32'");
        else if (std::ranges::count(decl.parameters, size->name, &Binding::name) == 0)
          dimensions.insert(size->name);
        else
          names.meanings[size->id] =
              unresolved(*size, "'" + size->name +
                                    "' is a parameter, and cannot also be a size; "
                                    "remove the parameter, and this type will declare it");
      }
  }

  void bindDimension(const Expr &size) {
    const auto *found = size.isPlainName() ? llvm::find(dimensions, size.name) : dimensions.end();
    std::uint32_t slot = firstDimension + (found - dimensions.begin());
    if (const Local *local = findLocal(size.name);
        found != dimensions.end() && (!local || local->slot == slot))
      names.meanings[size.id] = {.kind = Kind::Dimension, .slot = slot};
  }

  void declare(const Stmt &stmt) {
    names.statements[stmt.id].slot = slotCount;
    if (stmt.parts.empty())
      declare(stmt.name, &stmt);
    for (const Binding &part : stmt.parts)
      declare(part.name, &stmt);
  }

  void declare(StringRef name, const Stmt *declaration = nullptr) {
    auto [entry, isNew] = innermost.try_emplace(name, scope.size());
    scope.push_back({name, slotCount++, declaration,
                     isNew ? std::nullopt
                           : std::optional(std::exchange(entry->second, unsigned(scope.size())))});
  }

  void closeScope(size_t size) {
    for (; scope.size() > size; scope.pop_back()) {
      if (const Local &last = scope.back(); last.hidden)
        innermost[last.name] = *last.hidden;
      else
        innermost.erase(last.name);
    }
  }

  const Local *findLocal(StringRef name) const {
    auto found = innermost.find(name);
    return found == innermost.end() ? nullptr : &scope[found->second];
  }

  void resolve(Statements statements) {
    size_t outer = scope.size();
    llvm::SaveAndRestore maySkip(mayBeSkipped);
    for (const Stmt *stmt : statements)
      resolve(*stmt);
    closeScope(outer);
  }

  void resolve(const Stmt &stmt) {
    // A recipe launches kernels, which no local hides.
    if (isRecipe && stmt.kind == Stmt::Kind::Call)
      bind((*stmt.value)[0], /*seesLocals=*/false);
    if (isRecipe && stmt.kind == Stmt::Kind::Let && stmt.value->kind == Expr::Kind::Call &&
        stmt.value->name == "scratch")
      names.meanings[(*stmt.value)[0].id] = {Kind::Scratch};
    if (stmt.target)
      resolveTarget(*stmt.target);
    if (stmt.kind != Stmt::Kind::While)
      resolve({stmt.type, stmt.value, stmt.end, stmt.step, stmt.stages});

    switch (stmt.kind) {
    case Stmt::Kind::Let:
    case Stmt::Kind::Var:
    case Stmt::Kind::Shared:
    case Stmt::Kind::Const:
    case Stmt::Kind::Alias:
      return declare(stmt);
    case Stmt::Kind::Match:
      for (const Arm &arm : stmt.arms) {
        resolve(arm.values);
        resolve(arm.body);
      }
      return;
    case Stmt::Kind::While:
    case Stmt::Kind::For:
    case Stmt::Kind::ForElements:
      return resolveLoop(stmt);
    case Stmt::Kind::ConstIf: {
      // An arm that is not chosen need only parse, and nor need what follows one that exits.
      bool wasSkippable = std::exchange(mayBeSkipped, true);
      unsigned exitsBefore = exits;
      resolve(stmt.body);
      resolve(stmt.otherwise);
      mayBeSkipped = wasSkippable || exits != exitsBefore;
      return;
    }
    case Stmt::Kind::Break:
    case Stmt::Kind::Continue:
    case Stmt::Kind::Return:
      ++exits;
      return;
    default:
      resolve(stmt.body);
      resolve(stmt.otherwise);
    }
  }

  void resolveTarget(const Expr &target) {
    if (target.kind != Expr::Kind::Tuple) {
      resolve(&target);
      return noteAssignment(target);
    }
    for (const Expr *part : target.operands)
      if (part->text != "_")
        resolveTarget(*part);
  }

  void noteAssignment(const Expr &target) {
    const Expr *root = &target;
    while (root->kind == Expr::Kind::Index || root->kind == Expr::Kind::Member)
      root = root->operands[0];
    const Local *local = root->isPlainName() ? findLocal(root->name) : nullptr;
    if (!local)
      return;
    if (local->declaration)
      names.statements[local->declaration->id].isEverAssigned = true;
    noteAssignment(local->slot);
  }

  void noteAssignment(std::uint32_t slot) {
    if (loop && slot < loop->firstSlot)
      loop->assigned.insert(slot);
  }

  void resolveLoop(const Stmt &stmt) {
    size_t outer = scope.size();
    Loop inner{.firstSlot = slotCount};
    if (stmt.kind != Stmt::Kind::While)
      declare(stmt);
    {
      llvm::SaveAndRestore innermostLoop(loop, &inner);
      if (stmt.kind == Stmt::Kind::While)
        resolve(stmt.value);
      resolve(stmt.body);
    }
    closeScope(outer);
    for (std::uint32_t slot : inner.assigned)
      noteAssignment(slot);
    names.statements[stmt.id].assigned = inner.assigned.takeVector();
  }

  void bind(const Expr &expr, bool seesLocals) {
    names.meanings[expr.id] = meaningOf(expr, seesLocals ? findLocal(expr.name) : nullptr);
  }

  Meaning meaningOf(const Expr &expr, const Local *local) {
    // No variable takes generic arguments, so one named `bits` does not hide `bits<T>`.
    if (local && expr.operands.empty())
      return {.kind = Kind::Local, .slot = local->slot};
    // The parser reads a kernel's attributes before it knows the parameters.
    if (auto [importName, rest] = expr.name.split('.');
        !rest.empty() && isForLaunch && findLocal(importName))
      return unresolved(expr, "'" + importName +
                                  "' names both an import and a parameter; rename one of them");
    SmallVector<const Decl *, 1> found = declarations.lookup(expr.name, file);
    if (found.size() == 1)
      return {.kind = Kind::Declaration, .decl = found.front()};
    if (!found.empty()) {
      Meaning ambiguous = unresolved(expr, "'" + expr.name + "' is declared in both '" +
                                               unit.files[found[0]->range.file].name + "' and '" +
                                               unit.files[found[1]->range.file].name + "'");
      ambiguous.decl = found.front();
      return ambiguous;
    }

    if (const Builtin *builtin = unit.isLibrary ? findLibraryBuiltin(expr.name) : nullptr)
      return {.kind = Kind::Builtin, .builtin = builtin};
    Meaning meaning = predefined().lookup(expr.name);
    // These are common names for variables, so without arguments they are simply unknown.
    bool isMatrix = llvm::is_contained({Kind::Mat, Kind::Tile, Kind::Accumulator}, meaning.kind);
    if (meaning.kind != Kind::None && !(isMatrix && expr.operands.empty()))
      return meaning;
    if (local)
      return unresolved(expr, "'" + expr.name + "' takes no generic arguments");
    if (const Decl *hidden = declarations.lookupPrivate(expr.name, file)) {
      meaning = unresolved(expr, "'" + hidden->name + "' is private to '" +
                                     unit.files[hidden->range.file].name + "'");
      meaning.isPrivate = true;
      return meaning;
    }
    const Import *import = declarations.findImport(expr.name.split('.').first, file);
    if (mayLackDeclarations(file) || (import && mayLackDeclarations(import->file)))
      return {Kind::Unresolved};
    meaning = unresolved(expr, "unknown name '" + expr.name + "'");
    // Only a few errors are shown, and each search reads every name.
    if (names.problems.size() <= size_t{5} * kMaxErrors)
      explainUnknownName(declarations, file, expr,
                         llvm::map_to_vector(scope, std::mem_fn(&Local::name)),
                         names.problems.back());
    return meaning;
  }

  Meaning unresolved(const Expr &expr, const Twine &message) {
    Range name = expr.range;
    name.end = name.begin + std::uint32_t(expr.name.size());
    const Diagnostic *problem = &names.problems.emplace_back(Diagnostic{name, message.str()});
    if (isGeneric && file == 0 && !mayBeSkipped)
      names.problemsOfGenerics.push_back(problem);
    return {.kind = Kind::Unresolved, .problem = problem};
  }

  bool mayLackDeclarations(std::uint32_t viewer) const {
    for (unsigned other = 0; other < unit.syntax.size(); ++other)
      if (unit.syntax[other].isIncomplete && (other == viewer || unit.visible[viewer][other]))
        return true;
    return false;
  }

  const Declarations &declarations;
  const Unit &unit;
  Names &names;
  std::uint32_t file;
  std::vector<Local> scope;
  llvm::DenseMap<StringRef, unsigned> innermost;
  std::uint32_t slotCount = 0;
  llvm::SmallSetVector<StringRef, 8> dimensions;
  std::uint32_t firstDimension = 0;
  Loop *loop = nullptr;
  unsigned exits = 0;
  bool isGeneric = false;
  bool isRecipe = false;
  bool isForLaunch = false;
  /// Whether a `const if` may leave this code out of every instance.
  bool mayBeSkipped = false;
};

} // namespace

Names resolveNames(const Declarations &declarations) {
  const Unit &unit = declarations.unit;
  Names names;
  names.meanings.resize(unit.arena.expressionCount);
  names.statements.resize(unit.arena.statementCount);
  for (std::uint32_t file = 0; file < unit.syntax.size(); ++file) {
    for (const Decl *decl : unit.syntax[file].declarations)
      if (!decl->isBroken)
        Resolver(declarations, names, file).resolve(*decl);
    Resolver(declarations, names, file).resolve(unit.syntax[file].assertions);
  }
  return names;
}

void resolveNames(const Declarations &declarations, const Expr &expr, const Arena &arena,
                  Names &names) {
  names.meanings.resize(arena.expressionCount);
  Resolver(declarations, names, /*file=*/0).resolve(&expr);
}

} // namespace kernelc::sema
