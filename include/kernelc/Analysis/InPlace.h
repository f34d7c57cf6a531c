// Which read-only parameters may be the very view that a mutable one is.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// The pairs (reader, writer) for which each work-item reads only elements that it writes itself,
/// and before it does. Needs simplified IR.
std::vector<std::array<uint32_t, 2>> findInPlacePairs(kc::KernelOp kernel);

} // namespace kernelc
