#include "Exchange.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// A reduction combines each thread's own elements of a line, and then those of the threads that
/// differ in some bits of their number.
struct Reduction {
  Reduction(const Group &group, kc::TileReduceOp op)
      : layout(group.layouts().of(op.getSource())),
        isByRows(op.getVector().getType().getColumns() == 1),
        lines(isByRows ? op.getVector().getType().getRows()
                       : op.getVector().getType().getColumns()) {
    unsigned mask = along().threadMask();
    if (layout.hasLanes && group.capabilities.has(Feature::Subgroups))
      shuffled = mask & (kSubgroupSize - 1);
    // The fixed order starts at the highest bit.
    if (op.getMode() == kc::Mode::exact && shuffled != mask)
      shuffled = 0;
    stored = mask & ~shuffled;
  }

  const Axis &along() const { return isByRows ? layout.columns : layout.rows; }
  unsigned partsPerLine() const { return 1U << llvm::popcount(stored); }

  AccumulatorLayout layout;
  bool isByRows;
  unsigned lines;
  /// The bits that shuffles take care of, and those that shared memory does.
  unsigned shuffled = 0, stored = 0;
};

/// The bits of `value` that are in `mask`, side by side.
Value gatherBits(Builder &b, Value value, unsigned mask) {
  Value result = b.i32(0);
  for (unsigned taken = 0; mask != 0;) {
    unsigned shift = llvm::countr_zero(mask);
    unsigned bits = llvm::countr_one(mask >> shift);
    result = b.add(result, b.shl(b.rem(b.shr(value, shift), 1U << bits), taken));
    taken += bits;
    mask &= ~llvm::maskTrailingOnes<unsigned>(shift + bits);
  }
  return result;
}

/// A narrow element travels as a word, so that no two threads write one.
unsigned slotBitsOf(Type element) { return std::max(laneBits(element), 32U); }

} // namespace

bool reducesThroughMemory(const Group &group, kc::TileReduceOp op) {
  return Reduction(group, op).stored != 0;
}

bool runsInOwnersOnly(kc::TileMapOp map, const AccumulatorLayout &layout) {
  return layout.hasCopies() &&
         (contains<kc::AtomicOp, kc::ReportOp>(map) || !writtenTilesOf(map).empty() ||
          llvm::any_of(collect<kc::StoreOp>(map), [](kc::StoreOp store) {
            return store.getMemory().getType().getSpace() != kc::Space::local;
          }));
}

Value foldLine(Builder &b, kc::TileReduceOp op, ValueRange terms) {
  auto combine = [&](Value x, Value y) {
    return combineValues(b, op.getKind(), x, y, op.getMode());
  };
  unsigned block = evenPartOf(terms.size());
  Values folded = terms.take_front(block);
  for (auto [index, term] : llvm::enumerate(terms.drop_front(block)))
    folded[index % block] = combine(folded[index % block], term);
  for (unsigned half = block / 2; half > 0; half /= 2)
    for (unsigned index = 0; index < half; ++index)
      folded[index] = combine(folded[index], folded[index + half]);
  return folded.front();
}

Exchange::Exchange(const Group &group) : group(group) {
  for (kc::TileReduceOp op : collect<kc::TileReduceOp>(group.kernel))
    if (Reduction reduction(group, op); reduction.stored != 0)
      bytes = std::max(bytes, reduction.lines * reduction.partsPerLine() * 4);
  for (kc::TileMapOp map : collect<kc::TileMapOp>(group.kernel))
    if (firstAccumulatorOf(map) && runsInOwnersOnly(map, group.layouts().of(map)))
      for (Value matrix : map.getMatrices())
        if (MatrixType type(matrix); !isTile(matrix) && writesMatrix(map, matrix))
          bytes = std::max(bytes, type.rows * type.columns * slotBitsOf(type.element) / 8);
}

Value Exchange::scratch(Builder &b) {
  if (!memory)
    memory = b.alloc(kc::Space::shared, bytes, "lines");
  return memory;
}

void Exchange::reduce(Builder &b, kc::TileReduceOp op, const MatrixUnit &unit) {
  Reduction reduction(group, op);
  const Accumulator &source = group.accumulators.at(op.getSource());
  const Accumulator &vector = group.accumulators.at(op.getVector());
  unsigned width = vector.layout.columns.count();
  SmallVector<Values> lines(vector.layout.count());
  for (unsigned i = 0; i < source.layout.rows.count(); ++i)
    for (unsigned j = 0; j < source.layout.columns.count(); ++j)
      lines[vector.layout.index(i % vector.layout.rows.count(), j % width)].push_back(
          b.load(source.element, source.at(i, j)));
  Values totals =
      llvm::map_to_vector<4>(lines, [&](const Values &terms) { return foldLine(b, op, terms); });
  auto addEarlier = [&] {
    for (auto [total, earlier] : llvm::zip(totals, vector.read(b)))
      total = combineValues(b, op.getKind(), earlier, total, op.getMode());
  };
  // A driver can tell which results of its own reduction are equal, and does the work that follows
  // once for them all. An extreme may take in the vector's value any number of times.
  bool startsFromVector =
      vector.layout.unknownPlaces != 0 && op.getKind() != kc::CollectiveKind::sum;
  if (startsFromVector)
    addEarlier();
  unit.reduceBlocks(b, op, totals);

  for (unsigned distance = kSubgroupSize / 2; distance > 0; distance /= 2)
    if ((reduction.shuffled & distance) != 0)
      for (Value &total : totals) {
        Value other =
            b.make<kc::CollectiveOp>(total.getType(), kc::Scope::subgroup,
                                     kc::CollectiveKind::shuffle_xor, total, b.i32(distance));
        total = combineValues(b, op.getKind(), total, other, op.getMode());
      }

  if (reduction.stored != 0) {
    unsigned parts = reduction.partsPerLine();
    Thread thread = unit.self(b);
    Places places(b, vector.layout, thread);
    SmallVector<Address> slots;
    for (unsigned index = 0; index < totals.size(); ++index)
      slots.push_back(Address{scratch(b)}.plus(
          reduction.isByRows ? places.row(index / width, index % width) : places.column(index),
          parts * 32));
    Value part = gatherBits(b, thread.number, reduction.stored);
    Value repeats = b.bitAnd(thread.number, b.i32(reduction.shuffled | reduction.layout.copyMask));
    b.make<kc::BarrierOp>(/*shared_only=*/true);
    b.ifThen(b.eq(repeats, b.i32(0)), [&] {
      for (auto [index, total] : llvm::enumerate(totals)) {
        Address slot = slots[index].plus(part, 32);
        if (unsigned count = vector.layout.unknownPlaces; count != 0)
          slot.guard =
              b.eq((reduction.isByRows ? thread.columns : thread.rows)[index % count], b.i32(0));
        b.store(total, slot);
      }
    });
    b.make<kc::BarrierOp>(/*shared_only=*/true);
    for (auto [total, slot] : llvm::zip(totals, slots)) {
      Values terms;
      for (unsigned other = 0; other < parts; ++other)
        terms.push_back(b.load(source.element, slot.plus(other * 32)));
      total = foldLine(b, op, terms);
    }
  }

  if (!startsFromVector)
    addEarlier();
  vector.write(b, 0, totals);
}

void Exchange::updateCopies(Builder &b, const Accumulator &accumulator, unsigned columns,
                            const Thread &thread) {
  const AccumulatorLayout &layout = accumulator.layout;
  Places places(b, layout, thread);
  unsigned bits = slotBitsOf(accumulator.element);
  Type own = bitsType(accumulator.element);
  SmallVector<Address> slots;
  b.make<kc::BarrierOp>(/*shared_only=*/true);
  for (auto [index, value] : llvm::enumerate(accumulator.read(b))) {
    unsigned j = index % layout.columns.count();
    Address slot =
        Address{scratch(b)}.plus(places.row(index / layout.columns.count(), j), columns * bits);
    slot = slots.emplace_back(slot.plus(places.column(j), bits));
    slot.guard = places.isOwner(j);
    b.store(b.resize(b.bitcast(value, own), b.getIntegerType(bits)), slot);
  }
  b.make<kc::BarrierOp>(/*shared_only=*/true);
  for (auto [index, slot] : llvm::enumerate(slots))
    accumulator.write(
        b, index,
        b.bitcast(b.resize(b.load(b.getIntegerType(bits), slot), own), accumulator.element));
}

} // namespace kernelc::tiles
