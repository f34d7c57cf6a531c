#include "kernelc/IR/MathKinds.h"

namespace kernelc::kc {

static unsigned arityOf(MathKind kind) {
  using enum MathKind;
  static constexpr MathKind kUnary[] = {
      abs_s, clz,   ctz,  popcount, add_pairs_s, add_pairs_u, neg,   abs, sqrt,
      rsqrt, floor, ceil, trunc,    round,       isnan,       isinf, exp, exp2,
      log,   log2,  sin,  cos,      tanh,        erf,         opaque};
  if (llvm::is_contained(kUnary, kind))
    return 1;
  return kind == fma || kind == mul_add ? 3 : 2;
}

// Enums.td lists the integer operations first, and the predicates together.
MathInfo infoOf(MathKind kind) {
  return {.arity = arityOf(kind),
          .onFloats = kind >= MathKind::add,
          .isPredicate = kind >= MathKind::eq && kind <= MathKind::isinf};
}

} // namespace kernelc::kc
