#include "RecipeSteps.h"

#include "Calls.h"
#include "Constants.h"
#include "Generics.h"

namespace kernelc::sema {

static const Decl &findCallee(Context &c, const Expr &call) {
  Meaning callee = c.meaningOf(call[0]);
  if (callee.decl ? callee.decl->isBroken
                  : callee.kind == Meaning::Kind::Unresolved && !callee.problem)
    throw Failure();
  if (callee.problem && (callee.isPrivate || call.name.contains('.')))
    c.reporter.fail(*callee.problem);
  if (callee.decl && callee.problem)
    c.fail(call.range, "'" + call.name + "' is declared in several files");
  if (!callee.decl || callee.decl->kind != Decl::Kind::Kernel)
    c.reporter.fail({.range = call[0].range,
                     .message = "'" + call.name.str() + "' is not a kernel or a recipe",
                     .suggestion = callee.problem ? callee.problem->suggestion : ""});
  return *callee.decl;
}

static void requireCounts(Context &c, const Expr &call, const Decl &decl) {
  size_t given = call.operands.size() - 1, most = decl.parameters.size(), least = most;
  while (least > 0 && decl.parameters[least - 1].defaultValue)
    --least;
  if (given < least || given > most)
    c.fail(call.range, "'" + decl.name + "' takes " +
                           (least == most ? "" : std::to_string(least) + " to ") +
                           countOf(most, "argument"));
  if (call[0].operands.size() > decl.generics.size())
    c.fail(call.range,
           "'" + decl.name + "' takes " + countOf(decl.generics.size(), "generic argument"));
}

/// An integer that the launch computes fits any integer type, and a condition is as loose. So they
/// decide only a generic parameter that has no default, and that no other argument decides.
static Operands deduceGenerics(Context &c, const LaunchValues &values, const Expr &call,
                               const Decl &decl, ArrayRef<Operand> arguments) {
  Operands firm(arguments);
  for (Operand &argument : firm)
    if ((isLaunchInteger(argument) || argument.type == c.types.boolean()) &&
        !values.parameterOf(argument))
      argument = {};
  Operands generics = evaluateGenericArguments(c, call[0]);
  c.here = call.range;
  deduce(c, decl, firm, generics);
  Operands loose = generics;
  deduce(c, decl, arguments, loose);
  for (auto [generic, fallback, parameter] : llvm::zip(generics, loose, decl.generics))
    if (generic.is(Operand::Kind::Nothing) && !parameter.defaultValue)
      generic = fallback;
  return generics;
}

/// What only the sizes and strides can tell is left to the launch, as it is when the host launches:
/// whether a tensor has a size that `type` fixes, or is dense enough to be a buffer.
static LaunchExpr passView(Context &c, const LaunchValues &values, const Operand &argument,
                           Type type, const Twine &target) {
  auto refuse = [&](const Twine &reason) {
    c.fail(argument.range,
           target + " takes " + quoted(type) + ", not " + argument.describe() + reason);
  };
  if (!argument.isView() || argument.type->element != type->element ||
      (type->isMutable && !argument.type->isMutable))
    refuse("");
  const LaunchView &view = values.viewOf(argument);
  if (type->isTensor() && view.sizes.size() != type->sizes.size())
    refuse(", which has " + countOf(view.sizes.size(), "dimension") + " and not " +
           Twine(type->sizes.size()));
  for (auto [wanted, given] : llvm::zip(type->sizes, argument.type->sizes))
    if (wanted != 0 && given != 0 && wanted != given)
      refuse("");
  if (!view.argument)
    c.fail(argument.range, "a step cannot pass a 'view<...>'; let the kernel make it");
  return view.argument->expr;
}

static LaunchExpr passValue(Context &c, LaunchTranslator &expressions, const Expr &syntax,
                            const Operand &argument, Type type, const Twine &target) {
  LaunchValues &values = expressions.values;
  if (std::optional<std::int64_t> number = values.parameterOf(argument);
      number && argument.type == type)
    return {LaunchOp::Param, *number};
  Operand converted = expressions.convertTo(syntax, argument, type, target);
  if (!type->isScalar() && !type->isEnum())
    c.fail(syntax.range, target + " takes " + quoted(type) +
                             ", and a step computes only scalars; pass a whole parameter of the "
                             "recipe, or give the kernel's parameter a default");
  LaunchExpr value = values.formulaOf(converted).expr;
  // A bare parameter would keep its own type. A float is bare only if that is the right one.
  if (value.op == LaunchOp::Param && !type->isFloat())
    return {LaunchOp::Add, 0, {value, {LaunchOp::Const, 0}}};
  return value;
}

TranslatedStep translateStep(Context &c, LaunchTranslator &expressions, const Expr &call) {
  const Decl &decl = findCallee(c, call);
  requireCounts(c, call, decl);
  ArrayRef<const Expr *> syntax = call.operands.drop_front();
  Operands arguments;
  for (const Expr *argument : syntax)
    arguments.push_back(expressions.translate(*argument));

  TranslatedStep step{{&decl, deduceGenerics(c, expressions.values, call, decl, arguments)}};
  SmallVector<Type> types;
  {
    auto depth = c.budget.call(call.range);
    Frame frame{.decl = &decl, .caller = c.frame, .calls = {&c.frame->calls, call.range}};
    Context::Entry inKernel(c, frame);
    bindGenerics(c, step.launch.generics);
    types = evaluateFunctionType(c).parameters;
    step.launch.identity =
        decl.name.str() + "@" + std::to_string(decl.range.file) + "<" + frame.identity + ">";
  }
  for (auto [written, argument, parameter, type] :
       llvm::zip(syntax, arguments, decl.parameters, types)) {
    std::string target = ("parameter '" + parameter.name + "' of '" + decl.name + "'").str();
    c.here = written->range;
    step.arguments.push_back(type->isView()
                                 ? passView(c, expressions.values, argument, type, target)
                                 : passValue(c, expressions, *written, argument, type, target));
  }
  return step;
}

} // namespace kernelc::sema
