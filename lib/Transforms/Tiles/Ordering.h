// The barriers that tile operations need.

#pragma once

#include "MatrixUnit.h"

namespace kernelc::tiles {

/// A tile operation acts as a barrier. Adds those that an access to other memory could notice.
void orderMemory(kc::KernelOp kernel);
/// Puts barriers around the operations that write tiles.
void orderTiles(kc::KernelOp kernel, const MatrixUnit &unit);

} // namespace kernelc::tiles
