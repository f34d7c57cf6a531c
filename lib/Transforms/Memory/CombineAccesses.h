#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// combine-accesses for one block of a GPU's kernel. A joined load is not taken apart within any
/// branch that it needs, so that a thread can go on before the data arrives.
void combineLoadsAsWords(mlir::Block &block);

} // namespace kernelc
