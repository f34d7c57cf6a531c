// Rounds the results of a map to a narrow float, many at a time.

#pragma once

#include "Storage.h"

namespace kernelc::tiles {

/// Marks the tiles and accumulators that only products read, while all their uses are still there.
void markProductOperands(kc::KernelOp kernel);

/// The conversion from f32 that gives every element of one of a map's matrices its value.
class Rounding {
public:
  /// Nothing unless the hardware has the conversion, and the body does nothing else with the cell.
  static std::optional<Rounding> of(kc::TileMapOp map, mlir::Value matrix,
                                    const Capabilities &capabilities);

  /// Converts a power of two of values, which fill whole words.
  Values apply(Builder &b, mlir::ValueRange inputs) const;

  /// Makes the body store the f32 instead, and returns what it stored before.
  mlir::Value putOff();

  kc::StoreOp store;

private:
  mlir::Type type;
  bool saturates = false;
  /// Whether nothing can tell one NaN from another in the result.
  bool ignoresNaNBits = false;
};

} // namespace kernelc::tiles
