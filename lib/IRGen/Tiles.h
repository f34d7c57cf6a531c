// Tiles and accumulators: their built-ins, and the loop over an accumulator's elements.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// With unspecified contents.
Operand newMatrix(Emitter &e, Type type, StringRef name);
void emitTileOperation(Emitter &e, const Node &node, ArrayRef<Operand> in);
void emitElementLoop(Emitter &e, const Statement &loop);
Operand elementOf(Emitter &e, const Operand &accumulator, const List *position);

} // namespace kernelc::irgen
