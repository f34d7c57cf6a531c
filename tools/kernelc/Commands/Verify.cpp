// `kernelc verify`: each device's results against the interpreter's.

#include "Results.h"

#include <cstdio>

namespace kernelc::cli {
namespace {

void printRow(const std::string &device, const char *verdict, const std::string &detail) {
  std::printf("%-9s %-8s %s\n", device.c_str(), verdict, detail.c_str());
}

/// Prints the device's row, and says whether it agrees.
bool judge(const char *device, const Call &call, const std::vector<Array> &expected,
           const std::vector<Array> &actual, Standard standard) {
  auto [fault, integers, floats, nans] =
      compareResults(call, expected, actual, standard, "the interpreter");
  if (!fault.empty()) {
    printRow(device, "FAILED", fault);
    return false;
  }
  std::vector<std::string> notes;
  if (floats)
    notes.push_back(std::to_string(floats) + " floats differ within tolerance " +
                    formatNumber("%g", standard.tolerance.value_or(0)));
  if (integers)
    notes.push_back(std::to_string(integers) + " integers differ, within a tolerance of " +
                    formatNumber("%g", 100 * standard.integerShare) + "% of them");
  if (notes.empty())
    notes.emplace_back(nans ? "equal bits, but for those of NaNs" : "equal bits");
  printRow(device, "ok", join(notes, "; "));
  return true;
}

} // namespace

void verifyCommand(const Invocation &invocation) {
  Session session(invocation);
  session.silenceKernels();
  Call call(session, invocation);
  const Kernel &instance = call.instance;
  Device interpreter = session.openDevice("ref", instance);
  std::vector<Array> expected = resultsOn(interpreter, call);
  std::uint32_t expectedUse = instance.floatUse(interpreter);
  std::printf("%s, mode %s, against the interpreter\n", std::string(instance.name()).c_str(),
              std::string(instance.modeName()).c_str());

  Failures failures;
  auto verify = [&](const Device &device) {
    const kc_device_info &info = device.info();
    // Tuning may have changed the order of float sums, which is not the device's fault.
    bool roundsAlike = !call.isTunedOn(device) && hasFeature(info, "ieee");
    Standard standard =
        Standard::acrossDevices(instance.handle(), expectedUse | instance.floatUse(device),
                                roundsAlike, invocation.tolerance);
    if (!judge(info.name, call, expected, resultsOn(device, call), standard))
      failures.add(std::string(info.name) + " disagrees with the interpreter");
  };
  auto skip = [](const std::string &name, const std::string &why) {
    printRow(name, "skipped", why);
  };
  failures.attempt("", [&] { session.forEachDevice(instance, verify, skip); });
  failures.throwIfAny();
}

} // namespace kernelc::cli
