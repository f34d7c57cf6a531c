// The passes that turn the types and operations a target lacks into ones that it has. Each reads
// the module's capabilities, and handles functions as well as the kernel.

#pragma once

#include "kernelc/IR/Dialect.h"

namespace kernelc {

/// Makes each NaN that exact arithmetic produces the positive quiet one, where its bits can be
/// seen. Works at any stage before expandBuiltins, and a second run adds nothing.
mlir::LogicalResult canonicalizeNaNs(mlir::ModuleOp module);

/// Without `serial`, turns each vector operation into one scalar operation per lane.
mlir::LogicalResult scalarizeVectors(mlir::ModuleOp module);
/// The same, on any target.
void splitAllVectors(mlir::ModuleOp module);

/// Takes one `exp` for the two of a running softmax.
mlir::LogicalResult pairExponentials(mlir::ModuleOp module);

/// Runs exact arithmetic on hardware that may flush or approximate, and checks it in bulk.
mlir::LogicalResult speculateExact(mlir::ModuleOp module);
bool gainsBySpeculating(mlir::ModuleOp module);

/// Replaces each kc.math and kc.convert that the target lacks with its routine from the prelude.
mlir::LogicalResult expandBuiltins(mlir::ModuleOp module);

/// For the interpreter: replaces only the functions of lib/Prelude/Math, as mode `exact` defines
/// them. Ignores the module's capabilities.
mlir::LogicalResult expandMathFunctions(mlir::ModuleOp module);

/// Carries floats as integers, except those that the target can move without changing them.
mlir::LogicalResult carryFloatsAsBits(mlir::ModuleOp module);

/// Holds integers that are narrower than the target's registers zero-extended in wider ones.
mlir::LogicalResult promoteNarrowIntegers(mlir::ModuleOp module);

/// Without `int64`, holds each 64-bit integer as two words.
mlir::LogicalResult splitWideIntegers(mlir::ModuleOp module);

/// Turns each chain of constant shifts and masks of an `i32` into one shift and one mask.
mlir::LogicalResult mergeShifts(mlir::ModuleOp module);

} // namespace kernelc
