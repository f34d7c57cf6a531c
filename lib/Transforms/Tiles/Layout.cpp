#include "Layout.h"

#include "llvm/ADT/EquivalenceClasses.h"

using namespace mlir;

namespace kernelc::tiles {

unsigned Axis::threadMask() const {
  unsigned mask = 0;
  for (const Field &field : fields)
    mask |= llvm::maskTrailingOnes<unsigned>(field.bits) << field.shift;
  return mask;
}

Value Axis::first(Builder &b, Value thread) const {
  Value position = b.i32(0);
  for (const Field &field : fields)
    position = b.add(
        position, b.mul(b.rem(b.shr(thread, field.shift), 1U << field.bits), b.i32(field.stride)));
  return position;
}

unsigned AccumulatorLayout::run() const {
  unsigned length = evenPartOf(columns.count());
  for (const Axis::Field &field : columns.fields)
    length = std::min(length, evenPartOf(field.stride));
  auto isRun = [&](auto entry) { return entry.value() % length == entry.index() % length; };
  while (!llvm::all_of(llvm::enumerate(columns.offsets), isRun))
    length /= 2;
  return length;
}

Value AccumulatorLayout::rowOfTeam(Builder &b, Value team) const {
  return b.mul(b.rem(b.div(team, teamsAcross), teamsDown), b.i32(teamRows));
}

Value AccumulatorLayout::columnOfTeam(Builder &b, Value team) const {
  return b.mul(b.rem(team, teamsAcross), b.i32(teamColumns));
}

Places::Places(Builder &b, AccumulatorLayout ownLayout, Thread ownThread)
    : layout(std::move(ownLayout)), firstRow(layout.rows.first(b, ownThread.number)),
      firstColumn(layout.columns.first(b, ownThread.number)), b(b), thread(std::move(ownThread)) {
  if (layout.copyMask != 0)
    isFirstCopy = b.eq(b.bitAnd(thread.number, b.i32(layout.copyMask)), b.i32(0));
}

Value Places::row(unsigned i, unsigned j) const {
  bool isUnknown = layout.unknownPlaces != 0 && layout.teamRows != 1;
  return b.add(isUnknown ? b.add(firstRow, thread.rows[j % layout.unknownPlaces]) : firstRow,
               b.i32(layout.rows.offsets[i]));
}

Value Places::column(unsigned j) const {
  bool isUnknown = layout.unknownPlaces != 0 && layout.teamColumns != 1;
  return b.add(isUnknown ? b.add(firstColumn, thread.columns[j % layout.unknownPlaces])
                         : firstColumn,
               b.i32(layout.columns.offsets[j]));
}

/// A vector fills whole blocks, of which the first column or row is the one that counts.
Value Places::isOwner(unsigned j) const {
  if (layout.unknownPlaces == 0 || (layout.teamRows != 1 && layout.teamColumns != 1))
    return isFirstCopy;
  const Values &repeated = layout.teamRows == 1 ? thread.rows : thread.columns;
  return b.both(isFirstCopy, b.eq(repeated[j % layout.unknownPlaces], b.i32(0)));
}

Value firstAccumulatorOf(kc::TileMapOp map) {
  auto found = llvm::find_if_not(map.getMatrices(), isTile);
  return found != map.getMatrices().end() ? *found : Value();
}

bool AccumulatorLayouts::mayReadRegisters(kc::TileMmaOp product) const {
  return grain.multipliesRegisters && !isTile(product.getLeft()) &&
         laneBits(MatrixType(product.getLeft()).element) == 16;
}

bool AccumulatorLayouts::readsRegisters(kc::TileMmaOp product) const {
  return mayReadRegisters(product) && teams.at(product.getLeft()).across == 1;
}

/// Halves the teams' parts until each team has one. A part that is nearly square needs the fewest
/// loads. Teams that are left over hold copies.
AccumulatorLayouts::Teams AccumulatorLayouts::arrange(ArrayRef<MatrixType> shapes,
                                                      bool prefersWholeRows) const {
  auto canHalve = [&](unsigned MatrixType::*side, unsigned least) {
    auto isCut = [&](const MatrixType &shape) { return shape.*side != 1; };
    return llvm::any_of(shapes, isCut) && llvm::all_of(shapes, [&](const MatrixType &shape) {
             return !isCut(shape) || shape.*side % (2 * least) == 0;
           });
  };
  const MatrixType &largest = *llvm::max_element(
      shapes, [](const auto &x, const auto &y) { return x.rows * x.columns < y.rows * y.columns; });
  Teams result;
  for (unsigned left = threads >> grain.teamBits; left > 1; left /= 2) {
    bool canGoAcross = canHalve(&MatrixType::columns, result.across * grain.blockColumns);
    bool isTall = largest.rows / result.down >= largest.columns / result.across;
    if (canHalve(&MatrixType::rows, result.down * grain.blockRows) &&
        (prefersWholeRows || isTall || !canGoAcross))
      result.down *= 2;
    else if (canGoAcross)
      result.across *= 2;
  }
  return result;
}

std::unique_ptr<AccumulatorLayouts> AccumulatorLayouts::plan(kc::KernelOp kernel, unsigned threads,
                                                             const Grain &grain) {
  if (threads >> grain.teamBits == 0)
    return nullptr;
  auto layouts = std::make_unique<AccumulatorLayouts>(threads, grain);
  llvm::EquivalenceClasses<Value> tied;
  // A map over a tile has the layout of its accumulators too.
  SmallVector<std::pair<Value, MatrixType>> shapes;
  DenseSet<Value> needsRows;
  kernel.walk([&](Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](kc::MatrixOp matrix) {
          if (isa<kc::AccumulatorType>(matrix.getType())) {
            tied.insert(matrix);
            shapes.emplace_back(matrix, MatrixType(matrix));
          }
        })
        .Case([&](kc::TileMapOp map) {
          Value first = firstAccumulatorOf(map);
          if (!first)
            return;
          shapes.emplace_back(first, MatrixType(map.getOperand(0)));
          for (Value matrix : llvm::make_filter_range(map.getMatrices(), std::not_fn(isTile)))
            tied.unionSets(first, matrix);
        })
        .Case([&](kc::TileReduceOp reduction) {
          tied.unionSets(reduction.getVector(), reduction.getSource());
          if (reduction.getVector().getType().getColumns() == 1 && !grain.isInterleaved)
            needsRows.insert(reduction.getSource());
        })
        .Case([&](kc::TileMmaOp product) {
          if (layouts->mayReadRegisters(product)) {
            tied.unionSets(product.getSums(), product.getLeft());
            needsRows.insert(product.getLeft());
          }
        });
  });

  DenseMap<Value, SmallVector<MatrixType>> classes;
  for (auto &[accumulator, shape] : shapes) {
    if ((shape.rows != 1 && shape.rows % grain.blockRows != 0) ||
        (shape.columns != 1 && shape.columns % grain.blockColumns != 0))
      return nullptr;
    classes[tied.getLeaderValue(accumulator)].push_back(shape);
  }
  for (auto &[leader, members] : classes) {
    bool wantsRows = llvm::any_of(tied.members(leader),
                                  [&](Value member) { return needsRows.contains(member); });
    Teams teams = layouts->arrange(members, grain.prefersWholeRows || wantsRows);
    for (Value member : tied.members(leader))
      layouts->teams[member] = teams;
  }
  return layouts;
}

AccumulatorLayout AccumulatorLayouts::of(kc::TileMapOp map) const {
  return of(firstAccumulatorOf(map), MatrixType(map.getOperand(0)));
}

AccumulatorLayout AccumulatorLayouts::of(Value accumulator, const MatrixType &shape) const {
  auto shareOut = [&](unsigned side, unsigned count, unsigned shift, const Axis &inBlock,
                      unsigned block) {
    if (side == 1)
      return Axis();
    Axis axis{{}, inBlock.fields};
    unsigned share = side / count;
    if (count > 1)
      axis.fields.push_back({shift, llvm::Log2_32(count), grain.isInterleaved ? block : share});
    for (unsigned first = 0; first < share; first += block)
      for (unsigned offset : inBlock.offsets)
        axis.offsets.push_back(first * (grain.isInterleaved ? count : 1) + offset);
    return axis;
  };
  auto [down, across] = teams.at(accumulator);
  AccumulatorLayout layout{
      .rows = shareOut(shape.rows, down, grain.teamBits + llvm::Log2_32(across), grain.rows,
                       grain.blockRows),
      .columns = shareOut(shape.columns, across, grain.teamBits, grain.columns, grain.blockColumns),
      .teamsDown = down,
      .teamsAcross = across,
      .teamRows = llvm::divideCeil(shape.rows, down),
      .teamColumns = llvm::divideCeil(shape.columns, across),
      .unknownPlaces = grain.unknownPlaces,
      .hasLanes = grain.hasLanes};
  layout.copyMask = (threads - 1) & ~(layout.rows.threadMask() | layout.columns.threadMask());
  if (grain.unknownPlaces != 0) {
    layout.copyMask &= ~llvm::maskTrailingOnes<unsigned>(grain.teamBits);
    if (shape.columns == 1)
      layout.columns = grain.columns;
  }
  return layout;
}

} // namespace kernelc::tiles
