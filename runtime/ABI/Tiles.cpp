#include "kernelc/ABI/Tiles.h"

#include "Support.h"

#include <bit>

namespace kernelc {

static bool isFactor(Scalar scalar) {
  using enum Scalar;
  return scalar == I8 || scalar == F16 || scalar == BF16 || scalar == F8E4M3 || scalar == F8E5M2 ||
         scalar == F32;
}

static std::string whyNoSide(unsigned side) {
  if (side % kMinTileSide == 0 && side >= kMinTileSide && side <= kMaxTileSide)
    return {};
  return format("each side must be a multiple of {} up to {}, not {}",
                {kMinTileSide, kMaxTileSide, side});
}

static std::string whyNoSides(MatrixShape shape) {
  std::string reason = whyNoSide(shape.rows);
  return reason.empty() ? whyNoSide(shape.columns) : reason;
}

static bool hasWholeSteps(MatrixShape tile) {
  return tile.columns * infoOf(tile.element).bits % (8 * kMinTileRowBytes) == 0;
}

std::string whyNoTile(MatrixShape tile) {
  if (unsigned bits = infoOf(tile.element).bits;
      tile.element == Scalar::Bool || bits < 8 || bits > 32 ||
      (infoOf(tile.element).isFloat() && !isFactor(tile.element)))
    return "a tile holds f16, bf16, f8e4m3, f8e5m2, f32, or integers of 8 to 32 bits";
  if (std::string reason = whyNoSides(tile); !reason.empty())
    return reason;
  if (!hasWholeSteps(tile))
    return format("a tile's rows must be a multiple of {} bytes long", {kMinTileRowBytes});
  return {};
}

std::string whyNoAccumulator(MatrixShape accumulator) {
  if (accumulator.element == Scalar::Bool || infoOf(accumulator.element).bits < 8)
    return "an accumulator holds integers or floats of at least 8 bits";
  if ((accumulator.rows == 1) != (accumulator.columns == 1))
    return whyNoSide(accumulator.rows * accumulator.columns);
  return whyNoSides(accumulator);
}

std::string whyNoTilesInGroup(unsigned groupSize) {
  if (std::has_single_bit(groupSize) && groupSize >= kMinTileGroup)
    return {};
  return format("tiles need a group whose size is a power of two from {} on, not {}",
                {kMinTileGroup, groupSize});
}

std::string whyNoAccumulatorInGroup(MatrixShape accumulator, unsigned groupSize) {
  if (std::string reason = whyNoTilesInGroup(groupSize); !reason.empty())
    return reason;
  unsigned count = accumulator.rows * accumulator.columns;
  if (count <= kMaxElementsPerItem * groupSize)
    return {};
  return format("an accumulator can have {} elements for each work-item, but this has {} for a "
                "group of {}",
                {kMaxElementsPerItem, count, groupSize});
}

std::string whyNoProduct(MatrixShape sums, MatrixShape left, MatrixShape right) {
  if (left.element != right.element)
    return "the tiles must have the same element type";
  if (left.rows == 1 || left.columns == 1)
    return "a vector cannot be multiplied";
  if (left.columns != right.columns)
    return format(
        "the left one has {} columns, and the right one {}{}",
        {left.columns, right.columns,
         left.columns == right.rows ? "; to multiply by its columns, use 'transposed'" : ""});
  if (!isFactor(left.element))
    return "only f16, bf16, f8e4m3, f8e5m2, f32 and i8 are multiplied";
  if (!hasWholeSteps(left))
    return format("the operands' rows must be a multiple of {} bytes long", {kMinTileRowBytes});
  if (sums.rows != left.rows || sums.columns != right.rows)
    return format("the product of these tiles is {} by {}, but the accumulator is {} by {}",
                  {left.rows, right.rows, sums.rows, sums.columns});
  if (sums.element != (left.element == Scalar::I8 ? Scalar::I32 : Scalar::F32))
    return "floats are summed in f32, and i8 in i32";
  return {};
}

std::string whyNoReduction(MatrixShape vector, MatrixShape matrix) {
  if (matrix.rows == 1 || matrix.columns == 1)
    return "the vector comes first, and then an accumulator with several rows and columns";
  if (!vector.isVectorOf(matrix))
    return format("the result is {} by 1 for the rows, or 1 by {} for the columns",
                  {matrix.rows, matrix.columns});
  if (vector.element != matrix.element || infoOf(vector.element).bits != 32)
    return "they must hold the same type, which is f32, i32 or u32";
  return {};
}

bool canLoadAs(Scalar source, Scalar element) {
  return source == element ||
         (isFactor(source) && infoOf(source).isFloat() && infoOf(element).isFloat());
}

} // namespace kernelc
