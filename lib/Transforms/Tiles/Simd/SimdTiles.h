#pragma once

#include "Tiles/Storage.h"

namespace kernelc::tiles {

/// Replaces every tile operation, where one thread runs a whole group.
void lowerTilesToSimd(const Group &group);

} // namespace kernelc::tiles
