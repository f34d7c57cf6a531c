// Spells fragments and their instructions as WGSL's subgroup matrices.

#pragma once

#include "Common/Resources.h"
#include "Text/Expr.h"

namespace kernelc::shader::wgsl {

std::string fragmentType(kc::FragmentType type);

/// The statement for a load, store or product. `operands` holds a pointer as its index.
std::string fragmentStatement(const Resources &resources, mlir::Operation *op,
                              llvm::ArrayRef<Expr> operands);

/// The lines that a shader with fragments needs at its top, besides those for subgroups.
std::string fragmentDirectives(const Resources &resources);

} // namespace kernelc::shader::wgsl
