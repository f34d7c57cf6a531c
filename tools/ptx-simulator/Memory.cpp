#include "Memory.h"

#include "Fault.h"

#include <cstdlib>
#include <map>
#include <string>

namespace simulator {

/// Their sizes, by address. Never destroyed, since modules release their tables at any time.
static auto &allocations = *new std::map<std::uint64_t, std::size_t, std::greater<>>;
/// The one that was found last. The lanes of a warp nearly always use the same.
static std::pair<std::uint64_t, std::size_t> recent;

std::uint64_t allocate(std::size_t bytes) {
  auto address = reinterpret_cast<std::uint64_t>(std::aligned_alloc(256, (bytes / 256 + 1) * 256));
  allocations[address] = bytes;
  return address;
}

void release(std::uint64_t address) {
  allocations.erase(address);
  recent = {};
  std::free(reinterpret_cast<void *>(address));
}

bool isAllocated(std::uint64_t address, std::size_t size) {
  if (address - recent.first >= recent.second) {
    auto found = allocations.lower_bound(address);
    if (found == allocations.end())
      return false;
    recent = *found;
  }
  return size <= recent.second && address - recent.first <= recent.second - size;
}

Bytes globalAt(std::uint64_t address, std::size_t size) {
  if (!isAllocated(address, size))
    throw Fault("a stray access to global memory");
  return {reinterpret_cast<std::uint8_t *>(address), size};
}

Bytes alignedGlobalAt(std::uint64_t address, unsigned size) {
  if ((address & (size - 1)) != 0)
    throw Fault("a misaligned access to global memory");
  return globalAt(address, size);
}

void reportStrayAccess(const char *space, std::uint64_t address) {
  throw Fault("a misaligned or stray access to " + std::string(space) + " memory, at " +
              std::to_string(address));
}

} // namespace simulator
