// Calls: of types, which convert; of built-ins; and of functions, whose instances they make.

#pragma once

#include "Context.h"

namespace kernelc::sema {

Operand checkCall(Context &c, const Expr &expr);

/// The types that the current frame's declaration has, with its generic arguments bound.
struct FunctionType {
  SmallVector<Type> parameters;
  Type result = nullptr;
};
FunctionType evaluateFunctionType(Context &c);

/// Declares the current frame's parameters, and gives its instance, still with no body.
Instance &beginInstance(Context &c, const FunctionType &type);
/// The current frame's function in the current setting, which is checked on its first use.
const Instance &instantiate(Context &c, const FunctionType &type);
/// The same as a function of its own, which no caller's setting affects but for the mode.
const Instance &instantiateOutlined(Context &c, const FunctionType &type);

} // namespace kernelc::sema
