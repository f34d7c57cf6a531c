// Device memory: a pool of small blocks, and scratch that belongs to a caller's graph.

#pragma once

#include "Queue.h"
#include "kernelc/Drivers/Driver.h"

#include <map>

namespace kernelc::cuda {

/// Memory that we allocated. That of the caller is a plain Memory.
struct DeviceMemory : Memory {
  DeviceMemory(std::shared_ptr<OwnedPointer> block, std::uint64_t bytes)
      : pointer(std::move(block)), bytes(bytes) {
    address = pointer->handle;
  }

  std::shared_ptr<OwnedPointer> pointer;
  std::uint64_t bytes;
};

/// Freeing waits for the device, so small allocations are kept for reuse instead, in sizes that
/// are powers of two. The queue is in order, so one can be reused at once. Its methods need the
/// context to be current.
class MemoryPool {
public:
  explicit MemoryPool(Queue &queue) : queue(queue) {}
  MemoryPool(const MemoryPool &) = delete;
  MemoryPool &operator=(const MemoryPool &) = delete;
  ~MemoryPool() { freeSpare(); }

  std::unique_ptr<Memory> take(std::uint64_t bytes);
  /// Memory that goes back to `capture`, and is freed with its graph.
  std::unique_ptr<Memory> takeScratch(const std::shared_ptr<Capture> &capture, std::uint64_t bytes);

private:
  struct Pooled;

  std::shared_ptr<OwnedPointer> allocate(std::uint64_t bytes);
  void giveBack(std::shared_ptr<OwnedPointer> pointer, std::uint64_t bytes);
  void freeSpare();

  Queue &queue;
  std::multimap<std::uint64_t, std::shared_ptr<OwnedPointer>> spare;
  std::uint64_t spareBytes = 0;
};

/// Has the graph keep `memory` if it is ours.
void keep(Capture &capture, const Memory &memory);

} // namespace kernelc::cuda
