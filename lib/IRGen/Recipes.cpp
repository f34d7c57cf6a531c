// Turns the body of a recipe into a plan. Constants and loops are resolved here; whatever depends
// on the arguments becomes a launch expression.

#include "Generator.h"

namespace kernelc::frontend {
namespace {

using Kind = Operand::Kind;

constexpr size_t kMaxRecipeSteps = 1024;

class RecipeTranslator {
public:
  explicit RecipeTranslator(Generator &g) : g(g), plan(g.recipe.plan) {
    for (const Binding &parameter : g.frame->decl->parameters) {
      scope.slots[parameter.name] = slotTypes.size();
      slotTypes.push_back(g.evaluateType(*parameter.type));
    }
  }

  void translateBlock(Statements statements) {
    auto nested = g.nest();
    Variables::Scope constants(g.variables);
    llvm::SaveAndRestore outer(scope);
    for (const Stmt *stmt : statements)
      translate(*stmt);
  }

private:
  struct Scope {
    LaunchLocals locals;
    /// The parameters and scratch buffers, by the numbers that the plan knows them by.
    llvm::DenseMap<StringRef, std::int64_t> slots;
    /// Under which the statements run.
    LaunchExpr condition{"const", 1};
  };

  void translate(const Stmt &stmt) {
    g.moveTo(stmt.position);
    switch (stmt.kind) {
    case Stmt::Kind::Const:
    case Stmt::Kind::Alias:
      g.emitStatement(stmt);
      return hide(stmt.name);
    case Stmt::Kind::Let:
      return declare(stmt);
    case Stmt::Kind::Block:
      return translateBlock(stmt.body);
    case Stmt::Kind::ConstIf: {
      Operand holds = g.coerce(g.evaluateConstant(*stmt.value), g.types.boolean(), "a condition");
      return translateBlock(holds.truth() == true ? stmt.body : stmt.otherwise);
    }
    case Stmt::Kind::If: {
      LaunchExpr holds = scalar(*stmt.value, /*isBool=*/true);
      translateUnder(holds, stmt.body);
      return translateUnder({"!", 0, {holds}}, stmt.otherwise);
    }
    case Stmt::Kind::For:
      return unroll(stmt);
    case Stmt::Kind::Call:
      return addStep(*stmt.value);
    default:
      g.fail(stmt.position, "a recipe can only launch kernels, under 'if' and 'for', and declare "
                            "names with 'let', 'const' and 'type'");
    }
  }

  void hide(StringRef name) {
    scope.locals.erase(name);
    scope.slots.erase(name);
  }

  LaunchExpr scalar(const Expr &expr, bool isBool) {
    LaunchTerm term = translateLaunchTerm(g, expr, scope.locals);
    if (term.element || term.isBool != isBool)
      g.fail(expr.position, isBool ? "expected a bool" : "expected an integer");
    return term.expr;
  }

  bool isConditional() const { return scope.condition.op != "const" || !scope.condition.value; }

  void translateUnder(const LaunchExpr &holds, Statements statements) {
    llvm::SaveAndRestore outer(
        scope.condition, isConditional() ? LaunchExpr{"&&", 0, {scope.condition, holds}} : holds);
    translateBlock(statements);
  }

  void unroll(const Stmt &stmt) {
    auto bound = [&](const Expr &expr, std::int64_t lowest) {
      return g.requireInteger(g.evaluateConstant(expr), "a bound or step of a recipe's loop",
                              lowest, UINT32_MAX);
    };
    std::int64_t begin = bound(*stmt.value, 0);
    std::int64_t end = bound(*stmt.end, 0);
    std::int64_t stride = stmt.step ? bound(*stmt.step, 1) : 1;
    for (std::int64_t counter = begin; counter < end; counter += stride) {
      Variables::Scope constants(g.variables);
      llvm::SaveAndRestore outer(scope);
      hide(stmt.name);
      g.variables.declare(stmt.name, Variable::Kind::Constant, g.constant(g.types.u32(), counter));
      translateBlock(stmt.body);
    }
  }

  void declare(const Stmt &stmt) {
    if (stmt.type)
      g.fail(stmt.type->position, "a 'let' in a recipe takes no type");
    const Expr &value = *stmt.value;
    LaunchTerm term;
    bool isScratch = value.kind == Expr::Kind::Call && value.name == "scratch";
    if (isScratch) {
      if (value.operands.size() != 2 || value[0].operands.size() != 1)
        g.fail(value.position, "'scratch' takes a type and a length, as in 'scratch<f32>(n)'");
      Type element = g.evaluateDataType(value[0][0]);
      LaunchExpr length = scalar(value[1], /*isBool=*/false);
      if (isConditional())
        length = {"select", 0, {scope.condition, length, {"const", 0}}};
      plan.scratch.push_back({stmt.name.str(), element->toDataType(), length});
      term = {.expr = {"len", std::int64_t(slotTypes.size())}, .element = element};
      slotTypes.push_back(g.types.buffer(element, /*isMutable=*/true));
    } else {
      term = translateLaunchTerm(g, value, scope.locals);
    }
    hide(stmt.name);
    if (isScratch)
      scope.slots[stmt.name] = term.expr.value;
    scope.locals[stmt.name] = term;
    // So that a constant expression which names it is told why it cannot.
    g.variables.declare(stmt.name, Variable::Kind::Let, {});
  }

  /// The parameter or scratch buffer that `expr` names, if it does.
  std::optional<std::int64_t> slotOf(const Expr &expr) const {
    auto slot = expr.isPlainName() ? scope.slots.find(expr.name) : scope.slots.end();
    return slot == scope.slots.end() ? std::nullopt : std::optional(slot->second);
  }

  LaunchExpr pass(const Expr &argument, Type type, const Twine &target) {
    if (std::optional<std::int64_t> slot = slotOf(argument)) {
      Type given = slotTypes[*slot];
      if (given == type || (given->isBuffer() && type == g.types.buffer(given->element, false)))
        return {"param", *slot};
      if (!given->isScalar() || !given->isInteger() || !type->isScalar() || !type->isInteger())
        g.fail(argument.position, target + " takes " + quoted(type) + ", not " + quoted(given));
    }
    if (!type->isScalar() || type->isFloat())
      g.fail(argument.position, target + " takes " + quoted(type) +
                                    ", which must be a parameter or scratch buffer of the recipe");
    LaunchExpr value = scalar(argument, type->isBool());
    // A bare parameter would keep its own type.
    return value.op == "param" ? LaunchExpr{"+", 0, {value, {"const", 0}}} : value;
  }

  void addStep(const Expr &call) {
    if (call.name == "static_assert") {
      g.emit(call);
      return;
    }
    SmallVector<const Decl *, 1> found = g.unit.lookup(call.name, g.frame->file);
    if (found.size() != 1 || found.front()->kind != Decl::Kind::Kernel)
      g.fail(call.position, "'" + call.name +
                                (found.size() > 1 ? "' is declared in several files"
                                                  : "' is not a kernel or a recipe"));
    const Decl &decl = *found.front();
    ArrayRef<const Expr *> arguments = call.operands.drop_front();
    if (arguments.size() != decl.parameters.size())
      g.fail(call.position,
             "'" + decl.name + "' takes " + countOf(decl.parameters.size(), "argument"));
    if (call[0].operands.size() > decl.generics.size())
      g.fail(call.position,
             "'" + decl.name + "' takes " + countOf(decl.generics.size(), "generic argument"));
    if (plan.steps.size() == kMaxRecipeSteps)
      g.fail(call.position, "a recipe has more steps than the limit of " + Twine(kMaxRecipeSteps));

    SmallVector<Type> parameterTypes;
    g.recipe.launches.push_back(launchOf(call, decl, parameterTypes));
    Plan::Step step{.condition = scope.condition};
    for (auto [argument, parameter, type] : llvm::zip(arguments, decl.parameters, parameterTypes))
      step.arguments.push_back(
          pass(*argument, type, "parameter '" + parameter.name + "' of '" + decl.name + "'"));
    plan.steps.push_back(std::move(step));
  }

  /// Settles the generic arguments of the kernel that `call` launches, and so its parameters'
  /// types.
  Generator::Recipe::Launch launchOf(const Expr &call, const Decl &decl,
                                     SmallVector<Type> &parameterTypes) {
    Operands generics;
    for (const Expr *argument : call[0].operands)
      generics.push_back(argument->text == "_" ? Operand() : g.evaluateConstant(*argument));
    Operands arguments;
    for (const Expr *argument : call.operands.drop_front()) {
      std::optional<std::int64_t> slot = slotOf(*argument);
      arguments.push_back(slot ? Operand{.kind = Kind::Place, .type = slotTypes[*slot]}
                               : Operand());
    }
    g.moveTo(call.position);
    g.deduce(decl, arguments, generics);

    Generator::Activation activation(g, decl, /*isInlined=*/true);
    for (auto [parameter, argument] : llvm::zip(decl.generics, generics))
      g.bindGeneric(parameter, argument);
    for (const Binding &parameter : decl.parameters)
      parameterTypes.push_back(g.evaluateType(*parameter.type));
    return {&decl, generics,
            decl.name.str() + "@" + std::to_string(decl.position.file) + "<" +
                g.identify(g.frame->generics) + ">"};
  }

  Generator &g;
  Plan &plan;
  Scope scope;
  SmallVector<Type> slotTypes;
};

} // namespace

void emitRecipe(Generator &g) {
  g.recipe = {};
  g.checked.insert(g.frame->decl);
  RecipeTranslator(g).translateBlock(g.frame->decl->body);
}

} // namespace kernelc::frontend
