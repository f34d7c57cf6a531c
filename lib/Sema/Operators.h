// The unary and binary operators, and `select`.

#pragma once

#include "Context.h"

namespace kernelc::sema {

Operand applyUnary(Context &c, Operator op, const Operand &operand);
Operand applyBinary(Context &c, Operator op, const Operand &left, const Operand &right);
Operand applySelect(Context &c, const Operand &condition, const Operand &ifTrue,
                    const Operand &ifFalse);
/// The type of a choice between two values, which are not both literals.
Type typeOfEither(Context &c, const Operand &one, const Operand &other, const Twine &user);

enum Accepts : std::uint8_t { Bools = 1, Integers = 2, Floats = 4, Numbers = Integers | Floats };

/// Adds an operation on nodes that all have the given type.
using Lanewise = std::function<Operand(Type, ArrayRef<const Node *>)>;

/// Brings operands to their common type, which must be of an accepted kind, and applies `compute`.
/// If all are literals, so is the result.
Operand applyLanewise(Context &c, ArrayRef<Operand> operands, unsigned accepts, StringRef user,
                      const Lanewise &compute);

} // namespace kernelc::sema
