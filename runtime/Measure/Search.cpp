#include "Search.h"

#include "ABI/Support.h"
#include "Launch/Tuning.h"
#include "Timing.h"
#include "kernelc/System/Interrupt.h"

#include <algorithm>

using namespace kernelc;

namespace {

/// Each is compiled and timed, so this many already take the better part of an hour.
constexpr std::size_t kMaxCandidates = 4096;
constexpr std::chrono::milliseconds kBudget(100);
/// The least of many noisy times is a lucky one, so the leaders are timed afresh. They take turns,
/// so that a change in the device's clock rate or load falls on all of them.
constexpr std::size_t kLeaders = 4, kFinalRounds = 5;
/// The defaults stay unless a candidate takes less than this share of their time, in every
/// round but one.
constexpr double kWinningShare = 0.98;

using Axis = std::pair<std::string, std::vector<std::string>>;

/// Without repeated values.
std::vector<Axis> checkedAxes(std::span<const kc_axis> given) {
  std::vector<Axis> axes;
  for (const kc_axis &axis : given) {
    if (std::ranges::count(axes, std::string_view(axis.name), &Axis::first))
      fail(KC_ERROR_USAGE, "the search names '{}' twice", {axis.name});
    if (axis.value_count == 0)
      fail(KC_ERROR_USAGE, "'{}' has no values to try", {axis.name});
    std::vector<std::string> &values = axes.emplace_back(Axis{axis.name, {}}).second;
    std::set<std::string_view> seen;
    for (const char *value : std::span(axis.values, axis.value_count))
      if (seen.insert(value).second)
        values.emplace_back(value);
  }
  return axes;
}

/// The first line of its message, without the label.
std::string summaryOf(const Error &error) {
  MessageInfo message(error.what(), error.headline);
  kc_message_info parts = message.view();
  return format("{}{}{}", {parts.location, *parts.location ? ": " : "", parts.summary});
}

} // namespace

kc_search::Candidate::Candidate(Constants given) : kc_candidate{}, constants(std::move(given)) {
  for (const auto &[name, value] : constants) {
    appendItem(ownLabel, format("{}={}", {name, value}), " ");
    ownNames.push_back(name.c_str());
    ownValues.push_back(value.c_str());
  }
  label = constants.empty() ? "defaults" : ownLabel.c_str();
  names = ownNames.data();
  values = ownValues.data();
  constant_count = constants.size();
  conclude({});
}

void kc_search::Candidate::conclude(Outcome reached) {
  ownOutcome = std::move(reached);
  outcome = ownOutcome.view();
}

kc_search::kc_search(Kernel &kernel, Device *device, std::span<const kc_argument> arguments,
                     std::optional<double> tolerance)
    : call(kernel, device, arguments, nullptr), tolerance(tolerance), known{{}} {
  // Refuses a bundle.
  call.kernel.candidate({});
  candidates.emplace_back(Constants());
  info = {.kernel = &call.kernel, .step_count = 1 + kFinalRounds};
}

void kc_search::requireUnstarted() const {
  if (info.steps_done)
    fail(KC_ERROR_USAGE, "the search has already started");
}

void kc_search::add(std::span<const kc_axis> given) {
  requireUnstarted();
  std::vector<Axis> axes = checkedAxes(given);
  __int128_t count = 1;
  for (const auto &[name, values] : axes)
    count = std::min<__int128_t>(count * values.size(), INT64_MAX);
  if (count += candidates.size() - 1; count > kMaxCandidates)
    fail(KC_ERROR_USAGE, "the values make {} candidates, and the limit is {}; try fewer",
         {toString(count), kMaxCandidates});

  std::vector<Constants> combinations(1);
  for (const auto &[name, values] : axes) {
    std::vector<Constants> longer;
    for (const Constants &start : combinations)
      for (const std::string &value : values)
        longer.emplace_back(start).emplace_back(name, value);
    combinations = std::move(longer);
  }
  // A name that cannot be tuned should be refused before anything runs.
  try {
    call.kernel.candidate({combinations.front().begin(), combinations.front().end()});
  } catch (const Error &error) {
    if (error.status == KC_ERROR_USAGE)
      throw;
  }
  for (Constants &constants : combinations)
    if (known.emplace(constants.begin(), constants.end()).second)
      candidates.emplace_back(std::move(constants));
  info.step_count = candidates.size() + kFinalRounds;
}

void kc_search::recall() {
  requireUnstarted();
  std::scoped_lock lock(call.device->mutex);
  // Not what the device has looked up, since another process may have stored a result since.
  std::shared_ptr<Winners> winners = Winners::find(call.kernel, *call.device, nullptr);
  const TuningResult *result = winners ? winners->resultFor(call.shape) : nullptr;
  if (!result)
    return;
  ++Winners::revision;
  auto stored = std::ranges::find(candidates, result->constants, &Candidate::definitions);
  Candidate &winner =
      stored != candidates.end()
          ? *stored
          : candidates.emplace_back(Constants(result->constants.begin(), result->constants.end()));
  tolerance = result->tolerance;
  info.winner = &winner;
  info.steps_done = info.step_count;
}

void kc_search::step() {
  if (info.winner)
    fail(KC_ERROR_USAGE, "the search is over");
  if (info.steps_done == 0)
    runDefaults();
  else if (info.steps_done < candidates.size())
    evaluate(candidates[info.steps_done]);
  else
    runFinalRound();
  if (++info.steps_done == info.step_count)
    pickWinner();
}

double kc_search::measure(const Candidate &candidate) {
  return medianOf(sampleTimes(call, call.kernel.candidate(candidate.definitions()), kBudget));
}

void kc_search::runDefaults() {
  Behavior behavior = call.kernel.instance->behaviorOn(call.device->driver->info.capabilities);
  standard = Standard::acrossConstants(&call.kernel, behavior.floatUse, tolerance);
  expected = call.resultsOf(call.kernel.candidate({}));
  Candidate &defaults = candidates.front();
  defaults.seconds = measure(defaults);
  defaults.conclude({KC_VERDICT_OK});
}

void kc_search::evaluate(Candidate &candidate) {
  try {
    Results actual = call.resultsOf(call.kernel.candidate(candidate.definitions()));
    Outcome outcome = compareResults(call, expected, actual, standard, "the baseline");
    if (outcome.verdict == KC_VERDICT_OK)
      candidate.seconds = measure(candidate);
    candidate.conclude(std::move(outcome));
  } catch (const Error &error) {
    // A failure that is the candidate's own rules it out, and any other ends the search.
    if (error.status == KC_ERROR_USAGE || error.status == KC_ERROR_INTERRUPTED)
      throw;
    if (error.status == KC_ERROR_DEVICE)
      fail(error.status, "with {}: {}", {candidate.label, error.what()});
    thisThread().throwIfInterrupted();
    candidate.conclude(
        {error.status == KC_ERROR_CHECK ? KC_VERDICT_WRONG : KC_VERDICT_SKIPPED, summaryOf(error)});
  }
}

void kc_search::pickFinalists() {
  for (Candidate &candidate : candidates)
    if (candidate.constant_count && candidate.outcome.verdict == KC_VERDICT_OK)
      finalists.push_back(&candidate);
  if (finalists.empty())
    fail(KC_ERROR_CHECK,
         "no candidate ran and gave the baseline's results, so nothing was changed");
  std::ranges::sort(finalists, {}, &Candidate::seconds);
  finalists.resize(std::min(finalists.size(), kLeaders));
  finalists.push_back(&candidates.front());
}

void kc_search::runFinalRound() {
  if (finalists.empty())
    pickFinalists();
  for (Candidate *finalist : finalists) {
    // A round that was interrupted is run again.
    finalist->times.resize(info.steps_done - candidates.size());
    finalist->times.push_back(measure(*finalist));
  }
}

void kc_search::pickWinner() {
  const Candidate &defaults = candidates.front();
  const Candidate *winner = nullptr;
  for (Candidate *finalist : finalists) {
    std::size_t wins = 0;
    for (std::size_t round = 0; round < kFinalRounds; ++round)
      wins += finalist->times[round] < kWinningShare * defaults.times[round];
    std::vector<double> sorted = finalist->times;
    std::ranges::sort(sorted);
    finalist->seconds = medianOf(sorted);
    if (wins + 1 >= kFinalRounds && (!winner || finalist->seconds < winner->seconds))
      winner = finalist;
  }
  info.winner = winner ? winner : &defaults;
}

void kc_search::store() const {
  if (!info.winner)
    fail(KC_ERROR_USAGE, "the search is not over");
  const auto &winner = static_cast<const Candidate &>(*info.winner);
  storeTuned(call.kernel, *call.device, {winner.definitions(), tolerance, call.shape});
}
