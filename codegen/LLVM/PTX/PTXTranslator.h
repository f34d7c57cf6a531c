#pragma once

#include "Architectures.h"
#include "LLVM/Translator.h"

namespace kernelc::codegen {

/// One pure PTX instruction, which LLVM leaves as it stands. `operands` come in registers.
llvm::CallInst *createInstruction(llvm::IRBuilderBase &b, llvm::StringRef name, llvm::Type *result,
                                  llvm::ArrayRef<llvm::Value *> operands,
                                  llvm::StringRef immediate = {});

std::unique_ptr<Translator> createPTXTranslator(mlir::ModuleOp source,
                                                const Capabilities &capabilities,
                                                const Architecture &architecture,
                                                llvm::Module &module);

} // namespace kernelc::codegen
