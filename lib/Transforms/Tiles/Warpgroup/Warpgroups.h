// What the warpgroup unit and its producer share.

#pragma once

#include "Tiles/Pipelines.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::tiles {

constexpr unsigned kWarpgroupSize = 4 * kSubgroupSize;

/// Marks a product whose sums are all zero before it, so that it need not read them.
constexpr llvm::StringLiteral kFromZeroAttr = "kc.from_zero";

/// Whether a product is left running once it has started. Schedule.h says when it is waited for.
inline bool runsOn(const Group &group, kc::TileMmaOp product) {
  return !addsPartialSums(product, group.view(product.getRight()).tile);
}

/// A value that a subgroup agrees on, in a form that shows the driver's compiler so.
mlir::Value provenUniform(Builder &b, mlir::Value value);

} // namespace kernelc::tiles
