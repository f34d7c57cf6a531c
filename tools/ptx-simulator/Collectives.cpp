// The instructions that a whole warp runs together: shuffles, votes and matrix products. The four
// warps of a warpgroup each compute their own rows, and do not wait for each other.

#include "Memory.h"

#include <algorithm>
#include <cstring>

namespace simulator {
namespace {

using Warp = std::span<Thread>;
using Collective = void (*)(Warp, const Instruction &);
/// Rows of 32 bytes.
using Panel = std::vector<std::uint8_t>;

constexpr unsigned kRowBytes = 32;

void requireWholeWarp(Warp warp, const Instruction &instruction) {
  if (std::uint32_t(warp[0].get(instruction.operands.back())) != UINT32_MAX)
    throw Fault("the simulator needs every lane in the mask");
}

/// Operands: the result, the value, the lane or distance, the bound, the mask.
void shuffle(Warp warp, const Instruction &instruction) {
  requireWholeWarp(warp, instruction);
  const std::vector<Operand> &operands = instruction.operands;
  std::array<std::uint64_t, kWarpSize> results{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    unsigned given = warp[lane].get(operands[2]) % kWarpSize;
    unsigned source = instruction.has("idx")    ? given
                      : instruction.has("bfly") ? lane ^ given
                      : instruction.has("up")   ? lane - given
                                                : lane + given;
    results[lane] = warp[source < kWarpSize ? source : lane].get(operands[1]);
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    warp[lane].set(operands[0], results[lane]);
}

void elect(Warp warp, const Instruction &instruction) {
  requireWholeWarp(warp, instruction);
  for (Thread &thread : warp)
    thread.set(instruction.operands[1], &thread == &warp[kWarpSize / 2]);
}

/// Each lane names one row of 16 bytes, and gets a word from each of the four matrices.
void loadMatrices(Warp warp, const Instruction &instruction) {
  std::array<std::array<std::uint32_t, 4>, kWarpSize> rows{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    Bytes row = warp[0].block->sharedAt(warp[lane].get(instruction.operands[4]), kChunkBytes);
    std::memcpy(rows[lane].data(), row.data(), row.size());
  }
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    for (unsigned matrix = 0; matrix < 4; ++matrix)
      warp[lane].set(instruction.operands[matrix], rows[8 * matrix + lane / 4][lane % 4]);
}

/// Sets `results` to 16 rows of `left` times the rows of `right`, plus `addends` if there are any.
/// Sums are rounded once, which is more accurate than the hardware.
void multiply(Warp warp, const Instruction &instruction, const Panel &left, const Panel &right,
              std::span<const Operand> addends) {
  Type sumType = instruction.types[0];
  Type element = instruction.types[1];
  unsigned size = element.bits / 8;
  auto numbersOf = [&](const Panel &panel) {
    std::vector<double> numbers;
    for (size_t at = 0; at < panel.size(); at += size)
      numbers.push_back(element.decode(panel[at] | panel[at + size - 1] << 8));
    return numbers;
  };
  std::vector<double> x = numbersOf(left);
  std::vector<double> y = numbersOf(right);
  unsigned depth = kRowBytes / size;
  for (unsigned lane = 0; lane < kWarpSize; ++lane)
    for (unsigned index = 0; index < instruction.firstCount; ++index) {
      unsigned row = lane / 4 + 8 * (index / 2 % 2);
      unsigned column = 8 * (index / 4) + 2 * (lane % 4) + index % 2;
      double sum = addends.empty() ? 0 : sumType.decode(warp[lane].get(addends[index]));
      for (unsigned k = 0; k < depth; ++k)
        sum += x[row * depth + k] * y[column * depth + k];
      warp[lane].set(instruction.operands[index],
                     sumType.isFloat() ? sumType.encode(sum) : std::int64_t(sum));
    }
}

/// Operands: 4 results, 4 words of the left matrix, 2 of the right, 4 addends.
void multiplyRegisters(Warp warp, const Instruction &instruction) {
  auto gather = [&](unsigned first, unsigned rows) {
    Panel panel(size_t(rows) * kRowBytes);
    for (unsigned lane = 0; lane < kWarpSize; ++lane)
      for (unsigned index = 0; index < rows / 4; ++index) {
        std::uint32_t word = warp[lane].get(instruction.operands[first + index]);
        unsigned row = lane / 4 + 8 * (index % (rows / 8));
        std::memcpy(&panel[row * kRowBytes + 16 * (index / (rows / 8)) + 4 * (lane % 4)], &word, 4);
      }
    return panel;
  };
  multiply(warp, instruction, gather(4, 16), gather(8, 8), std::span(instruction.operands).last(4));
}

/// Reads rows through a matrix descriptor, which must be of a swizzled, K-major tile.
Panel readPanel(Block &block, std::uint64_t descriptor, unsigned first, unsigned count) {
  if (descriptor >> 62 == 0)
    throw Fault("the simulator needs a swizzled tile");
  unsigned width = 256 >> (descriptor >> 62);
  unsigned start = (descriptor & 0x3fff) * kChunkBytes;
  unsigned eightRows = (descriptor >> 32 & 0x3fff) * kChunkBytes;
  Panel panel;
  for (unsigned row = first; row < first + count; ++row)
    for (unsigned across = 0; across < kRowBytes; across += kChunkBytes) {
      unsigned address = swizzle(start + row / 8 * eightRows + row % 8 * width + across, width);
      Bytes chunk = block.sharedAt(address, kChunkBytes);
      if (block.unfenced[address / kChunkBytes])
        throw Fault("a product reads a tile that was written with no proxy fence after it");
      panel.insert(panel.end(), chunk.begin(), chunk.end());
    }
  return panel;
}

/// Operands: the sums, two descriptors, and whether to add to the sums.
void multiplyTiles(Warp warp, const Instruction &instruction) {
  std::span<const Operand> sums = std::span(instruction.operands).first(instruction.firstCount);
  Thread &leader = warp[0];
  auto input = [&](Thread &thread, unsigned index) {
    return thread.get(instruction.operands[sums.size() + index]);
  };
  for (Thread &thread : warp)
    if (input(thread, 0) != input(leader, 0) || input(thread, 1) != input(leader, 1))
      throw Fault("the lanes disagree on a matrix descriptor");
  auto read = [=, &block = *leader.block, left = input(leader, 0), right = input(leader, 1),
               top = unsigned(leader.registers[kThread] / kWarpSize % 4 * 16)] {
    return std::pair(readPanel(block, left, top, 16), readPanel(block, right, 0, 2 * sums.size()));
  };
  std::pair<Panel, Panel> tiles = read();
  multiply(warp, instruction, tiles.first, tiles.second,
           sums.first(input(leader, 2) != 0 ? sums.size() : 0));
  leader.products.open.emplace_back([=] {
    if (read() != tiles)
      throw Fault("a tile changed while a product was reading it");
  });
}

} // namespace

Step decodeCollective(const Instruction &instruction) {
  static const std::map<std::string, Collective> collectives = {
      {"shfl.sync", shuffle},
      {"elect.sync", elect},
      {"ldmatrix.sync.aligned.m8n8.x4.shared.b16", loadMatrices},
      {"mma.sync.aligned.m16n8", multiplyRegisters},
      {"wgmma.mma_async", multiplyTiles},
      {"wgmma.commit_group", [](Warp warp, const Instruction &) { warp[0].products.commit(); }},
      {"wgmma.wait_group",
       [](Warp warp, const Instruction &wait) {
         warp[0].products.waitUntil(wait.operands[0].constant);
       }},
      // These are about registers, which only the assembler has.
      {"wgmma.fence", [](Warp, const Instruction &) {}},
      {"setmaxnreg", [](Warp, const Instruction &) {}}};
  for (const auto &[prefix, collective] : collectives)
    if (instruction.opcode.starts_with(prefix))
      return [&instruction, run = collective](Thread &thread) {
        Warp warp = thread.warp();
        if (std::ranges::any_of(warp, [&](Thread &lane) { return lane.next != thread.next; }))
          return false;
        run(warp, instruction);
        for (Thread &lane : warp)
          lane.next += &lane != &thread;
        return true;
      };
  return {};
}

} // namespace simulator
