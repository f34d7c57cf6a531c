#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace kernelc::codegen {

void tuneLanes(llvm::Function &function);

} // namespace kernelc::codegen
