// Chooses the next token from a model's logits.

#ifndef KERNELC_LLM_SAMPLER_H
#define KERNELC_LLM_SAMPLER_H

#include <cstdint>
#include <random>
#include <span>

namespace kernelc::llm {

struct Sampling {
  /// Above zero; greedy decoding needs no sampler.
  double temperature = 0.8;
  /// Keeps the likeliest `topK` tokens, or all if it is 0, and of those the fewest that together
  /// have `topP` of their probability.
  std::uint32_t topK = 40;
  double topP = 0.95;
};

/// The logits must be finite.
std::uint32_t sample(std::span<const float> logits, const Sampling &sampling,
                     std::mt19937_64 &random);

} // namespace kernelc::llm

#endif
