// Takes vectors apart and puts them together: lanes by name and by number, and constructors.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// A Place if `vector` is one.
Operand laneOf(Context &c, const Operand &vector, unsigned lane);
/// A vector of scalars that have one type. Reads those that are places.
Operand fromLanes(Context &c, ArrayRef<Operand> lanes);
/// Those of `lanes`, which count through the values `a` and then `b`.
Operand pickLanes(Context &c, const Operand &a, const Operand &b, ArrayRef<unsigned> lanes);
Operand halfOf(Context &c, const Operand &vector, bool isHigh);

/// The lanes that the Member expression `syntax` names, as in `v.zyx`.
SmallVector<unsigned, 4> lanesNamedBy(Context &c, Type vector, const Expr &syntax);
/// Their value, or the Place of one lane.
Operand checkNamedLanes(Context &c, const Operand &vector, const Expr &syntax);

/// `f32x4(a, b, c, d)` or `f32x4(v.xyz, 1)`, with several arguments.
Operand constructVector(Context &c, Type type, ArrayRef<Operand> arguments);

/// Combines the lanes in their compute type: the low half with the high half until one lane is
/// left, or three lanes from left to right.
Operand foldLanes(Context &c, Operand vector,
                  llvm::function_ref<Operand(const Operand &, const Operand &)> combine);
Operand sumOfLanes(Context &c, const Operand &vector);

} // namespace kernelc::sema
