// Asynchronous copies: cp.async, and TMA's in both directions.

#include "Step.h"
#include "TensorMap.h"

#include <cstring>

namespace simulator {
namespace {

using Operands = std::vector<Operand>;

/// Operands: to, from, the size, and perhaps how much of that to read.
void startCopy(Warp &warp, unsigned lane, const Operands &operands) {
  std::uint32_t to = warp.address(operands[0], lane);
  std::uint32_t size = warp[operands[2]][lane];
  std::uint32_t read = warp[operands.back()][lane];
  if (read > size)
    throw Fault("a copy reads more than it writes");
  warp.reachMemory(lane);
  Bytes from = alignedGlobalAt(warp.address(operands[1], lane), size).first(read);
  std::ranges::fill(warp.block->sharedToWrite(to, size, warp.thread(lane)), kPoison);
  warp.copies[lane].running.push_back({to, size, from, warp.copies[lane].committed});
}

void awaitCopies(Warp &warp, unsigned lane, unsigned pending) {
  auto &[running, committed] = warp.copies[lane];
  auto copy = running.begin();
  for (; copy != running.end() && copy->batch + pending < committed; ++copy) {
    Bytes to = warp.block->sharedToWrite(copy->to, copy->size, warp.thread(lane));
    std::fill(std::ranges::copy(copy->from, to.begin()).out, to.end(), 0);
  }
  running.erase(running.begin(), copy);
}

/// A box on its way to shared memory, or from there.
struct TensorCopy {
  TensorMap map;
  std::array<std::int32_t, TensorMap::kMaxRank> corner = {};
  /// In shared memory.
  std::uint32_t box, signal;

  unsigned rowBytes() const { return map.axes[0].box * map.elementBytes; }

  unsigned rows() const {
    unsigned count = 1;
    for (unsigned axis = 1; axis < map.rank; ++axis)
      count *= map.axes[axis].box;
    return count;
  }

  /// The bytes of a chunk of the box that are inside the tensor. Addresses wrap at 64 bits.
  Bytes inTensor(unsigned row, unsigned byte) const {
    std::uint64_t address = map.address;
    std::int64_t column = std::int64_t(corner[0]) + byte / map.elementBytes;
    for (unsigned index = 0; index < map.rank; ++index) {
      const TensorMap::Axis &axis = map.axes[index];
      std::int64_t place = index == 0 ? column : std::int64_t(corner[index]) + row % axis.box;
      if (place < 0 || place > axis.last)
        return {};
      address += place * axis.strideBytes;
      row /= index == 0 ? 1 : axis.box;
    }
    std::int64_t left = (map.axes[0].last - column + 1) * map.elementBytes;
    return globalAt(address, std::min<std::int64_t>(left, kChunkBytes));
  }

  template <class Visit>
  void forEachChunk(Visit visit) const {
    const unsigned width = rowBytes();
    for (unsigned row = 0, count = rows(); row < count; ++row)
      for (unsigned byte = 0; byte < width; byte += kChunkBytes)
        visit(inTensor(row, byte), swizzle(box + row * width + byte, width));
  }

  /// The tensor's bytes are found now too, when a fault can name the instruction.
  void load(Block &block) const {
    forEachChunk([&](Bytes, std::uint32_t chunk) {
      std::ranges::fill(block.sharedToWrite(chunk, kChunkBytes, {}), kPoison);
    });
    block.cluster->copies.emplace_back([*this, &block] {
      forEachChunk([&](Bytes from, std::uint32_t chunk) {
        Bytes to = block.sharedToWrite(chunk, kChunkBytes, {});
        std::fill(std::ranges::copy(from, to.begin()).out, to.end(), 0);
      });
      block.signalAt(signal).update(0, -std::int64_t(rows()) * rowBytes());
    });
  }

  /// It reads its box as late as it may.
  void store(Block &block, Stores &stores) const {
    if (std::ranges::min(corner) < 0)
      throw Fault("a store starts before its tensor");
    forEachChunk([&](Bytes, std::uint32_t address) { block.startReading(address); });
    stores.running.emplace_back(stores.committed, [*this, &block] {
      forEachChunk([&](Bytes to, std::uint32_t chunk) {
        std::ranges::copy(block.sharedAt(chunk, kChunkBytes).first(to.size()), to.begin());
        --block.chunks[chunk / kChunkBytes].readers;
      });
    });
  }
};

/// `operands` are the map and `rank` coordinates.
TensorCopy describeCopy(Warp &warp, unsigned lane, const Operand &box,
                        std::span<const Operand> operands, unsigned rank) {
  warp.reachMemory(lane);
  Cluster &cluster = *warp.block->cluster;
  TensorCopy copy{.box = std::uint32_t(warp.address(box, lane))};
  std::uint64_t place = warp.address(operands[0], lane);
  // A map has 128 bytes, and is aligned to 64.
  for (std::uint64_t half : {place, place + 64})
    within(cluster.parameters, "parameter", half, 64);
  std::memcpy(&copy.map, &cluster.parameters[place], sizeof copy.map);
  if (copy.map.rank != rank)
    throw Fault("this tensor map was never made, or has another rank");
  for (unsigned axis = 0; axis < rank; ++axis)
    copy.corner[axis] = std::int32_t(warp[operands[1 + axis]][lane]);
  if (copy.box % 128 != 0 || copy.corner[0] * copy.map.elementBytes % kChunkBytes != 0)
    throw Fault("the box is misaligned");
  // A load may touch the base even where the box is far from it.
  if (!isAllocated(copy.map.address, 1))
    throw Fault("the base of this tensor map is outside every allocation");
  return copy;
}

/// Operands: to, the map, `rank` coordinates, the mbarrier, and perhaps a mask of blocks.
void startTensorLoad(Warp &warp, unsigned lane, const Operands &operands, unsigned rank) {
  TensorCopy copy = describeCopy(warp, lane, operands[0], std::span(operands).subspan(1), rank);
  copy.signal = std::uint32_t(warp.address(operands.at(2 + rank), lane));
  if (operands.size() == 3 + rank)
    return copy.load(*warp.block);
  for (std::uint32_t block = 0; block < 16; ++block)
    if ((warp[operands.back()][lane] >> block & 1) != 0)
      copy.load(warp.block->cluster->ownerOf((block + 1) << 24, *warp.block));
}

void awaitStores(Stores &stores, unsigned pending) {
  for (; !stores.running.empty() && stores.running.front().first + pending < stores.committed;
       stores.running.pop_front())
    stores.running.front().second();
}

} // namespace

Decoded decodeCopy(const Instruction &instruction) {
  const std::string &opcode = instruction.opcode;
  const Operands &x = instruction.operands;
  if (opcode == "cp.async.cg.shared.global" || opcode == "cp.async.ca.shared.global")
    return eachLane([&](Warp &warp, unsigned lane) { startCopy(warp, lane, x); });
  if (opcode == "cp.async.commit_group")
    return eachLane([](Warp &warp, unsigned lane) { ++warp.copies[lane].committed; },
                    Step::Private);
  if (opcode == "cp.async.wait_group")
    return eachLane([&](Warp &warp, unsigned lane) { awaitCopies(warp, lane, warp[x[0]][lane]); });
  if (opcode.starts_with("fence.proxy.async"))
    return eachLane([](Warp &warp, unsigned lane) { ++warp.block->fences[warp.thread(lane)]; });
  if (opcode == "prefetch.tensormap")
    return Step{[](Warp &, Mask) { return true; }};
  if (opcode == "cp.async.bulk.commit_group")
    return eachLane([](Warp &warp, unsigned lane) { ++warp.stores[lane].committed; },
                    Step::Private);
  if (opcode == "cp.async.bulk.wait_group.read")
    return eachLane(
        [&](Warp &warp, unsigned lane) { awaitStores(warp.stores[lane], warp[x[0]][lane]); });
  for (unsigned rank = 2; rank <= TensorMap::kMaxRank; ++rank) {
    const std::string name = "cp.async.bulk.tensor." + std::to_string(rank) + "d.";
    if (opcode.starts_with(name + "shared::cluster.global.mbarrier"))
      return eachLane(
          [&, rank](Warp &warp, unsigned lane) { startTensorLoad(warp, lane, x, rank); });
    // Operands: the map, the coordinates, and the box.
    if (opcode == name + "global.shared::cta.bulk_group")
      return eachLane([&, rank](Warp &warp, unsigned lane) {
        describeCopy(warp, lane, x.at(1 + rank), x, rank).store(*warp.block, warp.stores[lane]);
      });
  }
  return {};
}

} // namespace simulator
