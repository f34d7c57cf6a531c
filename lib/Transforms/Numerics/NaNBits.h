// Which operations make NaNs, and which can tell one NaN from another.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Whether `op` gives a float whose bits, if it is a NaN, are up to the hardware.
bool makesNaNs(kc::MathOp op);

/// Whether `user` does the same with every NaN, as far as the language promises.
bool ignoresNaNBits(mlir::Operation *user);

/// Whether no use of `value` can tell one NaN from another.
bool hidesNaNBits(mlir::Value value);

/// The x of `isnan(x) ? nan : x`, which is how a NaN is made canonical; otherwise null.
mlir::Value withoutNaNReplaced(mlir::Operation *op);

} // namespace kernelc
