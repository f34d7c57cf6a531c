// Refuses what a vertex shader cannot do, in the user's terms.
// Needs: the front end's IR.  Leaves: it unchanged.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Refusal.h"
#include "kernelc/Transforms/Raster.h"

using namespace mlir;

namespace kernelc {

static StringRef missingFeatureOf(kc::AtomicOp atomic) {
  using Kind = kc::AtomicKind;
  if (!llvm::is_contained({Kind::add, Kind::sub, Kind::addf}, atomic.getKind()) ||
      laneBits(atomic.getType()) != 32)
    return "atomics other than 32-bit atomic_add and atomic_sub";
  return atomic->use_empty() ? "" : "way to get the old value of an atomic";
}

static StringRef missingFeatureOf(Operation *op) {
  return llvm::TypeSwitch<Operation *, StringRef>(op)
      .Case([](kc::AllocOp alloc) {
        return alloc.getType().getSpace() == kc::Space::shared ? "shared memory" : "";
      })
      .Case([](kc::MatrixOp) { return "tiles"; })
      .Case([](kc::BarrierOp) { return "barriers"; })
      .Case([](kc::FenceOp) { return "fence()"; })
      .Case([](kc::SetGridOp) { return "way to read a grid from a buffer"; })
      .Case([](kc::CollectiveOp) { return "group or subgroup operations"; })
      .Case([](kc::ReportOp) { return "print or assert"; })
      .Case([](kc::AtomicOp atomic) { return missingFeatureOf(atomic); })
      .Default([](Operation *) { return ""; });
}

LogicalResult checkRaster(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Raster))
    return success();
  llvm::StringSet<> reported;
  module.walk([&](Operation *op) {
    StringRef feature = missingFeatureOf(op);
    if (!feature.empty() && reported.insert(feature).second)
      emitRefusal(op->getLoc(), "this device has no ")
          << feature << "; use cuda, vulkan, opencl, " << (isa<kc::FenceOp>(op) ? "" : "webgpu, ")
          << "cpu or wasm";
  });
  return success(reported.empty());
}

} // namespace kernelc
