#include "BarrierDeciders.h"

#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/ModuleInfo.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace kernelc {

DenseSet<Operation *> findBarrierDeciders(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::ProvesUniformity))
    return {};
  DenseMap<Value, Values> sources;
  SetVector<Value> deciding;
  auto addControl = [&](Operation *op) {
    for (; op; op = op->getParentOp())
      if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
        for (OpOperand *operand : controlOperandsOf(op))
          deciding.insert(operand->get());
  };
  module.walk([&](Operation *op) {
    auto load = dyn_cast<kc::LoadOp>(op);
    if (isa<scf::IfOp, scf::ForOp, scf::WhileOp>(op))
      forEachFlow(op, [&](Value from, Value to) { sources[to].push_back(from); });
    else if (isa<kc::BarrierOp>(op) || (load && load.getUniform()))
      addControl(op);
  });
  DenseSet<Operation *> deciders;
  for (size_t next = 0; next < deciding.size(); ++next) {
    Value value = deciding[next];
    deciding.insert_range(sources.lookup(value));
    Operation *op = value.getDefiningOp();
    addControl(op ? op : value.getParentRegion()->getParentOp());
    if (op && deciders.insert(op).second && op->getNumRegions() == 0)
      deciding.insert_range(op->getOperands());
  }
  return deciders;
}

} // namespace kernelc
