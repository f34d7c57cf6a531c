#pragma once

#include "Storage.h"

namespace kernelc::tiles {

/// Copies the body of `map` here, once for each of a work-item's elements.
void lowerMap(Builder &b, const Group &group, kc::TileMapOp map, const Spread &spread);

} // namespace kernelc::tiles
