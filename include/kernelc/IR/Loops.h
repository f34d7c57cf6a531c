// The unit attributes of an scf.for, and questions about one.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// `for i in group(a..b)`: each iteration is run by one work-item of the group, and each work-item
/// carries its own values through its own iterations.
constexpr llvm::StringLiteral kGroupLoopAttr = "kc.group";
/// A group loop in mode `exact`, which shares out its iterations in the way the language fixes.
constexpr llvm::StringLiteral kExactLoopAttr = "kc.exact";
/// Those iterations go to the work-items in runs of this many.
constexpr uint32_t kExactRunLength = 8;

/// A loop, or a branch, for what is left over. It is short, and not worth unrolling.
constexpr llvm::StringLiteral kTailAttr = "kc.tail";
/// The version of a loop that runs only if a faster one cannot. It is not worth optimising.
constexpr llvm::StringLiteral kSlowPathAttr = "kc.slow";
/// A loop that is unrolled as far as pays. A driver that went further would only take registers.
constexpr llvm::StringLiteral kUnrolledAttr = "kc.unrolled";

/// Null unless `value` is a loop's counter. MLIR's `getForInductionVarOwner` also answers for a
/// value that the loop carries.
inline mlir::scf::ForOp loopCountedBy(mlir::Value value) {
  mlir::scf::ForOp loop = mlir::scf::getForInductionVarOwner(value);
  return loop && loop.getInductionVar() == value ? loop : nullptr;
}

inline bool isGroupLoop(mlir::Operation *op) {
  return llvm::isa<mlir::scf::ForOp>(op) && op->hasAttr(kGroupLoopAttr);
}

inline bool isCold(mlir::Operation *op) {
  return op->hasAttr(kTailAttr) || op->hasAttr(kSlowPathAttr);
}

inline bool isInColdCode(mlir::Operation *op) {
  return op && (isCold(op) || isInColdCode(op->getParentOp()));
}

inline bool staysRolled(mlir::Operation *loop) {
  return isCold(loop) || loop->hasAttr(kUnrolledAttr);
}

inline llvm::SmallVector<mlir::scf::ForOp> groupLoopsOf(mlir::Operation *root) {
  llvm::SmallVector<mlir::scf::ForOp> loops;
  root->walk([&](mlir::scf::ForOp loop) {
    if (isGroupLoop(loop))
      loops.push_back(loop);
  });
  return loops;
}

} // namespace kernelc
