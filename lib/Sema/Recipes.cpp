#include "Recipes.h"

#include "Builtins.h"
#include "Constants.h"
#include "Expressions.h"
#include "Locals.h"
#include "Matches.h"
#include "RecipeSteps.h"

namespace kernelc::sema {
namespace {

constexpr size_t kMaxRecipeSteps = 1024;
/// The runtimes refuse a plan whose loops nest deeper.
constexpr std::int64_t kMaxLoopDepth = 64;

LaunchExpr always() { return {LaunchOp::Const, 1}; }

bool isAlways(const LaunchExpr &condition) { return condition == always(); }

LaunchExpr both(const LaunchExpr &first, const LaunchExpr &second) {
  return isAlways(first) ? second : LaunchExpr{LaunchOp::And, 0, {first, second}};
}

bool readsCounter(const LaunchExpr &expr) {
  return expr.op == LaunchOp::Counter || llvm::any_of(expr.operands, readsCounter);
}

class RecipeTranslator {
public:
  RecipeTranslator(Context &c, Recipe &recipe)
      : c(c), recipe(recipe), plan(recipe.plan), expressions(c) {}

  void translateBlock(Statements statements) {
    auto nested = c.nest();
    for (const Stmt *stmt : statements)
      translate(*stmt);
  }

private:
  void translate(const Stmt &stmt) {
    c.here = stmt.range;
    switch (stmt.kind) {
    case Stmt::Kind::Const:
    case Stmt::Kind::Alias:
      return checkDeclaration(c, stmt);
    case Stmt::Kind::Let:
      if (const Expr &value = *stmt.value;
          value.kind == Expr::Kind::Call && c.meaningOf(value[0]).kind == Meaning::Kind::Scratch)
        return declareScratch(stmt);
      return expressions.declare(stmt);
    case Stmt::Kind::Block:
      return translateBlock(stmt.body);
    case Stmt::Kind::ConstIf:
      return translateBlock(evaluateCondition(c, *stmt.value) ? stmt.body : stmt.otherwise);
    case Stmt::Kind::If: {
      LaunchExpr holds = expressions.condition(*stmt.value).expr;
      translateUnder(holds, stmt.body);
      return translateUnder({LaunchOp::Not, 0, {holds}}, stmt.otherwise);
    }
    case Stmt::Kind::Match:
      return translateMatch(stmt);
    case Stmt::Kind::For:
      return translateFor(stmt);
    case Stmt::Kind::Call:
      return translateCall(*stmt.value);
    default:
      c.fail(stmt.range, "a recipe can only launch kernels, under 'if', 'match' and 'for', and "
                         "declare names with 'let', 'const' and 'type'");
    }
  }

  Local &declaredBy(const Stmt &stmt) { return (*c.frame)[c.source.names().of(stmt).slot]; }

  LaunchExpr scratchConditionUnder(const LaunchExpr &holds) const {
    return readsCounter(holds) ? scratchCondition : both(scratchCondition, holds);
  }

  void translateUnder(const LaunchExpr &holds, Statements statements) {
    llvm::SaveAndRestore forSteps(condition, both(condition, holds));
    llvm::SaveAndRestore forScratch(scratchCondition, scratchConditionUnder(holds));
    translateBlock(statements);
  }

  void translateMatch(const Stmt &stmt) {
    Match match(c, stmt);
    if (std::optional<size_t> known = match.knownArm())
      return translateBlock(stmt.arms[*known].body);
    auto isInArms = [&](size_t begin, size_t end) {
      return expressions.values.formulaOf(match.isInArms(begin, end)).expr;
    };
    size_t last = stmt.arms.size() - 1;
    for (size_t arm = 0; arm < last; ++arm)
      translateUnder(isInArms(arm, arm + 1), stmt.arms[arm].body);
    translateUnder({LaunchOp::Not, 0, {isInArms(0, last)}}, stmt.arms[last].body);
  }

  void translateFor(const Stmt &stmt) {
    if (stmt.isOfGroup)
      c.fail(stmt.range, "a group loop needs a kernel with @group, but this is a recipe");
    auto varies = [&](const Expr *bound) { return bound && expressions.varies(*bound); };
    if (varies(stmt.value) || varies(stmt.end) || varies(stmt.step))
      addLoop(stmt);
    else
      unroll(stmt);
  }

  std::int64_t constantBound(const Expr &expr, std::int64_t lowest) {
    return requireInteger(c, evaluateConstant(c, expr), "a bound or step of a recipe's loop",
                          {lowest, UINT32_MAX});
  }

  void unroll(const Stmt &stmt) {
    std::int64_t begin = constantBound(*stmt.value, 0);
    std::int64_t end = constantBound(*stmt.end, 0);
    std::int64_t stride = stmt.step ? constantBound(*stmt.step, 1) : 1;
    for (std::int64_t counter = begin; counter < end; counter += stride) {
      declaredBy(stmt) = {Local::Kind::Constant, c.constant(c.types.u32(), counter)};
      translateBlock(stmt.body);
    }
  }

  void addLoop(const Stmt &stmt) {
    if (loopDepth == kMaxLoopDepth)
      c.fail(stmt.range, "a recipe's loops nest deeper than the limit of " + Twine(kMaxLoopDepth));
    Plan::Loop loop{expressions.integer(*stmt.value).expr, expressions.integer(*stmt.end).expr};
    loop.step = stmt.step && expressions.varies(*stmt.step)
                    ? expressions.integer(*stmt.step).expr
                    : integerFormula(stmt.step ? constantBound(*stmt.step, 1) : 1).expr;
    Operand typical =
        expressions.translate(expressions.varies(*stmt.value) ? *stmt.value : *stmt.end);
    declaredBy(stmt) = {
        Local::Kind::Counter,
        expressions.values.bind({{LaunchOp::Counter, loopDepth}},
                                typical.hasType() ? c.types.compute(typical.type) : c.types.u32())};
    size_t position = plan.steps.size();
    addStep(stmt.range, {.condition = condition});
    {
      llvm::SaveAndRestore deeper(loopDepth, loopDepth + 1);
      llvm::SaveAndRestore forSteps(condition, always());
      llvm::SaveAndRestore forScratch(
          scratchCondition, scratchConditionUnder({LaunchOp::Lt, 0, {loop.begin, loop.end}}));
      translateBlock(stmt.body);
    }
    loop.steps = plan.steps.size() - position - 1;
    if (loop.steps == 0)
      plan.steps.pop_back();
    else
      plan.steps[position].loop = std::move(loop);
  }

  void declareScratch(const Stmt &stmt) {
    const Expr &call = *stmt.value;
    if (stmt.type || !stmt.parts.empty())
      c.fail(stmt.range, "a scratch buffer is declared as 'let name = scratch<T>(...)'");
    ArrayRef<const Expr *> sizes = call.operands.drop_front();
    if (sizes.empty() || sizes.size() > kMaxRank || call[0].operands.size() != 1)
      c.fail(call.range, "'scratch' takes a type and a length, as in 'scratch<f32>(n)', or up to " +
                             Twine(kMaxRank) + " sizes for a tensor");
    Type element = evaluateDataType(c, call[0][0]);
    if (element->hasTuple)
      c.fail(call[0][0].range, "a launch cannot pass a tuple; declare a struct");

    Plan::Scratch scratch{stmt.name.str(), element->toDataType()};
    SmallVector<std::uint32_t> fixed;
    for (const Expr *syntax : sizes) {
      Formula formula = expressions.integer(*syntax);
      std::int64_t known = formula.constant().value_or(0);
      fixed.push_back(llvm::isUInt<32>(known) ? known : 0);
      LaunchExpr size = std::move(formula.expr);
      if (readsCounter(size))
        c.fail(syntax->range, "a scratch buffer is allocated once, so its size cannot depend on "
                              "the counter of a loop; allocate the most, and pass a slice");
      if (!isAlways(scratchCondition))
        size = {LaunchOp::Select, 0, {scratchCondition, size, {LaunchOp::Const, 0}}};
      scratch.length =
          scratch.shape.empty() ? size : LaunchExpr{LaunchOp::Mul, 0, {scratch.length, size}};
      if (sizes.size() > 1)
        scratch.shape.push_back(size);
    }
    Type type = sizes.size() > 1 ? c.types.tensor(element, /*isMutable=*/true, fixed)
                                 : c.types.buffer(element, /*isMutable=*/true);
    std::int64_t number = std::ssize(c.frame->decl->parameters) + std::ssize(plan.scratch);
    plan.scratch.push_back(std::move(scratch));
    declaredBy(stmt) = {Local::Kind::Let, expressions.values.bind(wholeView(type, number))};
  }

  void addStep(Range range, Plan::Step step) {
    if (plan.steps.size() == kMaxRecipeSteps)
      c.fail(range, "a recipe has more steps than the limit of " + Twine(kMaxRecipeSteps) +
                        "; a loop is not unrolled if a 'let' names one of its bounds");
    plan.steps.push_back(std::move(step));
  }

  void translateCall(const Expr &call) {
    if (const Builtin *builtin = c.meaningOf(call[0]).builtin;
        builtin && builtin->id == BuiltinId::StaticAssert) {
      check(c, call);
      return;
    }
    TranslatedStep step = translateStep(c, expressions, call);
    addStep(call.range, {.condition = condition, .arguments = std::move(step.arguments)});
    recipe.launches.push_back(std::move(step.launch));
  }

  Context &c;
  Recipe &recipe;
  Plan &plan;
  LaunchTranslator expressions;
  /// The plan's loops around the statements in hand.
  std::int64_t loopDepth = 0;
  /// Under which those statements run, within the innermost of these loops.
  LaunchExpr condition = always();
  /// Under which they might ever run, as far as is known before any loop starts. Scratch buffers
  /// are allocated then, and one that is not needed is left empty.
  LaunchExpr scratchCondition = always();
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
