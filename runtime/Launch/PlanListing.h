// A recipe as plain code: its plan as text, and the kernels that the text names.

#pragma once

#include "Kernel.h"

struct kc_plan {
  struct Entry {
    /// What the text calls it.
    std::string name;
    kernelc::Kernel *kernel;
  };

  /// Null unless `kernel`, which has an instance, is a recipe.
  static std::unique_ptr<kc_plan> of(const kernelc::Kernel &kernel, std::string_view target,
                                     const kernelc::Options &options);

  explicit kc_plan(kc_module &module) : module(module) {}

  /// Owns the kernels.
  const kernelc::Ref<kc_module> module;
  std::string text;
  std::vector<Entry> kernels;
};
