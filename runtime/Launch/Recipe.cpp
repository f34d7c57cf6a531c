#include "Recipe.h"

#include "ABI/Support.h"
#include "Buffer.h"
#include "Kernel.h"

#include <deque>

namespace kernelc {
namespace {

/// The scratch buffers of one launch. The queue is in order, so the next launch can have their
/// memory as soon as this one is queued. A graph runs at other times, so it keeps its own, whether
/// it is ours or one that the caller is capturing.
class ScratchBuffers {
public:
  ScratchBuffers(Device &device, bool isRecorded)
      : device(device), isRecorded(isRecorded),
        isCaptured(!isRecorded && device.driver->isCapturing()) {}
  ScratchBuffers(const ScratchBuffers &) = delete;
  ScratchBuffers &operator=(const ScratchBuffers &) = delete;

  ~ScratchBuffers() {
    if (isRecorded || isCaptured)
      return;
    for (std::size_t i = 0; i < buffers.size(); ++i)
      device.spareMemory.emplace(sizes[i], buffers[i].allocation->takeMemory());
  }

  const Buffer &add(const kc_type *type, std::uint64_t length) {
    std::uint64_t bytes = divideUp(length * type->bits, 8);
    if (isCaptured) {
      std::unique_ptr<Memory> memory =
          device.driver->allocateForCapture(roundUp(std::max<std::uint64_t>(bytes, 1), 16));
      return buffers.emplace_back(
          View{std::make_shared<Allocation>(device, std::move(memory)), 0, length, type});
    }
    auto &spare = device.spareMemory;
    auto found = spare.lower_bound(bytes);
    if (isRecorded || found == spare.end()) {
      // The new block takes the place of one that has become too small.
      if (!isRecorded && !spare.empty())
        spare.erase(std::prev(found));
      buffers.emplace_back(View::allocate(device, type, length));
      sizes.push_back(bytes);
    } else {
      auto block = spare.extract(found);
      buffers.emplace_back(
          View{std::make_shared<Allocation>(device, std::move(block.mapped())), 0, length, type});
      sizes.push_back(block.key());
    }
    return buffers.back();
  }

private:
  Device &device;
  bool isRecorded;
  bool isCaptured;
  std::deque<Buffer> buffers;
  std::vector<std::uint64_t> sizes;
};

} // namespace

Recipe::Recipe(const Kernel &recipe, const Plan &plan)
    : recipe(recipe), expressions(plan, recipe.instance->signature.parameters) {
  for (const Plan::Scratch &scratch : plan.scratch)
    scratchTypes.push_back(intern(scratch.type));
  for (const Plan::Step &step : plan.steps)
    parts.push_back(&recipe.part(step.part));
}

void Recipe::launch(Device &device, std::span<const kc_argument> arguments, LaunchAction action,
                    bool *hasStarted) const {
  std::vector<ArgumentFacts> facts = device.scratch.facts;
  std::vector<kc_argument> values(arguments.begin(), arguments.end());
  ScratchBuffers scratch(device, action == LaunchAction::Run && device.recording());
  for (std::size_t i = 0; i < scratchTypes.size(); ++i) {
    __int128_t length = expressions.lengths[i].evaluate(facts.data());
    if (length < 0 || length > UINT32_MAX)
      fail(KC_ERROR_ARGUMENT, "'{}' needs a scratch buffer of {} elements, not from 0 to {}",
           {recipe.name(), toString(length), UINT32_MAX});
    facts.push_back({length});
    values.push_back(
        {.kind = KC_ARGUMENT_BUFFER, .as = {.buffer = &scratch.add(scratchTypes[i], length)}});
  }
  // A step that is refused must not leave the caller's data half done.
  launchSteps(device, values, facts, LaunchAction::Prepare);
  if (hasStarted)
    *hasStarted = true;
  if (action == LaunchAction::Run)
    launchSteps(device, values, facts, action);
}

void Recipe::launchSteps(Device &device, std::span<const kc_argument> values,
                         std::span<const ArgumentFacts> facts, LaunchAction action) const {
  std::vector<kc_argument> arguments;
  for (std::size_t i = 0; i < parts.size(); ++i) {
    const PlanExpressions::Step &step = expressions.steps[i];
    if (!step.condition.evaluate(facts.data()))
      continue;
    arguments.clear();
    for (const PlanExpressions::Argument &argument : step.arguments) {
      if (!argument.value) {
        arguments.push_back(values[argument.passed]);
        continue;
      }
      __int128_t value = argument.value->evaluate(facts.data());
      if (value < INT64_MIN || value > UINT64_MAX)
        fail(KC_ERROR_ARGUMENT, "'{}' would pass {} to '{}', which is more than 64 bits",
             {recipe.name(), toString(value), parts[i]->name()});
      if (value < 0)
        arguments.push_back({.kind = KC_ARGUMENT_INT, .as = {.i = static_cast<int64_t>(value)}});
      else
        arguments.push_back({.kind = KC_ARGUMENT_UINT, .as = {.u = static_cast<uint64_t>(value)}});
    }
    kernelc::launch(*parts[i], &device, arguments, nullptr, action);
  }
}

} // namespace kernelc
