// Loops whose tiles are loaded some trips ahead of the products that read them.

#pragma once

#include "MatrixUnit.h"
#include "Transfer.h"

namespace kernelc::tiles {

struct Pipeline {
  mlir::scf::ForOp loop;
  /// Those that can run early. The loop's other operations stay in their order.
  llvm::SmallVector<kc::TileLoadOp> loads;
  unsigned stages = 1;

  /// What `load` would reach on another trip.
  Transfer windowAt(Builder &b, kc::TileLoadOp load, mlir::Value trip) const;
};

/// One for each loop that asks for stages and has a load that can run early.
llvm::SmallVector<Pipeline> findPipelines(kc::KernelOp kernel);

// Each of these replaces the pipeline's loads, and sets the stage of their tiles.

/// Asynchronous copies fill all stages but the one being read. Needs two or more.
void feedByAsyncCopies(Group &group, const MatrixUnit &unit, const Pipeline &pipeline);
/// The next trip's tiles wait in registers. Needs one stage.
void feedThroughRegisters(Group &group, const MatrixUnit &unit, const Pipeline &pipeline);

} // namespace kernelc::tiles
