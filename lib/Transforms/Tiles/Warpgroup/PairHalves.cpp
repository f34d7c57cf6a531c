// A product takes its left operand as words of two 16-bit floats. Where mode `fast` computes both
// alike from other 16-bit floats, they are made together, and need no conversion:
//
//   f16(f32(a0) * f32(b0)), f16(f32(a1) * f32(b1))   =>   pair_math mul (a0, a1), (b0, b1)
//
// So are floats that get their bits from fields of words, as packed weights do.
// Needs: tiles lowered and simplified.  Leaves: repeated and dead operations.

#include "Common/Regions.h"
#include "kernelc/Analysis/ValueFacts.h"
#include "kernelc/IR/Hardware.h"
#include "kernelc/Transforms/Lowering.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {
namespace {

/// The bits `word >> shift & mask | fixed`. A null `shift` is 0.
struct Field {
  Value word, shift;
  uint32_t mask = UINT16_MAX, fixed = 0;
};

/// If `value` is `Op` of something and a constant, replaces it with the first and gives the second.
template <class Op>
std::optional<uint64_t> peel(Value &value) {
  auto op = value.getDefiningOp<Op>();
  std::optional<uint64_t> constant = op ? constantOf(op.getRhs()) : std::nullopt;
  if (constant)
    value = op.getLhs();
  return constant;
}

/// What `value` was converted from, if that has type `from`.
Value sourceOf(Value value, Type from) {
  auto convert = value.getDefiningOp<kc::ConvertOp>();
  return convert && !convert.getSaturate() && convert.getInput().getType() == from
             ? convert.getInput()
             : Value();
}

/// Makes the words that one pin needs. Each method takes the low half first.
class Pairer {
public:
  Pairer(kc::PinOp pin, Type element, ValueFacts &facts) : b(pin), element(element), facts(facts) {}

  /// Of two f32, or null unless that saves their conversion.
  Value computed(Value low, Value high) {
    auto first = low.getDefiningOp<kc::MathOp>(), second = high.getDefiningOp<kc::MathOp>();
    auto suits = [&](kc::MathOp op) {
      return op && op.getMode() == kc::Mode::fast && kc::inputsOfPairMath(op.getKind()) != 0 &&
             llvm::all_of(op.getInputs(), [&](Value input) {
               return sourceOf(input, element) || narrowConstantOf(input);
             });
    };
    if (!suits(first) || !suits(second) || first.getKind() != second.getKind() ||
        steps++ > kMostSteps)
      return {};
    Values words;
    for (auto [x, y] : llvm::zip(first.getInputs(), second.getInputs()))
      words.push_back(joined(narrowed(x), narrowed(y)));
    return b.make<kc::PairMathOp>(b.getI32Type(), first.getKind(), words, element);
  }

private:
  /// A value that is used twice is visited twice.
  static constexpr unsigned kMostSteps = 32;

  /// Null unless `wide` is a constant that 16 bits hold.
  FloatAttr narrowConstantOf(Value wide) const {
    APFloat value(0.0F);
    bool isRounded = true;
    if (matchPattern(wide, m_ConstantFloat(&value)))
      value.convert(cast<FloatType>(element).getFloatSemantics(), APFloat::rmNearestTiesToEven,
                    &isRounded);
    return isRounded ? FloatAttr() : FloatAttr::get(element, value);
  }

  Value narrowed(Value wide) {
    FloatAttr constant = narrowConstantOf(wide);
    return constant ? b.make<arith::ConstantOp>(constant) : sourceOf(wide, element);
  }

  /// Of two 16-bit floats.
  Value joined(Value low, Value high) {
    Value wideLow = sourceOf(low, b.getF32Type()), wideHigh = sourceOf(high, b.getF32Type());
    if (wideLow && wideHigh) {
      if (Value word = computed(wideLow, wideHigh))
        return word;
      // Only arithmetic reads it, so the bits of a NaN do not matter.
      return b.bitcast(b.make<kc::ConvertOp>(vectorOf(element, 2), b.build({wideLow, wideHigh}),
                                             /*from_signed=*/false, /*to_signed=*/false,
                                             /*saturate=*/false, /*raw=*/true),
                       b.getI32Type());
    }
    std::optional<Field> first = fieldOf(low), second = fieldOf(high);
    if (!first || !second)
      return b.bitcast(b.build({low, high}), b.getI32Type());
    // Each half gets its byte, and then the next one if the word is not shifted.
    auto picksOf = [&](const Field &field) {
      return field.shift ? b.shr(field.shift, 3) : b.i32(0x10);
    };
    Value picks = b.bitOr(picksOf(*first), b.shl(b.bitOr(picksOf(*second), b.i32(0x44)), 8));
    Value bytes = b.make<kc::PickBytesOp>(b.getI32Type(), first->word, second->word, picks);
    return b.bitOr(b.bitAnd(bytes, b.i32(first->mask | second->mask << 16)),
                   b.i32(first->fixed | second->fixed << 16));
  }

  std::optional<Field> fieldOf(Value half) {
    auto cast = half.getDefiningOp<kc::BitcastOp>();
    auto cut = cast ? cast->getOperand(0).getDefiningOp<arith::TruncIOp>() : nullptr;
    if (!cut || !cut.getIn().getType().isInteger(32))
      return std::nullopt;
    Field field{cut.getIn()};
    field.fixed = peel<arith::OrIOp>(field.word).value_or(0) & UINT16_MAX;
    field.mask = peel<arith::AndIOp>(field.word).value_or(UINT16_MAX) & UINT16_MAX;
    auto shift = field.word.getDefiningOp<kc::MathOp>();
    if (shift && shift.getKind() == kc::MathKind::shr_u && field.mask <= UINT8_MAX)
      if (Fact count = facts.of(shift.getInputs()[1]); count.trailingZeros() >= 3 && count.max < 32)
        std::tie(field.word, field.shift) = std::pair(shift.getInputs()[0], shift.getInputs()[1]);
    return field;
  }

  Builder b;
  Type element;
  ValueFacts &facts;
  unsigned steps = 0;
};

} // namespace

bool hasRegisterOperands(ModuleOp module) {
  return containsIf(kernelOf(module), [](Operation *op) {
    auto product = dyn_cast<kc::WarpgroupMmaOp>(op);
    return product && !product.getLeft();
  });
}

LogicalResult pairHalves(ModuleOp module) {
  ValueFacts facts;
  for (kc::PinOp pin : collect<kc::PinOp>(kernelOf(module))) {
    auto cast = pin.getInput().getDefiningOp<kc::BitcastOp>();
    auto rounding = cast ? cast->getOperand(0).getDefiningOp<kc::ConvertOp>() : nullptr;
    auto pair = rounding ? rounding.getInput().getDefiningOp<kc::BuildOp>() : nullptr;
    if (!pair || pair->getNumOperands() != 2 || !pair->getOperand(0).getType().isF32() ||
        rounding.getSaturate() || !isa<FloatType>(getElementTypeOrSelf(rounding.getType())))
      continue;
    Pairer pairer(pin, getElementTypeOrSelf(rounding.getType()), facts);
    if (Value word = pairer.computed(pair->getOperand(0), pair->getOperand(1)))
      pin.getInputMutable().assign(word);
  }
  return success();
}

} // namespace kernelc
