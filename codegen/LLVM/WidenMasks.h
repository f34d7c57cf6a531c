#pragma once

namespace llvm {
class Function;
class IRBuilderBase;
class Value;
} // namespace llvm

namespace kernelc::codegen {

struct MaskStyle {
  unsigned registerBits;
  /// Whether selection reads every bit of a mask lane, as in Wasm, or only its sign, as in x86.
  bool selectsBits;
  /// Tests whether all the lanes of one register are set, or any. Null leaves that to LLVM.
  llvm::Value *(*test)(llvm::IRBuilderBase &b, llvm::Value *lanes, bool all) = nullptr;
};

void widenMasks(llvm::Function &function, MaskStyle style);

} // namespace kernelc::codegen
