// Lets a launch start while the one before it ends, which hides the gap between short kernels.
//
//   set-up; work   =>   set-up; await_earlier; work
//
// A buffer is then not constant for all of the kernel's life, so the driver's compiler cannot be
// told that it is, and moves no load above a store or a barrier. A kernel with such loads
// therefore starts as usual.
//
// Needs: the last simplification.  Leaves: the layout's `startsEarly`.

#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

static bool uses(Operation *op, kc::Space space) {
  return llvm::any_of(op->getOperandTypes(), [&](Type type) {
    auto memory = dyn_cast<kc::MemoryType>(type);
    return memory && memory.getSpace() == space;
  });
}

static bool reachesDeviceMemory(Operation *op) {
  return isa<kc::TmaCopyOp, kc::TmaStoreOp>(op) || uses(op, kc::Space::input) ||
         uses(op, kc::Space::global) || uses(op, kc::Space::table);
}

/// In the same block or a later one. Loads do not move to an earlier trip of a loop.
static bool loadsAfterStore(Block &block, bool &hasStored) {
  for (Operation &op : block) {
    if (hasStored && isa<kc::LoadOp>(op) && uses(&op, kc::Space::input))
      return true;
    const bool before = hasStored;
    for (Region &region : op.getRegions())
      for (Block &inner : region) {
        // One arm of a branch does not follow the other.
        bool inArm = isa<scf::IfOp>(op) ? before : hasStored;
        if (loadsAfterStore(inner, inArm))
          return true;
        hasStored |= inArm;
      }
    hasStored |= isa<kc::BarrierOp>(op) ||
                 (isa<kc::StoreOp, kc::AtomicOp>(op) && uses(&op, kc::Space::global));
  }
  return false;
}

LogicalResult startEarly(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::EarlyStart))
    return success();
  kc::KernelOp kernel = kernelOf(module);
  Block &body = *kernel.getBody();
  Layout layout = layoutOf(kernel);
  bool hasStored = false;
  // A kernel with pipelined tiles has put its loads ahead already.
  if (!contains<kc::TmaCopyOp, kc::AsyncCopyOp>(kernel) && loadsAfterStore(body, hasStored))
    return success();
  layout.startsEarly = true;
  setLayout(kernel, layout);

  Builder b(kernel);
  b.setInsertionPoint(&body, llvm::find_if(body, [](Operation &op) {
    return containsIf(&op, reachesDeviceMemory);
  }));
  b.make<kc::AwaitEarlierOp>();
  // The next launch's groups would crowd on the multiprocessors that are free first. That is no
  // matter if they are all equally busy until the end.
  if (layout.isPersistent)
    b.make<kc::AdmitLaterOp>();
  return success();
}

} // namespace kernelc
