// Constant expressions, and types, which are constant expressions too.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// Runs `check` where run-time names are out of reach, and demands a constant of it.
Operand asConstant(Context &c, llvm::function_ref<Operand()> check);
Operand evaluateConstant(Context &c, const Expr &expr);
/// The value of a `const`, whose `type` may be null.
Operand evaluateConstantDeclaration(Context &c, const Expr *type, const Expr &value);
bool evaluateCondition(Context &c, const Expr &expr);
/// The generic arguments written after a name, with Nothing for `_`.
Operands evaluateGenericArguments(Context &c, const Expr &name);

struct Interval {
  std::int64_t lowest;
  std::int64_t highest;
};
/// A constant integer of any type, which must be in `allowed`.
std::int64_t requireInteger(Context &c, const Operand &operand, const Twine &what,
                            Interval allowed);
/// The same, from 0 to `highest`, where the argument of an inlined call may supply the constant.
const Node *requireConstantOnceInlined(Context &c, const Operand &operand, StringRef what,
                                       std::uint32_t highest);

Type evaluateType(Context &c, const Expr &expr);
/// These two refuse a buffer, a tile and an accumulator.
Type evaluateDataType(Context &c, const Expr &expr);
Type requireDataType(Context &c, const Operand &operand);
Type checkedSize(Context &c, Type type, Range range);
/// `[4]T`, `[]T`, `[]mut T` or `[m, n]T`.
Operand checkTypeExpression(Context &c, const Expr &expr);
/// A name of the language's own that is no function: `f32x4`, `vec<T, 4>`, `inf`.
Operand checkPredefinedName(Context &c, const Expr &expr, ArrayRef<Operand> generics);

} // namespace kernelc::sema
