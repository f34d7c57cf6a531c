#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::interpreter {

/// Replaces each tile operation with its definition.
void expandTiles(mlir::ModuleOp module);

} // namespace kernelc::interpreter
