// A GPU's driver inlines every call, and a math function on software f64 is then thousands of
// operations. One copy for each lane can take it minutes to compile, so these get a loop.
//   kc.math sin(%v) : vector<4xf64>   =>   for i in 0..4 { r[i] = sin(v[i]) }
// Needs: neither `serial` nor `f64`, or it does nothing; vectors not yet scalarized.
// Leaves: no math function of a vector of f64.

#include "Common/Regions.h"
#include "Numerics/Instructions.h"
#include "Numerics/ValueRewriter.h"
#include "kernelc/IR/ModuleInfo.h"
#include "kernelc/Transforms/Workarounds.h"

using namespace mlir;

namespace kernelc {

static void replaceWithLoop(kc::MathOp op) {
  Builder b(op);
  auto computeLane = [&](Value lane, ValueRange vector) {
    Values inputs = llvm::map_to_vector<4>(op.getInputs(), [&](Value input) {
      return b.fold<kc::ExtractOp>(getElementTypeOrSelf(input), input, lane);
    });
    Value result = remake(b, op, inputs, getElementTypeOrSelf(op.getType()));
    return Values{b.make<kc::InsertOp>(op.getType(), result, vector.front(), lane)};
  };
  replace(op,
          b.forRange(b.i32(0), b.i32(laneCount(op.getType())), b.zero(op.getType()), computeLane));
}

LogicalResult loopOverLanes(ModuleOp module) {
  const Capabilities &capabilities = capabilitiesOf(module);
  if (capabilities.has(Feature::Serial) || capabilities.has(Feature::F64))
    return success();
  for (kc::MathOp op : collect<kc::MathOp>(module))
    if (isMathFunction(op) && isa<VectorType>(op.getType()) && laneBits(op.getType()) == 64)
      replaceWithLoop(op);
  return success();
}

} // namespace kernelc
