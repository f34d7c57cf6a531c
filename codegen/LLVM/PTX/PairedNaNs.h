#pragma once

#include "llvm/IR/Function.h"
#include "llvm/IR/Instructions.h"

namespace kernelc::codegen {

/// The instructions that narrow two floats to 16 bits each, with their type's canonical NaN.
using NarrowedPairs = llvm::DenseMap<llvm::Value *, uint64_t>;

/// Makes the NaNs of such a pair canonical in one instruction, where the prelude takes two for each
/// half. Needs sm_90, and the function as it was translated.
void canonicalizeNaNsInPairs(llvm::Function &function, const NarrowedPairs &pairs);

} // namespace kernelc::codegen
