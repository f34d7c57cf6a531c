#pragma once

namespace llvm {
class Function;
} // namespace llvm

namespace kernelc::codegen {

void shapeVectors(llvm::Function &function);

} // namespace kernelc::codegen
