// A running softmax takes exp(a - top) and exp(b - top), where top is the larger of a and b. One of
// them is exp(0), so where `exp` is a polynomial, one call serves both, with the same bits.
//   e = exp((top == a ? b : a) - top);  one = top - top + 1
//   exp(a - top)  =>  top == a ? one : e          exp(b - top)  =>  top == a ? e : one
// `one` is a NaN just where top is not finite, as the call would have been.
// Needs: simplified IR.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Numerics.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

static kc::MathOp asMath(Operation *op, MathKind kind, kc::Mode mode) {
  auto math = dyn_cast<kc::MathOp>(op);
  return math && math.getKind() == kind && math.getMode() == mode && !math.getRaw() ? math
                                                                                    : nullptr;
}

/// exp(term - top) in the block of `top`, or null.
static kc::MathOp exponentialOf(Value term, kc::MathOp top) {
  for (Operation *user : top->getUsers()) {
    kc::MathOp difference = asMath(user, MathKind::sub, top.getMode());
    if (!difference || difference.getInputs().front() != term)
      continue;
    for (Operation *next : difference->getUsers())
      if (asMath(next, MathKind::exp, top.getMode()) && next->getBlock() == top->getBlock())
        return cast<kc::MathOp>(next);
  }
  return nullptr;
}

static void pair(kc::MathOp top) {
  Value a = top.getInputs()[0], b = top.getInputs()[1];
  kc::MathOp first = exponentialOf(a, top), second = exponentialOf(b, top);
  if (!first || !second || a == b)
    return;
  Builder builder(first->isBeforeInBlock(second) ? first : second);
  auto math = [&](MathKind kind, ValueRange inputs) {
    return builder.math(kind, inputs, top.getMode());
  };
  Value isFirstTop = math(MathKind::eq, {top, a});
  Value lesser = builder.select(isFirstTop, b, a);
  Value power = math(MathKind::exp, math(MathKind::sub, {lesser, top}));
  auto type = cast<FloatType>(getElementTypeOrSelf(a));
  Value one =
      builder.like(a, APFloat::getOne(type.getFloatSemantics()).bitcastToAPInt().getZExtValue());
  one = math(MathKind::add, {math(MathKind::sub, {top, top}), one});
  Value ofFirst = builder.select(isFirstTop, one, power);
  Value ofSecond = builder.select(isFirstTop, power, one);
  for (auto [call, value] : {std::pair(first, ofFirst), std::pair(second, ofSecond)}) {
    Operation *difference = call.getInputs().front().getDefiningOp();
    replace(call, value);
    if (difference->use_empty())
      difference->erase();
  }
}

LogicalResult pairExponentials(ModuleOp module) {
  bool hasEstimates = capabilitiesOf(module).has(Feature::CloseEstimates);
  SmallVector<kc::MathOp> tops;
  module.walk([&](kc::MathOp op) {
    if (asMath(op, MathKind::max, kc::Mode::exact) ||
        (!hasEstimates && asMath(op, MathKind::max, kc::Mode::precise)))
      tops.push_back(op);
  });
  llvm::for_each(tops, pair);
  return success();
}

} // namespace kernelc
