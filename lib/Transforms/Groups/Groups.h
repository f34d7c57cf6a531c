// What the passes on group kernels share.

#pragma once

#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

constexpr uint32_t kSubgroupSize = 32;

/// Marks a loop over the work-items of a group, whose trips may run in any order or all at once.
constexpr llvm::StringLiteral kWorkItemsAttr = "kc.work_items";

/// Marks a group's reduction whose input is already its subgroup's result.
constexpr llvm::StringLiteral kSubgroupsDoneAttr = "kc.subgroups_done";

/// With `serial`: marks a store that is made once for the group. It follows a barrier, with nothing
/// between them that differs among work-items.
constexpr llvm::StringLiteral kOnceAttr = "kc.once";

/// Marks a kernel whose vectors were made to fill the SIMD registers, and must stay whole.
constexpr llvm::StringLiteral kFullVectorsAttr = "kc.full_vectors";

/// Work-items in a group, or 0 for a free kernel.
inline uint32_t groupSizeOf(kc::KernelOp kernel) {
  auto group = signatureOf(kernel).group;
  return group ? (*group)[0] * (*group)[1] * (*group)[2] : 0;
}

inline bool usesHardwareSubgroups(mlir::ModuleOp module) {
  return groupSizeOf(kernelOf(module)) % kSubgroupSize == 0 &&
         capabilitiesOf(module).has(Feature::Subgroups);
}

} // namespace kernelc
