// Generates statements, and SSA on the way.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

void emitBlock(Emitter &e, Block statements);

/// In Loops.cpp.
void emitWhile(Emitter &e, const Statement &loop);
void emitFor(Emitter &e, const Statement &loop);

} // namespace kernelc::irgen
