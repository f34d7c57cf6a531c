// Runs a recipe's plan: finds scratch memory, then launches each step as a caller would.

#pragma once

#include "ABI/PlanExpressions.h"
#include "Launch.h"
#include "TypeHandle.h"

namespace kernelc {

class Recipe {
public:
  Recipe(const Kernel &recipe, const Plan &plan);

  /// Needs the device's lock, and `arguments` to be the last that were checked. Sets
  /// `hasStarted`, if given, once every step has been accepted; a failure before that queues
  /// nothing.
  void launch(Device &device, std::span<const kc_argument> arguments, LaunchAction action,
              bool *hasStarted = nullptr) const;

private:
  class Run;

  const Kernel &recipe;
  PlanExpressions expressions;
  /// Tells which step a launch takes, if it takes only one.
  CachedExpression takenSteps;
  std::vector<const kc_type *> scratchTypes;
  /// What each step launches; null for a loop.
  std::vector<Kernel *> parts;
};

} // namespace kernelc
