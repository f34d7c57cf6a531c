#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace kernelc::codegen {

struct MaskStyle {
  unsigned registerBits;
  /// Whether selection reads every bit of a mask lane, as in Wasm, or only its sign, as in x86.
  bool selectsBits;
};

void widenMasks(llvm::Function &function, MaskStyle style);

} // namespace kernelc::codegen
