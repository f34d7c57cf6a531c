// From the items of another library's array to the elements of a buffer. An item is one of the
// array's dtype. An element may be several of those, as an f32x3 is, or a part of one.

#pragma once

#include "Support.h"

#include <optional>
#include <span>
#include <vector>

namespace kernelc::python {

using Shape = std::vector<std::uint64_t>;
using Strides = std::vector<std::int64_t>;

/// Where an array's items are, from the one whose indices are all 0.
struct Layout {
  /// Takes strides in multiples of `unit` bytes, or null for a dense array.
  template <typename Size>
  void assign(int rank, const Size *givenSizes, const Size *givenStrides, std::uint64_t unit) {
    sizes.assign(givenSizes, givenSizes + rank);
    count = 1;
    bool isPacked = true;
    // This wraps on purpose: a library may have divided a negative stride as an unsigned number.
    auto strideOf = [&](int axis) { return static_cast<std::uint64_t>(givenStrides[axis]) * unit; };
    for (int axis = rank; axis-- > 0; count *= sizes[axis])
      isPacked &= !givenStrides || sizes[axis] == 1 || strideOf(axis) == count * itemBytes;
    strides.clear();
    for (int axis = 0; axis < rank && !isPacked && count; ++axis)
      strides.push_back(sizes[axis] == 1 ? 0 : static_cast<std::int64_t>(strideOf(axis)));
  }

  /// Row-major with no gaps, or empty.
  bool isDense() const { return strides.empty(); }
  /// The bytes from the lowest item to the first, and from the lowest to the end of the highest.
  std::uint64_t origin() const;
  std::uint64_t span() const;

  /// The strides, in elements, of the same memory as `shape` elements of `bits`. All of `shape` but
  /// its last size must be the array's own. Nothing if there are no such strides.
  std::optional<Strides> stridesFor(const Shape &shape, std::uint64_t bits) const;

  std::uint64_t itemBytes = 0, count = 0;
  Shape sizes;
  /// In bytes. Empty if the array is dense.
  Strides strides;
};

inline bool isSequence(const kc_type *type) {
  kc_type_kind kind = kc_type_kind_of(type);
  return kind == KC_TYPE_VECTOR || kind == KC_TYPE_ARRAY;
}

/// "[20, 40]".
std::string spell(std::span<const std::uint64_t> shape);

/// The shape of the buffer of `type` that an array of its lanes makes. Fails if an element would
/// take its lanes from two rows.
Shape foldLanes(Shape lanes, const kc_type *type);

/// The same for a tensor, which is strict: the array has the tensor's dimensions, and then the
/// element's.
Shape foldLanes(Shape lanes, const kc_type *type, const kc_parameter &tensor);

/// The shape of an array's bytes as elements of `type`, much as kc_buffer_view() has it. `rank` is
/// that of the tensor which they are for, or 0.
Shape reinterpret(const Layout &layout, const kc_type *type, std::uint32_t rank);

} // namespace kernelc::python
