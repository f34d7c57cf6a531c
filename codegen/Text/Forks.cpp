#include "Forks.h"

#include "kernelc/IR/Builder.h"

using namespace mlir;

namespace kernelc::shader {
namespace {

bool hasPrintedElse(Operation *op) {
  auto branch = dyn_cast<scf::IfOp>(op);
  // An arm that only gives constants is not printed.
  return branch && branch.elseBlock() &&
         (!llvm::hasSingleElement(*branch.elseBlock()) ||
          !llvm::all_of(branch.elseYield().getOperands(),
                        [](Value value) { return matchPattern(value, m_Constant()); }));
}

/// The forks in `root` once calls are inlined, counting no further than `limit`.
unsigned count(Forks forks, Operation *root, unsigned limit) {
  unsigned found = 0;
  root->walk([&](Operation *op) {
    if (auto call = dyn_cast<kc::CallOp>(op))
      found += count(forks, SymbolTable::lookupNearestSymbolFrom(call, call.getCalleeAttr()),
                     limit - found);
    if (hasPrintedElse(op) || (forks == Forks::ElsesAndSelects && isa<arith::SelectOp>(op)))
      ++found;
    return found < limit ? WalkResult::advance() : WalkResult::interrupt();
  });
  return found;
}

} // namespace

bool hasLoopWithMany(Forks forks, ModuleOp module) {
  constexpr unsigned kMany = 12;
  auto check = [&](Operation *op) {
    return isa<scf::ForOp, scf::WhileOp>(op) && count(forks, op, kMany) == kMany
               ? WalkResult::interrupt()
               : WalkResult::advance();
  };
  return module.walk(check).wasInterrupted();
}

} // namespace kernelc::shader
