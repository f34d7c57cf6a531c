// Passes for targets with the trait `raster`, where a thread is a vertex and cannot write memory.
// docs/internals/raster.md describes the scheme.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

mlir::LogicalResult checkRaster(mlir::ModuleOp module);
mlir::LogicalResult deferStores(mlir::ModuleOp module);

/// How a kernel writes one buffer.
struct RasterOutput {
  enum class Kind : std::uint8_t {
    Store,
    Add,
    AddFloat,
    /// Floats in mode `exact`, which blending is not fit for.
    AddExact,
  };

  Kind kind = Kind::Store;
  /// The size of each write: 4, 8, 16 or 32 bits.
  unsigned unitBits = 32;
  /// The most writes that one thread makes; 0 if the buffer is only read.
  unsigned writes = 0;
};

/// What deferStores found for a parameter.
RasterOutput rasterOutputOf(kc::KernelOp kernel, unsigned parameter);

} // namespace kernelc
