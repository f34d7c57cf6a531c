// Generates a kernel with its signature, and checks the declarations that it does not use.

#include "Generator.h"

#include "kernelc/IR/ModuleInfo.h"

namespace kernelc::frontend {

using Kind = Operand::Kind;

const Decl &Generator::findKernel(const KernelRequest &request) {
  if (request.step)
    return *unit.lookup(request.kernel, request.step->file).front();
  if (const Decl *kernel = unit.findKernel(request.kernel))
    return *kernel;
  fail({}, "there is no kernel '" + request.kernel + "'");
}

Operands Generator::genericsAt(const RecipeStep &step) {
  llvm::SaveAndRestore device(capabilities, &step.device);
  llvm::SaveAndRestore mode(frame->mode, toMode(step.mode));
  llvm::SaveAndRestore elsewhere(module, *scratchModule);
  // The recipe has had its own warnings, and has its own budget.
  llvm::SaveAndRestore quiet(warningCount, unsigned{kMaxErrors});
  llvm::SaveAndRestore budget(steps);
  // A constant may ask `has(…)`, and the kernel may be meant for another device than the plan was.
  llvm::SaveAndRestore constants(globals);
  emitKernel(findKernel(step.recipe), step.recipe);
  return recipe.launches[step.index].generics;
}

Operands Generator::requestedGenerics(const Decl &kernel, const KernelRequest &request) {
  if (request.step)
    return kernel.generics.empty() ? Operands() : genericsAt(*request.step);
  moveTo(kernel.position);
  Operands generics;
  for (const Binding &generic : kernel.generics)
    generics.push_back(definitionOf(generic.name, generic.position).value_or(Operand()));

  // Deduction looks only at the arguments' types.
  Operands arguments;
  for (auto [given, parameter] : llvm::zip(request.argumentTypes, kernel.parameters)) {
    Operand &argument = arguments.emplace_back();
    if (!given || kernel.generics.empty())
      continue;
    Expr::Kind pattern = parameter.type->kind;
    bool isBuffer = pattern == Expr::Kind::BufferType || pattern == Expr::Kind::MutableBufferType;
    Type type = checkedSize(types.from(*given), parameter.position);
    argument = {.kind = Kind::Place, .type = isBuffer ? types.buffer(type, false) : type};
  }
  deduce(kernel, arguments, generics);
  return generics;
}

static std::array<std::uint32_t, 3> evaluateGroup(Generator &g, const Decl &kernel) {
  std::array<std::uint32_t, 3> group = {1, 1, 1};
  for (auto [size, expr] : llvm::zip(group, kernel.group))
    size = g.requireInteger(g.evaluateConstant(*expr), "a group's size", 1, kMaxGroupSize);
  if (std::uint64_t total = std::uint64_t(group[0]) * group[1] * group[2]; total > kMaxGroupSize)
    g.fail(kernel.group.front()->position, "a group of " + Twine(total) +
                                               " work-items is larger than the limit of " +
                                               Twine(kMaxGroupSize));
  return group;
}

static void describeLaunch(Generator &g, const Decl &kernel, Signature &signature) {
  for (const Expr *size : kernel.grid)
    signature.grid.push_back(translateLaunchExpr(g, *size, /*isCondition=*/false));
  for (const Expr *condition : kernel.requirements)
    signature.requirements.push_back(
        {translateLaunchExpr(g, *condition, /*isCondition=*/true), oneLine(*condition)});
  auto output = llvm::find_if(signature.parameters, [](const Parameter &parameter) {
    return parameter.kind == Parameter::Kind::MutableBuffer;
  });
  if (kernel.isRecipe) {
    signature.grid.push_back({"const", 1});
  } else if (kernel.grid.empty() && kernel.group.empty() && output != signature.parameters.end()) {
    signature.grid.push_back({"len", output - signature.parameters.begin()});
    signature.impliedGrid.emplace();
  }
}

void Generator::emitKernel(const Decl &decl, const KernelRequest &request) {
  const Capabilities *target = capabilities;
  llvm::SaveAndRestore<const Capabilities *> forEveryDevice(capabilities, nullptr);
  Operands generics = requestedGenerics(decl, request);
  Activation activation(*this, decl, /*isInlined=*/false);
  for (auto [parameter, argument] : llvm::zip(decl.generics, generics))
    bindGeneric(parameter, argument);

  Signature signature{.name = decl.name.str(), .instance = frame->instanceName()};
  signature.mode = frame->mode == kc::Mode::fast    ? FloatMode::Fast
                   : frame->mode == kc::Mode::exact ? FloatMode::Exact
                                                    : FloatMode::Precise;
  SmallVector<Type> parameterTypes;
  bool isValid = true;
  for (const Binding &parameter : decl.parameters)
    isValid &= recover([&] { parameterTypes.push_back(evaluateType(*parameter.type)); });
  if (!isValid)
    throw Failure();

  moveTo(decl.position);
  mlir::OpBuilder::InsertionGuard guard(builder);
  builder.setInsertionPointToEnd(module.getBody());
  auto kernel = builder.make<kc::KernelOp>(
      decl.name, kc::SignatureAttr::get(builder.getContext(), {}), nullptr);
  mlir::Block *body = &kernel.getRegion().emplaceBlock();
  Redirection redirection(
      *this, decl.group.empty() ? Routine::Kind::FreeKernel : Routine::Kind::GroupKernel, body);
  for (auto [parameter, type] : llvm::zip(decl.parameters, parameterTypes)) {
    declareParameter(parameter, type);
    step(type->isBuffer() ? type->element->nestedFields : type->nestedFields);
    Parameter::Kind kind = !type->isBuffer() ? Parameter::Kind::Value
                           : type->isMutable ? Parameter::Kind::MutableBuffer
                                             : Parameter::Kind::Buffer;
    signature.parameters.push_back(
        {parameter.name.str(), kind, (type->isBuffer() ? type->element : type)->toDataType()});
  }
  if (!decl.group.empty()) {
    std::array<std::uint32_t, 3> group = evaluateGroup(*this, decl);
    signature.group = group;
    routine.groupSize = group[0] * group[1] * group[2];
  }
  isValid = recover([&] { describeLaunch(*this, decl, signature); });
  capabilities = target;
  if (decl.isRecipe)
    emitRecipe(*this);
  else
    emitBody();
  if (!isValid || isOnlyChecking)
    return;
  kernel.setSignatureAttr(kc::SignatureAttr::get(builder.getContext(), signature));
  tidy(*body);
}

static void checkFunction(Generator &g, const Decl &decl) {
  Generator::Activation activation(g, decl, /*isInlined=*/false);
  if (decl.isNoInline) {
    g.outline();
    return;
  }
  mlir::OwningOpRef function =
      Builder(g.builder.getContext(), g.builder.loc).make<kc::FuncOp>(decl.name);
  Generator::Redirection redirection(g, Routine::Kind::Unknown,
                                     &function->getRegion().emplaceBlock());
  g.frame->resultType = decl.type ? g.evaluateType(*decl.type) : nullptr;
  SmallVector<Type> types;
  for (const Binding &parameter : decl.parameters)
    types.push_back(g.evaluateType(*parameter.type));
  for (auto [parameter, type] : llvm::zip(decl.parameters, types))
    g.declareParameter(parameter, type);
  g.emitBody();
}

void Generator::checkUnusedDeclarations(kc::Mode mode) {
  llvm::SaveAndRestore onlyChecking(isOnlyChecking, true);
  llvm::SaveAndRestore elsewhere(module, *scratchModule);
  // What the user did not ask for has a budget of its own, and may be left unchecked.
  llvm::SaveAndRestore quiet(reportsLimits, false);
  steps = 0;
  outlined.clear();
  topLevel.mode = mode;
  for (const Decl *decl : unit.syntax.front().declarations) {
    if (!decl->generics.empty() || checked.contains(decl))
      continue;
    recover([&] {
      if (decl->kind == Decl::Kind::Kernel)
        emitKernel(*decl, {});
      else if (decl->kind == Decl::Kind::Function)
        checkFunction(*this, *decl);
      else
        resolve(*decl);
    });
  }
}

} // namespace kernelc::frontend
