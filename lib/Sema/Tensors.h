// The rules for tensors: their types, their subscripts and their built-ins.

#pragma once

#include "Context.h"

namespace kernelc::sema {

Type tensorType(Context &c, const Expr &syntax, Type element);

/// `operand` as a tensor of `type`, if it is a tensor that fits, or a buffer or an array that does.
std::optional<Operand> asTensor(Context &c, const Operand &operand, Type type, const Twine &target);

/// `expr` is an Index, a Slice or Subscripts, whose base has been checked.
Operand checkSubscripts(Context &c, const Operand &base, const Expr &expr);

Operand sizeOf(Context &c, const Operand &tensor, unsigned dimension);

} // namespace kernelc::sema
