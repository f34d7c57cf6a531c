// Finds the f32 values that are never -0, through branches and loops. A sum is -0 only if both its
// terms are, so most accumulators are among them, and the signs of their terms do not matter.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

llvm::DenseSet<mlir::Value> findPositiveZeros(mlir::ModuleOp module);

} // namespace kernelc
