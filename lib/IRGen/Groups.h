// The built-ins that involve other work-items: positions, atomics, barriers and collectives.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

Operand emitId(Emitter &e, const Node &node, const Operand &dimension);
void emitSynchronize(Emitter &e, const Node &node);
Operand emitAtomic(Emitter &e, const Node &node, ArrayRef<Operand> in);
Operand emitCollective(Emitter &e, const Node &node, ArrayRef<Operand> in);

/// A minimum or maximum of integers must say whether they are signed.
kc::CollectiveKind kindForType(kc::CollectiveKind kind, Type type);

} // namespace kernelc::irgen
