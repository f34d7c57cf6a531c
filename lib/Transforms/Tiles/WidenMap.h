// Has the body of a map over tiles serve a run of neighbouring columns.

#pragma once

#include "kernelc/ABI/Capabilities.h"
#include "kernelc/IR/Tiles.h"

namespace kernelc::tiles {

/// Fills the cell of a map that has a `run`.
void storeRun(Builder &b, mlir::Value cell, mlir::ValueRange elements);

/// Whether `map` sets every element of one tile from read-only memory, and does nothing else.
bool onlyComputesTile(kc::TileMapOp map);
/// The bits from one column's element to the next one's, for a load from a buffer; or 0.
int64_t stepOf(kc::LoadOp load, kc::TileMapOp map);

/// Gives `map` that `run`, with a copy of its body for each column.
void widenMap(kc::TileMapOp map, unsigned run);

/// The same for a map that only computes a tile. Elements that lie together come in one load, and
/// one bounds check serves the run. A run that straddles an edge, or is not aligned, is done again
/// by elements, in a branch that is marked as a slow path.
void widenComputation(kc::TileMapOp map, unsigned run, const Capabilities &capabilities);

} // namespace kernelc::tiles
