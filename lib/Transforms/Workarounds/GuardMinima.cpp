// `min` and `max` ignore a NaN whose partner is a number. Wasm has no such instruction, and with
// AVX-512 LLVM 22 propagates the NaN if the partner cannot be one. So each NaN is first replaced by
// its partner, after which it does not matter what the instruction makes of one.
//   kc.math min(%a, %b)   =>   minimum(%a == %a ? %a : %b, %b == %b ? %b : %a)
// Needs: `nan-minima`, or it does nothing; built-ins expanded; `minimum` and `maximum` listed, at
// least as raw.  Leaves: no `min` or `max` of floats.

#include "Common/Regions.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

LogicalResult guardMinima(ModuleOp module) {
  using Kind = kc::MathKind;
  if (!capabilitiesOf(module).has(Feature::NaNMinima))
    return success();
  for (kc::MathOp op : collect<kc::MathOp>(module)) {
    if (op.getKind() != Kind::min && op.getKind() != Kind::max)
      continue;
    Builder b(op);
    auto unlessNaN = [&](Value value, Value other) {
      return b.select(b.math(Kind::eq, {value, value}, op.getMode()), value, other);
    };
    Value left = unlessNaN(op.getInputs()[0], op.getInputs()[1]);
    Value right = unlessNaN(op.getInputs()[1], op.getInputs()[0]);
    replace(op, b.raw(op.getKind() == Kind::min ? Kind::minimum : Kind::maximum, {left, right},
                      op.getMode()));
  }
  return success();
}

} // namespace kernelc
