// The instructions that operations of the IR ask a target's capabilities for.

#pragma once

#include "kernelc/ABI/Capability.h"
#include "kernelc/IR/Dialect.h"

namespace kernelc {

MathOperation operationOf(kc::MathKind kind);

/// `type` is that of the operands.
MathInstruction instructionFor(kc::MathKind kind, mlir::Type type, bool isRaw = false);

/// Between the lane types of `op`.
Conversion conversionFor(kc::ConvertOp op, Conversion::Form form);

/// What a target must have to run an instruction of Hardware.td. Nothing for any other operation.
std::optional<Capability> capabilityForHardware(mlir::Operation *op);

} // namespace kernelc
