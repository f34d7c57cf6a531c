#pragma once

#include "kernelc/IR/Builder.h"

namespace kernelc {

/// combine-accesses, for one block of a GPU's kernel.
void combineAccessesIn(mlir::Block &block);

} // namespace kernelc
