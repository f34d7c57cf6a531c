// Runs each stretch of exact f32 arithmetic on hardware that may flush or approximate, and does it
// again one careful operation at a time only if a check on its values fails.
//   r = a * b + c   =>   q = raw(raw(a * b) + c);  r = if any check fails { a * b + c } else { q }
// Needs: vectors scalarized; built-ins not yet expanded.
// Leaves: exact sums, products, quotients, roots and fmas of f32 only in such branches.

#include "Common/BarrierDeciders.h"
#include "Common/Cost.h"
#include "Common/Regions.h"
#include "Common/SharedCalls.h"
#include "Numerics/Instructions.h"
#include "PositiveZeros.h"
#include "QuickPath.h"
#include "Respell.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

namespace {

/// Neighbouring arithmetic that shares one branch, with what computes on its results.
class Stretch {
public:
  /// Whether `op` may come before the stretch's end. If so, and it has to, it moves with it.
  bool take(Operation *op);
  /// Writes the stretch just before `end`. Gives the first operation that is still to be looked at.
  Block::iterator finish(Block &block, Block::iterator end, const Capabilities &capabilities,
                         DenseSet<Value> &positiveZeros);

private:
  /// The operands of all of them stay in registers until the branch.
  static constexpr size_t kMaxOperations = 96;

  void dropTail();

  /// In their order. The followers use a result, but cannot be part of a stretch or need not.
  SmallVector<Operation *> taken;
  DenseSet<Operation *> members, followers;
};

} // namespace

/// Such an operation is worth copying so that the arithmetic on both sides shares its checks.
static bool isSmall(Operation *op) {
  if (hasQuickForm(op) || isExchange(op))
    return true;
  auto math = dyn_cast<kc::MathOp>(op);
  if (math && (kc::infoOf(math.getKind()).isMathFunction || math.getKind() == MathKind::rem))
    return false;
  auto isWide = [](Type type) { return !type.isIntOrFloat() || laneBits(type) > 32; };
  return canSpeculate(op) && op->getNumResults() == 1 && !isWide(op->getResult(0).getType()) &&
         llvm::none_of(op->getOperandTypes(), isWide);
}

/// Whether `op` is an exchange whose result is only added to what was sent.
static bool isSumStep(Operation *op) {
  if (!isExchange(op) || !op->hasOneUse() || !isa<kc::BitcastOp>(*op->user_begin()))
    return false;
  Value received = op->user_begin()->getResult(0);
  auto sum = received.hasOneUse() ? dyn_cast<kc::MathOp>(*received.user_begin()) : nullptr;
  return sum && hasQuickForm(sum) && sum.getKind() == MathKind::add &&
         llvm::is_contained(sum.getInputs(), sentByExchange(received));
}

bool Stretch::take(Operation *op) {
  if (!taken.empty() && (op->getNumRegions() != 0 || op->hasTrait<OpTrait::IsTerminator>()))
    return false;
  auto uses = [&](const DenseSet<Operation *> &set) {
    return llvm::any_of(op->getOperands(),
                        [&](Value operand) { return set.contains(operand.getDefiningOp()); });
  };
  bool follows = uses(followers);
  if (!follows && !uses(members) && !hasQuickForm(op))
    return true;
  if (!(isPure(op) || (!follows && isSumStep(op))) || taken.size() == kMaxOperations)
    return false;
  (!follows && isSmall(op) ? members : followers).insert(op);
  taken.push_back(op);
  return true;
}

void Stretch::dropTail() {
  for (Operation *op : llvm::reverse(taken))
    if (!hasQuickForm(op) &&
        llvm::none_of(op->getUsers(), [&](Operation *user) { return members.contains(user); }))
      members.erase(op);
}

/// A difference becomes a sum, so that the two can share a routine.
static void copyCarefully(Builder &builder, Operation *op, IRMapping &copies) {
  auto copy = dyn_cast<kc::MathOp>(builder.clone(*op, copies));
  if (!copy || !hasQuickForm(copy) || copy.getKind() != MathKind::sub)
    return;
  copy->setOperand(1, Builder(copy).math(MathKind::neg, copy.getInputs()[1], kc::Mode::exact));
  copy.setKind(MathKind::add);
}

/// Each careful operation is tens of instructions, which seldom run but which a driver must
/// compile.
static void shareRoutines(Block &careful) {
  auto calls = llvm::filter_to_vector(careful.getOps<kc::MathOp>(), hasQuickForm);
  if (countRepeats(calls) != 0 && careful.getOps<kc::CollectiveOp>().empty())
    shareInALoop(calls);
}

Block::iterator Stretch::finish(Block &block, Block::iterator end, const Capabilities &capabilities,
                                DenseSet<Value> &positiveZeros) {
  dropTail();
  SmallVector<Operation *> inside, after;
  for (Operation *op : taken)
    (members.contains(op) ? inside : after).push_back(op);
  Values results;
  for (Operation *op : inside)
    if (llvm::any_of(op->getUsers(), [&](Operation *user) { return !members.contains(user); }))
      results.push_back(op->getResult(0));

  Builder builder(block.getParent()->getContext(), inside.front()->getLoc());
  builder.setInsertionPoint(&block, end);
  QuickPath quick(builder, capabilities, positiveZeros);
  for (Operation *op : inside) {
    builder.loc = op->getLoc();
    quick.add(op);
  }
  Values quickResults =
      llvm::map_to_vector<4>(results, [&](Value result) { return quick.resultFor(result); });
  auto carefully = [&] {
    IRMapping copies;
    for (Operation *op : inside)
      copyCarefully(builder, op, copies);
    return llvm::map_to_vector<4>(results, [&](Value result) { return copies.lookup(result); });
  };
  Value fails = quick.anyCheckFails();
  Values chosen = builder.ifElse(fails, carefully, [&] { return quickResults; });
  if (!constantOf(fails) && !chosen.empty() && sharesSlowPaths(capabilities))
    shareRoutines(*chosen.front().getDefiningOp<scf::IfOp>().thenBlock());

  for (auto [result, value] : llvm::zip(results, chosen)) {
    result.replaceAllUsesWith(value);
    if (positiveZeros.contains(result))
      positiveZeros.insert(value);
  }
  for (Operation *op : llvm::reverse(inside)) {
    positiveZeros.erase(op->getResult(0));
    op->erase();
  }
  for (Operation *op : after)
    op->moveBefore(&block, end);
  return after.empty() ? end : after.front()->getIterator();
}

static void speculateIn(Block &block, const Capabilities &capabilities,
                        const DenseSet<Operation *> &leftAlone, DenseSet<Value> &positiveZeros) {
  Block::iterator position = block.begin();
  while (true) {
    position = std::find_if(position, block.end(), [&](Operation &op) {
      return hasQuickForm(&op) && !leftAlone.contains(&op);
    });
    if (position == block.end())
      return;
    Stretch stretch;
    auto isPassed = [&](Operation *op) { return hasQuickForm(op) && leftAlone.contains(op); };
    while (position != block.end() && (isPassed(&*position) || stretch.take(&*position)))
      ++position;
    position = stretch.finish(block, position, capabilities, positiveZeros);
  }
}

bool gainsBySpeculating(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  return !isFaithful(Float32Type::get(module.getContext()), capabilities) &&
         !capabilities.has(Feature::LooseRoundingF32) && containsIf(module, isExactF32);
}

LogicalResult speculateExact(ModuleOp module) {
  respellForSpeculation(module);
  SetVector<Block *> blocks;
  module.walk([&](Operation *op) {
    if (hasQuickForm(op))
      blocks.insert(op->getBlock());
  });
  DenseSet<Value> positiveZeros = findPositiveZeros(module);
  DenseSet<Operation *> deciders = findBarrierDeciders(module);
  for (Block *block : blocks)
    speculateIn(*block, capabilitiesOf(module), deciders, positiveZeros);
  return success();
}

} // namespace kernelc
