// The device's memory, and the copy engine's view of it.

#pragma once

#include "Machine.h"

namespace simulator {

std::uint64_t allocate(std::size_t bytes);
void release(std::uint64_t address);
/// Faults unless the bytes lie in one allocation.
Bytes globalAt(std::uint64_t address, std::size_t size);

/// What cuTensorMapEncodeTiled stores. Columns come before rows.
struct TensorMap {
  std::uint64_t address, strideBytes;
  std::array<std::uint64_t, 2> sizes;
  std::array<std::uint32_t, 2> box;
  std::uint32_t elementBytes, swizzleBytes;
};

/// Where a chunk of shared memory is, under the swizzle of rows of `width` bytes.
inline std::uint32_t swizzle(std::uint32_t address, std::uint32_t width) {
  return address ^ (address >> 7 & (width / kChunkBytes - 1)) << 4;
}

} // namespace simulator
