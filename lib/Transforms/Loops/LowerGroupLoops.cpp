// Shares out the iterations of `for i in group(a..b)`. All the group loops of a kernel share alike,
// so a work-item may read in one what it wrote in another.
// Needs: simplified IR.  Leaves: no loop marked `kc.group`.

#include "Common/Regions.h"
#include "Groups/Groups.h"
#include "Sharing.h"
#include "kernelc/Analysis/LinearForm.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

bool hasGroupLoops(ModuleOp module) { return !groupLoopsOf(module).empty(); }

static void remarkOnGaps(scf::ForOp loop) {
  Hoister hoister(loop);
  for (auto access : loop.getOps<kc::AccessOpInterface>()) {
    LinearForm address = LinearForm::of(Address::of(access));
    int64_t step = address.take(loop.getInductionVar());
    auto isInvariant = [&](Value term) { return hoister.isInvariant(term); };
    if (isa<BlockArgument>(access.getMemory()) &&
        (step < 0 || !llvm::all_of(address.terms.keys(), isInvariant)))
      emitRemark(access.getLoc(), "this access to '")
          << nameOf(access.getMemory())
          << "' moves one element at a time: it does not go forward in step with the counter";
  }
}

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
    remarkOnGaps(loop);
    Builder b(loop);
    replace(loop, writeShare(b, loop, sharing, capabilities));
  }
  return success();
}

} // namespace kernelc
