#include "kernelc/ABI/Tiles.h"

#include "Support.h"

#include <bit>

namespace kernelc {

static bool isTileElement(Scalar scalar) {
  using enum Scalar;
  return scalar == I8 || scalar == F16 || scalar == BF16 || scalar == F8E4M3 || scalar == F8E5M2 ||
         scalar == F32;
}

static std::string whyNoSides(MatrixShape shape) {
  for (unsigned side : {shape.rows, shape.columns})
    if (!std::has_single_bit(side) || side < kMinTileSide || side > kMaxTileSide)
      return format("each side must be a power of two from {} to {}, not {}",
                    {kMinTileSide, kMaxTileSide, side});
  return {};
}

std::string whyNoTile(MatrixShape tile) {
  if (!isTileElement(tile.element))
    return "a tile holds f16, bf16, f8e4m3, f8e5m2, f32 or i8";
  if (std::string reason = whyNoSides(tile); !reason.empty())
    return reason;
  if (tile.columns * infoOf(tile.element).bits < 8 * kMinTileRowBytes)
    return format("a tile's rows must be at least {} bytes long", {kMinTileRowBytes});
  return {};
}

std::string whyNoAccumulator(MatrixShape accumulator) {
  if (accumulator.element == Scalar::Bool || infoOf(accumulator.element).bits < 8)
    return "an accumulator holds integers or floats of at least 8 bits";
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
  if (count >= groupSize && count / groupSize <= kMaxElementsPerItem)
    return {};
  return format("an accumulator needs from 1 to {} elements for each work-item, but this has {} "
                "for a group of {}",
                {kMaxElementsPerItem, count, groupSize});
}

std::string whyNoProduct(MatrixShape sums, MatrixShape left, MatrixShape right) {
  if (left.element != right.element || left.columns != right.columns)
    return "the tiles must have the same element type and the same number of columns";
  if (sums.rows != left.rows || sums.columns != right.rows)
    return format("the product of these tiles is {} by {}, but the accumulator is {} by {}",
                  {left.rows, right.rows, sums.rows, sums.columns});
  if (sums.element != (left.element == Scalar::I8 ? Scalar::I32 : Scalar::F32))
    return "floats are summed in f32, and i8 in i32";
  return {};
}

bool canLoadAs(Scalar source, Scalar element) {
  return isTileElement(source) && infoOf(source).isFloat() == infoOf(element).isFloat();
}

} // namespace kernelc
