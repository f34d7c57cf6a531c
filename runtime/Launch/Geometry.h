// Where the elements of a strided view lie. This is arithmetic alone, with no device in it.

#pragma once

#include "kernelc/ABI/Program.h"

namespace kernelc {

/// Sizes, and strides in elements. Offsets count from the first element, whose indices are all 0.
/// Whoever makes one keeps its length and its span far enough from 2^63 that no sum wraps.
struct Geometry {
  std::uint32_t rank = 1;
  /// Both are 0 from `rank` on.
  std::array<std::uint64_t, kMaxRank> sizes = {};
  std::array<std::int64_t, kMaxRank> strides = {1};

  static Geometry flat(std::uint64_t length) { return {1, {length}}; }
  /// Row-major, with no gaps.
  static Geometry dense(std::span<const std::uint64_t> shape);

  std::span<const std::uint64_t> shape() const { return {sizes.data(), rank}; }
  std::uint64_t length() const;
  /// The elements from the lowest to the highest, gaps included; 0 if there are none.
  std::uint64_t span() const;
  /// How far into the span the first element lies.
  std::uint64_t origin() const;

  /// With 0 for each stride that moves to no element, so that equal views compare equal.
  Geometry normalized() const;
  bool isDense() const;
  TensorForm form() const;
  /// False only if each stride, by magnitude, clears the span of the smaller ones.
  bool mayOverlapItself() const;

  /// "[20, 40]".
  std::string shapeText() const;
  /// "shape [20, 40] and strides [1, 20]".
  std::string text() const;

  bool operator==(const Geometry &) const = default;
};

/// The elements of a view, among all the bits of one address space.
struct Footprint {
  /// Of the span.
  std::uint64_t startBit;
  std::uint64_t elementBits;
  Geometry geometry;
};

/// Whether some bit is in an element of both. The answer is exact unless it takes a long search,
/// and then it is true.
bool shareBits(const Footprint &first, const Footprint &second);

/// Steps through two views of one shape together, upward through the memory of the first.
struct Walk {
  struct Axis {
    std::uint64_t size;
    /// Never negative.
    std::int64_t stride;
    std::int64_t otherStride;
  };

  /// The views may not be empty.
  Walk(const Geometry &first, const Geometry &other);

  /// The span in the first view of the innermost `level` axes.
  std::uint64_t spanBelow(unsigned level) const;
  /// The product of the sizes of the other axes.
  std::uint64_t countFrom(unsigned level) const;
  /// The axes of a run, whose elements are consecutive in both views: 0 or 1.
  unsigned runLevel() const { return count && axes[0].stride == 1 && axes[0].otherStride == 1; }
  std::uint64_t runLength() const { return spanBelow(runLevel()); }
  std::uint64_t runCount() const { return countFrom(runLevel()); }

  /// Calls `visit(offset, otherOffset)` at each position of the axes from `level` on.
  template <class Visit>
  void forEachFrom(unsigned level, Visit &&visit) const {
    descend(count, level, offset, otherOffset, visit);
  }
  /// The same, at the start of each run.
  template <class Visit>
  void forEachRun(Visit &&visit) const {
    forEachFrom(runLevel(), visit);
  }

  /// Innermost first. None has size 1, and those that both views allow are merged.
  std::array<Axis, kMaxRank> axes = {};
  unsigned count = 0;
  /// Of the element that is lowest in the first view.
  std::int64_t offset = 0, otherOffset = 0;

private:
  template <class Visit>
  void descend(unsigned from, unsigned level, std::int64_t at, std::int64_t otherAt,
               Visit &visit) const {
    if (from == level)
      return visit(at, otherAt);
    const Axis &axis = axes[from - 1];
    for (std::uint64_t i = 0; i < axis.size; ++i, at += axis.stride, otherAt += axis.otherStride) {
      if (from - 1 == level)
        visit(at, otherAt);
      else
        descend(from - 1, level, at, otherAt, visit);
    }
  }
};

} // namespace kernelc
