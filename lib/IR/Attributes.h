// In a kernel's text, its signature and layout are plain dictionaries.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::kc {

/// The attributes of `kernel`, as it prints them.
llvm::SmallVector<mlir::NamedAttribute> attributesAsText(KernelOp kernel);
/// The reverse, on what the parser has read.
mlir::ParseResult attributesFromText(mlir::AsmParser &parser, mlir::NamedAttrList &attributes);

} // namespace kernelc::kc
