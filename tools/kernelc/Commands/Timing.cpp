#include "Timing.h"

#include <algorithm>

namespace kernelc::cli {
namespace {

/// Short launches are timed in batches this long, which hides the cost of reading the clock.
constexpr double kBatchSeconds = 2e-3;
constexpr double kMaxBatch = 100;
constexpr std::size_t kMinSamples = 5, kMaxSamples = 101;

double timeBatch(const Device &device, const DeviceCall &call, unsigned launches) {
  double seconds = device.time([&] {
    for (unsigned i = 0; i < launches; ++i)
      call.launch();
  });
  return seconds / launches;
}

} // namespace

std::vector<double> sampleTimes(const Device &device, const DeviceCall &call,
                                std::chrono::milliseconds budget) {
  call.launch(); // Compiles, and touches every page.
  device.finish();
  double estimate = std::max(timeBatch(device, call, 1), 1e-9);
  auto batch = static_cast<unsigned>(std::clamp(kBatchSeconds / estimate, 1.0, kMaxBatch));

  std::vector<double> samples;
  auto deadline = std::chrono::steady_clock::now() + budget;
  while (samples.size() < kMinSamples ||
         (samples.size() < kMaxSamples && std::chrono::steady_clock::now() < deadline))
    samples.push_back(timeBatch(device, call, batch));
  std::ranges::sort(samples);
  return samples;
}

std::string formatTime(double seconds) {
  if (seconds >= 1)
    return formatNumber("%.2f s ", seconds);
  return seconds >= 1e-3 ? formatNumber("%.2f ms", seconds * 1e3)
                         : formatNumber("%.2f us", seconds * 1e6);
}

} // namespace kernelc::cli
