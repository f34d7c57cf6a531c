#pragma once

namespace llvm {
class Function;
class Value;
} // namespace llvm

namespace kernelc::codegen {

/// `slot` points to 16 bytes that are free when the function starts.
void pinConstants(llvm::Function &function, llvm::Value *slot);

} // namespace kernelc::codegen
