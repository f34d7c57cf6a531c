#include "Recipes.h"

#include "Builtins.h"
#include "Calls.h"
#include "Constants.h"
#include "Expressions.h"
#include "Generics.h"
#include "LaunchExpressions.h"
#include "Locals.h"

namespace kernelc::sema {
namespace {

using Kind = Operand::Kind;

constexpr size_t kMaxRecipeSteps = 1024;

class RecipeTranslator {
public:
  RecipeTranslator(Context &c, Recipe &recipe) : c(c), recipe(recipe), plan(recipe.plan) {
    const Decl &decl = *c.frame->decl;
    for (size_t index = 0; index < decl.parameters.size(); ++index) {
      size_t slot = decl.generics.size() + index;
      addSource(slot, (*c.frame)[slot].operand.type);
    }
  }

  void translateBlock(Statements statements) {
    auto nested = c.nest();
    for (const Stmt *stmt : statements)
      translate(*stmt);
  }

private:
  /// Gives a parameter or scratch buffer the next of the numbers that the plan knows them by.
  std::int64_t addSource(std::uint32_t slot, Type type) {
    sourceTypes.push_back(type);
    return sources[slot] = std::ssize(sourceTypes) - 1;
  }

  void translate(const Stmt &stmt) {
    c.here = stmt.range;
    switch (stmt.kind) {
    case Stmt::Kind::Const:
    case Stmt::Kind::Alias:
      return checkDeclaration(c, stmt);
    case Stmt::Kind::Let:
      return declare(stmt);
    case Stmt::Kind::Block:
      return translateBlock(stmt.body);
    case Stmt::Kind::ConstIf:
      return translateBlock(evaluateCondition(c, *stmt.value) ? stmt.body : stmt.otherwise);
    case Stmt::Kind::If: {
      LaunchExpr holds = scalar(*stmt.value, /*isBool=*/true);
      translateUnder(holds, stmt.body);
      return translateUnder({LaunchOp::Not, 0, {holds}}, stmt.otherwise);
    }
    case Stmt::Kind::For:
      return unroll(stmt);
    case Stmt::Kind::Call:
      return addStep(*stmt.value);
    default:
      c.fail(stmt.range, "a recipe can only launch kernels, under 'if' and 'for', and declare "
                         "names with 'let', 'const' and 'type'");
    }
  }

  LaunchExpr scalar(const Expr &expr, bool isBool) {
    LaunchTerm term = translateLaunchTerm(c, expr, locals);
    if (term.element || term.isBool != isBool)
      c.fail(expr.range, isBool ? "expected a bool" : "expected an integer");
    return term.expr;
  }

  bool isConditional() const { return condition.op != LaunchOp::Const || !condition.value; }

  void translateUnder(const LaunchExpr &holds, Statements statements) {
    llvm::SaveAndRestore outer(
        condition, isConditional() ? LaunchExpr{LaunchOp::And, 0, {condition, holds}} : holds);
    translateBlock(statements);
  }

  void unroll(const Stmt &stmt) {
    if (stmt.isOfGroup)
      c.fail(stmt.range, "a group loop needs a kernel with @group, but this is a recipe");
    auto bound = [&](const Expr &expr, std::int64_t lowest) {
      return requireInteger(c, evaluateConstant(c, expr), "a bound or step of a recipe's loop",
                            {lowest, UINT32_MAX});
    };
    std::int64_t begin = bound(*stmt.value, 0);
    std::int64_t end = bound(*stmt.end, 0);
    std::int64_t stride = stmt.step ? bound(*stmt.step, 1) : 1;
    for (std::int64_t counter = begin; counter < end; counter += stride) {
      (*c.frame)[c.source.names().of(stmt).slot] = {Local::Kind::Constant,
                                                    c.constant(c.types.u32(), counter)};
      translateBlock(stmt.body);
    }
  }

  void declare(const Stmt &stmt) {
    if (stmt.type)
      c.fail(stmt.type->range, "a 'let' in a recipe takes no type");
    const Expr &value = *stmt.value;
    LaunchTerm term;
    std::uint32_t slot = c.source.names().of(stmt).slot;
    if (value.kind == Expr::Kind::Call && c.meaningOf(value[0]).kind == Meaning::Kind::Scratch) {
      if (value.operands.size() != 2 || value[0].operands.size() != 1)
        c.fail(value.range, "'scratch' takes a type and a length, as in 'scratch<f32>(n)'");
      Type element = evaluateDataType(c, value[0][0]);
      LaunchExpr length = scalar(value[1], /*isBool=*/false);
      if (isConditional())
        length = {LaunchOp::Select, 0, {condition, length, {LaunchOp::Const, 0}}};
      plan.scratch.push_back({stmt.name.str(), element->toDataType(), length});
      term = {.expr = {LaunchOp::Len, addSource(slot, c.types.buffer(element, /*isMutable=*/true))},
              .element = element};
    } else {
      term = translateLaunchTerm(c, value, locals);
    }
    locals[slot] = term;
    // So that a constant expression which names it is told why it cannot.
    (*c.frame)[slot] = {Local::Kind::Let};
  }

  /// The parameter or scratch buffer that `expr` names, if it does.
  std::optional<std::int64_t> sourceOf(const Expr &expr) const {
    auto source = c.localOf(expr) ? sources.find(c.meaningOf(expr).slot) : sources.end();
    return source == sources.end() ? std::nullopt : std::optional(source->second);
  }

  LaunchExpr pass(const Expr &argument, Type type, const Twine &target) {
    if (std::optional<std::int64_t> source = sourceOf(argument)) {
      Type given = sourceTypes[*source];
      if (given == type || (given->isBuffer() && type == c.types.buffer(given->element, false)))
        return {LaunchOp::Param, *source};
      if (!given->isScalar() || !given->isInteger() || !type->isScalar() || !type->isInteger())
        c.fail(argument.range, target + " takes " + quoted(type) + ", not " + quoted(given));
    }
    if (!type->isScalar() || type->isFloat())
      c.fail(argument.range, target + " takes " + quoted(type) +
                                 ", which must be a parameter or scratch buffer of the recipe");
    LaunchExpr value = scalar(argument, type->isBool());
    // A bare parameter would keep its own type.
    return value.op == LaunchOp::Param ? LaunchExpr{LaunchOp::Add, 0, {value, {LaunchOp::Const, 0}}}
                                       : value;
  }

  void addStep(const Expr &call) {
    Meaning callee = c.meaningOf(call[0]);
    if (callee.builtin && callee.builtin->id == BuiltinId::StaticAssert) {
      check(c, call);
      return;
    }
    if (callee.decl ? callee.decl->isBroken
                    : callee.kind == Meaning::Kind::Unresolved && !callee.problem)
      throw Failure();
    if (callee.decl && callee.problem)
      c.fail(call.range, "'" + call.name + "' is declared in several files");
    if (!callee.decl || callee.decl->kind != Decl::Kind::Kernel)
      c.reporter.fail({.range = call[0].range,
                       .message = "'" + call.name.str() + "' is not a kernel or a recipe",
                       .suggestion = callee.problem ? callee.problem->suggestion : ""});
    const Decl &decl = *callee.decl;
    ArrayRef<const Expr *> arguments = call.operands.drop_front();
    if (arguments.size() != decl.parameters.size())
      c.fail(call.range,
             "'" + decl.name + "' takes " + countOf(decl.parameters.size(), "argument"));
    if (call[0].operands.size() > decl.generics.size())
      c.fail(call.range,
             "'" + decl.name + "' takes " + countOf(decl.generics.size(), "generic argument"));
    if (plan.steps.size() == kMaxRecipeSteps)
      c.fail(call.range, "a recipe has more steps than the limit of " + Twine(kMaxRecipeSteps));

    SmallVector<Type> parameterTypes;
    recipe.launches.push_back(launchOf(call, decl, parameterTypes));
    Plan::Step step{.condition = condition};
    for (auto [argument, parameter, type] : llvm::zip(arguments, decl.parameters, parameterTypes))
      step.arguments.push_back(
          pass(*argument, type, "parameter '" + parameter.name + "' of '" + decl.name + "'"));
    plan.steps.push_back(std::move(step));
  }

  /// Settles the generic arguments of the kernel that `call` launches, and so its parameters'
  /// types.
  Recipe::Launch launchOf(const Expr &call, const Decl &decl, SmallVector<Type> &parameterTypes) {
    Operands generics = evaluateGenericArguments(c, call[0]);
    Operands arguments;
    for (const Expr *argument : call.operands.drop_front()) {
      std::optional<std::int64_t> source = sourceOf(*argument);
      arguments.push_back(source ? Operand{.kind = Kind::Place, .type = sourceTypes[*source]}
                                 : Operand());
    }
    c.here = call.range;
    deduce(c, decl, arguments, generics);

    auto depth = c.budget.call(call.range);
    Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, call.range}};
    Context::Entry inKernel(c, frame);
    bindGenerics(c, generics);
    parameterTypes = evaluateFunctionType(c).parameters;
    return {&decl, generics,
            decl.name.str() + "@" + std::to_string(decl.range.file) + "<" + frame.identity + ">"};
  }

  Context &c;
  Recipe &recipe;
  Plan &plan;
  LaunchLocals locals;
  /// By slot, the numbers of the parameters and scratch buffers; and by number, their types.
  llvm::DenseMap<std::uint32_t, std::int64_t> sources;
  SmallVector<Type> sourceTypes;
  /// Under which the statements in hand run.
  LaunchExpr condition{LaunchOp::Const, 1};
};

} // namespace

Recipe translateRecipe(Context &c) {
  Recipe recipe;
  c.checked.insert(c.frame->decl);
  c.featuresUsed = {};
  RecipeTranslator(c, recipe).translateBlock(c.frame->decl->body);
  recipe.features = c.featuresUsed;
  return recipe;
}

} // namespace kernelc::sema
