// Rounds the results of a map to a narrow float, many at a time.

#pragma once

#include "Storage.h"

namespace kernelc::tiles {

/// Marks the tiles and accumulators that only products read, while all their uses are still there.
void markProductOperands(kc::KernelOp kernel);

/// The conversions from f32 that give every element of one of a map's matrices its value.
class Rounding {
public:
  /// Nothing unless the hardware has the conversion, and the body does nothing else with the cell.
  static std::optional<Rounding> of(kc::TileMapOp map, mlir::Value matrix,
                                    const Capabilities &capabilities);

  /// Converts a power of two of values, which fill whole words.
  Values apply(Builder &b, mlir::ValueRange inputs) const;

  /// One for each element of the map's run, in order. Each stores a kc.convert.
  llvm::SmallVector<kc::StoreOp> stores;

private:
  mlir::Type type;
  bool saturates = false;
  /// Whether nothing can tell one NaN from another in the result.
  bool ignoresNaNBits = false;
};

} // namespace kernelc::tiles
