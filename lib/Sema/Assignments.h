// What may be written: the targets of assignments, and the arguments of `inout` parameters.

#pragma once

#include "Context.h"

namespace kernelc::sema {

void checkAssignment(Context &c, const Stmt &stmt);

/// A writable Place, unread.
Operand checkInOutArgument(Context &c, const Expr &argument);
/// Fails if two of the `inout` arguments of a call to `decl` may overlap.
void refuseOverlap(Context &c, const Decl &decl, ArrayRef<Operand> arguments);

} // namespace kernelc::sema
