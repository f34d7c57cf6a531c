#include "Intervals.h"

#include "Common/Regions.h"
#include "kernelc/IR/Loops.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

Value Intervals::unique(Value value) {
  Operation *op = value.getDefiningOp();
  return op && canSpeculate(op) ? (*computed.insert(op).first)->getResult(0) : value;
}

Value Intervals::addWidths(Value x, Value y) {
  return unique(facts.addsWithoutWrapping(x, y) ? b.add(x, y)
                                                : b.math(MathKind::add_sat_u, {x, y}));
}

Value Intervals::multiplyWidth(Value width, Value factor) {
  Value product = unique(b.mul(width, factor));
  if (facts.of(width).max * facts.of(factor).max <= UINT32_MAX)
    return product;
  uint64_t known = constantOf(factor).value_or(0);
  Value fits = known != 0 ? b.ule(width, constant(UINT32_MAX / known))
                          : b.eq(unique(b.math(MathKind::mul_hi_u, {width, factor})), constant(0));
  return unique(b.select(unique(fits), product, constant(UINT32_MAX)));
}

Interval Intervals::spread(Interval interval, int64_t least, int64_t greatest) {
  return {unique(b.add(interval.low, constant(least))),
          addWidths(interval.width, constant(std::min<int64_t>(greatest - least, UINT32_MAX)))};
}

Value Intervals::isBelow(Interval interval, Value bound) {
  Value room = unique(b.math(MathKind::max_u, {bound, interval.width}));
  if (constantOf(interval.width) == 0)
    room = bound;
  return unique(b.ult(interval.low, unique(b.sub(room, interval.width))));
}

std::optional<Interval> Intervals::of(const LinearForm &form, unsigned depth) {
  Interval sum{constant(0), constant(0)};
  for (auto [term, factor] : form.terms) {
    std::optional<Interval> part = ofTerm(term, depth);
    if (!part)
      return std::nullopt;
    Value scale = constant(std::abs(factor));
    Value end = factor < 0 ? unique(b.add(part->low, part->width)) : part->low;
    Value scaled = unique(b.mul(end, scale));
    sum.low = unique(factor < 0 ? b.sub(sum.low, scaled) : b.add(sum.low, scaled));
    sum.width = addWidths(sum.width, multiplyWidth(part->width, scale));
  }
  return spread(sum, form.constant, form.constant);
}

/// Limits in the wrong order give an interval that wraps, which still holds the result.
std::optional<Interval> Intervals::ofClamp(kc::MathOp op) {
  auto limitOf = [&](kc::MathOp clamp) -> std::pair<Value, Value> {
    if (clamp.getInputs().size() != 2)
      return {};
    Value x = clamp.getInputs().front(), y = clamp.getInputs().back();
    return hoister.isInvariant(y) ? std::pair(x, y)
           : hoister.isInvariant(x) && clamp.getKind() != MathKind::rem_u
               ? std::pair(y, x)
               : std::pair<Value, Value>();
  };
  auto [moving, limit] = limitOf(op);
  if (!limit)
    return std::nullopt;
  if (op.getKind() == MathKind::min_u)
    return between(constant(0), hoisted(limit));
  if (op.getKind() == MathKind::rem_u)
    return between(constant(0), unique(b.sub(hoisted(limit), constant(1))));

  auto inner = moving.getDefiningOp<kc::MathOp>();
  Value other = inner ? limitOf(inner).second : Value();
  if (other && op.getKind() == MathKind::min_s && inner.getKind() == MathKind::max_s)
    return between(hoisted(other), hoisted(limit));
  if (other && op.getKind() == MathKind::max_s && inner.getKind() == MathKind::min_s)
    return between(hoisted(limit), hoisted(other));
  return std::nullopt;
}

std::optional<Interval> Intervals::ofTerm(Value term, unsigned depth) {
  constexpr unsigned kMaxDepth = 8;
  if (auto found = known.find(term); found != known.end())
    return found->second;

  auto find = [&]() -> std::optional<Interval> {
    if (hoister.isInvariant(term))
      return Interval{hoisted(term), constant(0)};
    if (scf::ForOp loop = loopCountedBy(term)) {
      if (!hoister.isInvariant(loop.getLowerBound()) || !hoister.isInvariant(loop.getUpperBound()))
        return std::nullopt;
      return between(hoisted(loop.getLowerBound()),
                     unique(b.sub(hoisted(loop.getUpperBound()), constant(1))));
    }
    if (auto math = term.getDefiningOp<kc::MathOp>())
      return ofClamp(math);
    auto product = term.getDefiningOp<arith::MulIOp>();
    if (!product || depth == kMaxDepth)
      return std::nullopt;
    Value moving = product.getLhs(), factor = product.getRhs();
    if (hoister.isInvariant(moving))
      std::swap(moving, factor);
    std::optional<Interval> part =
        hoister.isInvariant(factor) ? of(LinearForm::of(moving), depth + 1) : std::nullopt;
    if (!part)
      return std::nullopt;
    factor = hoisted(factor);
    return Interval{unique(b.mul(part->low, factor)), multiplyWidth(part->width, factor)};
  };
  std::optional<Interval> interval = find();
  return known[term] = interval;
}

} // namespace kernelc
