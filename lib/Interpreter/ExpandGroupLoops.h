#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc::interpreter {

/// Makes each group loop a plain loop over the iterations that mode `exact` gives a work-item.
void expandGroupLoops(mlir::ModuleOp module);

} // namespace kernelc::interpreter
