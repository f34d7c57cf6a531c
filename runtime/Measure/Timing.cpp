#include "Timing.h"

#include <algorithm>

namespace kernelc {
namespace {

/// Short launches are timed in batches this long, which hides the cost of reading the clock.
constexpr double kBatchSeconds = 2e-3;
constexpr double kMaxBatch = 100;
constexpr std::size_t kMinSamples = 5, kMaxSamples = 101;

} // namespace

std::vector<double> sampleTimes(Call &call, Kernel &launched, std::chrono::milliseconds budget) {
  call.time(launched, 1); // Compiles, and touches every page.
  double estimate = std::max(call.time(launched, 1), 1e-9);
  auto batch = static_cast<std::size_t>(std::clamp(kBatchSeconds / estimate, 1.0, kMaxBatch));

  std::vector<double> samples;
  auto deadline = std::chrono::steady_clock::now() + budget;
  while (samples.size() < kMinSamples ||
         (samples.size() < kMaxSamples && std::chrono::steady_clock::now() < deadline))
    samples.push_back(call.time(launched, batch));
  std::ranges::sort(samples);
  return samples;
}

} // namespace kernelc
