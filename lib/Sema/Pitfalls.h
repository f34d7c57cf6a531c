// Errors and warnings for code whose meaning is defined, but hardly what was meant.

#pragma once

#include "Context.h"

namespace kernelc::sema {

void refuseNegativeIndex(Context &c, const Expr &syntax, const Operand &index);
void refuseStepBelowOne(Context &c, const Expr &syntax, const Operand &step);

/// `n >= 0` and the like, for an unsigned `n`. `sides` are the left and right operands.
void warnOfUnsignedComparison(Context &c, const Expr &comparison, ArrayRef<Operand> sides);

/// Remembers in a literal quotient that the division of `sides` dropped a remainder.
void noteTruncation(Context &c, ArrayRef<Operand> sides, const Operand &quotient);
/// Called when a literal becomes a float.
void warnOfTruncation(Context &c, const Operand &literal);

/// Whether literals lost digits in taking their default type, `f32`.
bool losesDigits(Context &c, const Operand &untyped, const Node &settled);

} // namespace kernelc::sema
