#include "kernelc/Analysis/ValueFacts.h"

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"

using namespace mlir;
using llvm::KnownBits;

namespace kernelc {

/// Bounds the stack on a long chain of operations.
static constexpr unsigned kMaxDepth = 32;

/// Lets the bits and the range tighten each other.
static Fact factOf(KnownBits bits, uint64_t min = 0, uint64_t max = UINT64_MAX) {
  unsigned width = bits.getBitWidth();
  max = std::min(max, bits.getMaxValue().getZExtValue());
  min = std::max(min, bits.getMinValue().getZExtValue());
  if (min > max || bits.hasConflict()) // Unreachable code, such as the body of an empty loop.
    return {KnownBits(width), 0, llvm::maxUIntN(width)};
  if (min == max)
    return {KnownBits::makeConstant(APInt(width, min)), min, max};
  bits.Zero.setBitsFrom(llvm::bit_width(max));
  return {bits, min, max};
}

static Fact between(unsigned width, uint64_t min, uint64_t max) {
  return factOf(KnownBits(width), min, max);
}

static Fact anything(Value value) { return between(laneBits(value.getType()), 0, UINT64_MAX); }

static Fact either(const Fact &a, const Fact &b) {
  return factOf(a.bits.intersectWith(b.bits), std::min(a.min, b.min), std::max(a.max, b.max));
}

static Fact ofId(kc::IdOp id) {
  auto kernel = id->getParentOfType<kc::KernelOp>();
  auto group = kernel ? signatureOf(kernel).group : std::nullopt;
  uint64_t size = group ? uint64_t((*group)[0]) * (*group)[1] * (*group)[2] : 0;
  uint64_t threads = kernel && kernel.getLayoutAttr() ? layoutOf(kernel).threads : 0;
  auto below = [](uint64_t bound) { return between(32, 0, bound - 1); }; // 0 means no bound.
  switch (id.getKind()) {
  case kc::IdKind::local_id:
    return below(group ? (*group)[id.getDim()] : 0);
  case kc::IdKind::local_index:
    return below(size);
  case kc::IdKind::subgroup_id:
    return below(llvm::divideCeil(size, 32));
  case kc::IdKind::lane_id:
  case kc::IdKind::hw_lane:
    return below(32);
  case kc::IdKind::hw_thread:
    return below(threads);
  case kc::IdKind::hw_subgroup:
    return below(llvm::divideCeil(threads, 32));
  default:
    return below(0);
  }
}

Fact ValueFacts::of(Value value, unsigned depth) {
  if (auto found = known.find(value); found != known.end())
    return found->second;
  if (depth > kMaxDepth || !getElementTypeOrSelf(value).isInteger())
    return anything(value);
  auto argument = dyn_cast<BlockArgument>(value);
  Fact fact =
      argument ? ofArgument(argument, depth + 1) : ofResult(cast<OpResult>(value), depth + 1);
  return known[value] = fact;
}

Fact ValueFacts::ofArgument(BlockArgument argument, unsigned depth) {
  Operation *owner = argument.getOwner()->getParentOp();
  unsigned number = argument.getArgNumber();
  Value initial, next;
  auto whileLoop = dyn_cast<scf::WhileOp>(owner);
  if (auto loop = dyn_cast<scf::ForOp>(owner)) {
    if (number == 0)
      return between(laneBits(argument.getType()), of(loop.getLowerBound(), depth).min,
                     of(loop.getUpperBound(), depth).max - 1);
    initial = loop.getInitArgs()[number - 1];
    next = loop.getYieldedValues()[number - 1];
  } else if (whileLoop && argument.getOwner() == whileLoop.getAfterBody()) {
    return of(whileLoop.getConditionOp().getArgs()[number], depth);
  } else if (whileLoop) {
    initial = whileLoop.getInits()[number];
    next = whileLoop.getYieldOp().getOperand(number);
  } else {
    return anything(argument);
  }

  // A counter keeps the trailing zeros that its start and its step share.
  auto isItself = [&](Value value) {
    auto forwarded = dyn_cast<BlockArgument>(value);
    if (whileLoop && forwarded && forwarded.getOwner() == whileLoop.getAfterBody())
      value = whileLoop.getConditionOp().getArgs()[forwarded.getArgNumber()];
    return value == argument;
  };
  Fact fact = known[argument] = anything(argument);
  auto step = next.getDefiningOp<arith::AddIOp>();
  if (step && isItself(step.getLhs()))
    fact.bits.Zero.setLowBits(
        std::min(of(initial, depth).trailingZeros(), of(step.getRhs(), depth).trailingZeros()));
  return factOf(fact.bits);
}

Fact ValueFacts::ofMath(kc::MathOp op, unsigned depth) {
  unsigned width = laneBits(op.getType());
  if (width == 1 || op.getInputs().size() > 2)
    return anything(op);
  Fact a = of(op.getInputs().front(), depth);
  Fact b = of(op.getInputs().back(), depth);
  switch (op.getKind()) {
  case kc::MathKind::shl:
    if (b.max >= width)
      break;
    if (a.max <= llvm::maxUIntN(width) >> b.max)
      return factOf(KnownBits::shl(a.bits, b.bits), a.min << b.min, a.max << b.max);
    return factOf(KnownBits::shl(a.bits, b.bits));
  case kc::MathKind::shr_u:
    if (b.max < width)
      return factOf(KnownBits::lshr(a.bits, b.bits), a.min >> b.max, a.max >> b.min);
    break;
  case kc::MathKind::div_u:
    if (b.min > 0)
      return between(width, a.min / b.max, a.max / b.min);
    break;
  case kc::MathKind::rem_u:
    if (b.min > 0)
      return factOf(KnownBits::urem(a.bits, b.bits), 0, std::min(a.max, b.max - 1));
    break;
  case kc::MathKind::min_u:
    return factOf(a.bits.intersectWith(b.bits), std::min(a.min, b.min), std::min(a.max, b.max));
  case kc::MathKind::max_u:
    return factOf(a.bits.intersectWith(b.bits), std::max(a.min, b.min), std::max(a.max, b.max));
  case kc::MathKind::clz:
  case kc::MathKind::ctz:
  case kc::MathKind::popcount:
    if (!op.getRaw())
      return between(width, 0, width);
    break;
  default:
    break;
  }
  return anything(op);
}

Fact ValueFacts::ofResult(OpResult result, unsigned depth) {
  Operation *op = result.getOwner();
  unsigned width = laneBits(result.getType());
  uint64_t top = llvm::maxUIntN(width);
  auto operand = [&](unsigned index) { return of(op->getOperand(index), depth); };

  if (auto constant = dyn_cast<arith::ConstantOp>(op)) {
    SmallVector<APInt> lanes = lanesOf(constant.getValue());
    Fact fact = factOf(KnownBits::makeConstant(lanes.front()));
    if (!llvm::all_equal(lanes))
      for (const APInt &lane : lanes)
        fact = either(fact, factOf(KnownBits::makeConstant(lane)));
    return fact;
  }
  if (auto id = dyn_cast<kc::IdOp>(op))
    return ofId(id);
  if (auto math = dyn_cast<kc::MathOp>(op))
    return ofMath(math, depth);
  if (isa<kc::SplatOp, kc::ExtractOp>(op))
    return operand(0);
  if (isa<arith::SelectOp>(op))
    return either(operand(1), operand(2));
  if (auto branch = dyn_cast<scf::IfOp>(op))
    return either(of(branch.thenYield().getOperand(result.getResultNumber()), depth),
                  of(branch.elseYield().getOperand(result.getResultNumber()), depth));
  if (isa<arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp>(op)) {
    Fact a = operand(0);
    if (isa<arith::ExtSIOp>(op) && !a.bits.isNonNegative())
      return factOf(a.bits.sext(width));
    KnownBits bits = a.bits.zextOrTrunc(width);
    return a.max <= top ? factOf(bits, a.min, a.max) : factOf(bits);
  }
  if (!isa<arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::AndIOp, arith::OrIOp, arith::XOrIOp>(
          op))
    return anything(result);

  Fact a = operand(0);
  Fact b = operand(1);
  if (isa<arith::AddIOp>(op)) {
    KnownBits bits = KnownBits::add(a.bits, b.bits);
    return a.max <= top - b.max ? factOf(bits, a.min + b.min, a.max + b.max) : factOf(bits);
  }
  if (isa<arith::SubIOp>(op)) {
    KnownBits bits = KnownBits::sub(a.bits, b.bits);
    return a.min >= b.max ? factOf(bits, a.min - b.max, a.max - b.min) : factOf(bits);
  }
  if (isa<arith::MulIOp>(op)) {
    KnownBits bits = KnownBits::mul(a.bits, b.bits);
    return b.max == 0 || a.max <= top / b.max ? factOf(bits, a.min * b.min, a.max * b.max)
                                              : factOf(bits);
  }
  if (isa<arith::AndIOp>(op))
    return factOf(a.bits & b.bits, 0, std::min(a.max, b.max));
  return factOf(isa<arith::OrIOp>(op) ? a.bits | b.bits : a.bits ^ b.bits);
}

void ValueFacts::replace(Operation *op, ValueRange values) {
  assert(op->getNumRegions() == 0 && "the values inside would be remembered");
  for (Value result : op->getResults())
    known.erase(result);
  op->replaceAllUsesWith(values);
  op->erase();
}

unsigned ValueFacts::alignmentOf(const Address &address) {
  KnownBits sum = KnownBits::makeConstant(APInt(64, address.offset).trunc(7));
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    sum = KnownBits::add(sum, KnownBits::mul(of(index).bits.trunc(7),
                                             KnownBits::makeConstant(APInt(64, stride).trunc(7))));
  return std::clamp(address.align, 1U << sum.countMinTrailingZeros(), 128U);
}

bool ValueFacts::addsWithoutWrapping(Value a, Value b) {
  Fact first = of(a);
  Fact second = of(b);
  return first.max <= llvm::maxUIntN(laneBits(a.getType())) - second.max;
}

bool ValueFacts::isInside(const Address &address, uint64_t bits) {
  uint64_t size = 0;
  if (auto alloc = address.memory.getDefiningOp<kc::AllocOp>())
    size = alloc.getBytes() * 8;
  else if (auto table = address.memory.getDefiningOp<kc::TableOp>())
    size = table.getWords().size() * 32;
  uint64_t end = address.offset + bits;
  for (auto [index, stride] : llvm::zip(address.indices, address.strides))
    end = llvm::SaturatingMultiplyAdd(of(index).max, uint64_t(stride), end);
  return end <= size;
}

} // namespace kernelc
