// The passes that map a kernel's launch, work-items and memory onto a target, in pipeline order.
// Each file in lib/Transforms says more.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

mlir::LogicalResult lowerParameters(mlir::ModuleOp module);
mlir::LogicalResult lowerBoundsChecks(mlir::ModuleOp module);
mlir::LogicalResult lowerReports(mlir::ModuleOp module);
mlir::LogicalResult loopOverGrid(mlir::ModuleOp module);

bool hasTiles(mlir::ModuleOp module);
bool hasComputedTiles(mlir::ModuleOp module);
mlir::LogicalResult widenComputedTiles(mlir::ModuleOp module);
mlir::LogicalResult lowerTiles(mlir::ModuleOp module);
mlir::LogicalResult loadAhead(mlir::ModuleOp module);
bool hasRegisterOperands(mlir::ModuleOp module);
mlir::LogicalResult pairHalves(mlir::ModuleOp module);

mlir::LogicalResult mergeBranches(mlir::ModuleOp module);
mlir::LogicalResult mergeWorkItems(mlir::ModuleOp module);
mlir::LogicalResult shareStridedLoops(mlir::ModuleOp module);
bool hasGroupLoops(mlir::ModuleOp module);
mlir::LogicalResult lowerGroupLoops(mlir::ModuleOp module);
mlir::LogicalResult splitShortVectors(mlir::ModuleOp module);
mlir::LogicalResult relaxBarriers(mlir::ModuleOp module);
mlir::LogicalResult predicateSubgroups(mlir::ModuleOp module);
mlir::LogicalResult lowerCollectives(mlir::ModuleOp module);
mlir::LogicalResult proveUniformity(mlir::ModuleOp module);

mlir::LogicalResult mapWorkItems(mlir::ModuleOp module);
mlir::LogicalResult splitAtBarriers(mlir::ModuleOp module);
mlir::LogicalResult widenRegions(mlir::ModuleOp module);

mlir::LogicalResult versionLoops(mlir::ModuleOp module);
mlir::LogicalResult batchLoads(mlir::ModuleOp module);
mlir::LogicalResult divideByReciprocals(mlir::ModuleOp module);

mlir::LogicalResult splitLaneAccesses(mlir::ModuleOp module);
mlir::LogicalResult mergeChecks(mlir::ModuleOp module);
mlir::LogicalResult mergeOverlappingLoads(mlir::ModuleOp module);
mlir::LogicalResult combineAccesses(mlir::ModuleOp module);
mlir::LogicalResult expandAtomics(mlir::ModuleOp module);
mlir::LogicalResult packMemory(mlir::ModuleOp module);
mlir::LogicalResult indexMemory(mlir::ModuleOp module);

mlir::LogicalResult interleaveOperands(mlir::ModuleOp module);
mlir::LogicalResult startEarly(mlir::ModuleOp module);
mlir::LogicalResult finishLayout(mlir::ModuleOp module);
mlir::LogicalResult checkLegality(mlir::ModuleOp module);

} // namespace kernelc
