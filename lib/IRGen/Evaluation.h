// What does not fold by itself in a constant expression: loops and memory. In scratch space a loop
// is generated once for each iteration, and memory is bits that the compiler holds.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// Fails if `operand` is a value that is not known.
void requireKnown(Emitter &e, const Operand &operand);

void evaluateWhile(Emitter &e, const Statement &loop);
void evaluateFor(Emitter &e, const Statement &loop);

/// Gives `memory` that many zero bits.
void allocateScratch(Emitter &e, Value memory, std::uint64_t bits);
Value loadScratch(Emitter &e, mlir::Type type, const Address &address);
void storeScratch(Emitter &e, Value value, const Address &address);

} // namespace kernelc::irgen
