#include "kernelc/IRGen/Instantiate.h"

#include "Generator.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

using namespace frontend;

static void requireParsed(Generator &g) {
  if (!g.unit.errors.empty())
    g.fail({}, "the source has errors:\n" + g.unit.errors);
}

static const Decl &findKernel(Generator &g, const KernelRequest &request) {
  requireParsed(g);
  g.requested = &g.findKernel(request.root());
  return g.findKernel(request);
}

std::optional<std::vector<std::optional<DataType>>> parameterTypes(mlir::MLIRContext &context,
                                                                   const Source &source,
                                                                   const KernelRequest &request,
                                                                   bool useDefaults) {
  Generator g(context, source.unit(), /*capabilities=*/nullptr, request.definitions);
  std::vector<std::optional<DataType>> types;
  bool succeeded = g.attempt([&] {
    const Decl &kernel = findKernel(g, request);
    Operands generics = g.requestedGenerics(kernel, request);
    Generator::Activation activation(g, kernel, /*isInlined=*/false);
    // Whatever mentions a variable that is declared as failed is abandoned without a message.
    for (auto [parameter, argument] : llvm::zip(kernel.generics, generics)) {
      bool isOpen = argument.is(Operand::Kind::Nothing) && !(useDefaults && parameter.defaultValue);
      if (isOpen || !g.recover([&] { g.bindGeneric(parameter, argument); }))
        g.variables.declare(parameter.name, Variable::Kind::Failed, {});
    }
    for (const Binding &parameter : kernel.parameters) {
      std::optional<DataType> &known = types.emplace_back();
      g.recover([&] {
        Type type = g.evaluateType(*parameter.type);
        if (!type->isMatrix())
          known = (type->isBuffer() ? type->element : type)->toDataType();
      });
      if (g.errorCount == 0)
        g.failureCount = 0;
    }
  });
  return succeeded ? std::optional(types) : std::nullopt;
}

mlir::OwningOpRef<mlir::ModuleOp> instantiateKernel(mlir::MLIRContext &context,
                                                    const Source &source,
                                                    const KernelRequest &request, FloatMode mode,
                                                    const Capabilities &capabilities) {
  const Unit &unit = source.unit();
  mlir::OwningOpRef module = mlir::ModuleOp::create(mlir::UnknownLoc::get(&context));
  setCapabilities(*module, capabilities);
  Generator g(context, unit, &capabilities, request.definitions);
  g.module = *module;
  bool succeeded = g.attempt([&] {
    const Decl &kernel = findKernel(g, request);
    g.recover([&] {
      g.frame->mode = toMode(mode);
      g.emitKernel(kernel, request);
    });
    for (auto [file, syntax] : llvm::enumerate(unit.syntax)) {
      Generator::Activation activation(g, file);
      for (const Expr *assertion : syntax.assertions)
        g.recover([&] { g.emit(*assertion); });
    }

    if (!unit.isChecked)
      g.checkUnusedDeclarations(toMode(mode));
  });
  if (!succeeded)
    return nullptr;
  unit.isChecked = true;
  return module;
}

std::optional<RecipeOutline> outlineRecipe(mlir::MLIRContext &context, const Source &source,
                                           const KernelRequest &request, FloatMode mode,
                                           const Capabilities &capabilities) {
  Generator g(context, source.unit(), &capabilities, request.definitions);
  bool succeeded = g.attempt([&] {
    g.frame->mode = toMode(mode);
    g.emitKernel(findKernel(g, request), request);
  });
  if (!succeeded)
    return std::nullopt;
  RecipeOutline outline{.plan = std::move(g.recipe.plan), .features = std::move(g.recipe.features)};
  for (const auto &[kernel, generics, identity] : g.recipe.launches) {
    RecipeStep step{
        request, mode, capabilities, unsigned(outline.parts.size()), kernel->position.file,
        identity};
    outline.parts.push_back({{.kernel = kernel->name.str(),
                              .definitions = request.definitions,
                              .step = std::make_shared<RecipeStep>(std::move(step))},
                             kernel->isRecipe});
  }
  return outline;
}

bool checkSource(mlir::MLIRContext &context, const Source &source,
                 const std::map<std::string, std::string> &definitions,
                 const Capabilities &capabilities) {
  Generator g(context, source.unit(), &capabilities, definitions);
  bool succeeded = g.attempt([&] {
    requireParsed(g);
    g.checkUnusedDeclarations(kc::Mode::precise);
  });
  if (succeeded)
    source.unit().isChecked = true;
  return succeeded;
}

kc::FuncOp instantiateFunction(mlir::ModuleOp module, const Source &library, StringRef name,
                               ArrayRef<LibraryArgument> arguments, kc::Mode mode,
                               const Capabilities &capabilities, bool *isNoInline) {
  const std::map<std::string, std::string> noDefinitions;
  Generator g(*module.getContext(), library.unit(), &capabilities, noDefinitions);
  g.module = module;
  kc::FuncOp function;
  g.attempt([&] {
    requireParsed(g);
    if (!library.hasFunction(name))
      g.fail({}, "the library has no function '" + name + "'");
    const Decl &decl = *g.unit.lookup(name, /*file=*/0).front();
    if (arguments.size() > decl.generics.size())
      g.fail(decl.position,
             "'" + name + "' takes " + countOf(decl.generics.size(), "generic argument"));
    if (isNoInline)
      *isNoInline = decl.isNoInline;

    g.frame->mode = mode;
    Generator::Activation activation(g, decl, /*isInlined=*/false);
    for (auto [index, parameter] : llvm::enumerate(decl.generics)) {
      Operand argument;
      if (index < arguments.size()) {
        if (const auto *scalar = std::get_if<Scalar>(&arguments[index]))
          argument = Operand::ofType(g.types.number(*scalar));
        else if (parameter.type && parameter.type->text == "bool")
          argument = g.boolean(std::get<std::int64_t>(arguments[index]) != 0);
        else
          argument = g.integerLiteral(std::get<std::int64_t>(arguments[index]));
      }
      g.bindGeneric(parameter, argument);
    }
    function = g.outline();
  });
  return function;
}

} // namespace kernelc
