// Takes barriers out of branches, for a driver that miscompiles one that a group can go around.
//   if c { a; barrier; b }      =>   if c { a }; barrier; if c { b }
//   while c { a; barrier }      =>   do { go = c; if go { a }; barrier } while go
// The whole group agrees on these conditions, so the barriers that it gains only make it wait.
// Needs: every barrier made.  Leaves: with `straight-barriers`, no path that misses a barrier.

#include "Common/Regions.h"
#include "Groups/Predication.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

/// The new loop also carries the results, since it runs the body once more after the last test.
static void rotateLoop(const Predication &predication, scf::WhileOp loop, Value active) {
  Builder b(loop);
  auto copy = [&](Block &block, ValueRange arguments, Value condition) {
    predication.predicate(block, condition);
    IRMapping mapping;
    mapping.map(block.getArguments(), arguments);
    for (Operation &op : block.without_terminator())
      b.clone(op, mapping);
    return llvm::map_to_vector<4>(block.getTerminator()->getOperands(),
                                  [&](Value value) { return mapping.lookupOrDefault(value); });
  };
  Values initial = loop.getInits();
  initial.append(zerosLike(b, loop.getResultTypes()));
  Values last = b.doWhile(initial, [&](ValueRange carried) {
    Values tested = copy(*loop.getBeforeBody(), carried.drop_back(loop.getNumResults()), active);
    ValueRange passed = ValueRange(tested).drop_front();
    Values next = {b.both(active, tested.front())};
    next.append(copy(*loop.getAfterBody(), passed, next.front()));
    llvm::append_range(next, passed);
    return next;
  });
  replace(loop, ValueRange(last).take_back(loop.getNumResults()));
}

LogicalResult flattenBarriers(ModuleOp module) {
  if (capabilitiesOf(module).has(Feature::StraightBarriers))
    Predication{[](Operation *op) { return isa<kc::BarrierOp>(op); }, rotateLoop}.predicate(
        kernelOf(module).getRegion().front(), Value());
  return success();
}

} // namespace kernelc
