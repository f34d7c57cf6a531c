#include "Hoister.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc {

bool Hoister::isAvailable(Value value) const {
  Operation *beside = value.getParentBlock()->findAncestorOpInBlock(*scope);
  return beside && (isa<BlockArgument>(value) || value.getDefiningOp()->isBeforeInBlock(beside));
}

bool Hoister::isInvariant(Value value, unsigned depth) {
  constexpr unsigned kMaxDepth = 64;
  if (auto found = invariant.find(value); found != invariant.end())
    return found->second;
  bool holds = isAvailable(value);
  if (Operation *op = value.getDefiningOp(); !holds && op && depth < kMaxDepth) {
    // A load with no check of its own may rely on a condition around it.
    auto load = dyn_cast<kc::LoadOp>(op);
    bool isSafe = load ? isReadOnlyLoad(load) && load.getGuard() && load->getParentOp() == scope
                       : canSpeculate(op);
    holds = isSafe && llvm::all_of(op->getOperands(),
                                   [&](Value operand) { return isInvariant(operand, depth + 1); });
  }
  return invariant[value] = holds;
}

Value Hoister::hoist(Value value) {
  if (Value copy = copies.lookup(value))
    return copy;
  if (isAvailable(value))
    return value;
  Operation *op = value.getDefiningOp();
  Values operands = llvm::map_to_vector<4>(op->getOperands(), [&](Value v) { return hoist(v); });
  Operation *copy = OpBuilder(scope).clone(*op);
  copy->setOperands(operands);
  return copies[value] = copy->getResult(0);
}

} // namespace kernelc
