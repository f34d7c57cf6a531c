// Helpers for taking LLVM vectors apart into SIMD registers, and for joining them again.

#pragma once

#include "llvm/IR/IRBuilder.h"

namespace kernelc::codegen {

using ValueList = llvm::SmallVector<llvm::Value *, 4>;

/// 1 for a scalar.
unsigned lanesOf(const llvm::Type *type);
inline unsigned lanesOf(const llvm::Value *value) { return lanesOf(value->getType()); }
inline unsigned laneBitsOf(const llvm::Value *value) {
  return value->getType()->getScalarSizeInBits();
}
inline unsigned bitsOf(const llvm::Value *value) { return lanesOf(value) * laneBitsOf(value); }

/// An integer constant of the type of `other`, truncated to fit each lane.
llvm::Constant *like(const llvm::Value *other, uint64_t bits);

/// The same bits as a vector of integers of `laneBits` each.
llvm::Value *asLanes(llvm::IRBuilderBase &b, llvm::Value *vector, unsigned laneBits);

/// `count` lanes from `first` on. Those past the end are zero.
llvm::Value *slice(llvm::IRBuilderBase &b, llvm::Value *vector, unsigned first, unsigned count);

/// Joins a power of two of equal vectors.
llvm::Value *concatenate(llvm::IRBuilderBase &b, llvm::ArrayRef<llvm::Value *> parts);

/// Applies an instruction that takes exactly `lanes` lanes to operands of any one length.
llvm::Value *inPieces(llvm::IRBuilderBase &b, llvm::ArrayRef<llvm::Value *> operands,
                      unsigned lanes,
                      llvm::function_ref<llvm::Value *(llvm::ArrayRef<llvm::Value *>)> apply);

} // namespace kernelc::codegen
