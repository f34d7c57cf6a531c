#include "Memory.h"

#include "ABI/Support.h"

#include <algorithm>
#include <bit>

namespace kernelc::cuda {
namespace {

constexpr std::uint64_t kLargestSpare = 1 << 20;
constexpr std::uint64_t kMaxSpareBytes = 32 << 20;

std::uint64_t sizeFor(std::uint64_t bytes) {
  return bytes > kLargestSpare ? bytes : std::bit_ceil(std::max<std::uint64_t>(bytes, 256));
}

struct CapturedScratch final : DeviceMemory {
  CapturedScratch(std::shared_ptr<Capture> owner, Capture::Scratch block)
      : DeviceMemory(std::move(block.pointer), block.bytes), capture(std::move(owner)) {}
  ~CapturedScratch() override { capture->spare.push_back({pointer, bytes}); }

  std::shared_ptr<Capture> capture;
};

} // namespace

struct MemoryPool::Pooled final : DeviceMemory {
  Pooled(MemoryPool &pool, std::shared_ptr<OwnedPointer> block, std::uint64_t size)
      : DeviceMemory(std::move(block), size), pool(pool) {}
  ~Pooled() override { pool.giveBack(std::move(pointer), bytes); }

  MemoryPool &pool;
};

std::unique_ptr<Memory> MemoryPool::take(std::uint64_t bytes) {
  bytes = sizeFor(bytes);
  // A graph is not in the queue's order, so it cannot have memory that queued work may be using.
  auto found = spare.find(bytes);
  if (found == spare.end() || queue.isCapturing())
    return std::make_unique<Pooled>(*this, allocate(bytes), bytes);
  spareBytes -= bytes;
  return std::make_unique<Pooled>(*this, std::move(spare.extract(found).mapped()), bytes);
}

std::unique_ptr<Memory> MemoryPool::takeScratch(const std::shared_ptr<Capture> &capture,
                                                std::uint64_t bytes) {
  std::vector<Capture::Scratch> &blocks = capture->spare;
  std::ranges::sort(blocks, {}, &Capture::Scratch::bytes);
  auto found = std::ranges::lower_bound(blocks, bytes, {}, &Capture::Scratch::bytes);
  if (found == blocks.end())
    return std::make_unique<CapturedScratch>(capture, Capture::Scratch{allocate(bytes), bytes});
  auto memory = std::make_unique<CapturedScratch>(capture, *found);
  blocks.erase(found);
  return memory;
}

std::shared_ptr<OwnedPointer> MemoryPool::allocate(std::uint64_t bytes) {
  freeEndedCaptures();
  OutsideCapture outside;
  auto pointer = std::make_shared<OwnedPointer>(queue.context);
  Pointer address = 0;
  Result result = api().cuMemAlloc_v2(&address, bytes);
  if (result == kOutOfMemory) {
    freeSpare();
    result = api().cuMemAlloc_v2(&address, bytes);
  }
  check(result, format("allocate {} bytes", {bytes}).c_str());
  pointer->handle = address;
  return pointer;
}

void MemoryPool::giveBack(std::shared_ptr<OwnedPointer> pointer, std::uint64_t bytes) {
  bool isInGraph = pointer.use_count() > 1;
  if (isInGraph || bytes > kLargestSpare || spareBytes + bytes > kMaxSpareBytes)
    return queue.retire(std::move(pointer));
  spare.emplace(bytes, std::move(pointer));
  spareBytes += bytes;
}

void MemoryPool::freeSpare() {
  for (auto &[bytes, pointer] : spare)
    queue.retire(std::move(pointer));
  spare.clear();
  spareBytes = 0;
}

void keep(Capture &capture, const Memory &memory) {
  if (const auto *ours = dynamic_cast<const DeviceMemory *>(&memory))
    capture.resources.insert(ours->pointer);
}

} // namespace kernelc::cuda
