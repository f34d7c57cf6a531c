#include "Tuning.h"

#include "ABI/Names.h"
#include "Arguments.h"
#include "Kernel.h"

namespace kernelc {
namespace {

/// A trial costs several launches and a wait. A program with a few sizes has each tried at once.
/// One with many, or whose sizes keep changing, pays for a trial only now and then, and only at
/// sizes that have come back.
constexpr std::uint64_t kEagerTrials = 8, kLaunchesPerTrial = 1000;
constexpr std::size_t kMaxRememberedSizes = 4096;

/// Format 1 knows the standard sums by T alone. The parameters' types tell their S.
bool isSumType(std::string_view kernel, const KernelInfo::Generic &generic) {
  return (kernel == "reduce_sum" || kernel == "inclusive_scan" || kernel == "exclusive_scan") &&
         generic.name == "S" && generic.defaultValue == "compute<T>";
}

TuningKey keyOf(const Kernel &kernel, const Device &device) {
  const Signature &signature = kernel.instance->signature;
  const DeviceInfo &info = device.driver->info;
  TuningKey key{.kernel = signature.name,
                .mode = nameOf(signature.mode),
                .target = info.capabilities.target,
                .description = info.description,
                .arch = info.capabilities.arch};
  for (Feature hidden : device.options.without)
    key.without.emplace(infoOf(hidden).name);
  for (const kc_parameter &parameter : kernel.parameters)
    key.parameters.push_back(parameter.type->name);

  // Without the defaults, the key stays when a standard kernel changes one or gains a parameter.
  const std::vector<KernelInfo::Generic> &generics = kernel.info.generics;
  std::vector<std::string> arguments = genericArgumentsOf(signature.instance);
  for (std::size_t i = 0; i < std::min(arguments.size(), generics.size()); ++i)
    if (arguments[i] != generics[i].defaultValue && !isSumType(signature.name, generics[i]))
      key.arguments[generics[i].name] = arguments[i];
  for (const auto &[name, value] : kernel.options.definitions)
    if (value != "_" && kernel.module.source->hasConstant(name))
      key.arguments[name] = value;
  return key;
}

void remark(const Kernel &kernel, const std::string &text) {
  if (kernel.options.remarks)
    kernel.options.messages(KC_MESSAGE_REMARK, text);
}

Behavior behaviorOf(const Kernel &kernel, const Device &device) {
  return kernel.instance->behaviorOn(device.driver->info.capabilities);
}

/// Two orders of a sum can give the same bits on any amount of data, and other bits on the next.
void refuseIfExact(const Kernel &kernel, const Behavior &behavior) {
  if (kernel.instance->signature.mode == FloatMode::Exact || behavior.floatUse & KC_FLOAT_EXACT)
    fail(KC_ERROR_UNSUPPORTED,
         "'{}' computes in mode exact, and no test can show that other constants keep every bit",
         {kernel.name()});
}

} // namespace

std::shared_ptr<Winner> Winner::find(const Kernel &defaults, Device &device) {
  try {
    std::optional<TuningResult> result =
        defaults.module.source->tunings()->find(keyOf(defaults, device));
    if (!result)
      return nullptr;
    Behavior behavior = behaviorOf(defaults, device);
    refuseIfExact(defaults, behavior);
    Kernel &tuned = defaults.candidate(result->constants);
    device.codeFor(tuned, tuned.usualLaunch());
    Trial trial{Standard::acrossConstants(&defaults, behavior.floatUse, result->tolerance),
                behavior.trustsData || behaviorOf(tuned, device).trustsData};
    std::string list;
    for (const auto &[name, value] : result->constants)
      appendItem(list, format("{}={}", {name, value}), " ");
    remark(defaults, format("'{}' is tuned for {}: {}", {defaults.name(), device.name(), list}));
    return std::make_shared<Winner>(tuned, trial);
  } catch (const Error &error) {
    remarkUntuned(defaults, device, error.what());
    return nullptr;
  }
}

Winner::Winner(Kernel &kernel, Trial trial)
    : kernel(kernel), trial(trial), integerBits(kernel.valueOffsets.back()) {
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    if (kernel.parameters[i].kind != KC_PARAMETER_VALUE) {
      // A tensor's sizes and strides, which also decide its form.
      std::fill(integerBits.begin() + kernel.valueOffsets[i],
                integerBits.begin() + kernel.valueOffsets[i + 1], ~0U);
      continue;
    }
    for (const Leaf &leaf : leavesOf(kernel.parameters[i].type))
      for (std::uint64_t bit = leaf.bitOffset;
           leaf.type->isInteger() && bit < leaf.bitOffset + leaf.type->bits; ++bit)
        integerBits[kernel.valueOffsets[i] + bit / 32] |= 1U << bit % 32;
  }
}

void Winner::readSizes(const LaunchScratch &scratch) {
  sizes.clear();
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i)
    if (kernel.parameters[i].kind != KC_PARAMETER_VALUE) {
      sizes.push_back(scratch.facts[i].value);
      sizes.push_back(scratch.facts[i].startBit % 128);
      sizes.push_back(scratch.facts[i].shape.back());
    }
  for (std::size_t i = 0; i < integerBits.size(); ++i)
    sizes.push_back(scratch.values[i] & integerBits[i]);
  for (const auto &pair : scratch.specialization.aliases)
    sizes.insert(sizes.end(), pair.begin(), pair.end());
}

bool Winner::isProvenFor(Kernel &defaults, Device &device, std::span<const kc_argument> arguments) {
  using enum Trial::Verdict;
  readSizes(device.scratch);
  auto known = verdicts.find(sizes);
  bool isNew = known == verdicts.end();
  if (!isNew && known->second != Unknown)
    return known->second == Agrees;

  if (isNew) {
    if (verdicts.size() == kMaxRememberedSizes && std::erase_if(verdicts, [](const auto &entry) {
                                                    return entry.second == Unknown;
                                                  }) < kMaxRememberedSizes / 2)
      verdicts.clear();
    known = verdicts.emplace(sizes, Unknown).first;
  }
  bool isDue = ++unprovenLaunches >= kLaunchesPerTrial && !isNew;
  if ((trials >= kEagerTrials && !isDue) || !trial.isPossible(device))
    return false;
  ++trials;
  unprovenLaunches = 0;

  Trial::Outcome outcome = trial.run(defaults, kernel, device, arguments);
  checkArguments(defaults, device, arguments, nullptr);
  known->second = outcome.verdict;
  if (outcome.verdict != Agrees)
    remarkUntuned(defaults, device, outcome.reason);
  return outcome.verdict == Agrees;
}

void storeTuned(const Kernel &kernel, Device &device, const TuningResult &result) {
  // Refuses what could never be used.
  kernel.candidate(result.constants);
  if (!kernel.isTunable)
    fail(KC_ERROR_USAGE, "'{}' is a candidate; store the result for the kernel that it came from",
         {kernel.name()});
  if (!result.constants.empty())
    refuseIfExact(kernel, behaviorOf(kernel, device));
  std::scoped_lock lock(device.mutex);
  kernel.module.source->tunings()->store(keyOf(kernel, device),
                                         result.constants.empty() ? nullptr : &result);
  device.refreshTuned();
}

void remarkUntuned(const Kernel &kernel, const Device &device, std::string_view why) {
  remark(kernel, format("'{}' does not use its tuned result for {}: {}",
                        {kernel.name(), device.name(), why.substr(0, why.find('\n'))}));
}

} // namespace kernelc
