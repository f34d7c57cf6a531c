// Maps that reach an accumulator. Each work-item runs the body for the elements that it holds.

#pragma once

#include "Exchange.h"

namespace kernelc::tiles {

void lowerMap(Builder &b, const Group &group, kc::TileMapOp map, const Thread &thread,
              Exchange &exchange);

} // namespace kernelc::tiles
