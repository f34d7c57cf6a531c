// NVIDIA's compiler gets two kinds of minimum and maximum wrong, whichever API the code came
// through. It drops the sign in `max(max(a, -b), c)`, though not for unsigned integers. And it
// makes one instruction of `x < 1.0 ? 1.0 : x`, which replaces a NaN by a NaN of its own.
//   max_s(a, 0 - b)   =>   max_u(a ^ MIN, MIN - b) ^ MIN
//   x < y ? y : x     =>   x + 0.0 < y ? y : x
// Needs: `fused-minima`, or it does nothing.  Leaves: no signed ordering of a negation against a
// variable, and outside mode `fast` no such select whose limit may be a constant.

#include "Common/Regions.h"
#include "Numerics/NaNBits.h"
#include "kernelc/IR/Instructions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

using Kind = kc::MathKind;

constexpr uint32_t kSignBit = 1U << 31;

/// `b`, if `value` is `-b`.
static Value negatedBy(Value value) {
  if (auto difference = value.getDefiningOp<arith::SubIOp>();
      difference && constantOf(difference.getLhs()) == 0)
    return difference.getRhs();
  auto product = value.getDefiningOp<arith::MulIOp>();
  return product && constantOf(product.getRhs()) == UINT32_MAX ? product.getLhs() : nullptr;
}

static bool hasNegatedOperand(Operation *op) {
  return getElementTypeOrSelf(op->getOperand(0)).isInteger(32) &&
         llvm::any_of(op->getOperands(), negatedBy) && llvm::none_of(op->getOperands(), constantOf);
}

/// Unsigned numbers that are in the order of the signed operands of `op`.
static Values biasedOperands(Builder &b, Operation *op) {
  return llvm::map_to_vector<4>(op->getOperands(), [&](Value operand) {
    Value bias = b.like(operand, kSignBit);
    Value negated = negatedBy(operand);
    return negated ? b.sub(bias, negated) : b.bitXor(operand, bias);
  });
}

/// The driver may make a minimum of any comparison that guards a select.
static void orderAsUnsigned(arith::CmpIOp op) {
  using enum arith::CmpIPredicate;
  static constexpr std::pair<arith::CmpIPredicate, arith::CmpIPredicate> kTwins[] = {
      {slt, ult}, {sle, ule}, {sgt, ugt}, {sge, uge}};
  for (auto [withSign, without] : kTwins)
    if (op.getPredicate() == withSign && hasNegatedOperand(op)) {
      Builder b(op);
      op->setOperands(biasedOperands(b, op));
      op.setPredicate(without);
    }
}

static void orderAsUnsigned(kc::MathOp op) {
  if (!hasNegatedOperand(op))
    return;
  Builder b(op);
  Value result =
      b.math(op.getKind() == Kind::min_s ? Kind::min_u : Kind::max_u, biasedOperands(b, op));
  replace(op, b.bitXor(result, b.like(result, kSignBit)));
}

/// Whether the bits of a NaN that `op` passes on may be seen. Arithmetic makes a NaN of its own.
static bool showsNaN(Operation *op, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 3;
  if (ignoresNaNBits(op))
    return false;
  return depth == kMaxDepth || !isa<kc::MathOp, arith::SelectOp>(op) ||
         llvm::any_of(op->getUsers(), [&](Operation *user) { return showsNaN(user, depth + 1); });
}

/// Whether a driver might find `value` to be a constant, if only once it has unrolled a loop.
static bool mayBeConstant(Value value, unsigned depth = 0) {
  constexpr unsigned kMaxDepth = 4;
  Operation *op = value.getDefiningOp();
  if (!op || depth == kMaxDepth || isa<arith::SelectOp>(op) || op->getNumRegions() != 0)
    return true;
  return !isa<kc::AccessOpInterface, kc::WordOp, kc::IdOp, kc::CollectiveOp>(op) &&
         llvm::all_of(op->getOperands(), [&](Value v) { return mayBeConstant(v, depth + 1); });
}

/// Whether `choice` may give a NaN in `x` as it is, and a constant `limit` where `x` is past that.
static bool passesNaN(Operation *choice, Value x, Value limit) {
  auto branch = dyn_cast<scf::IfOp>(choice);
  bool picks =
      isa<arith::SelectOp>(choice) && choice->getOperand(1) == limit && choice->getOperand(2) == x;
  if (branch && branch.getNumResults() != 0)
    picks = llvm::is_contained(branch.thenYield().getOperands(), limit) &&
            llvm::is_contained(branch.elseYield().getOperands(), x);
  return picks && !matchPattern(limit, m_AnyZeroFloat()) && mayBeConstant(limit) &&
         showsNaN(choice);
}

static void spellOut(kc::MathOp op) {
  Builder b(op);
  Value x = op.getInputs()[0], y = op.getInputs()[1];
  Values ordered = op.getKind() == Kind::pmin ? Values{y, x} : Values{x, y};
  replace(op, b.select(b.math(Kind::lt, ordered, op.getMode()), y, x));
}

/// Adding zero changes no comparison, but makes another value than the one that is selected.
static void compareCopy(kc::MathOp op, const Capabilities &capabilities) {
  for (unsigned side : {0, 1}) {
    Value x = op.getInputs()[side], limit = op.getInputs()[1 - side];
    if (!capabilities.has(Feature::Ieee) || op.getMode() == kc::Mode::fast ||
        !x.getType().isF32() ||
        llvm::none_of(op->getUsers(), [&](Operation *user) { return passesNaN(user, x, limit); }))
      continue;
    Builder b(op);
    Value copy = b.raw(Kind::add, {x, b.zero(x.getType())});
    if (capabilities.has(instructionFor(Kind::opaque, x.getType())))
      copy = b.math(Kind::opaque, copy);
    op->setOperand(side, copy);
  }
}

LogicalResult keepMinimaApart(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::FusedMinima))
    return success();
  for (arith::CmpIOp op : collect<arith::CmpIOp>(module))
    orderAsUnsigned(op);
  for (kc::MathOp op : collect<kc::MathOp>(module))
    if (op.getKind() == Kind::pmin || op.getKind() == Kind::pmax)
      spellOut(op);
  for (kc::MathOp op : collect<kc::MathOp>(module)) {
    if (op.getKind() == Kind::min_s || op.getKind() == Kind::max_s)
      orderAsUnsigned(op);
    else if (op.getKind() == Kind::lt || op.getKind() == Kind::le)
      compareCopy(op, capabilitiesOf(module));
  }
  return success();
}

} // namespace kernelc
