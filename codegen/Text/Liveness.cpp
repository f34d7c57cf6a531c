#include "Liveness.h"

#include "kernelc/IR/Hardware.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc::shader {

bool hasEffect(Operation *op) {
  if (auto load = dyn_cast<kc::LoadOp>(op))
    return load.getUniform();
  return isa<kc::StoreOp, kc::AtomicOp, kc::BarrierOp, kc::FenceOp, kc::CollectiveOp,
             kc::FragmentStoreOp>(op);
}

Liveness::Liveness(Operation *function) {
  function->walk([&](Block *block) {
    Position position;
    for (Operation &op : *block) {
      positions[&op] = position;
      position.regions += op.getNumRegions();
      // A barrier that closes its arm is printed after everything else in it.
      position.effects += hasEffect(&op) && !op.hasAttr(kClosesArmAttr) ? 1 : 0;
    }
  });
}

bool Liveness::canMoveToUse(Operation *op, bool readsMemory) const {
  if (!op->hasOneUse())
    return false;
  OpOperand &use = *op->use_begin();
  Operation *user = use.getOwner();
  if (user->getBlock() != op->getBlock())
    return false;
  // A loop's bound is evaluated on every trip.
  if (auto loop = dyn_cast<scf::ForOp>(user); loop && &use == &loop.getUpperBoundMutable())
    return false;
  Position from = positions.lookup(op);
  Position to = positions.lookup(user);
  return from.regions == to.regions && (!readsMemory || from.effects == to.effects);
}

bool Liveness::diesIn(Value value, Operation *op) {
  for (;; op = op->getParentOp()) {
    for (Operation *user : value.getUsers()) {
      Operation *sibling = op->getBlock()->findAncestorOpInBlock(*user);
      if (sibling && op->isBeforeInBlock(sibling))
        return false;
    }
    if (op->getBlock() == value.getParentBlock())
      return true;
    if (!isa<scf::IfOp>(op->getParentOp()))
      return false;
  }
}

} // namespace kernelc::shader
