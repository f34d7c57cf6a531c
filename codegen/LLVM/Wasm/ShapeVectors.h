#pragma once

namespace llvm {
class Function;
class IRBuilderBase;
class Value;
} // namespace llvm

namespace kernelc::codegen {

void shapeVectors(llvm::Function &function);

/// Whether all the lanes of a mask that fills a register are set, or any.
llvm::Value *testMask(llvm::IRBuilderBase &b, llvm::Value *lanes, bool all);

} // namespace kernelc::codegen
