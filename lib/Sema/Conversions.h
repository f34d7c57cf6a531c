// Promotion, the implicit conversions, and casts.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// The type in which arithmetic on `type` is done.
Type promoted(Context &c, Type type);
/// The type that `operand` has when nothing asks for another, or null if it is not data.
Type defaultType(Context &c, const Operand &operand);
/// Where scalars and vectors meet, or null if all are literals.
Type commonType(Context &c, ArrayRef<Operand> operands, const Twine &user);

/// Reads a scalar or vector from its place, and gives literals their default type.
Operand settle(Context &c, const Operand &operand);
Operand settleNumber(Context &c, const Operand &operand, const Twine &user);
/// A promoted integer scalar, for a bound or a count. If inlining makes a constant of a literal
/// that then needs more bits, it `saturates` or else wraps.
Operand settleInteger(Context &c, const Operand &operand, const Twine &what, bool saturates = true);

/// Whether an assignment converts one number type to the other.
bool convertsImplicitly(Type from, Type to);
/// The implicit conversion.
Operand coerce(Context &c, const Operand &operand, Type type, const Twine &target);
/// `T(x)` or `saturate<T>(x)`. A scalar is copied to each lane of a vector type.
Operand convert(Context &c, const Operand &operand, Type type, bool saturates = false);
/// An operand of arithmetic in `type`: a literal takes that type, and anything else is converted.
const Node *asOperandOf(Context &c, const Operand &operand, Type type);

} // namespace kernelc::sema
