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
  const Axis &kept() const { return isByRows ? layout.rows : layout.columns; }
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

bool runsInOwnersOnly(kc::TileMapOp map, const AccumulatorLayout &layout) {
  auto isWrittenTile = [&](Value matrix) {
    return isTile(matrix) && writesMatrix(map, declarationOf(matrix));
  };
  return layout.copyMask != 0 &&
         (contains<kc::AtomicOp, kc::ReportOp>(map) ||
          llvm::any_of(map.getMatrices(), isWrittenTile) ||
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

void Exchange::reduce(Builder &b, kc::TileReduceOp op, Value thread) {
  Reduction reduction(group, op);
  const Accumulator &source = group.accumulators.at(op.getSource());
  const Accumulator &vector = group.accumulators.at(op.getVector());
  Values totals;
  for (unsigned line = 0; line < reduction.kept().count(); ++line) {
    Values terms;
    for (unsigned place = 0; place < reduction.along().count(); ++place)
      terms.push_back(b.load(source.element,
                             reduction.isByRows ? source.at(line, place) : source.at(place, line)));
    totals.push_back(foldLine(b, op, terms));
  }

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
    Address first = Address{scratch(b)}.plus(reduction.kept().first(b, thread), parts * 32);
    Address mine = first.plus(gatherBits(b, thread, reduction.stored), 32);
    Value repeats = b.bitAnd(thread, b.i32(reduction.shuffled | reduction.layout.copyMask));
    b.make<kc::BarrierOp>(/*shared_only=*/true);
    b.ifThen(b.eq(repeats, b.i32(0)), [&] {
      for (auto [total, offset] : llvm::zip(totals, reduction.kept().offsets))
        b.store(total, mine.plus(offset * parts * 32));
    });
    b.make<kc::BarrierOp>(/*shared_only=*/true);
    for (auto [total, offset] : llvm::zip(totals, reduction.kept().offsets)) {
      Values terms;
      for (unsigned part = 0; part < parts; ++part)
        terms.push_back(b.load(source.element, first.plus((offset * parts + part) * 32)));
      total = foldLine(b, op, terms);
    }
  }

  for (auto [total, earlier] : llvm::zip(totals, vector.read(b)))
    total = combineValues(b, op.getKind(), earlier, total, op.getMode());
  vector.write(b, 0, totals);
}

void Exchange::updateCopies(Builder &b, const Accumulator &accumulator, unsigned columns,
                            Value thread) {
  const AccumulatorLayout &layout = accumulator.layout;
  unsigned bits = slotBitsOf(accumulator.element);
  Type own = bitsType(accumulator.element);
  Address first = Address{scratch(b)}
                      .plus(layout.rows.first(b, thread), columns * bits)
                      .plus(layout.columns.first(b, thread), bits);
  SmallVector<Address> slots;
  for (unsigned down : layout.rows.offsets)
    for (unsigned across : layout.columns.offsets)
      slots.push_back(first.plus((down * columns + across) * bits));

  b.make<kc::BarrierOp>(/*shared_only=*/true);
  b.ifThen(layout.isOwner(b, thread), [&] {
    for (auto [value, slot] : llvm::zip(accumulator.read(b), slots))
      b.store(b.resize(b.bitcast(value, own), b.getIntegerType(bits)), slot);
  });
  b.make<kc::BarrierOp>(/*shared_only=*/true);
  for (auto [index, slot] : llvm::enumerate(slots))
    accumulator.write(
        b, index,
        b.bitcast(b.resize(b.load(b.getIntegerType(bits), slot), own), accumulator.element));
}

} // namespace kernelc::tiles
