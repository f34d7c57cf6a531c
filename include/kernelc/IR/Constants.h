// Constants as the bits of their lanes.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The lanes of a scalar or vector constant; none if `attribute` is null or something else.
llvm::SmallVector<llvm::APInt> lanesOf(mlir::Attribute attribute);
/// A constant of `type`, from the bits of each lane or of one that they all share.
mlir::TypedAttr constantFromLanes(mlir::Type type, llvm::ArrayRef<llvm::APInt> lanes);

/// The defined result on constant operands, or null.
mlir::Attribute foldMath(kc::MathOp op, llvm::ArrayRef<mlir::Attribute> inputs);
mlir::Attribute foldConvert(kc::ConvertOp op, mlir::Attribute input);

} // namespace kernelc
