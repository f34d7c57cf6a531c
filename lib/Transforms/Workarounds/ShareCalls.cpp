// A GPU's driver inlines every call, and a math function in software floats is then thousands of
// operations. Twenty copies can take it minutes to compile, so the calls of a block share one each.
// Needs: vectors scalarized, and constants at the top; built-ins not yet expanded.
// Leaves: one copy of each such function in each stretch of a block that has no barrier.

#include "Common/BarrierDeciders.h"
#include "Common/Regions.h"
#include "Common/SharedCalls.h"
#include "Numerics/Instructions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/IR/Tiles.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

static bool isInSoftware(kc::MathOp op, const Capabilities &capabilities) {
  if (!isMathFunction(op) || op.getKind() == kc::MathKind::ldexp)
    return false;
  bool isWide = op.getType().isF64();
  return (isWide && !capabilities.has(Feature::F64)) ||
         (op.getMode() == kc::Mode::exact &&
          capabilities.has(isWide ? Feature::LooseRoundingF64 : Feature::LooseRoundingF32));
}

/// Whether `op` may go under a condition, with its results passed on in variables.
static bool canBeAStep(Operation *op) {
  auto needsAllThreads = [](Operation *inner) {
    auto load = dyn_cast<kc::LoadOp>(inner);
    return isa<kc::BarrierOp, kc::CollectiveOp>(inner) || hardwareFamilyOf(inner) ||
           (load && load.getUniform());
  };
  return llvm::all_of(op->getResultTypes(), [](Type type) { return type.isIntOrFloat(); }) &&
         !containsIf(op, needsAllThreads);
}

static SetVector<Operation *> callsToShare(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  SetVector<Operation *> calls;
  if (!capabilities.has(Feature::Serial))
    module.walk([&](kc::MathOp op) {
      if (isInSoftware(op, capabilities))
        calls.insert(op);
    });
  return calls;
}

bool hasCallsToShare(ModuleOp module) { return callsToShare(module).size() > 1; }

LogicalResult shareCalls(ModuleOp module) {
  // All that they pass on stays in registers.
  constexpr size_t kMaxCalls = 32;
  SetVector<Operation *> calls = callsToShare(module);
  DenseSet<Operation *> deciders = findBarrierDeciders(module);
  DenseSet<Operation *> done;
  for (Operation *first : calls) {
    if (done.contains(first))
      continue;
    SmallVector<kc::MathOp> run;
    for (Operation *op = first;
         op && run.size() < kMaxCalls && canBeAStep(op) && !deciders.contains(op);
         op = op->getNextNode())
      if (calls.contains(op) && op->getResultTypes() == first->getResultTypes() &&
          done.insert(op).second)
        run.push_back(cast<kc::MathOp>(op));
    if (countRepeats(run) != 0)
      shareInALoop(run);
  }
  return success();
}

} // namespace kernelc
