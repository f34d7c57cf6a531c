// PoCL 3 runs what follows the last barrier in an arm of a branch as if every work-item went the
// way of the first. So an arm that holds a barrier ends with one, and nothing follows it.
//   if c { barrier; a }   =>   if c { barrier; a; barrier }
// Needs: `closed-arms`, or it does nothing; no later pass that moves operations.
// Leaves: the new barriers marked `kc.closes_arm`.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

LogicalResult closeArms(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::ClosedArms))
    return success();
  llvm::SetVector<Block *> arms;
  module.walk([&](kc::BarrierOp barrier) {
    for (Block *block = barrier->getBlock(); block; block = block->getParentOp()->getBlock())
      if (isa<scf::IfOp>(block->getParentOp()))
        arms.insert(block);
  });
  for (Block *arm : arms) {
    Builder b(arm->getTerminator());
    b.make<kc::BarrierOp>(/*shared_only=*/true)->setAttr(kClosesArmAttr, b.getUnitAttr());
  }
  return success();
}

} // namespace kernelc
