#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Writes exact operations on f32 in terms of those that have a quick form, where the bits are the
/// same.
void respellForSpeculation(mlir::ModuleOp module);

} // namespace kernelc
