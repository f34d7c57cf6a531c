#include "LaunchViews.h"

namespace kernelc::sema {

/// Completes `view`, whose sizes are already those that `op` leaves.
static LaunchView derive(Context &c, LaunchView view, LaunchOp op, SmallVector<Formula> operands) {
  if (view.argument) {
    operands.insert(operands.begin(), *view.argument);
    view.argument = combine(c, op, operands);
  }
  if (view.type->isTensor()) {
    SmallVector<std::uint32_t> fixed;
    for (const Formula &size : view.sizes)
      fixed.push_back(size.constant().value_or(0));
    view.type = c.types.tensor(view.type->element, view.type->isMutable, fixed);
  }
  return view;
}

/// Folds, so that a fixed size stays one under constant bounds. `op` is Min, Max or Sub.
static Formula fold(Context &c, LaunchOp op, const Formula &left, const Formula &right) {
  std::optional<std::int64_t> a = left.constant(), b = right.constant();
  if (op == LaunchOp::Sub && b == 0)
    return left;
  if (!a || !b)
    return combine(c, op, {left, right});
  return integerFormula(op == LaunchOp::Min   ? std::min(*a, *b)
                        : op == LaunchOp::Max ? std::max(*a, *b)
                                              : std::max<__int128>(__int128(*a) - *b, 0));
}

LaunchView sliceView(Context &c, LaunchView view, unsigned dimension,
                     const std::optional<Formula> &begin, const std::optional<Formula> &end) {
  if (!begin && !end)
    return view;
  Formula &size = view.sizes[dimension];
  const Formula zero = integerFormula(0), first = begin.value_or(zero), last = end.value_or(size);
  Formula length = fold(c, LaunchOp::Sub, end ? fold(c, LaunchOp::Min, last, size) : size,
                        fold(c, LaunchOp::Max, first, zero));
  size = fold(c, LaunchOp::Max, length, zero);
  return derive(c, std::move(view), LaunchOp::Slice, {integerFormula(dimension), first, last});
}

LaunchView indexView(Context &c, LaunchView view, unsigned dimension, const Formula &index) {
  view.sizes.erase(view.sizes.begin() + dimension);
  return derive(c, std::move(view), LaunchOp::At, {integerFormula(dimension), index});
}

LaunchView transposeView(Context &c, LaunchView view) {
  std::swap(view.sizes.back(), view.sizes[view.sizes.size() - 2]);
  return derive(c, std::move(view), LaunchOp::Transpose, {});
}

LaunchView reinterpretView(Context &c, const LaunchView &view, Type element) {
  Formula bits =
      combine(c, LaunchOp::Mul, {view.sizes.front(), integerFormula(view.type->element->bits)});
  return {c.types.buffer(element, view.type->isMutable),
          {combine(c, LaunchOp::Div, {bits, integerFormula(element->bits)})}};
}

} // namespace kernelc::sema
