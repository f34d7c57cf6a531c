// In a loop that a producer feeds, the work-items wait for nothing but their own loads, such as
// those of a block's scales. So those start a trip early:
//
//   for i { x = a[f(i)]; … }   =>   next = a[f(first)]; for i { x = next; next = a[f(i + 1)]; … }
//
// Needs: tiles lowered, and simplified so that the elements of a map share their loads.

#include "Common/Regions.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {
namespace {

/// The loads of one loop that depend only on its counter.
class EarlyLoads {
public:
  explicit EarlyLoads(scf::ForOp loop) {
    DenseSet<Value> known = {loop.getInductionVar()};
    auto isKnown = [&](Value value) {
      return known.contains(value) || loop.isDefinedOutsideOfLoop(value);
    };
    for (Operation &op : *loop.getBody()) {
      if (op.getNumRegions() != 0 || !llvm::all_of(op.getOperands(), isKnown))
        continue;
      if (auto load = dyn_cast<kc::LoadOp>(op);
          load && load.getMemory().getType().getSpace() == kc::Space::input)
        loads.push_back(op.getResult(0));
      else if (isMemoryEffectFree(&op) || isa<kc::PinOp>(op))
        known.insert_range(op.getResults());
    }
    DenseSet<Value> needed(loads.begin(), loads.end());
    for (Operation &op : llvm::reverse(*loop.getBody()))
      if (llvm::any_of(op.getResults(), [&](Value result) { return needed.contains(result); })) {
        steps.push_back(&op);
        needed.insert_range(op.getOperands());
      }
  }

  unsigned registers() const {
    unsigned count = 0;
    for (Value load : loads)
      count += llvm::divideCeil(bitWidth(load.getType()), 32);
    return count;
  }

  /// What they give where `value` stands for `counter`.
  Values repeat(Builder &b, Value counter, Value value) const {
    IRMapping mapping;
    mapping.map(counter, value);
    for (Operation *op : llvm::reverse(steps))
      b.clone(*op, mapping);
    return llvm::map_to_vector<4>(loads, [&](Value load) { return mapping.lookup(load); });
  }

  Values loads;

private:
  /// The loads and what they need, last first.
  SmallVector<Operation *> steps;
};

void rotateLoads(scf::ForOp loop) {
  constexpr unsigned kMostRegisters = 16;
  EarlyLoads early(loop);
  if (early.loads.empty() || early.registers() > kMostRegisters)
    return;
  Value counter = loop.getInductionVar();
  Value begin = loop.getLowerBound();
  Value end = loop.getUpperBound();
  Builder b(loop);
  Values first = b.ifElse(
      b.ult(begin, end), [&] { return early.repeat(b, counter, begin); },
      [&] {
        return llvm::map_to_vector<4>(early.loads,
                                      [&](Value load) { return b.zero(load.getType()); });
      });
  Value last = b.sub(end, b.i32(1));
  // Loads that the first products do not need can start while those run.
  Operation *commit = *loop.getOps<kc::WarpgroupCommitOp>().begin();
  bool isHidden = commit->isBeforeInBlock(early.loads.front().getDefiningOp());
  carryThrough(loop, first, [&](Block &body, ValueRange current) {
    b.setInsertionPointToStart(&body);
    if (isHidden)
      b.setInsertionPointAfter(commit);
    // The last trip loads its own again.
    Values next =
        early.repeat(b, counter, b.math(kc::MathKind::min_u, {b.add(counter, b.i32(1)), last}));
    for (auto [load, value] : llvm::zip(early.loads, current))
      replace(load.getDefiningOp(), value);
    return next;
  });
}

} // namespace

LogicalResult loadAhead(ModuleOp module) {
  for (scf::ForOp loop : collect<scf::ForOp>(kernelOf(module)))
    if (!loop.getOps<kc::MbarrierWaitOp>().empty() && !loop.getOps<kc::WarpgroupCommitOp>().empty())
      rotateLoads(loop);
  return success();
}

} // namespace kernelc
