// Checks expressions, from left to right.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// A Place stays unread.
Operand check(Context &c, const Expr &expr);
Operand checkValue(Context &c, const Expr &expr);
/// The Member expression `expr`, whose base has been checked.
Operand checkMember(Context &c, const Operand &base, const Expr &expr);
/// One bool.
Operand checkCondition(Context &c, const Expr &expr);
/// Checks code that cannot run, and drops its nodes.
void checkDead(Context &c, llvm::function_ref<void()> work);

} // namespace kernelc::sema
