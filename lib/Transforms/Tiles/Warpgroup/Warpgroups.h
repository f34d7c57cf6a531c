// What the warpgroup unit and its producer share.

#pragma once

#include "Products.h"
#include "Tiles/Pipelines.h"
#include "kernelc/IR/Hardware.h"

namespace kernelc::tiles {

constexpr unsigned kWarpgroupSize = 4 * kSubgroupSize;
/// Of one instruction.
constexpr unsigned kBlockRows = 64;
/// Products and TMA swizzle by address, with this period.
constexpr unsigned kSwizzleAlignment = 1024;

/// A value that a subgroup agrees on, in a form that shows the driver's compiler so.
mlir::Value provenUniform(Builder &b, mlir::Value value);

} // namespace kernelc::tiles
