// Holds each integer that is narrower than the target's registers zero-extended in one: i4, i8 and
// i16 in an i32 on a GPU, and i4 in an i8 with `serial`.
//   arith.addi %a, %b : i8   =>   (a + b) & 255
// Needs: floats carried as bits; vectors scalarized on a GPU.
// Leaves: no i4, and on a GPU, i8 and i16 only beside an access or a hardware conversion.

#include "ValueRewriter.h"
#include "kernelc/IR/Constants.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {
namespace {

using kc::MathKind;

class Promoter : public ValueRewriter {
public:
  Promoter(ModuleOp module, unsigned registerBits)
      : ValueRewriter(module), registerType(IntegerType::get(module.getContext(), registerBits)) {}

private:
  Shape shapeOf(Type type) const override {
    auto lane = dyn_cast<IntegerType>(getElementTypeOrSelf(type));
    bool narrow = lane && lane.getWidth() > 1 && lane.getWidth() < registerType.getWidth();
    return {narrow ? withLaneType(type, registerType) : type};
  }

  Values split(Value whole) override { return {builder.resize(whole, registerType)}; }
  Value join(ValueRange wide, Type type) override { return builder.resize(wide.front(), type); }

  std::optional<Values> rewrite(Operation *op) override {
    Value result =
        llvm::TypeSwitch<Operation *, Value>(op)
            .Case<arith::ConstantOp, arith::CmpIOp, kc::MathOp, kc::BitcastOp>(
                [&](auto known) { return lower(known); })
            .Case<arith::AddIOp, arith::SubIOp, arith::MulIOp>(
                [&](auto known) { return wrap(partByPart(op).front(), known.getType()); })
            .Case<arith::AndIOp, arith::OrIOp, arith::XOrIOp>(
                [&](auto) { return partByPart(op).front(); })
            .Case([&](arith::ExtUIOp extend) {
              return builder.resize(onlyPartOf(extend.getIn()), shapeOf(extend.getType()).part);
            })
            .Case([&](arith::ExtSIOp extend) {
              return resizeAndWrap(signExtended(extend.getIn()), extend.getType());
            })
            .Case([&](arith::TruncIOp truncate) {
              return resizeAndWrap(onlyPartOf(truncate.getIn()), truncate.getType());
            })
            .Default(
                [&](Operation *) { return movesLanes(op) ? partByPart(op).front() : Value(); });
    return result ? std::optional(Values{result}) : std::nullopt;
  }

  /// Clears the bits that `type` does not have.
  Value wrap(Value wide, Type type) {
    if (!changes(type))
      return wide;
    return builder.bitAnd(wide, builder.like(wide, llvm::maxUIntN(laneBits(type))));
  }

  Value resizeAndWrap(Value wide, Type type) {
    return wrap(builder.resize(wide, shapeOf(type).part, /*isSigned=*/true), type);
  }

  Value signExtended(Value narrow) {
    Value wide = onlyPartOf(narrow);
    if (!changes(narrow.getType()))
      return wide;
    unsigned width = laneBits(narrow.getType());
    unsigned spare = registerType.getWidth() - width;
    // A field of a word needs only the two shifts, not those that cut it out as well.
    if (auto mask = wide.getDefiningOp<arith::AndIOp>();
        mask && constantOf(mask.getRhs()) == llvm::maxUIntN(width))
      wide = mask.getLhs();
    unsigned position = 0;
    if (auto shift = wide.getDefiningOp<kc::MathOp>(); shift && shift.getKind() == MathKind::shr_u)
      if (std::optional<uint64_t> count = constantOf(shift.getInputs()[1]);
          count && *count <= spare) {
        wide = shift.getInputs()[0];
        position = *count;
      }
    return builder.raw(MathKind::shr_s,
                       {builder.shl(wide, spare - position), builder.like(wide, spare)});
  }

  Value lower(arith::ConstantOp op) {
    auto lanes = llvm::map_to_vector(lanesOf(op.getValue()), [&](const APInt &lane) {
      return lane.zext(registerType.getWidth());
    });
    return builder.make<arith::ConstantOp>(constantFromLanes(shapeOf(op.getType()).part, lanes));
  }

  Value lower(arith::CmpIOp op) {
    using enum arith::CmpIPredicate;
    if (!llvm::is_contained({slt, sle, sgt, sge}, op.getPredicate()))
      return partByPart(op).front();
    Value left = signExtended(op.getLhs());
    return builder.compare(op.getPredicate(), left, signExtended(op.getRhs()));
  }

  /// Only the raw shifts and divisions are left on these types.
  Value lower(kc::MathOp op) {
    switch (op.getKind()) {
    case MathKind::shr_u:
    case MathKind::div_u:
    case MathKind::rem_u:
      return partByPart(op).front();
    case MathKind::shl:
      return wrap(partByPart(op).front(), op.getType());
    case MathKind::shr_s:
    case MathKind::div_s: {
      Value left = signExtended(op.getInputs()[0]);
      Value right = op.getInputs()[1];
      right = op.getKind() == MathKind::shr_s ? onlyPartOf(right) : signExtended(right);
      return wrap(builder.raw(op.getKind(), {left, right}), op.getType());
    }
    default:
      return {};
    }
  }

  /// A bitcast to or from a vector of 4-bit lanes. Any other is for a hardware conversion, and
  /// stays.
  Value lower(kc::BitcastOp op) {
    Value input = onlyPartOf(op.getInput());
    unsigned from = laneBits(op.getInput().getType());
    unsigned to = laneBits(op.getType());
    if (from != 4 && to != 4)
      return {};
    if (from == to)
      return input;
    unsigned count = bitWidth(op.getType()) / 8;
    if (from == 4) {
      // Each pair of lanes, read as 16 bits, has a nibble at bit 0 and one at bit 8.
      Value pairs = builder.bitcast(input, vectorOf(builder.getI16Type(), count));
      Value bytes = builder.resize(builder.bitOr(pairs, builder.shr(pairs, 4)), registerType);
      return builder.bitcast(bytes, op.getType());
    }
    Value bytes = builder.bitcast(input, vectorOf(registerType, count));
    Value low = builder.bitAnd(bytes, builder.like(bytes, 15));
    SmallVector<int32_t> order;
    for (unsigned index = 0; index < count; ++index)
      order.append({int32_t(index), int32_t(index + count)});
    return builder.shuffle(low, builder.shr(bytes, 4), order);
  }

  IntegerType registerType;
};

} // namespace

LogicalResult promoteNarrowIntegers(ModuleOp module) {
  Promoter(module, capabilitiesOf(module).has(Feature::Serial) ? 8 : 32).run();
  return success();
}

} // namespace kernelc
