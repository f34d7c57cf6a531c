// Kernels and functions. A call is inlined, unless its instance has a symbol.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// Adds a kernel to the module.
void emitKernel(Emitter &e, const CheckedKernel &kernel);
/// Adds an instance that has a symbol to the module, or finds the copy that is there.
kc::FuncOp emitFunction(Emitter &e, const Instance &instance);
Operand emitCall(Emitter &e, const Instance &callee, ArrayRef<Operand> arguments);

/// In Tidy.cpp. Removes what generation leaves unused, and merges constants.
void tidy(mlir::Block &body);

} // namespace kernelc::irgen
