// Has two warpgroups take turns at the tensor cores.
//
// Attention alternates between products and a softmax. Left alone, both warpgroups keep in step:
// they share the tensor cores, and then leave them idle. So a warpgroup holds the turn while it
// starts the last products of one trip and the first of the next, and does the rest while the other
// has it.

#pragma once

#include "Warpgroups.h"

namespace kernelc::tiles {

/// `work` is the work-items' loop over groups. Does nothing unless some pipeline would gain.
void takeTurns(const Group &group, llvm::ArrayRef<Pipeline> pipelines, mlir::Operation *work,
               mlir::Value subgroup);

} // namespace kernelc::tiles
