#include "kernelc/IRGen/Instantiate.h"

#include "Folder.h"
#include "Functions.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {
namespace {

/// The stages, set up for one request.
struct FrontEnd {
  FrontEnd(mlir::MLIRContext &context, const Source &source, const Definitions &definitions,
           const Capabilities *capabilities)
      : emitter(context, compilation, source.files()), folder(emitter, source.isLibrary()),
        checker(compilation, folder, source, definitions, capabilities) {}

  /// Says whether `work` reported no error.
  bool run(DiagnosticLog &log, llvm::function_ref<void()> work) {
    bool succeeded = compilation.reporter.attempt(work);
    for (syntax::Diagnostic &diagnostic : compilation.reporter.take())
      log.add(std::move(diagnostic));
    return succeeded;
  }

  /// Makes `module` the place for IR. Inlining has a budget of its own.
  irgen::Emitter &into(mlir::ModuleOp module) {
    compilation.budget.steps = 0;
    emitter.module = module;
    return emitter;
  }

  sema::Compilation compilation;
  irgen::Emitter emitter;
  irgen::Folder folder;
  sema::Checker checker;
};

} // namespace

std::optional<std::vector<std::optional<DataType>>> parameterTypes(DiagnosticLog &log,
                                                                   const Source &source,
                                                                   const KernelRequest &request,
                                                                   bool useDefaults) {
  FrontEnd frontEnd(log.context(), source, request.definitions, /*capabilities=*/nullptr);
  std::vector<std::optional<DataType>> types;
  if (!frontEnd.run(log, [&] { types = frontEnd.checker.parameterTypes(request, useDefaults); }))
    return std::nullopt;
  return types;
}

mlir::OwningOpRef<mlir::ModuleOp> instantiateKernel(DiagnosticLog &log, const Source &source,
                                                    const KernelRequest &request, FloatMode mode,
                                                    const Capabilities &capabilities) {
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&log.context()));
  setCapabilities(*module, capabilities);
  FrontEnd frontEnd(log.context(), source, request.definitions, &capabilities);
  bool succeeded = frontEnd.run(log, [&] {
    frontEnd.compilation.reporter.recover([&] {
      sema::CheckedKernel kernel = frontEnd.checker.checkKernel(request, mode);
      irgen::emitKernel(frontEnd.into(*module), kernel);
    });
    frontEnd.compilation.budget.steps = 0;
    frontEnd.checker.checkAssertions();
    if (!source.isChecked)
      frontEnd.checker.checkUnusedDeclarations(mode);
  });
  if (!succeeded)
    return nullptr;
  source.isChecked = true;
  return module;
}

std::optional<RecipeOutline> outlineRecipe(DiagnosticLog &log, const Source &source,
                                           const KernelRequest &request, FloatMode mode,
                                           const Capabilities &capabilities) {
  FrontEnd frontEnd(log.context(), source, request.definitions, &capabilities);
  RecipeOutline outline;
  if (!frontEnd.run(log, [&] { outline = frontEnd.checker.outlineRecipe(request, mode); }))
    return std::nullopt;
  return outline;
}

bool checkSource(DiagnosticLog &log, const Source &source, const Definitions &definitions,
                 const Capabilities &capabilities) {
  FrontEnd frontEnd(log.context(), source, definitions, &capabilities);
  bool succeeded =
      frontEnd.run(log, [&] { frontEnd.checker.checkUnusedDeclarations(FloatMode::Precise); });
  if (succeeded)
    source.isChecked = true;
  return succeeded;
}

RoutineLibrary::Instance instantiateFunction(mlir::ModuleOp module, const Source &library,
                                             llvm::StringRef name,
                                             llvm::ArrayRef<LibraryArgument> arguments,
                                             kc::Mode mode, const Capabilities &capabilities) {
  const Definitions none;
  FrontEnd frontEnd(*module.getContext(), library, none, &capabilities);
  sema::Reporter &reporter = frontEnd.compilation.reporter;
  RoutineLibrary::Instance result;
  bool succeeded = reporter.attempt([&] {
    const sema::Instance &instance =
        frontEnd.checker.checkLibraryFunction(name, arguments,
                                              mode == kc::Mode::fast    ? FloatMode::Fast
                                              : mode == kc::Mode::exact ? FloatMode::Exact
                                                                        : FloatMode::Precise);
    result = {irgen::emitFunction(frontEnd.into(module), instance), instance.decl->isNoInline};
  });
  if (std::string text = syntax::render(reporter.take(), library.files()); !text.empty())
    (succeeded ? module.emitWarning() : module.emitError()) << "in the prelude:\n" << text;
  return succeeded ? result : RoutineLibrary::Instance();
}

} // namespace kernelc
