// Tiles and accumulators: their types, declarations and elements.

#pragma once

#include "Context.h"

namespace kernelc::sema {

/// `tile<T, ROWS, COLUMNS>` or `accumulator<…>`.
Type matrixType(Context &c, TypeInfo::Kind kind, ArrayRef<Operand> generics, Range range);
/// A `shared` or `var` statement of such a type.
Operand checkMatrixDeclaration(Context &c, const Stmt &stmt, Type type);
/// Fails unless every work-item of a group runs the code in hand together.
void requireWholeGroup(Context &c, Range range, const Twine &what);

/// What the variable of a loop over elements is.
Type positionType(Context &c);
Operand elementOf(Context &c, const Operand &matrix, const Operand &position);
/// `matrix[row, column]`.
Operand checkTileElement(Context &c, const Operand &matrix, const Expr &expr);
Operand transposeTile(Context &c, const Operand &matrix);

} // namespace kernelc::sema
