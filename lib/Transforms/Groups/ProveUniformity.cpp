// Passes each condition around a barrier through a uniform load, where the driver has a uniformity
// analysis of its own that would not believe ours.
// Needs: work-items mapped.  Leaves: only barriers that such an analysis accepts.

#include "Common/Regions.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

LogicalResult proveUniformity(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  if (!contains<kc::BarrierOp>(kernel) || !capabilitiesOf(module).has(Feature::ProvesUniformity))
    return success();
  Uniformity uniformity(kernel, Uniformity::Rules::ShadingLanguage);
  llvm::SetVector<OpOperand *> doubted;
  kernel.walk([&](kc::BarrierOp barrier) {
    for (Operation *op = barrier->getParentOp(); op != kernel; op = op->getParentOp())
      for (OpOperand *operand : controlOperandsOf(op))
        if (uniformity.of(operand->get()) != Agreement::Group)
          doubted.insert(operand);
  });

  Value slot;
  for (OpOperand *operand : doubted) {
    Builder b(operand->getOwner());
    if (!slot)
      slot = b.alloc(kc::Space::shared, 4, "agreed");
    Value value = operand->get();
    Address first{slot};
    first.guard = b.eq(b.id(kc::IdKind::hw_thread), b.i32(0));
    b.store(b.resize(value, b.getI32Type()), first);
    Value agreed = b.load(b.getI32Type(), {slot});
    agreed.getDefiningOp<kc::LoadOp>().setUniform(true);
    operand->set(value.getType().isInteger(1) ? b.ne(agreed, b.i32(0)) : agreed);
  }
  return success();
}

} // namespace kernelc
