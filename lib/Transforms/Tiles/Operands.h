// Brings the operands of loads and products into forms that the matrix unit has.

#pragma once

#include "MatrixUnit.h"

namespace kernelc::tiles {

/// Afterwards no load fills a transposed tile, and the unit can read each operand where it is.
void prepareOperands(const Group &group, const MatrixUnit &unit);

} // namespace kernelc::tiles
