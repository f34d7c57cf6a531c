// Replaces tiles and accumulators with memory, and their operations with the best that the device
// has. On a GPU that is two separate choices: a MatrixUnit, which multiplies, and for each
// pipelined loop a feeder, which loads ahead.
//
// Needs: parameters lowered; local memory promoted; computed tiles widened.  Leaves: no tile
// operation, and accumulators in local memory.

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "LowerMap.h"
#include "Operands.h"
#include "Ordering.h"
#include "Pipelines.h"
#include "Rounding.h"
#include "Tiles/Simd/SimdTiles.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

std::unique_ptr<MatrixUnit> chooseUnit(Group &group) {
  // Only the plain unit's layouts keep the order of an exact sum.
  bool isExact =
      llvm::any_of(group.products,
                   [](kc::TileMmaOp op) { return op.getMode() == kc::Mode::exact; }) ||
      llvm::any_of(collect<kc::TileReduceOp>(group.kernel), [](kc::TileReduceOp op) {
        return op.getMode() == kc::Mode::exact && op.getKind() == kc::CollectiveKind::sum;
      });
  if (!group.products.empty() && !isExact)
    for (auto *create : kHardwareUnits)
      if (std::unique_ptr<MatrixUnit> unit = create(group))
        return unit;
  if (!group.products.empty())
    emitRemark(group.products.front().getLoc(), "this kernel does not use the matrix units: ")
        << (!group.capabilities.has(Feature::Matrix) ? "this device or architecture lacks 'matrix'"
            : isExact                                ? "they are not exact"
                                                     : "they lack its type or its shape");
  return createPlainUnit(group);
}

class GPULowering {
public:
  GPULowering(Group &group, std::unique_ptr<MatrixUnit> unit, SmallVector<Pipeline> pipelines)
      : group(group), unit(std::move(unit)), pipelines(std::move(pipelines)), exchange(group) {}

  void run() {
    auto matrices = llvm::to_vector(group.kernel.getBody()->getOps<kc::MatrixOp>());
    for (kc::MatrixOp matrix : matrices)
      if (auto type = dyn_cast<kc::TileType>(matrix.getType()))
        unit->layOut(matrix, group.tiles.try_emplace(matrix, type).first->second);
    fitStages();
    unit->shareMemory(pipelines);
    for (kc::MatrixOp matrix : matrices)
      allocate(matrix);
    unit->prepare();
    feedPipelines();
    lowerOperations();
  }

private:
  /// Takes stages away, from the longest pipelines first, until shared memory holds the rest.
  void fitStages() {
    uint64_t fixed = unit->scratchBytes() + exchange.scratchBytes();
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
        for (Operation *fill : pipeline.fills)
          group.tiles.at(tileOf(fill)).stages = pipeline.stages;
      }
      for (const Tile &tile : group.tiles.values())
        bytes += tile.allocatedBytes();
      return bytes;
    };
    // Tiles that wait in registers gain less from a second stage than its memory costs.
    if (!group.capabilities.has(Feature::AsyncCopy))
      for (Pipeline &pipeline : pipelines)
        pipeline.stages = 1;
    while ((group.sharedBytes = needed()) > group.capabilities.limits.sharedBytes) {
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
      group.accumulators.try_emplace(matrix, b, type.getElement(), group.layouts().of(matrix),
                                     nameOf(matrix));
      return;
    }
    Tile &tile = group.tiles.at(matrix);
    if (tile.memory)
      return;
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
    orderTiles(group.kernel, *unit);
    for (kc::TileElementOp element : collect<kc::TileElementOp>(group.kernel)) {
      Builder b(element);
      Value exists = isInsideTile(b, element);
      replace(
          element,
          group.view(element.getTile()).readOne(b, element.getRow(), element.getColumn(), exists));
    }
    group.kernel.walk([&](Operation *op) {
      if (!isTileOperation(op))
        return;
      Builder b(op);
      auto map = dyn_cast<kc::TileMapOp>(op);
      if (auto product = dyn_cast<kc::TileMmaOp>(op))
        unit->multiply(b, product);
      else if (auto reduction = dyn_cast<kc::TileReduceOp>(op))
        exchange.reduce(b, reduction, *unit);
      else if (auto store = dyn_cast<kc::TileStoreOp>(op))
        unit->store(b, store);
      else if (map && firstAccumulatorOf(map))
        lowerMap(b, group, map, unit->self(b), exchange);
      else
        Fill::of(b, group, op, {}, b.id(kc::IdKind::local_index), group.size)
            ->run({}, /*mayBeAsync=*/false);
      op->erase();
    });
  }

  Group &group;
  std::unique_ptr<MatrixUnit> unit;
  SmallVector<Pipeline> pipelines;
  Exchange exchange;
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
    if (firstAccumulatorOf(map))
      total += sizeOf(map) * group.layouts().of(map).count();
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
  if (group.capabilities.has(Feature::Serial)) {
    tiles::lowerTilesToSimd(group);
    return success();
  }
  tiles::orderMemory(group.kernel);
  std::unique_ptr<tiles::MatrixUnit> unit = tiles::chooseUnit(group);
  if (failed(tiles::checkGrowth(group)))
    return failure();
  SmallVector<tiles::Pipeline> pipelines = tiles::findPipelines(group.kernel);
  tiles::markProductOperands(group.kernel);
  tiles::prepareOperands(group, *unit);
  tiles::GPULowering(group, std::move(unit), std::move(pipelines)).run();
  return success();
}
