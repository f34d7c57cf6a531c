// Arithmetic and conversions on scalars and vectors.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// A scalar is copied to each lane of a vector type. Only a bool becomes a bool.
Operand convert(Emitter &e, const Operand &source, Type type, bool saturates = false);
Operand convertRaw(Emitter &e, const Operand &source, Type type);
Value asU32(Emitter &e, const Operand &integer, bool saturates = false);

Value arithmetic(Emitter &e, Operator op, Type type, Value a, Value b);
Value negation(Emitter &e, Value condition);

/// An operator, or a built-in that works lane by lane.
Operand emitLanewise(Emitter &e, const Node &node, ArrayRef<Operand> in);
/// Builds, moves or combines lanes.
Operand emitAcrossLanes(Emitter &e, const Node &node, ArrayRef<Operand> in);

} // namespace kernelc::irgen
