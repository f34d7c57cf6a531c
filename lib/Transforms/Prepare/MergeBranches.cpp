// Moves out of a branch what both of its arms do.
//   if c { y[i] = a } else { y[i] = b }   =>   y[i] = if c { a } else { b }
// Widened, the first form is two masked stores, and the second one whole vector.
// Needs: simplified IR.  Leaves: simplified IR.

#include "Common/Regions.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/Transforms/Lowering.h"
#include "kernelc/Transforms/Passes.h"

using namespace mlir;

namespace kernelc {

static bool hoistCommonValues(scf::IfOp branch) {
  // The search is quadratic, and a long arm gains little.
  constexpr unsigned kMaxOperations = 128;
  if (!llvm::hasNItemsOrLess(*branch.elseBlock(), kMaxOperations))
    return false;
  bool changed = false;
  for (Operation &op : llvm::make_early_inc_range(*branch.thenBlock())) {
    if (!canSpeculate(&op) && !isReadOnlyLoad(&op))
      continue;
    // Equal operands in both arms come from outside them.
    auto twin = llvm::find_if(*branch.elseBlock(), [&](Operation &other) {
      return OperationEquivalence::isEquivalentTo(&op, &other,
                                                  OperationEquivalence::IgnoreLocations);
    });
    if (twin == branch.elseBlock()->end())
      continue;
    op.moveBefore(branch);
    replace(&*twin, op.getResults());
    changed = true;
  }
  return changed;
}

static kc::StoreOp lastStoreOf(Block &block) {
  for (Operation &op : llvm::reverse(block.without_terminator()))
    if (!canSpeculate(&op) && !isReadOnlyLoad(&op))
      return dyn_cast<kc::StoreOp>(op);
  return {};
}

/// Returns the branch that takes the place of `branch`, or null if the arms end differently.
static scf::IfOp sinkCommonStore(scf::IfOp branch) {
  kc::StoreOp first = lastStoreOf(*branch.thenBlock());
  kc::StoreOp second = lastStoreOf(*branch.elseBlock());
  if (!first || !second || first.getAccessType() != second.getAccessType() ||
      first.getProperties() != second.getProperties() ||
      !llvm::equal(first->getOperands().drop_front(), second->getOperands().drop_front()))
    return {};
  Operation *merged = carryThrough(branch, first.getValue(), [&](Block &block, ValueRange) {
    return Values{(first->getBlock() == &block ? first : second).getValue()};
  });
  second.erase();
  first->moveAfter(merged);
  first.getValueMutable().assign(merged->getResults().back());
  return cast<scf::IfOp>(merged);
}

/// `if c { load } else { 0 }` is a load with a guard, which needs no branch once it is widened.
static bool becomeGuard(scf::IfOp branch) {
  if (branch.getNumResults() != 1 || !llvm::hasSingleElement(*branch.elseBlock()) ||
      !llvm::hasNItems(*branch.thenBlock(), 2))
    return false;
  auto load = dyn_cast<kc::LoadOp>(branch.thenBlock()->front());
  Attribute otherwise;
  if (!load || branch.thenYield().getOperand(0) != load ||
      !matchPattern(branch.elseYield().getOperand(0), m_Constant(&otherwise)) ||
      !llvm::all_of(lanesOf(otherwise), [](const APInt &lane) { return lane.isZero(); }))
    return false;
  load->moveBefore(branch);
  load.getGuardMutable().assign(Builder(load).both(branch.getCondition(), load.getGuard()));
  replace(branch, load.getResult());
  return true;
}

LogicalResult mergeBranches(ModuleOp module) {
  bool changed = false;
  for (scf::IfOp branch : collect<scf::IfOp>(module)) {
    if (!branch.elseBlock())
      continue;
    changed |= hoistCommonValues(branch);
    while (scf::IfOp merged = sinkCommonStore(branch)) {
      branch = merged;
      changed = true;
    }
    changed |= becomeGuard(branch);
  }
  return changed ? simplify(module) : success();
}

} // namespace kernelc
