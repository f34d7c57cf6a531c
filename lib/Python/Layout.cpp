#include "Layout.h"

#include <algorithm>
#include <cstdlib>

namespace kernelc::python {
namespace {

const kc_type *memberOf(const kc_type *type) { return kc_type_member(type, 0, nullptr, nullptr); }

/// The axes that one element adds to an array of its lanes: (3, 4) for [3]f32x4.
Shape dimensionsOf(const kc_type *type) {
  Shape dimensions;
  for (; isSequence(type); type = memberOf(type))
    dimensions.push_back(kc_type_member_count(type));
  return dimensions;
}

std::uint64_t laneBitsOf(const kc_type *type) {
  return isSequence(type) ? laneBitsOf(memberOf(type)) : kc_type_bits(type);
}

/// 1, the last size, the product of the last two, and so on.
Shape runningProducts(const Shape &sizes) {
  Shape products = {1};
  for (std::size_t axis = sizes.size(); axis-- > 0;)
    products.push_back(products.back() * sizes[axis]);
  return products;
}

bool endsWith(const Shape &shape, const Shape &end) {
  return shape.size() >= end.size() && std::equal(end.rbegin(), end.rend(), shape.rbegin());
}

// From the last axis on, the array's axes follow the element's dimensions, until one holds a whole
// number of the next. So f32x4 fits (N, 4), (N, 2, 2), (H, 4 * W) and (4 * N), but not (N, 3) or
// (N, 2).
void requireWholeRows(const Shape &shape, const kc_type *type) {
  if (std::ranges::count_if(shape, [](std::uint64_t size) { return size != 1; }) < 2 ||
      std::ranges::count(shape, 0))
    return;
  Shape rows = runningProducts(shape), spans = runningProducts(dimensionsOf(type));
  for (std::uint64_t span : spans) {
    auto row = std::ranges::lower_bound(rows, span);
    if (row == rows.end() || *row == span ||
        (*row % span == 0 && std::ranges::count(spans, row[-1])))
      continue;
    std::string sizes = spell(shape);
    refuse("the rows of an array of shape (" + sizes.substr(1, sizes.size() - 2) +
           ") do not hold whole elements of " + kc_type_name(type) +
           "; reshape it to one axis if elements are meant to span rows");
  }
}

/// Merges as many of the last axes as it takes to hold whole elements, and counts those instead.
void regroup(Shape &shape, std::uint64_t itemBits, const kc_type *type) {
  std::uint64_t bits = itemBits, elementBits = kc_type_bits(type);
  for (bool isWhole = false; !isWhole && !shape.empty(); isWhole = bits % elementBits == 0) {
    bits *= shape.back();
    shape.pop_back();
  }
  if (bits % elementBits != 0)
    refuse("the array's " + std::to_string(bits) + " bits are no multiple of the " +
           std::to_string(elementBits) + " in one " + kc_type_name(type));
  shape.push_back(bits / elementBits);
}

void dropUnitAxis(Shape &shape) {
  if (shape.size() > 1 && shape.back() == 1)
    shape.pop_back();
}

/// A buffer has a dimension at least. Those past its limit are merged into the first.
void fitRank(Shape &shape) {
  if (shape.empty())
    shape.push_back(1);
  for (; shape.size() > KC_MAX_RANK; shape.erase(shape.begin()))
    shape[1] *= shape[0];
}

} // namespace

std::uint64_t Layout::origin() const {
  std::uint64_t bytes = 0;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    if (strides[axis] < 0)
      bytes += (sizes[axis] - 1) * -strides[axis];
  return bytes;
}

std::uint64_t Layout::span() const {
  std::uint64_t bytes = isDense() ? count * itemBytes : itemBytes;
  for (std::size_t axis = 0; axis < strides.size(); ++axis)
    bytes += (sizes[axis] - 1) * std::abs(strides[axis]);
  return bytes;
}

std::optional<Strides> Layout::stridesFor(const Shape &shape, std::uint64_t bits) const {
  // The axes past those that carry over make up one element, or else the last dimension.
  std::size_t kept = shape.size();
  if (kept > sizes.size() || shape.back() != sizes[kept - 1])
    --kept;
  if (kept > sizes.size() ||
      !std::ranges::equal(std::span(shape).first(kept), std::span(sizes).first(kept)))
    return std::nullopt;
  Strides result(shape.size(), 1);
  std::uint64_t packed = itemBytes;
  for (std::size_t axis = sizes.size(); axis-- > 0; packed *= sizes[axis]) {
    std::int64_t stride = isDense() ? static_cast<std::int64_t>(packed) : strides[axis];
    if (axis >= kept ? sizes[axis] != 1 && stride != static_cast<std::int64_t>(packed)
                     : 8 * stride % static_cast<std::int64_t>(bits) != 0)
      return std::nullopt;
    if (axis < kept)
      result[axis] = 8 * stride / static_cast<std::int64_t>(bits);
  }
  return result;
}

std::string spell(std::span<const std::uint64_t> shape) {
  std::string text;
  for (std::uint64_t size : shape)
    text += (text.empty() ? "" : ", ") + std::to_string(size);
  return "[" + text + "]";
}

Shape foldLanes(Shape lanes, const kc_type *type) {
  if (Shape dimensions = dimensionsOf(type); endsWith(lanes, dimensions)) {
    lanes.resize(lanes.size() - dimensions.size());
  } else {
    requireWholeRows(lanes, type);
    regroup(lanes, laneBitsOf(type), type);
    dropUnitAxis(lanes);
  }
  fitRank(lanes);
  return lanes;
}

Shape foldLanes(Shape lanes, const kc_type *type, const kc_parameter &tensor) {
  Shape dimensions = dimensionsOf(type);
  if (lanes.size() == tensor.rank + dimensions.size() && endsWith(lanes, dimensions)) {
    lanes.resize(tensor.rank);
    return lanes;
  }
  std::string declared;
  for (const char *dimension : std::span(tensor.dimensions, tensor.rank))
    declared += (declared.empty() ? "[" : ", ") + std::string(dimension);
  if (dimensions.empty())
    refuse("it is " + declared + "] and was given " + spell(lanes) +
           ", which has another number of dimensions");
  refuse("it is " + declared + "]" + kc_type_name(type) + " and was given " + spell(lanes) +
         ", but an array for it has the shape " + declared + ", " + spell(dimensions).substr(1));
}

Shape reinterpret(const Layout &layout, const kc_type *type, std::uint32_t rank) {
  Shape shape = layout.sizes;
  regroup(shape, 8 * layout.itemBytes, type);
  if (rank ? shape.size() > rank : kc_type_member_count(type) != 0)
    dropUnitAxis(shape);
  if (rank && shape.size() > KC_MAX_RANK)
    refuse("it has " + std::to_string(rank) + " dimensions and was given " + spell(layout.sizes));
  fitRank(shape);
  return shape;
}

} // namespace kernelc::python
