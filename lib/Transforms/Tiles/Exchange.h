// The two operations that move an accumulator's elements between threads.

#pragma once

#include "MatrixUnit.h"

namespace kernelc::tiles {

/// Owns the shared memory that they use where shuffles will not do.
class Exchange {
public:
  explicit Exchange(const Group &group);

  unsigned scratchBytes() const { return bytes; }

  void reduce(Builder &b, kc::TileReduceOp op, const MatrixUnit &unit);
  /// Gives each thread that holds a copy of some elements those of their owner.
  void updateCopies(Builder &b, const Accumulator &accumulator, unsigned columns,
                    const Thread &thread);

private:
  mlir::Value scratch(Builder &b);

  const Group &group;
  unsigned bytes = 0;
  mlir::Value memory;
};

/// Whether a reduction needs shared memory, and so barriers.
bool reducesThroughMemory(const Group &group, kc::TileReduceOp op);

/// Whether only the owner of an element may run the body of `map` for it, and not each thread with
/// a copy.
bool runsInOwnersOnly(kc::TileMapOp map, const AccumulatorLayout &layout);

/// Combines `terms` in the order of kc.tile_reduce.
mlir::Value foldLine(Builder &b, kc::TileReduceOp op, mlir::ValueRange terms);

} // namespace kernelc::tiles
