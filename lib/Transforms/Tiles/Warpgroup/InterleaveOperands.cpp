// Where a product takes its left operand in slices, moves the arithmetic of each slice behind the
// instructions of the slice before, which then run beside it.
//
//   x = f(…); y = g(…); pin x; mma; pin y; mma   =>   x = f(…); pin x; mma; y = g(…); pin y; mma
//
// Needs: vectors split, so that the slices share few operations; no simplification after it.

#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

/// `first` is the first instruction of a product, and the others are the last ones of its slices.
static void sinkPast(Operation *first, ArrayRef<Operation *> slices) {
  Block *block = first->getBlock();
  // The latest of `slices` that each operation follows, counting from 1.
  DenseMap<Operation *, size_t> places;
  size_t passed = 0;
  for (Operation *op = first; op; op = op->getNextNode()) {
    places[op] = passed;
    passed += passed < slices.size() && op == slices[passed];
  }
  // Loads move too, or the driver's compiler would put their users back. They pass no store.
  bool movesLoads = true;
  for (Operation &op : llvm::make_early_inc_range(
           llvm::make_range(std::next(first->getReverseIterator()), block->rend()))) {
    auto load = dyn_cast<kc::LoadOp>(op);
    bool isPure = op.getNumRegions() == 0 && isMemoryEffectFree(&op);
    movesLoads &= isPure || load || isa<kc::PinOp, kc::WarpgroupFenceOp>(op);
    if (!isPure &&
        !(load && movesLoads && load.getMemory().getType().getSpace() == kc::Space::shared))
      continue;
    size_t place = slices.size();
    for (Operation *user : op.getUsers())
      place = std::min(place, places.lookup(block->findAncestorOpInBlock(*user)));
    if (place == 0)
      continue;
    op.moveAfter(slices[place - 1]);
    places[&op] = place;
  }
}

LogicalResult interleaveOperands(ModuleOp module) {
  for (kc::WarpgroupCommitOp commit : collect<kc::WarpgroupCommitOp>(kernelOf(module))) {
    Operation *first = nullptr;
    SmallVector<Operation *> slices;
    bool isFenced = false;
    for (Operation *op = commit->getPrevNode(); op && !isa<kc::WarpgroupCommitOp>(op);
         op = op->getPrevNode()) {
      isFenced |= isa<kc::WarpgroupFenceOp>(op);
      if (!isa<kc::WarpgroupMmaOp>(op))
        continue;
      first = op;
      if (std::exchange(isFenced, false))
        slices.insert(slices.begin(), op);
    }
    if (!slices.empty())
      sinkPast(first, slices);
  }
  return success();
}

} // namespace kernelc
