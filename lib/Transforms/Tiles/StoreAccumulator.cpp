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

  Rows(ValueRange values, const AccumulatorLayout &layout, Value firstColumn, unsigned perPiece)
      : column(firstColumn) {
    for (auto [row, down] : llvm::enumerate(layout.rows.offsets))
      for (unsigned first = 0; first < layout.columns.count(); first += perPiece)
        pieces[down].push_back(
            {layout.columns.offsets[first], values.slice(layout.index(row, first), perPiece)});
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

void storeAccumulator(Builder &b, Group &group, kc::TileStoreOp op, const Thread &thread) {
  Transfer window(b, op);
  const Accumulator &accumulator = group.accumulators.at(op.getMatrix());
  const AccumulatorLayout &layout = accumulator.layout;
  unsigned longest = kChunkBits / laneBits(accumulator.element);
  unsigned run = std::min(layout.run(), longest);
  // Two lanes' runs of 16 bits fill only half a sector of memory.
  unsigned lanesJoined = 1;
  if (layout.hasLanes && run > 1 && !layout.columns.fields.empty())
    if (Axis::Field low = layout.columns.fields.front(); low.shift == 0 && low.stride == run)
      lanesJoined =
          std::min({1U << low.bits, longest / run, evenPartOf(layout.columns.count() / run)});

  Places places(b, layout, thread);
  auto owned = [&](Address address, unsigned j) {
    address.guard = b.both(address.guard, places.isOwner(j));
    return address;
  };
  Values values = accumulator.read(b);
  auto storeElements = [&] {
    for (unsigned i = 0; i < layout.rows.count(); ++i)
      for (unsigned j = 0; j < layout.columns.count(); ++j) {
        Value row = places.row(i, j);
        Address to = window.at(b, row, places.column(j));
        putElement(b, values[layout.index(i, j)], owned(to, j), op.getAdds());
      }
  };
  if (run == 1 || window.step || op.getAdds())
    return storeElements();

  Pieces pieces(b, group.facts, window, run * lanesJoined);
  auto storePieces = [&] {
    Rows rows(values, layout, places.firstColumn, run);
    for (unsigned distance = 1; distance < lanesJoined; distance *= 2)
      rows.trade(b, distance);
    for (const auto &[down, line] : rows.pieces)
      for (const Rows::Piece &piece : line) {
        Address to =
            pieces.at(b.add(places.firstRow, b.i32(down)), b.add(rows.column, b.i32(piece.across)));
        b.store(b.build(piece.elements), owned(to, 0));
      }
  };
  ifOrElse(b, pieces.areWhole(op.getMatrix().getType().getColumns()), storePieces, storeElements);
}

} // namespace kernelc::tiles
