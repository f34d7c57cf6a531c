// `mat<T, R, C>`, the small matrices of one work-item. Every operation is written in terms of the
// columns, so it follows the rules of vectors and needs nothing of IRGen.

#pragma once

#include "Context.h"

namespace kernelc::sema {

inline bool isMat(const Operand &operand) { return operand.hasType() && operand.type->isMat; }

Type matType(Context &c, ArrayRef<Operand> generics);
/// From columns, from scalars, or from a matrix of that shape.
Operand constructMat(Context &c, Type type, ArrayRef<Operand> arguments);
/// `mat` has the shape of `type`.
Operand convertMat(Context &c, const Operand &mat, Type type);

Operand negateMat(Context &c, const Operand &mat);
Operand transposeMat(Context &c, const Operand &mat);
/// A binary operator, of which either side is a `mat`.
Operand applyToMats(Context &c, Operator op, const Operand &left, const Operand &right);

} // namespace kernelc::sema
