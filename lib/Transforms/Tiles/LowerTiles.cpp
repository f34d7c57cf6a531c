// Replaces tiles and accumulators with memory, and their operations with the best that the device
// has. On a GPU that is two separate choices: a MatrixUnit, which multiplies, and for each
// pipelined loop a feeder, which loads ahead.
//
// Needs: parameters lowered; local memory promoted.  Leaves: no tile operation, and accumulators in
// local memory.

#include "Common/Regions.h"
#include "LowerMap.h"
#include "Pipelines.h"
#include "TileCopy.h"
#include "Tiles/Simd/SimdTiles.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

bool isWritable(kc::AccessOpInterface access) {
  return llvm::is_contained({kc::Space::global, kc::Space::shared},
                            access.getMemory().getType().getSpace());
}

/// A tile operation is a barrier too, but that can show only where writable memory is reached
/// twice.
bool needsOrdering(kc::KernelOp kernel) {
  DenseMap<Value, Operation *> users;
  bool isReachedTwice = contains<kc::FenceOp>(kernel);
  kernel.walk([&](kc::AccessOpInterface access) {
    if (!isWritable(access))
      return;
    SmallVector<Operation *> sites(access->getUsers());
    if (!isa<kc::AddressOp>(*access)) {
      Operation *map = access->getParentOfType<kc::TileMapOp>();
      sites = {map ? map : access};
    }
    for (Operation *site : sites)
      isReachedTwice |= users.try_emplace(access.getMemory(), site).first->second != site ||
                        site->getParentOfType<scf::ForOp>() ||
                        site->getParentOfType<scf::WhileOp>();
  });
  return isReachedTwice;
}

/// Puts barriers around each tile operation in `block`, or around a whole loop of them that reaches
/// no writable memory.
void addOrdering(Block &block) {
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    bool usesTiles = false;
    bool reachesMemory = false;
    op->walk([&](Operation *inner) {
      usesTiles |= isTileOperation(inner);
      auto access = isa<kc::TileLoadOp, kc::TileStoreOp>(inner)
                        ? inner->getOperand(1).getDefiningOp<kc::AccessOpInterface>()
                        : dyn_cast<kc::AccessOpInterface>(inner);
      reachesMemory |= access && isWritable(access);
    });
    if (!usesTiles)
      continue;
    if (reachesMemory && !isTileOperation(op)) {
      for (Region &region : op->getRegions())
        for (Block &inner : region)
          addOrdering(inner);
      continue;
    }
    Builder b(op);
    if (!isa_and_nonnull<kc::BarrierOp>(op->getPrevNode()))
      b.make<kc::BarrierOp>();
    b.setInsertionPointAfter(op);
    b.make<kc::BarrierOp>();
  }
}

/// Whether the nearest operation on that side of `op` that has to do with tiles is a load.
bool isBesideLoad(Operation *op, bool looksAhead) {
  do
    op = looksAhead ? op->getNextNode() : op->getPrevNode();
  while (op && op->getNumRegions() == 0 && !isTileOperation(op));
  return isa_and_nonnull<kc::TileLoadOp>(op);
}

class GPULowering {
public:
  explicit GPULowering(Group &group) : group(group), pipelines(findPipelines(group.kernel)) {}

  void run() {
    if (needsOrdering(group.kernel))
      addOrdering(*group.kernel.getBody());
    chooseUnit();
    auto matrices = llvm::to_vector(group.kernel.getBody()->getOps<kc::MatrixOp>());
    for (kc::MatrixOp matrix : matrices)
      if (auto type = dyn_cast<kc::TileType>(matrix.getType()))
        unit->layOut(group.tiles.try_emplace(matrix, type).first->second);
    fitStages();
    for (kc::MatrixOp matrix : matrices)
      allocate(matrix);
    unit->prepare();
    feedPipelines();
    lowerOperations();
  }

private:
  void chooseUnit() {
    bool isExact = llvm::any_of(group.products,
                                [](kc::TileMmaOp op) { return op.getMode() == kc::Mode::exact; });
    if (!group.products.empty() && !isExact)
      for (auto *create : kHardwareUnits) {
        unit = create(group);
        if (unit)
          return;
      }
    unit = createPlainUnit(group);
    if (!group.products.empty() && group.capabilities.has(Feature::Matrix))
      emitRemark(group.products.front().getLoc(), "this kernel does not use the matrix units: ")
          << (isExact ? "they are not exact"
                      : "they lack its type, or an accumulator is too small for the group");
  }

  /// Takes stages away, from the longest pipelines first, until shared memory holds the rest.
  void fitStages() {
    uint64_t fixed = unit->scratchBytes();
    for (kc::AllocOp alloc : group.kernel.getBody()->getOps<kc::AllocOp>())
      if (alloc.getType().getSpace() == kc::Space::shared)
        fixed += llvm::alignTo(alloc.getBytes(), kChunkBytes);
    // Collectives will get shared memory of their own.
    fixed += collect<kc::CollectiveOp>(group.kernel).size() * 16 * group.size /
             (group.capabilities.has(Feature::Subgroups) ? kSubgroupSize : 1);
    auto needed = [&] {
      uint64_t bytes = fixed;
      for (const Pipeline &pipeline : pipelines) {
        bytes += pipeline.stages * unit->bytesPerStage();
        for (kc::TileLoadOp load : pipeline.loads)
          group.tiles.at(load.getMatrix()).stages = pipeline.stages;
      }
      for (const Tile &tile : group.tiles.values())
        bytes += tile.allocatedBytes();
      return bytes;
    };
    // Tiles that wait in registers gain less from a second stage than its memory costs.
    if (!group.capabilities.has(Feature::AsyncCopy))
      for (Pipeline &pipeline : pipelines)
        pipeline.stages = 1;
    while (needed() > group.capabilities.limits.sharedBytes) {
      Pipeline *longest = llvm::max_element(
          pipelines, [](const Pipeline &x, const Pipeline &y) { return x.stages < y.stages; });
      if (longest == pipelines.end() || longest->stages == 1)
        return;
      --longest->stages;
    }
  }

  void allocate(kc::MatrixOp matrix) {
    Builder b(matrix);
    if (auto type = dyn_cast<kc::AccumulatorType>(matrix.getType())) {
      unsigned count = type.getRows() * type.getColumns() / group.size;
      group.accumulators[matrix] = {
          type.getElement(), count,
          b.alloc(kc::Space::local, count * laneBits(type.getElement()) / 8, nameOf(matrix))};
      return;
    }
    Tile &tile = group.tiles.at(matrix);
    tile.memory = b.alloc(kc::Space::shared, tile.allocatedBytes(), nameOf(matrix));
    if (tile.alignment > kChunkBytes)
      tile.memory.getDefiningOp()->setAttr(kAlignAttr, b.getI32IntegerAttr(tile.alignment));
  }

  void feedPipelines() {
    if (unit->feed(pipelines))
      return;
    for (const Pipeline &pipeline : pipelines)
      if (pipeline.stages > 1)
        feedByAsyncCopies(group, *unit, pipeline);
      else
        feedThroughRegisters(group, *unit, pipeline);
  }

  void lowerOperations() {
    // One pair of barriers serves a run of loads.
    for (kc::TileLoadOp load : collect<kc::TileLoadOp>(group.kernel)) {
      Builder b(load);
      if (!isBesideLoad(load, /*looksAhead=*/false))
        b.make<kc::BarrierOp>(/*shared_only=*/true);
      b.setInsertionPointAfter(load);
      if (!isBesideLoad(load, /*looksAhead=*/true)) {
        unit->publish(b);
        b.make<kc::BarrierOp>(/*shared_only=*/true);
      }
    }
    group.kernel.walk([&](Operation *op) {
      if (!isTileOperation(op))
        return;
      Builder b(op);
      llvm::TypeSwitch<Operation *>(op)
          .Case([&](kc::TileMmaOp product) { unit->multiply(b, product); })
          .Case([&](kc::TileMapOp map) {
            auto type = cast<kc::AccumulatorType>(map.getOperand(0).getType());
            lowerMap(b, group, map, unit->spread(b, type));
          })
          .Case([&](kc::TileLoadOp load) {
            TileCopy(b, group.facts, Transfer(b, load), group.tiles.at(load.getMatrix()),
                     b.id(kc::IdKind::local_index), group.size)
                .run({}, /*mayBeAsync=*/false);
          })
          .Case([&](kc::TileStoreOp store) {
            kc::AccumulatorType type = store.getMatrix().getType();
            storeAccumulator(b, group.facts, Transfer(b, store),
                             group.accumulators.at(store.getMatrix()), type.getColumns(),
                             unit->spread(b, type));
          });
      op->erase();
    });
  }

  Group &group;
  SmallVector<Pipeline> pipelines;
  std::unique_ptr<MatrixUnit> unit;
};

/// The shape of a matrix takes a division, which should not be repeated with each load.
void hoistInvariants(kc::KernelOp kernel) {
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    if (!loop.getOps<kc::TileLoadOp>().empty())
      for (Operation &op : llvm::make_early_inc_range(*loop.getBody()))
        if (canSpeculate(&op) && llvm::all_of(op.getOperands(), [&](Value operand) {
              return loop.isDefinedOutsideOfLoop(operand);
            }))
          op.moveBefore(loop);
}

/// On a GPU, a map's body is copied for each of a work-item's elements.
LogicalResult checkGrowth(const Group &group) {
  constexpr uint64_t kMaxOperations = 250'000;
  uint64_t total = 0;
  for (kc::TileMapOp map : collect<kc::TileMapOp>(group.kernel)) {
    auto type = cast<kc::AccumulatorType>(map.getOperand(0).getType());
    map.walk([&](Operation *) { total += type.getRows() * type.getColumns() / group.size; });
    if (total > kMaxOperations)
      return emitRefusal(map.getLoc(), "with a copy for each element that a work-item holds, this "
                                       "loop passes the limit of ")
             << kMaxOperations << " operations";
  }
  return success();
}

} // namespace
} // namespace kernelc::tiles

bool kernelc::hasTiles(ModuleOp module) {
  return !kernelOf(module).getBody()->getOps<kc::MatrixOp>().empty();
}

LogicalResult kernelc::lowerTiles(ModuleOp module) {
  tiles::Group group(module);
  tiles::hoistInvariants(group.kernel);
  if (group.capabilities.has(Feature::Serial))
    tiles::lowerTilesToSimd(group);
  else if (succeeded(tiles::checkGrowth(group)))
    tiles::GPULowering(group).run();
  else
    return failure();
  return success();
}
