// A tile among the map's matrices is read into the accumulators' layout before the body runs, and
// written back after it. Roundings to narrow floats are put off, and done a batch at a time.

#include "LowerMap.h"

#include "Common/Words.h"
#include "Rounding.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr unsigned kLeastBatch = 8;
constexpr unsigned kMostBatch = 32;

class MapLowering {
public:
  MapLowering(Builder &b, const Group &group, kc::TileMapOp map, const Places &places)
      : b(b), group(group), map(map), places(places), layout(places.layout) {}

  void run() {
    for (Value matrix : map.getMatrices())
      if (isTile(matrix))
        readTile(matrix);
    runBody();
    for (Value matrix : map.getMatrices())
      if (isTile(matrix) && writesMatrix(map, declarationOf(matrix)))
        forEachRun([&](unsigned index, Value row, Value column) {
          group.view(matrix).write(b, {}, row, column,
                                   storageOf(matrix).read(b, index, layout.run()));
        });
  }

private:
  struct Pending {
    Rounding rounding;
    /// Stands in for the element while the body runs.
    Value cell;
    Values inputs;
  };

  const Accumulator &storageOf(Value matrix) const {
    return isTile(matrix) ? tileCopies.at(matrix) : group.accumulators.at(matrix);
  }

  void forEachRun(function_ref<void(unsigned, Value, Value)> body) {
    for (unsigned i = 0; i < layout.rows.count(); ++i)
      for (unsigned j = 0; j < layout.columns.count(); j += layout.run()) {
        Value row = places.row(i, j);
        body(layout.index(i, j), row, places.column(j));
      }
  }

  void readTile(Value tile) {
    const Accumulator &copy =
        tileCopies.try_emplace(tile, b, MatrixType(tile).element, layout).first->second;
    if (!cellOf(map, tile).use_empty() && !overwritesMatrix(map, tile))
      forEachRun([&](unsigned index, Value row, Value column) {
        copy.write(b, index, group.view(tile).read(b, row, column, layout.run()));
      });
  }

  void runBody() {
    // Otherwise a thread owns all of its elements, or none.
    bool picksOwners = layout.unknownPlaces != 0 && runsInOwnersOnly(map, layout);
    unsigned batch = std::min(kMostBatch, evenPartOf(layout.count()));
    llvm::SmallMapVector<Value, Pending, 2> roundings;
    for (Value matrix : map.getMatrices())
      if (std::optional<Rounding> rounding = Rounding::of(map, matrix, group.capabilities);
          rounding && batch >= kLeastBatch && !picksOwners) {
        rounding->putOff();
        roundings.insert({matrix, {*rounding, b.alloc(kc::Space::local, 4)}});
      }

    // A thread has few rows and many columns. In this order, what a column needs, such as its bias,
    // does not have to stay in a register.
    SmallVector<unsigned> order;
    for (unsigned first = 0, run = layout.run(); first < layout.columns.count(); first += run)
      for (unsigned i = 0; i < layout.rows.count(); ++i)
        llvm::append_range(order, llvm::seq(layout.index(i, first), layout.index(i, first + run)));

    for (auto [step, index] : llvm::enumerate(order)) {
      unsigned i = index / layout.columns.count();
      unsigned j = index % layout.columns.count();
      b.ifThen(picksOwners ? places.isOwner(j) : Value(), [&] {
        Value row = places.row(i, j);
        inlineElement(b, map, row, places.column(j), [&](Value matrix) {
          auto *pending = roundings.find(matrix);
          return pending != roundings.end() ? Address{pending->second.cell}
                                            : storageOf(matrix).at(i, j);
        });
      });
      for (auto &[matrix, pending] : roundings) {
        pending.inputs.push_back(b.load(b.getF32Type(), {pending.cell}));
        if (pending.inputs.size() < batch)
          continue;
        Values results = pending.rounding.apply(b, std::exchange(pending.inputs, {}));
        for (auto [done, result] : llvm::zip(ArrayRef(order).drop_front(step + 1 - batch), results))
          storageOf(matrix).write(b, done, result);
      }
    }
  }

  Builder &b;
  const Group &group;
  kc::TileMapOp map;
  const Places &places;
  const AccumulatorLayout &layout;
  DenseMap<Value, Accumulator> tileCopies;
};

} // namespace

void lowerMap(Builder &b, const Group &group, kc::TileMapOp map, const Thread &thread,
              Exchange &exchange) {
  map.walk([&](kc::LoadOp load) {
    if (load.getGuard())
      load->setAttr(kInFlightAttr, b.getUnitAttr());
  });
  Places places(b, group.layouts().of(map), thread);
  bool isForOwners = runsInOwnersOnly(map, places.layout);
  b.ifThen(isForOwners && places.layout.unknownPlaces == 0 ? places.isOwner(0) : Value(),
           [&] { MapLowering(b, group, map, places).run(); });
  if (!isForOwners)
    return;
  for (Value matrix : map.getMatrices())
    if (!isTile(matrix) && writesMatrix(map, matrix))
      exchange.updateCopies(b, group.accumulators.at(matrix), MatrixType(matrix).columns, thread);
}

} // namespace kernelc::tiles
