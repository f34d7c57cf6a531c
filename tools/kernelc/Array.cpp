#include "Array.h"

#include "Api.h"

#include <algorithm>

namespace kernelc::cli {

std::uint64_t countOf(const Shape &shape) {
  // Small enough that a count of bits cannot wrap either.
  constexpr std::uint64_t kLimit = std::uint64_t(1) << 48;
  if (std::ranges::count(shape, 0U))
    return 0;
  std::uint64_t count = 1;
  for (std::uint64_t size : shape)
    if (__builtin_mul_overflow(count, size, &count) || count > kLimit)
      throw Failure("the shape has more than 2^48 elements");
  return count;
}

const kc_type *StoredArray::scalarType() const {
  return leaves.size() == 1 && leaves[0].bits == itemBits ? leaves[0].type : nullptr;
}

static bool fits(const StoredLeaf &stored, const kc_type *type) {
  if (stored.type)
    return stored.type == type;
  return stored.bits == kc_type_bits(type) && (!stored.isFloat || isFloat(type));
}

static bool holdsWholeElements(const StoredArray &stored, const kc_type *type) {
  if (stored.itemBits != kc_type_bits(type))
    return false;
  if (stored.leaves.size() == 1 && fits(stored.leaves[0], type))
    return true;
  return std::ranges::equal(stored.leaves, leavesOf(type), [](StoredLeaf have, Leaf want) {
    return have.bitOffset == want.bitOffset && fits(have, want.type);
  });
}

/// ml_dtypes gives each 4-bit value a byte, and buffers give it half of one.
static void packNibbles(StoredArray &stored, const kc_type *lane) {
  std::string packed(bytesOf(lane, stored.bytes.size()), '\0');
  for (std::size_t i = 0; i < stored.bytes.size(); ++i) {
    auto byte = static_cast<unsigned char>(stored.bytes[i]);
    bool signExtended = kc_type_kind_of(lane) == KC_TYPE_SIGNED && byte >= 0xf8;
    if (byte > 15 && !signExtended)
      throw Failure("item " + std::to_string(i) + " is the byte " + std::to_string(byte) +
                    ", so the file does not hold " + nameOf(lane));
    storeBits(packed, 4 * i, lane, byte);
  }
  stored.bytes = std::move(packed);
  stored.itemBits = 4;
  stored.leaves = {{lane, 0, 4}};
}

/// The shape left when each run of `lanes` items becomes one element.
static Shape groupItems(Shape shape, std::uint64_t lanes, const std::string &unit,
                        const kc_type *type) {
  std::uint64_t count = countOf(shape);
  if (count % lanes != 0)
    throw Failure("the file's " + std::to_string(count) + " " + unit + " are no multiple of the " +
                  std::to_string(lanes) + " in one " + nameOf(type));
  if (lanes == 1)
    return shape;
  if (shape.empty() || shape.back() % lanes != 0)
    return {count / lanes};
  shape.back() /= lanes;
  if (shape.back() == 1 && shape.size() > 1)
    shape.pop_back();
  return shape;
}

Array interpretAs(StoredArray stored, const kc_type *type) {
  std::uint64_t bits = kc_type_bits(type);
  if (stored.leaves.empty()) {
    std::uint64_t size = stored.bytes.size();
    Shape shape = bits % 8 ? groupItems({size * 8}, bits, "bits", type)
                           : groupItems({size}, bits / 8, "bytes", type);
    return {type, shape, std::move(stored.bytes)};
  }

  const kc_type *lane = laneOf(type);
  bool isPlain = stored.leaves.size() == 1 && stored.leaves[0].bits == stored.itemBits;
  if (isPlain && lane && kc_type_bits(lane) == 4 && stored.itemBits == 8 && !stored.scalarType())
    packNibbles(stored, lane);
  if (holdsWholeElements(stored, type))
    return {type, stored.shape, std::move(stored.bytes)};
  if (isPlain && lane && fits(stored.leaves[0], lane))
    return {type, groupItems(stored.shape, bits / stored.itemBits, "values", type),
            std::move(stored.bytes)};

  if (isPlain && !stored.scalarType())
    throw Failure("the file's items (" + stored.typeText + ") cannot be " + nameOf(type) +
                  "; if the kernel is generic, write their type before the path, as in bf16:");
  throw Failure("the file holds " + (isPlain ? nameOf(stored.scalarType()) : stored.typeText) +
                ", but the type must be " + nameOf(type) +
                "; convert the data, or give its bytes in a raw .bin file");
}

std::optional<Shape> laneShapeOf(const Array &array) {
  const kc_type *lane = laneOf(array.type);
  if (!lane)
    return std::nullopt;
  Shape shape = array.shape;
  if (lane != array.type)
    shape.push_back(kc_type_bits(array.type) / kc_type_bits(lane));
  return shape;
}

} // namespace kernelc::cli
