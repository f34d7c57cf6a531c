// Holds each 64-bit integer as its low and high words, on a device without `int64`.
//   arith.addi %a, %b : i64   =>   low = a.low + b.low;  high = a.high + b.high + (low < a.low)
// Needs: built-ins expanded, so that shifts are the only kc.math on i64; floats carried as bits.
// Leaves: i64 only between an access and a kc.bitcast; new `mul_hi_u` operations to expand.

#include "ValueRewriter.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {
namespace {

using kc::MathKind;

class Splitter : public ValueRewriter {
public:
  using ValueRewriter::ValueRewriter;

private:
  Shape shapeOf(Type type) const override {
    if (!getElementTypeOrSelf(type).isInteger(64))
      return {type};
    return {withLaneType(type, IntegerType::get(type.getContext(), 32)), 2};
  }

  /// `whole` may have any type of the right size; so may the result of `join`.
  Values split(Value whole) override {
    unsigned count = bitWidth(whole.getType()) / 64;
    Value words = builder.bitcast(whole, vectorOf(builder.getI32Type(), 2 * count));
    Values result;
    for (int32_t half : {0, 1}) {
      auto order = llvm::map_to_vector(llvm::seq(int32_t(count)),
                                       [&](int32_t lane) { return 2 * lane + half; });
      result.push_back(builder.shuffle(words, words, order));
    }
    return result;
  }

  Value join(ValueRange words, Type type) override {
    auto count = int32_t(laneCount(words.front().getType()));
    SmallVector<int32_t> order;
    for (int32_t lane = 0; lane < count; ++lane)
      order.append({lane, lane + count});
    return builder.bitcast(builder.shuffle(words[0], words[1], order), type);
  }

  std::optional<Values> rewrite(Operation *op) override {
    return llvm::TypeSwitch<Operation *, std::optional<Values>>(op)
        .Case<arith::ConstantOp, arith::AddIOp, arith::SubIOp, arith::MulIOp, arith::CmpIOp,
              arith::ExtUIOp, arith::ExtSIOp, arith::TruncIOp, kc::MathOp, kc::BitcastOp,
              kc::SwizzleOp>([&](auto known) { return lower(known); })
        .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>([&](auto) { return partByPart(op); })
        .Default([&](Operation *) {
          return movesLanes(op) ? std::optional(partByPart(op)) : std::nullopt;
        });
  }

  struct Words {
    Value low;
    Value high;
  };

  Words wordsOf(Value value) const {
    Values words = partsOf(value);
    return {words[0], words[1]};
  }

  Values lower(arith::ConstantOp op) {
    Values result;
    for (unsigned position : {0, 32}) {
      auto lanes = llvm::map_to_vector(lanesOf(op.getValue()), [&](const APInt &lane) {
        return lane.extractBits(32, position);
      });
      result.push_back(
          builder.make<arith::ConstantOp>(constantFromLanes(shapeOf(op.getType()).part, lanes)));
    }
    return result;
  }

  Values lower(arith::AddIOp op) {
    Words a = wordsOf(op.getLhs());
    Words b = wordsOf(op.getRhs());
    Value low = builder.add(a.low, b.low);
    Value carry = builder.resize(builder.ult(low, a.low), low.getType());
    return {low, builder.add(builder.add(a.high, b.high), carry)};
  }

  Values lower(arith::SubIOp op) {
    Words a = wordsOf(op.getLhs());
    Words b = wordsOf(op.getRhs());
    Value borrow = builder.resize(builder.ult(a.low, b.low), a.low.getType());
    return {builder.sub(a.low, b.low), builder.sub(builder.sub(a.high, b.high), borrow)};
  }

  Values lower(arith::MulIOp op) {
    Words a = wordsOf(op.getLhs());
    Words b = wordsOf(op.getRhs());
    Value high = builder.math(MathKind::mul_hi_u, {a.low, b.low});
    high = builder.add(high, builder.mul(a.low, b.high));
    return {builder.mul(a.low, b.low), builder.add(high, builder.mul(a.high, b.low))};
  }

  /// The high words decide unless they are equal. The low words have no sign.
  Values lower(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    constexpr std::pair<arith::CmpIPredicate, arith::CmpIPredicate> kUnsigned[] = {
        {slt, ult}, {sle, ule}, {sgt, ugt}, {sge, uge}};
    arith::CmpIPredicate lowPredicate = op.getPredicate();
    for (auto [withSign, without] : kUnsigned)
      if (lowPredicate == withSign)
        lowPredicate = without;

    Words a = wordsOf(op.getLhs());
    Words b = wordsOf(op.getRhs());
    Value low = builder.compare(lowPredicate, a.low, b.low);
    Value high = builder.compare(op.getPredicate(), a.high, b.high);
    if (lowPredicate == eq)
      return {builder.bitAnd(low, high)};
    if (lowPredicate == ne)
      return {builder.bitOr(low, high)};
    return {builder.select(builder.eq(a.high, b.high), low, high)};
  }

  Value signOf(Value word) { return builder.raw(MathKind::shr_s, {word, builder.like(word, 31)}); }

  Values lower(arith::ExtUIOp op) {
    Value low = builder.resize(op.getIn(), builder.getI32Type());
    return {low, builder.like(low, 0)};
  }

  Values lower(arith::ExtSIOp op) {
    Value low = builder.resize(op.getIn(), builder.getI32Type(), /*isSigned=*/true);
    return {low, signOf(low)};
  }

  Values lower(arith::TruncIOp op) {
    return {builder.resize(wordsOf(op.getIn()).low, op.getType())};
  }

  /// The bits of `word` that a shift by `count` moves into its neighbour. `back` is the shift in
  /// the other direction; it takes two steps because a count of 32 is not allowed.
  Value spill(Value word, Value count, MathKind back) {
    if (std::optional<uint64_t> known = constantOf(count))
      return *known == 0 ? builder.like(word, 0)
                         : builder.raw(back, {word, builder.like(word, 32 - *known)});
    Value once = builder.raw(back, {word, builder.like(word, 1)});
    return builder.raw(back, {once, builder.bitXor(count, builder.like(count, 31))});
  }

  std::optional<Values> lower(kc::MathOp op) {
    MathKind kind = op.getKind();
    if (!llvm::is_contained({MathKind::shl, MathKind::shr_u, MathKind::shr_s}, kind))
      return std::nullopt;
    Words a = wordsOf(op.getInputs()[0]);
    Value total = wordsOf(op.getInputs()[1]).low;
    Value count = builder.rem(total, 32);
    Value zero = builder.like(count, 0);
    Value far = builder.ne(builder.bitAnd(total, builder.like(total, 32)), zero);
    if (kind == MathKind::shl) {
      Value low = builder.shl(a.low, count);
      Value spilled = spill(a.low, count, MathKind::shr_u);
      Value high = builder.bitOr(builder.shl(a.high, count), spilled);
      return Values{builder.select(far, zero, low), builder.select(far, low, high)};
    }
    Value high = builder.raw(kind, {a.high, count});
    Value spilled = spill(a.high, count, MathKind::shl);
    Value low = builder.bitOr(builder.shr(a.low, count), spilled);
    Value fill = kind == MathKind::shr_s ? signOf(a.high) : zero;
    return Values{builder.select(far, high, low), builder.select(far, fill, high)};
  }

  Values lower(kc::BitcastOp op) {
    if (!changes(op.getInput().getType()))
      return split(op.getInput());
    Values words = partsOf(op.getInput());
    return changes(op.getType()) ? words : Values{join(words, op.getType())};
  }

  Values lower(kc::SwizzleOp op) {
    Values indices = partsOf(op.getIndices());
    Value index = indices.front();
    if (indices.size() == 2)
      index = builder.select(builder.eq(indices[1], builder.like(index, 0)), index,
                             builder.like(index, UINT32_MAX));
    return llvm::map_to_vector<4>(partsOf(op.getVector()), [&](Value part) {
      return remake(builder, op, {part, index}, part.getType());
    });
  }
};

} // namespace

LogicalResult splitWideIntegers(ModuleOp module) {
  if (!capabilitiesOf(module).has(Feature::Int64))
    Splitter(module).run();
  return success();
}

} // namespace kernelc
