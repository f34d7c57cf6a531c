#include "Array.h"

#include "Failure.h"
#include "Records.h"
#include "Text.h"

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

std::string joinSizes(const Shape &shape, std::string_view separator) {
  std::vector<std::string> sizes;
  for (std::uint64_t size : shape)
    sizes.push_back(std::to_string(size));
  return join(sizes, separator);
}

const kc_type *StoredArray::scalarType() const {
  return leaves.size() == 1 && leaves[0].bits == itemBits ? leaves[0].type : nullptr;
}

/// NumPy gives only a size for most types of ml_dtypes. It names the others, f8e5m2 among them, so
/// such a file is more likely to hold anything else than one of those.
static bool fits(const StoredLeaf &stored, const kc_type *type, bool isVouchedFor) {
  if (stored.type || stored.bits != kc_type_bits(type))
    return stored.type == type;
  constexpr std::string_view kUnnamed[] = {"bf16", "f8e4m3", "f8e8m0"};
  return isVouchedFor || std::ranges::count(kUnnamed, nameOf(type)) ||
         (!isScalar(type) && stored.bits > 16);
}

[[noreturn]] static void refuse(const StoredArray &stored, const kc_type *type) {
  if (stored.fields.empty() && !stored.scalarType())
    throw Failure(
        "the file's items (" + stored.typeText + ") are not known to be " + nameOf(type) +
        "; if they have its size or its lanes', write their type before the path, as in bf16:");
  throw Failure("the file holds " +
                (stored.fields.empty() ? nameOf(stored.scalarType()) : stored.typeText) +
                ", but the type must be " + nameOf(type) +
                "; convert the data, or give its bytes in a raw .bin file");
}

/// Moves each scalar to its place in `type`, if it is not there yet.
static Array fromRecords(StoredArray stored, const kc_type *type, bool isVouchedFor) {
  std::vector<StoredLeaf> from = pairLeaves(stored, type);
  std::vector<Leaf> to = leavesOf(type);
  bool isInPlace = stored.itemBits == kc_type_bits(type);
  for (std::size_t i = 0; i < to.size(); ++i) {
    if (!fits(from[i], to[i].type, isVouchedFor))
      refuse(stored, type);
    isInPlace &= from[i].bitOffset == to[i].bitOffset;
  }
  if (isInPlace)
    return {type, stored.shape, std::move(stored.bytes)};

  std::string moved;
  moved.reserve(bytesOf(type, countOf(stored.shape)));
  std::size_t itemBytes = stored.itemBits / 8;
  std::move(stored.bytes).drain(itemBytes, [&](std::string_view items) {
    for (; !items.empty(); items.remove_prefix(itemBytes)) {
      std::uint64_t start = 8 * moved.size();
      moved.append(bytesOf(type, 1), '\0');
      for (std::size_t i = 0; i < to.size(); ++i)
        storeBits(moved, start + to[i].bitOffset, to[i].type,
                  loadBits(items, from[i].bitOffset, to[i].type));
    }
  });
  return {type, stored.shape, std::move(moved)};
}

/// ml_dtypes gives each 4-bit value a byte, and buffers give it half of one.
static void packNibbles(StoredArray &stored, const kc_type *lane) {
  std::string packed;
  packed.reserve(bytesOf(lane, stored.bytes.size()));
  std::uint64_t count = 0;
  std::move(stored.bytes).drain(1, [&](std::string_view items) {
    packed.resize(bytesOf(lane, count + items.size()));
    for (unsigned char byte : items) {
      bool signExtended = kc_type_kind_of(lane) == KC_TYPE_SIGNED && byte >= 0xf8;
      if (byte > 15 && !signExtended)
        throw Failure("item " + std::to_string(count) + " is the byte " + std::to_string(byte) +
                      ", so the file does not hold " + nameOf(lane));
      storeBits(packed, 4 * count++, lane, byte);
    }
  });
  stored.bytes = std::move(packed);
  stored.itemBits = 4;
  stored.leaves = {{lane, 0, 4}};
}

/// The shape left when each run of `lanes` items becomes one element. No element may straddle two
/// rows, unless the last dimensions are just those of the type.
static Shape groupItems(Shape shape, std::uint64_t lanes, const std::string &unit,
                        const kc_type *type) {
  if (lanes == 1)
    return shape;
  Shape own;
  innermostOf(type, own);
  if (own.size() > 1 && countOf(own) == lanes && shape.size() >= own.size() &&
      std::equal(own.rbegin(), own.rend(), shape.rbegin())) {
    shape.resize(shape.size() - own.size());
    return shape.empty() ? Shape{1} : shape;
  }
  if (std::uint64_t row = shape.empty() ? 1 : shape.back(); row % lanes != 0)
    throw Failure("the file's " + std::string(shape.size() > 1 ? "rows of " : "") +
                  std::to_string(row) + " " + unit + " are no multiple of the " +
                  std::to_string(lanes) + " in one " + nameOf(type));
  shape.back() /= lanes;
  if (shape.back() == 1 && shape.size() > 1)
    shape.pop_back();
  return shape;
}

Array interpretAs(StoredArray stored, const kc_type *type, bool isVouchedFor) {
  std::uint64_t bits = kc_type_bits(type);
  if (stored.leaves.empty()) {
    std::uint64_t size = stored.bytes.size();
    Shape shape = bits % 8 ? groupItems({size * 8}, bits, "bits", type)
                           : groupItems({size}, bits / 8, "bytes", type);
    return {type, shape, std::move(stored.bytes)};
  }
  if (!stored.fields.empty())
    return fromRecords(std::move(stored), type, isVouchedFor);

  const kc_type *lane = laneOf(type);
  if (lane && kc_type_bits(lane) == 4 && stored.itemBits == 8 && !stored.scalarType())
    packNibbles(stored, lane);
  if (fits(stored.leaves[0], type, isVouchedFor))
    return {type, stored.shape, std::move(stored.bytes)};
  if (!lane || !fits(stored.leaves[0], lane, isVouchedFor))
    refuse(stored, type);
  return {type, groupItems(stored.shape, bits / stored.itemBits, "values", type),
          std::move(stored.bytes)};
}

const kc_type *innermostOf(const kc_type *type, Shape &shape) {
  for (; !isScalar(type) && kc_type_kind_of(type) != KC_TYPE_STRUCT;
       type = kc_type_member(type, 0, nullptr, nullptr))
    shape.push_back(kc_type_member_count(type));
  return type;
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
