// Binaryen, which is loaded on first use: most programs never compile to Wasm.

#pragma once

#include "llvm/Support/Error.h"

namespace kernelc::codegen {

bool hasBinaryen();

struct BinaryenOptions {
  bool simd;
  bool threads;
  /// Gives the text format instead of a binary.
  bool asText;
};

/// Optimises a module, and validates it against the Wasm features that it is allowed.
llvm::Expected<std::string> runBinaryen(std::string module, BinaryenOptions options);

} // namespace kernelc::codegen
