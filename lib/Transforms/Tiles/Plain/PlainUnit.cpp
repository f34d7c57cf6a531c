// Products by ordinary arithmetic. Each work-item holds a block of the accumulator in registers, so
// that a value that it loads from a tile serves a whole row or column of that block. Every sum
// takes its terms in order, which is what mode `exact` promises.

#include "Common/Bits.h"
#include "Tiles/MatrixUnit.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

class PlainUnit final : public MatrixUnit {
public:
  using MatrixUnit::MatrixUnit;

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    constexpr unsigned kMaxTermsPerTrip = 512;
    const Tile &left = group.view(op.getLeft()).tile;
    const Tile &right = group.view(op.getRight()).tile;
    const Accumulator &sums = group.accumulators.at(op.getSums());
    const AccumulatorLayout &layout = sums.layout;
    Value firstRow = layout.rows.first(b, thread(b));
    Value firstColumn = layout.columns.first(b, thread(b));

    // Exact arithmetic may be a routine for each operation, so its trips are short.
    bool takesChunks =
        op.getMode() != kc::Mode::exact && layout.count() * left.perChunk() <= kMaxTermsPerTrip;
    unsigned stepsPerChunk = takesChunks ? 1 : kChunkBytes / 4;
    auto factors = [&](const Tile &tile, Value first, unsigned distance, Value step) {
      Address address =
          tile.at(b, tile.stage, b.add(first, b.i32(distance)), b.div(step, stepsPerChunk));
      Value words = b.load(takesChunks ? chunkType(b) : b.getI32Type(),
                           address.plus(b.rem(step, stepsPerChunk), 32));
      return unpack(b, words, tile.element);
    };

    b.forRange(b.i32(0), b.i32(left.chunksPerRow() * stepsPerChunk), {},
               [&](Value step, ValueRange) {
                 SmallVector<Values> columns;
                 for (unsigned across : layout.columns.offsets)
                   columns.push_back(factors(right, firstColumn, across, step));
                 for (auto [number, down] : llvm::enumerate(layout.rows.offsets)) {
                   unsigned index = layout.index(number, 0);
                   Values row = factors(left, firstRow, down, step);
                   Values totals = sums.read(b, index, columns.size());
                   for (auto [total, column] : llvm::zip(totals, columns))
                     for (auto [x, y] : llvm::zip(row, column))
                       total = sums.element.isF32()
                                   ? b.math(kc::MathKind::mul_add, {x, y, total}, op.getMode())
                                   : b.add(total, b.math(kc::MathKind::dot4_s, {x, y}));
                   sums.write(b, index, totals);
                 }
                 return Values();
               });
  }

private:
  /// Floats as f32; bytes stay four to a word.
  static Values unpack(Builder &b, Value words, Type element) {
    if (element.isInteger())
      return splitBits(b, words, 32);
    Values values = splitBits(b, words, laneBits(element));
    for (Value &value : values)
      value = convertElement(b, b.bitcast(value, element), b.getF32Type());
    return values;
  }
};

} // namespace

std::unique_ptr<MatrixUnit> createPlainUnit(Group &group) {
  // Neighbouring threads then read neighbouring rows of a tile.
  group.layoutPlan = AccumulatorLayouts::plan(group.kernel, group.size, {.isInterleaved = true});
  return std::make_unique<PlainUnit>(group);
}

} // namespace kernelc::tiles
