#pragma once

#include "LLVM/SerialTranslator.h"

namespace kernelc::codegen {

constexpr unsigned kWasmRegisterBits = 128;

std::unique_ptr<Translator>
createWasmTranslator(mlir::ModuleOp source, const Capabilities &capabilities, llvm::Module &module);

} // namespace kernelc::codegen
