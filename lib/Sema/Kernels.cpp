#include "Kernels.h"

#include "Calls.h"
#include "Constants.h"
#include "Conversions.h"
#include "Expressions.h"
#include "Generics.h"
#include "Grids.h"
#include "LaunchExpressions.h"
#include "Statements.h"

namespace kernelc::sema {

const Decl &findKernel(Context &c, const KernelRequest &request) {
  const Declarations &declarations = c.source.declarations();
  if (request.step)
    return *declarations.lookup(request.kernel, request.step->file).front();
  if (const Decl *kernel = declarations.find(request.kernel, Decl::Kind::Kernel))
    return *kernel;
  c.fail({}, "there is no kernel '" + request.kernel + "'");
}

static Operands genericsAt(Context &c, const RecipeStep &step) {
  llvm::SaveAndRestore setting(c.setting, {.mode = step.mode, .capabilities = &step.device});
  // The recipe has had its own warnings, and has its own budget.
  llvm::SaveAndRestore quiet(c.reporter.wantsWarnings, false);
  llvm::SaveAndRestore budget(c.budget.steps);
  // A constant may ask `has(…)`, and the kernel may be meant for another device than the plan was.
  llvm::SaveAndRestore constants(c.globals.values);
  return checkKernel(c, findKernel(c, step.recipe), step.recipe)
      .recipe.launches[step.index]
      .generics;
}

Operands requestedGenerics(Context &c, const Decl &kernel, const KernelRequest &request) {
  if (kernel.generics.empty())
    return {};
  if (request.step)
    return genericsAt(c, *request.step);
  c.here = kernel.range;
  Operands generics;
  for (const Binding &generic : kernel.generics)
    generics.push_back(c.globals.definitionOf(generic.name, generic.range).value_or(Operand()));

  // Deduction looks only at the arguments' types.
  Operands arguments;
  for (auto [given, parameter] : llvm::zip(request.argumentTypes, kernel.parameters)) {
    Operand &argument = arguments.emplace_back();
    if (!given)
      continue;
    Expr::Kind pattern = parameter.type->kind;
    bool isBuffer = c.isTensorType(*parameter.type) || pattern == Expr::Kind::BufferType ||
                    pattern == Expr::Kind::MutableBufferType;
    Type type = checkedSize(c, c.types.from(*given), parameter.range);
    argument = {.kind = Operand::Kind::Place,
                .type = isBuffer ? c.types.buffer(type, false) : type};
  }
  deduce(c, kernel, arguments, generics);
  return generics;
}

static FunctionType evaluateParameters(Context &c, const Decl &kernel) {
  FunctionType type;
  bool isValid = true;
  for (const Binding &parameter : kernel.parameters)
    isValid &=
        c.reporter.recover([&] { type.parameters.push_back(evaluateType(c, *parameter.type)); });
  if (!isValid)
    throw Failure();
  return type;
}

static void pack(const Node &constant, std::uint64_t offset, std::vector<std::uint32_t> &words) {
  for (auto [index, part] : llvm::enumerate(constant.operands))
    pack(*part, offset + constant.type->partOffset(index), words);
  for (std::uint64_t lane : constant.lanes) {
    words[offset / 32] |= lane << offset % 32;
    if (constant.type->laneBits() == 64)
      words[offset / 32 + 1] = lane >> 32;
    offset += constant.type->laneBits();
  }
}

static Parameter describe(Context &c, const Binding &parameter, Type type) {
  if (type->isMatrix())
    c.fail(parameter.type->range, "a launch cannot pass " + quoted(type) + "; take a buffer");
  if (type->isTensor() && !c.isTensorType(*parameter.type))
    c.fail(parameter.type->range, "write out the type of a kernel's tensor, as " + quoted(type));
  Type data = type->isView() ? type->element : type;
  if (data->hasTuple)
    c.fail(parameter.type->range, "a launch cannot pass a tuple; declare a struct");
  c.step(data->nestedFields);
  Parameter::Kind kind = !type->isView()   ? Parameter::Kind::Value
                         : type->isMutable ? Parameter::Kind::MutableBuffer
                                           : Parameter::Kind::Buffer;
  Parameter described{parameter.name.str(), kind, data->toDataType()};
  for (auto [size, syntax] : llvm::zip(type->sizes, parameter.type->operands))
    described.shape.push_back({size == 0 ? syntax->name.str() : "", size});
  if (const Expr *syntax = parameter.defaultValue) {
    if (type->isView())
      c.fail(syntax->range, "only a value can have a default, not " + quoted(type));
    Operand value = asConstant(c, [&] {
      return coerce(c, checkValue(c, *syntax), type, "the default of '" + parameter.name + "'");
    });
    c.step(type->leaves / 8);
    described.defaultValue.resize(llvm::divideCeil(type->bits, 32));
    pack(*value.node, 0, described.defaultValue);
  }
  return described;
}

static std::array<std::uint32_t, 3> evaluateGroup(Context &c, const Decl &kernel) {
  std::array<std::uint32_t, 3> group = {1, 1, 1};
  for (auto [size, expr] : llvm::zip(group, kernel.group))
    size = requireInteger(c, evaluateConstant(c, *expr), "a group's size", {1, kMaxGroupSize});
  if (std::uint64_t total = std::uint64_t(group[0]) * group[1] * group[2]; total > kMaxGroupSize)
    c.fail(kernel.group.front()->range, "a group of " + Twine(total) +
                                            " work-items is larger than the limit of " +
                                            Twine(kMaxGroupSize));
  return group;
}

static void describeLaunch(Context &c, Instance &instance, Signature &signature) {
  checkGrid(c, instance, signature);
  for (const Expr *condition : instance.decl->requirements)
    signature.requirements.push_back(
        {translateLaunchExpr(c, *condition, /*isCondition=*/true), oneLine(*condition)});
}

KernelOrRecipe checkKernel(Context &c, const Decl &decl, const KernelRequest &request) {
  const Capabilities *device = c.setting.capabilities;
  llvm::SaveAndRestore<const Capabilities *> forEveryDevice(c.setting.capabilities, nullptr);
  Operands generics = requestedGenerics(c, decl, request);
  auto depth = c.budget.call(decl.range);
  Frame frame{.decl = &decl, .caller = c.frame};
  Context::Entry inKernel(c, frame);
  bindGenerics(c, generics);
  FunctionType type = evaluateParameters(c, decl);

  Instance &instance = beginInstance(c, type);
  KernelOrRecipe result{{&instance}};
  Signature &signature = result.kernel.signature;
  signature.name = decl.name;
  signature.instance = instance.name.empty() ? signature.name : instance.name;
  signature.mode = instance.mode;
  for (auto [parameter, given] : llvm::zip(decl.parameters, type.parameters))
    signature.parameters.push_back(describe(c, parameter, given));

  c.setting.routine =
      decl.group.empty() ? Setting::Routine::FreeKernel : Setting::Routine::GroupKernel;
  c.setting.askedMode = instance.mode;
  if (!decl.group.empty()) {
    std::array<std::uint32_t, 3> group = evaluateGroup(c, decl);
    signature.group = group;
    c.setting.groupSize = group[0] * group[1] * group[2];
  }
  bool isValid = c.reporter.recover([&] { describeLaunch(c, instance, signature); });
  c.setting.capabilities = device;
  if (decl.isRecipe)
    result.recipe = translateRecipe(c);
  else
    checkBody(c, instance);
  if (!isValid)
    throw Failure();
  return result;
}

} // namespace kernelc::sema
