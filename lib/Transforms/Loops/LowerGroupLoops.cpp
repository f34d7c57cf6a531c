// Shares out the iterations of `for i in group(a..b)`. All the group loops of a kernel share alike,
// so a work-item may read in one what it wrote in another.
// Needs: simplified IR.  Leaves: no loop marked `kc.group`.

#include "Common/Regions.h"
#include "Groups/Groups.h"
#include "Sharing.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

bool hasGroupLoops(ModuleOp module) { return !groupLoopsOf(module).empty(); }

static Sharing chooseSharing(kc::KernelOp kernel, ArrayRef<scf::ForOp> loops,
                             const Capabilities &capabilities) {
  Sharing sharing{Builder::atStartOf(kernel.getBody()).id(kc::IdKind::local_index),
                  groupSizeOf(kernel)};
  if (signatureOf(kernel).mode == FloatMode::Exact ||
      llvm::any_of(loops, [](scf::ForOp loop) { return loop->hasAttr(kExactLoopAttr); })) {
    sharing.runLength = kExactRunLength;
    sharing.spreadsShortRanges = true;
    return sharing;
  }
  sharing.runLength = chooseRunLength(loops, capabilities);
  if (sharing.runLength > 1) {
    Uniformity uniformity(kernel);
    Hoister hoister(kernel.getBody()->findAncestorOpInBlock(*loops.front()));
    choosePhase(sharing, loops, hoister,
                [&](Value value) { return uniformity.of(value) == Agreement::Group; });
  }
  return sharing;
}

LogicalResult lowerGroupLoops(ModuleOp module) {
  SmallVector<scf::ForOp> loops = groupLoopsOf(module);
  const Capabilities &capabilities = capabilitiesOf(module);
  Sharing sharing = chooseSharing(kernelOf(module), loops, capabilities);
  for (scf::ForOp loop : loops) {
    Builder b(loop);
    replace(loop, writeShare(b, loop, sharing, capabilities));
  }
  return success();
}

} // namespace kernelc
