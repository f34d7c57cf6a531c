// Turns the body of a recipe into a plan. Constants, and loops with constant bounds, are resolved
// here; whatever depends on the arguments becomes a launch expression.

#pragma once

#include "Context.h"

namespace kernelc::sema {

struct Recipe {
  struct Launch {
    const Decl *kernel = nullptr;
    /// Nothing for one that takes its default.
    Operands generics;
    std::string identity;
  };

  Plan plan;
  /// One for each step that is no loop.
  std::vector<Launch> launches;
  /// Those for which `has(…)` was true.
  CapabilitySet features;
};

/// The body of the current frame, whose parameters are declared.
Recipe translateRecipe(Context &c);

} // namespace kernelc::sema
