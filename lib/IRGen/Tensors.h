// Views of tensors, and their elements. Each function also takes a flat view, as a tensor that has
// one dimension.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// The whole of the kernel's tensor parameter `argument`.
Operand wholeTensor(Emitter &e, Type type, mlir::BlockArgument argument);
Operand sizeOf(Emitter &e, const Operand &tensor, unsigned dimension);
/// Where a view's first element is, with the checks of the indices that led to the view.
Address firstElementOf(Emitter &e, const Operand &tensor);

Operand emitTensorOperation(Emitter &e, const Node &node, ArrayRef<Operand> in);

} // namespace kernelc::irgen
