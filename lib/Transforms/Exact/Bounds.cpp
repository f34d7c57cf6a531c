#include "Bounds.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace kernelc {

static Bounds boundsOfConstant(const APFloat &number) {
  if (!number.isFinite())
    return {};
  Bounds bounds{.mayBeZero = number.isZero(),
                .mayBeBelowZero = number.isNegative() && !number.isZero(),
                .mayBeNegativeZero = number.isNegZero()};
  // Zero is within any bounds, and takes those of 1.
  int exponent = number.isZero() ? 0 : ilogb(number);
  bounds.reach = {-exponent, exponent + 1};
  if (number.isZero() || number.getExactLog2Abs() == exponent) {
    bounds.reach[Up] = exponent;
    bounds.places = -exponent;
  }
  return bounds.tightened();
}

Bounds Bounds::of(Value value) {
  if (APFloat number(0.0F); matchPattern(value, m_ConstantFloat(&number)))
    return boundsOfConstant(number);
  auto convert = value.getDefiningOp<kc::ConvertOp>();
  if (!convert)
    return {};
  Type source = convert.getInput().getType();
  if (source.isInteger())
    return {.reach = {0, int(source.getIntOrFloatBitWidth())},
            .places = 0,
            .mayBeBelowZero = convert.getFromSigned(),
            .mayBeNegativeZero = false};
  int least = ilogb(APFloat::getSmallest(cast<FloatType>(source).getFloatSemantics()));
  return Bounds{.places = std::min(-least, kSubnormal)}.tightened();
}

Bounds Bounds::tightened() const {
  constexpr int kLargest = 127;
  Bounds tight = *this;
  tight.places = std::min({places, reach[Down] + kFractionBits, kSubnormal});
  tight.reach[Down] = std::min(reach[Down], tight.places);
  if (reach[Up] > kLargest)
    tight.reach[Up] = kEndless;
  tight.mayBeNegativeZero &= mayBeZero;
  return tight;
}

Bounds negationOf(Bounds x) {
  x.mayBeBelowZero = true;
  x.mayBeNegativeZero = x.mayBeZero;
  return x;
}

Bounds magnitudeOf(Bounds x) {
  x.mayBeBelowZero = x.mayBeNegativeZero = false;
  return x;
}

Bounds eitherOf(const Bounds &a, const Bounds &b) {
  return {.reach = {std::max(a.reach[Down], b.reach[Down]), std::max(a.reach[Up], b.reach[Up])},
          .places = std::max(a.places, b.places),
          .mayBeZero = a.mayBeZero || b.mayBeZero,
          .mayBeBelowZero = a.mayBeBelowZero || b.mayBeBelowZero,
          .mayBeNegativeZero = a.mayBeNegativeZero || b.mayBeNegativeZero,
          .isOftenTiny = a.isOftenTiny || b.isOftenTiny};
}

Bounds sumOf(const Bounds &a, const Bounds &b) {
  Bounds sum = eitherOf(a, b);
  ++sum.reach[Up];
  sum.isOftenTiny = a.isOftenTiny && b.isOftenTiny;
  // Only the sum of two negative zeros is one.
  sum.mayBeNegativeZero = a.mayBeNegativeZero && b.mayBeNegativeZero;
  if (sum.mayBeBelowZero)
    sum.reach[Down] = sum.places;
  sum.mayBeZero = sum.mayBeBelowZero || (a.mayBeZero && b.mayBeZero);
  for (const Bounds &term : {a, b}) {
    if (term.mayBeZero)
      continue;
    // Either the other term is over half of this one, or the sum is.
    sum.places = std::min(sum.places, term.reach[Down] + 1 + Bounds::kFractionBits);
    if (!sum.mayBeBelowZero)
      sum.reach[Down] = std::min(sum.reach[Down], term.reach[Down]);
  }
  return sum.tightened();
}

Bounds cancellationOf(const Bounds &x) {
  return {.reach = {0, x.reach[Up] == Bounds::kEndless ? Bounds::kEndless : 0},
          .places = 0,
          .mayBeBelowZero = false,
          .mayBeNegativeZero = false};
}

/// Before it is rounded.
static Bounds trueProductOf(const Bounds &a, const Bounds &b) {
  bool mayHaveSign =
      a.mayBeBelowZero || a.mayBeNegativeZero || b.mayBeBelowZero || b.mayBeNegativeZero;
  return {.reach = {a.reach[Down] + b.reach[Down], a.reach[Up] + b.reach[Up]},
          .places = a.places + b.places,
          .mayBeZero = a.mayBeZero || b.mayBeZero,
          .mayBeBelowZero = a.mayBeBelowZero || b.mayBeBelowZero,
          .mayBeNegativeZero = mayHaveSign,
          .isOftenTiny = a.isOftenTiny || b.isOftenTiny};
}

Bounds productOf(const Bounds &a, const Bounds &b) {
  Bounds product = trueProductOf(a, b);
  product.mayBeZero |= product.reach[Down] > Bounds::kSubnormal;
  return product.tightened();
}

Bounds squareOf(const Bounds &x) { return magnitudeOf(productOf(x, x)); }

Bounds fusedOf(const Bounds &a, const Bounds &b, const Bounds &c) {
  // What `sumOf` concludes from a term that is not zero needs both to have 24 digits.
  Bounds product = trueProductOf(a, b), addend = c;
  product.mayBeZero = addend.mayBeZero = true;
  return sumOf(product, addend);
}

Bounds quotientOf(const Bounds &a, const Bounds &b) {
  Bounds reciprocal = b;
  reciprocal.reach = {b.reach[Up], b.reach[Down]};
  reciprocal.places = Bounds::kEndless;
  return productOf(a, reciprocal);
}

Bounds rootOf(Bounds x) {
  for (int &reach : x.reach)
    reach = llvm::divideCeilSigned(reach, 2);
  x.places = Bounds::kSubnormal;
  return x.tightened();
}

} // namespace kernelc
