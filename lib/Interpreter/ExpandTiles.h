#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::interpreter {

/// Replaces each tile operation with its definition. Tensors must not have been lowered.
void expandTiles(mlir::ModuleOp module);

} // namespace kernelc::interpreter
