#pragma once

#include "kernelc/IR/Tiles.h"

namespace kernelc::tiles {

/// Gives a map over tiles alone a `run`, by copying its body for each column.
void widenMap(kc::TileMapOp map, unsigned run);

} // namespace kernelc::tiles
