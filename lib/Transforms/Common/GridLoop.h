// For a kernel whose hardware groups each run many groups of its grid, one after another.

#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// The grid may have more than 2^32 groups, so a position has three digits. `sizes` are the grid's
/// first two, and are not 0.
inline Values advanceInGrid(Builder &b, Values position, mlir::Value distance,
                            mlir::ValueRange sizes) {
  for (unsigned dim = 0; dim < 2; ++dim) {
    mlir::Value sum = b.add(position[dim], distance);
    position[dim] = b.raw(kc::MathKind::rem_u, {sum, sizes[dim]});
    distance = b.raw(kc::MathKind::div_u, {sum, sizes[dim]});
  }
  position[2] = b.add(position[2], distance);
  return position;
}

/// Whether one group could find memory still in use by the group before it.
inline bool sharesMemory(kc::KernelOp kernel) {
  bool shares = false;
  kernel.walk([&](kc::AccessOpInterface access) {
    shares |= access.getMemory().getType().getSpace() == kc::Space::shared;
  });
  kernel.walk([&](kc::CollectiveOp op) { shares |= op.getScope() == kc::Scope::group; });
  return shares;
}

} // namespace kernelc
