// Which stretches of a buffer only one thread writes, so that it can change part of one plainly.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Records what can be proved of a free kernel, whose body is `loop` and whose threads each run
/// `lanes` trips of it.
void recordOwnership(kc::KernelOp kernel, mlir::scf::ForOp loop, unsigned lanes,
                     bool isOneDimensional);

/// A power of two up to 128: no two threads write within the same aligned stretch of that many
/// bits.
unsigned ownedBitsOf(mlir::Value memory, bool isSerial);

} // namespace kernelc
