// Constant folding of kc.math and kc.convert, with the bits that the language defines. Those are
// also one of the results that a `raw` operation allows, so it folds alike.

#include "kernelc/IR/Constants.h"
#include "kernelc/IR/MathKinds.h"

#include "llvm/ADT/APSInt.h"

#include <cmath>

using namespace mlir;

namespace kernelc {

using kc::MathKind;
using llvm::fltSemantics;

constexpr auto kNearest = APFloat::rmNearestTiesToEven;

/// The sum, over the parts of `a` and `b` that have `partBits` bits, of their products.
static APInt dotOfParts(const APInt &a, const APInt &b, unsigned partBits, bool isSigned) {
  unsigned width = a.getBitWidth();
  auto part = [&](const APInt &whole, unsigned position) {
    APInt bits = whole.extractBits(partBits, position);
    return isSigned ? bits.sext(width) : bits.zext(width);
  };
  APInt sum(width, 0);
  for (unsigned position = 0; position < width; position += partBits)
    sum += part(a, position) * part(b, position);
  return sum;
}

static std::optional<APInt> foldIntegers(MathKind kind, const APInt &a, const APInt &b) {
  namespace ops = llvm::APIntOps;
  unsigned width = a.getBitWidth();
  unsigned count = b.getZExtValue() % width;
  switch (kind) {
  case MathKind::div_s:
    return b.isZero() ? a : a.sdiv(b);
  case MathKind::div_u:
    return b.isZero() ? a : a.udiv(b);
  case MathKind::rem_s:
    return b.isZero() ? b : a.srem(b);
  case MathKind::rem_u:
    return b.isZero() ? b : a.urem(b);
  case MathKind::shl:
    return a.shl(count);
  case MathKind::shr_s:
    return a.ashr(count);
  case MathKind::shr_u:
    return a.lshr(count);
  case MathKind::rotl:
    return a.rotl(count);
  case MathKind::rotr:
    return a.rotr(count);
  case MathKind::min_s:
    return ops::smin(a, b);
  case MathKind::min_u:
    return ops::umin(a, b);
  case MathKind::max_s:
    return ops::smax(a, b);
  case MathKind::max_u:
    return ops::umax(a, b);
  case MathKind::abs_s:
    return a.abs();
  case MathKind::clz:
    return APInt(width, a.countl_zero());
  case MathKind::ctz:
    return APInt(width, a.countr_zero());
  case MathKind::popcount:
    return APInt(width, a.popcount());
  case MathKind::mul_hi_s:
    return ops::mulhs(a, b);
  case MathKind::mul_hi_u:
    return ops::mulhu(a, b);
  case MathKind::add_sat_s:
    return a.sadd_sat(b);
  case MathKind::add_sat_u:
    return a.uadd_sat(b);
  case MathKind::sub_sat_s:
    return a.ssub_sat(b);
  case MathKind::sub_sat_u:
    return a.usub_sat(b);
  case MathKind::avg_round_s:
    return ops::avgCeilS(a, b);
  case MathKind::avg_round_u:
    return ops::avgCeilU(a, b);
  case MathKind::q15_mul:
    return (a.sext(2 * width) * b.sext(2 * width) + 0x4000).ashr(15).truncSSat(width);
  case MathKind::add_pairs_s:
  case MathKind::add_pairs_u:
    return dotOfParts(a, APInt::getSplat(width, APInt(width / 2, 1)), width / 2,
                      kind == MathKind::add_pairs_s);
  case MathKind::dot2_s:
    return dotOfParts(a, b, 16, /*isSigned=*/true);
  case MathKind::dot4_s:
  case MathKind::dot4_u:
    return dotOfParts(a, b, 8, kind == MathKind::dot4_s);
  default:
    return std::nullopt;
  }
}

/// The operations whose NaN is a new one.
static std::optional<APFloat> foldArithmetic(MathKind kind, APFloat a, const APFloat &b,
                                             const APFloat &c) {
  auto rounded = [&](APFloat::roundingMode direction) {
    a.roundToIntegral(direction);
    return a;
  };
  switch (kind) {
  case MathKind::add:
    return a + b;
  case MathKind::sub:
    return a - b;
  case MathKind::mul:
    return a * b;
  case MathKind::div:
    return a / b;
  case MathKind::rem:
    a.mod(b);
    return a;
  case MathKind::sqrt:
    // IEEE 754 requires the host's square root to be correctly rounded.
    return &a.getSemantics() == &APFloat::IEEEsingle() ? APFloat(std::sqrt(a.convertToFloat()))
                                                       : APFloat(std::sqrt(a.convertToDouble()));
  case MathKind::fma:
    a.fusedMultiplyAdd(b, c, kNearest);
    return a;
  case MathKind::mul_add:
    return a * b + c;
  case MathKind::min:
    return minimumnum(a, b);
  case MathKind::max:
    return maximumnum(a, b);
  case MathKind::minimum:
    return minimum(a, b);
  case MathKind::maximum:
    return maximum(a, b);
  case MathKind::floor:
    return rounded(APFloat::rmTowardNegative);
  case MathKind::ceil:
    return rounded(APFloat::rmTowardPositive);
  case MathKind::trunc:
    return rounded(APFloat::rmTowardZero);
  case MathKind::round:
    return rounded(kNearest);
  default:
    return std::nullopt;
  }
}

static std::optional<APInt> foldFloats(MathKind kind, const fltSemantics &format,
                                       ArrayRef<APInt> inputs) {
  if (kind == MathKind::ldexp)
    return std::nullopt;
  APFloat a(format, inputs.front());
  APFloat b(format, inputs[inputs.size() / 2]);
  APFloat c(format, inputs.back());
  switch (kind) {
  case MathKind::neg:
    return neg(a).bitcastToAPInt();
  case MathKind::abs:
    return abs(a).bitcastToAPInt();
  case MathKind::copysign:
    return APFloat::copySign(a, b).bitcastToAPInt();
  case MathKind::pmin:
    return inputs[b < a ? 1 : 0];
  case MathKind::pmax:
    return inputs[a < b ? 1 : 0];
  case MathKind::eq:
    return APInt(1, a == b);
  case MathKind::ne:
    return APInt(1, a != b);
  case MathKind::lt:
    return APInt(1, a < b);
  case MathKind::le:
    return APInt(1, a <= b);
  case MathKind::isnan:
    return APInt(1, a.isNaN());
  case MathKind::isinf:
    return APInt(1, a.isInfinity());
  default:
    break;
  }
  std::optional<APFloat> result = foldArithmetic(kind, a, b, c);
  if (!result)
    return std::nullopt;
  return (result->isNaN() ? APFloat::getQNaN(format) : *result).bitcastToAPInt();
}

Attribute foldMath(kc::MathOp op, ArrayRef<Attribute> inputs) {
  SmallVector<SmallVector<APInt>, 3> operands = llvm::map_to_vector<3>(inputs, lanesOf);
  if (llvm::any_of(operands, [](ArrayRef<APInt> lanes) { return lanes.empty(); }))
    return {};
  auto real = dyn_cast<FloatType>(getElementTypeOrSelf(op.getInputs().front()));
  SmallVector<APInt> result;
  for (size_t index = 0; index < operands.front().size(); ++index) {
    auto bits = llvm::map_to_vector(operands, [&](ArrayRef<APInt> lanes) { return lanes[index]; });
    std::optional<APInt> lane = real ? foldFloats(op.getKind(), real.getFloatSemantics(), bits)
                                     : foldIntegers(op.getKind(), bits.front(), bits.back());
    if (!lane)
      return {};
    result.push_back(*lane);
  }
  return constantFromLanes(op.getType(), result);
}

/// Quadruple precision holds every value of every type.
static APFloat exactValue(const APInt &bits, Type type, bool isSigned) {
  APFloat value(APFloat::IEEEquad());
  if (auto real = dyn_cast<FloatType>(type)) {
    bool inexact = false;
    value = APFloat(real.getFloatSemantics(), bits);
    value.convert(APFloat::IEEEquad(), kNearest, &inexact);
  } else {
    value.convertFromAPInt(bits, isSigned, kNearest);
  }
  return value;
}

/// f8e8m0 rounds ties up, where APFloat would round them to even.
static APInt roundToScale(const APFloat &value, bool saturate) {
  if (!value.isFiniteNonZero() || value.isNegative())
    return APInt::getAllOnes(8);
  int exponent = ilogb(value);
  if (scalbn(value, -exponent, kNearest) >= APFloat(value.getSemantics(), "1.5"))
    ++exponent;
  return APInt(8, std::clamp(exponent + 127, 0, saturate ? 254 : 255));
}

static APInt roundToFloat(APFloat value, FloatType type, bool saturate) {
  if (isa<Float8E8M0FNUType>(type))
    return roundToScale(value, saturate);
  const fltSemantics &format = type.getFloatSemantics();
  bool negative = value.isNegative();
  bool hasNaN = APFloat::semanticsHasNaN(format);
  if (value.isNaN())
    return (hasNaN ? APFloat::getQNaN(format, negative) : APFloat::getZero(format, !negative))
        .bitcastToAPInt();
  if (value.isFinite()) {
    bool inexact = false;
    value.convert(format, kNearest, &inexact);
    if (value.isFinite())
      return value.bitcastToAPInt();
  } else {
    saturate = false;
  }
  // Where a format has no infinity, getInf gives its NaN.
  return (saturate || !hasNaN ? APFloat::getLargest(format, negative)
                              : APFloat::getInf(format, negative))
      .bitcastToAPInt();
}

static APInt convertLane(kc::ConvertOp op, const APInt &bits) {
  Type from = getElementTypeOrSelf(op.getInput());
  Type to = getElementTypeOrSelf(op.getType());
  if (from.isBF16() && to.isF32())
    return bits.zext(32).shl(16);
  APFloat value = exactValue(bits, from, op.getFromSigned());
  // The hardware's conversions to 8 bits always saturate, and the prelude counts on it.
  if (auto real = dyn_cast<FloatType>(to))
    return roundToFloat(value, real, op.getSaturate() || (op.getRaw() && real.getWidth() == 8));
  // This clamps, and gives 0 for a NaN.
  llvm::APSInt result(to.getIntOrFloatBitWidth(), !op.getToSigned());
  bool exact = false;
  value.convertToInteger(result, APFloat::rmTowardZero, &exact);
  return std::move(result);
}

Attribute foldConvert(kc::ConvertOp op, Attribute input) {
  auto lanes =
      llvm::map_to_vector(lanesOf(input), [&](const APInt &bits) { return convertLane(op, bits); });
  return lanes.empty() ? Attribute() : constantFromLanes(op.getType(), lanes);
}

} // namespace kernelc
