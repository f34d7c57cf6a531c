// Gives a GPU one branch for the bounds checks of several loads, each of which would otherwise need
// a branch of its own and a zero to fall back on. The loads are then also in flight together.
//   x[i] if a; x[j] if b; x[k] if c   =>   if a && b && c { x[i]; x[j]; x[k] } else { as before }
// Needs: simplified IR.  Leaves: the same loads, some of them earlier.

#include "FastPath.h"
#include "InnerLoops.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

using Loads = SmallVector<kc::LoadOp>;

static bool isChecked(kc::LoadOp load) {
  auto check = load.getGuard() ? load.getGuard().getDefiningOp<arith::CmpIOp>() : nullptr;
  return check && check.getLhs().getType().isInteger(32) &&
         check.getPredicate() == arith::CmpIPredicate::ult &&
         load.getMemory().getType().getSpace() == kc::Space::input &&
         bitWidth(load.getType()) <= 64;
}

/// All go where the first is. A loop of one iteration around them lets a fast path be made.
static void merge(const Loads &loads) {
  constexpr size_t kMinLoads = 3;
  if (loads.size() < kMinLoads)
    return;
  Builder b(loads.front());
  auto copyLoads = [&](auto &&from) {
    return llvm::map_to_vector<4>(
        from, [&](kc::LoadOp load) -> Value { return b.clone(*load)->getResult(0); });
  };
  Value zero = b.i32(0);
  b.forRange(zero, b.i32(1), {}, [&](Value, ValueRange) {
    copyLoads(loads);
    return Values();
  });
  auto once = cast<scf::ForOp>(b.getInsertionPoint()->getPrevNode());
  FastPath fast = makeFastPath(b, once, {zero, zero});
  Values results = b.ifElse(
      fast.condition, [&] { return copyLoads(fast.loop.getOps<kc::LoadOp>()); },
      [&] { return copyLoads(loads); });
  once.erase();
  fast.loop.erase();
  for (auto [load, result] : llvm::zip(loads, results))
    replace(load, result);
}

static void visit(Block &block) {
  // Each load takes its registers early.
  constexpr unsigned kMaxRegisters = 16;
  // Bounds the search for what a load's address needs.
  constexpr unsigned kMaxDistance = 256;
  SmallVector<Loads> batches(1);
  unsigned registers = 0, distance = 0;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    ++distance;
    if (op->getNumRegions() != 0 || isa<kc::BarrierOp, kc::CollectiveOp>(op))
      distance = kMaxDistance;
    auto load = dyn_cast<kc::LoadOp>(op);
    if (!load || !isChecked(load))
      continue;
    unsigned own = llvm::divideCeil(bitWidth(load.getType()), 32);
    Loads &open = batches.back();
    if (!open.empty() && distance < kMaxDistance && registers + own <= kMaxRegisters &&
        llvm::all_of(
            load->getOperands(), [&](Value v) { return makeAvailable(v, open.front()); })) {
      open.push_back(load);
      registers += own;
      continue;
    }
    batches.push_back({load});
    registers = own;
    distance = 0;
  }
  for (const Loads &loads : batches)
    merge(loads);
}

LogicalResult mergeChecks(ModuleOp module) {
  if (!isForPlainThreads(module))
    return success();
  SmallVector<Block *> blocks;
  kernelOf(module).walk<WalkOrder::PreOrder>([&](Block *block) {
    if (isCold(block->getParentOp()))
      return WalkResult::skip();
    blocks.push_back(block);
    return WalkResult::advance();
  });
  for (Block *block : blocks)
    visit(*block);
  return success();
}

} // namespace kernelc
