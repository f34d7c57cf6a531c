// Marks a barrier `shared_only` when no buffer carries data across it. Ordering buffer memory costs
// a fence, and on some targets keeps the buffer out of the nearest cache.
// Needs: nothing.  Leaves: the same barriers, some of them cheaper.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

LogicalResult relaxBarriers(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  // With a fence, a barrier may be one link of a chain that reaches another group.
  if (!contains<kc::BarrierOp>(kernel) || contains<kc::FenceOp>(kernel))
    return success();

  // Places in program order. Within a loop, everything comes both before and after the rest.
  struct Span {
    unsigned first = UINT_MAX, last = 0;
  };
  struct Uses {
    Span loads, stores, atomics;
  };
  DenseMap<Value, Uses> buffers;
  SmallVector<std::pair<kc::BarrierOp, unsigned>> barriers;
  unsigned place = 0;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (!op->getParentOfType<scf::ForOp>() && !op->getParentOfType<scf::WhileOp>())
      ++place;
    if (auto barrier = dyn_cast<kc::BarrierOp>(op))
      barriers.emplace_back(barrier, place);
    auto access = dyn_cast<kc::AccessOpInterface>(op);
    if (!access || access.getMemory().getType().getSpace() != kc::Space::global)
      return;
    Uses &uses = buffers[access.getMemory()];
    Span &span = isa<kc::LoadOp>(op)    ? uses.loads
                 : isa<kc::StoreOp>(op) ? uses.stores
                                        : uses.atomics;
    span = {std::min(span.first, place), place};
  });

  for (auto [barrier, at] : barriers) {
    auto crosses = [at](Span before, Span after) { return before.first <= at && at <= after.last; };
    if (llvm::none_of(buffers.values(), [&](const Uses &uses) {
          return llvm::any_of(std::array{uses.loads, uses.stores, uses.atomics}, [&](Span any) {
            return crosses(any, uses.stores) || crosses(uses.stores, any) ||
                   crosses(any, uses.atomics) || crosses(uses.atomics, any);
          });
        }))
      barrier.setSharedOnly(true);
  }
  return success();
}

} // namespace kernelc
