#include "Calls.h"
#include "Constants.h"
#include "Expressions.h"
#include "Generics.h"
#include "Kernels.h"
#include "Literals.h"

namespace kernelc::sema {

Checker::Checker(Compilation &compilation, Evaluator &evaluator, const Source &source,
                 const Definitions &definitions, const Capabilities *capabilities)
    : context(std::make_unique<Context>(compilation, evaluator, source, definitions)) {
  context->setting.capabilities = capabilities;
}

Checker::~Checker() = default;

static void requireParsed(Context &c) {
  for (const Diagnostic &error : c.source.errors())
    c.reporter.record(error);
  if (!c.source.errors().empty())
    throw FatalFailure();
}

static const Decl &acceptRequest(Context &c, const KernelRequest &request) {
  requireParsed(c);
  c.globals.requested = &findKernel(c, request.root());
  return findKernel(c, request);
}

/// Runs `work`. If it fails, IRGen will not run, so this reports what was left for it. A failed
/// `static_assert` is often the reason for the other errors.
static void checkBeforeIRGen(Context &c, llvm::function_ref<void()> work) {
  if (c.reporter.attempt(work))
    return;
  for (const Diagnostic &error : c.deferred)
    c.reporter.record(error);
  throw Failure();
}

CheckedKernel Checker::checkKernel(const KernelRequest &request, FloatMode mode) {
  Context &c = *context;
  const Decl &decl = acceptRequest(c, request);
  c.setting.mode = mode;
  CheckedKernel kernel;
  checkBeforeIRGen(c, [&] { kernel = sema::checkKernel(c, decl, request).kernel; });
  return kernel;
}

RecipeOutline Checker::outlineRecipe(const KernelRequest &request, FloatMode mode) {
  Context &c = *context;
  c.setting.mode = mode;
  Recipe recipe = sema::checkKernel(c, acceptRequest(c, request), request).recipe;
  RecipeOutline outline{.plan = std::move(recipe.plan), .features = std::move(recipe.features)};
  for (const auto &[kernel, generics, identity] : recipe.launches) {
    RecipeStep step{
        request, mode, *c.setting.capabilities, unsigned(outline.parts.size()), kernel->range.file,
        identity};
    outline.parts.push_back({{.kernel = kernel->name.str(),
                              .definitions = request.definitions,
                              .step = std::make_shared<RecipeStep>(std::move(step))},
                             kernel->isRecipe});
  }
  return outline;
}

std::vector<std::optional<DataType>> Checker::parameterTypes(const KernelRequest &request,
                                                             bool useDefaults) {
  Context &c = *context;
  const Decl &kernel = acceptRequest(c, request);
  Operands generics = requestedGenerics(c, kernel, request);
  Frame frame{.decl = &kernel};
  Context::Entry inKernel(c, frame);
  // A parameter that is left open counts as failed, so what names it is abandoned in silence.
  for (size_t index = 0; index < generics.size(); ++index)
    if (!generics[index].is(Operand::Kind::Nothing) ||
        (useDefaults && kernel.generics[index].defaultValue))
      c.reporter.recover([&] { bindGeneric(c, index, generics[index]); });
  std::vector<std::optional<DataType>> types;
  for (const Binding &parameter : kernel.parameters) {
    std::optional<DataType> &known = types.emplace_back();
    c.reporter.recover([&] {
      Type type = evaluateType(c, *parameter.type);
      if (!type->isMatrix())
        known = (type->isView() ? type->element : type)->toDataType();
    });
    if (c.reporter.errorCount() == 0)
      c.reporter.failureCount = 0;
  }
  return types;
}

const Instance &Checker::checkLibraryFunction(StringRef name, ArrayRef<LibraryArgument> arguments,
                                              FloatMode mode) {
  Context &c = *context;
  requireParsed(c);
  const Decl *decl = c.source.declarations().find(name, Decl::Kind::Function);
  if (!decl)
    c.fail({}, "the library has no function '" + name + "'");
  if (arguments.size() > decl->generics.size())
    c.fail(decl->range,
           "'" + name + "' takes " + countOf(decl->generics.size(), "generic argument"));

  Operands generics;
  for (auto [argument, parameter] : llvm::zip(arguments, decl->generics)) {
    if (const auto *scalar = std::get_if<Scalar>(&argument))
      generics.push_back(Operand::ofType(c.types.number(*scalar)));
    else if (parameter.type && parameter.type->text == "bool")
      generics.push_back(c.boolean(std::get<std::int64_t>(argument) != 0));
    else
      generics.push_back(integerLiteral(c, std::get<std::int64_t>(argument)));
  }
  c.setting.mode = mode;
  Frame frame{.decl = decl};
  Context::Entry inFunction(c, frame);
  bindGenerics(c, generics);
  const Instance *instance = nullptr;
  checkBeforeIRGen(c, [&] { instance = &instantiateOutlined(c, evaluateFunctionType(c)); });
  return *instance;
}

void Checker::checkAssertions() {
  Context &c = *context;
  for (const FileSyntax &file : c.source.unit().syntax)
    for (const Expr *assertion : file.assertions)
      c.reporter.recover([&] { check(c, *assertion); });
}

static void checkUnusedFunction(Context &c, const Decl &decl) {
  llvm::SaveAndRestore routine(c.setting.routine, Setting::Routine::Unknown);
  Frame frame{.decl = &decl};
  Context::Entry inFunction(c, frame);
  (decl.isNoInline ? instantiateOutlined : instantiate)(c, evaluateFunctionType(c));
}

void Checker::checkUnusedDeclarations(FloatMode mode) {
  Context &c = *context;
  for (const Diagnostic &error : c.source.errors())
    c.reporter.record(error);
  llvm::SaveAndRestore isDead(c.setting.isDead, true);
  c.setting.mode = mode;
  for (const Diagnostic *problem : c.source.names().problemsOfGenerics)
    c.reporter.record(*problem);

  // What the user did not ask for has a budget of its own, and may be left unchecked.
  llvm::SaveAndRestore quiet(c.budget.isReported, false);
  c.budget.steps = 0;
  for (const Decl *decl : c.source.unit().syntax.front().declarations) {
    if (decl->isBroken || !decl->generics.empty() || c.checked.contains(decl))
      continue;
    c.reporter.recover([&] {
      if (decl->kind == Decl::Kind::Kernel)
        sema::checkKernel(c, *decl, {});
      else if (decl->kind == Decl::Kind::Function)
        checkUnusedFunction(c, *decl);
      else
        c.globals.valueOf(*decl);
    });
  }
}

} // namespace kernelc::sema
