#pragma once

#include "llvm/Support/Error.h"

namespace kernelc::codegen {

/// Makes an object file into a position-independent module that exports `entry`.
llvm::Expected<std::string> linkWasm(llvm::StringRef object, llvm::StringRef entry,
                                     bool sharedMemory);

} // namespace kernelc::codegen
