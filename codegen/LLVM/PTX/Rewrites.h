#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace kernelc::codegen {

void rewriteForPTX(llvm::Function &function);

} // namespace kernelc::codegen
