#pragma once

#include <array>
#include <cstdint>

namespace simulator {

/// What cuTensorMapEncodeTiled stores. A box is swizzled by its width.
struct TensorMap {
  static constexpr unsigned kMaxRank = 5;

  struct Axis {
    std::uint64_t strideBytes;
    /// The greatest coordinate, and the side of a box.
    std::uint32_t last, box;
  };

  std::uint64_t address;
  std::uint32_t rank, elementBytes;
  /// The fastest comes first.
  std::array<Axis, kMaxRank> axes;
};
static_assert(sizeof(TensorMap) <= 128);

} // namespace simulator
