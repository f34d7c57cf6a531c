// Constant folding of kc.math and kc.convert, with the bits that the language defines.

#include "kernelc/IR/Constants.h"

using namespace mlir;

namespace kernelc {

using kc::MathKind;

static std::optional<APInt> foldIntegers(MathKind kind, const APInt &a, const APInt &b) {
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
  case MathKind::min_s:
    return llvm::APIntOps::smin(a, b);
  case MathKind::min_u:
    return llvm::APIntOps::umin(a, b);
  case MathKind::max_s:
    return llvm::APIntOps::smax(a, b);
  case MathKind::max_u:
    return llvm::APIntOps::umax(a, b);
  default:
    return std::nullopt;
  }
}

Attribute foldMath(kc::MathOp op, ArrayRef<Attribute> inputs) {
  SmallVector<APInt> first = lanesOf(inputs.front());
  SmallVector<APInt> last = lanesOf(inputs.back());
  if (first.empty() || last.empty())
    return {};
  SmallVector<APInt> result;
  for (auto [a, b] : llvm::zip(first, last)) {
    std::optional<APInt> lane = foldIntegers(op.getKind(), a, b);
    if (!lane)
      return {};
    result.push_back(*lane);
  }
  return constantFromLanes(op.getType(), result);
}

Attribute foldConvert(kc::ConvertOp op, Attribute input) { return {}; }

} // namespace kernelc
