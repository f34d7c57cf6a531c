// Tiles and accumulators: their built-ins, and the loop over their elements.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// With unspecified contents.
Operand newMatrix(Emitter &e, Type type, StringRef name);
void emitTileOperation(Emitter &e, const Node &node, ArrayRef<Operand> in);
void emitElementLoop(Emitter &e, const Statement &loop);
Operand elementOf(Emitter &e, const Operand &matrix, const List *position);
Operand readTile(Emitter &e, const Node &node, ArrayRef<Operand> in);
Operand transposeTile(const Node &node, const Operand &tile);

} // namespace kernelc::irgen
