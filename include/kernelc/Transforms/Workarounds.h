// The passes that steer code around the faults and limits of drivers. Each does nothing unless the
// capabilities ask for it. docs/internals/workarounds.md lists the drivers and the reproducers.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

mlir::LogicalResult flattenBarriers(mlir::ModuleOp module);
mlir::LogicalResult shareCalls(mlir::ModuleOp module);
bool hasCallsToShare(mlir::ModuleOp module);
mlir::LogicalResult detectCutLoops(mlir::ModuleOp module);
mlir::LogicalResult extendByWords(mlir::ModuleOp module);
mlir::LogicalResult keepMinimaApart(mlir::ModuleOp module);
mlir::LogicalResult flattenBranches(mlir::ModuleOp module);
mlir::LogicalResult closeArms(mlir::ModuleOp module);
mlir::LogicalResult avoidForks(mlir::ModuleOp module);
mlir::LogicalResult nameConstants(mlir::ModuleOp module);

// Two source texts can mean the same IR, and a driver may mind which it gets. These unit attributes
// tell the printer which one a pass has chosen.

/// On a barrier just before a yield: it comes after the assignments that the yield is printed as.
constexpr llvm::StringLiteral kClosesArmAttr = "kc.closes_arm";
/// On an `scf.if`: the second arm is an `if` of its own, on the opposite condition.
constexpr llvm::StringLiteral kNoElseAttr = "kc.no_else";
/// On an `arith.select`: it is made of masks, and not of `?:`.
constexpr llvm::StringLiteral kBranchlessAttr = "kc.branchless";
/// On an `arith.constant`: it is declared with a name where it stands, and is no literal at its
/// use.
constexpr llvm::StringLiteral kNamedAttr = "kc.named";

} // namespace kernelc
