// The command line of kernelc-llm.

#ifndef KERNELC_LLM_ARGUMENTS_H
#define KERNELC_LLM_ARGUMENTS_H

#include "Failure.h"
#include "Model.h"
#include "Sampler.h"
#include "Tuning.h"

namespace kernelc::llm {

struct UsageError : Failure {
  using Failure::Failure;
};

struct Arguments {
  std::string model, prompt, promptFile, device = "auto", logitsFile, reportFile, preTokenizer;
  std::uint32_t tokens = 256, context = 0, threads = 0;
  /// 0 leaves it to the device.
  std::uint32_t batch = 0;
  Sampling sampling;
  std::optional<std::uint64_t> seed;
  bool ignoresEnd = false, tokenizes = false, measuresPerplexity = false, profiles = false;
  const Format *randomFormat = nullptr;
  /// Llama 3 8B's.
  Shape randomShape{32, 4096, 14336, 32, 8, 128256};
  std::uint32_t randomPrompt = 1;
  bool isExact = false;
  Constants tuning;

  /// Throws a UsageError if the run would write over that file.
  void checkIsNoOutput(const std::string &input) const;
};

/// Nothing, if --help or --version has been answered.
std::optional<Arguments> parseArguments(int argc, char **argv);

} // namespace kernelc::llm

#endif
