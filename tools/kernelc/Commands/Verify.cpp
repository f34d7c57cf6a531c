// `kernelc verify`: each device's results against the interpreter's.

#include "Call.h"
#include "Measuring.h"

#include <cstdio>

namespace kernelc::cli {
namespace {

void printRow(const std::string &device, const char *verdict, const std::string &detail) {
  std::printf("%-9s %-8s %s\n", device.c_str(), verdict, detail.c_str());
}

} // namespace

void verifyCommand(const Invocation &invocation) {
  Session session(invocation);
  Call call(session, invocation);
  const Kernel &instance = call.instance;
  Reference reference(DeviceCall(call, session.openDevice("ref", instance))
                          .passTo<kc_reference *>(kc_reference_create, call.gridOrNull(),
                                                  session.options().handle()),
                      kc_reference_release);
  std::printf("%s, mode %s, against the interpreter\n", std::string(instance.name()).c_str(),
              std::string(instance.modeName()).c_str());

  Failures failures;
  auto verify = [&](const Device &device) {
    const auto *outcome =
        detail::make<const kc_outcome *>(kc_reference_compare, reference.get(), device.handle());
    std::string name = device.info().name;
    printRow(name, outcome->verdict == KC_VERDICT_OK ? "ok" : "FAILED", describe(*outcome));
    if (outcome->verdict != KC_VERDICT_OK)
      failures.add(name + " disagrees with the interpreter");
  };
  auto skip = [](const std::string &name, const std::string &why) {
    printRow(name, "skipped", why);
  };
  failures.attempt("", [&] { session.forEachDevice(instance, verify, skip); });
  failures.throwIfAny();
}

} // namespace kernelc::cli
