// Stores of accumulators by the copy engine (TMA), which go on while the next group's products run.
//
// All groups of a launch tend to end together, and their own stores would then wait for memory.
// Instead, each subgroup puts its 16 rows in shared memory, a panel at a time, and hands each panel
// to the engine. The panels take the shared memory that the tiles have left over.

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

class Outbox {
public:
  /// `work` is the work-items' loop over groups.
  Outbox(Group &group, mlir::Operation *work);

  /// Lowers `op`, and returns true, if the engine can ever do it.
  bool send(Builder &b, kc::TileStoreOp op, const Thread &thread);

private:
  bool mayBeLate(kc::TileStoreOp op) const;
  void open(Builder &b);

  Group &group;
  mlir::Operation *work;
  /// The panels that each subgroup has room for.
  unsigned panels;
  mlir::Value memory;
  /// Found ahead of the lowering, which adds users to a buffer.
  llvm::DenseSet<mlir::Operation *> stores;
};

} // namespace kernelc::tiles
