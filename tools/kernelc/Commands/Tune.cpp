// `kernelc tune`: runs the library's search over the `--try` values, and prints what it finds.
// docs/tuning.md is the manual.

#include "Call.h"
#include "Data/Files.h"
#include "Json.h"
#include "Measuring.h"

#include <algorithm>
#include <cstdio>

namespace kernelc::cli {
namespace {

using Axis = std::pair<std::string, std::vector<std::string>>;

/// Splits at the commas outside brackets, so that `vec<f32,4>` is one value and `1<<4,8` two.
std::vector<std::string> splitValues(std::string_view list) {
  std::vector<std::string> values(1);
  int depth = 0;
  for (std::size_t i = 0; i < list.size(); ++i) {
    char c = list[i];
    bool isShift = list.substr(i, 2) == "<<" || (i > 0 && list.substr(i - 1, 2) == "<<");
    if (std::string_view("<([{").find(c) != std::string_view::npos && !isShift)
      ++depth;
    else if (std::string_view(">)]}").find(c) != std::string_view::npos && depth > 0)
      --depth;
    if (c == ',' && depth == 0)
      values.emplace_back();
    else if (c != ' ' || !values.back().empty())
      values.back() += c;
  }
  return values;
}

Axis parseAxis(const std::string &text) {
  auto [name, list] = splitAssignment(text, "--try NAME=V1,V2,...");
  std::vector<std::string> values = splitValues(list);
  if (std::ranges::count(values, ""))
    throw Failure("--try " + text + ": a value is empty", kBadUsage);
  return {name, values};
}

void addCandidates(const Search &search, const std::vector<Axis> &given) {
  std::vector<std::vector<const char *>> lists(given.size());
  std::vector<kc_axis> axes;
  for (const auto &[name, values] : given) {
    std::vector<const char *> &list = lists[axes.size()];
    for (const std::string &value : values)
      list.push_back(value.c_str());
    axes.push_back({name.c_str(), list.data(), list.size()});
  }
  Failures failures;
  failures.attempt("--try: ",
                   [&] { detail::check(kc_search_add(search.get(), axes.data(), axes.size())); });
  failures.throwIfAny();
}

std::vector<const kc_candidate *> candidatesOf(const Search &search) {
  std::vector<const kc_candidate *> candidates;
  while (const kc_candidate *next = kc_search_candidate(search.get(), candidates.size()))
    candidates.push_back(next);
  return candidates;
}

const char *statusOf(const kc_candidate &candidate) {
  constexpr const char *kNames[] = {"pending", "ok", "wrong", "skipped"};
  return kNames[candidate.outcome.verdict];
}

std::string rowOf(const kc_candidate &candidate, std::size_t labelWidth) {
  std::string row = candidate.label;
  row.resize(labelWidth + 2, ' ');
  if (candidate.outcome.verdict != KC_VERDICT_OK)
    return row + statusOf(candidate) + ": " + describe(candidate.outcome);
  std::string time = formatTime(candidate.seconds);
  return row + std::string(std::max<std::size_t>(time.size(), 9) - time.size(), ' ') + time;
}

std::string toJson(const Search &search, const Device &device, const kc_candidate *winner) {
  std::vector<std::string> rows;
  for (const kc_candidate *candidate : candidatesOf(search)) {
    std::vector<std::pair<std::string, std::string>> constants;
    for (std::size_t i = 0; i < candidate->constant_count; ++i)
      constants.emplace_back(candidate->names[i], jsonString(candidate->values[i]));
    bool isOk = candidate->outcome.verdict == KC_VERDICT_OK;
    rows.push_back(jsonObject(
        {{"device", jsonString(device.info().name)},
         {"kernel", jsonString(kc_kernel_name(kc_search_get_info(search.get())->kernel))},
         {"constants", jsonObject(constants)},
         {"status", jsonString(statusOf(*candidate))},
         {"reason", isOk ? "null" : jsonString(describe(candidate->outcome))},
         {"median_seconds", isOk ? formatNumber("%.6e", candidate->seconds) : "null"},
         {"is_winner", candidate == winner ? "true" : "false"}}));
  }
  return jsonLines(rows);
}

/// Takes every step, and prints each line at once, since a search is long.
void run(const Search &search, const Device &device, bool asJson) {
  auto say = [&](const std::string &line) {
    if (asJson)
      return;
    print(line + "\n");
    flushStandardOutput();
  };
  const kc_search_info &info = *kc_search_get_info(search.get());
  say(std::string(kc_kernel_name(info.kernel)) + ", mode " + kc_kernel_mode(info.kernel) + ", on " +
      device.info().name + " (" + device.info().description + ")");

  std::vector<const kc_candidate *> candidates = candidatesOf(search);
  std::size_t labelWidth = 0;
  for (const kc_candidate *candidate : candidates)
    labelWidth = std::max(labelWidth, std::string_view(candidate->label).size());
  for (const kc_candidate *candidate : candidates) {
    detail::check(kc_search_step(search.get()));
    say(rowOf(*candidate, labelWidth));
  }

  kc_status status = KC_OK;
  while (status == KC_OK && !info.winner)
    status = kc_search_step(search.get());
  if (asJson && (status == KC_OK || status == KC_ERROR_CHECK))
    print(toJson(search, device, info.winner ? info.winner : candidates.front()));
  detail::check(status);

  const kc_candidate &winner = *info.winner;
  std::string verdict = std::string("winner: ") + winner.label + ", " + formatTime(winner.seconds);
  if (winner.constant_count)
    verdict += formatNumber(", %.2f times as fast as the defaults",
                            candidates.front()->seconds / winner.seconds);
  say(verdict);
}

/// A search is of use even if its result cannot be stored, so this only warns if the cache is off
/// or the kernel is exact.
void remember(const Search &search) {
  kc_status status = kc_search_store(search.get());
  if (status == KC_OK)
    return;
  std::string message = std::string("the result is not remembered: ") + kc_last_error();
  if (status != KC_ERROR_UNSUPPORTED)
    throw Failure(message, exitStatusOf(Error(status, kc_last_error())));
  const kc_candidate &winner = *kc_search_get_info(search.get())->winner;
  for (std::size_t i = 0; i < winner.constant_count; ++i)
    message += std::string(i ? " -D " : "; to use it, give -D ") + winner.names[i] + "=" +
               winner.values[i];
  std::fprintf(stderr, "kernelc: warning: %s\n", message.c_str());
}

} // namespace

void tuneCommand(const Invocation &invocation) {
  if (invocation.devices.size() > 1)
    throw Failure("tune takes one device", kBadUsage);
  if (invocation.tries.empty() && !invocation.forget)
    throw Failure("tune needs --try NAME=V1,V2,... or --forget", kBadUsage);
  std::vector<Axis> axes(invocation.tries.size());
  std::ranges::transform(invocation.tries, axes.begin(), parseAxis);

  Session session(invocation);
  Call call(session, invocation);
  Device device = session.openDevice(invocation.devices.empty() ? "auto" : invocation.devices[0],
                                     call.instance);
  if (invocation.forget) {
    call.instance.setTuned(device, {});
    print(std::string(call.instance.name()) + " uses its defaults on " + device.info().name + "\n");
    return;
  }

  Search search(DeviceCall::draining(call, device)
                    .passTo<kc_search *>(kc_search_create, session.options().handle()),
                kc_search_release);
  addCandidates(search, axes);
  run(search, device, invocation.json);
  remember(search);
}

} // namespace kernelc::cli
