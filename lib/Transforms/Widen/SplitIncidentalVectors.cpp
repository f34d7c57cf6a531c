// Takes a kernel's vectors apart when most of its work is scalar, as in a fractal that ends by
// storing a u8x4. Code with vectors of its own is not widened, which is right only if they do the
// work. Needs: simplified IR.  Leaves, in such a kernel and with `simd`: no vector.

#include "Common/Regions.h"
#include "Common/Words.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Numerics.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {

/// A guess at how often `op` runs, and at what it costs each time.
static uint64_t weightOf(Operation *op) {
  constexpr uint64_t kTripsOfALoop = 8, kCostOfAFunction = 16, kMaxWeight = uint64_t(1) << 30;
  auto math = dyn_cast<kc::MathOp>(op);
  uint64_t weight = math && kc::infoOf(math.getKind()).isExpensive ? kCostOfAFunction : 1;
  for (; op && weight < kMaxWeight; op = op->getParentOp())
    if (isa<scf::ForOp, scf::WhileOp>(op))
      weight *= kTripsOfALoop;
  return weight;
}

LogicalResult splitIncidentalVectors(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Simd))
    return success();
  uint64_t scalarWork = 0;
  uint64_t vectorWork = 0;
  module.walk([&](Operation *op) {
    auto access = dyn_cast<kc::AccessOpInterface>(op);
    if (!access &&
        (op->getNumResults() != 1 || op->getNumOperands() == 0 || op->getNumRegions() != 0))
      return;
    unsigned lanes = laneCount(access ? access.getAccessType() : op->getResult(0).getType());
    if (lanes > 1 && !isa<kc::BuildOp, kc::SplatOp>(op))
      vectorWork += weightOf(op) * lanes;
    else if (isa<kc::MathOp, kc::ConvertOp>(op)) // Integer arithmetic is mostly for addresses.
      scalarWork += weightOf(op);
  });
  if (vectorWork == 0 || scalarWork < vectorWork)
    return success();

  for (kc::AccessOpInterface access : collect<kc::AccessOpInterface>(module))
    if (laneCount(access.getAccessType()) > 1)
      splitIntoLanes(access);
  splitAllVectors(module);
  return simplify(module);
}

} // namespace kernelc
