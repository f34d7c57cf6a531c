#include "Sampler.h"

#include "PortableMath.h"

#include <algorithm>
#include <numeric>
#include <vector>

namespace kernelc::llm {

std::uint32_t sample(std::span<const float> logits, const Sampling &sampling,
                     std::mt19937_64 &random) {
  std::vector<std::uint32_t> order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::size_t kept =
      sampling.topK ? std::min<std::size_t>(sampling.topK, order.size()) : order.size();
  std::ranges::partial_sort(order, order.begin() + static_cast<std::ptrdiff_t>(kept),
                            [&](std::uint32_t a, std::uint32_t b) {
                              return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
                            });

  std::vector<double> cumulative(kept);
  double total = 0;
  for (std::size_t i = 0; i < kept; ++i)
    cumulative[i] = total +=
        portable::exp((logits[order[i]] - logits[order[0]]) / sampling.temperature);
  auto last = std::ranges::lower_bound(cumulative, sampling.topP * total);
  // The standard fixes the generator's bits but not its distributions, and a seed should give the
  // same text with any library.
  double point = static_cast<double>(random() >> 11) * 0x1p-53 * *last;
  return order[std::upper_bound(cumulative.begin(), last, point) - cumulative.begin()];
}

} // namespace kernelc::llm
