#include "Mats.h"

#include "Constants.h"
#include "Conversions.h"
#include "Lanes.h"
#include "Operators.h"
#include "Places.h"

#include "llvm/ADT/SmallVectorExtras.h"

namespace kernelc::sema {

static unsigned rowsOf(Type mat) { return mat->element->count; }

static Operands columnsOf(Context &c, const Operand &mat) {
  Operands columns;
  for (size_t index = 0; index < mat.type->count; ++index)
    columns.push_back(read(c, partOf(c, mat, index)).at(mat.range));
  return columns;
}

static Operand fromColumns(Context &c, ArrayRef<Operand> columns) {
  return c.add({Node::Kind::Aggregate, c.types.mat(columns.front().type, columns.size()),
                llvm::map_to_vector(columns, std::mem_fn(&Operand::node))});
}

static Operand mapColumns(Context &c, const Operand &mat,
                          llvm::function_ref<Operand(const Operand &)> change) {
  return fromColumns(c, llvm::map_to_vector(columnsOf(c, mat), change));
}

Type matType(Context &c, ArrayRef<Operand> generics) {
  Type lane = requireDataType(c, generics[0]);
  if (!lane->isScalar() || !lane->isFloat() || lane->laneBits() < 8)
    c.fail(generics[0].range, "a 'mat' holds floats of 8 bits or more, not " + quoted(lane));
  auto rows = unsigned(requireInteger(c, generics[1], "a side of a 'mat'", {2, 4}));
  auto columns = unsigned(requireInteger(c, generics[2], "a side of a 'mat'", {2, 4}));
  return c.types.mat(c.types.number(lane->scalar, rows), columns);
}

Operand convertMat(Context &c, const Operand &mat, Type type) {
  return mapColumns(c, mat,
                    [&](const Operand &column) { return convert(c, column, type->element); })
      .at(mat.range);
}

Operand constructMat(Context &c, Type type, ArrayRef<Operand> arguments) {
  size_t rows = rowsOf(type);
  if (Type given = arguments.size() == 1 && arguments[0].hasType() ? arguments[0].type : nullptr;
      given && given->isArray() && given->count == type->count && given->element->isVector() &&
      rowsOf(given) == rows)
    return convertMat(c, arguments[0], type);

  Operands columns;
  if (arguments.size() == rows * type->count) {
    for (size_t first = 0; first < arguments.size(); first += rows)
      columns.push_back(constructVector(c, type->element, arguments.slice(first, rows)));
  } else if (arguments.size() == type->count) {
    for (const Operand &column : arguments) {
      if (!column.isNumber() || column.type->count != rows)
        c.fail(column.range, "a column of " + quoted(type) + " is a vector of " + Twine(rows) +
                                 " lanes, not " + column.describe());
      columns.push_back(convert(c, column, type->element));
    }
  } else {
    c.fail(c.here, quoted(type) + " takes " + Twine(type->count) + " columns, " +
                       Twine(rows * type->count) + " scalars, or one matrix of its shape");
  }
  return fromColumns(c, columns);
}

Operand negateMat(Context &c, const Operand &mat) {
  return mapColumns(c, mat,
                    [&](const Operand &column) { return applyUnary(c, Operator::Negate, column); });
}

Operand transposeMat(Context &c, const Operand &mat) {
  Operands columns = columnsOf(c, mat);
  Operands rows;
  for (unsigned row = 0; row < rowsOf(mat.type); ++row)
    rows.push_back(fromLanes(c, llvm::map_to_vector(columns, [&](const Operand &column) {
                               return laneOf(c, column, row);
                             })));
  return fromColumns(c, rows);
}

/// `term(0) + term(1) + …`, from left to right. Every product has this order.
static Operand sumOfTerms(Context &c, unsigned count, llvm::function_ref<Operand(unsigned)> term) {
  Operand sum = term(0);
  for (unsigned index = 1; index < count; ++index)
    sum = applyBinary(c, Operator::Add, sum, term(index));
  return sum;
}

static Operand multiply(Context &c, const Operand &left, const Operand &right) {
  auto isScalar = [](const Operand &side) {
    return side.isLiteral() || (side.isNumber() && side.type->isScalar());
  };
  if (isScalar(left))
    return mapColumns(c, right, [&](const Operand &column) {
      return applyBinary(c, Operator::Mul, left, column);
    });
  if (isScalar(right))
    return mapColumns(c, left, [&](const Operand &column) {
      return applyBinary(c, Operator::Mul, column, right);
    });

  for (const Operand *side : {&left, &right})
    if (!isMat(*side) && !side->isNumber())
      c.fail(side->range,
             "a 'mat' multiplies a matrix, a vector or a scalar, not " + side->describe());
  unsigned depth = left.type->count;
  if (unsigned rows = isMat(right) ? rowsOf(right.type) : right.type->count; rows != depth)
    c.fail(c.here, "'*' cannot multiply " + left.describe() + ", which has " +
                       countOf(depth, isMat(left) ? "column" : "lane") + ", by " +
                       right.describe() + ", which has " +
                       countOf(rows, isMat(right) ? "row" : "lane"));
  if (!isMat(left))
    return fromLanes(c, llvm::map_to_vector(columnsOf(c, right), [&](const Operand &column) {
                       Operand products = applyBinary(c, Operator::Mul, left, column);
                       return sumOfTerms(
                           c, depth, [&](unsigned index) { return laneOf(c, products, index); });
                     }));
  Operands columns = columnsOf(c, left);
  auto times = [&](const Operand &vector) {
    return sumOfTerms(c, depth, [&](unsigned index) {
      return applyBinary(c, Operator::Mul, columns[index], laneOf(c, vector, index));
    });
  };
  return isMat(right) ? mapColumns(c, right, times) : times(right);
}

Operand applyToMats(Context &c, Operator op, const Operand &left, const Operand &right) {
  if (op == Operator::Mul)
    return multiply(c, left, right);
  if (op != Operator::Add && op != Operator::Sub)
    c.fail(c.here,
           "'" + spellingOf(op) + "' does not apply to a 'mat', which has only '+', '-' and '*'");
  if (!isMat(left) || !isMat(right) || left.type->count != right.type->count ||
      rowsOf(left.type) != rowsOf(right.type))
    c.fail(c.here, "'" + spellingOf(op) + "' needs two matrices of one shape, not " +
                       left.describe() + " and " + right.describe());
  Operands columns = columnsOf(c, left);
  for (auto [column, other] : llvm::zip(columns, columnsOf(c, right)))
    column = applyBinary(c, op, column, other);
  return fromColumns(c, columns);
}

} // namespace kernelc::sema
