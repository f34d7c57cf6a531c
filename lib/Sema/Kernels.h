// Checks a kernel or a recipe, with its signature.

#pragma once

#include "Recipes.h"

namespace kernelc::sema {

const Decl &findKernel(Context &c, const KernelRequest &request);
/// The generic arguments that `request` gives or implies; Nothing for the rest.
Operands requestedGenerics(Context &c, const Decl &kernel, const KernelRequest &request);

struct KernelOrRecipe {
  CheckedKernel kernel;
  /// Empty for a kernel.
  Recipe recipe;
};
KernelOrRecipe checkKernel(Context &c, const Decl &decl, const KernelRequest &request);

} // namespace kernelc::sema
