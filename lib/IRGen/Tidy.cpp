// Generation makes a constant at each use, and flags that nothing may read. One backward walk
// removes them, which costs less here than in each pass that follows, and keeps `--emit ir`
// readable.

#include "Functions.h"

namespace kernelc::irgen {
namespace {

namespace scf = mlir::scf;
using mlir::Operation;
using mlir::arith::ConstantOp;

bool isEmpty(mlir::Block *block) { return !block || llvm::hasSingleElement(*block); }

scf::IfOp dropUnusedResults(scf::IfOp branch) {
  llvm::BitVector unused(branch.getNumResults());
  Values used;
  for (mlir::OpResult result : branch.getResults()) {
    if (result.use_empty())
      unused.set(result.getResultNumber());
    else
      used.push_back(result);
  }
  if (unused.none())
    return branch;
  branch.thenYield()->eraseOperands(unused);
  branch.elseYield()->eraseOperands(unused);
  auto smaller = Builder(branch).make<scf::IfOp>(mlir::ValueRange(used).getTypes(),
                                                 branch.getCondition(), /*addThenBlock=*/false,
                                                 /*addElseBlock=*/false);
  smaller->moveAfter(branch);
  smaller.getThenRegion().takeBody(branch.getThenRegion());
  smaller.getElseRegion().takeBody(branch.getElseRegion());
  for (auto [old, result] : llvm::zip(used, smaller.getResults()))
    old.replaceAllUsesWith(result);
  branch.erase();
  return smaller;
}

/// Leaves an scf.if without results no empty arm.
void dropEmptyArms(scf::IfOp branch) {
  if (branch.getNumResults() != 0)
    return;
  if (isEmpty(branch.thenBlock()) && isEmpty(branch.elseBlock()))
    return branch.erase();
  if (isEmpty(branch.thenBlock())) {
    Builder builder(branch);
    Value condition = branch.getCondition();
    auto compare = condition.getDefiningOp<mlir::arith::CmpIOp>();
    if (compare && compare->hasOneUse())
      compare.setPredicate(mlir::arith::invertPredicate(compare.getPredicate()));
    else
      branch.getConditionMutable().assign(builder.bitNot(condition));
    branch.getThenRegion().takeBody(branch.getElseRegion());
  } else if (branch.elseBlock() && isEmpty(branch.elseBlock())) {
    branch.elseBlock()->erase();
  }
}

void sweep(mlir::Block &block) {
  for (Operation *op = block.empty() ? nullptr : &block.back(); op;) {
    Operation *previous = op->getPrevNode();
    if (auto branch = llvm::dyn_cast<scf::IfOp>(op))
      op = dropUnusedResults(branch);
    for (mlir::Region &region : op->getRegions())
      for (mlir::Block &inner : region)
        sweep(inner);
    if (auto branch = llvm::dyn_cast<scf::IfOp>(op))
      dropEmptyArms(branch);
    else if (op->getNumResults() == 1 && op->use_empty() && op->getNumRegions() == 0 &&
             (llvm::isa<kc::AllocOp, kc::MatrixOp>(op) || mlir::isPure(op)))
      op->erase();
    op = previous;
  }
}

} // namespace

void tidy(mlir::Block &body) {
  sweep(body);
  llvm::MapVector<mlir::Attribute, ConstantOp> constants;
  body.walk([&](ConstantOp constant) {
    auto [first, isNew] = constants.try_emplace(constant.getValue(), constant);
    if (isNew)
      return;
    constant.replaceAllUsesWith(first->second.getResult());
    constant.erase();
  });
  for (auto &[value, constant] : llvm::reverse(constants))
    constant->moveBefore(&body, body.begin());
}

} // namespace kernelc::irgen
