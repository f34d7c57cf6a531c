#include "Tuning.h"

#include "ABI/Names.h"
#include "Arguments.h"
#include "Buffer.h"
#include "Kernel.h"

#include <cmath>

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

/// Refuses a kernel that could never use a result.
const TuningStore &storeOf(const Kernel &kernel) {
  kernel.candidate({});
  if (!kernel.isTunable)
    fail(KC_ERROR_USAGE, "'{}' is a candidate; store the result for the kernel that it came from",
         {kernel.name()});
  return *kernel.module.source->tunings();
}

std::uint32_t innermostDimension(const Geometry &geometry) {
  std::optional<std::uint32_t> innermost;
  for (std::uint32_t d = 0; d < geometry.rank; ++d)
    if (geometry.sizes[d] > 1 && geometry.strides[d] != 0 &&
        (!innermost || std::abs(geometry.strides[d]) < std::abs(geometry.strides[*innermost])))
      innermost = d;
  return innermost.value_or(geometry.rank - 1);
}

/// Counts by ratios, so that 3000 is nearer to 4096 than to 2048. Only equal lists give 0.
double distanceBetween(std::span<const std::int64_t> first, std::span<const std::int64_t> second) {
  if (first.size() != second.size())
    return HUGE_VAL;
  auto magnitude = [](std::int64_t number) { return 1 + std::abs(static_cast<double>(number)); };
  double distance = 0;
  for (std::size_t i = 0; i < first.size(); ++i)
    if (first[i] != second[i])
      distance += 1e-9 + std::abs(std::log(magnitude(first[i]) / magnitude(second[i])));
  return distance;
}

} // namespace

void readShape(const Kernel &kernel, const LaunchScratch &scratch, TuningShape &shape) {
  shape.sizes.clear();
  shape.details.clear();
  for (std::size_t i = 0; i < kernel.parameters.size(); ++i) {
    const kc_parameter &parameter = kernel.parameters[i];
    const ArgumentFacts &facts = scratch.facts[i];
    if (parameter.rank) {
      shape.sizes.insert(shape.sizes.end(), facts.shape.begin(), facts.shape.end());
      shape.details.push_back(innermostDimension(scratch.places[i].tensor->geometry));
    } else if (parameter.kind != KC_PARAMETER_VALUE) {
      shape.sizes.push_back(static_cast<std::int64_t>(facts.value));
      shape.details.push_back(static_cast<std::int64_t>(facts.shape.back()));
    } else if (parameter.type->isInteger()) {
      shape.details.push_back(static_cast<std::int64_t>(facts.value));
    } else if (parameter.type->kind != KC_TYPE_FLOAT) {
      for (const Leaf &leaf : leavesOf(parameter.type))
        if (leaf.type->isInteger())
          shape.details.push_back(static_cast<std::int64_t>(
              Member::read(leaf.type->data.scalar, facts.words, leaf.bitOffset)));
    }
  }
}

std::shared_ptr<Winners> Winners::find(const Kernel &defaults, Device &device,
                                       const Winners *earlier) {
  TuningStore::Found found;
  try {
    found = defaults.module.source->tunings()->find(keyOf(defaults, device));
  } catch (const Error &error) {
    found.faults.emplace_back(error.what());
  }
  for (const std::string &fault : found.faults)
    remarkUntuned(defaults, device, fault);
  if (found.results.empty())
    return nullptr;

  auto winners = std::make_shared<Winners>();
  std::span<const Entry> known = earlier ? earlier->entries : std::span<const Entry>();
  for (TuningResult &result : found.results) {
    auto same = std::ranges::find(known, result, &Entry::result);
    winners->entries.push_back(same != known.end() ? *same : Entry{std::move(result)});
  }
  return winners;
}

Winner *Winners::Entry::loaded(const Kernel &defaults, Device &device) {
  if (!winner)
    winner = result.constants.empty() ? nullptr : Winner::load(defaults, device, result);
  return *winner && !(*winner)->isBroken ? winner->get() : nullptr;
}

Winners::Entry &Winners::nearestTo(const TuningShape &wanted) {
  // A result without a shape may have been tuned on this one, so only equal sizes come before it.
  auto distance = [&](const Entry &entry) {
    const std::optional<TuningShape> &own = entry.result.shape;
    return own ? std::pair(distanceBetween(own->sizes, wanted.sizes),
                           distanceBetween(own->details, wanted.details))
               : std::pair(0.0, HUGE_VAL);
  };
  return *std::ranges::min_element(entries, {}, distance);
}

Winner *Winners::forLaunch(const Kernel &defaults, Device &device) {
  if (entries.size() == 1)
    return entries.front().loaded(defaults, device);
  readShape(defaults, device.scratch, shape);
  auto choice = choices.find(shape);
  if (choice == choices.end()) {
    if (choices.size() == kMaxRememberedSizes)
      choices.clear();
    choice = choices.emplace(shape, &nearestTo(shape)).first;
  }
  return choice->second->loaded(defaults, device);
}

Winner *Winners::forAnyShape(const Kernel &defaults, Device &device) {
  auto extent = [](const Entry &entry) {
    const std::optional<TuningShape> &own = entry.result.shape;
    return own ? distanceBetween(own->sizes, std::vector<std::int64_t>(own->sizes.size()))
               : HUGE_VAL;
  };
  return std::ranges::max_element(entries, {}, extent)->loaded(defaults, device);
}

const TuningResult *Winners::resultFor(const TuningShape &wanted) const {
  for (const Entry &entry : entries)
    if (entry.result.shape == wanted)
      return &entry.result;
  return nullptr;
}

std::shared_ptr<Winner> Winner::load(const Kernel &defaults, Device &device,
                                     const TuningResult &result) {
  try {
    Behavior behavior = behaviorOf(defaults, device);
    refuseIfExact(defaults, behavior);
    Kernel &tuned = defaults.candidate(result.constants);
    device.codeFor(tuned, tuned.usualLaunch());
    Trial trial{Standard::acrossConstants(&defaults, behavior.floatUse, result.tolerance),
                behavior.trustsData || behaviorOf(tuned, device).trustsData};
    std::string list;
    for (const auto &[name, value] : result.constants)
      appendItem(list, format("{}={}", {name, value}), " ");
    remark(defaults, format("'{}' is tuned for {}: {}", {defaults.name(), device.name(), list}));
    return std::make_shared<Winner>(tuned, trial, result.shape);
  } catch (const Error &error) {
    remarkUntuned(defaults, device, error.what());
    return nullptr;
  }
}

Winner::Winner(Kernel &kernel, Trial trial, std::optional<TuningShape> shape)
    : kernel(kernel), trial(trial), shape(std::move(shape)),
      integerBits(kernel.valueOffsets.back()) {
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
  readShape(defaults, device.scratch, launchShape);
  std::uint64_t &trials = launchShape == shape ? trialsAtOwnShape : trialsElsewhere;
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
  const TuningStore &store = storeOf(kernel);
  // Refuses what could never be used.
  kernel.candidate(result.constants);
  refuseIfExact(kernel, behaviorOf(kernel, device));
  store.store(keyOf(kernel, device), result);
  ++Winners::revision;
}

void forgetTuned(const Kernel &kernel, Device &device) {
  storeOf(kernel).forget(keyOf(kernel, device));
  ++Winners::revision;
}

void remarkUntuned(const Kernel &kernel, const Device &device, std::string_view why) {
  remark(kernel, format("'{}' does not use its tuned result for {}: {}",
                        {kernel.name(), device.name(), why.substr(0, why.find('\n'))}));
}

} // namespace kernelc
