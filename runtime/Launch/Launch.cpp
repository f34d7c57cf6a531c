// Turns checked arguments into dispatches, by the steps of docs/internals/abi.md. Once its kernel
// is loaded, a launch that stages nothing allocates nothing.

#include "Launch.h"

#include "ABI/Support.h"
#include "Arguments.h"
#include "Graph.h"
#include "Kernel.h"
#include "Log.h"
#include "Recipe.h"
#include "Transfers.h"
#include "Tuning.h"

#include <algorithm>

namespace kernelc {
namespace {

using Place = LaunchScratch::Place;
using Size3 = std::array<std::uint32_t, 3>;

Size3 flattened(const Kernel &kernel, const Size3 &grid) {
  __int128_t count = __int128_t{grid[0]} * grid[1] * grid[2];
  if (count > UINT32_MAX)
    fail(KC_ERROR_ARGUMENT,
         "the grid of '{}' has {} work-items, which is more than a u32 can count",
         {kernel.name(), toString(count)});
  return {static_cast<std::uint32_t>(count), 1, 1};
}

class Launch {
public:
  Launch(const Kernel &kernel, Device &device, const std::shared_ptr<LoadedCode> &code, Size3 grid)
      : kernel(kernel), device(device), driver(*device.driver), scratch(device.scratch), code(code),
        layout(code->variant.layout), grid(layout.isFlat ? flattened(kernel, grid) : grid),
        graph(device.recording()) {}

  void run() {
    if (!scratch.specialization.aliases.empty())
      stageUnexpectedAliases();
    if (driver.info.exclusiveWrites || driver.info.exclusiveRanges)
      stageSharedMemory();
    bind();
    fillWords();
    try {
      dispatchAll();
    } catch (const Error &error) {
      if (error.status == KC_ERROR_CHECK && log)
        reportLogAfter(error);
      throw;
    }
    for (const Staged &view : staged)
      if (isMutable(view.parameter) && view.original.begin != view.original.end)
        copyBack(view);
    if (log && !graph)
      report();
  }

private:
  struct Staged {
    std::uint32_t parameter;
    Place original;
    std::shared_ptr<Allocation> copy;
  };

  bool isMutable(std::uint32_t parameter) const {
    return kernel.parameters[parameter].kind == KC_PARAMETER_MUTABLE_BUFFER;
  }

  void report() {
    MessageSink silence{[](kc_message_kind, const char *, void *) {}};
    reportLog(driver, *log, layout, device.isRehearsing ? silence : device.options.messages);
  }

  /// The checker reports once the launch has run, and what that printed may explain the fault.
  void reportLogAfter(const Error &finding) {
    try {
      report();
    } catch (const Error &assertion) {
      throw Error(KC_ERROR_CHECK, format("{}\n{}", {finding.what(), assertion.what()}),
                  finding.headline);
    }
  }

  /// Moves an argument into memory of its own.
  void stage(std::uint32_t parameter) {
    Place &place = scratch.places[parameter];
    std::uint64_t begin = place.begin % 8;
    std::uint64_t end = begin + (place.end - place.begin);
    auto copy = std::make_shared<Allocation>(device, divideUp(end, 8));
    if (begin != end)
      copyBytes(*copy, 0, *place.allocation, place.begin / 8, divideUp(end, 8));
    staged.push_back({parameter, place, copy});
    moveTo(place, {copy.get(), begin, end});
  }

  static void moveTo(Place &place, const Place &target) {
    place.allocation = target.allocation;
    place.begin = target.begin;
    place.end = target.end;
  }

  /// Only the elements, since the kernel may have written another view in their gaps.
  void copyBack(const Staged &view) {
    const Place &place = view.original;
    View to = place.tensor
                  ? *place.tensor
                  : View(place.allocation->shared_from_this(), place.begin,
                         Geometry::flat(place.length), kernel.parameters[view.parameter].type);
    View from = to;
    from.allocation = view.copy;
    from.startBit -= place.begin / 8 * 8;
    copyElements(to, from);
  }

  void stageUnexpectedAliases() {
    for (const auto &pair : scratch.specialization.aliases)
      if (!std::ranges::count(code->variant.specialization.aliases, pair) &&
          std::ranges::count(layout.bindings, pair[0]))
        stage(pair[0]);
  }

  /// The first byte of a view's binding, and its size.
  std::pair<std::uint64_t, std::uint64_t> rangeOf(const Place &place) const {
    std::uint64_t alignment = driver.info.capabilities.limits.bindingAlignment;
    std::uint64_t offset = place.begin / 8 & ~(alignment - 1);
    return {offset, std::max<std::uint64_t>(divideUp(place.end, 128), 1) * 16 - offset};
  }

  bool conflict(const Place &first, const Place &second) const {
    auto [firstOffset, firstBytes] = rangeOf(first);
    auto [secondOffset, secondBytes] = rangeOf(second);
    return first.allocation == second.allocation &&
           (driver.info.exclusiveWrites ||
            (firstOffset < secondOffset + secondBytes && secondOffset < firstOffset + firstBytes));
  }

  /// Read-only views are moved in preference, as they need no copy back.
  void stageSharedMemory() {
    for (std::uint32_t written : layout.bindings) {
      if (written == Layout::kLogBinding || !isMutable(written))
        continue;
      for (std::uint32_t other : layout.bindings)
        if (other != written && other != Layout::kLogBinding &&
            conflict(scratch.places[other], scratch.places[written]))
          stage(other);
    }
    // A parameter without a binding of its own lies wherever its twin now does.
    for (auto [reader, writer] : code->variant.specialization.aliases)
      moveTo(scratch.places[reader], scratch.places[writer]);
  }

  Binding bindLog() {
    if (graph) {
      log = graph->addLog(*code);
    } else {
      if (!device.log)
        device.log = driver.allocate(kLogBytes);
      log = device.log.get();
      driver.fill(clearLog(*log));
    }
    return {log, 0, kLogBytes, true};
  }

  void bind() {
    std::uint64_t alignment = driver.info.capabilities.limits.bindingAlignment;
    // For every buffer, since an alias has an offset but no binding.
    for (Place &place : scratch.places)
      place.skipped = place.begin & (alignment * 8 - 1);

    scratch.bindings.clear();
    for (std::uint32_t parameter : layout.bindings) {
      if (parameter == Layout::kLogBinding) {
        scratch.bindings.push_back(bindLog());
        continue;
      }
      const Place &place = scratch.places[parameter];
      auto [offset, bytes] = rangeOf(place);
      if (bytes > driver.info.maxBindingBytes)
        fail(KC_ERROR_UNSUPPORTED, "parameter '{}' of '{}' spans {} bytes, and {} binds at most {}",
             {kernel.parameters[parameter].name, kernel.name(), bytes, device.name(),
              driver.info.maxBindingBytes});
      scratch.bindings.push_back({place.allocation->memory(), offset, bytes, isMutable(parameter)});
      if (graph)
        graph->keep(*place.allocation);
    }
  }

  std::uint32_t valueOf(const Word &word) const {
    switch (word.source) {
    case Word::Source::Value:
    case Word::Source::Shape:
      return scratch.values[kernel.valueOffsets[word.index] + word.part];
    case Word::Source::Length:
      return scratch.places[word.index].length;
    case Word::Source::Offset:
      return scratch.places[word.index].skipped;
    case Word::Source::Grid:
      return grid[word.index];
    case Word::Source::GroupBase:
      break;
    }
    return 0;
  }

  void fillWords() {
    scratch.words.resize(layout.words.size());
    for (std::size_t i = 0; i < layout.words.size(); ++i)
      scratch.words[i] = valueOf(layout.words[i]);
  }

  void dispatch(const Size3 &groups) {
    Dispatch dispatch{code->executable.get(), scratch.bindings, scratch.words, groups};
    if (!graph)
      return driver.dispatch(dispatch);
    graph->keep(code);
    graph->add({.kind = Command::Kind::Dispatch, .dispatch = dispatch});
  }

  /// The driver starts no more of these groups than can run at once.
  void dispatchPersistent(std::uint64_t limit) {
    std::uint64_t count = 1;
    for (std::uint32_t size : grid) {
      // The kernel adds to its position in 32 bits.
      if (size > INT32_MAX)
        fail(KC_ERROR_UNSUPPORTED, "on {}, a side of the grid of '{}' must be below 2^31, not {}",
             {device.name(), kernel.name(), size});
      count = std::min(count * size, limit);
    }
    dispatch({static_cast<std::uint32_t>(count), 1, 1});
  }

  void dispatchAll() {
    const Size3 &limit = driver.info.maxGroups;
    if (layout.isPersistent)
      return dispatchPersistent(limit[0]);
    Size3 groups;
    for (unsigned d = 0; d < 3; ++d)
      groups[d] = (grid[d] - 1) / layout.itemsPerGroup[d] + 1;
    if (groups[0] <= limit[0] && groups[1] <= limit[1] && groups[2] <= limit[2])
      return dispatch(groups);

    std::array<std::uint64_t, 3> base;
    for (base[2] = 0; base[2] < groups[2]; base[2] += limit[2])
      for (base[1] = 0; base[1] < groups[1]; base[1] += limit[1])
        for (base[0] = 0; base[0] < groups[0]; base[0] += limit[0]) {
          for (std::size_t i = 0; i < layout.words.size(); ++i)
            if (layout.words[i].source == Word::Source::GroupBase)
              scratch.words[i] = base[layout.words[i].index];
          Size3 piece;
          for (unsigned d = 0; d < 3; ++d)
            piece[d] = std::min<std::uint64_t>(limit[d], groups[d] - base[d]);
          dispatch(piece);
        }
  }

  const Kernel &kernel;
  Device &device;
  Driver &driver;
  LaunchScratch &scratch;
  const std::shared_ptr<LoadedCode> &code;
  const Layout &layout;
  Size3 grid;
  Graph *graph;
  Memory *log = nullptr;
  std::vector<Staged> staged;
};

/// Launches the tuned candidate in place of `kernel`, which has accepted the arguments. Gives
/// false, with nothing queued, if the candidate cannot take them or is not proven for them: tuning
/// never makes a launch fail.
bool launchTuned(Kernel &kernel, Winner &winner, Device &device,
                 std::span<const kc_argument> arguments, LaunchAction action) {
  const Kernel &tuned = winner.kernel;
  bool hasStarted = false, isChecking = false;
  try {
    std::optional<Size3> grid = gridIfAccepted(tuned, device);
    isChecking = true;
    if (!grid || (action == LaunchAction::Run && !winner.isProvenFor(kernel, device, arguments)))
      return false;
    isChecking = false;
    const std::shared_ptr<LoadedCode> &code = device.codeFor(tuned, device.scratch.specialization);
    if (const Recipe *recipe = code->recipe.get()) {
      recipe->launch(device, arguments, action, &hasStarted);
    } else if (action == LaunchAction::Run && (*grid)[0] && (*grid)[1] && (*grid)[2]) {
      hasStarted = true;
      Launch(tuned, device, code, *grid).run();
    }
    // The defaults are prepared too, since the first launch compares the two.
    if (action == LaunchAction::Run)
      return true;
  } catch (const Error &error) {
    if (hasStarted || isChecking || error.status == KC_ERROR_INTERRUPTED)
      throw;
    // Other arguments may fare better, but code that did not compile never will.
    if (error.status != KC_ERROR_ARGUMENT && error.status != KC_ERROR_OUT_OF_MEMORY) {
      winner.isBroken = true;
      remarkUntuned(kernel, device, error.what());
    }
  }
  // A trial, or the steps of a recipe, have put their own arguments in the device's scratch.
  checkArguments(kernel, device, arguments, nullptr);
  return false;
}

} // namespace

Device &deviceOfBuffers(const Kernel &kernel, std::span<const kc_argument> arguments) {
  for (const kc_argument &argument : arguments)
    if (argument.kind == KC_ARGUMENT_BUFFER && argument.as.buffer)
      return argument.as.buffer->device();
  fail(KC_ERROR_ARGUMENT, "'{}' was given no buffer, so its launch must name a device",
       {kernel.name()});
}

void launch(Kernel &generic, Device *chosen, std::span<const kc_argument> arguments,
            const std::uint32_t *size, LaunchAction action) {
  generic.checkArgumentCount(arguments.size());
  Kernel &kernel = generic.specializeFor(arguments);
  Device &device = chosen ? *chosen : deviceOfBuffers(kernel, arguments);

  std::scoped_lock lock(device.mutex);
  Size3 grid = checkArguments(kernel, device, arguments, size);
  // A caller's grid was worked out for the constants that the caller knows of.
  bool mayTune = kernel.isTunable && !size && !device.isRehearsing;
  Winners *winners = mayTune ? device.tunedFor(kernel) : nullptr;
  if (Winner *winner = winners ? winners->forLaunch(kernel, device) : nullptr;
      winner && launchTuned(kernel, *winner, device, arguments, action))
    return;
  const std::shared_ptr<LoadedCode> &code = device.codeFor(kernel, device.scratch.specialization);
  if (code->recipe && size)
    fail(KC_ERROR_ARGUMENT, "'{}' is a recipe, and takes no grid", {kernel.name()});
  if (const Recipe *recipe = code->recipe.get())
    recipe->launch(device, arguments, action);
  else if (action == LaunchAction::Run && grid[0] && grid[1] && grid[2])
    Launch(kernel, device, code, grid).run();
}

} // namespace kernelc
