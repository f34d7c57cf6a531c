// `kernelc bench`: the device time of one launch.

#include "Call.h"
#include "Files.h"
#include "Json.h"

#include <algorithm>
#include <chrono>

namespace kernelc::cli {
namespace {

/// Short launches are timed in batches this long, which hides the cost of reading the clock.
constexpr double kBatchSeconds = 2e-3;
constexpr double kMaxBatch = 100;
constexpr std::chrono::milliseconds kBudget(300);
constexpr std::size_t kMinSamples = 5, kMaxSamples = 101;

double timeBatch(kc_device *device, const DeviceCall &call, unsigned launches) {
  check(kc_device_timer_start(device));
  for (unsigned i = 0; i < launches; ++i)
    call.launch();
  double seconds = 0;
  check(kc_device_timer_stop(device, &seconds));
  return seconds / launches;
}

/// Seconds per launch, in ascending order.
std::vector<double> sample(kc_device *device, const DeviceCall &call) {
  call.launch(); // Compiles, and touches every page.
  check(kc_device_finish(device));
  double estimate = std::max(timeBatch(device, call, 1), 1e-9);
  auto batch = static_cast<unsigned>(std::clamp(kBatchSeconds / estimate, 1.0, kMaxBatch));

  std::vector<double> samples;
  auto deadline = std::chrono::steady_clock::now() + kBudget;
  while (samples.size() < kMinSamples ||
         (samples.size() < kMaxSamples && std::chrono::steady_clock::now() < deadline))
    samples.push_back(timeBatch(device, call, batch));
  std::ranges::sort(samples);
  return samples;
}

std::string format(const char *pattern, double value) {
  char text[32];
  std::snprintf(text, sizeof text, pattern, value);
  return text;
}

std::string formatTime(double seconds) {
  if (seconds >= 1)
    return format("%.2f s ", seconds);
  return seconds >= 1e-3 ? format("%.2f ms", seconds * 1e3) : format("%.2f us", seconds * 1e6);
}

} // namespace

void benchCommand(const Invocation &invocation) {
  Session session(invocation);
  session.silenceKernels();
  Call call(session, invocation);
  const char *kernel = kc_kernel_name(call.instance.get());
  std::uint64_t bytes = 0;
  for (const Argument &argument : call.arguments)
    bytes += argument.kind == KC_PARAMETER_VALUE ? 0 : argument.data.bytes.size();
  if (!invocation.json)
    std::printf("%s, %s bytes of buffers\n%-9s %10s %9s\n", kernel, std::to_string(bytes).c_str(),
                "device", "median", "GB/s");

  std::vector<std::string> rows;
  auto bench = [&](kc_device *device) {
    const kc_device_info &info = *kc_device_get_info(device);
    std::vector<double> samples = sample(device, DeviceCall(call, device));
    double median = samples[samples.size() / 2];
    if (!invocation.json)
      std::printf("%-9s %10s %9.2f  %s\n", info.name, formatTime(median).c_str(),
                  median > 0 ? static_cast<double>(bytes) / median / 1e9 : 0, info.description);
    rows.push_back(jsonObject({{"device", jsonString(info.name)},
                               {"description", jsonString(info.description)},
                               {"kernel", jsonString(kernel)},
                               {"median_seconds", format("%.6e", median)},
                               {"min_seconds", format("%.6e", samples.front())},
                               {"max_seconds", format("%.6e", samples.back())},
                               {"samples", std::to_string(samples.size())},
                               {"bytes", std::to_string(bytes)}}));
  };
  auto skip = [&](const std::string &name, const std::string &why) {
    std::fprintf(invocation.json ? stderr : stdout, "%-9s skipped: %s\n", name.c_str(),
                 why.c_str());
  };

  Failures failures;
  failures.attempt("", [&] { session.forEachDevice(call.instance.get(), bench, skip); });
  if (invocation.json)
    print(jsonLines(rows));
  failures.throwIfAny();
}

} // namespace kernelc::cli
