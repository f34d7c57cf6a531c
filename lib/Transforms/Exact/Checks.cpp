#include "Checks.h"

#include "mlir/IR/Matchers.h"

#include <map>

using namespace mlir;

namespace kernelc {

/// Any result within this reach is normal and finite, and so is the sum of two.
constexpr int kSafe = 125;
/// From 2^-102 on, a float has no digit below the least normal number, so sums of such never
/// become subnormal. A check aims at this, which saves the next operation one of its own.
constexpr int kRoomy = 102;

static bool isConstant(Value value) { return matchPattern(value, m_Constant()); }

Bounds Checks::boundsOf(Value value) const {
  auto found = known.find(value);
  return found != known.end() ? found->second : Bounds::of(value);
}

void Checks::limit(Value value, Side side, int most, int aim) {
  Bounds bounds = boundsOf(value);
  if (bounds.reach[side] <= most)
    return;
  // An aim past the other end leaves only zero, and so does that end.
  bounds.reach[side] = required[value].reach[side] = std::max(aim, -Bounds::kNormal);
  setBounds(value, bounds.tightened());
}

void Checks::limitTogether(Factor first, Factor second, int most, int aim) {
  auto reachOf = [&](Factor factor) { return boundsOf(factor.value).reach[factor.side]; };
  if (isConstant(second.value) || (!isConstant(first.value) && reachOf(second) < reachOf(first)))
    std::swap(first, second);
  if (reachOf(first) + reachOf(second) > most) {
    // The one that reaches less gets up to half, and the other what is left.
    if (!isConstant(first.value))
      limit(first.value, first.side, aim / 2, aim / 2);
    int left = std::min(aim - reachOf(first), aim);
    limit(second.value, second.side, left, left);
  }
  for (Factor factor : {first, second})
    limit(factor.value, factor.side, most, aim);
}

void Checks::limitPlaces(Value term) {
  if (boundsOf(term).places > Bounds::kNormal)
    limit(term, Down, kRoomy, kRoomy);
}

void Checks::exclude(Value value, bool Bounds::*possibility) {
  Bounds bounds = boundsOf(value);
  if (!(bounds.*possibility))
    return;
  bounds.*possibility = required[value].*possibility = false;
  setBounds(value, bounds.tightened());
}

void Checks::admitSum(Value a, Value b) {
  // Beside a term of 2^-100, whose neighbours are at least 2^-124 away, a subnormal changes
  // nothing. One that is large enough to cancel it has no digit below 2^-124.
  auto absorbs = [&](Value term) {
    Bounds bounds = boundsOf(term);
    return !bounds.mayBeZero && bounds.reach[Down] <= 100;
  };
  bool isAbsorbed = absorbs(a) || absorbs(b);
  for (Value term : {a, b}) {
    if (!isAbsorbed)
      limitPlaces(term);
    if (!keepsSpecials)
      limit(term, Up, kSafe, kRoomy);
  }
}

void Checks::admitCancellation(Value x) {
  if (!keepsSpecials)
    limit(x, Up, kSafe, kRoomy);
}

void Checks::admitProduct(Value a, Value b) {
  limitTogether({a, Down}, {b, Down}, kSafe, kRoomy);
  admitFactors(a, b);
}

bool Checks::isLopsided(Value a, Value b) const {
  Bounds first = boundsOf(a), second = boundsOf(b);
  return (first.isOftenTiny || second.isOftenTiny) && a != b && !isConstant(a) && !isConstant(b) &&
         first.reach[Down] + second.reach[Down] > kSafe;
}

void Checks::admitFactors(Value a, Value b) {
  for (Value factor : {a, b})
    limit(factor, Down, Bounds::kNormal, kRoomy);
  if (!keepsSpecials)
    limitTogether({a, Up}, {b, Up}, kSafe, kRoomy);
}

void Checks::admitFused(Value a, Value b, Value c) {
  // The error of the product is a number too, with the digits of both factors.
  constexpr int kWhole = Bounds::kNormal - 2 * Bounds::kFractionBits;
  limitTogether({a, Down}, {b, Down}, kWhole, kWhole);
  limitTogether({a, Up}, {b, Up}, kSafe, kRoomy);
  limitPlaces(c);
  limit(c, Up, kSafe, kRoomy);
}

// A driver may refine an estimate by its remainder, which must not be flushed either.

void Checks::admitQuotient(Value a, Value b) {
  exclude(b, &Bounds::mayBeZero);
  limitTogether({a, Down}, {b, Up}, kRoomy, kRoomy);
  limitTogether({a, Up}, {b, Down}, kRoomy, kRoomy);
}

void Checks::admitUpTo(Value x, int exponent) { limit(x, Up, exponent, exponent); }

void Checks::admitRoot(Value x) {
  exclude(x, &Bounds::mayBeBelowZero);
  for (Side side : {Down, Up})
    limit(x, side, kRoomy, kRoomy);
}

namespace {

/// Fails if `key`, as an unsigned number, is beyond `limit` on that side.
struct Test {
  Value key;
  Side side;
  uint32_t limit;
};

} // namespace

/// Floats that are not negative are in the order of their bits, and below all that are. Doubling
/// the bits drops the sign instead.
static SmallVector<Test, 2> testsOf(Builder &b, Value value, const Bounds &wanted) {
  constexpr uint32_t kMagnitude = 0x7FFFFFFF;
  auto powerBits = [](int exponent) { return uint32_t(exponent + 127) << Bounds::kFractionBits; };
  bool hasFloor = wanted.reach[Down] != Bounds::kSubnormal;
  bool hasCeiling = wanted.reach[Up] != Bounds::kEndless;
  unsigned shift = wanted.mayBeBelowZero ? 1 : 0;
  uint32_t least = (hasFloor ? powerBits(-wanted.reach[Down]) : 1) << shift;
  uint32_t most = (hasCeiling ? powerBits(wanted.reach[Up]) : kMagnitude) << shift;
  Value bits = b.shl(b.bitcast(value, b.getI32Type()), shift);
  if (!wanted.mayBeZero)
    return {least > most ? Test{b.i32(1), Up, 0}
                         : Test{b.sub(bits, b.i32(least)), Up, most - least}};
  SmallVector<Test, 2> tests;
  // Less 1, a zero is the largest of all.
  if (hasFloor)
    tests.push_back({b.sub(bits, b.i32(1)), Down, least - 1});
  if (hasCeiling || !wanted.mayBeBelowZero)
    tests.push_back({bits, Up, most});
  return tests;
}

static unsigned depthOf(Value value) {
  unsigned depth = 0;
  for (Region *region = value.getParentRegion(); region; region = region->getParentRegion())
    ++depth;
  return depth;
}

Value Checks::anyFails(Builder &builder, const IRMapping &copies) const {
  // Tests with one limit need only their worst key, and GPUs take the least of three at a stroke.
  // Those that a loop does not change come first, so that together they can leave it.
  std::map<std::tuple<unsigned, Side, uint32_t>, Value> worstKeys;
  for (const auto &[value, wanted] : required)
    for (auto [key, side, limit] : testsOf(builder, copies.lookupOrDefault(value), wanted)) {
      Value &worst = worstKeys[{depthOf(value), side, limit}];
      auto worse = side == Up ? kc::MathKind::max_u : kc::MathKind::min_u;
      worst = worst ? builder.math(worse, {worst, key}) : key;
    }
  Value fails = builder.boolean(false);
  for (auto [test, worst] : worstKeys) {
    auto [depth, side, limit] = test;
    fails = builder.bitOr(fails, side == Up ? builder.ult(builder.i32(limit), worst)
                                            : builder.ult(worst, builder.i32(limit)));
  }
  for (Value condition : written)
    fails = builder.bitOr(fails, condition);
  return fails;
}

} // namespace kernelc
