#pragma once

#include "PTX/Architectures.h"
#include "LLVM/Translator.h"

namespace kernelc::codegen {

std::unique_ptr<Translator> createPTXTranslator(mlir::ModuleOp source,
                                                const Capabilities &capabilities,
                                                const Architecture &architecture,
                                                llvm::Module &module);

} // namespace kernelc::codegen
