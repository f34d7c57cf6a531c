#pragma once

#include "kernelc/IR/Dialect.h"

#include "llvm/IR/IRBuilder.h"

namespace kernelc::codegen {

/// Spells an instruction of Hardware.td and gives its results, or fails if PTX has none like it.
/// `tensors` are the kernel's tensor map parameters.
mlir::FailureOr<llvm::SmallVector<llvm::Value *>>
spellMatrixInstruction(llvm::IRBuilderBase &b, mlir::Operation *op,
                       llvm::ArrayRef<llvm::Value *> inputs, llvm::ArrayRef<llvm::Value *> tensors);

} // namespace kernelc::codegen
