// Runs each stretch of exact f32 arithmetic on hardware that may flush or approximate, and does it
// again one careful operation at a time only if a check on its values fails.
//   r = a * b + c   =>   q = raw(raw(a * b) + c);  r = if any check fails { a * b + c } else { q }
// Needs: vectors scalarized; built-ins not yet expanded.
// Leaves: exact sums, products, quotients, roots and fmas of f32 only in such branches.

#include "Common/Regions.h"
#include "Numerics/Instructions.h"
#include "PositiveZeros.h"
#include "QuickPath.h"
#include "kernelc/IR/MathKinds.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

/// The operations that define `op`, if each of them has a quick form; otherwise null.
static Value spelledOut(kc::MathOp op) {
  Builder builder(op);
  auto exact = [&](MathKind kind, ValueRange inputs) {
    return builder.math(kind, inputs, kc::Mode::exact);
  };
  auto constant = [&](const APFloat &number) {
    return builder.like(op, number.bitcastToAPInt().getZExtValue());
  };
  ValueRange in = op.getInputs();
  if (op.getKind() == MathKind::mul_add)
    return exact(MathKind::add, {exact(MathKind::mul, in.drop_back()), in.back()});
  if (op.getKind() == MathKind::rsqrt) {
    Value root = exact(MathKind::sqrt, in);
    return exact(MathKind::div, {constant(APFloat(1.0F)), root});
  }
  APFloat divisor(0.0F), reciprocal(0.0F);
  if (op.getKind() == MathKind::div && matchPattern(in[1], m_ConstantFloat(&divisor)) &&
      divisor.getExactInverse(&reciprocal))
    return exact(MathKind::mul, {in[0], constant(reciprocal)});
  return {};
}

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
  auto math = dyn_cast<kc::MathOp>(op);
  if (math && (kc::infoOf(math.getKind()).isMathFunction || math.getKind() == MathKind::rem))
    return false;
  auto isWide = [](Type type) { return !type.isIntOrFloat() || laneBits(type) > 32; };
  return canSpeculate(op) && op->getNumResults() == 1 && !isWide(op->getResult(0).getType()) &&
         llvm::none_of(op->getOperandTypes(), isWide);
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
  if (!isPure(op) || taken.size() == kMaxOperations)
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
      builder.clone(*op, copies);
    return llvm::map_to_vector<4>(results, [&](Value result) { return copies.lookup(result); });
  };
  Values chosen = builder.ifElse(quick.anyCheckFails(), carefully, [&] { return quickResults; });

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
                        DenseSet<Value> &positiveZeros) {
  Block::iterator position = block.begin();
  while (true) {
    position = std::find_if(position, block.end(), [](Operation &op) { return hasQuickForm(&op); });
    if (position == block.end())
      return;
    Stretch stretch;
    while (position != block.end() && stretch.take(&*position))
      ++position;
    position = stretch.finish(block, position, capabilities, positiveZeros);
  }
}

static bool isExactF32(Operation *op) {
  auto math = dyn_cast<kc::MathOp>(op);
  return math && math.getMode() == kc::Mode::exact && !math.getRaw() && math.getType().isF32();
}

bool gainsBySpeculating(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  return !isFaithful(Float32Type::get(module.getContext()), capabilities) &&
         !capabilities.has(Feature::LooseRoundingF32) && containsIf(module, isExactF32);
}

LogicalResult speculateExact(ModuleOp module) {
  SetVector<Block *> blocks;
  for (kc::MathOp op : collect<kc::MathOp>(module)) {
    if (!isExactF32(op))
      continue;
    blocks.insert(op->getBlock());
    if (Value value = spelledOut(op))
      replace(op, value);
  }
  DenseSet<Value> positiveZeros = findPositiveZeros(module);
  for (Block *block : blocks)
    speculateIn(*block, capabilitiesOf(module), positiveZeros);
  return success();
}

} // namespace kernelc
