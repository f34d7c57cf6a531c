// `if c { a } else { b }` as an expression.

#pragma once

#include "Context.h"

namespace kernelc::sema {

Operand checkIfExpression(Context &c, const Expr &expr);

} // namespace kernelc::sema
