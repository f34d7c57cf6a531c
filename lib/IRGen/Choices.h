// The expressions of which a part runs only under a condition. That part may assign variables,
// through the `inout` parameters of a call.

#pragma once

#include "Emitter.h"

namespace kernelc::irgen {

/// `left && right()` or `left || right()`.
Operand emitShortCircuit(Emitter &e, Operator op, const Operand &left,
                         llvm::function_ref<Operand()> right);
void emitIfExpression(Emitter &e, const Node &node);
void emitAssert(Emitter &e, const Node &node, const Operand &condition);

} // namespace kernelc::irgen
