// What the warpgroup unit and its producer share.

#pragma once

#include "Tiles/Pipelines.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::tiles {

constexpr unsigned kWarpgroupSize = 4 * kSubgroupSize;

/// Marks a product that is left running. Its loop commits it and waits for it.
constexpr llvm::StringLiteral kOverlappedAttr = "kc.overlapped";

/// The registers that each thread needs for the kernel's products.
unsigned registersForWarpgroups(const Group &group);
/// Waits for every product, and gives `sums` back.
Values awaitProducts(Builder &b, mlir::ValueRange sums);
/// A value that a subgroup agrees on, in a form that shows the driver's compiler so.
mlir::Value provenUniform(Builder &b, mlir::Value value);

} // namespace kernelc::tiles
