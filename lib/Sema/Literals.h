// Numbers that have no type until their context supplies one.

#pragma once

#include "Context.h"

namespace kernelc::sema {

Operand checkNumberLiteral(Context &c, const Expr &expr);
Operand integerLiteral(Context &c, __int128 value);
/// Reads only `asF32` and `asF64`.
Operand floatLiteral(Context &c, Literal literal);
/// `literal`, made of `parts`, whose own types follow its type.
Operand derivedLiteral(Context &c, ArrayRef<Operand> parts, Literal literal);

bool fits(const Literal &literal, Type scalar);
/// The type in which a literal is evaluated where only its value matters.
Type roomyType(Context &c, const Literal &literal);
/// What `use` makes of that type, which must not decide the type of its result. `1 << n` has more
/// room if `n` is a constant, and an inlined call may yet make it one.
Operand inRoomyType(Context &c, const Literal &literal, llvm::function_ref<Operand(Type)> use);
/// Gives a literal its type.
Operand materialize(Context &c, const Operand &operand, Type type);

} // namespace kernelc::sema
