// Memory: elements, fields, views, and when a value must be read or copied.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// Loads a Place of a scalar, a vector or an enum; leaves anything else alone.
Operand read(Context &c, const Operand &operand);
/// The same, and an aggregate is copied out of memory that a later operand could write.
Operand snapshot(Context &c, const Operand &operand, StringRef name = {});
/// A value of a known type that later assignments cannot change, for a `let` or a parameter.
Operand hold(Context &c, const Operand &operand, StringRef name = {});

/// A field or element.
Operand partOf(Context &c, const Operand &aggregate, size_t index);
Operand indexInto(Context &c, const Operand &unsettled, const Operand &subscript);

/// A buffer, or an array as one.
Operand asView(Context &c, const Operand &operand, const Twine &user);
/// Null for a bound of a slice that is left out.
const Node *settleBound(Context &c, const std::optional<Operand> &bound);
Operand slice(Context &c, const Operand &base, const std::array<std::optional<Operand>, 2> &bounds);
Operand reinterpret(Context &c, const Operand &base, Type element);

} // namespace kernelc::sema
