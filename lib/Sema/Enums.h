// Enums: their cases, their comparisons, and their conversions to and from integers.

#pragma once

#include "Context.h"

namespace kernelc::sema {

inline bool isEnum(const Operand &operand) { return operand.hasType() && operand.type->isEnum(); }

/// The case of `type` that the Member expression `syntax` names.
Operand caseOf(Context &c, Type type, const Expr &syntax);
/// "Kind.Metal", or "Kind(7)" for a number that no case has, if `name` is "Kind".
std::string spellCase(StringRef name, Type type, std::uint64_t number);

/// The `u32` that an enum's value is.
Operand numberOf(Context &c, const Operand &value);
/// `Kind(n)`.
Operand constructEnum(Context &c, Type type, ArrayRef<Operand> arguments);
/// A binary operator, of which either side is an enum.
Operand compareEnums(Context &c, Operator op, const Operand &left, const Operand &right);

} // namespace kernelc::sema
