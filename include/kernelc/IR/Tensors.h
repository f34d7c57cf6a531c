// What a signature says of a kernel's tensors.

#pragma once

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/ModuleInfo.h"

namespace kernelc {

bool hasTensors(const Signature &signature);

/// The parameter for each of whose elements the kernel runs once, if that is a tensor.
std::optional<uint32_t> gridTensorOf(const Signature &signature);

/// A constant, or the size of the first dimension that has this name.
mlir::Value sizeOf(Builder &b, kc::KernelOp kernel, const Dimension &dimension);

/// That each of the kernel's tensors is small and has this form.
Specialization withSmallTensors(const Signature &signature, TensorForm form);

} // namespace kernelc
