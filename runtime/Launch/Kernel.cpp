#include "Kernel.h"

#include "ABI/Names.h"
#include "Buffer.h"
#include "kernelc/ABI/Bundle.h"
#include "kernelc/ABI/Spelling.h"

#include <algorithm>

using namespace kernelc;

namespace {

/// What one argument says about its parameter's type.
struct Hint {
  const kc_type *type = nullptr;
  /// A number's: it counts only if the other arguments leave a generic parameter open.
  bool isWeak = false;

  bool operator==(const Hint &) const = default;
};

Hint hintOf(const kc_argument &argument) {
  static const kc_type *const kI32 = intern({.scalar = Scalar::I32});
  static const kc_type *const kU32 = intern({.scalar = Scalar::U32});
  static const kc_type *const kF32 = intern({.scalar = Scalar::F32});
  switch (argument.kind) {
  case KC_ARGUMENT_BUFFER:
    return {argument.as.buffer ? argument.as.buffer->type : nullptr};
  case KC_ARGUMENT_INT:
    return {argument.type ? argument.type : kI32, true};
  case KC_ARGUMENT_UINT:
    return {argument.type ? argument.type : kU32, true};
  case KC_ARGUMENT_FLOAT:
    return {argument.type ? argument.type : kF32, true};
  case KC_ARGUMENT_DEFAULT:
    return {};
  default:
    return {argument.type};
  }
}

bool isSameForKernels(const Options &a, const Options &b) {
  return a.definitions == b.definitions && a.mode == b.mode && a.remarks == b.remarks &&
         a.messages == b.messages;
}

/// Adds the code of `instance` for one target, with that of the parts which its plans launch.
void addVariants(Program &program, const Instance &instance, const std::string &target,
                 const Options &options, const Profiles &wanted) {
  BundledCode code = instance.codeFor(target, options, wanted);
  std::ranges::move(code.variants, std::back_inserter(program.variants));
  for (const auto &[name, takers] : code.parts) {
    std::shared_ptr<const Instance> part = instance.part(name);
    auto known = std::ranges::find_if(
        program.parts, [&](const Program &other) { return other.signature.instance == name; });
    if (known == program.parts.end())
      known = program.parts.insert(known, {part->signature, part->inPlace});
    addVariants(*known, *part, target, options, takers);
  }
}

} // namespace

struct kc_kernel::Part {
  KernelInfo info;
  std::unique_ptr<kc_kernel> kernel;
};

struct kc_kernel::Deduction {
  std::vector<Hint> hints;
  kc_kernel *result;
  const Deduction *next;
};

kc_kernel::kc_kernel(kc_module &module, const KernelInfo &info, Options options,
                     std::shared_ptr<const Instance> known)
    : module(module), info(info), options(std::move(options)), instance(std::move(known)) {
  for (const KernelInfo::Parameter &parameter : info.parameters) {
    std::vector<const char *> &dimensions = dimensionNames.emplace_back();
    for (const std::string &dimension : parameter.shape)
      dimensions.push_back(dimension.c_str());
    bool hasDefault = !parameter.defaultValue.empty();
    parameters.push_back({parameter.name.c_str(), static_cast<kc_parameter_kind>(parameter.kind),
                          parameter.type ? intern(*parameter.type) : nullptr,
                          parameter.declared.c_str(), parameter.declaredLanes,
                          static_cast<std::uint32_t>(dimensions.size()), dimensions.data(),
                          hasDefault ? parameter.defaultValue.c_str() : nullptr});
    if (!hasDefault)
      neededArguments = parameters.size();
  }
  for (const KernelInfo::Generic &generic : info.generics) {
    auto given = this->options.definitions.find(generic.name);
    bool isGiven = given != this->options.definitions.end() && given->second != "_";
    generics.push_back({generic.name.c_str(),
                        generic.defaultValue.empty() ? nullptr : generic.defaultValue.c_str(),
                        isGiven ? given->second.c_str() : nullptr});
  }
  if (!instance)
    return;

  const Signature &signature = instance->signature;
  auto isAlike = [](const Parameter &own, const kc_parameter &declared) {
    return own.shape.size() == declared.rank && own.defaultValue.empty() == !declared.default_value;
  };
  if (!std::ranges::equal(signature.parameters, parameters, isAlike))
    fail(KC_ERROR_INTERNAL, "'{}' does not have its kernel's parameters", {name()});
  static std::atomic<std::uint64_t> lastId = 0;
  id = ++lastId;
  lifetime = std::make_shared<char>();
  layOutParameters();
  for (const LaunchExpr &size : signature.grid)
    grid.emplace_back(size, signature.parameters);
  if (signature.impliedGrid)
    for (const ImpliedGrid::Buffer &buffer : signature.impliedGrid->buffers)
      gridLimits.emplace_back(buffer.limit.value_or(LaunchExpr{LaunchOp::Const, UINT32_MAX}),
                              signature.parameters);
  for (const Requirement &requirement : signature.requirements)
    requirements.emplace_back(requirement.condition, signature.parameters);
  if (signature.isGridFixed && !grid.empty() && signature.grid[0].op == LaunchOp::Size &&
      parameters[signature.grid[0].value].rank)
    gridTensor = signature.grid[0].value;
}

void kc_kernel::layOutParameters() {
  const Signature &signature = instance->signature;
  std::map<std::string_view, DimensionOf> firstUses;
  valueOffsets.push_back(0);
  for (std::uint32_t i = 0; i < parameters.size(); ++i) {
    const Parameter &parameter = signature.parameters[i];
    parameters[i].type = intern(parameter.type);
    std::uint64_t end = valueOffsets.back();
    if (!parameter.isBuffer())
      end += divideUp(parameters[i].type->bits, 32);
    else if (parameter.isTensor())
      end += ShapeWords::kCount;
    if (end > 1 << 24)
      fail(KC_ERROR_UNSUPPORTED, "the values that '{}' takes are over 64 MiB", {name()});
    valueOffsets.push_back(end);

    for (std::uint32_t d = 0; d < parameter.shape.size(); ++d) {
      if (parameter.shape[d].name.empty())
        dimensionNames[i][d] = fixedSizes.emplace_front(toString(parameter.shape[d].size)).c_str();
      auto [first, isNew] = firstUses.try_emplace(parameter.shape[d].name, i, d);
      if (!isNew && !first->first.empty())
        equalSizes.push_back({DimensionOf{i, d}, first->second});
    }
  }
}

kc_kernel::~kc_kernel() {
  for (const Deduction *deduction = deductions; deduction;)
    delete std::exchange(deduction, deduction->next);
}

kc_kernel &kc_kernel::part(const std::string &partName) const {
  ForkBarrier compiling;
  std::scoped_lock lock(mutex);
  for (const std::unique_ptr<Part> &known : parts)
    if (known->kernel->name() == partName)
      return *known->kernel;
  std::shared_ptr<const Instance> found = instance->part(partName);
  auto made = std::make_unique<Part>(describeKernel(found->signature));
  made->kernel = std::make_unique<kc_kernel>(module, made->info, options, found);
  return *parts.emplace_back(std::move(made))->kernel;
}

kc_kernel &kc_kernel::candidate(const Definitions &constants) const {
  if (!module.source->tunings())
    fail(KC_ERROR_USAGE, "'{}' is not source, so its constants are fixed", {module.name});
  ForkBarrier compiling;
  std::scoped_lock lock(mutex);
  if (auto known = candidates.find(constants); known != candidates.end())
    return *known->second;

  Options changed = options;
  for (const auto &[constant, value] : constants) {
    if (!std::ranges::count(info.generics, constant, &KernelInfo::Generic::name) &&
        !module.source->hasConstant(constant))
      fail(KC_ERROR_USAGE, "'{}' is neither a generic parameter of '{}' nor a top-level constant",
           {constant, info.name});
    if (auto given = options.definitions.find(constant);
        given != options.definitions.end() && given->second != "_")
      fail(KC_ERROR_USAGE, "'{}' is already given, as {}", {constant, given->second});
    changed.definitions[constant] = value;
  }
  std::vector<const DataType *> types;
  for (const kc_parameter &parameter : parameters)
    types.push_back(&parameter.type->data);
  auto made = std::make_unique<kc_kernel>(
      module, info, changed,
      constants.empty() ? instance : module.source->instantiate(info, changed, types));
  // A candidate takes the arguments as they were checked for this kernel.
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    const Parameter &before = instance->signature.parameters[i];
    const Parameter &after = made->instance->signature.parameters[i];
    auto refuse = [&](const std::string &from, const std::string &to) {
      fail(KC_ERROR_ARGUMENT, "parameter '{}' would change from {} to {}", {before.name, from, to});
    };
    if (before.type != after.type)
      refuse(before.type.str(), after.type.str());
    if (before.shape != after.shape)
      refuse(spellShape(before), spellShape(after));
    if (before.defaultValue != after.defaultValue)
      refuse("a default of " + spellValue(before.type, before.defaultValue.data()),
             spellValue(after.type, after.defaultValue.data()));
  }
  return *(candidates[constants] = std::move(made));
}

void kc_kernel::checkArgumentCount(std::size_t count) const {
  if (count >= neededArguments && count <= parameters.size())
    return;
  std::string names;
  for (const kc_parameter &parameter : parameters) {
    appendItem(names, parameter.name);
    if (parameter.default_value)
      names += format(" = {}", {parameter.default_value});
  }
  std::string fewest =
      neededArguments < parameters.size() ? format("{} to ", {neededArguments}) : "";
  fail(KC_ERROR_ARGUMENT, "'{}' takes {}{} argument{} ({}), but was given {}",
       {name(), fewest, parameters.size(), parameters.size() == 1 && fewest.empty() ? "" : "s",
        names, count});
}

Specialization kc_kernel::usualLaunch() const {
  std::size_t tensors = std::ranges::count_if(instance->signature.parameters, &Parameter::isTensor);
  return {
      .aligned = true, .forms = std::vector(tensors, TensorForm::Dense), .isSmall = tensors != 0};
}

std::vector<const DataType *> kc_kernel::genericTypes(std::span<const kc_type *const> types) const {
  std::vector<const DataType *> known(parameters.size());
  for (std::size_t i = 0; i < types.size(); ++i)
    known[i] = types[i] && !parameters[i].type ? &types[i]->data : nullptr;
  return known;
}

kc_kernel &kc_kernel::instantiate(std::span<const kc_type *const> types) {
  std::shared_ptr<const Instance> found =
      module.source->instantiate(info, options, genericTypes(types));
  for (const std::unique_ptr<kc_kernel> &kernel : instances)
    if (kernel->name() == found->signature.instance &&
        kernel->instance->signature.mode == found->signature.mode)
      return *kernel;
  instances.push_back(std::make_unique<kc_kernel>(module, info, options, found));
  instances.back()->isTunable = module.source->tunings();
  return *instances.back();
}

kc_kernel &kc_kernel::specialize(std::span<const kc_type *const> types) {
  if (instance)
    return *this;
  std::vector<kc_argument> arguments(parameters.size(), {.kind = KC_ARGUMENT_BYTES});
  for (std::size_t i = 0; i < types.size(); ++i)
    arguments[i].type = types[i];
  return specializeFor(arguments);
}

kc_kernel &kc_kernel::specializeFor(std::span<const kc_argument> arguments) {
  if (instance)
    return *this;
  for (const Deduction *known = deductions.load(std::memory_order_acquire); known;
       known = known->next) {
    std::size_t i = 0;
    while (i < parameters.size() &&
           (parameters[i].type || known->hints[i] == hintOf(argumentAt(arguments, i))))
      ++i;
    if (i == parameters.size())
      return *known->result;
  }
  return deduce(arguments);
}

kc_kernel &kc_kernel::deduce(std::span<const kc_argument> arguments) {
  ForkBarrier compiling;
  std::scoped_lock lock(mutex);
  std::vector<Hint> hints;
  std::vector<const kc_type *> types;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    hints.push_back(hintOf(argumentAt(arguments, i)));
    types.push_back(hints.back().isWeak ? nullptr : hints.back().type);
  }

  // While that is not enough, let one more number speak for a type that nothing else has.
  auto addWeakHint = [&] {
    for (std::size_t i = 0; i < hints.size(); ++i) {
      bool isOpen = hints[i].isWeak && !parameters[i].type;
      for (std::size_t j = 0; j < hints.size(); ++j)
        isOpen &= !types[j] || info.parameters[j].declared != info.parameters[i].declared;
      if (!isOpen)
        continue;
      types[i] = hints[i].type;
      if (module.source->offers(info, options, genericTypes(types)))
        return true;
      types[i] = nullptr;
    }
    return false;
  };
  kc_kernel *result = nullptr;
  while (!result) {
    try {
      result = &instantiate(types);
    } catch (const Error &) {
      if (!addWeakHint())
        throw;
    }
  }
  deductions.store(new Deduction{std::move(hints), result, deductions}, std::memory_order_release);
  return *result;
}

kc_module::kc_module(std::string_view contents, std::string moduleName, Options moduleOptions)
    : name(std::move(moduleName)), options(std::move(moduleOptions)),
      isBundle(Bundle::isBundle(contents) || name.ends_with(".kcb")) {
  ForkBarrier compiling;
  if (isBundle)
    source = makeBundleModule(Bundle::read(contents, name), name);
  else if (const Compiler *compiler = linkedCompiler())
    source = compiler->load(contents, name, options);
  else
    fail(KC_ERROR_UNSUPPORTED, "'{}' is not a bundle, and source needs the compiler, libkernelc",
         {name});
}

const KernelInfo &kc_module::findInfo(std::string_view kernel) const {
  for (const KernelInfo &info : source->kernels)
    if (info.name == kernel || (kernel.empty() && source->kernels.size() == 1))
      return info;
  std::string present;
  for (const KernelInfo &info : source->kernels)
    appendItem(present, info.name);
  if (present.empty())
    fail(KC_ERROR_ARGUMENT, "'{}' has no kernels", {name});
  if (kernel.empty())
    fail(KC_ERROR_ARGUMENT, "'{}' has several kernels; name one of: {}", {name, present});
  fail(KC_ERROR_ARGUMENT, "'{}' has no kernel '{}'; it has: {}", {name, kernel, present});
}

kc_kernel &kc_module::findKernel(std::string_view spelling, Options base,
                                 const Options *overrides) {
  const KernelInfo &info = findInfo(spelling.substr(0, spelling.find('<')));

  Options merged = std::move(base);
  if (overrides) {
    for (const auto &[generic, value] : overrides->definitions)
      merged.definitions[generic] = value;
    if (overrides->mode)
      merged.mode = overrides->mode;
    merged.remarks |= overrides->remarks;
    if (overrides->messages.isSet())
      merged.messages = overrides->messages;
  }
  if (spelling.find('<') != std::string_view::npos && !spelling.ends_with('>'))
    fail(KC_ERROR_ARGUMENT, "'{}' lacks its closing '>'", {spelling});
  std::vector<std::string> arguments = genericArgumentsOf(spelling);
  if (arguments.size() > info.generics.size())
    fail(KC_ERROR_ARGUMENT, "'{}' gives {} generic arguments, but '{}' takes {}",
         {spelling, arguments.size(), info.name, info.generics.size()});

  for (std::size_t i = 0; i < arguments.size(); ++i)
    if (arguments[i] != "_")
      merged.definitions[info.generics[i].name] = arguments[i];

  ForkBarrier compiling;
  std::scoped_lock lock(mutex);
  for (auto [known, end] = kernels.equal_range(&info); known != end; ++known)
    if (isSameForKernels(known->second.options, merged))
      return known->second;
  return kernels
      .emplace(std::piecewise_construct, std::tuple(&info),
               std::forward_as_tuple(*this, info, std::move(merged)))
      ->second;
}

void kernelc::checkTarget(std::string_view target) {
  const Compiler *compiler = linkedCompiler();
  if (!compiler || std::ranges::count(compiler->targets, target))
    return;
  std::string known;
  for (const std::string &name : compiler->targets)
    appendItem(known, name);
  fail(KC_ERROR_USAGE, "unknown target '{}'; the targets are: {}", {target, known});
}

std::string kernelc::buildBundle(std::span<const Kernel *const> kernels, std::string_view targets,
                                 const Options &options) {
  std::vector<std::string> names;
  for (std::string &target : splitList(targets)) {
    checkTarget(target);
    if (!std::ranges::count(names, target))
      names.push_back(std::move(target));
  }
  if (names.empty())
    fail(KC_ERROR_USAGE, "a bundle needs at least one target");

  ForkBarrier compiling;
  Bundle bundle;
  std::vector<const KernelInfo *> origins;
  for (const Kernel *kernel : kernels) {
    auto origin = std::ranges::find(origins, kernel->info.name, &KernelInfo::name);
    std::size_t index = origin - origins.begin();
    if (origin == origins.end()) {
      origins.push_back(&kernel->info);
      bundle.kernels.push_back({kernel->info});
    } else if (*origin != &kernel->info) {
      fail(KC_ERROR_ARGUMENT, "two modules have a kernel named '{}'", {kernel->info.name});
    }

    const Instance &instance = *kernel->instance;
    std::vector<Program> &programs = bundle.kernels[index].instances;
    if (std::ranges::any_of(programs, [&](const Program &other) {
          return other.signature.instance == instance.signature.instance &&
                 other.signature.mode == instance.signature.mode;
        }))
      continue;
    programs.push_back({instance.signature, instance.inPlace});
    for (const std::string &target : names)
      addVariants(programs.back(), instance, target, options, {});
  }
  return bundle.write();
}
