// Loads, stores, atomics and asynchronous copies.

#include "Memory.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace simulator {

/// Their sizes, by address.
static std::map<std::uint64_t, std::size_t, std::greater<>> allocations;

std::uint64_t allocate(std::size_t bytes) {
  auto address = reinterpret_cast<std::uint64_t>(std::aligned_alloc(256, (bytes / 256 + 1) * 256));
  allocations[address] = bytes;
  return address;
}

void release(std::uint64_t address) {
  allocations.erase(address);
  std::free(reinterpret_cast<void *>(address));
}

Bytes globalAt(std::uint64_t address, std::size_t size) {
  auto found = allocations.lower_bound(address);
  if (found == allocations.end() || size > found->second ||
      address - found->first > found->second - size)
    throw Fault("a stray access to global memory");
  return {reinterpret_cast<std::uint8_t *>(address), size};
}

namespace {

using Locator = Bytes (*)(Thread &, std::uint64_t address, unsigned size);

Bytes alignedGlobal(Thread &, std::uint64_t address, unsigned size) {
  if (address % size != 0)
    throw Fault("a misaligned access to global memory");
  return globalAt(address, size);
}

Locator locatorOf(const Instruction &instruction) {
  if (instruction.has("global"))
    return alignedGlobal;
  if (instruction.has("param"))
    return [](Thread &thread, std::uint64_t address, unsigned size) {
      return within(thread.block->cluster->parameters, "parameter", address, size);
    };
  if (instruction.has("local"))
    return [](Thread &thread, std::uint64_t address, unsigned size) {
      return within(thread.local, "local", address, size);
    };
  if (instruction.has("shared") && instruction.name() == "ld")
    return [](Thread &thread, std::uint64_t address, unsigned size) {
      return thread.block->sharedAt(address, size);
    };
  if (instruction.has("shared"))
    return [](Thread &thread, std::uint64_t address, unsigned size) {
      return thread.sharedToWrite(address, size);
    };
  throw Fault("the simulator has no generic addresses, as in " + instruction.opcode);
}

Step decodeAccess(const Instruction &instruction) {
  bool isLoad = instruction.name() == "ld";
  Type type = instruction.types[0];
  unsigned size = type.bits / 8;
  std::span values =
      std::span(instruction.operands).subspan(!isLoad, instruction.operands.size() - 1);
  Operand address = isLoad ? instruction.operands.back() : instruction.operands.front();
  return [=, locate = locatorOf(instruction)](Thread &thread) {
    std::uint8_t *at = locate(thread, thread.get(address), size * values.size()).data();
    for (const Operand &operand : values) {
      std::uint64_t value = thread.get(operand);
      if (isLoad) {
        std::memcpy(&value, at, size);
        thread.set(operand, type.extend(value));
      } else {
        std::memcpy(at, &value, size);
      }
      at += size;
    }
    return true;
  };
}

Step decodeAtomic(const Instruction &instruction) {
  using U = std::uint64_t;
  static const std::map<std::string, U (*)(U, U, U)> rules = {
      {"add", [](U old, U a, U) { return old + a; }},
      {"and", [](U old, U a, U) { return old & a; }},
      {"or", [](U old, U a, U) { return old | a; }},
      {"xor", [](U old, U a, U) { return old ^ a; }},
      {"exch", [](U, U a, U) { return a; }},
      {"cas", [](U old, U a, U b) { return old == a ? b : old; }}};
  auto rule = rules.find(instruction.parts[instruction.parts.size() - 2]);
  Type type = instruction.types[0];
  if (rule == rules.end() || type.isFloat())
    return {};
  return [=, &operands = instruction.operands, locate = locatorOf(instruction)](Thread &thread) {
    Bytes cell = locate(thread, thread.get(operands[1]), type.bits / 8);
    U old = 0;
    std::memcpy(&old, cell.data(), cell.size());
    U value = rule->second(type.extend(old), type.extend(thread.get(operands[2])),
                           thread.get(operands.back()));
    std::memcpy(cell.data(), &value, cell.size());
    thread.set(operands[0], old);
    return true;
  };
}

/// Operands: to, from, 16, and the bytes to read.
void startCopy(Thread &thread, const std::vector<Operand> &operands) {
  std::uint32_t to = thread.get(operands[0]);
  Bytes from = alignedGlobal(thread, thread.get(operands[1]), kChunkBytes)
                   .first(std::min<std::uint32_t>(thread.get(operands[3]), kChunkBytes));
  std::ranges::fill(thread.sharedToWrite(to, kChunkBytes), kPoison);
  thread.copies.open.emplace_back([=, &thread] {
    Bytes chunk = thread.sharedToWrite(to, kChunkBytes);
    std::fill(std::ranges::copy(from, chunk.begin()).out, chunk.end(), 0);
  });
}

/// Calls `visit` with each element of a box: its place in the box, and in shared memory.
template <class Visit>
void forEachElement(const TensorMap &map, Block &block, std::uint32_t to, Visit visit) {
  for (std::uint32_t row = 0; row < map.box[1]; ++row)
    for (std::uint32_t column = 0; column < map.box[0]; ++column) {
      std::uint32_t address = to + (row * map.box[0] + column) * map.elementBytes;
      block.unfenced.at(address / kChunkBytes) = nullptr;
      visit(row, column, block.sharedAt(swizzle(address, map.swizzleBytes), map.elementBytes));
    }
}

/// Operands: to, the map, column, row, the mbarrier, and perhaps a mask of blocks.
void startTensorCopy(Thread &thread, const std::vector<Operand> &operands) {
  Cluster &cluster = *thread.block->cluster;
  TensorMap map{};
  std::memcpy(&map, within(cluster.parameters, "parameter", thread.get(operands[1]), 64).data(),
              sizeof map);
  std::uint32_t to = thread.get(operands[0]);
  std::uint32_t signal = thread.get(operands[4]);
  std::int64_t left = std::int32_t(thread.get(operands[2]));
  std::int64_t top = std::int32_t(thread.get(operands[3]));
  if (map.elementBytes == 0 || to % 128 != 0 || left * map.elementBytes % kChunkBytes != 0)
    throw Fault("this tensor map was never made, or the box is misaligned");

  auto copyTo = [&](Block &block) {
    forEachElement(map, block, to,
                   [](auto, auto, Bytes element) { std::ranges::fill(element, kPoison); });
    cluster.copies.emplace_back([=, &block] {
      forEachElement(map, block, to, [&](std::uint32_t down, std::uint32_t across, Bytes element) {
        std::uint64_t row = top + down;
        std::uint64_t column = left + across;
        std::ranges::fill(element, 0);
        if (row < map.sizes[1] && column < map.sizes[0])
          std::ranges::copy(globalAt(map.address + row * map.strideBytes + column * element.size(),
                                     element.size()),
                            element.begin());
      });
      block.signalAt(signal).update(0, -std::int64_t(map.box[0]) * map.box[1] * map.elementBytes);
    });
  };
  if (operands.size() == 5)
    return copyTo(*thread.block);
  for (std::uint32_t rank = 0; rank < 16; ++rank)
    if ((thread.get(operands[5]) >> rank & 1) != 0)
      copyTo(cluster.ownerOf((rank + 1) << 24, *thread.block));
}

} // namespace

Step decodeMemory(const Instruction &instruction) {
  using Operands = std::vector<Operand>;
  static const Rules rules = {
      {"cvta.param", [](Thread &thread, const Operands &x) { thread.set(x[0], thread.get(x[1])); }},
      {"cp.async.cg.shared.global", startCopy},
      {"cp.async.commit_group", [](Thread &thread, const Operands &) { thread.copies.commit(); }},
      {"cp.async.wait_group",
       [](Thread &thread, const Operands &x) { thread.copies.waitUntil(x[0].constant); }},
      {"cp.async.bulk.tensor.2d.shared::cluster.global", startTensorCopy},
      {"fence.proxy.async", [](Thread &thread, const Operands &) {
         std::ranges::replace(thread.block->unfenced, &thread, nullptr);
       }}};
  if (instruction.name() == "ld" || instruction.name() == "st")
    return decodeAccess(instruction);
  return instruction.name() == "atom" ? decodeAtomic(instruction) : decodeBy(rules, instruction);
}

} // namespace simulator
