// The device's memory, which is the host's at the same addresses.

#pragma once

#include <cstdint>
#include <span>

namespace simulator {

using Bytes = std::span<std::uint8_t>;

constexpr unsigned kChunkBytes = 16;
/// It is a large number in every type.
constexpr std::uint8_t kPoison = 0x6b;

std::uint64_t allocate(std::size_t bytes);
void release(std::uint64_t address);
bool isAllocated(std::uint64_t address, std::size_t size);
/// Faults unless the bytes lie in one allocation.
Bytes globalAt(std::uint64_t address, std::size_t size);
/// Also faults unless they are aligned to their size, which is a power of two.
Bytes alignedGlobalAt(std::uint64_t address, unsigned size);

[[noreturn]] void reportStrayAccess(const char *space, std::uint64_t address);

/// Faults unless the access is aligned to its size, and inside `memory`.
inline Bytes within(Bytes memory, const char *space, std::uint64_t address, unsigned size) {
  if ((address & (size - 1)) != 0 || address > memory.size() || size > memory.size() - address)
    reportStrayAccess(space, address);
  return memory.subspan(address, size);
}

/// Where a chunk of shared memory is, under the swizzle of rows of `width` bytes.
inline std::uint32_t swizzle(std::uint32_t address, std::uint32_t width) {
  return address ^ (address >> 7 & (width / kChunkBytes - 1)) << 4;
}

} // namespace simulator
