// The parts of the simplifier.

#pragma once

#include "kernelc/Analysis/ValueFacts.h"

namespace kernelc {

/// A cheaper value equal to the result of `op`, made just before it, or null. Works only on
/// integers and the movement of bits, and makes only operations that every target has.
mlir::Value findCheaperForm(mlir::Operation *op, ValueFacts &facts);

/// Moves the constant parts of an access's indices into its offset.
void simplifyAddress(kc::AccessOpInterface access, ValueFacts &facts);

/// Removes what no effect depends on, values carried round a loop for nothing included.
void removeDeadCode(mlir::Operation *routine);

} // namespace kernelc
