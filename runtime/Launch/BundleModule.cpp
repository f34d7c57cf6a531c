// A loaded bundle: chooses an instance from argument types, and a variant from capabilities.

#include "kernelc/ABI/Bundle.h"

#include "ABI/Names.h"

#include <algorithm>

namespace kernelc {
namespace {

/// The driver compiles PTX for any later architecture, except what has a suffix, like "sm_90a".
/// Other targets say all that they need in their features.
bool archRuns(const std::string &code, const std::string &device) {
  unsigned needed = computeCapabilityOf(code);
  if (!needed)
    return true;
  unsigned present = computeCapabilityOf(device);
  return code.back() > '9' ? needed == present : needed <= present;
}

/// Empty if the device can run the variant.
std::string whyNot(const Variant &variant, const Capabilities &device) {
  if (!archRuns(variant.arch, device.arch))
    return format("it is for {}, and the device is {}", {variant.arch, device.arch});
  // No device reports a capability that this release does not know.
  for (const std::string &name : variant.features)
    if (std::optional<Capability> needed = findCapability(name); !needed || !device.has(*needed))
      return format("it needs '{}', which the device lacks", {name});
  const Layout &layout = variant.layout;
  const Limits &limits = device.limits;
  if (layout.bindings.size() > limits.buffers)
    return format("it binds {} buffers, and the limit is {}",
                  {layout.bindings.size(), limits.buffers});
  if (layout.threads > limits.groupSize)
    return format("its groups have {} work-items, and the limit is {}",
                  {layout.threads, limits.groupSize});
  // Elsewhere sharedBytes counts ordinary memory.
  bool isGPU = device.target != "cpu" && device.target != "wasm" && device.target != "ref";
  if (isGPU && layout.sharedBytes > limits.sharedBytes)
    return format("it needs {} bytes of shared memory, and the limit is {}",
                  {layout.sharedBytes, limits.sharedBytes});
  return {};
}

bool suitsForms(const Specialization &assumed, const Specialization &launch) {
  for (std::size_t i = 0; i < assumed.forms.size(); ++i) {
    TensorForm form = assumed.forms[i];
    TensorForm given = i < launch.forms.size() ? launch.forms[i] : TensorForm::Any;
    if (form != TensorForm::Any && form != given &&
        !(form == TensorForm::Rows && given == TensorForm::Dense))
      return false;
  }
  return true;
}

class BundleInstance final : public Instance {
public:
  BundleInstance(Program program, std::string bundleName)
      : variants(std::move(program.variants)), bundleName(std::move(bundleName)) {
    signature = std::move(program.signature);
    inPlace = std::move(program.inPlace);
    for (Program &part : program.parts) {
      auto instance = std::make_shared<BundleInstance>(std::move(part), this->bundleName);
      // Of two with one name, the first is the one that the steps were checked against.
      parts.try_emplace(instance->signature.instance, instance);
    }
  }

  Variant variantFor(const Capabilities &device, const Specialization &launch) const override {
    requireTarget(device.target);
    const Variant *withoutAliases = nullptr;
    std::string reason = "it needs other arguments";
    for (const Variant &variant : variants) {
      const Specialization &assumed = variant.specialization;
      if (variant.target != device.target || (assumed.aligned && !launch.aligned) ||
          !suitsForms(assumed, launch))
        continue;
      if (assumed.isSmall && !launch.isSmall)
        reason = "a tensor spans 2^32 elements or more, and it is for smaller ones";
      else if (std::string problem = whyNot(variant, device); !problem.empty())
        reason = problem;
      else if (std::string refusal = whyNotSteps(variant, device); !refusal.empty())
        reason = refusal;
      else if (std::ranges::is_permutation(assumed.aliases, launch.aliases))
        return variant;
      else if (assumed.aliases.empty() && !withoutAliases)
        withoutAliases = &variant;
    }
    if (!withoutAliases)
      fail(KC_ERROR_UNSUPPORTED, "the {} code for '{}' in bundle '{}' cannot run here: {}",
           {device.target, signature.instance, bundleName, reason});
    return *withoutAliases;
  }

  BundledCode codeFor(std::string_view target, const Options &,
                      const Profiles &wanted) const override {
    requireTarget(target);
    BundledCode code;
    for (const Variant &variant : variants)
      if (variant.target == target)
        code.addParts(code.variants.emplace_back(variant), wanted);
    return code;
  }

  std::string emit(std::string_view, kc_output, const Options &) const override {
    refuseToCompile();
  }

  std::optional<Plan> planFor(std::string_view, const Options &) const override {
    refuseToCompile();
  }

  Behavior behaviorOn(const Capabilities &) const override {
    fail(KC_ERROR_UNSUPPORTED, "bundle '{}' does not record which arithmetic '{}' uses",
         {bundleName, signature.instance});
  }

  std::shared_ptr<const Instance> part(const std::string &name) const override {
    return parts.at(name);
  }

private:
  [[noreturn]] void refuseToCompile() const {
    fail(KC_ERROR_ARGUMENT, "'{}' is a bundle, and only source or IR can be compiled",
         {bundleName});
  }

  /// Empty if the device can run every step of the variant.
  std::string whyNotSteps(const Variant &variant, const Capabilities &device) const {
    if (!variant.plan)
      return {};
    try {
      for (const Plan::Step &step : variant.plan->steps)
        if (!step.loop)
          (void)part(step.part)->variantFor(device, {.isSmall = true});
    } catch (const Error &error) {
      return error.what();
    }
    return {};
  }

  void requireTarget(std::string_view target) const {
    std::set<std::string_view> targets;
    for (const Variant &variant : variants)
      targets.insert(variant.target);
    if (targets.contains(target))
      return;
    std::string present;
    for (std::string_view name : targets)
      appendItem(present, name);
    fail(KC_ERROR_UNSUPPORTED, "bundle '{}' has no {} code for '{}'; its targets are: {}",
         {bundleName, target, signature.instance, present});
  }

  std::vector<Variant> variants;
  std::string bundleName;
  std::map<std::string, std::shared_ptr<const Instance>> parts;
};

bool isSameArgument(const std::string &a, const std::string &b) {
  if (a == b)
    return true;
  std::optional<DataType> type = DataType::parse(a);
  return type && type == DataType::parse(b);
}

/// How well an instance answers a request: 0 if not at all, and higher is better.
unsigned score(const KernelInfo &kernel, const Signature &signature, const Options &options,
               std::span<const DataType *const> types) {
  for (std::size_t i = 0; i < types.size(); ++i)
    if (types[i] && !kernel.parameters[i].type && *types[i] != signature.parameters[i].type)
      return 0;
  // A stricter mode keeps every promise of a weaker one.
  if (options.mode && signature.mode < *options.mode)
    return 0;

  unsigned defaults = 0;
  std::vector<std::string> arguments = genericArgumentsOf(signature.instance);
  for (std::size_t i = 0; i < std::min(arguments.size(), kernel.generics.size()); ++i) {
    auto given = options.definitions.find(kernel.generics[i].name);
    if (given != options.definitions.end() && !isSameArgument(given->second, arguments[i]))
      return 0;
    defaults += isSameArgument(kernel.generics[i].defaultValue, arguments[i]);
  }
  bool isAskedMode = signature.mode == options.mode.value_or(FloatMode::Precise);
  return 1 + defaults + (isAskedMode ? kernel.generics.size() + 1 : 0);
}

std::string describeRequest(const KernelInfo &kernel, const Options &options,
                            std::span<const DataType *const> types) {
  std::string request;
  for (const KernelInfo::Generic &generic : kernel.generics)
    if (auto given = options.definitions.find(generic.name); given != options.definitions.end())
      appendItem(request, format("{} = {}", {generic.name, given->second}));
  for (std::size_t i = 0; i < types.size(); ++i)
    if (types[i] && !kernel.parameters[i].type)
      appendItem(request, format("{}: {}", {kernel.parameters[i].name, types[i]->str()}));
  if (options.mode)
    appendItem(request, format("mode {}", {nameOf(*options.mode)}));
  return request.empty() ? request : " with " + request;
}

class BundleModule final : public Module {
public:
  BundleModule(Bundle bundle, std::string bundleName) : name(std::move(bundleName)) {
    for (Bundle::Kernel &kernel : bundle.kernels) {
      kernels.push_back(std::move(kernel.info));
      instances.emplace_back();
      for (Program &program : kernel.instances)
        instances.back().push_back(std::make_shared<BundleInstance>(std::move(program), name));
    }
  }

  std::shared_ptr<const Instance>
  instantiate(const KernelInfo &kernel, const Options &options,
              std::span<const DataType *const> types) const override {
    std::shared_ptr<const Instance> best;
    unsigned bestScore = 0;
    bool isTied = false;
    std::string present;
    for (const std::shared_ptr<const Instance> &instance : instances[&kernel - kernels.data()]) {
      const Signature &signature = instance->signature;
      appendItem(present, signature.instance);
      if (options.mode || signature.mode != FloatMode::Precise)
        present += format(" ({})", {nameOf(signature.mode)});
      unsigned points = score(kernel, signature, options, types);
      if (points > bestScore) {
        best = instance;
        bestScore = points;
        isTied = false;
      } else if (best && points == bestScore) {
        isTied |= signature.instance != best->signature.instance;
      }
    }
    if (!best || isTied)
      fail(KC_ERROR_ARGUMENT, "bundle '{}' has {} instance of '{}'{}; it holds: {}",
           {name, best ? "more than one" : "no", kernel.name,
            describeRequest(kernel, options, types), present});
    return best;
  }

  bool offers(const KernelInfo &kernel, const Options &options,
              std::span<const DataType *const> types) const override {
    return std::ranges::any_of(instances[&kernel - kernels.data()], [&](const auto &instance) {
      return score(kernel, instance->signature, options, types) != 0;
    });
  }

private:
  std::string name;
  /// Those of each kernel.
  std::vector<std::vector<std::shared_ptr<const Instance>>> instances;
};

} // namespace

std::shared_ptr<const Module> makeBundleModule(Bundle bundle, std::string name) {
  return std::make_shared<BundleModule>(std::move(bundle), std::move(name));
}

} // namespace kernelc
