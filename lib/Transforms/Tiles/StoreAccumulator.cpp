// Writes a work-item's share of an accumulator to memory, in pieces of up to 16 bytes.

#include "Common/Bits.h"
#include "TileCopy.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// A work-item's elements, row by row, in pieces of neighbouring columns.
struct Rows {
  struct Piece {
    unsigned across;
    Values elements;
  };

  Rows(ValueRange values, const Spread &spread, unsigned perPiece) : column(spread.column) {
    for (size_t first = 0; first < values.size(); first += perPiece)
      pieces[spread.offsets[first].down].push_back(
          {spread.offsets[first].across, values.slice(first, perPiece)});
  }

  /// Lanes `distance` apart hold neighbouring pieces. They trade, so that each has half as many
  /// pieces, of twice the length: the lower lane keeps the first of each two, and the upper lane
  /// the second.
  void trade(Builder &b, unsigned distance) {
    Value isUpper = b.ne(b.bitAnd(b.id(kc::IdKind::lane_id), b.i32(distance)), b.i32(0));
    unsigned shift = 0;
    for (SmallVector<Piece> &row : llvm::make_second_range(pieces)) {
      SmallVector<Piece> longer;
      for (size_t index = 0; index < row.size(); index += 2) {
        const Piece &first = row[index];
        const Piece &second = row[index + 1];
        longer.push_back(
            {first.across, tradePair(b, first.elements, second.elements, isUpper, distance)});
        shift = second.across - first.across - first.elements.size();
      }
      row = std::move(longer);
    }
    column = b.add(column, b.select(isUpper, b.i32(shift), b.i32(0)));
  }

  static Values tradePair(Builder &b, const Values &first, const Values &second, Value isUpper,
                          unsigned distance) {
    Type element = first.front().getType();
    unsigned bits = std::min<unsigned>(first.size() * laneBits(element), 32);
    Values low = splitBits(b, b.build(first), bits);
    Values high = splitBits(b, b.build(second), bits);
    for (auto [x, y] : llvm::zip(low, high)) {
      Value sent = b.resize(b.select(isUpper, x, y), b.getI32Type());
      Value received =
          b.resize(b.make<kc::CollectiveOp>(sent.getType(), kc::Scope::subgroup,
                                            kc::CollectiveKind::shuffle_xor, sent, b.i32(distance)),
                   x.getType());
      x = b.select(isUpper, received, x);
      y = b.select(isUpper, y, received);
    }
    low.append(high);
    Value joined = joinBits(b, low, vectorOf(element, 2 * first.size()));
    return llvm::map_to_vector<4>(llvm::seq(laneCount(joined.getType())),
                                  [&](unsigned lane) { return b.extract(joined, lane); });
  }

  Value column;
  std::map<unsigned, SmallVector<Piece>> pieces;
};

} // namespace

void storeAccumulator(Builder &b, ValueFacts &facts, const Transfer &window,
                      const Accumulator &accumulator, unsigned columns, const Spread &spread) {
  unsigned longest = kChunkBits / laneBits(accumulator.element);
  unsigned run = std::min(spread.run, longest);
  // Two lanes' runs of 16 bits fill only half a sector of memory.
  unsigned widest = 0;
  for (Spread::Offset offset : spread.offsets)
    widest = std::max(widest, offset.across);
  unsigned lanesJoined = spread.isInQuads ? std::min({4U, longest / run, widest / 8 + 1}) : 1;

  Values values = accumulator.read(b, 0, accumulator.count);
  auto storeElements = [&] {
    for (auto [value, offset] : llvm::zip(values, spread.offsets))
      b.store(value, window.at(b, b.add(spread.row, b.i32(offset.down)),
                               b.add(spread.column, b.i32(offset.across))));
  };
  if (run == 1 || window.step)
    return storeElements();

  Pieces pieces(b, facts, window, run * lanesJoined);
  auto storePieces = [&] {
    Rows rows(values, spread, run);
    for (unsigned distance = 1; distance < lanesJoined; distance *= 2)
      rows.trade(b, distance);
    for (const auto &[down, row] : rows.pieces)
      for (const Rows::Piece &piece : row)
        b.store(b.build(piece.elements),
                pieces.at(b.add(spread.row, b.i32(down)), b.add(rows.column, b.i32(piece.across))));
  };
  ifOrElse(b, pieces.areWhole(columns), storePieces, storeElements);
}

} // namespace kernelc::tiles
