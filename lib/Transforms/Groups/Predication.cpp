#include "Predication.h"

#include "Common/Regions.h"

using namespace mlir;

namespace kernelc {

Values zerosLike(Builder &b, TypeRange types) {
  return llvm::map_to_vector<4>(types, [&](Type type) { return b.zero(type); });
}

void Predication::predicate(Block &block, Value active) const {
  auto stopAtWanted = [&](Operation *op) {
    return isWanted(op) ? WalkResult::interrupt() : WalkResult::advance();
  };
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block.without_terminator()))) {
    if (canSpeculate(op) || isWanted(op))
      continue;
    if (op->walk(stopAtWanted).wasInterrupted()) {
      flatten(op, active);
    } else if (active) {
      Builder b(op);
      replace(op, b.ifElse(
                      active, [&] { return Values(b.clone(*op)->getResults()); },
                      [&] { return zerosLike(b, op->getResultTypes()); }));
    }
  }
}

static void flattenBranch(const Predication &predication, scf::IfOp branch, Value active) {
  Builder b(branch);
  Value condition = branch.getCondition();
  predication.predicate(*branch.thenBlock(), b.both(active, condition));
  Values results = spliceBefore(branch, *branch.thenBlock());
  if (branch.elseBlock()) {
    predication.predicate(*branch.elseBlock(), b.both(active, b.bitNot(condition)));
    for (auto [result, other] : llvm::zip(results, spliceBefore(branch, *branch.elseBlock())))
      result = b.select(condition, result, other);
  }
  replace(branch, results);
}

void Predication::flatten(Operation *op, Value active) const {
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return flattenBranch(*this, branch, active);
  auto counted = dyn_cast<scf::ForOp>(op);
  if (counted && constantOf(counted.getLowerBound()) && constantOf(counted.getUpperBound()))
    return predicate(*counted.getBody(), active);
  flattenLoop(*this, counted ? toWhileLoop(counted) : cast<scf::WhileOp>(op), active);
}

} // namespace kernelc
