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

  /// The blocks are interleaved, so that neighbouring threads read neighbouring rows of a tile.
  Spread spread(Builder &b, kc::AccumulatorType type) const override {
    Share block = blockOf(type);
    Value thread = b.id(kc::IdKind::local_index);
    Spread result{b.div(thread, block.across), b.rem(thread, block.across)};
    for (unsigned i = 0; i < block.rows; ++i)
      for (unsigned j = 0; j < block.columns; ++j)
        result.offsets.push_back({i * (group.size / block.across), j * block.across});
    return result;
  }

  void multiply(Builder &b, kc::TileMmaOp op) const override {
    constexpr unsigned kMaxTermsPerTrip = 512;
    const Tile &left = group.tiles.at(op.getLeft());
    const Tile &right = group.tiles.at(op.getRight());
    const Accumulator &sums = group.accumulators.at(op.getSums());
    Share block = blockOf(op.getSums().getType());
    Spread place = spread(b, op.getSums().getType());

    // Exact arithmetic may be a routine for each operation, so its trips are short.
    bool takesChunks =
        op.getMode() != kc::Mode::exact && sums.count * left.perChunk() <= kMaxTermsPerTrip;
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
                 for (unsigned j = 0; j < block.columns; ++j)
                   columns.push_back(factors(right, place.column, place.offsets[j].across, step));
                 for (unsigned index = 0; index < sums.count; index += block.columns) {
                   Values row = factors(left, place.row, place.offsets[index].down, step);
                   Values totals = sums.read(b, index, block.columns);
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
  Share blockOf(kc::AccumulatorType type) const {
    return Share::of(type, group.size, 1, 1).value_or(Share());
  }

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
  return std::make_unique<PlainUnit>(group);
}

} // namespace kernelc::tiles
