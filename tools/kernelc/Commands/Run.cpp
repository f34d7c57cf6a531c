// `kernelc run`: one launch, whose results are printed or saved.

#include "Data/Files.h"
#include "Data/Literals.h"
#include "Saves.h"

#include <cstdio>

namespace kernelc::cli {

void runCommand(const Invocation &invocation) {
  if (invocation.devices.size() > 1)
    throw Failure("run takes one device; verify and bench take several", kBadUsage);
  std::string deviceName = invocation.devices.empty() ? "auto" : invocation.devices[0];
  if (invocation.check && deviceName != "auto" && deviceName != "ref")
    throw Failure("--check runs on the interpreter, not on " + quote(deviceName), kBadUsage);

  Session session(invocation);
  Call call(session, invocation);
  Saves saves(session, call, invocation.saves);

  Device device = session.openDevice(deviceName, call.instance);
  if (invocation.remarks)
    std::fprintf(stderr, "kernelc: remark: running %s on %s (%s)\n",
                 std::string(call.instance.name()).c_str(), device.info().name,
                 device.info().description);
  DeviceCall launched = DeviceCall::draining(call, device);
  launched.launch();
  device.finish();

  saves.write(launched);
  for (std::size_t i = 0; i < call.arguments.size() && invocation.saves.empty(); ++i) {
    const Argument &argument = call.arguments[i];
    auto elementAt = [&](std::uint64_t index) {
      return launched.download(i, index, index + 1).bytes;
    };
    if (argument.kind == KC_PARAMETER_MUTABLE_BUFFER)
      print(argument.name + ": " + formatAbridged(argument.data, elementAt) + "\n");
  }
}

} // namespace kernelc::cli
