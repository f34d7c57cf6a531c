// Says how the results of one launch differ from another's.

#pragma once

#include "Call.h"
#include "kernelc/ABI/Comparison.h"
#include "kernelc/measure.h"

namespace kernelc {

/// A kc_outcome that owns its text.
struct Outcome {
  /// Points into this object.
  kc_outcome view() const { return {verdict, text.c_str(), passingTolerance}; }

  kc_verdict verdict = KC_VERDICT_PENDING;
  std::string text;
  double passingTolerance = 0;
};

/// `reference` names where `expected` came from.
Outcome compareResults(const Call &call, const Results &expected, const Results &actual,
                       const Standard &standard, std::string_view reference);

} // namespace kernelc
