#include "WidenMap.h"

#include "Common/Bits.h"
#include "Common/Regions.h"
#include "Common/Words.h"
#include "Rounding.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// Replaces the body of a map with what `write` puts after it. `write` gets the run's first column.
void rewriteBody(kc::TileMapOp map, unsigned run,
                 function_ref<void(Builder &, ArrayRef<Operation *>, Value)> write) {
  Block *body = map.getBody();
  SmallVector<Operation *> original = llvm::to_vector(llvm::make_pointer_range(*body));
  Builder b(map);
  b.setInsertionPointToEnd(body);
  // The remainder shows the simplifier that no column wraps.
  write(b, original, b.mul(b.rem(body->getArgument(1), kMaxTileSide), b.i32(run)));
  for (Operation *op : llvm::reverse(original))
    op->erase();
  map.setRun(run);
}

Values splitElements(Builder &b, Value words, Type element) {
  return llvm::map_to_vector<4>(splitBits(b, words, bitWidth(element)),
                                [&](Value bits) { return b.bitcast(bits, element); });
}

/// Copies a body operation by operation, and each that depends on the column once for every column.
class RunWriter {
public:
  RunWriter(Builder &b, kc::TileMapOp map, Value first, unsigned run)
      : b(b), map(map), column(map.getBody()->getArgument(1)), columns(run) {
    varying.insert(column);
    for (auto [index, mapping] : llvm::enumerate(columns))
      mapping.map(column, b.add(first, b.i32(index)));
    map.walk([&](kc::LoadOp load) { addGuard(load.getGuard()); });
  }

  /// Leaves each column's result in one of `cells`.
  void write(ArrayRef<Operation *> ops, ValueRange cells) {
    Value cell = cellOf(map, map.getOperand(0));
    varying.insert(cell);
    for (auto [mapping, own] : llvm::zip(columns, cells))
      mapping.map(cell, own);
    for (Operation *op : ops) {
      b.loc = op->getLoc();
      if (!isVarying(op))
        share(op, b.clone(*op, columns.front())->getResults());
      else if (!mergeChecks(op) && !mergeLoads(op)) {
        varying.insert_range(op->getResults());
        for (IRMapping &mapping : columns)
          b.clone(*op, mapping);
      }
    }
  }

  /// Whether what was written is right for this run. Null if it always is.
  Value isRegular;

private:
  void addGuard(Value guard) {
    if (guard && guards.insert(guard).second)
      if (auto both = guard.getDefiningOp<arith::AndIOp>()) {
        addGuard(both.getLhs());
        addGuard(both.getRhs());
      }
  }

  bool isVarying(Operation *op) const {
    return containsIf(op, [&](Operation *inner) {
      return llvm::any_of(inner->getOperands(), [&](Value x) { return varying.contains(x); });
    });
  }

  void share(Operation *op, ValueRange results) {
    for (IRMapping &mapping : columns)
      mapping.map(op->getResults(), results);
  }

  /// Whether `value` is the column plus something that the run shares.
  bool followsColumn(Value value) const {
    if (!value.getType().isInteger(32))
      return false;
    LinearForm form = LinearForm::of(value);
    return form.take(column) == 1 &&
           llvm::none_of(form.terms.keys(), [&](Value term) { return varying.contains(term); });
  }

  Value requireNoWrap(Value value) {
    Value holds = b.ule(columns.front().lookup(value), b.i32(UINT32_MAX - (columns.size() - 1)));
    isRegular = b.both(isRegular, holds);
    return holds;
  }

  bool mergeChecks(Operation *op) {
    auto check = dyn_cast<arith::CmpIOp>(op);
    if (!check || !guards.contains(check) || check.getPredicate() != arith::CmpIPredicate::ult ||
        varying.contains(check.getRhs()) || !followsColumn(check.getLhs()))
      return false;
    Value bound = columns.front().lookupOrDefault(check.getRhs());
    Value first = b.ult(columns.front().lookup(check.getLhs()), bound);
    Value all =
        b.both(requireNoWrap(check.getLhs()), b.ult(columns.back().lookup(check.getLhs()), bound));
    isRegular = b.both(isRegular, b.eq(first, all));
    share(op, all);
    return true;
  }

  bool mergeLoads(Operation *op) {
    auto load = dyn_cast<kc::LoadOp>(op);
    unsigned bits = load ? bitWidth(load.getType()) : 0;
    unsigned total = bits * columns.size();
    if (!load || stepOf(load, map) != bits || !llvm::isPowerOf2_32(bits) || total < 32 ||
        laneCount(load.getType()) > 1 || (load.getGuard() && varying.contains(load.getGuard())))
      return false;
    auto moving =
        llvm::filter_to_vector(load.getIndices(), [&](Value x) { return varying.contains(x); });
    if (moving.size() != 1 || !followsColumn(moving.front()))
      return false;

    Address start = Address::of(load);
    for (Value &index : start.indices)
      index = columns.front().lookupOrDefault(index);
    auto [unit, shift] = roundDown(b, start, std::min(total, kChunkBits), facts);
    Value isAligned = b.eq(shift, b.i32(0));
    isRegular = b.both(isRegular, isAligned);
    unit.align = 0;
    unit.guard = b.both(b.both(isAligned, requireNoWrap(moving.front())),
                        start.guard ? columns.front().lookupOrDefault(start.guard) : Value());
    Value words = b.load(vectorOf(b.getI32Type(), total / 32), unit);
    varying.insert(load);
    for (auto [mapping, element] : llvm::zip(columns, splitElements(b, words, load.getType())))
      mapping.map(load.getResult(), element);
    return true;
  }

  Builder &b;
  kc::TileMapOp map;
  Value column;
  SmallVector<IRMapping> columns;
  DenseSet<Value> varying, guards;
  ValueFacts facts;
};

/// A loop that computes one element at a time, and shifts it into the words from the top.
Values computeByElements(Builder &b, kc::TileMapOp map, ArrayRef<Operation *> ops, Value first,
                         unsigned run, ValueRange words) {
  Type element = MatrixType(map.getOperand(0)).element;
  unsigned bits = laneBits(element);
  Value cell = b.alloc(kc::Space::local, 4);
  return b.forRange(b.i32(0), b.i32(run), words, [&](Value index, ValueRange carried) {
    b.getInsertionBlock()->getParentOp()->setAttr(kSlowPathAttr, b.getUnitAttr());
    IRMapping mapping;
    mapping.map(map.getBody()->getArguments().drop_front(), ValueRange{b.add(first, index), cell});
    for (Operation *op : ops)
      b.clone(*op, mapping);
    Values next = carried;
    next.push_back(b.resize(b.bitcast(b.load(element, {cell}), bitsType(element)), b.getI32Type()));
    for (auto [low, high] : llvm::zip(next, llvm::drop_begin(next)))
      low = bits == 32 ? high : b.bitOr(b.shr(low, bits), b.shl(high, 32 - bits));
    next.pop_back();
    return next;
  });
}

} // namespace

void storeRun(Builder &b, Value cell, ValueRange elements) {
  for (auto [index, element] : llvm::enumerate(elements))
    b.store(element, Address{cell}.plus(index * laneBits(element.getType())));
}

bool onlyComputesTile(kc::TileMapOp map) {
  if (map.getNumOperands() != 1 || !overwritesMatrix(map, map.getOperand(0)))
    return false;
  return !containsIf(map, [&](Operation *op) {
    auto store = dyn_cast<kc::StoreOp>(op);
    bool isHarmless = op->getNumRegions() != 0 || isMemoryEffectFree(op) || isReadOnlyLoad(op) ||
                      (store && store.getMemory() == cellOf(map, map.getOperand(0)));
    return !isHarmless;
  });
}

int64_t stepOf(kc::LoadOp load, kc::TileMapOp map) {
  if (load.getMemory().getType().getSpace() != kc::Space::input)
    return 0;
  return LinearForm::of(Address::of(load)).take(map.getBody()->getArgument(1));
}

void widenMap(kc::TileMapOp map, unsigned run) {
  rewriteBody(map, run, [&](Builder &b, ArrayRef<Operation *> ops, Value first) {
    for (unsigned index = 0; index < run; ++index) {
      IRMapping mapping;
      mapping.map(map.getBody()->getArgument(1), b.add(first, b.i32(index)));
      for (Operation *op : ops)
        b.clone(*op, mapping)->walk([&](kc::AccessOpInterface access) {
          if (llvm::is_contained(map.getBody()->getArguments(), access.getMemory()))
            Address::of(access).plus(index * bitWidth(access.getAccessType())).assignTo(access);
        });
    }
  });
}

void widenComputation(kc::TileMapOp map, unsigned run, const Capabilities &capabilities) {
  Value tile = map.getOperand(0);
  Type element = MatrixType(tile).element;
  std::optional<Rounding> rounding = Rounding::of(map, tile, capabilities);
  rewriteBody(map, run, [&](Builder &b, ArrayRef<Operation *> ops, Value first) {
    Values cells;
    for (unsigned index = 0; index < run; ++index)
      cells.push_back(b.alloc(kc::Space::local, 4));
    RunWriter writer(b, map, first, run);
    Value rounded = rounding ? rounding->putOff() : Value();
    writer.write(ops, cells);
    Values results = llvm::map_to_vector<4>(
        cells, [&](Value cell) { return b.load(rounding ? b.getF32Type() : element, {cell}); });
    if (rounding) {
      rounding->store.getValueMutable().assign(rounded);
      results = rounding->apply(b, results);
    }

    Values words = splitBits(b, b.build(results), 32);
    words = b.ifElse(
        writer.isRegular, [&] { return words; },
        [&] { return computeByElements(b, map, ops, first, run, words); });
    Values elements;
    for (Value word : words)
      elements.append(splitElements(b, word, element));
    storeRun(b, cellOf(map, tile), elements);
  });
}

} // namespace kernelc::tiles
