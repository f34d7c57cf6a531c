// Errors and warnings for code that has a defined meaning, but hardly the one that was intended.

#pragma once

#include "Generator.h"

namespace kernelc::frontend {

/// `x[-1]` is not the last element.
void refuseNegativeIndex(Generator &g, const Expr &syntax, const Operand &index);

/// `step -1` does not count down.
void refuseStepBelowOne(Generator &g, const Expr &syntax, const Operand &step);

/// `i - 1 >= 0` always holds for a `u32`.
void warnOfUnsignedComparison(Generator &g, const Expr &comparison, const Operand &left,
                              const Operand &right);

/// Marks the `quotient` of two integer literals if it drops a remainder.
void noteTruncation(Generator &g, const Operand &left, const Operand &right,
                    const Operand &quotient);

/// For a literal that becomes a float: `x * (1 / 2)` is 0.
void warnOfTruncation(Generator &g, const Operand &literal);

/// Whether a literal, or an array of them, would be more precise as `f64` than `settled` is.
bool losesDigits(Generator &g, const Operand &untyped, const Operand &settled);

} // namespace kernelc::frontend
