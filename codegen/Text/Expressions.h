// Spells the operations that only compute a value.

#pragma once

#include "Language.h"

namespace kernelc::shader {

/// The value of `op`, given its operands. Reports an operation that the language cannot spell.
mlir::FailureOr<Expr> spellExpression(Language &language, mlir::Operation *op,
                                      llvm::ArrayRef<Expr> operands);

} // namespace kernelc::shader
