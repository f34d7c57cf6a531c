// Turns each kc.in_bounds into one unsigned comparison.
// Needs: nothing.  Leaves: no kc.in_bounds.

#include "Common/Regions.h"
#include "kernelc/Transforms/Lowering.h"

using namespace mlir;

namespace kernelc {

LogicalResult lowerBoundsChecks(ModuleOp module) {
  for (kc::InBoundsOp check : collect<kc::InBoundsOp>(module)) {
    Builder b(check);
    Value index = check.getIndex();
    Value length = check.getLength();
    if (laneBits(index.getType()) > 32) {
      length = b.resize(length, index.getType());
    } else {
      index = b.resize(index, length.getType(), check.getIsSigned());
      // A negative index looks like one of 2^31 or more, which a long buffer has.
      if (check.getIsSigned())
        length = b.math(kc::MathKind::min_u, {length, b.i32(1U << 31)});
    }
    replace(check, b.ult(index, length));
  }
  return success();
}

} // namespace kernelc
