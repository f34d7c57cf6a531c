// The passes that any stage of the pipeline may use. Each file in lib/Transforms says more.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Folds, merges equal operations, hoists out of loops and removes dead code.
mlir::LogicalResult simplify(mlir::ModuleOp module);

/// Unrolls loops marked `kc.unroll`, and short ones that index local memory or vectors.
mlir::LogicalResult unrollLoops(mlir::ModuleOp module);

/// Moves local memory that is accessed only at constant addresses into values.
mlir::LogicalResult promoteLocalMemory(mlir::ModuleOp module);

/// A copy of a function of scalars that works on `lanes` values at once, made on first use.
kc::FuncOp widenFunction(kc::FuncOp function, unsigned lanes);

/// Without a specialisation, the result suits any tensor. The interpreter runs that.
mlir::LogicalResult lowerTensors(mlir::ModuleOp module);

} // namespace kernelc
