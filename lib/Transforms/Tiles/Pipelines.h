// Tiles that are filled ahead of the operations that read them.

#pragma once

#include "Fill.h"
#include "MatrixUnit.h"

namespace kernelc::tiles {

struct Pipeline {
  /// The loads and maps that can run early. They stand in one block, whose other operations stay in
  /// their order.
  llvm::SmallVector<mlir::Operation *> fills;
  /// Whose body that is. Null for a single load, which runs early only if other threads do it.
  mlir::scf::ForOp loop;
  unsigned stages = 1;

  /// What stands for the values that `fill` uses, when the loop's counter is `counter`.
  mlir::IRMapping valuesAt(Builder &b, mlir::Operation *fill, mlir::Value counter) const;
  /// The number of trips.
  mlir::Value trips(Builder &b) const;
};

inline mlir::Value tileOf(mlir::Operation *fill) { return declarationOf(fill->getOperand(0)); }
/// The values from outside that a load or a map uses, other than its tile.
llvm::SetVector<mlir::Value> inputsOf(mlir::Operation *fill);
/// Why a load, or a map over tiles, must stay where it is even if its inputs are known; or "".
llvm::StringRef whyNotEarly(mlir::Operation *fill);

/// One for each loop that asks for stages and has a fill that can run early.
llvm::SmallVector<Pipeline> findPipelines(kc::KernelOp kernel);

// Each of these replaces the pipeline's fills, and sets the stage of their tiles.

/// Asynchronous copies fill all stages but the one being read. Needs two or more.
void feedByAsyncCopies(Group &group, const MatrixUnit &unit, const Pipeline &pipeline);
/// The next trip's tiles wait in registers. Needs one stage.
void feedThroughRegisters(Group &group, const MatrixUnit &unit, const Pipeline &pipeline);

} // namespace kernelc::tiles
