#include "Recipe.h"

#include "ABI/Support.h"
#include "Buffer.h"
#include "Graph.h"
#include "Kernel.h"

#include <algorithm>
#include <list>
#include <utility>

namespace kernelc {
namespace {

/// Of steps and turns of loops in one launch, with the recipes that it launches.
constexpr std::uint64_t kMaxSteps = 1 << 20;

constexpr std::int64_t kOneStep = std::int64_t{1} << 32;

/// The sum of kOneStep and its index for each step that is taken. A loop counts as two.
LaunchExpr sumOfTakenSteps(std::span<const Plan::Step> steps) {
  std::vector<LaunchExpr> terms = {{LaunchOp::Const, 0}};
  for (std::int64_t i = 0; i < std::ssize(steps); ++i) {
    const Plan::Step &step = steps[i];
    LaunchExpr weight{LaunchOp::Const, step.loop ? 2 * kOneStep : kOneStep + i};
    terms.push_back({LaunchOp::Select, 0, {step.condition, weight, {LaunchOp::Const, 0}}});
    if (step.loop)
      i += step.loop->steps;
  }
  // In pairs, so that the tree is shallow.
  for (std::size_t i = 0; i + 1 < terms.size(); i += 2) {
    LaunchExpr sum{LaunchOp::Add};
    std::ranges::move(std::span(terms).subspan(i, 2), std::back_inserter(sum.operands));
    terms.push_back(std::move(sum));
  }
  return std::move(terms.back());
}

/// The scratch buffers of one launch. The queue is in order, so the next launch can have their
/// memory as soon as this one is queued. A graph runs at other times, so it keeps its own, whether
/// it is ours or one that the caller is capturing. The launches of one of ours share it.
class ScratchBuffers {
public:
  /// `graph` is the one that records the launch, or null.
  ScratchBuffers(Device &device, Graph *graph)
      : device(device), graph(graph), isCaptured(!graph && device.driver->isCapturing()) {}
  ScratchBuffers(const ScratchBuffers &) = delete;
  ScratchBuffers &operator=(const ScratchBuffers &) = delete;

  ~ScratchBuffers() {
    auto buffer = buffers.begin();
    for (std::uint64_t size : sizes)
      if (graph)
        graph->spareScratch.emplace(size, buffer++->allocation);
      else
        device.spareMemory.emplace(size, buffer++->allocation->takeMemory());
  }

  const Buffer &add(const kc_type *type, std::span<const std::uint64_t> shape) {
    Geometry geometry = View::denseGeometry(type, shape);
    std::uint64_t bytes = divideUp(geometry.length() * type->bits, 8);
    return buffers.emplace_back(View{allocate(bytes), 0, geometry, type});
  }

private:
  std::shared_ptr<Allocation> allocate(std::uint64_t bytes) {
    if (isCaptured)
      return std::make_shared<Allocation>(device, device.driver->allocateForCapture(roundUp(
                                                      std::max<std::uint64_t>(bytes, 1), 16)));
    if (graph) {
      auto &spare = graph->spareScratch;
      if (auto found = spare.lower_bound(bytes); found != spare.end()) {
        sizes.push_back(found->first);
        return std::move(spare.extract(found).mapped());
      }
    } else {
      auto &spare = device.spareMemory;
      if (auto found = spare.lower_bound(bytes); found != spare.end()) {
        sizes.push_back(found->first);
        return std::make_shared<Allocation>(device, std::move(spare.extract(found).mapped()));
      }
      // The new block takes the place of one that has become too small.
      if (!spare.empty())
        spare.erase(std::prev(spare.end()));
    }
    auto allocation = std::make_shared<Allocation>(device, bytes);
    sizes.push_back(bytes);
    return allocation;
  }

  Device &device;
  Graph *graph;
  bool isCaptured;
  std::list<Buffer> buffers;
  /// Of the memory behind each buffer, unless it is captured.
  std::vector<std::uint64_t> sizes;
};

/// Gives the device a count of steps while it lives, unless an outer recipe has.
class StepBudget {
public:
  explicit StepBudget(Device &device) : device(device), outer(device.stepsLeft) {
    if (!outer)
      device.stepsLeft = &left;
  }
  StepBudget(const StepBudget &) = delete;
  StepBudget &operator=(const StepBudget &) = delete;
  ~StepBudget() { device.stepsLeft = outer; }

private:
  Device &device;
  std::uint64_t *outer;
  std::uint64_t left = kMaxSteps;
};

/// Tells the recipes that are launched while it lives that their steps have been checked.
class RunningSteps {
public:
  explicit RunningSteps(Device &device)
      : device(device), outer(std::exchange(device.isRunningSteps, true)) {}
  RunningSteps(const RunningSteps &) = delete;
  RunningSteps &operator=(const RunningSteps &) = delete;
  ~RunningSteps() { device.isRunningSteps = outer; }

private:
  Device &device;
  bool outer;
};

} // namespace

/// One launch of the recipe. It has its own copy of what the device's scratch held, which each step
/// overwrites.
class Recipe::Run {
public:
  Run(const Recipe &plan, Device &device, std::span<const kc_argument> given, LaunchAction action)
      : plan(plan), recipe(plan.recipe), device(device), facts(device.scratch.facts),
        words(device.scratch.values),
        scratch(device, action == LaunchAction::Run ? device.recording() : nullptr) {
    buffers.reserve(facts.size() + plan.scratchTypes.size());
    for (std::size_t i = 0; i < facts.size(); ++i) {
      facts[i].words = words.data() + recipe.valueOffsets[i];
      bool isValue = recipe.parameters[i].kind == KC_PARAMETER_VALUE;
      buffers.push_back(isValue ? nullptr : given[i].as.buffer);
    }
    for (std::size_t i = 0; i < plan.scratchTypes.size(); ++i)
      addScratch(plan.scratchTypes[i], plan.expressions.scratch[i]);
  }

  void launchSteps(LaunchAction action) { launchRange(0, plan.parts.size(), action); }

  /// Runs the recipe and gives true, unless it takes a loop or more than one step.
  bool launchOnlyStep() {
    __int128_t taken = evaluate(plan.takenSteps);
    if (taken >= __int128_t{2} * kOneStep)
      return false;
    if (taken) {
      std::size_t only = taken - kOneStep;
      launchStep(plan.expressions.steps[only], *plan.parts[only], LaunchAction::Run);
    }
    return true;
  }

private:
  using Argument = PlanExpressions::Argument;

  __int128_t evaluate(const auto &expression) const { return expression.evaluate(facts.data()); }

  void addScratch(const kc_type *type, const PlanExpressions::Scratch &source) {
    std::vector<std::uint64_t> shape;
    for (const Expression &expression : source.sizes) {
      __int128_t size = evaluate(expression);
      if (size < 0 || size > UINT32_MAX)
        fail(KC_ERROR_ARGUMENT, "'{}' needs a scratch buffer of {} elements{}, not from 0 to {}",
             {recipe.name(), toString(size),
              source.sizes.size() > 1 ? format(" in dimension {}", {shape.size()}) : "",
              UINT32_MAX});
      shape.push_back(size);
    }
    const Buffer &buffer = scratch.add(type, shape);
    buffers.push_back(&buffer);
    facts.push_back({buffer.length, 0, buffer.geometry.shape()});
  }

  void spend(__uint128_t steps) const {
    if (!device.stepsLeft)
      return;
    if (steps > *device.stepsLeft)
      fail(KC_ERROR_ARGUMENT,
           "at '{}', this launch would take more steps and turns of loops than the limit of {}",
           {recipe.name(), kMaxSteps});
    *device.stepsLeft -= steps;
  }

  void launchRange(std::size_t begin, std::size_t end, LaunchAction action) {
    for (std::size_t i = begin; i < end; ++i) {
      const PlanExpressions::Step &step = plan.expressions.steps[i];
      if (evaluate(step.condition)) {
        if (step.loop)
          launchLoop(*step.loop, i + 1, action);
        else
          launchStep(step, *plan.parts[i], action);
      }
      if (step.loop)
        i += step.loop->steps;
    }
  }

  void launchLoop(const PlanExpressions::Loop &loop, std::size_t body, LaunchAction action) {
    __int128_t begin = evaluate(loop.begin), end = evaluate(loop.end), step = evaluate(loop.step);
    if (step < 1 || begin >= end)
      return;
    // Unsigned, since the distance between two integers may not be one.
    auto first = static_cast<__uint128_t>(begin), stride = static_cast<__uint128_t>(step);
    __uint128_t turns = (static_cast<__uint128_t>(end) - first - 1) / stride + 1;
    spend(turns);
    facts.emplace_back();
    for (__uint128_t turn = 0; turn < turns; ++turn) {
      facts.back().value = static_cast<__int128_t>(first + turn * stride);
      launchRange(body, body + loop.steps, action);
    }
    facts.pop_back();
  }

  void launchStep(const PlanExpressions::Step &step, Kernel &part, LaunchAction action) {
    spend(1);
    arguments.clear();
    arguments.reserve(step.arguments.size());
    views.clear();
    for (const Argument &argument : step.arguments)
      arguments.push_back(argumentOf(argument, part));
    if (!device.isRunningSteps)
      checkDensity(step, part);
    kernelc::launch(part, &device, arguments, nullptr, action);
  }

  /// A step that takes a buffer would refuse a strided tensor too, but under its own names, which
  /// the caller of a library's recipe has never seen.
  void checkDensity(const PlanExpressions::Step &step, const Kernel &part) const {
    for (std::size_t i = 0; i < step.arguments.size(); ++i) {
      const Argument &argument = step.arguments[i];
      bool isWholeParameter = argument.kind == Argument::Kind::Buffer && argument.cuts.empty() &&
                              argument.slot < recipe.parameters.size();
      if (isWholeParameter && !part.parameters[i].rank && !buffers[argument.slot]->isDense)
        fail(KC_ERROR_ARGUMENT,
             "parameter '{}' of '{}' must be dense, but was given a buffer of {}. Pass a copy",
             {recipe.parameters[argument.slot].name, recipe.name(),
              buffers[argument.slot]->geometry.text()});
    }
  }

  kc_argument argumentOf(const Argument &argument, const Kernel &part) {
    switch (argument.kind) {
    case Argument::Kind::Value:
      return {.kind = KC_ARGUMENT_BYTES, .as = {.bytes = facts[argument.slot].words}};
    case Argument::Kind::Buffer:
      return {.kind = KC_ARGUMENT_BUFFER, .as = {.buffer = viewOf(argument, part)}};
    case Argument::Kind::Float:
      return {.kind = KC_ARGUMENT_FLOAT, .as = {.f = unpackFloat(evaluate(*argument.number))}};
    case Argument::Kind::Integer:
      break;
    }
    __int128_t value = evaluate(*argument.number);
    if (value < INT64_MIN || value > UINT64_MAX)
      fail(KC_ERROR_ARGUMENT, "'{}' would pass {} to '{}', which is more than 64 bits",
           {recipe.name(), toString(value), part.name()});
    if (value < 0)
      return {.kind = KC_ARGUMENT_INT, .as = {.i = static_cast<int64_t>(value)}};
    return {.kind = KC_ARGUMENT_UINT, .as = {.u = static_cast<uint64_t>(value)}};
  }

  const Buffer *viewOf(const Argument &argument, const Kernel &part) {
    const Buffer *slot = buffers[argument.slot];
    if (!argument.isFlattened && argument.cuts.empty())
      return slot;
    View view = argument.isFlattened ? slot->wholeSpan() : View(*slot);
    for (const PlanExpressions::Cut &cut : argument.cuts)
      view = apply(cut, view, part);
    return &views.emplace_back(std::move(view));
  }

  View apply(const PlanExpressions::Cut &cut, const View &view, const Kernel &part) const {
    if (cut.op == LaunchOp::Transpose)
      return view.transpose(cut.dimension, cut.dimension + 1);
    __int128_t size = view.geometry.sizes[cut.dimension], first = evaluate(cut.bounds[0]);
    if (cut.op == LaunchOp::Slice) {
      __int128_t end = std::clamp<__int128_t>(evaluate(cut.bounds[1]), 0, size);
      return view.narrow(cut.dimension, std::clamp<__int128_t>(first, 0, end), end);
    }
    if (first < 0 || first >= size)
      fail(KC_ERROR_ARGUMENT,
           "'{}' would pass '{}' a view at index {}, which is not within dimension {} of {}",
           {recipe.name(), part.name(), toString(first), cut.dimension, view.geometry.shapeText()});
    return view.select(cut.dimension, first);
  }

  const Recipe &plan;
  const Kernel &recipe;
  Device &device;
  /// Of each slot, and then of the counter of each loop that is running.
  std::vector<ArgumentFacts> facts;
  std::vector<std::uint32_t> words;
  ScratchBuffers scratch;
  /// For each slot; null for a value.
  std::vector<const Buffer *> buffers;
  /// Of the current step.
  std::vector<kc_argument> arguments;
  std::list<Buffer> views;
};

Recipe::Recipe(const Kernel &recipe, const Plan &plan)
    : recipe(recipe),
      expressions(plan, recipe.instance->signature,
                  [&](const std::string &name) { return &recipe.part(name).instance->signature; }),
      takenSteps(Expression(sumOfTakenSteps(plan.steps),
                            slotsOf(plan, recipe.instance->signature.parameters))) {
  for (const Plan::Scratch &scratch : plan.scratch)
    scratchTypes.push_back(intern(scratch.type));
  for (const Plan::Step &step : plan.steps)
    parts.push_back(step.loop ? nullptr : &recipe.part(step.part));
}

void Recipe::launch(Device &device, std::span<const kc_argument> arguments, LaunchAction action,
                    bool *hasStarted) const {
  Run run(*this, device, arguments, action);
  // A step that is refused must not leave the caller's data half done, so all are checked first.
  // One alone checks itself.
  if (action == LaunchAction::Run && !device.isRunningSteps && !hasStarted && run.launchOnlyStep())
    return;
  if (!device.isRunningSteps) {
    StepBudget budget(device);
    run.launchSteps(LaunchAction::Prepare);
  }
  if (hasStarted)
    *hasStarted = true;
  if (action == LaunchAction::Run) {
    RunningSteps running(device);
    run.launchSteps(action);
  }
}

} // namespace kernelc
