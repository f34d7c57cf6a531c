// One launch in a recipe: which instance it launches, and what it passes.

#pragma once

#include "LaunchExpressions.h"
#include "Recipes.h"

namespace kernelc::sema {

struct TranslatedStep {
  Recipe::Launch launch;
  /// Trailing ones that take their defaults are left out.
  std::vector<LaunchExpr> arguments;
};

TranslatedStep translateStep(Context &c, LaunchTranslator &expressions, const Expr &call);

} // namespace kernelc::sema
