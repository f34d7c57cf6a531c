// The simplifier's rewrites of single operations.

#include "Simplify.h"

#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc {

using arith::CmpIPredicate;
using kc::MathKind;

static kc::MathOp mathOf(Value value, MathKind kind) {
  auto op = value.getDefiningOp<kc::MathOp>();
  return op && op.getKind() == kind ? op : kc::MathOp();
}

static Value simplifyComparison(arith::CmpIOp op, Builder &b, ValueFacts &facts) {
  Value left = op.getLhs();
  Value right = op.getRhs();
  Fact x = facts.of(left);
  Fact y = facts.of(right);
  CmpIPredicate predicate = op.getPredicate();
  auto answer = [&](bool holds) { return b.constant(op.getType(), holds ? 1 : 0); };

  if (predicate == CmpIPredicate::eq || predicate == CmpIPredicate::ne) {
    if (x.max < y.min || y.max < x.min || llvm::KnownBits::eq(x.bits, y.bits) == false)
      return answer(predicate == CmpIPredicate::ne);
    return {};
  }
  bool isSigned = predicate >= CmpIPredicate::slt && predicate <= CmpIPredicate::sge;
  if (isSigned && !(x.bits.isNonNegative() && y.bits.isNonNegative()))
    return {};

  // Every ordering is `left < right` or its opposite, once the operands are in the right order.
  using enum CmpIPredicate;
  bool holdsIfLess = llvm::is_contained({slt, ult, sgt, ugt}, predicate);
  if (llvm::is_contained({sgt, ugt, sle, ule}, predicate)) {
    std::swap(left, right);
    std::swap(x, y);
  }
  scf::ForOp loop = loopCountedBy(left);
  if (x.max < y.min || (loop && loop.getUpperBound() == right))
    return answer(holdsIfLess);
  if (x.min >= y.max)
    return answer(!holdsIfLess);
  // Between multiples of 2^k, adding less than 2^k to the left changes nothing.
  if (auto sum = left.getDefiningOp<arith::AddIOp>()) {
    unsigned zeros = std::min(facts.of(sum.getLhs()).trailingZeros(), y.trailingZeros());
    if (zeros < 64 && facts.of(sum.getRhs()).max < uint64_t(1) << zeros)
      return b.compare(holdsIfLess ? ult : uge, sum.getLhs(), right);
  }
  return {};
}

static Value simplifyDivision(kc::MathOp op, Builder &b, ValueFacts &facts) {
  Value dividend = op.getInputs()[0];
  Value divisor = op.getInputs()[1];
  Fact x = facts.of(dividend);
  Fact y = facts.of(divisor);
  bool isQuotient = op.getKind() == MathKind::div_s || op.getKind() == MathKind::div_u;
  MathKind kind = isQuotient ? MathKind::div_u : MathKind::rem_u;
  if (op.getKind() != kind)
    return x.bits.isNonNegative() && y.bits.isNonNegative() && y.min > 0 && op.getRaw() == false
               ? b.math(kind, {dividend, divisor})
               : Value();
  if (x.max < y.min)
    return isQuotient ? b.like(dividend, 0) : dividend;
  if (y.min == y.max && llvm::isPowerOf2_64(y.min))
    return isQuotient ? b.shr(dividend, llvm::Log2_64(y.min))
                      : b.bitAnd(dividend, b.like(dividend, y.min - 1));
  // No GPU divides 64 bits in hardware, and processors do it more slowly.
  if (op.getType().isInteger(64) && std::max(x.max, y.max) <= UINT32_MAX && !op.getRaw()) {
    Type word = b.getI32Type();
    return b.resize(b.math(kind, {b.resize(dividend, word), b.resize(divisor, word)}),
                    op.getType());
  }
  return y.min > 0 && !op.getRaw() && op.getType().isInteger(32) ? b.raw(kind, {dividend, divisor})
                                                                 : Value();
}

/// If `value` adds a constant to something whose bits are zero where it has any, those two. No
/// carry then passes between them, so shifts and masks can take them one by one. That is how
/// neighbouring elements come to share a block's number.
static std::pair<Value, Value> splitWithoutCarry(Value value, ValueFacts &facts) {
  auto sum = value.getDefiningOp<arith::AddIOp>();
  std::optional<uint64_t> small = sum ? constantOf(sum.getRhs()) : std::nullopt;
  if (!small || !value.getType().isInteger(32) ||
      (*small & ~facts.of(sum.getLhs()).bits.Zero.getZExtValue()) != 0)
    return {};
  return {sum.getLhs(), sum.getRhs()};
}

static Value simplifyMask(arith::AndIOp op, Builder &b, ValueFacts &facts) {
  if ((facts.of(op.getLhs()).bits.Zero | facts.of(op.getRhs()).bits.One).isAllOnes())
    return op.getLhs();
  if (auto [high, low] = splitWithoutCarry(op.getLhs(), facts); high && constantOf(op.getRhs()))
    return b.add(b.bitAnd(high, op.getRhs()), b.bitAnd(low, op.getRhs()));
  return {};
}

static Value simplifyShift(kc::MathOp op, Builder &b, ValueFacts &facts) {
  Value value = op.getInputs()[0];
  unsigned width = laneBits(op.getType());
  if (facts.of(op.getInputs()[1]).max >= width)
    return {};
  if (!op.getRaw())
    return b.raw(op.getKind(), op.getInputs());
  std::optional<uint64_t> count = constantOf(op.getInputs()[1]);
  if (!count || op.getKind() != MathKind::shr_u)
    return {};
  if (auto [high, low] = splitWithoutCarry(value, facts); high)
    return b.add(b.shr(high, *count), b.like(low, constantOf(low).value_or(0) >> *count));
  if (kc::MathOp inner = mathOf(value, MathKind::shr_u))
    if (std::optional<uint64_t> first = constantOf(inner.getInputs()[1]); first && *first < width)
      return *first + *count < width ? b.shr(inner.getInputs()[0], *first + *count)
                                     : b.like(value, 0);
  if (auto product = value.getDefiningOp<arith::MulIOp>())
    if (std::optional<uint64_t> factor = constantOf(product.getRhs());
        factor && *factor != 0 && llvm::countr_zero(*factor) >= int(*count) &&
        facts.of(product.getLhs()).max <= llvm::maxUIntN(width) / *factor)
      return b.mul(product.getLhs(), b.like(value, *factor >> *count));
  return {};
}

static Value simplifyMath(kc::MathOp op, Builder &b, ValueFacts &facts) {
  switch (op.getKind()) {
  case MathKind::div_s:
  case MathKind::div_u:
  case MathKind::rem_s:
  case MathKind::rem_u:
    return simplifyDivision(op, b, facts);
  case MathKind::shl:
  case MathKind::shr_s:
  case MathKind::shr_u:
    return simplifyShift(op, b, facts);
  case MathKind::min_u:
  case MathKind::max_u: {
    unsigned low = facts.of(op.getInputs()[0]).max <= facts.of(op.getInputs()[1]).min ? 0 : 1;
    if (facts.of(op.getInputs()[low]).max > facts.of(op.getInputs()[1 - low]).min)
      return {};
    return op.getInputs()[op.getKind() == MathKind::min_u ? low : 1 - low];
  }
  default:
    return {};
  }
}

/// Moves constants outwards, where they meet each other and then the offset of an address.
static Value simplifySum(arith::AddIOp op, Builder &b) {
  for (auto [one, other] : {std::pair(op.getLhs(), op.getRhs()), {op.getRhs(), op.getLhs()}})
    if (auto inner = one.getDefiningOp<arith::AddIOp>(); inner && constantOf(inner.getRhs())) {
      if (constantOf(other))
        return b.add(inner.getLhs(), b.add(inner.getRhs(), other));
      if (op.getType().isInteger(32) && !isa<BlockArgument>(other) &&
          (inner->hasOneUse() || op->getParentOfType<kc::TileMapOp>()))
        return b.add(b.add(inner.getLhs(), other), inner.getRhs());
    }
  return {};
}

static Value simplifyProduct(arith::MulIOp op, Builder &b) {
  Operation *inner = op.getLhs().getDefiningOp();
  if (!constantOf(op.getRhs()) || !isa_and_nonnull<arith::AddIOp, arith::MulIOp>(inner) ||
      !constantOf(inner->getOperand(1)))
    return {};
  Value constant = b.mul(inner->getOperand(1), op.getRhs());
  if (isa<arith::MulIOp>(inner))
    return b.mul(inner->getOperand(0), constant);
  return b.add(b.mul(inner->getOperand(0), op.getRhs()), constant);
}

static Value simplifySelect(arith::SelectOp op, Builder &b) {
  if (auto splat = op.getCondition().getDefiningOp<kc::SplatOp>())
    return b.select(splat.getInput(), op.getTrueValue(), op.getFalseValue());
  if (laneBits(op.getType()) != 1 || op.getCondition().getType() != op.getType())
    return {};
  Value condition = op.getCondition();
  if (std::optional<uint64_t> known = constantOf(op.getTrueValue()))
    return *known != 0 ? b.bitOr(condition, op.getFalseValue())
                       : b.bitAnd(b.bitNot(condition), op.getFalseValue());
  if (std::optional<uint64_t> known = constantOf(op.getFalseValue()))
    return *known != 0 ? b.bitOr(b.bitNot(condition), op.getTrueValue())
                       : b.bitAnd(condition, op.getTrueValue());
  return {};
}

static Value simplifyExtract(kc::ExtractOp op, Builder &b) {
  std::optional<uint64_t> index = constantOf(op.getIndex());
  auto shuffle = op.getVector().getDefiningOp<kc::ShuffleOp>();
  if (!index || !shuffle)
    return {};
  unsigned count = laneCount(shuffle.getFirst().getType());
  unsigned lane = shuffle.getLanes()[*index % shuffle.getLanes().size()];
  return b.extract(lane < count ? shuffle.getFirst() : shuffle.getSecond(), lane % count);
}

Value findCheaperForm(Operation *op, ValueFacts &facts) {
  Builder b(op);
  Value result = op->getResult(0);
  if (getElementTypeOrSelf(result).isInteger())
    if (Fact fact = facts.of(result); fact.min == fact.max)
      return b.like(result, fact.min);

  return llvm::TypeSwitch<Operation *, Value>(op)
      .Case([&](arith::CmpIOp compare) { return simplifyComparison(compare, b, facts); })
      .Case([&](kc::MathOp math) { return simplifyMath(math, b, facts); })
      .Case([&](arith::AddIOp sum) { return simplifySum(sum, b); })
      .Case([&](arith::MulIOp product) { return simplifyProduct(product, b); })
      .Case([&](arith::SelectOp select) { return simplifySelect(select, b); })
      .Case([&](kc::ExtractOp extract) { return simplifyExtract(extract, b); })
      .Case([&](arith::AndIOp both) { return simplifyMask(both, b, facts); })
      .Case([&](arith::XOrIOp flip) {
        auto compare = flip.getLhs().getDefiningOp<arith::CmpIOp>();
        if (!compare || constantOf(flip.getRhs()) != 1)
          return Value();
        return b.compare(arith::invertPredicate(compare.getPredicate()), compare.getLhs(),
                         compare.getRhs());
      })
      .Default(Value());
}

void simplifyAddress(kc::AccessOpInterface access, ValueFacts &facts) {
  Address old = Address::of(access);
  Address address = old;
  address.indices.clear();
  address.strides.clear();
  // Lowered for a target without pointers, an address is one index and must stay so.
  if (old.align != 0)
    return;
  for (auto [index, stride] : llvm::zip(old.indices, old.strides)) {
    auto sum = index.getDefiningOp<arith::AddIOp>();
    if (sum && index.getType().isInteger(32) && constantOf(sum.getRhs()) &&
        facts.addsWithoutWrapping(sum.getLhs(), sum.getRhs()))
      address = address.plus(sum.getLhs(), stride).plus(sum.getRhs(), stride);
    else
      address = address.plus(index, stride);
  }
  if (address.indices != old.indices)
    address.assignTo(access);
}

} // namespace kernelc
