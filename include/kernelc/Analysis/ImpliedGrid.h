// What the arguments must be like for a kernel with no `@grid` to be launched without one.

#pragma once

#include "kernelc/ABI/Program.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Needs simplified IR.
ImpliedGrid findImpliedGrid(kc::KernelOp kernel, const Signature &signature);

} // namespace kernelc
