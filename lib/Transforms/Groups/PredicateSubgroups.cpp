// Keeps a group together around subgroup operations that will be emulated with barriers.
//   if c { a; sum(x) }      =>   if c { a }; sum(x)
//   while c { sum(x) }      =>   while group_any(alive &= c) { sum(x) }
// A subgroup that should not be there takes part, does nothing else, and ignores what it gets.
// Needs: uniformity checked.  Leaves: every collective reached by the whole group.

#include "Common/Regions.h"
#include "Groups.h"
#include "Predication.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

/// The loop also carries whether this subgroup is still in it, and the results that it left with.
static void flattenLoop(const Predication &predication, scf::WhileOp loop, Value active) {
  Builder b(loop);
  unsigned count = loop.getNumResults();
  Values initial = zerosLike(b, loop.getResultTypes());
  initial.push_back(active ? active : b.boolean(true));
  Operation *rebuilt = carryThrough(loop, initial, [&](Block &block, ValueRange entering) {
    Values leaving = entering;
    Value &alive = leaving.back();
    predication.predicate(block, alive);
    if (auto exit = dyn_cast<scf::ConditionOp>(block.getTerminator())) {
      b.setInsertionPoint(exit);
      for (auto [kept, latest] : llvm::zip(leaving, exit.getArgs()))
        kept = b.select(alive, latest, kept);
      alive = b.bitAnd(alive, exit.getCondition());
      exit.getConditionMutable().assign(b.make<kc::CollectiveOp>(
          alive.getType(), kc::Scope::group, kc::CollectiveKind::any, alive, Value()));
    }
    return leaving;
  });
  for (unsigned index = 0; index < count; ++index)
    rebuilt->getResult(index).replaceAllUsesWith(rebuilt->getResult(count + index));
}

LogicalResult predicateSubgroups(ModuleOp module) {
  kc::KernelOp kernel = kernelOf(module);
  if (!contains<kc::CollectiveOp>(kernel) || usesHardwareSubgroups(module))
    return success();
  Uniformity uniformity(kernel);
  SmallVector<Operation *> outermost;
  kernel.walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (uniformity.ofControl(op) == Agreement::Group)
      return WalkResult::advance();
    if (contains<kc::CollectiveOp>(op))
      outermost.push_back(op);
    return WalkResult::skip();
  });
  Predication predication{[](Operation *op) { return isa<kc::CollectiveOp>(op); }, flattenLoop};
  for (Operation *op : outermost) {
    emitRemark(op->getLoc(), "the whole group runs through this code, because its subgroup "
                             "operations are emulated with barriers");
    predication.flatten(op, Value());
  }
  return success();
}

} // namespace kernelc
