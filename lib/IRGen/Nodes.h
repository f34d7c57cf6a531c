// Generates the IR of expressions, node by node.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// Gives what the node comes to, and remembers it.
Operand emit(Emitter &e, const Node &node);
void emit(Emitter &e, Code code);

} // namespace kernelc::irgen
