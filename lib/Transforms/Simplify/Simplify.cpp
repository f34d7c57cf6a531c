// Folds operations, merges equal ones, resolves known branches and removes dead code.
// Needs: nothing.  Leaves: constants and ids at the top of each routine, once each.
//
// Upstream's canonicaliser would bring in operations that our targets lack, and revisits operations
// until nothing changes. One walk in program order does nearly as well, in linear time.

#include "Simplify.h"

#include "Common/Regions.h"
#include "Common/SameComputation.h"
#include "kernelc/IR/Loops.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Passes.h"

#include "llvm/ADT/ScopedHashTable.h"

using namespace mlir;

namespace kernelc {
namespace {

class Simplifier {
public:
  explicit Simplifier(Block &body) : body(body) {}
  ~Simplifier() {
    for (Operation *op : removed)
      op->destroy();
  }

  /// Returns whether another run might find more.
  bool run() {
    start = Builder::atStartOf(&body).boolean(false).getDefiningOp();
    visit(body, {}, false);
    start->erase();
    return changedLoop;
  }

private:
  using Computations = llvm::ScopedHashTable<Operation *, Operation *, SameComputation>;

  void visit(Block &block, Value condition, bool holds);
  bool rewrite(Operation *op);
  bool fold(Operation *op);
  bool rewriteAccess(kc::AccessOpInterface access);
  bool rewriteBranch(scf::IfOp branch);
  bool rewriteLoop(scf::ForOp loop);
  bool rewriteLoop(scf::WhileOp loop);
  void visitRegions(Operation *op);
  bool merge(Operation *op);
  Value constant(Type type, uint64_t bits);
  bool replaceWith(Operation *op, ValueRange values);

  Block &body;
  ValueFacts facts;
  Computations computations;
  /// Operations with no operand gather at the top of the routine, before `start`.
  DenseSet<Operation *, SameComputation> leaves;
  Operation *start = nullptr;
  /// The conditions of the enclosing branches.
  llvm::ScopedHashTable<Value, bool> conditions;
  /// Kept until the end, so that no new value gets the address of one that `facts` knows.
  SmallVector<Operation *> removed;
  bool changedLoop = false;
};

bool Simplifier::replaceWith(Operation *op, ValueRange values) {
  for (auto [result, value] : llvm::zip(op->getResults(), Values(values)))
    if (nameOf(value).empty() && !nameOf(result).empty() && value.getDefiningOp() &&
        value.getDefiningOp()->getNumResults() == 1 && !value.getDefiningOp<arith::ConstantOp>())
      setName(value, nameOf(result));
  op->replaceAllUsesWith(values);
  op->dropAllReferences();
  op->remove();
  removed.push_back(op);
  return true;
}

Value Simplifier::constant(Type type, uint64_t bits) {
  Operation *op = Builder(start).constant(type, bits).getDefiningOp();
  auto [found, isNew] = leaves.insert(op);
  if (!isNew)
    op->erase();
  return (*found)->getResult(0);
}

bool Simplifier::fold(Operation *op) {
  SmallVector<OpFoldResult> folded;
  // A fold in place may enable another.
  for (unsigned attempt = 0; attempt < 8 && folded.empty(); ++attempt)
    if (failed(op->fold(folded)))
      return false;
  if (folded.empty())
    return false;
  if (auto value = dyn_cast<Value>(folded.front()))
    return replaceWith(op, value);
  return replaceWith(
      op,
      Builder(op).make<arith::ConstantOp>(cast<TypedAttr>(cast<Attribute>(folded[0]))).getResult());
}

bool Simplifier::rewriteAccess(kc::AccessOpInterface access) {
  std::optional<uint64_t> guard = access.getGuard() ? constantOf(access.getGuard()) : std::nullopt;
  if (guard == 0) {
    Values zero;
    if (access->getNumResults() != 0)
      zero.push_back(constant(access.getAccessType(), 0));
    return replaceWith(access, zero);
  }
  if (guard == 1)
    access.getGuardMutable().clear();
  simplifyAddress(access, facts);

  auto table = access.getMemory().getDefiningOp<kc::TableOp>();
  unsigned bits = bitWidth(access.getAccessType());
  if (!table || access.getGuard() || !access.getIndices().empty() || bits > 64 ||
      laneCount(access.getAccessType()) != 1 || !facts.isInside(Address::of(access), bits))
    return false;
  uint64_t value = 0;
  for (uint64_t bit = 0, at = access.getOffset(); bit < bits; ++bit, ++at)
    value |= uint64_t(uint32_t(table.getWords()[at / 32]) >> (at % 32) & 1) << bit;
  return replaceWith(access, constant(access.getAccessType(), value));
}

bool Simplifier::rewriteBranch(scf::IfOp branch) {
  std::optional<uint64_t> known = constantOf(branch.getCondition());
  if (!known)
    return false;
  Block *taken = *known != 0 ? branch.thenBlock() : branch.elseBlock();
  return replaceWith(branch, taken ? spliceBefore(branch, *taken) : Values());
}

bool Simplifier::rewriteLoop(scf::ForOp loop) {
  Fact begin = facts.of(loop.getLowerBound());
  Fact end = facts.of(loop.getUpperBound());
  if (begin.min >= end.max)
    return replaceWith(loop, Values(loop.getInitArgs()));
  if (begin.max >= end.min || end.max - begin.min != 1 || isGroupLoop(loop))
    return false;
  Values arguments = {loop.getLowerBound()};
  llvm::append_range(arguments, loop.getInitArgs());
  return replaceWith(loop, spliceBefore(loop, *loop.getBody(), arguments));
}

bool Simplifier::rewriteLoop(scf::WhileOp loop) {
  if (constantOf(loop.getConditionOp().getCondition()) != 0)
    return false;
  Values last = spliceBefore(loop, *loop.getBeforeBody(), loop.getInits());
  return replaceWith(loop, ArrayRef(last).drop_front());
}

/// Returns whether `op` is gone; whatever replaces it stands where it stood.
bool Simplifier::rewrite(Operation *op) {
  for (OpOperand &operand : op->getOpOperands())
    if (conditions.count(operand.get()) != 0)
      operand.set(constant(operand.get().getType(), conditions.lookup(operand.get()) ? 1 : 0));

  if (auto branch = dyn_cast<scf::IfOp>(op))
    return rewriteBranch(branch);
  if (auto loop = dyn_cast<scf::ForOp>(op))
    return rewriteLoop(loop);
  if (auto loop = dyn_cast<scf::WhileOp>(op))
    return rewriteLoop(loop);
  if (auto access = dyn_cast<kc::AccessOpInterface>(op))
    return rewriteAccess(access);
  if (op->getNumResults() != 1 || isa<arith::ConstantOp>(op) || !isPure(op))
    return false;
  if (fold(op))
    return true;
  Value cheaper = findCheaperForm(op, facts);
  return cheaper && replaceWith(op, cheaper);
}

/// Returns whether `op` has left its place.
bool Simplifier::merge(Operation *op) {
  if (op->getNumResults() == 0 || isa<kc::AllocOp>(op) ||
      (!isMemoryEffectFree(op) && !isReadOnlyLoad(op)))
    return false;
  if (op->getNumOperands() == 0) {
    auto [found, isNew] = leaves.insert(op);
    if (!isNew)
      return replaceWith(op, (*found)->getResults());
    op->moveBefore(start);
    return true;
  }
  if (Operation *earlier = computations.lookup(op))
    return replaceWith(op, earlier->getResults());
  computations.insert(op, op);
  return false;
}

/// Also replaces each result or carried value that the regions turn out not to change.
void Simplifier::visitRegions(Operation *op) {
  auto forward = [&](Value from, Value to) {
    changedLoop |= !from.use_empty() && isa<BlockArgument>(from);
    from.replaceAllUsesWith(to);
  };
  if (auto map = dyn_cast<kc::TileMapOp>(op)) {
    visit(*map.getBody(), {}, false);
  } else if (auto branch = dyn_cast<scf::IfOp>(op)) {
    visit(*branch.thenBlock(), branch.getCondition(), true);
    if (!branch.elseBlock())
      return;
    visit(*branch.elseBlock(), branch.getCondition(), false);
    Builder b(op);
    b.setInsertionPointAfter(op);
    for (auto [result, first, second] : llvm::zip(
             op->getResults(), branch.thenYield().getOperands(), branch.elseYield().getOperands()))
      if (!result.use_empty() && !op->isAncestor(first.getParentBlock()->getParentOp()) &&
          !op->isAncestor(second.getParentBlock()->getParentOp()) &&
          (first == second || laneCount(first.getType()) == 1))
        forward(result, b.select(branch.getCondition(), first, second));
  } else if (auto loop = dyn_cast<scf::ForOp>(op)) {
    visit(*loop.getBody(), {}, false);
    for (auto [initial, argument, next, result] :
         llvm::zip(loop.getInitArgs(), loop.getRegionIterArgs(), loop.getYieldedValues(),
                   loop.getResults()))
      if (next == argument || next == initial) {
        forward(argument, initial);
        forward(result, initial);
      }
  } else if (auto loop = dyn_cast<scf::WhileOp>(op)) {
    visit(*loop.getBeforeBody(), {}, false);
    for (auto [passed, argument, result] :
         llvm::zip(loop.getConditionOp().getArgs(), loop.getAfterArguments(), loop.getResults())) {
      if (passed == loop.getConditionOp().getCondition()) {
        forward(argument, constant(passed.getType(), 1));
        forward(result, constant(passed.getType(), 0));
      } else if (loop.isDefinedOutsideOfLoop(passed)) {
        forward(argument, passed);
        forward(result, passed);
      }
    }
    visit(*loop.getAfterBody(), {}, false);
    for (auto [initial, argument, yielded] :
         llvm::zip(loop.getInits(), loop.getBeforeArguments(), loop.getYieldOp().getOperands())) {
      Value next = yielded;
      if (auto passed = dyn_cast<BlockArgument>(next);
          passed && passed.getOwner() == loop.getAfterBody())
        next = loop.getConditionOp().getArgs()[passed.getArgNumber()];
      if (next == argument || next == initial)
        forward(argument, initial);
    }
  }
}

void Simplifier::visit(Block &block, Value condition, bool holds) {
  Computations::ScopeTy computationScope(computations);
  llvm::ScopedHashTableScope<Value, bool> conditionScope(conditions);
  for (Values implied(condition ? 1 : 0, condition); !implied.empty();) {
    Value next = implied.pop_back_val();
    Operation *op = next.getDefiningOp();
    if (conditions.count(next) != 0 || constantOf(next))
      continue;
    conditions.insert(next, holds);
    if (op && (holds ? isa<arith::AndIOp>(op) : isa<arith::OrIOp>(op)))
      llvm::append_range(implied, op->getOperands());
  }

  // The last operation that is finished and is staying where it is.
  Operation *done = &block == &body ? start : nullptr;
  auto following = [&] { return done ? std::next(done->getIterator()) : block.begin(); };
  for (auto position = following(); position != block.end(); position = following()) {
    Operation *op = &*position;
    if (rewrite(op))
      continue;
    if (op->getNumRegions() != 0)
      visitRegions(op);
    else if (merge(op))
      continue;
    done = op;
  }
}

} // namespace

LogicalResult simplify(ModuleOp module) {
  constexpr unsigned kMaxRounds = 4;
  for (Operation &routine : *module.getBody()) {
    bool again = true;
    for (unsigned round = 0; again && round < kMaxRounds; ++round) {
      again = Simplifier(routine.getRegion(0).front()).run();
      removeDeadCode(&routine);
    }
  }
  return success();
}

} // namespace kernelc
