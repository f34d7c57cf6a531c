// Widens each loop over the work-items of a group.
// Needs: split at barriers; simplified IR.  Leaves: no loop marked `kc.work_items`.

#include "Common/Regions.h"
#include "Groups/Groups.h"
#include "Widen.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

static void widenRegion(scf::ForOp loop, const std::array<uint32_t, 3> &group,
                        const Capabilities &capabilities) {
  uint32_t size = group[0] * group[1] * group[2];
  unsigned limit = std::min(kMaxLanes, llvm::bit_floor(size));
  // Lanes that stay within a row have linear ids, which is worth more than a full register.
  if (unsigned inRow = llvm::MinAlign(group[0], limit); size != group[0] && inRow >= 4)
    limit = inRow;
  LanePlan plan = planLanes(loop, capabilities, limit);
  unsigned lanes = plan.lanes;
  if (lanes == 1)
    return;

  Builder b(loop);
  b.forRange(b.i32(0), b.i32(size / lanes), {}, [&](Value number, ValueRange) {
    widenSteps(b, loop, {plan, b.mul(number, b.i32(lanes))});
    return Values();
  });
  loop.setLowerBound(b.i32(size - size % lanes));
}

LogicalResult widenRegions(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  auto group = signatureOf(kernel).group;
  if (!group)
    return success();
  const Capabilities &capabilities = capabilitiesOf(module);
  for (scf::ForOp loop : collect<scf::ForOp>(kernel))
    if (loop->removeAttr(kWorkItemsAttr) && capabilities.has(Feature::Simd))
      widenRegion(loop, *group, capabilities);
  return success();
}

} // namespace kernelc
