// Marks what the routine's effects depend on, and sweeps away the rest. Starting from the effects,
// rather than from values with no use, also finds a value that only feeds itself round a loop.

#include "Common/Regions.h"
#include "Simplify.h"
#include "kernelc/Analysis/Uniformity.h"
#include "kernelc/IR/Tiles.h"

using namespace mlir;

namespace kernelc {
namespace {

class DeadCode {
public:
  explicit DeadCode(Operation *routine);

  void sweep(Block &block);

private:
  void keep(Operation *op);
  void keep(Value value) {
    if (liveValues.insert(value).second)
      worklist.push_back(value);
  }
  void follow(Value value);
  void narrow(Operation *op);
  llvm::BitVector deadAmong(ValueRange values) const;

  Operation *routine;
  DenseSet<Operation *> liveOps;
  DenseSet<Value> liveValues;
  Values worklist;
};

/// A store matters unless it is to an allocation that nothing reads.
bool hasEffect(Operation *op, DenseMap<Value, bool> &isRead) {
  if (auto store = dyn_cast<kc::StoreOp>(op)) {
    Value memory = store.getMemory();
    auto [entry, isNew] = isRead.try_emplace(memory);
    if (isNew)
      entry->second =
          !memory.getDefiningOp() || !llvm::all_of(memory.getUsers(), llvm::IsaPred<kc::StoreOp>);
    return entry->second;
  }
  // A wait for products is needed even if their sums are not.
  if (hardwareFamilyOf(op) && mlir::hasEffect<MemoryEffects::Write>(op))
    return true;
  return isa<kc::AtomicOp, kc::BarrierOp, kc::FenceOp, kc::ReportOp, kc::ReturnOp, kc::TileMapOp>(
             op) ||
         (op->getNumResults() == 0 && op->getNumRegions() == 0 && !isPure(op));
}

DeadCode::DeadCode(Operation *routine) : routine(routine) {
  DenseMap<Value, bool> isRead;
  routine->walk([&](Operation *op) {
    if (op != routine && hasEffect(op, isRead))
      keep(op);
  });
  while (!worklist.empty())
    follow(worklist.pop_back_val());
}

void DeadCode::keep(Operation *op) {
  for (; op != routine && liveOps.insert(op).second; op = op->getParentOp()) {
    if (op->getNumRegions() == 0 || isa<scf::ForOp, kc::TileMapOp>(op))
      for (Value operand : op->getOperands().take_front(isa<scf::ForOp>(op) ? 3 : -1))
        keep(operand);
    for (OpOperand *operand : controlOperandsOf(op))
      keep(operand->get());
  }
}

void DeadCode::follow(Value value) {
  auto argument = dyn_cast<BlockArgument>(value);
  Operation *op = argument ? argument.getOwner()->getParentOp() : value.getDefiningOp();
  keep(op);
  if (op == routine || op->getNumRegions() == 0)
    return;
  unsigned number = argument ? argument.getArgNumber() : cast<OpResult>(value).getResultNumber();
  if (auto branch = dyn_cast<scf::IfOp>(op)) {
    keep(branch.thenYield().getOperand(number));
    keep(branch.elseYield().getOperand(number));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    if (argument && number-- == 0)
      return;
    for (Value same : {Value(loop.getInitArgs()[number]), loop.getYieldedValues()[number],
                       Value(loop.getRegionIterArg(number)), Value(loop.getResult(number))})
      keep(same);
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    if (argument && argument.getOwner() == loop.getBeforeBody()) {
      keep(loop.getInits()[number]);
      keep(loop.getYieldOp().getOperand(number));
    } else {
      keep(loop.getConditionOp().getArgs()[number]);
      keep(loop.getAfterArguments()[number]);
      keep(loop.getResult(number));
    }
  }
}

llvm::BitVector DeadCode::deadAmong(ValueRange values) const {
  llvm::BitVector dead;
  for (Value value : values)
    dead.push_back(!liveValues.contains(value));
  return dead;
}

/// Erases the operands that `dead` marks, counting from the last.
void eraseLast(Operation *op, const llvm::BitVector &dead) {
  llvm::BitVector marks(op->getNumOperands() - dead.size());
  for (unsigned index = 0; index < dead.size(); ++index)
    marks.push_back(dead[index]);
  op->eraseOperands(marks);
}

/// Sweeps the regions of an scf operation, and drops the values that it need not pass on.
void DeadCode::narrow(Operation *op) {
  llvm::BitVector deadResults = deadAmong(op->getResults());
  auto whileLoop = dyn_cast<scf::WhileOp>(op);
  llvm::BitVector deadCarried = whileLoop ? deadAmong(whileLoop.getBeforeArguments()) : deadResults;
  if (!isa<scf::IfOp>(op))
    eraseLast(op, deadCarried);
  for (Region &region : op->getRegions())
    for (Block &block : region) {
      Operation *terminator = block.getTerminator();
      eraseLast(terminator, isa<scf::ConditionOp>(terminator) ? deadResults : deadCarried);
      sweep(block);
      Value counter = isa<scf::ForOp>(op) ? block.getArgument(0) : Value();
      block.eraseArguments(
          [&](Value argument) { return !liveValues.contains(argument) && argument != counter; });
    }

  if (deadResults.any()) {
    Values live;
    llvm::copy_if(op->getResults(), std::back_inserter(live),
                  [&](Value result) { return liveValues.contains(result); });
    Operation *rebuilt = rebuild(op, op->getOperands(), ValueRange(live).getTypes());
    for (auto [old, result] : llvm::zip(live, rebuilt->getResults()))
      old.replaceAllUsesWith(result);
    op->erase();
    op = rebuilt;
  }
  auto branch = dyn_cast<scf::IfOp>(op);
  if (branch && op->getNumResults() == 0 && branch.elseBlock() &&
      llvm::hasSingleElement(*branch.elseBlock()))
    branch.elseBlock()->erase();
}

void DeadCode::sweep(Block &block) {
  // Last first, so that a value's uses are gone before it is.
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(llvm::reverse(block)))) {
    if (op->hasTrait<OpTrait::IsTerminator>())
      continue;
    if (!liveOps.contains(op))
      op->erase();
    else if (auto map = dyn_cast<kc::TileMapOp>(op))
      sweep(*map.getBody());
    else if (op->getNumRegions() != 0)
      narrow(op);
  }
}

} // namespace

void removeDeadCode(Operation *routine) { DeadCode(routine).sweep(routine->getRegion(0).front()); }

} // namespace kernelc
