#pragma once

#include "kernelc/IR/Dialect.h"

#include "llvm/IR/IRBuilder.h"

namespace kernelc::codegen {

/// Spells a kc.hardware, and gives its results. `tensors` are the kernel's tensor map parameters.
mlir::FailureOr<llvm::SmallVector<llvm::Value *>>
spellMatrixInstruction(llvm::IRBuilderBase &b, kc::HardwareOp op,
                       llvm::ArrayRef<llvm::Value *> inputs, llvm::ArrayRef<llvm::Value *> tensors);

} // namespace kernelc::codegen
