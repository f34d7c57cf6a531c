#include "Turns.h"

#include "Common/Regions.h"
#include "Ring.h"
#include "Tiles/Exchange.h"

using namespace mlir;

namespace kernelc::tiles {
namespace {

/// In a loop's body: the last product ahead of the work on its sums, and the first one after that.
struct Handover {
  scf::ForOp loop;
  Operation *last = nullptr, *first = nullptr;
};

/// A warpgroup that waits for its turn could not reach a barrier that the other is waiting at.
bool mayWaitForGroup(const Group &group, scf::ForOp loop) {
  return containsIf(loop, [&](Operation *op) {
    if (auto reduction = dyn_cast<kc::TileReduceOp>(op))
      return reducesThroughMemory(group, reduction);
    if (auto map = dyn_cast<kc::TileMapOp>(op))
      return !firstAccumulatorOf(map) || runsInOwnersOnly(map, group.layouts().of(map)) ||
             !writtenTilesOf(map).empty();
    return isa<kc::BarrierOp, kc::CollectiveOp, kc::TileLoadOp>(op) ||
           (isa<kc::MbarrierWaitOp>(op) && op->getParentOp() != loop);
  });
}

std::optional<Handover> findHandover(const Group &group, scf::ForOp loop) {
  Handover handover{loop};
  for (Operation &op : *loop.getBody()) {
    auto product = dyn_cast<kc::TileMmaOp>(op);
    if (!product &&
        (contains<kc::TileMmaOp>(&op) || (handover.first && contains<kc::TileMapOp>(&op))))
      return std::nullopt;
    if (product && !handover.first)
      (isTile(product.getLeft()) ? handover.last : handover.first) = product;
  }
  if (!handover.last || !handover.first || mayWaitForGroup(group, loop))
    return std::nullopt;
  return handover;
}

} // namespace

void takeTurns(const Group &group, ArrayRef<Pipeline> pipelines, Operation *work, Value subgroup) {
  SmallVector<Handover> handovers;
  for (const Pipeline &pipeline : pipelines)
    if (pipeline.loop && group.size == 2 * kWarpgroupSize)
      if (std::optional<Handover> handover = findHandover(group, pipeline.loop))
        handovers.push_back(*handover);
  if (handovers.empty())
    return;

  // Each warpgroup waits at a barrier of its own, at which the other arrives.
  Builder b(work);
  Value own = b.div(subgroup, kWarpgroupSize / kSubgroupSize);
  Value other = b.bitXor(own, b.i32(1));
  auto await = [&] {
    b.make<kc::PartialBarrierOp>(kBarrierOfTurns, group.size, /*only_arrives=*/false, own);
  };
  auto pass = [&] {
    b.make<kc::PartialBarrierOp>(kBarrierOfTurns, group.size, /*only_arrives=*/true, other);
  };
  // The first warpgroup has the first turn, and takes the one that is left over at the end.
  b.ifThen(b.eq(other, b.i32(0)), pass);
  for (Handover handover : handovers)
    for (auto [from, to] : {std::pair<Operation *, Operation *>(handover.loop, handover.last),
                            {handover.first, handover.loop}}) {
      b.setInsertionPoint(from);
      await();
      b.setInsertionPointAfter(to);
      pass();
    }
  b.setInsertionPointAfter(work);
  b.ifThen(b.eq(own, b.i32(0)), await);
}

} // namespace kernelc::tiles
