// The .kcb format; docs/bundles.md describes it.

#pragma once

#include "kernelc/ABI/Module.h"

namespace kernelc {

struct Bundle {
  struct Kernel {
    KernelInfo info;
    std::vector<Program> instances;
  };

  std::vector<Kernel> kernels;

  /// Whether `bytes` start as a bundle does, even a truncated one.
  static bool isBundle(std::string_view bytes);
  /// Throws KC_ERROR_BUNDLE, with `name` in the message. Every index in the result is in range.
  static Bundle read(std::string_view bytes, const std::string &name);
  std::string write() const;
};

std::shared_ptr<const Module> makeBundleModule(Bundle bundle, std::string name);

} // namespace kernelc
