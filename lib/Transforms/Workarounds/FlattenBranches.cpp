// Shader compilers limit how deeply blocks nest, and a long `else if` chain passes that limit. So
// branches that nest too deeply follow one another, each under the conjunction of its conditions.
//   if a { X; if b { Y } else { Z } }   =>   if a { X }; if a & b { Y }; if a & !b { Z }
// A value from a piece that did not run is zero, and reaches nothing that does run.
// Needs: a limit on nesting, or it does nothing.  Leaves: only loops nested past the limit.

#include "kernelc/IR/Builder.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {
namespace {

/// How many regions lie inside one another in `op`, its own included.
unsigned heightOf(Operation *op) {
  unsigned height = 0;
  for (Region &region : op->getRegions())
    for (Operation &inner : region.getOps())
      height = std::max(height, heightOf(&inner));
  return op->getNumRegions() == 0 ? 0 : height + 1;
}

/// Moves `piece` under a new branch on `condition`, at the builder's position.
void guardPiece(Builder &builder, Value condition, ArrayRef<Operation *> piece) {
  if (piece.empty())
    return;
  Block *source = piece.front()->getBlock();
  auto isOutside = [&](Operation *user) {
    return piece.back()->isBeforeInBlock(source->findAncestorOpInBlock(*user));
  };
  Values needed;
  for (Operation *op : piece)
    for (Value result : op->getResults())
      if (llvm::any_of(result.getUsers(), isOutside))
        needed.push_back(result);

  auto branch = builder.make<scf::IfOp>(ValueRange(needed).getTypes(), condition,
                                        /*addThenBlock=*/true, /*addElseBlock=*/true);
  OpBuilder::InsertionGuard restore(builder);
  for (Operation *op : piece)
    op->moveBefore(branch.thenBlock(), branch.thenBlock()->end());
  builder.setInsertionPointToEnd(branch.thenBlock());
  builder.make<scf::YieldOp>(needed);
  builder.setInsertionPointToEnd(branch.elseBlock());
  builder.make<scf::YieldOp>(
      llvm::map_to_vector(needed, [&](Value value) { return builder.zero(value.getType()); }));
  for (auto [inside, outside] : llvm::zip_equal(needed, branch.getResults()))
    inside.replaceUsesWithIf(outside,
                             [&](OpOperand &use) { return !branch->isAncestor(use.getOwner()); });
}

/// Replaces `op` with pieces at the builder's position. `enclosing` may be null for "true".
void flatten(Builder &builder, scf::IfOp op, Value enclosing) {
  for (Region &region : op->getRegions()) {
    if (region.empty())
      continue;
    Value taken =
        &region == &op.getThenRegion() ? op.getCondition() : builder.bitNot(op.getCondition());
    taken = builder.both(enclosing, taken);
    SmallVector<Operation *> piece;
    for (Operation &inner : llvm::make_early_inc_range(region.front().without_terminator())) {
      if (isa<arith::ConstantOp, kc::TableOp>(inner)) {
        inner.moveBefore(builder.getInsertionBlock(), builder.getInsertionPoint());
      } else if (auto nested = dyn_cast<scf::IfOp>(inner)) {
        guardPiece(builder, taken, std::exchange(piece, {}));
        flatten(builder, nested, taken);
      } else {
        piece.push_back(&inner);
      }
    }
    guardPiece(builder, taken, piece);
  }
  for (auto [index, result] : llvm::enumerate(op.getResults()))
    result.replaceAllUsesWith(builder.select(op.getCondition(), op.thenYield().getOperand(index),
                                             op.elseYield().getOperand(index)));
  op.erase();
}

/// Flattens the branches under `parent` that reach more than `room` deep.
void flattenWithin(Operation *parent, unsigned room) {
  for (Region &region : parent->getRegions()) {
    for (auto branch : llvm::make_early_inc_range(region.getOps<scf::IfOp>())) {
      if (heightOf(branch) > room) {
        Builder builder(branch);
        flatten(builder, branch, nullptr);
      }
    }
    // What is still too deep has a loop in it.
    for (Operation &op : region.getOps())
      if (room > 0 && heightOf(&op) > room)
        flattenWithin(&op, room - 1);
  }
}

} // namespace

LogicalResult flattenBranches(ModuleOp module) {
  unsigned limit = capabilitiesOf(module).limits.nesting;
  for (Operation &function : module.getOps())
    if (limit != 0 && heightOf(&function) > limit)
      flattenWithin(&function, limit - 1);
  return success();
}

} // namespace kernelc
