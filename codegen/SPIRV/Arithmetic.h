// Spells the operations that only compute a value.

#pragma once

#include "Common/Resources.h"
#include "ModuleWriter.h"

namespace kernelc::shader {

/// Lists what emitArithmetic() can spell.
void addSPIRVInstructions(Capabilities &capabilities);

/// The value of `op`, given its operands. Reports an operation that SPIR-V cannot spell.
mlir::FailureOr<Id> emitArithmetic(ModuleWriter &writer, Resources &resources, mlir::Operation *op,
                                   llvm::ArrayRef<Id> operands);

} // namespace kernelc::shader
