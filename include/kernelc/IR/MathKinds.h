// The shape of each kc.math operation.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::kc {

struct MathInfo {
  unsigned arity;
  bool onFloats;
  /// The result is i1, lane by lane.
  bool isPredicate;
};

MathInfo infoOf(MathKind kind);

} // namespace kernelc::kc
