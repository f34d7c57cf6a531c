// `kernelc bench`: the device time of one launch.

#include "Call.h"
#include "Data/Files.h"
#include "Json.h"
#include "Measuring.h"

namespace kernelc::cli {

void benchCommand(const Invocation &invocation) {
  Session session(invocation);
  Call call(session, invocation);
  std::string kernel(call.instance.name());
  std::uint64_t bytes = 0;
  for (const Argument &argument : call.arguments)
    bytes += argument.kind == KC_PARAMETER_VALUE ? 0 : argument.data.bytes.size();
  if (!invocation.json)
    std::printf("%s, %s bytes of buffers\n%-9s %10s %9s\n", kernel.c_str(),
                std::to_string(bytes).c_str(), "device", "median", "GB/s");

  std::vector<std::string> rows;
  auto bench = [&](const Device &device) {
    const kc_device_info &info = device.info();
    auto timing = DeviceCall(call, device).passTo<kc_timing>(kc_kernel_bench, call.gridOrNull());
    double median = timing.median_seconds;
    if (!invocation.json)
      std::printf("%-9s %10s %9.2f  %s\n", info.name, formatTime(median).c_str(),
                  median > 0 ? static_cast<double>(bytes) / median / 1e9 : 0, info.description);
    rows.push_back(jsonObject({{"device", jsonString(info.name)},
                               {"description", jsonString(info.description)},
                               {"kernel", jsonString(kernel)},
                               {"median_seconds", formatNumber("%.6e", median)},
                               {"min_seconds", formatNumber("%.6e", timing.min_seconds)},
                               {"max_seconds", formatNumber("%.6e", timing.max_seconds)},
                               {"samples", std::to_string(timing.samples)},
                               {"bytes", std::to_string(bytes)}}));
  };
  auto skip = [&](const std::string &name, const std::string &why) {
    std::fprintf(invocation.json ? stderr : stdout, "%-9s skipped: %s\n", name.c_str(),
                 why.c_str());
  };

  Failures failures;
  failures.attempt("", [&] { session.forEachDevice(call.instance, bench, skip); });
  if (invocation.json)
    print(jsonLines(rows));
  failures.throwIfAny();
}

} // namespace kernelc::cli
