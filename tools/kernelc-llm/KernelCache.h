// The kernels of a module, configured once for each set of constants.

#ifndef KERNELC_LLM_KERNELCACHE_H
#define KERNELC_LLM_KERNELCACHE_H

#include "Tuning.h"
#include "kernelc/kernelc.hpp"

#include <cstdio>

namespace kernelc::llm {

/// Text for a constant, which gives back the same float.
inline std::string floatLiteral(float value) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%.9e", value);
  return text.data();
}

class KernelCache {
public:
  explicit KernelCache(Module module) : module(std::move(module)) {}

  Kernel get(const std::string &name, const Constants &constants = {}) {
    Kernel &cached = kernels[{name, constants}];
    if (!cached) {
      Options options;
      for (const auto &[constant, value] : constants)
        options.define(constant, value);
      cached = module.kernel(name).with(options);
    }
    return cached;
  }

private:
  Module module;
  std::map<std::pair<std::string, Constants>, Kernel> kernels;
};

} // namespace kernelc::llm

#endif
