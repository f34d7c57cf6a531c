#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The operations that decide whether a barrier is reached, if the driver has to prove that
/// uniform. It would doubt a result that shared a branch or a variable with one that differs
/// between threads.
llvm::DenseSet<mlir::Operation *> findBarrierDeciders(mlir::ModuleOp module);

} // namespace kernelc
