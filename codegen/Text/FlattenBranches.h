// Shader compilers limit how deeply blocks nest, and a long `else if` chain passes that limit.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::shader {

/// A copy of `module` in which branches that nested more than `limit` deep follow one another, each
/// under the conjunction of its conditions. Null if none did. Loops stay as they are.
mlir::OwningOpRef<mlir::ModuleOp> flattenBranches(mlir::ModuleOp module, unsigned limit);

} // namespace kernelc::shader
