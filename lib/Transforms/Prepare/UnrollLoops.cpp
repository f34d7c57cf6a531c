// Unrolls loops with constant bounds: those marked `kc.unroll`, and short ones whose counter picks
// an address or a lane. Constant indices let local arrays live in registers and neighbouring
// accesses become one.
// Needs: simplified IR.  Leaves: simplified IR.

#include "Common/Cost.h"
#include "Common/Regions.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {

static constexpr uint64_t kMaxUnaskedTrips = 32;
static constexpr uint64_t kMaxUnaskedSize = 640;
/// A loop over a local array is worth more: left rolled, it keeps the whole array in memory.
static constexpr uint64_t kMaxSizeForRegisters = 4096;
static constexpr uint64_t kMaxUnaskedChecks = 128;
static constexpr uint64_t kMaxSize = 250'000;

/// The size up to which unrolling pays, judged by what the counter picks.
static uint64_t budgetFor(scf::ForOp loop) {
  uint64_t budget = 0;
  llvm::SetVector<Value> derived;
  derived.insert(loop.getInductionVar());
  for (unsigned next = 0; next < derived.size(); ++next)
    for (OpOperand &use : derived[next].getUses()) {
      Operation *user = use.getOwner();
      auto access = dyn_cast<kc::AccessOpInterface>(user);
      if (access && llvm::is_contained(access.getIndices(), use.get()))
        budget = std::max(budget, access.getMemory().getType().getSpace() == kc::Space::local
                                      ? kMaxSizeForRegisters
                                      : kMaxUnaskedSize);
      else if (isa<kc::ExtractOp, kc::InsertOp>(user) && use.get() == user->getOperands().back())
        budget = kMaxSizeForRegisters;
      else if (canSpeculate(user))
        derived.insert(user->getResult(0));
    }
  return budget;
}

static bool isWorthUnrolling(scf::ForOp loop, uint64_t trips, uint64_t size) {
  if (trips > 2 * kMaxUnaskedTrips || isCold(loop) ||
      contains<kc::BarrierOp, kc::TileLoadOp, kc::TileMmaOp, kc::TileReduceOp, kc::TileMapOp,
               kc::TileStoreOp>(loop))
    return false;
  uint64_t budget = budgetFor(loop);
  // Copies of straight code share their slow paths, but those in branches each have their own.
  const Capabilities &capabilities = capabilitiesOf(loop->getParentOfType<ModuleOp>());
  if (budget != kMaxSizeForRegisters &&
      (!sharesSlowPaths(capabilities) || contains<scf::IfOp>(loop)) &&
      trips * checkedOperationsIn(loop, capabilities) > kMaxUnaskedChecks)
    return false;
  bool isSimple = trips <= kMaxUnaskedTrips && !contains<scf::WhileOp, kc::CollectiveOp>(loop) &&
                  collect<scf::ForOp>(loop).size() == 1;
  return size <= budget && (isSimple || budget == kMaxSizeForRegisters);
}

static void unroll(scf::ForOp loop, uint64_t begin, uint64_t end) {
  Builder b(loop);
  Values carried = loop.getInitArgs();
  for (uint64_t index = begin; index < end; ++index) {
    IRMapping mapping;
    mapping.map(loop.getInductionVar(), b.i32(index));
    mapping.map(loop.getRegionIterArgs(), carried);
    for (Operation &op : loop.getBody()->without_terminator())
      b.clone(op, mapping);
    carried = llvm::map_to_vector<4>(loop.getYieldedValues(),
                                     [&](Value value) { return mapping.lookupOrDefault(value); });
  }
  replace(loop, carried);
}

LogicalResult unrollLoops(ModuleOp module) {
  uint64_t growth = 0;
  // Unrolling a loop can make the bounds of those inside it constant.
  for (bool changed = true; changed;) {
    changed = false;
    for (scf::ForOp loop : collect<scf::ForOp>(module)) {
      std::optional<uint64_t> begin = constantOf(loop.getLowerBound());
      std::optional<uint64_t> end = constantOf(loop.getUpperBound());
      if (!begin || !end || *end <= *begin || isGroupLoop(loop))
        continue;
      uint64_t size = (*end - *begin) * sizeOf(loop);
      if (loop->hasAttr("kc.unroll")) {
        if (growth + size > kMaxSize)
          return emitRefusal(loop.getLoc(), "unrolling this loop passes the limit of ")
                 << kMaxSize << " operations";
      } else if (growth + size > kMaxSize / 2 || !isWorthUnrolling(loop, *end - *begin, size)) {
        continue;
      }
      growth += size - sizeOf(loop);
      unroll(loop, *begin, *end);
      changed = true;
    }
    if (changed && failed(simplify(module)))
      return failure();
  }
  module.walk([](scf::ForOp loop) {
    if (loop->removeAttr("kc.unroll"))
      emitRemark(loop.getLoc(), "this loop is not unrolled: its range is not constant");
  });
  return success();
}

} // namespace kernelc
