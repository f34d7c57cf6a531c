// Matrix products: mma.sync and wgmma. The four warps of a warpgroup each compute their own rows,
// at once, and do not wait for each other. Floats are added in f32, and not as the hardware does.

#include "Products.h"

#include "Step.h"

#include <cstring>

namespace simulator {

WarpgroupProduct::WarpgroupProduct(const Instruction &instruction) : sums(instruction.results()) {
  const Type element = instruction.types.at(1);
  std::span inputs = instruction.inputs();
  const size_t withTwoTiles = !element.isFloat() ? 3 : element.bits == 8 ? 5 : 7;
  left = inputs.first(inputs.size() == withTwoTiles ? 1 : 4);
  std::vector<Operand> rest(inputs.begin() + left.size(), inputs.end());
  rest.resize(6);
  right = rest[0];
  adds = rest[1];
  leftSign = rest[2];
  rightSign = rest[3];
  transposesLeft = hasLeftInRegisters() ? Operand() : rest[4];
  transposesRight = rest[hasLeftInRegisters() ? 4 : 5];
}

namespace {

/// A product is this deep.
constexpr unsigned kDepthBytes = 32;
constexpr unsigned kWarpRows = 16, kMaxColumns = 256;

/// The numbers of a factor, whose lines are the rows of the left matrix or the columns of the
/// right.
template <unsigned kLines>
class Factor {
public:
  explicit Factor(Type type) : size(type.bits / 8), table(tableOf(type)) {}

  unsigned depth() const { return kDepthBytes / size; }

  /// Sets elements of one line, from `byte` of its depth on.
  void setAlong(unsigned line, unsigned byte, const void *from, unsigned bytes) {
    const auto *data = static_cast<const std::uint8_t *>(from);
    if (size == 1)
      for (unsigned at = 0; at < bytes; ++at)
        numbers[byte + at][line] = table[data[at]];
    else
      for (unsigned at = 0; at < bytes; at += 2)
        numbers[(byte + at) / 2][line] = table[data[at] | data[at + 1] << 8];
  }

  /// Sets element `k` of eight lines, from a chunk of 16-bit numbers.
  void setAcross(unsigned line, unsigned k, const std::uint8_t *data) {
    for (unsigned at = 0; at < kChunkBytes; at += 2)
      numbers[k][line + at / 2] = table[data[at] | data[at + 1] << 8];
  }

  /// Each register has 16 bytes of 8 lines. They go over the lines first, and then the depth.
  void gather(const Warp &warp, std::span<const Operand> registers) {
    const unsigned blocks = registers.size() / 2;
    for (unsigned index = 0; index < registers.size(); ++index)
      for (unsigned lane = 0; lane < kWarpSize; ++lane) {
        std::uint32_t word = warp[registers[index]][lane];
        setAlong(index % blocks * 8 + lane / 4, index / blocks * 16 + lane % 4 * 4, &word, 4);
      }
  }

  /// By depth, and then by line.
  float numbers[kDepthBytes][kLines];

private:
  static const float *tableOf(Type type) {
    static std::array<std::vector<float>, 32> tables;
    std::vector<float> &table =
        tables[type.isFloat() ? type.bits + type.exponentBits : type.isSigned];
    for (std::uint64_t bits = table.size(); bits >> type.bits == 0; ++bits)
      table.push_back(float(type.decode(bits)));
    return table.data();
  }

  unsigned size;
  const float *table;
};

using Left = Factor<kWarpRows>;
using Quad = float __attribute__((vector_size(16)));

/// Sets `results` to `sign` times the product, plus `addends` if there are any. Of each 16 by 8
/// sums, lane `l` has two neighbours in row `l / 4`, and then two in the row 8 below.
template <bool kIsFloat, class Right>
void multiply(Warp &warp, const Left &left, const Right &right, float sign,
              std::span<const Operand> results, std::span<const Operand> addends) {
  const unsigned depth = left.depth();
  for (unsigned first = 0; first < results.size(); first += 4) {
    // Four rows at a time fit the host's registers. A product of bytes is exact.
    float products[kWarpRows][8];
    for (unsigned top = 0; top < kWarpRows; top += 4) {
      Quad sums[4][2] = {};
      for (unsigned k = 0; k < depth; ++k) {
        Quad columns[2];
        std::memcpy(columns, &right.numbers[k][2 * first], sizeof columns);
        for (unsigned row = 0; row < 4; ++row) {
          sums[row][0] += columns[0] * left.numbers[k][top + row];
          sums[row][1] += columns[1] * left.numbers[k][top + row];
        }
      }
      std::memcpy(products[top], sums, sizeof sums);
    }

    std::array<Lanes, 4> totals;
    for (unsigned index = 0; index < 4; ++index) {
      const Lanes &addend = warp[addends.empty() ? Operand() : addends[first + index]];
      const float *own = &products[index / 2 * 8][0] + index % 2;
      for (size_t lane = 0; lane < kWarpSize; ++lane)
        totals[index][lane] = kIsFloat ? bitsOf(asFloat(addend[lane]) + sign * own[2 * lane])
                                       : addend[lane] + std::int32_t(own[2 * lane]);
    }
    for (unsigned index = 0; index < 4; ++index)
      warp[results[first + index]] = totals[index];
  }
}

/// Inputs: 4 words of the left matrix, 2 of the right, 4 addends.
template <bool kIsFloat>
void multiplyRegisters(Warp &warp, const Instruction &instruction) {
  Left left(instruction.types[1]);
  Factor<8> right(instruction.types[2]);
  left.gather(warp, instruction.inputs().first(4));
  right.gather(warp, instruction.inputs().subspan(4, 2));
  multiply<kIsFloat>(warp, left, right, 1, instruction.results(), instruction.inputs().last(4));
}

/// A swizzled tile in shared memory, as a matrix descriptor has it.
class Tile {
public:
  Tile(Warp &warp, const Operand &operand) : warp(warp) {
    std::uint64_t descriptor = warp.uniform(operand, "a matrix descriptor", {64});
    if (descriptor >> 62 == 0 || (descriptor >> 49 & 7) != 0)
      throw Fault("the simulator needs a swizzled tile with no base offset");
    width = 256 >> (descriptor >> 62);
    start = (descriptor & 0x3fff) * kChunkBytes;
    panelBytes = (descriptor >> 16 & 0x3fff) * kChunkBytes;
    eightRows = (descriptor >> 32 & 0x3fff) * kChunkBytes;
  }

  /// Reads `count` lines from line `first` on. They are its rows or, transposed, its columns.
  template <class Into>
  void read(Into &factor, unsigned first, unsigned count, bool isTransposed) {
    if (!isTransposed) {
      requireInsideRow(kDepthBytes);
      for (unsigned line = 0; line < count; ++line)
        for (unsigned byte = 0; byte < kDepthBytes; byte += kChunkBytes)
          factor.setAlong(line, byte, chunkAt(first + line, byte), kChunkBytes);
      return;
    }
    requireInsideRow(std::min(2 * (first + count), width));
    for (unsigned line = 0; line < count; line += 8) {
      unsigned byte = 2 * (first + line);
      unsigned across = byte / width * panelBytes + byte % width;
      for (unsigned k = 0; k < factor.depth(); ++k)
        factor.setAcross(line, k, chunkAt(k, across));
    }
  }

private:
  /// Anything else would need a base offset, or has no documented meaning.
  void requireInsideRow(unsigned bytes) const {
    if (start % (8 * width) + bytes > width)
      throw Fault("a matrix does not start in the first row of its swizzle, or runs past its end");
  }

  const std::uint8_t *chunkAt(unsigned row, unsigned byte) {
    Block &block = *warp.block;
    unsigned address = swizzle(start + row / 8 * eightRows + row % 8 * width + byte, width);
    Bytes bytes = block.startReading(address);
    warp.products.batches.back().push_back(address / kChunkBytes);
    return bytes.data();
  }

  Warp &warp;
  unsigned width, start, panelBytes, eightRows;
};

template <bool kIsFloat>
void multiplyTiles(Warp &warp, const Instruction &instruction, const WarpgroupProduct &product) {
  auto immediate = [&](const Operand &operand) { return std::int32_t(warp[operand][0]); };
  Left left(instruction.types[1]);
  Factor<kMaxColumns> right(instruction.types[2]);
  if (product.hasLeftInRegisters())
    left.gather(warp, product.left);
  else
    Tile(warp, product.left[0])
        .read(left, warp.number % 4 * kWarpRows, kWarpRows, immediate(product.transposesLeft) != 0);
  Tile(warp, product.right)
      .read(right, 0, 2 * product.sums.size(), immediate(product.transposesRight) != 0);
  bool adds = warp.uniform(product.adds, "whether to add to the sums", {1}) != 0;
  float sign = immediate(product.leftSign) == immediate(product.rightSign) ? 1 : -1;
  multiply<kIsFloat>(warp, left, right, sign, product.sums,
                     product.sums.first(adds ? product.sums.size() : 0));
}

void awaitProducts(Warp &warp, size_t pending) {
  for (Products &products = warp.products; products.batches.size() - 1 > pending;
       ++products.finished) {
    for (unsigned chunk : products.batches.front())
      --warp.block->chunks[chunk].readers;
    products.batches.pop_front();
    products.ends.push_back(products.time);
  }
}

/// Whether it has 32-bit sums of narrow factors, and the shape that its operands suggest.
bool isPlainProduct(const Instruction &instruction, unsigned rows) {
  const std::vector<Type> &types = instruction.types;
  return types.size() >= 3 && types[0].bits == 32 && types[1].bits <= 16 &&
         !instruction.has("satfinite") && instruction.resultCount <= kMaxColumns / 2 &&
         instruction.has("m" + std::to_string(rows) + "n" +
                         std::to_string(2 * instruction.resultCount) + "k" +
                         std::to_string(8 * kDepthBytes / types[1].bits));
}

} // namespace

Decoded decodeProduct(const Instruction &instruction) {
  const std::string &opcode = instruction.opcode;
  if (opcode.starts_with("mma.sync") && isPlainProduct(instruction, 16))
    return together([&, run = instruction.types[0].isFloat() ? multiplyRegisters<true>
                                                             : multiplyRegisters<false>](
                        Warp &warp) { run(warp, instruction); });
  if (opcode.starts_with("wgmma.mma_async.sync") && isPlainProduct(instruction, 64))
    return together([&, product = WarpgroupProduct(instruction),
                     run = instruction.types[0].isFloat() ? multiplyTiles<true>
                                                          : multiplyTiles<false>](Warp &warp) {
      run(warp, instruction, product);
    });
  if (opcode.starts_with("wgmma.fence"))
    return together([](Warp &warp) { warp.products.lastFence = ++warp.products.time; });
  if (opcode.starts_with("wgmma.commit_group"))
    return together([](Warp &warp) { warp.products.batches.emplace_back(); });
  if (opcode.starts_with("wgmma.wait_group"))
    return together([&](Warp &warp) { awaitProducts(warp, warp[instruction.operands[0]][0]); });
  return {};
}

} // namespace simulator
