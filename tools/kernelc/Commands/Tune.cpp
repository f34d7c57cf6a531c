// `kernelc tune`: searches a kernel's constants on one device, and remembers the fastest that give
// the results of its defaults. docs/tuning.md is the manual.

#include "Data/Files.h"
#include "Json.h"
#include "Results.h"
#include "SearchSpace.h"
#include "Timing.h"

#include <algorithm>
#include <cstdio>
#include <span>

namespace kernelc::cli {
namespace {

constexpr std::chrono::milliseconds kBudget(100);
/// The least of many noisy times is a lucky one, so the leaders are timed afresh. They take turns,
/// so that a change in the device's clock rate or load falls on all of them.
constexpr std::size_t kLeaders = 4, kFinalRounds = 5;
/// The defaults stay unless a candidate takes less than this share of their time, in every
/// round but one.
constexpr double kWinningShare = 0.98;

struct Candidate {
  enum class Verdict : std::uint8_t { Ok, Wrong, Skipped };

  /// Empty for the defaults.
  Constants constants;
  Kernel kernel;
  Verdict verdict = Verdict::Ok;
  /// Why it is not ok.
  std::string reason;
  double seconds = 0;

  const char *verdictName() const {
    constexpr const char *kNames[] = {"ok", "wrong", "skipped"};
    return kNames[static_cast<unsigned>(verdict)];
  }

  std::string label(std::string_view separator = " ") const {
    std::vector<std::string> items;
    for (const auto &[name, value] : constants)
      items.push_back(name + "=" + value);
    return items.empty() ? "defaults" : join(items, separator);
  }

  Options definitions() const {
    Options options;
    for (const auto &[name, value] : constants)
      options.define(name, value);
    return options;
  }
};

class Search {
public:
  Search(const Invocation &invocation, const Call &call, const Device &device,
         const std::vector<Constants> &combinations)
      : invocation(invocation), call(call), device(device), candidates(1) {
    for (const Constants &constants : combinations)
      candidates.push_back({constants});
    for (const Candidate &candidate : candidates)
      labelWidth = std::max(labelWidth, candidate.label().size());
  }

  /// Gives the winner, which may be the defaults.
  const Candidate &run() {
    Candidate &defaults = candidates.front();
    instantiate(defaults);
    standard = Standard::acrossConstants(defaults.kernel.handle(), defaults.kernel.floatUse(device),
                                         invocation.tolerance);
    // A name that cannot be tuned ends the command, and should do so before anything runs.
    attempt(candidates[1], [&] { instantiate(candidates[1]); });

    const kc_device_info &info = device.info();
    say(std::string(call.instance.name()) + ", mode " + std::string(call.instance.modeName()) +
        ", on " + info.name + " (" + info.description + ")");
    expected = resultsOn(device, call, defaults.kernel);
    defaults.seconds = measure(defaults);
    sayRow(defaults);
    for (Candidate &candidate : std::span(candidates).subspan(1)) {
      attempt(candidate, [&] { evaluate(candidate); });
      sayRow(candidate);
    }
    return runFinal();
  }

  const Candidate &defaults() const { return candidates.front(); }

  std::string toJson(const Candidate &winner) const {
    std::vector<std::string> rows;
    for (const Candidate &candidate : candidates) {
      Constants constants = candidate.constants;
      for (auto &[name, value] : constants)
        value = jsonString(value);
      bool isOk = candidate.verdict == Candidate::Verdict::Ok;
      rows.push_back(
          jsonObject({{"device", jsonString(device.info().name)},
                      {"kernel", jsonString(call.instance.name())},
                      {"constants", jsonObject(constants)},
                      {"status", jsonString(candidate.verdictName())},
                      {"reason", isOk ? "null" : jsonString(candidate.reason)},
                      {"median_seconds", isOk ? formatNumber("%.6e", candidate.seconds) : "null"},
                      {"is_winner", &candidate == &winner ? "true" : "false"}}));
    }
    return jsonLines(rows);
  }

  /// Prints a line at once, since a search is long.
  void say(const std::string &line) const {
    if (invocation.json)
      return;
    print(line + "\n");
    flushStandardOutput();
  }

private:
  void instantiate(Candidate &candidate) const {
    candidate.kernel = call.instance.candidate(candidate.definitions());
  }

  double measure(const Candidate &candidate) const {
    return medianOf(sampleTimes(device, DeviceCall(call, device, candidate.kernel), kBudget));
  }

  void evaluate(Candidate &candidate) const {
    instantiate(candidate);
    std::vector<Array> actual = resultsOn(device, call, candidate.kernel);
    candidate.reason = compareResults(call, expected, actual, standard, "the baseline").fault;
    if (candidate.reason.empty())
      candidate.seconds = measure(candidate);
    else
      candidate.verdict = Candidate::Verdict::Wrong;
  }

  /// Runs `step` for a candidate that is still ok. A failure that is the candidate's own rules it
  /// out, and any other ends the search.
  static void attempt(Candidate &candidate, const std::function<void()> &step) {
    if (candidate.verdict != Candidate::Verdict::Ok)
      return;
    try {
      step();
    } catch (const Failure &failure) {
      throw Failure("with " + candidate.label() + ": " + failure.what(), failure.status);
    } catch (const Error &error) {
      if (error.status() == KC_ERROR_USAGE)
        throw Failure(std::string("--try: ") + error.what(), exitStatusOf(error));
      if (error.status() == KC_ERROR_DEVICE)
        throw Failure("with " + candidate.label() + ": " + error.what(), exitStatusOf(error));
      candidate.verdict = error.status() == KC_ERROR_CHECK ? Candidate::Verdict::Wrong
                                                           : Candidate::Verdict::Skipped;
      candidate.reason =
          (error.location().empty() ? "" : error.location() + ": ") + error.summary();
    }
  }

  const Candidate &runFinal() {
    std::vector<Candidate *> finalists;
    for (Candidate &candidate : std::span(candidates).subspan(1))
      if (candidate.verdict == Candidate::Verdict::Ok)
        finalists.push_back(&candidate);
    if (finalists.empty()) {
      if (invocation.json)
        print(toJson(defaults()));
      throw Failure("no candidate ran and gave the baseline's results, so nothing was changed");
    }
    std::ranges::sort(finalists, {}, &Candidate::seconds);
    finalists.resize(std::min(finalists.size(), kLeaders));
    finalists.push_back(&candidates.front());

    std::vector<std::vector<double>> times(finalists.size());
    for (std::size_t round = 0; round < kFinalRounds; ++round)
      for (std::size_t i = 0; i < finalists.size(); ++i)
        times[i].push_back(measure(*finalists[i]));
    const Candidate *winner = nullptr;
    for (std::size_t i = 0; i < finalists.size(); ++i) {
      std::size_t wins = 0;
      for (std::size_t round = 0; round < kFinalRounds; ++round)
        wins += times[i][round] < kWinningShare * times.back()[round];
      std::ranges::sort(times[i]);
      finalists[i]->seconds = medianOf(times[i]);
      if (wins + 1 >= kFinalRounds && (!winner || finalists[i]->seconds < winner->seconds))
        winner = finalists[i];
    }
    return winner ? *winner : defaults();
  }

  void sayRow(const Candidate &candidate) const {
    std::string row = candidate.label();
    row.resize(labelWidth + 2, ' ');
    if (candidate.verdict != Candidate::Verdict::Ok)
      return say(row + candidate.verdictName() + ": " + candidate.reason);
    std::string time = formatTime(candidate.seconds);
    say(row + std::string(std::max<std::size_t>(time.size(), 9) - time.size(), ' ') + time);
  }

  const Invocation &invocation;
  const Call &call;
  Device device;
  /// The defaults come first.
  std::vector<Candidate> candidates;
  std::size_t labelWidth = 0;
  Standard standard;
  std::vector<Array> expected;
};

/// A search is of use even if its result cannot be stored, so this only warns if the cache is off
/// or the kernel is exact.
void remember(const Invocation &invocation, const Call &call, const Device &device,
              const Candidate &winner) {
  Options result = winner.definitions();
  if (invocation.tolerance)
    result.set("tolerance", formatNumber("%.17g", *invocation.tolerance));
  try {
    call.instance.setTuned(device, result);
  } catch (const Error &error) {
    std::string message = std::string("the result is not remembered: ") + error.what();
    if (error.status() != KC_ERROR_UNSUPPORTED)
      throw Failure(message, exitStatusOf(error));
    if (!winner.constants.empty())
      message += "; to use it, give -D " + winner.label(" -D ");
    std::fprintf(stderr, "kernelc: warning: %s\n", message.c_str());
  }
}

} // namespace

void tuneCommand(const Invocation &invocation) {
  if (invocation.devices.size() > 1)
    throw Failure("tune takes one device", kBadUsage);
  if (invocation.tries.empty() && !invocation.forget)
    throw Failure("tune needs --try NAME=V1,V2,... or --forget", kBadUsage);
  std::vector<Constants> combinations = combinationsOf(invocation.tries);

  Session session(invocation);
  session.silenceKernels();
  Call call(session, invocation);
  Device device = session.openDevice(invocation.devices.empty() ? "auto" : invocation.devices[0],
                                     call.instance);
  if (invocation.forget) {
    call.instance.setTuned(device, {});
    print(std::string(call.instance.name()) + " uses its defaults on " + device.info().name + "\n");
    return;
  }

  Search search(invocation, call, device, combinations);
  const Candidate &winner = search.run();
  std::string verdict = "winner: " + winner.label() + ", " + formatTime(winner.seconds);
  if (&winner != &search.defaults())
    verdict += formatNumber(", %.2f times as fast as the defaults",
                            search.defaults().seconds / winner.seconds);
  search.say(verdict);
  if (invocation.json)
    print(search.toJson(winner));
  remember(invocation, call, device, winner);
}

} // namespace kernelc::cli
