#include "WarpLayout.h"

using namespace mlir;

namespace kernelc::tiles {

/// Lane `l` has rows `l / 4` and 8 more, and of each 8 columns the pair `l % 4`.
Grain warpGrain(unsigned warps) {
  unsigned warpBits = llvm::Log2_32(warps);
  Grain grain{.blockRows = 16 * warps,
              .blockColumns = 16,
              .teamBits = 5 + warpBits,
              .rows = {{0, 8}, {{2, 3, 1}}},
              .columns = {{0, 1, 8, 9}, {{0, 2, 2}}},
              .multipliesRegisters = true};
  if (warps > 1)
    grain.rows.fields.push_back({5, warpBits, 16});
  return grain;
}

SmallVector<unsigned> registersOf(const AccumulatorLayout &layout, unsigned block, unsigned first,
                                  unsigned count) {
  SmallVector<unsigned> numbers;
  for (unsigned column = first / 4; column < (first + count) / 4; column += 2)
    for (unsigned part = 0; part < 4; ++part)
      numbers.push_back(layout.index(2 * block + part / 2, column + part % 2));
  return numbers;
}

/// An operand is laid out as two blocks of sums side by side, with two elements in each word.
Values leftRegistersOf(Builder &b, const Accumulator &left, unsigned block, unsigned first) {
  SmallVector<unsigned> numbers = registersOf(left.layout, block, first, 16);
  Values words;
  for (unsigned index = 0; index < numbers.size(); index += 2)
    words.push_back(b.bitcast(b.build(left.read(b, numbers[index], 2)), b.getI32Type()));
  return words;
}

} // namespace kernelc::tiles
