// What `verify` and tuning need to know of a kernel before they compare its results. Both take the
// IR as the front end leaves it.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The kc_float_use bits of the kernel and its functions.
uint32_t findFloatUse(mlir::ModuleOp module);

/// Whether what is in a buffer may decide when a loop ends, where a store goes, or where an access
/// with no bounds check goes. If not, the kernel can be run on any data.
bool trustsData(mlir::ModuleOp module);

} // namespace kernelc
