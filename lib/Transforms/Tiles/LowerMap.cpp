// A tile among the map's matrices is read into the accumulators' layout before the body runs, and
// written back after it. Roundings to narrow floats are put off, and done a batch at a time.

#include "LowerMap.h"

#include "Rounding.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

constexpr unsigned kLeastBatch = 8;
constexpr unsigned kMostBatch = 32;

class MapLowering {
public:
  MapLowering(Builder &b, const Group &group, kc::TileMapOp map, Value thread)
      : b(b), group(group), map(map), layout(group.layouts().of(map)),
        firstRow(layout.rows.first(b, thread)), firstColumn(layout.columns.first(b, thread)) {}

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
    for (auto [i, down] : llvm::enumerate(layout.rows.offsets))
      for (unsigned j = 0; j < layout.columns.count(); j += layout.run())
        body(layout.index(i, j), b.add(firstRow, b.i32(down)),
             b.add(firstColumn, b.i32(layout.columns.offsets[j])));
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
    unsigned batch = std::min(kMostBatch, evenPartOf(layout.count()));
    llvm::SmallMapVector<Value, Pending, 2> roundings;
    for (Value matrix : map.getMatrices())
      if (std::optional<Rounding> rounding = Rounding::of(map, matrix, group.capabilities);
          rounding && batch >= kLeastBatch) {
        rounding->putOff();
        roundings.insert({matrix, {*rounding, b.alloc(kc::Space::local, 4)}});
      }

    for (unsigned index = 0; index < layout.count(); ++index) {
      unsigned i = index / layout.columns.count();
      unsigned j = index % layout.columns.count();
      inlineElement(b, map, b.add(firstRow, b.i32(layout.rows.offsets[i])),
                    b.add(firstColumn, b.i32(layout.columns.offsets[j])), [&](Value matrix) {
                      auto *pending = roundings.find(matrix);
                      return pending != roundings.end() ? Address{pending->second.cell}
                                                        : storageOf(matrix).at(i, j);
                    });
      for (auto &[matrix, pending] : roundings) {
        pending.inputs.push_back(b.load(b.getF32Type(), {pending.cell}));
        if (pending.inputs.size() == batch)
          storageOf(matrix).write(b, index + 1 - batch,
                                  pending.rounding.apply(b, std::exchange(pending.inputs, {})));
      }
    }
  }

  Builder &b;
  const Group &group;
  kc::TileMapOp map;
  AccumulatorLayout layout;
  Value firstRow, firstColumn;
  DenseMap<Value, Accumulator> tileCopies;
};

} // namespace

void lowerMap(Builder &b, const Group &group, kc::TileMapOp map, Value thread, Exchange &exchange) {
  AccumulatorLayout layout = group.layouts().of(map);
  if (!runsInOwnersOnly(map, layout))
    return MapLowering(b, group, map, thread).run();
  b.ifThen(layout.isOwner(b, thread), [&] { MapLowering(b, group, map, thread).run(); });
  for (Value matrix : map.getMatrices())
    if (!isTile(matrix) && writesMatrix(map, matrix))
      exchange.updateCopies(b, group.accumulators.at(matrix), MatrixType(matrix).columns, thread);
}

} // namespace kernelc::tiles
