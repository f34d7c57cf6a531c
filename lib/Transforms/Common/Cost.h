// Rough measures of code, for passes that weigh a gain against the copies that it takes.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/IR/Builder.h"
#include "kernelc/IR/MathKinds.h"

namespace kernelc {

inline uint64_t sizeOf(mlir::Operation *root) {
  uint64_t size = 0;
  root->walk([&](mlir::Operation *) { ++size; });
  return size;
}

/// About how many instructions one lane of `op` takes, without its regions.
inline uint64_t costOf(mlir::Operation *op) {
  constexpr uint64_t kDivision = 8, kFunction = 16, kLongFunction = 64;
  if (llvm::isa<kc::CallOp>(op))
    return kLongFunction;
  auto math = llvm::dyn_cast<kc::MathOp>(op);
  if (!math)
    return op->getNumOperands() != 0 ? 1 : 0;
  using enum kc::MathKind;
  if (kc::infoOf(math.getKind()).isDivision ||
      llvm::is_contained({div, sqrt, rsqrt}, math.getKind()))
    return kDivision;
  if (math.getKind() == pow && math.getMode() != kc::Mode::fast)
    return kLongFunction;
  return kc::infoOf(math.getKind()).isExpensive || math.getKind() == rem ? kFunction : 1;
}

/// The lanes of exact arithmetic that costs at least `leastCost`, on hardware that may flush. Each
/// brings checks, and a slow path which seldom runs but which the driver must compile.
inline uint64_t checkedOperationsIn(mlir::Operation *root, const Capabilities &capabilities,
                                    uint64_t leastCost = 0) {
  uint64_t count = 0;
  if (capabilities.has(Feature::LooseFloats))
    root->walk([&](kc::MathOp op) {
      if (op.getMode() == kc::Mode::exact && costOf(op) >= leastCost &&
          llvm::isa<mlir::FloatType>(mlir::getElementTypeOrSelf(op.getType())))
        count += laneCount(op.getType());
    });
  return count;
}

/// Whether neighbouring operations share one copy of their slow path, in a loop. Mesa 22 would
/// count that loop towards its limit even where no thread enters it.
inline bool sharesSlowPaths(const Capabilities &capabilities) {
  return !capabilities.has(Feature::LoopLimit);
}

inline uint64_t totalCostOf(mlir::Operation *root) {
  uint64_t cost = 0;
  root->walk([&](mlir::Operation *op) { cost += costOf(op); });
  return cost;
}

} // namespace kernelc
