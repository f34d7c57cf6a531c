// SwiftShader, which runs a browser's shaders where there is no GPU, follows every shortest path
// through a loop. So each fork in one, such as an `if` with an `else`, can double its compile time.
// An `if` alone has just one such path, so where some loop has many forks, the module gets none.
//   if c { a } else { b }   =>   if c { a }; if !c { b }
// The IR cannot say that without an `else` that yields, so this pass marks and the printer spells.
// Needs: `costly-else`, or it does nothing; no later pass that makes branches.
// Leaves: `kc.no_else` on branches, and with `branching-select`, `kc.branchless` on selects.

#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

static constexpr unsigned kManyForks = 12;

static bool hasPrintedElse(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  // An arm that only gives constants is not printed.
  return branch && branch.elseBlock() &&
         (!llvm::hasSingleElement(*branch.elseBlock()) ||
          !llvm::all_of(branch.elseYield().getOperands(),
                        [](Value value) { return matchPattern(value, m_Constant()); }));
}

/// The forks in `root` once calls are inlined, counting no further than `limit`.
static unsigned countForks(Operation *root, bool countsSelects, unsigned limit) {
  unsigned found = 0;
  root->walk([&](Operation *op) {
    if (auto call = dyn_cast<kc::CallOp>(op))
      found += countForks(SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr()),
                          countsSelects, limit - found);
    if (hasPrintedElse(op) || (countsSelects && isa<arith::SelectOp>(op)))
      ++found;
    return found < limit ? WalkResult::advance() : WalkResult::interrupt();
  });
  return found;
}

LogicalResult avoidForks(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  if (!capabilities.has(Feature::CostlyElse))
    return success();
  bool selectsFork = capabilities.has(Feature::BranchingSelect);
  WalkResult search = module.walk([&](Operation *op) {
    bool hasMany =
        isa<scf::ForOp, scf::WhileOp>(op) && countForks(op, selectsFork, kManyForks) == kManyForks;
    return hasMany ? WalkResult::interrupt() : WalkResult::advance();
  });
  if (!search.wasInterrupted())
    return success();

  UnitAttr mark = UnitAttr::get(module.getContext());
  module.walk([&](Operation *op) {
    if (auto branch = dyn_cast<scf::IfOp>(op); branch && branch.elseBlock())
      op->setAttr(kNoElseAttr, mark);
    if (selectsFork && isa<arith::SelectOp>(op))
      op->setAttr(kBranchlessAttr, mark);
  });
  return success();
}

} // namespace kernelc
